//! Which thread runs where. Wake-ups across virtual cores drown all else, so everything shares one core
//! unless a row is about two.

use rustix::process::getppid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub enum Core {
    Shared,
    Other,
    Both,
}

/// The cores that a contestant may use: those of the benchmark's first thread, which is never pinned.
fn allowed(of_parent: bool) -> Vec<usize> {
    let set = sched_getaffinity(getppid().filter(|_| of_parent)).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
}

/// Pins the calling thread, and whatever it starts from now on.
pub fn pin(core: Core) {
    let shared = *allowed(false).last().unwrap();
    let other = || *allowed(true).iter().nth_back(1).expect("this row needs two cores");
    let cores = match core {
        Core::Shared => vec![shared],
        Core::Other => vec![other()],
        Core::Both => vec![shared, other()],
    };
    let mut only = CpuSet::new();
    cores.into_iter().for_each(|core| only.set(core));
    sched_setaffinity(None, &only).unwrap();
}
