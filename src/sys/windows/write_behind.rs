//! Writing by way of a thread, to a pipe that must stay blocking because other processes share it.

use std::io;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::pipe::Writer;
use super::selector::announce_write;
use crate::sys::lock;

/// The most that one write takes, and so the most that can be on its way.
const MOST_BYTES: usize = 64 << 10;

/// It is `pub` for the sake of sealed traits, but users have no path to it.
#[derive(Debug)]
pub struct WriteBehind {
    pipe: Writer,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    has_thread: bool,
    /// What the thread has yet to take.
    bytes: Option<Vec<u8>>,
    is_busy: bool,
    failure: Option<io::Error>,
}

impl WriteBehind {
    pub(super) fn new(pipe: Writer) -> WriteBehind {
        WriteBehind { pipe, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Succeeds once the last write has reached the pipe, and gives its error if it has not. Until then it gives
    /// `WouldBlock`.
    pub(super) fn try_finish(&self) -> io::Result<()> {
        lock(&self.state).outcome()
    }

    /// Starts a write, if the last has finished. With `in_place`, or if no thread can be had, the caller makes it.
    pub(super) fn try_write(&'static self, bytes: &[u8], in_place: bool) -> io::Result<usize> {
        let mut state = lock(&self.state);
        state.outcome()?;
        if !in_place && !state.has_thread {
            let thread = thread::Builder::new().name("turnwise-output".into());
            state.has_thread = thread.spawn(|| self.serve()).is_ok();
        }
        if in_place || !state.has_thread {
            drop(state);
            return self.pipe.write_as_is(bytes);
        }
        let bytes = &bytes[..bytes.len().min(MOST_BYTES)];
        (state.bytes, state.is_busy) = (Some(bytes.to_vec()), true);
        self.changed.notify_all();
        Ok(bytes.len())
    }

    fn serve(&self) {
        loop {
            let state = self.changed.wait_while(lock(&self.state), |it| it.bytes.is_none());
            let bytes = state.unwrap_or_else(PoisonError::into_inner).bytes.take();
            let failure = self.write_all(&bytes.unwrap_or_default()).err();
            *lock(&self.state) = State { has_thread: true, failure, ..State::default() };
            self.changed.notify_all();
            announce_write();
        }
    }

    fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.pipe.write_as_is(bytes) {
                // Another process has made the pipe non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    thread::sleep(Duration::from_millis(1))
                }
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }

    /// Blocks until no write is on its way, or `limit` has passed. Returns whether none is.
    pub(super) fn wait_until_idle(&self, limit: Option<Duration>) -> bool {
        let (state, limit) = (lock(&self.state), limit.unwrap_or(Duration::MAX));
        let waited = self.changed.wait_timeout_while(state, limit, |it| it.is_busy);
        !waited.unwrap_or_else(PoisonError::into_inner).0.is_busy
    }
}

impl State {
    fn outcome(&mut self) -> io::Result<()> {
        match self.is_busy {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => self.failure.take().map_or(Ok(()), Err),
        }
    }
}
