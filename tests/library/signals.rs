use std::io::ErrorKind;

use turnwise::signal::{Signal, Signals};
use turnwise::{select, sleep, spawn, timeout};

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
