//! Reading the console.
//!
//! A console echoes and edits a line only during a read, so nobody can tell beforehand that one is ready. Asking
//! therefore starts a thread, which reads once and keeps what it gets.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Mutex;
use std::{mem, thread};

use crate::sys::lock;

enum State {
    Idle,
    Reading,
    /// An empty result means the end of the input, which is given once.
    Done(io::Result<VecDeque<u8>>),
}

static STATE: Mutex<State> = Mutex::new(State::Idle);

pub(super) fn has_input() -> bool {
    let mut state = lock(&STATE);
    if let State::Idle = *state {
        let thread = thread::Builder::new().name("turnwise-console".into()).spawn(read_once);
        *state = thread.map_or_else(|error| State::Done(Err(error)), |_| State::Reading);
    }
    matches!(*state, State::Done(_))
}

/// std turns the console's UTF-16 into UTF-8. It keeps nothing back from a read as large as its own buffer.
fn read_once() {
    let mut bytes = vec![0; 16 << 10];
    let read = io::stdin().read(&mut bytes).map(|count| bytes.drain(..count).collect());
    *lock(&STATE) = State::Done(read);
}

/// Reads what has been entered, or fails with `WouldBlock`.
pub(super) fn try_read(buffer: &mut [u8]) -> io::Result<usize> {
    has_input();
    let mut state = lock(&STATE);
    match mem::replace(&mut *state, State::Idle) {
        State::Done(read) => {
            let mut bytes = read?;
            let count = bytes.read(buffer);
            if !bytes.is_empty() {
                *state = State::Done(Ok(bytes));
            }
            count
        }
        unfinished => {
            *state = unfinished;
            Err(io::ErrorKind::WouldBlock.into())
        }
    }
}
