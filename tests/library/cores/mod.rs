//! What spans threads: the runtime, shared locks and pools, and the server.

mod dumps;
mod locks;
mod pool;
mod runtime;
mod server;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{io, thread};

use turnwise::inspect::State;
use turnwise::runtime::Handle;

use crate::support::*;

fn thread_name() -> String {
    thread::current().name().unwrap_or_default().into()
}

/// How many of a runtime's tasks wait for this.
fn count_waiting(handle: &Handle, label: &str) -> usize {
    let waits = |state| matches!(state, State::Waiting { what, .. } if what == label);
    handle.dump().tasks.iter().filter(|task| waits(task.state)).count()
}

/// A task that keeps one of a runtime's threads to itself, until this is dropped.
struct Hog {
    is_released: Arc<AtomicBool>,
    thread: String,
}

impl Hog {
    /// It never pauses.
    fn stuck(handle: &Handle) -> io::Result<Hog> {
        Hog::start(handle, || thread::sleep(MILLISECOND))
    }

    /// It yields, so its scheduler is never idle.
    fn busy(handle: &Handle) -> io::Result<Hog> {
        Hog::start(handle, || drop(turnwise::yield_now()))
    }

    fn start(handle: &Handle, step: fn()) -> io::Result<Hog> {
        let (is_released, (say, hear)) =
            (Arc::new(AtomicBool::new(false)), std::sync::mpsc::channel());
        let theirs = is_released.clone();
        handle.spawn(move || {
            say.send(thread_name()).unwrap();
            while !theirs.load(SeqCst) {
                step();
            }
        })?;
        Ok(Hog { is_released, thread: hear.recv().unwrap() })
    }
}

impl Drop for Hog {
    fn drop(&mut self) {
        self.is_released.store(true, SeqCst);
    }
}
