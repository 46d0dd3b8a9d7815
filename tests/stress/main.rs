//! Everything at once, at random, with a ledger that must balance.
//!
//! `STRESS_SECONDS` keeps each of its three parts going for that long, and `STRESS_SEED` sets the first seed.

#[path = "../common/descriptors.rs"]
mod descriptors;
#[path = "../common/hosts.rs"]
mod hosts;
#[path = "../common/local.rs"]
mod local;
mod one_scheduler;
mod several_schedulers;
#[path = "../common/silence.rs"]
mod silence;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use descriptors::open_descriptors;
use hosts::Host;

static ALIVE: AtomicU64 = AtomicU64::new(0);

/// A value that counts its own kind.
struct Parcel(usize);

impl Parcel {
    fn new(number: usize) -> Parcel {
        ALIVE.fetch_add(1, Relaxed);
        Parcel(number)
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        assert!(ALIVE.fetch_sub(1, Relaxed) > 0);
    }
}

/// The payload of the panics that are part of the test.
struct Planned;

fn resident_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter(|line| line.starts_with("VmRSS")).collect()
}

#[test]
fn the_ledger_balances() {
    silence::silence_the_log();
    // They count the same parcels and descriptors, so they cannot be two tests.
    play_rounds("steps, tasks, messages, bytes", |seed| one_scheduler::round(seed, None));
    play_rounds("steps, tasks, messages, bytes", |seed| {
        one_scheduler::round(seed, Some(Host::ALL[seed as usize / 4 % 3]))
    });
    play_rounds("steps, tasks, messages, leases", several_schedulers::round);
}

/// `round` takes a seed, and gives the counts that `names` lists.
fn play_rounds(names: &str, round: fn(u64) -> io::Result<[u64; 4]>) {
    let setting = |name| env::var(name).map_or(0, |text| text.parse().unwrap());
    let (first, length) = (setting("STRESS_SEED"), Duration::from_secs(setting("STRESS_SECONDS")));
    let (start, descriptors, mut totals) = (Instant::now(), open_descriptors(), [0; 4]);
    for seed in (first..).take_while(|seed| seed - first < 40 || start.elapsed() < length) {
        let (done, result) = mpsc::channel();
        let thread = thread::spawn(move || done.send(round(seed)));
        let result = result.recv_timeout(Duration::from_secs(60));
        let counts = result.unwrap_or_else(|error| panic!("seed {seed} hung or failed: {error}"));
        let counts = counts.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        thread.join().unwrap().unwrap();
        assert_eq!(open_descriptors(), descriptors, "seed {seed}");
        totals = std::array::from_fn(|index| totals[index] + counts[index]);
        if seed % 1000 == 39 {
            println!("seed {seed}: [{names}] = {totals:?} {}", resident_memory());
        }
    }
    println!("in all: [{names}] = {totals:?} {}", resident_memory());
    assert!(totals.iter().all(|&total| total > 1000));
}
