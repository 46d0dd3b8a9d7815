//! A thread that freezes says which task holds it.

use std::sync::Mutex;
use std::task::{Context, Wake, Waker};
use std::{io, thread};

use log::LevelFilter;
use turnwise::net::{Server, TcpListener, TcpStream, UdpSocket};
use turnwise::sync::shared::Latch;
use turnwise::testing::explore;
use turnwise::{Builder, Idle, future, scope, sleep, task, yield_now};

use crate::support::*;

const STALL: &str = "has held the thread";

/// Blocks the thread until the log has `part`.
fn stall_until(log: &Log, part: &str) {
    assert!((0..6000).any(|_| (thread::sleep(10 * MILLISECOND), log.text().contains(part)).1));
}

#[test]
fn the_watchdog_names_a_stalling_task_during_its_stall_and_not_an_idle_one() {
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        check(Builder::new().watchdog(50 * MILLISECOND), || {
            task::Builder::new().name("dozer").spawn(|| sleep(300 * MILLISECOND))?;
            let stall = || {
                (0..6000)
                    .any(|_| (thread::sleep(10 * MILLISECOND), log.text().contains("\"hog\"")).1)
            };
            sleep(400 * MILLISECOND)?;
            assert!(task::Builder::new().name("hog").spawn(stall)?.join()?);
            Ok(())
        });
        assert!(!log.text().contains("dozer"), "{}", log.text());
    });
}

/// Two tasks that each send `count` datagrams under one std mutex.
fn send_under_a_std_lock(count: usize) {
    let socket = Mutex::new(UdpSocket::bind("127.0.0.1:0").unwrap());
    let send = || {
        let socket = socket.lock().unwrap();
        (0..count).try_for_each(|_| socket.send_to(b"x", socket.local_addr()?).map(drop))
    };
    scope(|scope| {
        for name in ["first", "second"] {
            task::Builder::new().name(name).spawn_scoped(scope, send).unwrap();
        }
    });
}

#[test]
fn a_freeze_under_a_std_lock_is_named_on_standard_error_even_if_that_is_locked() {
    let freeze = || {
        let _held = io::stderr().lock();
        let builder =
            if cfg!(debug_assertions) { Builder::new() } else { Builder::new().watchdog(SECOND) };
        builder.run(|| send_under_a_std_lock(20)).unwrap();
    };
    let mut child = Overheard::start(child_running(freeze));
    for part in ["turnwise: task 3 \"second\" (spawned at", file!(), "it is blocked"] {
        assert_has(child.until(STALL), part);
    }
}

#[test]
fn a_freeze_that_holds_up_the_logger_is_named_on_standard_error() {
    struct ToStandardError;
    impl log::Log for ToStandardError {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            io::Write::write_fmt(&mut io::stderr(), *record.args()).unwrap();
        }

        fn flush(&self) {}
    }
    let freeze = || {
        log::set_logger(&ToStandardError).map(|()| log::set_max_level(LevelFilter::Warn)).unwrap();
        let _held = io::stderr().lock();
        Builder::new().watchdog(SECOND).run(|| send_under_a_std_lock(20)).unwrap();
    };
    assert_has(Overheard::start(child_running(freeze)).until(STALL), "\"second\"");
}

#[cfg(unix)] // It stops a process.
#[test]
fn the_time_for_which_the_whole_process_is_stopped_is_no_stall() {
    use rustix::process::{Pid, Signal, kill_process};
    let body = || {
        let nap = || (0..2).for_each(|_| (eprintln!("napping"), thread::sleep(SECOND)).1);
        Builder::new().watchdog(3 * SECOND).run(nap).unwrap();
    };
    let mut child = Overheard::start(child_running(body));
    child.until("napping");
    for (signal, pause) in [(Signal::STOP, 4 * SECOND), (Signal::CONT, SECOND / 10)] {
        kill_process(Pid::from_child(&child.child), signal).unwrap();
        thread::sleep(pause);
    }
    let (status, errors) = child.end();
    assert!(status.success() && !errors.contains(STALL), "{errors}");
}

#[test]
fn explore_finds_a_switch_under_a_std_lock_and_gives_its_seed() {
    forbid_core_dumps();
    let mut child =
        Overheard::start(child_running(|| explore(0..100, || send_under_a_std_lock(2))));
    turnwise::run(|| send_under_a_std_lock(2));
    let (status, errors) = child.end();
    assert!(has_aborted(status), "{errors}");
    for part in [STALL, file!(), "replay it with TURNWISE_SEED=", "`explore` has failed"] {
        assert_has(&errors, part);
    }
}

#[test]
fn it_is_on_under_a_server_and_a_runtime_in_any_build() {
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        let count = || log.text().matches(STALL).count();
        let stall = move || {
            let before = count();
            assert!((0..6000).any(|_| (thread::sleep(10 * MILLISECOND), count() > before).1));
        };
        for threads in [1, 2] {
            let (listener, stop) = (TcpListener::bind("127.0.0.1:0").unwrap(), Latch::new());
            let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let server = Server::new(listener).threads(threads).stop_on(stop.clone());
            let handler = |_| {
                stall();
                stop.set();
                Ok(())
            };
            server.serve(handler).unwrap();
        }
        Builder::new().start(1).unwrap().handle().spawn(stall).unwrap().join().unwrap();
        assert_eq!((count(), log.text().matches("on turnwise-").count()), (3, 2), "{}", log.text());
    });
}

#[test]
fn it_can_be_turned_off_and_is_off_in_a_plain_release_run() {
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        let nap = || thread::sleep(2 * SECOND);
        let runtime = Builder::new().no_watchdog().start(1).unwrap();
        let task = runtime.handle().spawn(nap).unwrap();
        let builder =
            if cfg!(debug_assertions) { Builder::new().no_watchdog() } else { Builder::new() };
        builder.run(nap).unwrap();
        task.join().unwrap();
        assert!(!log.text().contains(STALL), "{}", log.text());
    });
}

#[test]
fn it_tells_computing_from_being_blocked_and_reports_each_turn_once() {
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        check(Builder::new().watchdog(400 * MILLISECOND), || {
            let compute = || while !log.text().contains("\"sum\"") {};
            task::Builder::new().name("sum").spawn(compute)?.join()?;
            let block = || (stall_until(log, "\"nap\""), thread::sleep(SECOND));
            task::Builder::new().name("nap").spawn(block)?.wait()
        });
        let text = log.text();
        let reports = Vec::from_iter(text.lines().filter(|line| line.contains(STALL)));
        assert!(
            matches!(reports[..], [sum, nap] if sum.contains("it computes") && nap.contains("it is blocked")),
            "{text}"
        );
    });
}

#[test]
fn a_waker_that_blocks_the_dispatcher_is_reported() {
    struct Stuck(&'static Log);
    impl Wake for Stuck {
        fn wake(self: std::sync::Arc<Self>) {
            stall_until(self.0, "outside any task");
        }
    }
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        check(Builder::new().watchdog(50 * MILLISECOND), || {
            let (mut timer, waker) =
                (Box::pin(future::sleep(SECOND / 2)), Waker::from(std::sync::Arc::new(Stuck(log))));
            assert!(timer.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            sleep(SECOND)
        });
        assert_has(log.text(), "outside any task");
    });
}

#[test]
fn a_thread_that_is_busy_with_short_turns_or_spins_is_not_reported() {
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        check(Builder::new().watchdog(SECOND).idle(Idle::Spin), || {
            sleep(2 * SECOND)?;
            let _ = turnwise::timeout(2 * SECOND, || (0..).try_for_each(|_: u64| yield_now()));
            Ok(())
        });
        assert!(!log.text().contains(STALL), "{}", log.text());
    });
}

#[cfg(target_os = "linux")] // It reads /proc.
#[test]
fn an_idle_process_gets_no_wake_ups_from_it_and_it_ends_with_the_last_run() {
    let status_of_watchdog = || {
        let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut statuses =
            threads.filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok());
        statuses.find(|status| status.contains("turnwise-watch"))
    };
    let switches = || {
        status_of_watchdog()?.lines().find(|line| line.starts_with("voluntary")).map(String::from)
    };
    isolated(|| {
        let log = Log::with_stalls(LevelFilter::Warn);
        let runtime = Builder::new().watchdog(40 * MILLISECOND).start(2).unwrap();
        eventually(|| {
            let before = switches();
            thread::sleep(SECOND / 2);
            before.is_some() && switches() == before
        });
        let task = runtime.handle().spawn(move || stall_until(log, file!()));
        task.unwrap().join().unwrap();
        drop(runtime);
        eventually(|| status_of_watchdog().is_none());
    });
}
