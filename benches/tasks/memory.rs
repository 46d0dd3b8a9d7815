//! What a parked task takes, and what comes back after a burst. It needs Linux.
//!
//! Each row has a process of its own, so that it cannot reuse what an earlier one freed.

use std::env;
use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use turnwise::{channel, run, scope, sleep, spawn, task, yield_now};

use crate::measure::{HOUR, among_sleepers, footprint};

const MILLISECOND: Duration = Duration::from_millis(1);

/// A burst's name, and the burst. That calls its argument at its peak.
type Burst = (&'static str, fn(&dyn Fn()));

const BURSTS: [Burst; 7] = [
    ("a scope of 1,000,000 empty tasks", |peak| {
        scope(|scope| ((0..1_000_000).for_each(|_| drop(scope.spawn(|| ()))), peak()).1);
    }),
    ("400,000 sleepers, which all end", |peak| sleepers(400_000, u32::MAX, peak)),
    ("200,000 sleepers, of which 200 stay", |peak| sleepers(200_000, 1000, peak)),
    ("3,000 tasks touch 300 KiB of stack, then sleep", |peak| deep_tasks(HOUR, peak)),
    ("the same, but they wake each second", |peak| deep_tasks(1000 * MILLISECOND, peak)),
    ("a channel holds 5,000,000 values, and is drained", |peak| {
        let (sender, receiver) = channel::unbounded();
        (0..5_000_000_u64).for_each(|value| sender.try_send(value).unwrap());
        peak();
        assert_eq!(receiver.try_iter().count(), 5_000_000);
        std::mem::forget((sender, receiver));
    }),
    ("400,000 tasks stay, and are searched for cycles", |peak| {
        log::set_max_level(log::LevelFilter::Error);
        (0..200_000).for_each(|_| stay(|| drop(scope(|scope| scope.spawn(|| sleep(HOUR)).join()))));
        (0..3).for_each(|_| yield_now().unwrap());
        peak();
    }),
];

fn stay(work: impl FnOnce() + 'static) {
    task::Builder::new().daemon(true).spawn(work).unwrap();
}

/// One in `stays_every` lives on. The others end in an order that has nothing to do with their stacks'.
fn sleepers(count: u32, stays_every: u32, peak: &dyn Fn()) {
    let mut tasks = Vec::new();
    for number in 1..=count {
        match number % stays_every {
            0 => stay(|| drop(sleep(HOUR))),
            _ => tasks.push(spawn(|| sleep(HOUR))),
        }
    }
    yield_now().unwrap();
    peak();
    fastrand::Rng::with_seed(1).shuffle(&mut tasks);
    tasks.into_iter().for_each(|task| drop((task.cancel(), task.join())));
}

fn deep_tasks(nap: Duration, peak: &dyn Fn()) {
    #[inline(never)]
    fn touch_stack() {
        black_box(&mut [1_u8; 300 << 10]);
    }
    for _ in 0..3000 {
        stay(move || {
            touch_stack();
            while sleep(nap).is_ok() {}
        });
    }
    yield_now().unwrap();
    peak();
}

/// Prints one row. A stall is the CPU time that the thread spends between two naps of one task, so the
/// machine's own pauses do not count.
fn after_burst((name, burst): Burst) {
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    run(|| {
        let (before, peak) = (footprint(), std::cell::Cell::new(0));
        burst(&|| peak.set(footprint()));
        // The first nap also pays for sorting the burst's timers.
        sleep(MILLISECOND).unwrap();
        let (start, mut stall) = (Instant::now(), Duration::ZERO);
        while start.elapsed() < 10_000 * MILLISECOND {
            let earlier = cpu_time();
            sleep(MILLISECOND).unwrap();
            stall = stall.max(cpu_time() - earlier);
        }
        let [before, peak, after] = [before, peak.get(), footprint()].map(mebibytes);
        println!(
            "| {name} | {before:.0} | {peak:.0} | {after:.0} | {:.1} |",
            stall.as_secs_f64() * 1e3
        );
    });
}

/// Does a row's work if this process was started for one.
pub fn run_as_child() -> bool {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<usize>().unwrap());
    if let Some(size) = setting("STACK_KIB") {
        let before = footprint();
        let after = among_sleepers(1_000_000, size << 10, footprint);
        println!("| {size} KiB | {} |", (after - before) / 1_000_000);
    } else if let Some(index) = setting("BURST") {
        after_burst(BURSTS[index]);
    } else {
        return false;
    }
    true
}

pub fn memory() {
    let child = |name, value: usize| {
        let mut command = Command::new(env::current_exe().unwrap());
        assert!(command.env(name, value.to_string()).status().unwrap().success());
    };
    println!("| Stack size | Bytes for each of 1,000,000 parked tasks |\n|---|--:|");
    [1024, 64].into_iter().for_each(|size| child("STACK_KIB", size));
    println!("\n| Burst | MiB before | At the peak | 10 s later | Longest stall, ms |");
    println!("|---|--:|--:|--:|--:|");
    (0..BURSTS.len()).for_each(|index| child("BURST", index));
}
