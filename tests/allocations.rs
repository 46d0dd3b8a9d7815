//! Once warm, the hot paths allocate nothing.

#[path = "common/local.rs"]
mod local;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, Read, Write};
use std::time::Duration;

use local::local_pair;
use turnwise::future::{self, Io};
use turnwise::sync::Mutex;
use turnwise::{channel, run, scope, select, sleep, spawn, timeout, yield_now};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The allocations in 1,000 warm steps, beside a partner that repeats its own step.
fn count(
    mut step: impl FnMut() -> io::Result<()>,
    mut partner: impl FnMut() -> io::Result<()>,
) -> usize {
    run(|| {
        scope(|scope| {
            scope.spawn(|| while partner().is_ok() {});
            (0..100).try_for_each(|_| step()).unwrap();
            let before = ALLOCATIONS.get();
            (0..1000).try_for_each(|_| step()).unwrap();
            let allocations = ALLOCATIONS.get() - before;
            scope.cancel();
            allocations
        })
    })
}

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_spawn_allocates_only_for_a_large_closure() {
    assert_eq!(count(|| Ok(spawn(|| ()).join()?), yield_now), 0);
    let large = [0_u8; 200];
    assert_eq!(count(|| Ok(spawn(move || large.len()).join().map(drop)?), yield_now), 1000);
}

#[test]
fn a_yield_or_a_sleep_allocates_nothing() {
    assert_eq!(count(yield_now, yield_now), 0);
    assert_eq!(count(|| sleep(Duration::from_micros(1)), || sleep(HOUR)), 0);
}

#[test]
fn a_round_trip_allocates_nothing_under_a_timeout_or_a_select() {
    let ((ping, pinged), (pong, ponged)) = (channel::bounded(1), channel::bounded(0));
    let echo = || Ok(pong.send(pinged.recv()?)?);
    let trip = || io::Result::Ok(ping.send(()).map(|()| ponged.recv())??);
    assert_eq!(count(trip, echo), 0);
    assert_eq!(count(|| timeout(HOUR, trip), echo), 0);
    let selecting = || ping.send(()).map(|()| select! { recv(ponged) => (), sleep(HOUR) => () })?;
    assert_eq!(count(selecting, echo), 0);
}

#[test]
fn a_contended_lock_allocates_nothing() {
    let lock = Mutex::new(());
    let hold = || lock.lock().and_then(|_guard| yield_now());
    assert_eq!(count(hold, hold), 0);
}

#[test]
fn a_read_that_parks_allocates_nothing() {
    let (mut near, mut far) = local_pair().unwrap();
    near.set_read_timeout(Some(HOUR)).unwrap();
    let ask = || near.write_all(b"x").and_then(|()| near.read_exact(&mut [0]));
    assert_eq!(count(ask, || far.read_exact(&mut [0]).and_then(|()| far.write_all(b"x"))), 0);
}

#[test]
fn a_future_allocates_nothing_to_wait_or_to_be_woken() {
    let (near, mut far) = local_pair().unwrap();
    let mut near = Io::new(near);
    let ask = async move {
        let mut before = 0;
        for step in 0..1100 {
            before = if step == 100 { ALLOCATIONS.get() } else { before };
            near.write_all(b"x").await?;
            near.read(&mut [0]).await?;
            future::sleep(Duration::from_micros(1)).await;
        }
        io::Result::Ok(ALLOCATIONS.get() - before)
    };
    let allocations = run(|| {
        spawn(move || while far.read_exact(&mut [0]).and_then(|()| far.write_all(b"x")).is_ok() {});
        future::spawn(ask).join()??
    });
    assert_eq!(allocations.unwrap(), 0);
}
