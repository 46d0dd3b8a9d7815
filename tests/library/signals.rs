use std::io::ErrorKind;

use turnwise::signal::{self, Signal, Signals};
use turnwise::{block_on, scope, select, sleep, spawn, timeout};

use crate::support::*;

fn raise(signal: i32) {
    // SAFETY: the tests raise only signals that they handle.
    unsafe { libc::raise(signal) };
}

#[test]
fn every_listener_gets_its_signals_and_repeats_count_as_one() {
    isolated(|| {
        on_virtual_time(|| {
            let both = Signals::new([Signal::Interrupt, Signal::Terminate, Signal::Interrupt])?;
            let one = Signals::new([Signal::Terminate])?;
            [libc::SIGINT, libc::SIGINT, libc::SIGTERM].into_iter().for_each(raise);
            assert_eq!([both.recv()?, both.recv()?], [Signal::Interrupt, Signal::Terminate]);
            assert_eq!(one.recv()?, Signal::Terminate);
            assert_kind(timeout(HOUR, || both.recv()), ErrorKind::TimedOut);
            raise(libc::SIGINT);
            assert_eq!(both.recv()?, Signal::Interrupt);
            Ok(())
        });
    });
}

#[test]
fn a_signal_is_an_arm_of_a_select_and_is_kept_if_it_loses() {
    isolated(|| {
        in_both_idle_modes(|| {
            let signals = Signals::new([Signal::Hangup])?;
            let task = spawn(|| raise(libc::SIGHUP));
            select! { biased; finished(task) => {} recv(signals) => panic!("the task ended first") }?;
            assert_eq!(signals.recv()?, Signal::Hangup);
            spawn(|| sleep(MILLISECOND).map(|()| raise(libc::SIGHUP)));
            let heard = select! { recv(signals) -> signal => Some(signal?), sleep(HOUR) => None }?;
            assert_eq!(heard, Some(Signal::Hangup));
            Ok(())
        });
    });
}

#[test]
fn the_shutdown_latch_wakes_tasks_futures_and_threads_and_stays_set() {
    isolated(|| {
        let (stop, tokio) = (signal::shutdown().unwrap(), tokio::runtime::Runtime::new().unwrap());
        let (in_tokio, theirs) = (tokio.spawn(stop.clone()), stop.clone());
        let thread = std::thread::spawn(move || theirs.wait());
        on_real_time(|| {
            assert_kind(timeout(MILLISECOND, || stop.wait()), ErrorKind::TimedOut);
            scope(|scope| {
                let tasks =
                    Vec::from_iter((0..1000).map(|number| match number % 3 {
                        0 => scope.spawn(|| stop.wait()),
                        1 => scope.spawn(
                            || select! { recv(stop) -> set => set, sleep(HOUR) => panic!() }?,
                        ),
                        _ => scope.spawn(|| block_on(&stop)),
                    }));
                settle();
                tasks[0].cancel();
                assert!(!stop.is_set());
                raise(libc::SIGTERM);
                assert!(select! { recv(stop) => true, default => false }?);
                tasks.into_iter().skip(1).try_for_each(|task| task.join()?)
            })
        });
        thread.join().unwrap().and(signal::shutdown().unwrap().wait()).unwrap();
        tokio.block_on(in_tokio).unwrap();
    });
}

#[test]
fn the_shutdown_latch_can_be_set_by_hand() {
    isolated(|| {
        in_both_idle_modes(|| {
            let waiter = spawn(|| signal::shutdown()?.wait());
            settle();
            signal::shutdown()?.set();
            waiter.join()?
        });
    });
}
