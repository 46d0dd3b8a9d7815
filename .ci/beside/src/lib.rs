//! Work for a profiler to look at: every kind of stack switch, and two functions that use most of the time.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use turnwise::net::UnixStream;
use turnwise::{Coroutine, channel, scope, select, spawn, timeout, yield_now};

/// Starts, switches and ends tasks and coroutines in every way, `rounds` times each.
pub fn switch_in_every_way(rounds: usize) -> io::Result<()> {
    scope(|scope| {
        let kinds = [yields, spawns, channels, sockets, coroutines, large_values];
        let tasks = kinds.map(|kind| scope.spawn(move || (0..rounds).try_for_each(|_| kind())));
        tasks.into_iter().try_for_each(|task| task.join()?)
    })
}

fn yields() -> io::Result<()> {
    (0..4).try_for_each(|_| yield_now())
}

fn spawns() -> io::Result<()> {
    spawn(|| ()).join()?;
    spawn(yield_now).join()?
}

fn channels() -> io::Result<()> {
    let (sender, receiver) = channel::bounded(0);
    spawn(move || (0..2).try_for_each(|n| sender.send(n)));
    timeout(Duration::from_secs(600), || receiver.recv())?;
    Ok(select! { recv(receiver) -> value => value.map(drop) }??)
}

fn sockets() -> io::Result<()> {
    let (mut near, mut far) = UnixStream::pair()?;
    spawn(move || far.write_all(b"x"));
    near.read_exact(&mut [0])
}

fn coroutines() -> io::Result<()> {
    let mut outer = Coroutine::new(|yielder, ()| {
        let inner = Coroutine::new(|yielder, ()| (0..2).try_for_each(|n| yielder.suspend(n)));
        for value in inner {
            yield_now()?;
            yielder.suspend(value?)?;
        }
        yielder.suspend(2)
    });
    drop(Coroutine::<(), (), ()>::new(|_, ()| ()));
    outer.by_ref().take(3).try_for_each(|value| value.map(drop))
}

/// Large values change how the compiler inlines a switch.
fn large_values() -> io::Result<()> {
    let mut echo = Coroutine::new(|yielder, first: [u64; 100]| yielder.suspend(black_box(first)));
    (0..2).for_each(|n| drop(black_box(echo.resume([n; 100]))));
    Ok(())
}

/// Spends three quarters of `span` in [`long_job`], and a quarter in [`short_job`] inside a coroutine.
pub fn compute_for(span: Duration) -> io::Result<()> {
    let end = Instant::now() + span;
    let repeat = move |job: fn() -> u64| {
        while Instant::now() < end {
            black_box(job());
            yield_now()?;
        }
        Ok(())
    };
    let long = spawn(move || repeat(long_job));
    let short = spawn(move || resume_short_jobs(Coroutine::new(move |_, ()| repeat(short_job))));
    long.join()?.and(short.join()?)
}

#[inline(never)]
fn resume_short_jobs(mut jobs: Coroutine<(), (), io::Result<()>>) -> io::Result<()> {
    jobs.try_for_each(black_box)
}

#[inline(never)]
fn long_job() -> u64 {
    black_box(count_to(30_000)) + 1
}

#[inline(never)]
fn short_job() -> u64 {
    black_box(count_to(10_000)) + 2
}

#[inline(never)]
fn count_to(limit: u64) -> u64 {
    (0..limit).map(black_box).sum()
}
