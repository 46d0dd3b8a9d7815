//! Which thread runs where. Wake-ups across virtual cores drown all else, so everything shares one core
//! unless a row is about two.

use rustix::process::getppid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub enum Core {
    Shared,
    Other,
}

/// The cores that a contestant may use: those of the benchmark's first thread, which is never pinned.
fn allowed(of_parent: bool) -> Vec<usize> {
    let set = sched_getaffinity(getppid().filter(|_| of_parent)).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
}

/// Pins the calling thread, and whatever it starts from now on.
pub fn pin(core: Core) {
    let mut only = CpuSet::new();
    only.set(match core {
        Core::Shared => *allowed(false).last().unwrap(),
        Core::Other => *allowed(true).iter().nth_back(1).expect("this row needs two cores"),
    });
    sched_setaffinity(None, &only).unwrap();
}
