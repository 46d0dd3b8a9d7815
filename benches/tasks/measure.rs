//! What the sections share: timing a loop, and a crowd of sleeping tasks to do it among.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Resource, getrlimit, setrlimit};
use turnwise::{Builder, sleep, task, yield_now};

pub const HOUR: Duration = Duration::from_secs(3600);

/// Whether benches/instructions.sh is counting. Each loop then runs once, and is short.
pub static IS_COUNTING: LazyLock<bool> = LazyLock::new(|| env::var_os("COUNTING").is_some());

/// callgrind begins a new count each time this is called.
#[inline(never)]
fn boundary() {
    black_box(());
}

/// Nanoseconds for each step, where each of `calls` calls takes `steps`.
#[inline(always)]
pub fn time<T>(name: &str, calls: u32, steps: u32, mut call: impl FnMut() -> T) -> f64 {
    let calls = if *IS_COUNTING { calls / 10 } else { calls };
    let start = Instant::now();
    boundary();
    for _ in 0..calls {
        black_box(call());
    }
    boundary();
    let nanos = start.elapsed().as_nanos() as f64;
    if *IS_COUNTING {
        eprintln!("counted\t{name}\t{}", calls * steps);
    }
    nanos / f64::from(calls * steps)
}

pub fn rounds(count: usize) -> usize {
    if *IS_COUNTING { 1 } else { count }
}

pub fn best_of(count: usize, mut measure: impl FnMut() -> f64) -> f64 {
    (0..rounds(count)).map(|_| measure()).fold(f64::MAX, f64::min)
}

/// Lets new tasks start, and waits for the upkeep that they cause. That is done once, and would otherwise
/// fall into whichever loop is running three seconds later.
pub fn let_crowd_settle() {
    yield_now().unwrap();
    sleep(Duration::from_secs(8)).unwrap();
}

/// Runs `measure` beside `count` tasks that sleep until different times.
pub fn among_sleepers<T>(count: u32, stack_size: usize, measure: impl FnOnce() -> T) -> T {
    let crowd = || {
        for number in 0..count {
            let nap = HOUR + Duration::from_micros(u64::from(number) * 7919 % 1_000_000);
            task::Builder::new()
                .daemon(true)
                .spawn(move || sleep(nap))
                .unwrap_or_else(|error| panic!("{error}"));
        }
        let_crowd_settle();
        measure()
    };
    Builder::new().stack_size(stack_size).run(crowd).unwrap()
}

/// Raises the limit on descriptors to `wanted` if it can, and returns what it now is.
pub fn allow_descriptors(wanted: u64) -> u64 {
    let mut limit = getrlimit(Resource::Nofile);
    let allowed = limit.maximum.unwrap_or(u64::MAX).min(wanted);
    limit.current = Some(allowed);
    setrlimit(Resource::Nofile, limit).unwrap();
    allowed
}

/// Resident memory and page tables, in bytes. It needs Linux.
pub fn footprint() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let lines =
        status.lines().filter(|line| line.starts_with("VmRSS") || line.starts_with("VmPTE"));
    lines.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10).sum()
}
