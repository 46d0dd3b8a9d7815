//! Checks, ages and interrupters, in `Pool` and in `BlockingPool`.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use turnwise::sync::shared::{BlockingPool, Latch, Pool};
use turnwise::{Builder, inspect, scope, sleep, time, timeout, try_map};

use crate::support::*;

/// What a pool has done to its connections.
#[derive(Default)]
struct Database {
    opened: AtomicUsize,
    closed: AtomicUsize,
    /// Connections with a lower number have died.
    first_alive: AtomicUsize,
    threads: Mutex<Vec<thread::ThreadId>>,
}

struct Connection {
    number: usize,
    database: Arc<Database>,
    cancel: Latch,
}

impl Database {
    fn opener(self: &Arc<Database>) -> impl Fn() -> io::Result<Connection> + use<> {
        let database = self.clone();
        move || {
            let number = database.opened.fetch_add(1, SeqCst);
            database.note_thread();
            Ok(Connection { number, database: database.clone(), cancel: Latch::new() })
        }
    }

    fn note_thread(&self) {
        self.threads.lock().unwrap().push(thread::current().id());
    }

    /// How many have been opened, and how many closed.
    fn counts(&self) -> [usize; 2] {
        [&self.opened, &self.closed].map(|count| count.load(SeqCst))
    }
}

impl Connection {
    fn is_alive(&mut self) -> bool {
        self.database.note_thread();
        self.number >= self.database.first_alive.load(SeqCst)
    }

    fn number(&mut self) -> io::Result<usize> {
        if self.is_alive() { Ok(self.number) } else { Err(ErrorKind::ConnectionReset.into()) }
    }

    fn interrupt(&self) -> impl FnOnce() + use<> {
        let cancel = self.cancel.clone();
        move || cancel.set()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.database.note_thread();
        self.database.closed.fetch_add(1, SeqCst);
    }
}

/// The clock stands still for every job.
fn with_patience(test: impl FnOnce(Arc<Database>) -> io::Result<()>) {
    check(Builder::new().virtual_time().hold_limit(60 * SECOND), || test(Arc::default()));
}

macro_rules! tests_of {
    ($module:ident, $pool:ident) => {
        mod $module {
            use super::*;

            /// Opens `count` values.
            fn fill(pool: &$pool<Connection>, count: usize) -> io::Result<()> {
                if count == 0 { Ok(()) } else { pool.with(|_| fill(pool, count - 1)) }
            }

            #[test]
            fn with_a_check_the_programs_own_errors_cost_no_connection() {
                with_patience(|database| {
                    let not_found =
                        |_: &mut Connection| Err::<(), io::Error>(ErrorKind::NotFound.into());
                    let pool = $pool::new(4, database.opener());
                    (0..100).for_each(|_| assert_kind(pool.with(not_found), ErrorKind::NotFound));
                    assert_eq!(database.counts(), [100, 100]);
                    let pool = pool.check(Connection::is_alive);
                    (0..100).for_each(|_| assert_kind(pool.with(not_found), ErrorKind::NotFound));
                    assert_eq!(database.counts(), [101, 100]);
                    let panics = |_: &mut Connection| -> io::Result<()> { panic!("boom") };
                    assert_eq!(panic_of(|| pool.with(panics)), "boom");
                    assert_eq!(database.counts(), [101, 101]);
                    Ok(())
                });
            }

            #[test]
            fn a_lease_that_fails_and_leaves_its_server_busy_is_interrupted_and_harms_no_other() {
                check(Builder::new().virtual_time().hold_limit(3 * SECOND), || {
                    let (database, cancel) = (Arc::<Database>::default(), Mutex::new(None));
                    let pool = $pool::new(1, database.opener()).interrupter(Connection::interrupt);
                    let pool = pool.check(|it| it.number > 0 || it.cancel.wait().is_ok());
                    let leave_rows = |it: &mut Connection| {
                        *cancel.lock().unwrap() = Some(it.cancel.clone());
                        Err::<(), io::Error>(ErrorKind::BrokenPipe.into())
                    };
                    assert_kind(pool.with(leave_rows), ErrorKind::BrokenPipe);
                    assert!(cancel.into_inner().unwrap().unwrap().is_set());
                    assert_eq!(pool.with(Connection::number)?, 1);
                    Ok(())
                });
            }

            #[test]
            fn a_restart_fails_no_lease() {
                with_patience(|database| {
                    let pool = $pool::new(4, database.opener()).check(Connection::is_alive);
                    fill(&pool, 4)?;
                    database.first_alive.store(4, SeqCst);
                    assert_eq!((pool.with(Connection::number)?, database.counts()), (4, [5, 4]));
                    drop(pool);
                    assert_eq!(database.counts(), [5, 5]);
                    Ok(())
                });
            }

            #[test]
            fn values_that_are_idle_too_long_are_closed_though_nobody_asks() {
                with_patience(|database| {
                    let pool = $pool::new(4, database.opener()).max_idle(10 * SECOND);
                    fill(&pool, 3)?;
                    for _ in 0..4 {
                        sleep(6 * SECOND)?;
                        assert_eq!(pool.with(Connection::number)?, 0);
                    }
                    assert_eq!(database.counts(), [3, 2]);
                    sleep(11 * SECOND)?;
                    assert_eq!((database.counts(), inspect::dump().tasks.len()), ([3, 3], 1));
                    pool.with(Connection::number)?;
                    drop(pool);
                    settle();
                    assert_eq!((database.counts(), inspect::dump().tasks.len()), ([4, 4], 1));
                    Ok(())
                });
            }

            #[test]
            fn a_value_in_steady_use_is_replaced_at_its_age() {
                with_patience(|database| {
                    let pool = $pool::new(4, database.opener()).max_age(10 * SECOND);
                    let lease = |_| (pool.with(Connection::number).unwrap(), sleep(4 * SECOND)).0;
                    assert_eq!([(); 7].map(lease), [0, 0, 0, 1, 1, 1, 2]);
                    sleep(7 * SECOND)?;
                    assert_eq!(database.counts(), [3, 3]);
                    Ok(())
                });
            }

            #[test]
            fn with_no_run_a_lease_closes_what_has_expired() -> io::Result<()> {
                let database = Arc::<Database>::default();
                let pool = $pool::new(4, database.opener()).max_idle(MILLISECOND);
                fill(&pool, 3)?;
                thread::sleep(2 * MILLISECOND);
                assert_eq!((pool.with(Connection::number)?, database.counts()), (3, [4, 3]));
                Ok(())
            }

            #[test]
            fn a_check_that_is_cut_short_costs_only_its_own_value() {
                on_real_time(|| {
                    let (database, has_begun) = (Arc::<Database>::default(), Latch::new());
                    let theirs = has_begun.clone();
                    let pool = $pool::new(4, database.opener());
                    fill(&pool, 3)?;
                    let stuck =
                        move |it: &mut Connection| (theirs.set(), it.cancel.wait().is_ok()).1;
                    let pool = pool.check(stuck).interrupter(Connection::interrupt);
                    assert_cancelled(
                        has_begun
                            .until_set(|| pool.with(|_| -> io::Result<()> { panic!("too late") })),
                    );
                    assert_eq!(database.counts(), [3, 1]);
                    Ok(())
                });
            }
        }
    };
}

tests_of!(in_tasks, Pool);
tests_of!(on_threads, BlockingPool);

#[test]
fn an_old_value_that_comes_back_is_closed_before_a_younger_one() {
    with_patience(|database| {
        let pool = Pool::new(4, database.opener()).max_age(20 * SECOND);
        pool.with(Connection::number)?;
        sleep(19 * SECOND)?;
        pool.with(|_| pool.with(Connection::number))?;
        sleep(6 * SECOND)?;
        assert_eq!(database.counts(), [2, 1]);
        Ok(())
    });
}

#[test]
fn an_interrupt_runs_shielded_with_its_place_taken_and_for_a_second_at_most() {
    for (takes, is_over_after) in [(300 * MILLISECOND, 1300 * MILLISECOND), (HOUR, 2 * SECOND)] {
        with_patience(|database| {
            let interrupter = move |it: &Connection| {
                let database = it.database.clone();
                move || {
                    assert_eq!((sleep(takes).is_ok(), database.counts()), (takes < SECOND, [1, 0]))
                }
            };
            let (pool, start) =
                (Pool::new(1, database.opener()).interrupter(interrupter), time::now());
            scope(|scope| {
                let slow = scope.spawn(|| timeout(SECOND, || pool.with(|_| sleep(HOUR))));
                settle();
                assert_eq!(
                    (pool.with(Connection::number)?, time::now() - start),
                    (1, is_over_after)
                );
                assert_kind(slow.join()?, ErrorKind::TimedOut);
                Ok(())
            })
        });
    }
}

#[test]
fn an_interrupt_is_repeated_until_the_check_shows_that_the_server_has_stopped() {
    for (needed, count, millis) in [(1, 1, 0), (3, 3, 150), (100, 5, 1000)] {
        with_patience(|database| {
            let (made, start) = (Arc::new(AtomicUsize::new(0)), time::now());
            let theirs = made.clone();
            let pool = Pool::new(1, database.opener()).check(|it| it.cancel.wait().is_ok());
            let pool = pool.interrupter(move |it| {
                let interrupt = (theirs.fetch_add(1, SeqCst) + 1 == needed).then(|| it.interrupt());
                || interrupt.map_or((), |interrupt| interrupt())
            });
            assert_kind(timeout(SECOND, || pool.with(|it| it.cancel.wait())), ErrorKind::TimedOut);
            assert_eq!((made.load(SeqCst), database.counts()), (count, [1, 1]));
            assert_eq!(time::now() - start, SECOND + millis * MILLISECOND);
            Ok(())
        });
    }
}

#[test]
fn a_blocking_pool_does_nothing_to_a_value_on_the_schedulers_thread() {
    on_real_time(|| {
        let database = Arc::<Database>::default();
        let pool = BlockingPool::new(2, database.opener()).check(Connection::is_alive);
        let pool = pool.interrupter(Connection::interrupt);
        pool.with(Connection::number)?;
        database.first_alive.store(1, SeqCst);
        pool.with(Connection::number)?;
        assert_kind(
            timeout(20 * MILLISECOND, || pool.with(|it| it.cancel.wait())),
            ErrorKind::TimedOut,
        );
        panic_of(|| pool.with(|_| -> io::Result<()> { panic!("boom") }));
        pool.with(Connection::number)?;
        drop(pool);
        let [opened, closed] = database.counts();
        assert_eq!(opened, closed);
        assert!(!database.threads.lock().unwrap().contains(&thread::current().id()));
        Ok(())
    });
}

#[test]
fn an_interrupt_that_is_lost_is_followed_by_another() {
    on_real_time(|| {
        let (count, has_begun) = (Arc::new(AtomicUsize::new(0)), Latch::new());
        let theirs = count.clone();
        let pool =
            BlockingPool::new(1, Arc::<Database>::default().opener()).interrupter(move |it| {
                let (count, interrupt) = (theirs.clone(), it.interrupt());
                move || _ = (count.fetch_add(1, SeqCst) == 2).then(interrupt)
            });
        assert_cancelled(
            has_begun.until_set(|| pool.with(|it| (has_begun.set(), it.cancel.wait()).1)),
        );
        assert_eq!(count.load(SeqCst), 3);
        Ok(())
    });
}

#[test]
fn an_opening_that_is_given_up_keeps_its_place_and_its_value_serves_the_next() {
    on_real_time(|| {
        let (database, has_begun, answers) =
            (Arc::<Database>::default(), Latch::new(), Latch::new());
        let (open, theirs) = (database.opener(), [has_begun.clone(), answers.clone()]);
        let slow = move || open().and_then(|it| (theirs[0].set(), theirs[1].wait()).1.map(|()| it));
        let pool = BlockingPool::new(1, slow);
        assert_cancelled(has_begun.until_set(|| pool.with(Connection::number)));
        assert_kind(
            timeout(20 * MILLISECOND, || pool.with(Connection::number)),
            ErrorKind::TimedOut,
        );
        answers.set();
        assert_eq!((pool.with(Connection::number)?, database.counts()), (0, [1, 0]));
        Ok(())
    });
}

#[test]
fn a_value_that_hangs_as_it_is_dropped_does_not_hold_its_caller_for_long() {
    on_virtual_time(|| {
        let (release, is_dropped) = (Latch::new(), Arc::new(AtomicBool::new(false)));
        let theirs = (release.clone(), is_dropped.clone());
        let pool = BlockingPool::new(1, move || {
            let (release, is_dropped) = theirs.clone();
            Ok(OnDrop(move || is_dropped.store(release.wait().is_ok(), SeqCst)))
        });
        let start = time::now();
        assert_kind(pool.with(|_| Err::<(), _>(ErrorKind::NotFound.into())), ErrorKind::NotFound);
        assert_eq!((time::now() - start, is_dropped.load(SeqCst)), (SECOND, false));
        release.set();
        Ok(())
    });
}

#[test]
fn under_timeouts_a_blocking_pool_never_has_more_values_than_its_size() {
    on_real_time(|| {
        let database = Arc::<Database>::default();
        let pool = BlockingPool::new(4, database.opener()).interrupter(Connection::interrupt);
        let query = |it: &mut Connection| {
            let [opened, closed] = it.database.counts();
            assert!(opened <= closed + 4, "{opened} opened, {closed} closed");
            it.cancel.wait()
        };
        let ask = |number: u32| {
            io::Result::Ok(
                timeout(number % 40 * MILLISECOND, || pool.with(query)).unwrap_err().kind(),
            )
        };
        assert_eq!(try_map(0..3000, 200, ask)?, [ErrorKind::TimedOut; 3000]);
        Ok(())
    });
}

#[test]
fn a_value_whose_job_has_got_no_thread_is_kept() {
    isolated(|| {
        turnwise::set_unblock_limit(1);
        on_real_time(|| {
            let (database, release) = (Arc::<Database>::default(), Latch::new());
            let (pool, theirs) = (BlockingPool::new(1, database.opener()), release.clone());
            pool.with(Connection::number)?;
            let hog = turnwise::spawn(|| turnwise::unblock(move || theirs.wait()));
            settle();
            assert_kind(
                timeout(MILLISECOND, || pool.with(Connection::number)),
                ErrorKind::TimedOut,
            );
            release.set();
            assert_eq!((pool.with(Connection::number)?, database.counts()), (0, [1, 0]));
            hog.join()??
        });
    });
}

#[test]
fn an_interrupt_that_hangs_holds_up_neither_the_next_nor_the_caller() {
    on_real_time(|| {
        let (made, has_begun, release) = (AtomicUsize::new(0), Latch::new(), Latch::new());
        let theirs = release.clone();
        let pool =
            BlockingPool::new(1, Arc::<Database>::default().opener()).interrupter(move |it| {
                let (is_first, release, interrupt) =
                    (made.fetch_add(1, SeqCst) == 0, theirs.clone(), it.interrupt());
                move || if is_first { release.wait().unwrap() } else { interrupt() }
            });
        assert_cancelled(
            has_begun.until_set(|| pool.with(|it| (has_begun.set(), it.cancel.wait()).1)),
        );
        release.set();
        Ok(())
    });
}

#[test]
fn with_no_interrupter_work_does_not_begin_for_a_caller_that_was_cancelled_during_the_check() {
    on_real_time(|| {
        let (database, is_checking, release) =
            (Arc::<Database>::default(), Latch::new(), Latch::new());
        let theirs = [is_checking.clone(), release.clone()];
        let pool = BlockingPool::new(1, database.opener())
            .check(move |_| (theirs[0].set(), theirs[1].wait().is_ok()).1);
        pool.with(Connection::number)?;
        scope(|scope| {
            let lease = scope.spawn(|| pool.with(|_| -> io::Result<()> { panic!("too late") }));
            is_checking.wait()?;
            lease.cancel();
            settle();
            release.set();
            assert_cancelled(lease.join()?);
            assert_eq!(database.counts(), [1, 0]);
            Ok(())
        })
    });
}

#[test]
fn a_value_whose_opening_was_given_up_expires_too() {
    on_real_time(|| {
        let (database, answers) = (Arc::<Database>::default(), Latch::new());
        let (open, has_begun) = (database.opener(), Latch::new());
        let theirs = [has_begun.clone(), answers.clone()];
        let pool = BlockingPool::new(1, move || {
            (theirs[0].set(), theirs[1].wait()).1.and_then(|()| open())
        });
        let pool = pool.max_idle(MILLISECOND);
        assert_cancelled(has_begun.until_set(|| pool.with(Connection::number)));
        settle();
        answers.set();
        eventually(|| database.counts() == [1, 1] && inspect::dump().tasks.len() == 1);
        Ok(())
    });
}

#[test]
fn an_overloaded_pool_with_a_limit_on_the_wait_works_at_its_capacity() {
    on_virtual_time(|| {
        let (pool, start) = (Pool::new(4, || Ok(())).max_wait(SECOND / 2), time::now());
        let ask = |number: u32| {
            sleep(number * 5 * MILLISECOND)?;
            io::Result::Ok(timeout(SECOND, || pool.with(|()| sleep(100 * MILLISECOND))).is_ok())
        };
        let served = try_map(0..2000, 2000, ask)?.into_iter().filter(|&is_ok| is_ok).count();
        assert_eq!((served, (time::now() - start).as_secs()), (420, 10));
        Ok(())
    });
}
