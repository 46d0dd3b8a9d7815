use std::cell::Cell;
use std::io::{self, Read, Write};
use std::thread;
use std::time::Instant;

use turnwise::channel::{self, shared};
use turnwise::sync::Mutex;
use turnwise::time::{self, Interval};
use turnwise::{inspect, scope, select, sleep, unblock, yield_now};

use crate::support::*;

/// A timer, a socket and another thread must each get through while `hog` runs.
fn starves_nobody(hog: impl Fn() -> io::Result<()>) {
    in_both_idle_modes(|| {
        let (mut near, mut far) = tcp_pair()?;
        scope(|scope| {
            let hog = scope.spawn(&hog);
            sleep(2 * MILLISECOND)?;
            scope.spawn(move || far.write_all(b"x"));
            near.read_exact(&mut [0])?;
            unblock(|| ())?;
            hog.cancel();
            assert_cancelled(hog.join()?);
            Ok(())
        })
    });
}

#[test]
fn endless_yields() {
    starves_nobody(|| {
        loop {
            yield_now()?;
        }
    });
}

#[test]
fn endless_calls_that_succeed_at_once() {
    starves_nobody(|| {
        loop {
            drop(Mutex::new(()).lock()?);
        }
    });
    starves_nobody(|| {
        let (sender, receiver) = shared::unbounded();
        loop {
            sender.send(())?;
            receiver.recv()?;
        }
    });
}

#[test]
fn endless_ping_pong() {
    starves_nobody(|| {
        let ((ping, pinged), (pong, ponged)) = (channel::bounded(1), channel::bounded(1));
        scope(|scope| {
            scope.spawn(|| pinged.iter().flatten().try_for_each(|_| pong.send(())));
            loop {
                ping.send(())?;
                ponged.recv()?;
            }
        })
    });
}

#[test]
fn a_socket_that_always_has_data() {
    starves_nobody(|| {
        let (mut near, far) = tcp_pair()?;
        far.try_write(b"x")?;
        near.set_nodelay(true)?;
        loop {
            near.read_exact(&mut [0])?;
            far.try_write(b"x")?;
        }
    });
}

#[test]
fn a_cancelled_loop_that_ignores_errors_lets_others_run() {
    on_real_time(|| {
        let stop = Cell::new(false);
        scope(|scope| {
            let stubborn =
                scope.spawn(|| (0..).take_while(|_| sleep(HOUR).is_err() && !stop.get()).count());
            stubborn.cancel();
            (0..10).try_for_each(|_| yield_now())?;
            stop.set(true);
            assert_eq!(stubborn.join()?, 9);
            Ok(())
        })
    });
}

/// Counts the turns of a millisecond each that pass before a ready socket is served.
fn long_turns_until_served() -> io::Result<u32> {
    let ((near, far), turns) = (local_pair()?, Cell::new(0));
    scope(|scope| {
        let reader = scope.spawn(|| (&near).read(&mut [0]).map(|_| turns.get()));
        settle();
        far.try_write(b"x")?;
        while !reader.is_finished() {
            let start = Instant::now();
            while start.elapsed() < MILLISECOND {}
            turns.update(|turns| turns + 1);
            yield_now()?;
        }
        reader.join()?
    })
}

#[test]
fn a_ready_socket_is_served_within_five_long_turns() {
    on_real_time(|| long_turns_until_served().map(|turns| assert!(turns <= 5, "{turns}")));
}

#[test]
fn an_earlier_burst_does_not_delay_it() {
    on_real_time(|| {
        let pairs = (0..16).map(|_| local_pair()).collect::<io::Result<Vec<_>>>()?;
        scope(|scope| {
            for (near, _) in &pairs {
                scope.spawn(move || (&*near).read(&mut [0]).and_then(|_| sleep(HOUR)));
            }
            settle();
            pairs.iter().try_for_each(|(_, far)| far.try_write(b"x").map(drop))?;
            sleep(20 * MILLISECOND)?;
            let turns = long_turns_until_served()?;
            assert!(turns <= 5, "{turns}");
            scope.cancel();
            Ok(())
        })
    });
}

#[test]
fn an_interval_loses_no_tick_to_a_busy_socket() {
    in_both_idle_modes(|| {
        let ((near, far), mut interval) = (local_pair()?, Interval::new(2 * MILLISECOND));
        far.try_write(b"never read")?;
        for _ in 0..20 {
            // Once the tick is due, the socket can win only by the toss of a coin.
            let mut losses = 0;
            loop {
                losses += u32::from(time::now() >= interval.due());
                assert!(losses < 100);
                select! { readable(near) => {}, sleep_until(interval.due()) => break }?;
            }
            interval.tick()?;
        }
        Ok(())
    });
}

#[test]
fn polling_resumes_only_the_task_whose_event_came() {
    let resumes_for = |idle| {
        let mut resumes = 0;
        check(turnwise::Builder::new().idle(idle), || {
            let pairs = (0..50).map(|_| tcp_pair()).collect::<io::Result<Vec<_>>>()?;
            scope(|scope| {
                for (near, _) in &pairs {
                    scope.spawn(move || (&*near).read(&mut [0]));
                }
                yield_now()?;
                yield_now()?;
                let before = inspect::stats().resumes;
                unblock(|| thread::sleep(20 * MILLISECOND))?;
                resumes = inspect::stats().resumes - before;
                scope.cancel();
                Ok(())
            })
        });
        resumes
    };
    assert_eq!(resumes_for(turnwise::Idle::Poll), 1);
    // A call on the ring is never tried again.
    let resumes = resumes_for(turnwise::Idle::Spin);
    assert!(if cfg!(turnwise_on_ring) { resumes == 1 } else { resumes > 50 }, "{resumes}");
}

/// How many of 20 long frames find that `serve` has had a turn since the frame before. Each frame makes it ready.
fn frames_served(
    fire: impl Fn() -> io::Result<()>,
    serve: impl Fn() -> io::Result<()>,
) -> io::Result<usize> {
    let (turns, mut frames) = (Cell::new(0), 0);
    scope(|scope| {
        scope.spawn(|| {
            while serve().is_ok() {
                turns.update(|turns| turns + 1)
            }
        });
        settle();
        for _ in 0..20 {
            let before = turns.get();
            fire()?;
            thread::sleep(5 * MILLISECOND);
            yield_now()?;
            frames += usize::from(turns.get() > before);
        }
        scope.cancel();
        Ok(frames)
    })
}

#[test]
fn one_yield_in_each_long_frame_serves_timers_and_sockets_every_frame() {
    in_both_idle_modes(|| {
        assert_eq!(frames_served(|| Ok(()), || sleep(MILLISECOND))?, 20);
        let (near, far) = local_pair()?;
        let fire = || far.try_write(b"x").map(drop);
        assert_eq!(frames_served(fire, || (&near).read(&mut [0; 64]).map(drop))?, 20);
        Ok(())
    });
}

#[test]
fn a_task_that_yields_is_not_overtaken_for_ever_by_a_crowd_that_timers_keep_waking() {
    in_both_idle_modes(|| {
        let turns = Cell::new(0);
        let work = || {
            while turns.get() < 5000 && sleep(MILLISECOND / 10).is_ok() {
                turns.update(|turns| turns + 1);
                thread::sleep(MILLISECOND / 50);
            }
        };
        scope(|scope| {
            (0..64).for_each(|_| drop(scope.spawn(work)));
            for _ in 0..10 {
                let before = turns.get();
                yield_now()?;
                // Each may be ahead already, and then overtake once.
                assert!(turns.get() - before <= 2 * 64, "{} turns", turns.get() - before);
            }
            scope.cancel();
            Ok(())
        })
    });
}
