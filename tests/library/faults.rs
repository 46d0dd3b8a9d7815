//! A machine that runs out of things. These need a real Linux kernel.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;
use std::{iter, thread};

use rustix::process::Resource;
use turnwise::net::{TcpListener, TcpStream, lookup_host};
use turnwise::process::{Command, Stdio};
use turnwise::signal::{Signal, Signals};
use turnwise::{Builder, scope, sleep, spawn, timeout, unblock};

use crate::seccomp;
use crate::support::*;

fn use_up_descriptors() -> Vec<File> {
    set_limit(Resource::Nofile, Some(64));
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

fn forbid_threads() {
    seccomp::fail(libc::SYS_clone3, None, libc::EAGAIN);
    seccomp::fail(libc::SYS_clone, None, libc::EAGAIN);
}

#[test]
fn without_descriptors_a_run_does_not_start() {
    isolated(|| {
        let _hoard = use_up_descriptors();
        assert_has(Builder::new().run(|| ()).unwrap_err(), "Too many open files");
    });
}

#[test]
fn an_accept_loop_that_ignores_the_descriptor_limit_starves_nobody() {
    isolated(|| {
        on_real_time(|| {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            let address = listener.local_addr()?;
            let (_waiting, (mut near, mut far)) = (TcpStream::connect(address)?, tcp_pair()?);
            let hoard = use_up_descriptors();
            assert_has(listener.accept().unwrap_err(), "Too many open files");
            assert_has(TcpStream::connect(address).unwrap_err(), "Too many open files");
            assert_has(Command::new("true").output().unwrap_err(), "Too many open files");

            let acceptor = spawn(move || listener.incoming().take_while(Result::is_err).count());
            let handler = spawn(move || far.read_exact(&mut [0; 2]));
            sleep(5 * MILLISECOND)?;
            near.write_all(b"hi")?;
            handler.join()??;
            drop(hoard);
            assert!(acceptor.join()? > 0);
            Ok(())
        });
    });
}

#[test]
fn without_threads_only_the_calls_that_need_one_fail() {
    isolated(|| {
        forbid_threads();
        assert_has(Builder::new().watchdog(SECOND).run(|| ()).unwrap_err(), "thread");
        on_real_time(|| {
            assert_has(unblock(|| ()).unwrap_err(), "no thread can be had");
            assert_has(lookup_host("localhost:80").unwrap_err(), "no thread can be had");
            assert_eq!(lookup_host(("::1", 80))?.len(), 1);
            tcp_pair()?.0.write_all(b"literal addresses need no thread")
        });
    });
}

#[test]
fn children_are_waited_for_without_a_thread_each() {
    isolated(|| {
        on_real_time(|| {
            let threads = status("Threads");
            let mut child = Command::new("sleep").arg("600").spawn()?;
            assert_kind(timeout(MILLISECOND, || child.wait()), ErrorKind::TimedOut);
            assert_eq!(status("Threads"), threads);
            child.kill()?;
            child.wait().map(drop)
        });
    });
}

#[test]
fn children_are_waited_for_without_pidfd_too() {
    isolated(|| {
        seccomp::fail(libc::SYS_pidfd_open, None, libc::ENOSYS);
        on_real_time(|| {
            let threads = status("Threads");
            let mut child = Command::new("sleep").arg("600").spawn()?;
            assert_kind(timeout(MILLISECOND, || child.wait()), ErrorKind::TimedOut);
            assert_eq!(status("Threads"), threads + 1);
            child.kill()?;
            assert!(!child.wait()?.success() && !exists(child.id()));
            let status = Command::new("sh").args(["-c", "sleep 0.1; exit 3"]).status()?;
            assert_eq!(status.code(), Some(3));
            Ok(())
        });
    });
}

#[test]
fn a_poller_that_is_full_is_an_error_of_the_call() {
    isolated(|| {
        on_real_time(|| {
            let (mut near, _far) = tcp_pair()?;
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(&near) as u32;
            seccomp::fail(libc::SYS_epoll_ctl, Some(descriptor), libc::ENOSPC);
            match timeout(50 * MILLISECOND, || near.read(&mut [0])).unwrap_err() {
                error if cfg!(any(polling_test_poll_backend, turnwise_on_ring)) => {
                    assert_eq!(error.kind(), ErrorKind::TimedOut)
                }
                error => assert_has(error, "the poller refused"),
            }
            sleep(MILLISECOND)
        });
    });
}

#[test]
fn a_storm_of_signals_cuts_no_wait_short_and_hides_no_other_signal() {
    isolated(|| {
        let signals = Signals::new([Signal::User1, Signal::User2]).unwrap();
        // SAFETY: it has no preconditions.
        let (victim, calm) = (unsafe { libc::pthread_self() }, AtomicBool::new(false));
        // SAFETY: the victim outlives the scope below, and both signals are handled.
        let hit = |signal| unsafe { libc::pthread_kill(victim, signal) };
        thread::scope(|threads| {
            threads.spawn(|| {
                while !calm.load(SeqCst) {
                    hit(libc::SIGUSR1);
                    thread::sleep(MILLISECOND / 50);
                }
            });
            let _calm = OnDrop(|| calm.store(true, SeqCst));
            on_real_time(|| {
                let (start, sent, mut received) = (Instant::now(), noise(1, 8 << 20), Vec::new());
                sleep(100 * MILLISECOND)?;
                assert!(start.elapsed() >= 100 * MILLISECOND);
                let (mut near, mut far) = tcp_pair()?;
                scope(|scope| {
                    let sent = &sent;
                    scope.spawn(move || near.write_all(sent).unwrap());
                    far.read_to_end(&mut received)
                })?;
                assert!(received == sent);
                hit(libc::SIGUSR2);
                assert_eq!([signals.recv()?, signals.recv()?], [Signal::User1, Signal::User2]);
                Ok(())
            });
        });
    });
}

#[test]
fn a_reset_at_each_stage_is_an_error_of_that_connection_alone() {
    fn reset(stream: TcpStream) {
        socket2::SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    }
    in_both_idle_modes(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        reset(TcpStream::connect(address)?);
        assert_kind(listener.accept()?.0.read(&mut [0]), ErrorKind::ConnectionReset);

        let mut unaccepted = TcpStream::connect(address)?;
        drop(listener);
        assert_kind(unaccepted.read(&mut [0]), ErrorKind::ConnectionReset);

        let (mut near, far) = tcp_pair()?;
        let reader = spawn(move || near.read(&mut [0]));
        sleep(MILLISECOND)?;
        reset(far);
        assert_kind(reader.join()?, ErrorKind::ConnectionReset);

        let (mut near, far) = tcp_pair()?;
        let writer = spawn(move || near.write_all(&vec![0; 64 << 20]));
        sleep(MILLISECOND)?;
        reset(far);
        assert_kind(writer.join()?, ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn a_run_closes_its_descriptors_though_the_thread_that_woke_it_lags() {
    isolated(|| {
        // On one core, the woken dispatcher often ends before its waker's call has returned.
        let mut core = rustix::thread::CpuSet::new();
        core.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &core).unwrap();
        let open = || std::fs::read_dir("/dev/fd").unwrap().count();
        let before = open();
        for _ in 0..2000 {
            turnwise::run(|| unblock(thread::yield_now)).unwrap();
            assert_eq!(open(), before);
        }
    });
}

#[test]
fn a_hundred_children_are_waited_for_with_sixty_four_descriptors() {
    isolated(|| {
        set_limit(Resource::Nofile, Some(64));
        on_real_time(|| {
            let (input, release) = std::io::pipe()?;
            rustix::stdio::dup2_stdin(input)?;
            scope(|scope| {
                let run = || Command::new("cat").stdout(Stdio::null()).status();
                let children = Vec::from_iter((0..100).map(|_| scope.spawn(run)));
                settle();
                drop(release);
                children.into_iter().try_for_each(|it| it.join()?.map(|it| assert!(it.success())))
            })
        });
    });
}

#[test]
fn a_child_is_waited_for_with_no_descriptor_left_and_while_it_is_stopped() {
    isolated(|| {
        on_real_time(|| {
            let mut child = Command::new("sh").args(["-c", "kill -STOP $$; exit 3"]).spawn()?;
            let state = format!("/proc/{}/stat", child.id());
            eventually(|| std::fs::read_to_string(&state).unwrap().contains(") T "));
            let _files = use_up_descriptors();
            assert_kind(timeout(100 * MILLISECOND, || child.wait()), ErrorKind::TimedOut);
            let id = rustix::process::Pid::from_raw(child.id() as i32).unwrap();
            rustix::process::kill_process(id, rustix::process::Signal::CONT)?;
            child.wait().map(|status| assert_eq!(status.code(), Some(3)))
        });
    });
}

#[test]
fn futures_that_can_get_no_stack_wait_for_those_that_have_one() {
    isolated(|| {
        let log = Log::start(log::LevelFilter::Warn);
        on_virtual_time(|| {
            let huge = || turnwise::task::Builder::new().stack_size(256 << 20);
            let tasks = (0..100).map(|_| huge().spawn_future(async { sleep(SECOND) }));
            let tasks = tasks.collect::<Result<Vec<_>, _>>()?;
            set_limit(Resource::As, Some((status("VmSize") << 10) + (4 << 30)));
            settle();
            assert_has(turnwise::inspect::dump(), "waits for a stack");
            tasks[99].cancel();
            let results = Vec::from_iter(tasks.into_iter().map(|task| task.join().unwrap()));
            assert!(results[..99].iter().all(|result| matches!(result, Ok(Ok(())))));
            assert_cancelled(results.into_iter().last().unwrap());
            Ok(())
        });
        assert_eq!(log.text().matches("futures must wait to be polled").count(), 1);
    });
}

#[test]
fn a_server_that_can_get_no_stack_loses_no_client() {
    use turnwise::net::{Server, TcpListener};
    isolated(|| {
        for threads in [1, 2] {
            let (listener, stop) =
                (TcpListener::bind("127.0.0.1:0").unwrap(), turnwise::sync::shared::Latch::new());
            let connect = |_| std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let clients = Vec::from_iter((0..100).map(connect));
            set_limit(Resource::As, Some((status("VmSize") << 10) + (8 << 30)));
            stop.set();
            let server = Server::new(listener).threads(threads).grace(HOUR).stop_on(stop);
            let handler = |stream: turnwise::net::TcpStream| {
                sleep(10 * MILLISECOND).and(stream.try_write(b"x")).map(drop)
            };
            check(turnwise::Builder::new().stack_size(256 << 20), || {
                server.serve(handler).and(sleep(20 * MILLISECOND))
            });
            assert!(
                clients.into_iter().all(|client| std::io::read_to_string(client).unwrap() == "x")
            );
        }
    });
}
