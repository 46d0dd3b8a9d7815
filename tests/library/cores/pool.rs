//! `sync::shared::Pool`.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{future, thread};

use turnwise::coroutine::{Coroutine, Yielder};
use turnwise::sync::shared::Pool;
use turnwise::{Builder, block_on, scope, shield, sleep, spawn, timeout, yield_now};

use crate::support::*;

/// Its values count from zero.
fn numbers(size: usize) -> Pool<usize> {
    let opened = AtomicUsize::new(0);
    Pool::new(size, move || Ok(opened.fetch_add(1, SeqCst)))
}

fn next(pool: &Pool<usize>) -> usize {
    pool.with(|number| io::Result::Ok(*number)).unwrap()
}

/// Whether a value is used again after a lease that does `work` and then returns `Ok`.
fn is_kept_after<T>(work: impl FnOnce() -> T) -> bool {
    let pool = numbers(1);
    pool.with(|_| io::Result::Ok(work())).map(drop).unwrap();
    next(&pool) == 0
}

fn read_with_socket_timeout() {
    let (mut near, _far) = local_pair().unwrap();
    near.set_read_timeout(Some(MILLISECOND)).unwrap();
    assert_kind(near.read(&mut [0]), ErrorKind::TimedOut);
}

#[test]
fn a_value_is_dropped_after_an_error_or_a_panic() {
    let pool = numbers(1);
    assert_eq!([next(&pool), next(&pool)], [0, 0]);
    assert!(pool.with(|_| Err::<(), Box<dyn std::error::Error>>("no".into())).is_err());
    assert_eq!(next(&pool), 1);
    assert_eq!(panic_of(|| pool.with(|_| -> io::Result<()> { panic!("boom") })), "boom");
    assert_eq!(next(&pool), 2);
}

#[test]
fn a_value_is_dropped_if_any_call_was_cut_short_even_though_the_lease_hid_that() {
    let times_out = || timeout(SECOND, || sleep(HOUR));
    assert!(!is_kept_after(read_with_socket_timeout));
    in_both_idle_modes(|| Ok(()).map(|()| assert!(!is_kept_after(read_with_socket_timeout))));
    on_virtual_time(|| {
        assert!(!is_kept_after(times_out));
        assert!(!is_kept_after(read_with_socket_timeout));
        assert!(!is_kept_after(|| shield(times_out)));
        assert!(!is_kept_after(|| timeout(SECOND, || block_on(future::pending::<()>()))));
        assert!(!is_kept_after(|| scope(|scope| drop(scope.spawn(times_out)))));
        assert!(!is_kept_after(|| scope(|scope| scope.spawn(|| sleep(HOUR)).cancel())));
        assert!(!is_kept_after(|| scope(|it| it.spawn_future(future::pending::<()>()).cancel())));
        assert!(!is_kept_after(|| is_kept_after(times_out)));
        let generator = move |yielder: &Yielder<(), ()>, ()| times_out().or(yielder.suspend(()));
        let mut generator = Coroutine::new(generator);
        assert!(!is_kept_after(|| generator.next()));
        let rows = |yielder: &Yielder<(), u8>, ()| (0..2).try_for_each(|row| yielder.suspend(row));
        assert!(!is_kept_after(|| Coroutine::new(rows).next()));

        let pool = numbers(1);
        let hidden = timeout(SECOND, || pool.with(|_| sleep(HOUR).or(io::Result::Ok(()))));
        assert_kind(hidden, io::ErrorKind::TimedOut);
        assert_eq!(next(&pool), 1);
        Ok(())
    });
}

#[test]
fn a_value_is_kept_if_no_call_of_its_lease_was_cut_short() {
    on_virtual_time(|| {
        let _earlier = timeout(SECOND, || sleep(HOUR));
        assert!(is_kept_after(|| timeout(HOUR, || sleep(SECOND))));
        let bystander = spawn(|| timeout(SECOND, || sleep(HOUR)));
        assert!(is_kept_after(|| bystander.join()));

        let pool = numbers(1);
        timeout(SECOND, || pool.with(|_| shield(|| sleep(HOUR))))?;
        assert_eq!(next(&pool), 0);
        Ok(())
    });
}

#[test]
fn a_failure_to_open_and_a_cancelled_wait_cost_no_place() {
    on_virtual_time(|| {
        let tries = AtomicUsize::new(0);
        let pool = Pool::new(1, move || match tries.fetch_add(1, SeqCst) {
            0 => Err(ErrorKind::ConnectionRefused.into()),
            1 => sleep(HOUR).map(|()| 1),
            number => Ok(number),
        });
        let lease = || timeout(SECOND, || pool.with(|number| io::Result::Ok(*number)));
        assert_kind(lease(), ErrorKind::ConnectionRefused);
        assert_kind(lease(), ErrorKind::TimedOut);
        assert_kind(
            pool.with(|_| io::Result::Ok(scope(|it| it.spawn(lease).join())))??,
            ErrorKind::TimedOut,
        );
        assert_eq!(lease()?, 3);
        Ok(())
    });
    assert_has(panic_of(|| numbers(0)), "at least one");
}

#[test]
fn impatient_tasks_on_two_cores_and_threads_never_read_a_stale_reply() -> io::Result<()> {
    static OPEN: AtomicUsize = AtomicUsize::new(0);
    let runtime = Builder::new().start(2)?;
    let handle = runtime.handle();
    let pool = Arc::new(Pool::new(3, move || {
        assert!(OPEN.fetch_add(1, SeqCst) < 3, "the pool is over its size");
        let (counted, (near, mut far)) = (OnDrop(|| _ = OPEN.fetch_sub(1, SeqCst)), local_pair()?);
        handle.spawn(move || -> io::Result<()> {
            let mut question = [0];
            loop {
                far.read_exact(&mut question)?;
                if question[0] % 4 == 0 {
                    sleep(2 * MILLISECOND)?
                } else {
                    yield_now()?
                }
                far.write_all(&question)?;
            }
        })?;
        Ok((near, counted))
    }));
    let ask = move |number: u8| {
        let mut reply = [0];
        let has_reply = pool.with(|(stream, _)| {
            stream.write_all(&[number])?;
            let mut read = || stream.read_exact(&mut reply);
            io::Result::Ok(
                if number.is_multiple_of(8) { timeout(MILLISECOND / 2, read) } else { read() }
                    .is_ok(),
            )
        });
        assert!(!has_reply.unwrap() || reply == [number]);
    };
    let spawn =
        |(number, ask): (u8, _)| runtime.handle().spawn(move || Option::map(Some(number), ask));
    let tasks = Vec::from_iter((0..=255).zip(std::iter::repeat(ask.clone())).map(spawn));
    thread::spawn(move || (1..8).for_each(ask)).join().unwrap();
    tasks.into_iter().try_for_each(|task| Ok(task?.join().map(drop)?))
}
