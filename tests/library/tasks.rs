use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::thread;

use turnwise::{channel, inspect, run, scope, sleep, spawn, task, task_local, yield_now};

use crate::support::*;

#[test]
fn tasks_take_turns_in_spawn_order_and_spawn_does_not_switch() {
    in_both_idle_modes(|| {
        let trace = &Trace::default();
        scope(|scope| {
            for name in ["a", "b", "c"] {
                scope.spawn(move || {
                    for turn in 0..2 {
                        trace.note(format!("{name}{turn}"));
                        yield_now().unwrap();
                    }
                });
            }
            trace.note("main");
        });
        assert_eq!(trace.text(), "main a0 b0 c0 a1 b1 c1");
        Ok(())
    });
}

#[test]
fn waking_appends_to_the_run_list_and_does_not_switch() {
    on_real_time(|| {
        let (trace, (sender, receiver)) = (Trace::default(), channel::unbounded());
        scope(|scope| {
            scope.spawn(|| trace.note(receiver.recv().unwrap()));
            settle();
            scope.spawn(|| trace.note("earlier"));
            sender.send("woken").unwrap();
            trace.note("main");
        });
        assert_eq!(trace.text(), "main earlier woken");
        Ok(())
    });
}

#[test]
fn run_waits_for_detached_tasks() {
    let done = Rc::new(Cell::new(false));
    let flag = done.clone();
    run(|| drop(spawn(move || flag.set(sleep(MILLISECOND).is_ok()))));
    assert!(done.get());
}

#[test]
fn a_daemon_that_waits_inside_catch_unwind_ends_and_drops_once() {
    let drops = Rc::new(Cell::new(0));
    let counter = drops.clone();
    run(|| {
        let daemon = move || {
            let _guard = OnDrop(|| counter.update(|drops| drops + 1));
            assert_cancelled(catch_unwind(AssertUnwindSafe(|| sleep(HOUR))).unwrap());
            counter.update(|drops| drops + 10);
        };
        task::Builder::new().daemon(true).spawn(daemon).unwrap();
        settle();
    });
    assert_eq!(drops.get(), 11);
}

#[test]
fn a_daemons_children_are_daemons_and_late_tasks_start_cancelled() {
    let trace = Trace::default();
    let inner = trace.clone();
    run(|| {
        let daemon = move || {
            scope(|scope| drop(scope.spawn(|| inner.note(sleep(HOUR).is_err()))));
            spawn(move || inner.note(yield_now().is_err()));
        };
        task::Builder::new().daemon(true).spawn(daemon).unwrap();
        settle();
    });
    assert_eq!(trace.text(), "true true");
}

#[test]
fn a_task_never_changes_thread() {
    thread_local!(static SHARED: Rc<thread::ThreadId> = Rc::new(thread::current().id()));
    let scheduler = || {
        on_real_time(|| {
            let visit = || {
                let held = SHARED.with(Rc::clone);
                (0..1000).filter(|_| yield_now().is_ok() && *held == thread::current().id()).count()
            };
            for task in Vec::from_iter((0..10).map(|_| spawn(visit))) {
                assert_eq!(task.join()?, 1000);
            }
            Ok(())
        })
    };
    thread::scope(|threads| drop([threads.spawn(scheduler), threads.spawn(scheduler)]));
}

#[test]
fn calls_that_need_a_scheduler_say_so() {
    assert_has(panic_of(|| spawn(|| ())), "needs a scheduler");
    assert_has(panic_of(inspect::dump), "needs a scheduler");
    let (_sender, receiver) = channel::unbounded::<()>();
    assert_has(panic_of(|| receiver.recv()), "needs a scheduler");
    assert_has(run(|| panic_of(|| run(|| ()))), "`turnwise::run` was called inside a task");
}

#[test]
fn handles_and_channels_outlive_their_run_and_wake_nobody_in_the_next() {
    let (sender, receiver) = channel::unbounded();
    let old = run(|| {
        assert!(receiver.recv_timeout(MILLISECOND).is_err());
        spawn(|| 7)
    });
    on_virtual_time(|| {
        let sleeper = spawn(|| sleep(HOUR));
        settle();
        old.cancel();
        sender.send(1)?;
        assert_eq!((old.join()?, receiver.recv()?), (7, 1));
        sleeper.join()?
    });
}

#[test]
fn a_large_and_strictly_aligned_closure_runs() {
    #[repr(align(256))]
    struct Large([u8; 5000]);
    let large = Large([3; 5000]);
    let task = move || (&raw const large as usize % 256, large.0[4999]);
    assert_eq!(run(|| spawn(task).join().unwrap()), (0, 3));
}

#[test]
fn each_task_has_its_own_locals_and_drops_them() {
    task_local!(static HELD: Cell<Option<Rc<u32>>> = Cell::new(None));
    on_real_time(|| {
        let values = [Rc::new(1), Rc::new(2)];
        let tasks = values.clone().map(|value| {
            spawn(move || {
                assert!(HELD.with(|held| held.replace(Some(value.clone()))).is_none());
                yield_now().unwrap();
                assert_eq!(HELD.with(|held| held.replace(Some(value.clone()))), Some(value));
            })
        });
        tasks.into_iter().try_for_each(|task| task.join())?;
        assert_eq!(values.each_ref().map(Rc::strong_count), [1, 1]);
        Ok(())
    });
}

#[test]
fn the_log_tells_what_the_scheduler_does() {
    isolated(|| {
        let log = Log::start(log::LevelFilter::Trace);
        on_real_time(|| {
            task::Builder::new().name("napper").spawn(|| sleep(50 * MILLISECOND))?.join()?
        });
        for part in ["\"napper\"", "starts", "has ended", "tasks are blocked"] {
            assert_has(log.text(), part);
        }
    });
}

#[test]
fn a_task_locals_destructor_finds_its_own_key_empty_and_an_older_one_alive() {
    task_local! {
        static TRACE: Trace = Trace::default();
        static REQUEST: OnDrop<fn()> = OnDrop(|| {
            TRACE.with(|trace| trace.note(format_args!("{:?}", REQUEST.try_with(|_| ()))));
            assert_has(panic_of(|| REQUEST.with(|_| ())), "used after its drop");
            TRACE.with(|trace| trace.note("end"));
        });
    }
    on_real_time(|| {
        // The second task gets the first one's record.
        for _ in 0..2 {
            let trace = spawn(|| (TRACE.with(Trace::clone), REQUEST.with(|_| ())).0).join()?;
            assert_eq!(trace.text(), "None end");
        }
        Ok(())
    });
}

#[test]
fn joiners_wake_in_order_of_arrival_even_after_the_first_has_left() {
    on_virtual_time(|| {
        let (task, trace) = (&spawn(|| sleep(HOUR)), &Trace::default());
        scope(|scope| {
            let join = |name| scope.spawn(move || task.wait().map(|()| trace.note(name)));
            let [first, ..] = ["a", "b", "c"].map(join);
            settle();
            first.cancel();
            settle();
            join("d");
        });
        assert_eq!(trace.text(), "b c d");
        Ok(())
    });
}

#[test]
fn a_closure_and_its_result_are_dropped_once_whoever_lets_go_last() {
    #[repr(align(64))]
    struct Aligned<const N: usize>(Rc<()>, [u8; N]);

    fn spawn_with<const N: usize>(count: &Rc<()>) -> task::JoinHandle<Aligned<N>> {
        let value = Aligned(count.clone(), [7; N]);
        spawn(move || value)
    }

    let count = Rc::new(());
    let outlives_the_run = run(|| {
        drop((spawn_with::<0>(&count), spawn_with::<5000>(&count)));
        let (joined, small) = (spawn_with::<5000>(&count), count.clone());
        let unjoined = (spawn_with::<0>(&count), spawn(move || small));
        let Aligned(kept, bytes) = joined.join().unwrap();
        assert_eq!((bytes, Rc::strong_count(&kept)), ([7; 5000], 4));
        unjoined
    });
    assert_eq!(Rc::strong_count(&count), 3);
    drop(outlives_the_run);
    assert_eq!(Rc::strong_count(&count), 1);
}
