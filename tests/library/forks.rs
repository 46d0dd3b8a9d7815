//! A child that is forked outside `run`. Each test forks from a process of its own.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;

use turnwise::io::{stdin, stdout};
use turnwise::net::{TcpListener, UnixStream, lookup_host};
use turnwise::process::Command;
use turnwise::signal::{Signal, Signals};
use turnwise::{channel, inspect, spawn, timeout, unblock};

use crate::support::*;

/// Runs `work` in a forked child, and checks that it ends well. The alarm only turns a hang into a failure.
#[track_caller]
fn in_fork(work: impl FnOnce()) {
    in_fork_beside(drop, work);
}

/// As `in_fork`, while the parent calls `meanwhile`.
#[track_caller]
fn in_fork_beside(meanwhile: impl FnOnce(rustix::process::Pid), work: impl FnOnce()) {
    // SAFETY: the child runs only `work`, and each pointer is to a local.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        meanwhile(rustix::process::Pid::from_raw(child).unwrap());
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

fn raise(signal: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };
}

#[test]
fn jobs_and_lookups_run_in_a_child_of_a_parent_with_idle_threads() {
    isolated(|| {
        let bind = || unblock(|| ()).and_then(|()| TcpListener::bind("localhost:0"));
        let _listener = turnwise::run(bind).unwrap();
        in_fork(|| {
            on_real_time(|| bind().map(drop));
            in_fork(|| on_real_time(|| bind().map(drop)));
        });
    });
}

#[test]
fn a_child_reaps_its_own_orphans_and_spares_its_parents_children() {
    isolated(|| {
        let start = || Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let _keeps_the_reaper_busy = start().stdin.take();
        let mut kept = Command::new("cat");
        let mut kept = Some(kept.stdin(Stdio::piped()).kill_on_drop(true).spawn().unwrap());
        in_fork(|| {
            drop(kept.take());
            let mut orphan = start();
            let (id, input) = (orphan.id(), orphan.stdin.take());
            drop(orphan);
            drop(input);
            eventually(|| !exists(id));
        });
        assert!(kept.unwrap().wait().unwrap().success());
    });
}

#[test]
fn each_process_receives_only_its_own_signals() {
    isolated(|| {
        let signals = Signals::new([Signal::User1, Signal::User2]).unwrap();
        let only = |expected| {
            on_virtual_time(|| {
                assert_eq!(signals.recv()?, expected);
                assert_kind(timeout(SECOND, || signals.recv()), ErrorKind::TimedOut);
                Ok(())
            })
        };
        raise(libc::SIGUSR1);
        in_fork(|| {
            // The first comes before the child has used its copy, and the second after.
            for _ in 0..2 {
                raise(libc::SIGUSR2);
                only(Signal::User2);
            }
        });
        only(Signal::User1);
    });
}

#[test]
fn a_signal_that_is_sent_to_a_child_at_once_reaches_it() {
    isolated(|| {
        let signals = Signals::new([Signal::Terminate]).unwrap();
        for _ in 0..20 {
            let stop = |child| {
                rustix::process::kill_process(child, rustix::process::Signal::TERM).unwrap()
            };
            in_fork_beside(stop, || assert_eq!(signals.recv().unwrap(), Signal::Terminate));
        }
    });
}

#[test]
fn what_a_child_drops_does_not_reach_a_scheduler_on_another_thread_of_the_parent() {
    isolated(|| {
        let (near, mut far) = UnixStream::pair().unwrap();
        let ((sender, receiver), near) = (channel::shared::bounded::<()>(0), Arc::new(near));
        let ((parked, is_parked), socket) = (mpsc::channel(), near.clone());
        let scheduler = thread::spawn(move || {
            on_real_time(|| {
                let reader = spawn(move || timeout(60 * SECOND, || (&*socket).read(&mut [0])));
                let listener = spawn(move || receiver.recv());
                settle();
                parked.send(()).unwrap();
                assert_eq!(reader.join()??, 1);
                assert_eq!(inspect::stats().descriptor_waits, 0);
                Ok(listener.join()??)
            })
        });
        is_parked.recv().unwrap();
        let mut copies = Some((near, sender));
        in_fork(|| {
            let (near, sender) = copies.take().unwrap();
            // SAFETY: the other owner is a task that does not exist in this process.
            unsafe { Arc::decrement_strong_count(Arc::as_ptr(&near)) };
            drop((near, sender));
        });
        far.write_all(b"x").unwrap();
        copies.unwrap().1.send(()).unwrap();
        scheduler.join().unwrap();
    });
}

#[test]
fn a_child_has_the_standard_streams_although_another_thread_held_them() {
    let mut command = child_running(|| {
        let (mut input, mut output) = (stdin().lock(), stdout().lock());
        assert_eq!(input.fill_buf().unwrap(), b"parent's\n");
        writeln!(output, "<parent").unwrap();
        let child =
            || on_real_time(|| writeln!(stdout(), "child read {:?}", io::read_to_string(stdin())?));
        thread::spawn(move || in_fork(child)).join().unwrap();
        writeln!(output, "parent>").unwrap();
    });
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"parent's\n").map(|()| drop(writer)).unwrap();
    let output = command.stdin(reader).output().unwrap();
    assert_has(String::from_utf8_lossy(&output.stdout), "<parent\nchild read \"\"\nparent>\n");
    finished(output);
}

#[test]
fn a_child_keeps_the_input_that_was_buffered() {
    let mut command = child_running(|| {
        stdin().read_line(&mut String::new()).unwrap();
        in_fork(|| assert_eq!(io::read_to_string(stdin()).unwrap(), "body"));
    });
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"head\nbody").map(|()| drop(writer)).unwrap();
    finished(command.stdin(reader).output().unwrap());
}

#[test]
fn a_child_that_is_forked_inside_a_run_can_go_on_in_its_parents_place() {
    isolated(|| {
        on_real_time(|| {
            let signals = Signals::new([Signal::User1])?;
            let waiter = spawn(move || signals.recv());
            settle();
            in_fork(|| {
                raise(libc::SIGUSR1);
                eventually(|| waiter.is_finished());
            });
            waiter.cancel();
            waiter.join().map(drop).map_err(Into::into)
        });
    });
}

/// This needs a real kernel: an emulator has locks of its own that a fork can catch.
mod faults {
    use super::*;

    #[test]
    fn no_moment_is_a_bad_one_to_fork_beside_a_busy_thread() {
        fn use_everything() -> io::Result<()> {
            drop(Signals::new([Signal::User1])?);
            stdout().write_all(b"")?;
            unblock(|| ()).and_then(|()| lookup_host("127.0.0.1:1")).map(drop)
        }
        isolated(|| {
            static STOP: AtomicBool = AtomicBool::new(false);
            let busy = thread::spawn(|| {
                while !STOP.load(Relaxed) {
                    on_real_time(|| (0..20).try_for_each(|_| use_everything()));
                }
            });
            (0..300).for_each(|_| in_fork(|| on_real_time(use_everything)));
            STOP.store(true, Relaxed);
            busy.join().unwrap();
        });
    }
}

#[test]
fn a_child_has_its_own_shutdown_latch_and_none_of_its_parents_runtime() {
    isolated(|| {
        let (stop, runtime) =
            (turnwise::signal::shutdown().unwrap(), turnwise::Builder::new().start(2));
        let mut runtime = runtime.ok();
        let handle = runtime.as_ref().unwrap().handle();
        in_fork(|| {
            assert!(handle.spawn(|| ()).is_err() && handle.stats().schedulers == 0);
            runtime.take().unwrap().shutdown(HOUR);
            let own = turnwise::signal::shutdown().unwrap();
            raise(libc::SIGINT);
            own.wait().and(stop.wait()).unwrap();
        });
        assert!(!stop.is_set() && handle.spawn(|| ()).unwrap().join().is_ok());
    });
}
