use std::io::{self, ErrorKind, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use turnwise::time::{self, Interval};
use turnwise::{Builder, channel, inspect, scope, sleep, spawn, timeout, unblock};

use crate::support::*;

#[test]
fn sleepers_wake_by_deadline_and_then_in_order() {
    on_virtual_time(|| {
        let (trace, start) = (&Trace::default(), time::now());
        scope(|scope| {
            for (name, hours) in [("a", 3), ("b", 1), ("c", 2), ("d", 1), ("e", 0)] {
                scope.spawn(move || {
                    sleep(hours * HOUR).unwrap();
                    assert_eq!(time::now() - start, hours * HOUR);
                    trace.note(name);
                });
            }
        });
        assert_eq!(trace.text(), "e b d c a");
        Ok(())
    });
}

#[test]
fn timers_that_are_removed_at_random_leave_the_rest_in_order() {
    on_virtual_time(|| {
        let (mut random, start) = (fastrand::Rng::with_seed(1), time::now());
        let sleepers = Vec::from_iter((0..2000).map(|_| {
            let length = random.u32(1..500) * SECOND;
            spawn(move || sleep(length).map(|()| assert_eq!(time::now() - start, length)))
        }));
        turnwise::yield_now()?;
        let cancelled = sleepers.iter().filter(|_| random.bool()).map(|task| task.cancel()).count();
        let failed = sleepers.into_iter().map(|task| task.join().unwrap()).filter(Result::is_err);
        assert_eq!(failed.count(), cancelled);
        Ok(())
    });
}

#[test]
fn receives_that_succeed_under_long_timeouts_leave_no_timer() {
    on_real_time(|| {
        let count = if cfg!(debug_assertions) { 50_000 } else { 1_000_000 };
        let (sender, receiver) = channel::bounded(0);
        spawn(move || (0..count).try_for_each(|number| sender.send_timeout(number, HOUR)));
        for number in 0..count {
            assert_eq!(timeout(HOUR, || receiver.recv())?, number);
        }
        settle();
        Ok(())
    });
}

#[test]
fn no_duration_panics_or_means_for_ever() {
    on_virtual_time(|| {
        assert_kind(timeout(SECOND, || sleep(Duration::MAX)), ErrorKind::TimedOut);
        timeout(Duration::MAX, || sleep(SECOND))?;
        assert_kind(timeout(Duration::ZERO, || sleep(SECOND)), ErrorKind::TimedOut);
        let (mut near, _far) = tcp_pair()?;
        near.set_read_timeout(Some(Duration::from_nanos(1)))?;
        assert_kind(near.read(&mut [0]), ErrorKind::TimedOut);
        near.set_read_timeout(Some(Duration::MAX))?;
        assert_kind(timeout(SECOND, || near.read(&mut [0])), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn an_interval_keeps_its_beat_and_skips_what_it_missed() {
    on_virtual_time(|| {
        let (start, mut interval, mut seen) = (time::now(), Interval::new(10 * SECOND), Vec::new());
        for work in [3, 35, 0, 0] {
            interval.tick()?;
            seen.push((time::now() - start).as_secs());
            sleep(work * SECOND)?;
        }
        assert_eq!(seen, [10, 20, 55, 60]);
        Ok(())
    });
}

#[test]
fn a_real_sleep_is_never_short() {
    let nap = || {
        let start = Instant::now();
        sleep(20 * MILLISECOND).map(|()| assert!(start.elapsed() >= 20 * MILLISECOND))
    };
    in_both_idle_modes(nap);
    nap().unwrap();
}

#[test]
fn data_that_came_in_time_beats_a_deadline_that_passed_while_the_thread_was_busy() {
    in_both_idle_modes(|| {
        let (mut near, far) = local_pair()?;
        spawn(move || {
            far.try_write(b"x").unwrap();
            thread::sleep(20 * MILLISECOND);
        });
        timeout(5 * MILLISECOND, || near.read_exact(&mut [0]))
    });
}

#[test]
fn virtual_time_serves_a_ready_socket_before_it_jumps() {
    on_virtual_time(|| {
        let ((mut near, far), start) = (tcp_pair()?, time::now());
        let echo = spawn(move || io::copy(&mut (&far).take(2), &mut &far).map(|_| far));
        timeout(HOUR, || near.write_all(b"hi").and_then(|()| near.read_exact(&mut [0; 2])))?;
        assert_eq!(time::now(), start);
        let _silent = echo.join()??;
        assert_kind(timeout(24 * HOUR, || near.read(&mut [0])), ErrorKind::TimedOut);
        assert_eq!(time::now() - start, 24 * HOUR);
        Ok(())
    });
}

#[test]
fn virtual_time_holds_still_for_a_job_or_a_child() {
    check(Builder::new().virtual_time().hold_limit(HOUR), || {
        let start = time::now();
        timeout(SECOND, || unblock(|| thread::sleep(30 * MILLISECOND)))?;
        timeout(SECOND, || tool("sleep").arg("0.03").output())?;
        timeout(SECOND, || tool("sleep").arg("0.03").status())?;
        assert_eq!(time::now(), start);
        Ok(())
    });
}

#[test]
fn the_hold_on_virtual_time_is_bounded() {
    check(Builder::new().virtual_time().hold_limit(20 * MILLISECOND), || {
        let (_keep, never) = std::sync::mpsc::channel::<()>();
        assert_kind(timeout(HOUR, || unblock(move || never.recv())), ErrorKind::TimedOut);
        assert_eq!(inspect::stats().tasks, 1);
        Ok(())
    });
}

#[test]
fn the_virtual_clock_does_not_jump_over_tcp_traffic_between_tasks() {
    on_virtual_time(|| {
        let ((near, far), start) = (tcp_pair()?, time::now());
        let echo = spawn(move || io::copy(&mut &far, &mut &far));
        timeout(HOUR, || {
            for _ in 0..20 {
                [b"a", b"b", b"c"].iter().try_for_each(|piece| (&near).write_all(*piece))?;
                (&near).read_exact(&mut [0; 3])?;
            }
            io::Result::Ok(())
        })?;
        drop(near);
        assert_eq!((echo.join()??, time::now()), (60, start));
        Ok(())
    });
}

#[test]
fn an_interval_keeps_its_rate_in_a_select() {
    on_virtual_time(|| {
        let (mut interval, start, mut ticks) = (Interval::new(HOUR), time::now(), Vec::new());
        while ticks.len() < 3 {
            turnwise::select! {
                sleep_until(interval.due()) => ticks.push(interval.tick()? - start),
                sleep(7 * 60 * SECOND) => {}
            }?;
        }
        assert_eq!(ticks, [HOUR, 2 * HOUR, 3 * HOUR]);
        Ok(())
    });
}

#[test]
fn the_largest_instant_is_a_deadline_like_any_other() {
    let (mut last, mut step) = (Instant::now(), Duration::MAX);
    while !step.is_zero() {
        match last.checked_add(step) {
            Some(later) => last = later,
            None => step /= 2,
        }
    }
    let wait_in_each_way = || {
        scope(|scope| {
            let tasks = [
                scope.spawn(|| time::sleep_until(last)),
                scope.spawn(|| time::timeout_at(last, || time::sleep_until(last))),
                scope.spawn(|| turnwise::select! { sleep_until(last) => {} }),
            ];
            // Meanwhile those timers are the only ones.
            unblock(|| thread::sleep(20 * MILLISECOND))?;
            scope.cancel();
            tasks.into_iter().try_for_each(|task| task.join().map(assert_cancelled))?;
            Ok(())
        })
    };
    in_both_idle_modes(wait_in_each_way);
    on_virtual_time(|| time::sleep_until(last).and_then(|()| sleep(HOUR)));
}
