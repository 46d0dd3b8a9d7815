//! A channel that any thread can use.
//!
//! With a buffer, values pass without a lock and a waiter only gets a hint. No hint is lost: a waiter
//! enlists and then looks at the buffer, the other side changes the buffer and then looks for
//! waiters, and a fence lies between the two steps of each. With no buffer, the value changes hands
//! under the lock, and only after the waiter's gate has been passed.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};

use crossbeam_queue::{ArrayQueue, SegQueue};

use super::{Side, TryRecvError, TrySendError};
use crate::scheduler::inbox::Sleeper;
use crate::scheduler::queue::{Key, Queue};
use crate::scheduler::token::Gate;
use crate::sys::lock;

enum Buffer<T> {
    None,
    Bounded(ArrayQueue<T>),
    Unbounded(SegQueue<T>),
}

/// One waiter. The gate and the value are used only when there is no buffer.
pub(super) struct Party<T> {
    pub sleeper: Sleeper,
    pub gate: Option<Gate>,
    pub value: Option<T>,
}

/// The arrays are indexed by [`Side`].
pub(super) struct Channel<T> {
    buffer: Buffer<T>,
    ends: [AtomicUsize; 2],
    parties: Mutex<[Queue<Party<T>>; 2]>,
    /// Whether a side has waiters. Written under the lock, read without.
    waiting: [AtomicBool; 2],
}

fn opposite(side: Side) -> Side {
    if side == Side::Sending { Side::Receiving } else { Side::Sending }
}

impl<T> Channel<T> {
    pub fn new(capacity: Option<usize>) -> Self {
        Channel {
            buffer: match capacity {
                Some(0) => Buffer::None,
                Some(capacity) => Buffer::Bounded(ArrayQueue::new(capacity)),
                None => Buffer::Unbounded(SegQueue::new()),
            },
            ends: [AtomicUsize::new(1), AtomicUsize::new(1)],
            parties: Mutex::default(),
            waiting: Default::default(),
        }
    }

    pub fn len(&self) -> usize {
        match &self.buffer {
            Buffer::None => 0,
            Buffer::Bounded(queue) => queue.len(),
            Buffer::Unbounded(queue) => queue.len(),
        }
    }

    pub fn is_rendezvous(&self) -> bool {
        matches!(self.buffer, Buffer::None)
    }

    fn is_gone(&self, side: Side) -> bool {
        self.ends[side as usize].load(Acquire) == 0
    }

    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        if self.is_gone(Side::Receiving) {
            return Err(TrySendError::Disconnected(value));
        }
        match &self.buffer {
            Buffer::Bounded(queue) => queue.push(value).map_err(TrySendError::Full)?,
            Buffer::Unbounded(queue) => queue.push(value),
            Buffer::None => {
                let mut value = Some(value);
                self.wake_one(Side::Receiving, &mut value);
                return value.map_or(Ok(()), |value| Err(TrySendError::Full(value)));
            }
        }
        self.hint(Side::Receiving);
        Ok(())
    }

    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        match self.pop() {
            Some(value) => Ok(value),
            // The last sender may have sent once more before it went.
            None if self.is_gone(Side::Sending) => self.pop().ok_or(TryRecvError::Disconnected),
            None => Err(TryRecvError::Empty),
        }
    }

    fn pop(&self) -> Option<T> {
        match &self.buffer {
            Buffer::Bounded(queue) => queue.pop().inspect(|_| self.hint(Side::Sending)),
            Buffer::Unbounded(queue) => queue.pop(),
            Buffer::None => {
                let mut value = None;
                self.wake_one(Side::Sending, &mut value);
                value
            }
        }
    }

    /// Tells one waiter that the buffer has changed.
    #[inline]
    fn hint(&self, side: Side) {
        fence(SeqCst);
        if self.waiting[side as usize].load(Relaxed) {
            self.wake_one(side, &mut None);
        }
    }

    /// Wakes the longest waiter that can still be claimed, and swaps `value` with its own.
    fn wake_one(&self, side: Side, value: &mut Option<T>) {
        let mut parties = lock(&self.parties);
        let queue = &mut parties[side as usize];
        let mut sleeper = None;
        while let Some(party) = queue.serve() {
            if party.gate.as_ref().is_none_or(Gate::pass) {
                std::mem::swap(&mut party.value, value);
                sleeper = Some(party.sleeper.clone());
                break;
            }
        }
        self.waiting[side as usize].store(!queue.is_empty(), Relaxed);
        // Woken under the lock, a thread on this core would run straight into it.
        drop(parties);
        sleeper.iter().for_each(Sleeper::wake);
    }

    pub fn add_end(&self, side: Side) {
        self.ends[side as usize].fetch_add(1, Relaxed);
    }

    pub fn drop_end(&self, side: Side) {
        if self.ends[side as usize].fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let mut parties = lock(&self.parties);
        while let Some(party) = parties[opposite(side) as usize].serve() {
            if party.gate.as_ref().is_none_or(Gate::pass) {
                party.sleeper.wake();
            }
        }
        drop(parties);
        if side == Side::Receiving && !self.is_rendezvous() {
            while self.pop().is_some() {}
        }
    }

    /// Adds a waiter, or gives its value back if an attempt has become worthwhile meanwhile.
    pub fn enlist(&self, side: Side, party: Party<T>) -> Result<Key, Option<T>> {
        let mut parties = lock(&self.parties);
        self.waiting[side as usize].store(true, Relaxed);
        fence(SeqCst);
        let ready = match (&self.buffer, side) {
            (Buffer::Bounded(queue), Side::Sending) => !queue.is_full(),
            (Buffer::Bounded(queue), Side::Receiving) => !queue.is_empty(),
            (Buffer::Unbounded(queue), _) => !queue.is_empty(),
            // A select that both sends and receives is no partner for itself.
            (Buffer::None, _) => {
                parties[opposite(side) as usize].iter().any(|other| other.gate != party.gate)
            }
        };
        if ready || self.is_gone(opposite(side)) {
            self.waiting[side as usize].store(!parties[side as usize].is_empty(), Relaxed);
            return Err(party.value);
        }
        Ok(parties[side as usize].push(party))
    }

    /// Removes a waiter and returns its value. A hint that it will not act on goes to the next.
    pub fn delist(&self, side: Side, key: Key, will_attempt: bool) -> Option<T> {
        let mut parties = lock(&self.parties);
        let queue = &mut parties[side as usize];
        let wasted_hint = queue.was_served(key) && !will_attempt && !self.is_rendezvous();
        let party = queue.remove(key);
        self.waiting[side as usize].store(!queue.is_empty(), Relaxed);
        drop(parties);
        if wasted_hint {
            self.hint(side);
        }
        party.value
    }
}
