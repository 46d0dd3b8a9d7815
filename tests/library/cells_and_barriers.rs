//! `OnceCell` and `Barrier`.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use turnwise::sync::{Barrier, OnceCell, shared};
use turnwise::{Builder, inspect, scope, sleep, timeout, try_map, yield_now};

use crate::support::*;

macro_rules! cell_tests {
    ($kind:ident, $cell:ty) => {
        mod $kind {
            use super::*;

            #[test]
            fn an_initialiser_that_fails_panics_or_is_cancelled_hands_over_to_the_next() {
                on_virtual_time(|| {
                    let (cell, trace) = (&<$cell>::new(), &Trace::default());
                    let init = move |number| {
                        trace.note(number);
                        sleep(SECOND)?;
                        assert_eq!(cell.set(9), Err(9));
                        match number {
                            0 => Err(ErrorKind::NotFound.into()),
                            1 => panic!("in an initialiser"),
                            2 => timeout(SECOND, || sleep(HOUR)).map(|()| 2),
                            _ => Ok(number),
                        }
                    };
                    let ask = move |number| cell.get_or_try_init(|| init(number)).ok().copied();
                    let ask = |number| io::Result::Ok(catch(|| ask(number)).flatten());
                    assert_eq!(try_map(0..5, 5, ask)?, [None, None, None, Some(3), Some(3)]);
                    assert_eq!((&*trace.text(), cell.set(9)), ("0 1 2 3", Err(9)));
                    Ok(())
                });
            }

            #[test]
            fn thousands_of_waiters_are_let_in_together() {
                on_virtual_time(|| {
                    let cell = <$cell>::new();
                    scope(|scope| {
                        let ask = || cell.get_or_try_init(|| sleep(SECOND).map(|()| 7));
                        let tasks = Vec::from_iter((0..3000).map(|_| scope.spawn(ask)));
                        tasks[0].wait()?;
                        assert!(tasks.iter().all(|task| task.is_finished()));
                        tasks.into_iter().try_for_each(|it| it.join()?.map(|it| assert_eq!(*it, 7)))
                    })
                });
            }

            #[test]
            fn it_is_filled_and_emptied_outside_a_task() {
                let mut cell = <$cell>::from(1);
                assert_eq!((cell.get_or_init(|| 2).unwrap(), cell.set(3)), (&1, Err(3)));
                assert_eq!((cell.take(), cell.get(), cell.set(4)), (Some(1), None, Ok(())));
                assert_eq!(cell.into_inner(), Some(4));
            }
        }
    };
}

fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok()
}

cell_tests!(local_cell, OnceCell<u32>);
cell_tests!(shared_cell, shared::OnceCell<u32>);

#[test]
fn a_static_cell_is_initialised_once_for_tasks_and_threads() {
    static CELL: shared::OnceCell<u32> = shared::OnceCell::new();
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let ask =
        || CELL.get_or_try_init(|| sleep(5 * MILLISECOND).map(|()| RUNS.fetch_add(1, Relaxed)));
    std::thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| assert_eq!(ask().unwrap(), &0));
            threads.spawn(|| {
                assert_eq!(turnwise::run(|| try_map(0..9, 9, |_| ask())).unwrap(), [&0; 9])
            });
        }
    });
    assert_eq!(RUNS.load(Relaxed), 1);
}

#[test]
fn an_initialiser_that_asks_its_own_cell_is_a_deadlock_with_a_name() {
    let cell = OnceCell::new();
    let outcome = Builder::new().run(|| cell.get_or_try_init(|| cell.get_or_init(|| 1).copied()));
    assert_has(outcome.unwrap_err(), "the initialiser of a cell");
}

#[test]
fn a_barrier_opens_for_each_full_group_with_one_leader() {
    on_virtual_time(|| {
        let (barrier, trace) = (Barrier::new(3), Trace::default());
        try_map(["a", "b", "c"], 3, |name| {
            (0..2).try_for_each(|_| {
                let is_leader = barrier.wait()?.is_leader();
                trace.note(if is_leader { name.to_uppercase() } else { name.into() });
                io::Result::Ok(())
            })
        })?;
        assert_eq!(trace.text(), "C a b B c a");
        assert!(Barrier::new(0).wait()?.is_leader() && Barrier::new(1).wait()?.is_leader());
        let crowd = Barrier::new(1000);
        let leaders = try_map(0..5000, 5000, |_| crowd.wait().map(|it| it.is_leader()))?;
        assert_eq!(leaders.into_iter().filter(|&it| it).count(), 5);
        Ok(())
    });
}

#[test]
fn a_cancelled_waiter_does_not_count_even_before_it_has_run() {
    on_virtual_time(|| {
        let barrier = Barrier::new(3);
        scope(|scope| {
            let [quitter, stayer] = [(); 2].map(|()| scope.spawn(|| barrier.wait()));
            yield_now().map(|()| quitter.cancel())?;
            assert_kind(timeout(HOUR, || barrier.wait()), ErrorKind::TimedOut);
            assert_cancelled(quitter.join()?);
            assert_has(inspect::dump(), "others at a barrier");
            scope.spawn(|| barrier.wait());
            barrier.wait().and(stayer.join()?).map(drop)
        })
    });
}
