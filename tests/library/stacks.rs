use std::hint::black_box;

use turnwise::{Coroutine, inspect, run, spawn, task};

use crate::support::*;

#[allow(unconditional_recursion)]
pub fn recurse(depth: usize) -> usize {
    black_box(recurse(black_box([depth + 1; 16])[3])) + 1
}

#[test]
fn endless_recursion_aborts_with_the_tasks_name_and_stack_size() {
    let errors = aborting(|| {
        run(|| drop(task::Builder::new().name("deep").stack_size(128 << 10).spawn(|| recurse(0))));
    });
    for part in ["\"deep\"", "tests/library/stacks.rs", "stack of 128 KiB", "stack_size"] {
        assert_has(&errors, part);
    }
}

#[test]
fn a_task_on_a_fibre_that_another_has_left_overflows_under_its_own_name() {
    let errors = aborting(|| {
        run(|| {
            task::Builder::new().name("first").spawn(|| ()).unwrap();
            task::Builder::new().name("second").spawn(|| recurse(0)).unwrap();
        })
    });
    assert_has(errors, "task \"second\"");
}

#[test]
fn a_task_does_not_start_on_a_fibre_of_another_size() {
    let errors = aborting(|| {
        run(|| {
            turnwise::spawn(|| ());
            task::Builder::new().stack_size(192 << 10).spawn(|| recurse(0)).unwrap();
        })
    });
    assert_has(errors, "stack of 192 KiB");
}

#[test]
fn one_frame_larger_than_the_stack_aborts_too() {
    #[inline(never)]
    fn huge() -> u8 {
        black_box(&mut [0; 4 << 20])[7]
    }
    let errors = aborting(|| run(|| drop(task::Builder::new().name("wide").spawn(huge))));
    assert_has(errors, "\"wide\"");
}

#[test]
fn a_coroutine_without_a_scheduler_is_guarded() {
    let errors = aborting(|| _ = Coroutine::<(), (), _>::new(|_, ()| recurse(0)).resume(()));
    assert_has(errors, "coroutine");
}

#[cfg_attr(
    windows,
    ignore = "Wine 8 silently ends a thread that overflows, without this crate too"
)]
#[test]
fn a_threads_own_overflow_is_still_reported_by_std() {
    let errors = aborting(|| {
        run(|| ());
        recurse(0);
    });
    assert_has(errors, "has overflowed its stack");
}

#[test]
fn short_tasks_reuse_one_stack() {
    on_real_time(|| {
        let count = if cfg!(debug_assertions) { 100_000 } else { 1_000_000 };
        for number in 0..count {
            assert_eq!(spawn(move || number).join()?, number);
        }
        let batch = Vec::from_iter((0..1000).map(|_| spawn(|| ())));
        batch.into_iter().try_for_each(|task| task.join())?;
        let stats = inspect::stats();
        assert_eq!((stats.spawned, stats.stacks, stats.idle_stacks), (count + 1001, 1, 1));
        Ok(())
    });
}

#[test]
fn an_impossible_size_is_an_error() {
    on_real_time(|| {
        let error = task::Builder::new().stack_size(usize::MAX).spawn(|| ()).unwrap_err();
        assert_has(error, "no stack of");
        Ok(task::Builder::new().stack_size(0).spawn(|| ())?.join()?)
    });
}

#[test]
fn exit_works_from_a_task() {
    let mut child = child_running(|| run(|| drop(spawn(|| std::process::exit(17)))));
    assert_eq!(child.output().unwrap().status.code(), Some(17));
}
