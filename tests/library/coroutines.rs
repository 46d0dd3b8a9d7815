use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, Read, Write};
use std::rc::Rc;

use turnwise::coroutine::{Coroutine, Status, Step, Yielder};
use turnwise::{run, scope, shield, sleep, spawn, timeout};

use crate::support::*;

#[test]
fn values_go_in_and_out() {
    let mut coroutine = Coroutine::new(|yielder: &Yielder<i32, i32>, a| {
        let ret = yielder.suspend(a + 1).unwrap();
        yielder.suspend(ret + 1).unwrap()
    });
    assert_eq!(coroutine.status(), Status::New);
    assert_eq!([coroutine.resume(1), coroutine.resume(12)], [Step::Yield(2), Step::Yield(13)]);
    assert_eq!(coroutine.status(), Status::Suspended);
    assert_eq!((coroutine.resume(5), coroutine.status()), (Step::Return(5), Status::Finished));
    assert_has(panic_of(|| coroutine.resume(0)), "resumed after it had finished");
}

#[test]
fn it_yields_from_any_depth_and_nests() {
    fn walk(yielder: &Yielder<(), u32>, depth: u32) -> io::Result<()> {
        if depth > 0 {
            walk(yielder, depth - 1)?;
            yielder.suspend(depth)?;
            walk(yielder, depth - 1)?;
        }
        Ok(())
    }
    let doubled = Coroutine::new(|outer: &Yielder<(), u32>, ()| {
        Coroutine::new(|inner, ()| walk(inner, 3)).try_for_each(|value| outer.suspend(2 * value?))
    });
    assert_eq!(doubled.collect::<io::Result<Vec<_>>>().unwrap(), [2, 4, 2, 6, 2, 4, 2]);
}

#[test]
fn as_an_iterator_it_ends_with_its_error() {
    let mut items = Coroutine::new(|yielder: &Yielder<(), u8>, ()| {
        yielder.suspend(1).and(io::Result::<()>::Err(ErrorKind::NotFound.into()))
    });
    assert_eq!(items.next().unwrap().unwrap(), 1);
    assert_kind(items.next().unwrap(), ErrorKind::NotFound);
    assert!(items.next().is_none());
}

#[test]
fn it_does_io_inside_a_task_and_obeys_the_resumers_deadline() {
    on_virtual_time(|| {
        let (near, mut far) = tcp_pair()?;
        let mut bytes = Coroutine::new(move |yielder: &Yielder<(), io::Result<u8>>, ()| {
            loop {
                let mut byte = [0];
                if yielder.suspend((&near).read_exact(&mut byte).map(|()| byte[0])).is_err() {
                    return;
                }
            }
        });
        let mut next = || match bytes.resume(()) {
            Step::Yield(byte) => byte,
            Step::Return(()) => unreachable!(),
        };
        assert_kind(timeout(SECOND, &mut next), ErrorKind::TimedOut);
        spawn(move || sleep(HOUR).and_then(|()| far.write_all(b"x")));
        assert_eq!(next()?, b'x');
        Ok(())
    });
}

#[test]
fn a_yielder_works_on_its_own_fibre_only() {
    on_real_time(|| {
        let mut coroutine = Coroutine::new(|yielder: &Yielder<(), ()>, ()| {
            scope(|scope| scope.spawn(|| panic_of(|| yielder.suspend(()))).join().unwrap())
        });
        let Step::Return(message) = coroutine.resume(()) else { panic!("it yielded") };
        assert_has(message, "a yielder was used from another task or coroutine");
        Ok(())
    });
}

#[test]
fn a_panic_reaches_the_resumer() {
    let mut coroutine = Coroutine::<(), (), ()>::new(|_, ()| panic!("inside"));
    assert_eq!(panic_of(|| coroutine.resume(())), "inside");
    assert_eq!(coroutine.status(), Status::Finished);
}

#[test]
fn dropped_half_way_it_runs_to_its_end_even_in_a_shield() {
    let trace = Trace::default();
    let inner = trace.clone();
    let mut coroutine = Coroutine::new(move |yielder: &Yielder<(), ()>, ()| {
        inner.note(shield(|| yielder.suspend(())).is_err());
        inner.note(sleep(HOUR).is_err());
    });
    assert_eq!(coroutine.resume(()), Step::Yield(()));
    drop(coroutine);
    assert_eq!(trace.text(), "true true");
}

#[test]
fn one_that_ignores_its_drop_is_stopped_and_one_that_never_ran_does_not() {
    let drops = Rc::new(Cell::new(0));
    let counter = drops.clone();
    let mut stubborn = Coroutine::<(), (), ()>::new(move |yielder, ()| {
        let _guard = OnDrop(|| counter.update(|drops| drops + 1));
        loop {
            let _ = yielder.suspend(());
        }
    });
    assert_eq!(stubborn.resume(()), Step::Yield(()));
    drop(stubborn);
    let counter = drops.clone();
    drop(Coroutine::<(), (), ()>::new(move |_, ()| counter.set(100)));
    assert_eq!((drops.get(), Rc::strong_count(&drops)), (1, 1));
}

#[test]
fn it_moves_between_tasks_and_outlives_its_run() {
    let mut counter = Coroutine::new(|yielder: &Yielder<(), u32>, ()| {
        (0..).try_for_each(|number| sleep(MILLISECOND).and_then(|()| yielder.suspend(number)))
    });
    let mut next = || counter.next().unwrap().unwrap();
    let in_two_tasks = run(|| [next(), scope(|scope| scope.spawn(&mut next).join().unwrap())]);
    assert_eq!((in_two_tasks, next(), run(&mut next)), ([0, 1], 2, 3));
}

#[test]
fn a_timeout_inside_it_goes_where_it_goes_and_spares_its_resumers() {
    on_virtual_time(|| {
        let mut coroutine = Coroutine::new(|yielder: &Yielder<(), ()>, ()| {
            timeout(2 * SECOND, || yielder.suspend(()).and_then(|()| sleep(HOUR)))
        });
        timeout(HOUR, || coroutine.next().unwrap())?;
        sleep(SECOND)?;
        scope(|scope| {
            let other = scope.spawn(|| (coroutine.next().unwrap(), sleep(SECOND)));
            sleep(HOUR)?;
            let (inside, after) = other.join()?;
            assert_kind(inside, io::ErrorKind::TimedOut);
            after
        })
    });
}

#[test]
fn another_tasks_panic_does_not_cancel_it() {
    on_virtual_time(|| {
        spawn(|| {
            let _clean_up = OnDrop(|| scope(|scope| drop(scope.spawn(|| sleep(HOUR)))));
            panic!("unrelated");
        });
        let numbers = Coroutine::new(|yielder, ()| {
            (0..3).try_for_each(|number| sleep(SECOND).and_then(|()| yielder.suspend(number)))
        });
        assert_eq!(numbers.collect::<io::Result<Vec<_>>>()?, [0, 1, 2]);
        sleep(2 * HOUR)
    });
}

#[test]
fn a_panic_from_the_result_of_a_dropped_one_goes_no_further() {
    let trace = Trace::default();
    let noted = trace.clone();
    let mut coroutine = Coroutine::new(move |yielder, ()| {
        assert_cancelled(yielder.suspend(()));
        OnDrop(move || panic!("{:?}", noted.note("dropped")))
    });
    coroutine.resume(());
    drop(coroutine);
    assert_eq!(trace.text(), "dropped");
}

#[test]
fn one_that_a_thread_local_owns_can_exit_the_process() {
    thread_local! {
        static SHELL: RefCell<Coroutine<(), (), ()>> =
            RefCell::new(Coroutine::new(|_, ()| std::process::exit(7)));
    }
    let mut child = child_running(|| SHELL.with_borrow_mut(|shell| _ = shell.resume(())));
    assert_eq!(child.output().unwrap().status.code(), Some(7));
}

#[test]
fn a_run_inside_a_coroutine_cannot_be_suspended_with_it() {
    let mut coroutine =
        Coroutine::new(|yielder: &Yielder<(), ()>, ()| run(|| panic_of(|| yielder.suspend(()))));
    let Step::Return(message) = coroutine.resume(()) else { panic!("the run was left half way") };
    assert_has(message, "another task");
}
