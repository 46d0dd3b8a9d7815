//! Dumps, deadlocks and cycles.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::thread;

use log::LevelFilter;
use turnwise::channel::{self, shared};
use turnwise::inspect::{self, State};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::sync::Mutex;
use turnwise::{
    Builder, Idle, RunError, block_on, scope, shield, sleep, spawn, task, timeout, yield_now,
};

use crate::support::*;

fn hang() -> io::Result<()> {
    let (_sender, receiver) = channel::bounded(0);
    Ok(receiver.recv()?)
}

fn lock_both(first: &Mutex<()>, second: &Mutex<()>) -> io::Result<()> {
    let _first = first.lock()?;
    yield_now()?;
    second.lock().map(drop)
}

#[test]
fn a_dump_says_who_waits_for_what_and_where_and_disturbs_nobody() {
    on_real_time(|| {
        let (near, mut far) = tcp_pair()?;
        scope(|scope| {
            let (read, line) = (|| (&near).read_exact(&mut [0]), line!());
            let reader = task::Builder::new().name("reader").spawn_scoped(scope, read)?;
            settle();
            let dump = inspect::dump_with_backtraces();
            let [main, task] = &dump.tasks[..] else { panic!("{dump}") };
            let State::Waiting { what, at, .. } = task.state else { panic!("{dump}") };
            assert_eq!((what, at.file(), at.line()), ("data on a socket", file!(), line));
            assert_eq!(
                (task.identity.name.as_deref(), task.identity.spawned_at.line()),
                (Some("reader"), line + 1)
            );
            assert_eq!(
                (main.state, &task.scope.as_ref().unwrap().owner),
                (State::Running, &main.identity)
            );
            assert_has(&dump, &format!("waits for data on a socket at {}:{line}", file!()));
            far.write_all(b"x")?;
            reader.join()?
        })
    });
}

#[test]
fn a_backtrace_finds_the_users_function_behind_a_library() {
    #[inline(never)]
    fn read_the_greeting(stream: TcpStream) -> bool {
        std::hint::black_box(BufReader::new(stream).lines().next().is_none())
    }
    on_real_time(|| {
        let (near, far) = tcp_pair()?;
        let reader = spawn(|| read_the_greeting(near));
        settle();
        assert!(inspect::dump().tasks[1].backtrace.is_none());
        let backtrace = inspect::dump_with_backtraces().tasks[1].backtrace.clone().unwrap();
        assert_has(&backtrace, "read_the_greeting");
        assert!(!backtrace.contains("dump_with_backtraces"), "{backtrace}");
        drop(far);
        assert!(reader.join()?);
        Ok(())
    });
}

#[test]
fn tasks_in_the_same_place_make_one_entry() {
    on_real_time(|| {
        scope(|scope| {
            (0..10_000).for_each(|_| drop(scope.spawn(|| sleep(HOUR))));
            settle();
            let (text, stats) = (inspect::dump().to_string(), inspect::stats());
            assert_has(&text, "10000 tasks (spawned at");
            assert!(text.lines().count() < 10, "{text}");
            assert_eq!(
                (stats.tasks, stats.timers, stats.stack_bytes),
                (10_001, 10_000, 10_001 << 20)
            );
            scope.cancel();
        });
        Ok(())
    });
}

#[test]
fn a_deadlock_is_returned_after_the_tasks_have_drained_and_outranks_their_panics() {
    for idle in [Idle::Poll, Idle::Spin] {
        let (a, b, trace) = (Mutex::new(()), Mutex::new(()), Trace::default());
        let outcome = Builder::new().idle(idle).run(|| {
            scope(|scope| {
                scope.spawn(|| trace.note(lock_both(&a, &b).is_err()));
                scope.spawn(|| lock_both(&b, &a).unwrap());
            });
        });
        let Err(RunError::Deadlock(dump)) = outcome else { panic!("{outcome:?}") };
        assert_eq!(dump.tasks[1].blocked_by, [dump.tasks[2].identity.clone()]);
        assert_eq!(trace.text(), "true");
    }
    assert_has(panic_of(|| turnwise::run(hang)), "waits for a value from a channel");
}

#[test]
fn a_second_stall_overrides_shields() {
    let mut outcome = Ok(());
    assert!(Builder::new().run(|| outcome = shield(hang)).is_err());
    assert_cancelled(outcome);
}

#[test]
fn there_is_no_false_alarm_while_another_thread_could_wake_a_task() {
    in_both_idle_modes(|| {
        let ((sender, receiver), (answer, answered)) =
            (shared::bounded(0), futures_channel::oneshot::channel());
        thread::spawn(move || {
            thread::sleep(20 * MILLISECOND);
            sender.send(1).unwrap();
            thread::sleep(20 * MILLISECOND);
            answer.send(2).unwrap();
        });
        assert_eq!((receiver.recv()?, block_on(answered)?), (1, Ok(2)));
        Ok(())
    });
}

#[test]
fn a_cycle_is_logged_once_while_another_task_accepts() {
    isolated(|| {
        let (log, a, b) = (Log::start(LevelFilter::Error), Mutex::new(()), Mutex::new(()));
        on_real_time(|| {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            scope(|scope| {
                let named = |name| task::Builder::new().name(name);
                named("left").spawn_scoped(scope, || lock_both(&a, &b))?;
                named("right").spawn_scoped(scope, || lock_both(&b, &a))?;
                named("acceptor").spawn_scoped(scope, || listener.accept())?;
                eventually(|| !log.text().is_empty());
                spawn(|| sleep(200 * MILLISECOND)).join()??;
                scope.cancel();
                Ok(())
            })
        });
        let counts = ["cycle", "\"left\"", "\"right\"", "acceptor"]
            .map(|part| log.text().matches(part).count());
        assert_eq!(counts, [1, 1, 1, 0], "{}", log.text());
    });
}

#[test]
fn a_cycle_through_a_join_is_logged_but_one_under_a_deadline_is_not() {
    isolated(|| {
        let (log, lock) = (Log::start(LevelFilter::Error), Mutex::new(()));
        on_virtual_time(|| {
            let _guard = lock.lock()?;
            scope(|scope| scope.spawn(|| timeout(HOUR, || lock.lock().map(drop))).join())?
                .unwrap_err();
            assert_eq!(log.text(), "");
            scope(|scope| {
                scope.spawn(|| sleep(HOUR).map(|()| scope.cancel()));
                assert_cancelled(scope.spawn(|| lock.lock().map(drop)).join().unwrap());
            });
            assert_has(log.text(), "waits for a task to end");
            Ok(())
        });
    });
}

#[test]
fn peak_stack_tells_a_deep_task_from_a_shallow_one() {
    #[inline(never)]
    fn deep() {
        std::hint::black_box(&mut [1_u8; 300_000]);
    }
    let [deep, shallow] =
        turnwise::run(|| [inspect::peak_stack(deep).1, inspect::peak_stack(|| ()).1]);
    assert!((300_000..700_000).contains(&deep) && shallow < 16 << 10, "{deep} {shallow}");
}

#[test]
fn the_report_of_a_cycle_says_that_a_guard_is_assumed_to_stay() {
    isolated(|| {
        let (log, lock) = (Log::start(LevelFilter::Error), Mutex::new(()));
        on_virtual_time(|| {
            scope(|scope| {
                let guard = lock.lock()?;
                scope.spawn(|| sleep(HOUR).map(|()| drop(guard)));
                lock.lock().map(drop)
            })
        });
        assert_has(log.text(), "a guard is assumed to stay with the task that took the lock");
    });
}

#[test]
fn each_cycle_in_a_busy_crowd_is_logged_once_and_nothing_else_is() {
    isolated(|| {
        let (log, busy) = (Log::start(LevelFilter::Error), Mutex::new(()));
        let pairs = [(); 3].map(|()| (Mutex::new(()), Mutex::new(())));
        let cycles = || log.text().matches("in a cycle").count();
        on_real_time(|| {
            scope(|scope| {
                // These come and go between the steps of each search.
                for _ in 0..3000 {
                    scope.spawn(|| while busy.lock().and_then(|_guard| yield_now()).is_ok() {});
                }
                for (found, (a, b)) in pairs.iter().enumerate() {
                    scope.spawn(|| lock_both(a, b));
                    scope.spawn(|| lock_both(b, a));
                    eventually(|| cycles() > found);
                }
                scope.cancel();
            });
            Ok(())
        });
        assert_eq!((cycles(), log.text().matches("waits for").count()), (3, 6), "{}", log.text());
    });
}

#[test]
fn a_cycle_is_logged_on_virtual_time_after_many_skips_of_the_clock() {
    isolated(|| {
        let (log, a, b) = (Log::start(LevelFilter::Error), Mutex::new(()), Mutex::new(()));
        on_virtual_time(|| {
            let nap = || a.lock().and_then(|_guard| sleep(SECOND));
            scope(|scope| (0..2000).for_each(|_| drop(scope.spawn(nap))));
            assert_eq!(log.text(), "");
            scope(|scope| {
                scope.spawn(|| lock_both(&a, &b));
                scope.spawn(|| lock_both(&b, &a));
                (0..1000).try_for_each(|_| sleep(HOUR)).map(|()| scope.cancel())
            })
        });
        assert_eq!(log.text().matches("in a cycle").count(), 1);
    });
}

#[test]
fn locks_that_outlive_a_run_have_their_cycle_logged_in_the_next_too() {
    isolated(|| {
        let (log, a, b) = (Log::start(LevelFilter::Error), Mutex::new(()), Mutex::new(()));
        for runs in 1..=3 {
            on_virtual_time(|| {
                scope(|scope| {
                    scope.spawn(|| lock_both(&a, &b));
                    scope.spawn(|| lock_both(&b, &a));
                    sleep(HOUR).map(|()| scope.cancel())
                })
            });
            assert_eq!(log.text().matches("in a cycle").count(), runs);
        }
    });
}

#[test]
fn a_logger_can_take_a_dump_at_every_message() {
    struct Dumper;
    impl log::Log for Dumper {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, _: &log::Record) {
            eprintln!("dumped {}", inspect::dump_with_backtraces().tasks.len());
        }

        fn flush(&self) {}
    }
    let errors = isolated(|| {
        log::set_logger(&Dumper).unwrap();
        log::set_max_level(LevelFilter::Trace);
        // Backtraces can take over a second, and the watchdog's message would come from outside the run.
        turnwise::Builder::new().no_watchdog().run(|| spawn(|| ()).join().unwrap()).unwrap();
    });
    let messages = 4 + usize::from(cfg!(turnwise_on_ring));
    assert!(
        errors.matches("dumped").count() == messages && !errors.contains("panicked"),
        "{errors}"
    );
}
