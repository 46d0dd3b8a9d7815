//! A run or a server that is told to stop, and does not, says which tasks hold it.

use std::io;
use std::time::Duration;

use log::LevelFilter;
use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::sync::shared::Latch;
use turnwise::{run, shield, sleep, task, yield_now};

use crate::support::*;

const REPORT: &str = "still waits for";

/// A task that ends only once it has been reported, and has had time to be reported again. A thread watches the log, so that
/// the task is parked whenever the report comes.
fn linger(log: &'static Log) {
    shield(|| {
        turnwise::unblock(|| eventually(|| log.text().contains(REPORT))).unwrap();
        sleep(SECOND).unwrap();
    });
}

#[track_caller]
fn assert_one_report(log: &Log, parts: &[&str]) {
    assert_eq!(log.text().matches(REPORT).count(), 1, "{}", log.text());
    parts.iter().for_each(|part| assert_has(log.text(), part));
}

fn handler_holds_the_server(threads: usize) {
    let (log, stop) = (Log::start(LevelFilter::Error), Latch::new());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let _client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let server = Server::new(listener).threads(threads).grace(SECOND / 10).stop_on(stop.clone());
    let handler = |_| {
        stop.set();
        linger(log);
        Ok(())
    };
    server.serve(handler).unwrap();
    assert_one_report(log, &["a server has been told to stop", "waits for an unblock job"]);
}

#[test]
fn a_server_on_one_thread_names_the_handler_once() {
    isolated(|| handler_holds_the_server(1));
}

#[test]
fn a_server_on_two_threads_names_the_handler_once() {
    isolated(|| handler_holds_the_server(2));
}

fn serve_until_stopped_at_once() -> io::Result<()> {
    let stop = Latch::new();
    stop.set();
    Server::new(TcpListener::bind("127.0.0.1:0")?)
        .grace(Duration::ZERO)
        .stop_on(stop)
        .serve(|_| Ok(()))
}

#[test]
fn a_run_that_outlives_its_server_and_its_main_names_the_tasks_but_no_daemon() {
    isolated(|| {
        let log = Log::start(LevelFilter::Error);
        run(|| {
            task::Builder::new().name("driver").spawn(|| linger(log))?;
            task::Builder::new()
                .name("bystander")
                .daemon(true)
                .spawn(|| while yield_now().is_ok() {})?;
            serve_until_stopped_at_once()
        })
        .unwrap();
        assert_one_report(log, &["a run has been told to stop", "\"driver\""]);
        assert!(!log.text().contains("bystander"));
    });
}

#[test]
fn a_run_that_goes_on_after_a_server_has_stopped_is_not_reported() {
    isolated(|| {
        let log = Log::start(LevelFilter::Error);
        let work = || serve_until_stopped_at_once().and_then(|()| sleep(6 * SECOND)).unwrap();
        let in_a_worker = std::thread::spawn(move || run(|| drop(turnwise::spawn(work))));
        run(work);
        in_a_worker.join().unwrap();
        assert_eq!(log.text(), "");
    });
}

#[test]
fn a_run_names_a_daemon_that_ignores_its_end() {
    isolated(|| {
        let log = Log::start(LevelFilter::Error);
        run(|| task::Builder::new().name("deaf").daemon(true).spawn(|| linger(log)).map(drop))
            .unwrap();
        assert_one_report(log, &["\"deaf\""]);
    });
}

#[cfg(unix)] // `console` has Windows's second Ctrl-C.
mod signals {
    use std::os::unix::process::ExitStatusExt;
    use std::time::Instant;

    use rustix::process::{Pid, Signal, kill_process};
    use turnwise::signal::shutdown;

    use super::*;

    fn send(to: &Overheard, signal: Signal) {
        kill_process(Pid::from_child(&to.child), signal).unwrap();
    }

    #[test]
    fn a_driver_that_holds_a_stopped_service_is_named_and_a_second_signal_ends_it() {
        let service = || {
            let stop = shutdown().unwrap();
            run(|| {
                let (connection, _database) =
                    tcp_pair().map(|(near, far)| (near, Box::leak(Box::new(far))))?;
                task::Builder::new()
                    .name("driver")
                    .spawn_future(async move { connection.readable() })?;
                eprintln!("serving");
                Server::new(TcpListener::bind("127.0.0.1:0")?)
                    .grace(SECOND)
                    .stop_on(stop)
                    .serve(|_| Ok(()))
            })
            .unwrap();
        };
        let mut child = Overheard::start(child_running(service));
        child.until("serving");
        let start = Instant::now();
        send(&child, Signal::TERM);
        assert_has(child.until("\"driver\""), "turnwise: a run has been told to stop");
        assert!(start.elapsed() >= 6 * SECOND);
        send(&child, Signal::INT);
        assert_eq!(child.end().0.signal(), Some(libc::SIGINT));
    }

    #[test]
    fn until_set_obeys_ctrl_c_and_a_clean_up_that_hangs_is_named() {
        let program = || {
            let stop = shutdown().unwrap();
            run(|| {
                assert_cancelled(stop.until_set(|| (eprintln!("working"), sleep(HOUR))));
                sleep(HOUR).unwrap();
            });
        };
        let mut child = Overheard::start(child_running(program));
        child.until("working");
        send(&child, Signal::INT);
        assert_has(child.until("waits for a timer"), "\"main\"");
        send(&child, Signal::INT);
        assert_eq!(child.end().0.signal(), Some(libc::SIGINT));
    }

    #[test]
    fn a_ctrl_c_that_comes_twice_at_once_and_any_number_of_sigterms_only_set_the_latch() {
        // SAFETY: both signals are handled.
        let raise = |signal| _ = unsafe { libc::raise(signal) };
        isolated(|| {
            let stop = shutdown().unwrap();
            // The time counts from the first signal, and not from the call.
            std::thread::sleep(SECOND);
            [libc::SIGINT, libc::SIGINT].into_iter().for_each(raise);
            std::thread::sleep(SECOND);
            raise(libc::SIGTERM);
            assert!(stop.is_set());
        });
    }
}
