//! A channel that any thread can use.
//!
//! While nobody waits, values pass through the buffer without a lock. Waiters stand in two lines, under
//! a lock, and whoever changes the buffer then *serves* them: it moves a value into or out of the buffer
//! on the first waiter's behalf. A caller that finds a line on its own side goes behind it.
//!
//! No waiter is overlooked. A waiter raises its side's flag and then looks at the buffer; everyone else
//! changes the buffer and then looks at the flag; and a fence lies between the two steps of each.
//!
//! With no buffer, a value goes straight from one side to the other, under the lock.

use super::unbounded::Unbounded;
use super::{Side, TryRecvError, TrySendError};
use crate::scheduler::{Key, Queue, Sleeper};
use crate::sys::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use crate::sys::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sys::sync::{ArrayQueue, Mutex, MutexGuard, lock};

enum Buffer<T> {
    None,
    Bounded(ArrayQueue<T>),
    Unbounded(Unbounded<T>),
}

impl<T> Buffer<T> {
    #[inline]
    fn push(&self, value: T) -> Result<(), T> {
        match self {
            Buffer::None => return Err(value),
            Buffer::Bounded(queue) => queue.push(value)?,
            Buffer::Unbounded(queue) => queue.push(value),
        }
        Ok(())
    }

    #[inline]
    fn pop(&self) -> Option<T> {
        match self {
            Buffer::None => None,
            Buffer::Bounded(queue) => queue.pop(),
            Buffer::Unbounded(queue) => queue.pop(),
        }
    }

    /// Whether a call from `side` would succeed now.
    #[inline]
    fn is_ready(&self, side: Side) -> bool {
        match (self, side) {
            (Buffer::None, _) => false,
            (Buffer::Bounded(queue), Side::Sending) => !queue.is_full(),
            (Buffer::Bounded(queue), Side::Receiving) => !queue.is_empty(),
            (Buffer::Unbounded(queue), _) => side == Side::Sending || !queue.is_empty(),
        }
    }
}

struct Waiter<T> {
    /// `None` once the channel has woken the waiter.
    sleeper: Option<Sleeper>,
    /// What a sender offers, or what a receiver has been handed.
    value: Option<T>,
}

/// The waiters, indexed by [`Side`].
type Lines<T> = [Queue<Waiter<T>>; 2];

/// What a waiter learns as it leaves its line.
pub(super) struct Departure<T> {
    pub value: Option<T>,
    /// Whether its next call would succeed ahead of others who have been served too, and have not run since.
    pub could_get_ahead: bool,
}

/// The arrays are indexed by [`Side`].
pub(super) struct Channel<T> {
    buffer: Buffer<T>,
    /// How many ends each side has.
    ends: [AtomicUsize; 2],
    lines: Mutex<Lines<T>>,
    /// Whether a side has a line. It is written under the lock, and read without.
    has_line: [AtomicBool; 2],
}

impl<T> Channel<T> {
    pub fn new(capacity: Option<usize>) -> Self {
        Channel {
            buffer: match capacity {
                Some(0) => Buffer::None,
                Some(capacity) => Buffer::Bounded(ArrayQueue::new(capacity)),
                None => Buffer::Unbounded(Unbounded::new()),
            },
            ends: [AtomicUsize::new(1), AtomicUsize::new(1)],
            lines: Mutex::default(),
            has_line: Default::default(),
        }
    }

    pub fn len(&self) -> usize {
        match &self.buffer {
            Buffer::None => 0,
            Buffer::Bounded(queue) => queue.len(),
            Buffer::Unbounded(queue) => queue.len(),
        }
    }

    fn is_rendezvous(&self) -> bool {
        matches!(self.buffer, Buffer::None)
    }

    fn is_gone(&self, side: Side) -> bool {
        self.ends[side as usize].load(Acquire) == 0
    }

    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        if self.is_gone(Side::Receiving) {
            return Err(TrySendError::Disconnected(value));
        } else if self.is_rendezvous() {
            let unsent = self.swap_with_first(Side::Receiving, Some(value));
            return unsent.map_or(Ok(()), |value| Err(TrySendError::Full(value)));
        } else if self.is_behind_others(Side::Sending) {
            return Err(TrySendError::Full(value));
        }
        self.buffer.push(value).map_err(TrySendError::Full)?;
        self.serve_if_any(Side::Receiving);
        Ok(())
    }

    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        match self.take_next() {
            Some(value) => Ok(value),
            // The last sender may have sent once more before it went.
            None if self.is_gone(Side::Sending) => {
                self.buffer.pop().ok_or(TryRecvError::Disconnected)
            }
            None => Err(TryRecvError::Empty),
        }
    }

    #[inline]
    fn take_next(&self) -> Option<T> {
        if self.is_rendezvous() {
            return self.swap_with_first(Side::Sending, None);
        } else if self.is_behind_others(Side::Receiving) {
            return None;
        }
        let value = self.buffer.pop()?;
        if let Buffer::Bounded(_) = self.buffer {
            self.serve_if_any(Side::Sending);
        }
        Some(value)
    }

    /// Serves the waiters that can be served, and returns whether `side` still has any.
    #[inline]
    fn is_behind_others(&self, side: Side) -> bool {
        self.has_line[side as usize].load(Relaxed) && self.serve(lock(&self.lines), side)
    }

    /// Call this after a change to the buffer that `side` may be waiting for.
    #[inline]
    fn serve_if_any(&self, side: Side) {
        fence(SeqCst);
        if self.has_line[side as usize].load(Relaxed) {
            self.serve(lock(&self.lines), side);
        }
    }

    /// Serves both lines for as long as the buffer allows, and returns whether `side` still has one.
    fn serve<'a>(&'a self, mut lines: MutexGuard<'a, Lines<T>>, side: Side) -> bool {
        let mut next = self.side_to_serve(&lines);
        while let Some(served) = next {
            let sleeper = self.serve_first(&mut lines[served as usize], served);
            self.update_flag(&lines, served);
            next = self.side_to_serve(&lines);
            if let Some(sleeper) = sleeper {
                let has_line = !lines[side as usize].is_empty();
                // Unlock first, or the woken thread could block on this lock at once.
                drop(lines);
                sleeper.wake();
                if next.is_none() {
                    return has_line;
                }
                lines = lock(&self.lines);
                next = self.side_to_serve(&lines);
            }
        }
        !lines[side as usize].is_empty()
    }

    #[inline]
    fn side_to_serve(&self, lines: &Lines<T>) -> Option<Side> {
        let can_serve = |side| !lines[side as usize].is_empty() && self.buffer.is_ready(side);
        [Side::Receiving, Side::Sending].into_iter().find(|&side| can_serve(side))
    }

    /// Makes the first waiter's call for it. Returns whom the caller must then wake.
    ///
    /// The call can fail, if a rival read `has_line` just before it was set and gets to the buffer first.
    /// The waiter is reserved by then, so it is woken all the same, but it stays first in line.
    #[inline]
    fn serve_first(&self, line: &mut Queue<Waiter<T>>, side: Side) -> Option<Sleeper> {
        let waiter = reserve_first(line)?;
        waiter.value = match waiter.value.take() {
            Some(offer) => self.buffer.push(offer).err(),
            None => self.buffer.pop(),
        };
        let sleeper = waiter.sleeper.take();
        if waiter.value.is_some() == (side == Side::Receiving) {
            line.serve();
        }
        sleeper
    }

    /// For a rendezvous: swaps `value` with that of the first waiter on `side`, if there is one.
    fn swap_with_first(&self, side: Side, mut value: Option<T>) -> Option<T> {
        let mut lines = lock(&self.lines);
        let sleeper = reserve_first(&mut lines[side as usize]).and_then(|waiter| {
            std::mem::swap(&mut waiter.value, &mut value);
            waiter.sleeper.take()
        });
        lines[side as usize].serve();
        drop(lines);
        if let Some(sleeper) = sleeper {
            sleeper.wake();
        }
        value
    }

    #[inline]
    fn update_flag(&self, lines: &Lines<T>, side: Side) {
        self.has_line[side as usize].store(!lines[side as usize].is_empty(), Relaxed);
    }

    pub fn add_end(&self, side: Side) {
        self.ends[side as usize].fetch_add(1, Relaxed);
    }

    pub fn drop_end(&self, side: Side) {
        if self.ends[side as usize].fetch_sub(1, AcqRel) > 1 {
            return;
        }
        let mut lines = lock(&self.lines);
        while let Some(waiter) = lines[side.opposite() as usize].serve() {
            if let Some(sleeper) = waiter.sleeper.take() {
                sleeper.wake();
            }
        }
        self.update_flag(&lines, side.opposite());
        drop(lines);
        if side == Side::Receiving {
            while self.buffer.pop().is_some() {}
        }
    }

    /// Joins a line with `value`, at the back or `at_front`. If another attempt is needed instead,
    /// `value` stays where it is.
    pub fn enlist(
        &self,
        side: Side,
        sleeper: Sleeper,
        value: &mut Option<T>,
        at_front: bool,
    ) -> Option<Key> {
        let mut lines = lock(&self.lines);
        // A select that both sends and receives is no partner for itself.
        let is_partner =
            |other: &Waiter<T>| other.sleeper.as_ref().is_some_and(|it| !it.is_same_task(&sleeper));
        if self.is_gone(side.opposite())
            || self.is_rendezvous() && lines[side.opposite() as usize].iter().any(is_partner)
        {
            return None;
        }
        let (line, waiter) =
            (&mut lines[side as usize], Waiter { sleeper: Some(sleeper), value: value.take() });
        let key = if at_front { line.push_front(waiter) } else { line.push(waiter) };
        self.has_line[side as usize].store(true, Relaxed);
        fence(SeqCst);
        if self.buffer.is_ready(side) {
            self.serve(lines, side);
        }
        Some(key)
    }

    /// Whether the channel has woken the waiter.
    pub fn has_woken(&self, side: Side, key: Key) -> bool {
        lock(&self.lines)[side as usize].get(key).sleeper.is_none()
    }

    pub fn delist(&self, side: Side, key: Key) -> Departure<T> {
        let mut lines = lock(&self.lines);
        let value = lines[side as usize].remove(key).value;
        self.update_flag(&lines, side);
        let is_ready = || self.buffer.is_ready(side) || !lines[side.opposite() as usize].is_empty();
        let could_get_ahead = lines[side as usize].has_only_served() && is_ready();
        Departure { value, could_get_ahead }
    }
}

/// Reserves the first waiter that still waits, so that only this channel can end its wait. Those before it
/// have been cancelled or have chosen another arm, and leave the line.
#[inline]
fn reserve_first<T>(line: &mut Queue<Waiter<T>>) -> Option<&mut Waiter<T>> {
    while !line.first()?.sleeper.as_mut().is_none_or(Sleeper::reserve) {
        line.serve();
    }
    line.first()
}
