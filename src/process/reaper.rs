//! Reaps children that were dropped while they ran.
//!
//! They may outlive every scheduler, so a thread does it: one for the process, alive only while there are any. It polls
//! each child in turn, which needs neither descriptors nor SIGCHLD.

use std::process::Child;
use std::sync::{Mutex, MutexGuard};
use std::thread;

use crate::back_off::BackOff;
use crate::sys::fork::PerProcess;
use crate::sys::lock;

#[derive(Default)]
struct Orphans {
    children: Vec<Child>,
    has_thread: bool,
}

fn orphans() -> MutexGuard<'static, Orphans> {
    static ORPHANS: PerProcess<Mutex<Orphans>> = PerProcess::new();
    lock(ORPHANS.get(Mutex::default))
}

pub(super) fn reap(mut child: Child) {
    if !is_running(&mut child) {
        return;
    }
    let mut orphans = orphans();
    orphans.children.push(child);
    if !orphans.has_thread {
        // If no thread can be had, the next orphan tries again.
        let thread = thread::Builder::new().name("turnwise-reaper".into()).spawn(watch);
        orphans.has_thread = thread.is_ok();
    }
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

fn watch() {
    let mut back_off = BackOff::default();
    loop {
        thread::sleep(back_off.next_pause());
        let mut orphans = orphans();
        orphans.children.retain_mut(is_running);
        if orphans.children.is_empty() {
            orphans.has_thread = false;
            return;
        }
    }
}
