//! Holding a virtual clock for a real peer: the other end of a socket, if that is outside the run.
//!
//! Each socket that a run on virtual time uses gets a [`Conversation`], in which its reads and writes are noted. The clock
//! holds while a task or a future waits on a socket that expects something from outside. That is decided just before
//! each skip, because a library's reader may have begun to wait long before its request was written.
//!
//! An end is inside the run if the run was the last to use it. Between two such ends, the clock holds only while a reader
//! waits for bytes that have been written. Even on loopback the kernel may pace those, or leave them to another thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::descriptors::{Descriptors, WaitingLine, with_descriptors};
use crate::scheduler::base::current::{self, Current};
use crate::scheduler::base::later;
use crate::scheduler::time::is_time_virtual;
use crate::sys::poller::{DescriptorId, LineKey, PollKey, Registrations};
use crate::sys::socket_name::SocketName;
use crate::sys::{Direction, lock};

/// An answer can come in pieces, and nothing says which is the last. So the clock holds for a moment after each. Every
/// exchange that leaves a reader waiting pays this, so it is short.
const NEXT_PIECE: Duration = Duration::from_millis(10);

/// The same where more is likely: after a connect, since some servers speak first; within a large answer, or one to
/// several writes.
const LIKELY_PIECE: Duration = Duration::from_millis(250);
const LARGE_ANSWER: usize = 4 << 10;

/// A new listener may be on its way to a thread of its own. It counts as inside only after this, or once a task uses it.
const HANDING_OVER: Duration = Duration::from_millis(100);

static HAS_BEEN_NEEDED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static PEERS: Current<Peers> = const { Current::none() };
}

/// False until the process has had a run on virtual time. Until then, sockets need note nothing.
#[inline]
pub fn is_virtual_time_in_use() -> bool {
    HAS_BEEN_NEEDED.load(Relaxed)
}

/// What a socket has done.
#[derive(Clone, Copy)]
pub enum Act {
    /// The caller has made the socket, and may yet be handed to another thread.
    Made,
    Connected,
    /// A call on it begins.
    Used,
    /// The count is zero for a datagram that is sent to an address.
    Wrote(usize),
    Read(usize),
}

/// The clones of a socket share one.
#[derive(Default)]
pub struct Conversation(Mutex<State>);

#[derive(Default)]
struct State {
    /// The [`Peers::run`] that has used the socket last. `None` after any other use.
    run: Option<u64>,
    name: Option<SocketName>,
    inside_from: Option<Instant>,
    /// The socket's handles in that run's poller.
    handles: Vec<(PollKey, DescriptorId)>,
    /// The writes in a row of the last question, and the bytes read since. The size of one read says little, since the
    /// reader's buffer cuts it.
    writes: u32,
    answered: usize,
    /// The real times until which a wait to read, a wait to write, and any wait holds the clock. The kernel tells of room only once
    /// the peer has read a good part of the buffer, so that may take as long as an answer.
    answer_due: Option<Instant>,
    room_due: Option<Instant>,
    more_due: Option<Instant>,
    /// The bytes in all, and the real time until which those that are on their way to an end inside the run hold the clock.
    written: u64,
    read: u64,
    delivery_due: Option<Instant>,
    /// Whether it is in [`Peers::expecting`].
    is_listed: bool,
}

impl Conversation {
    /// `name` is asked for only if it is not known, or `is_renamed`.
    pub fn note(
        self: &Arc<Self>,
        act: Act,
        handle: &Registrations,
        is_renamed: bool,
        name: impl FnOnce() -> Option<SocketName>,
    ) {
        let mut state = lock(&self.0);
        let noted = current::with(&PEERS, |peers| {
            if !is_time_virtual() {
                return None;
            }
            if state.run != Some(peers.run) {
                *state = State { run: Some(peers.run), ..State::default() };
            }
            if is_renamed || state.name.is_none() {
                state.name = name();
                peers.introduce(self, state.name.as_ref());
            }
            with_descriptors(|descriptors| state.add_handle(handle, descriptors));
            if state.follow(act, peers.hold_limit) && !std::mem::replace(&mut state.is_listed, true)
            {
                peers.expecting.borrow_mut().push(Arc::downgrade(self));
            }
            Some(())
        });
        if noted.flatten().is_none() {
            state.run = None;
        }
    }
}

/// The other end does not always see the close at once. If another thread is starting a process just then, that holds a
/// duplicate of the socket until its `exec`. So the clock holds for a moment, while that end waits to read.
impl Drop for Conversation {
    fn drop(&mut self) {
        let state = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        current::with(&PEERS, |peers| {
            if let Some(name) = state.name.as_ref().filter(|_| state.run == Some(peers.run))
                && let Some(peer) = peers.find(name.key_of_connected_peer())
            {
                let until = Instant::now() + LIKELY_PIECE.min(peers.hold_limit);
                peers.just_closed.borrow_mut().push((Arc::downgrade(&peer), until));
            }
        });
    }
}

/// One end of a connection inside the run.
#[derive(Clone, Copy)]
struct End {
    written: u64,
    read: u64,
    waits_to_write: bool,
    waits_to_read: bool,
}

impl State {
    fn as_end(&self, descriptors: &mut Descriptors) -> End {
        let [waits_to_read, waits_to_write] =
            Direction::BOTH.map(|it| self.is_awaited(it, descriptors));
        End { written: self.written, read: self.read, waits_to_write, waits_to_read }
    }

    /// Whether a task or a future waits on any of the socket's handles.
    fn is_awaited(&self, direction: Direction, descriptors: &mut Descriptors) -> bool {
        self.handles.iter().any(|&handle| {
            let key = LineKey { descriptor: handle.0, direction };
            let has_task =
                descriptors.existing_line(key).is_some_and(|line| !line.waiters.is_empty());
            is_open(handle, descriptors) && (has_task || descriptors.watchers.get(key).is_some())
        })
    }

    fn add_handle(&mut self, handle: &Registrations, descriptors: &mut Descriptors) {
        let line = WaitingLine { descriptor: handle, direction: Direction::Read };
        let handle = (descriptors.find_or_add(line).descriptor, handle.id());
        if !self.handles.contains(&handle) {
            self.handles.retain(|&handle| is_open(handle, descriptors));
            self.handles.push(handle);
        }
    }

    /// Returns whether the socket now expects something.
    fn follow(&mut self, act: Act, hold_limit: Duration) -> bool {
        let now = Instant::now();
        let is_new_listener =
            matches!(act, Act::Made) && self.name.as_ref().is_some_and(SocketName::is_listener);
        self.inside_from = is_new_listener.then(|| now + HANDING_OVER);
        let pause = match act {
            Act::Made | Act::Used => return false,
            Act::Connected => LIKELY_PIECE,
            Act::Wrote(count) => {
                self.written += count as u64;
                self.writes = if self.answered > 0 { 1 } else { self.writes.saturating_add(1) };
                self.answered = 0;
                self.answer_due = Some(later(now, hold_limit));
                self.room_due = self.answer_due;
                LIKELY_PIECE
            }
            Act::Read(count) => {
                self.read += count as u64;
                self.answered = self.answered.saturating_add(count);
                let is_more_likely = self.writes > 1 || self.answered >= LARGE_ANSWER;
                self.answer_due = None;
                if is_more_likely { LIKELY_PIECE } else { NEXT_PIECE }
            }
        };
        self.more_due = Some(now + pause.min(hold_limit));
        self.delivery_due = Some(now + LIKELY_PIECE.min(hold_limit));
        true
    }
}

/// False once the handle's key has gone to another descriptor.
fn is_open((key, id): (PollKey, DescriptorId), descriptors: &Descriptors) -> bool {
    descriptors.entries.get(key.index()).is_some_and(|entry| entry.id == id)
}

/// The sockets of one run.
pub struct Peers {
    /// Tells this run from the process's others.
    run: u64,
    hold_limit: Duration,
    by_key: RefCell<HashMap<SocketName, Weak<Conversation>>>,
    /// The size of `by_key` at which closed sockets are next cleared out of it.
    next_clearing: Cell<usize>,
    expecting: RefCell<Vec<Weak<Conversation>>>,
    /// The sockets whose other end the run has just closed, each with the real time until which it may hold the clock.
    just_closed: RefCell<Vec<(Weak<Conversation>, Instant)>>,
}

impl Peers {
    pub fn new(is_virtual: bool, hold_limit: Duration) -> Peers {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        if is_virtual {
            HAS_BEEN_NEEDED.store(true, Relaxed);
        }
        let (by_key, next_clearing, expecting, just_closed) = Default::default();
        Peers {
            run: RUNS.fetch_add(1, Relaxed),
            hold_limit,
            by_key,
            next_clearing,
            expecting,
            just_closed,
        }
    }

    pub fn set_current(this: Option<&'static Peers>) {
        current::set(&PEERS, this);
    }

    fn find(&self, key: Option<SocketName>) -> Option<Arc<Conversation>> {
        self.by_key.borrow().get(&key?)?.upgrade()
    }

    fn introduce(&self, socket: &Arc<Conversation>, name: Option<&SocketName>) {
        let mut by_key = self.by_key.borrow_mut();
        if by_key.len() >= self.next_clearing.get() {
            by_key.retain(|_, socket| socket.strong_count() > 0);
            self.next_clearing.set(2 * by_key.len() + 16);
            self.expecting.borrow_mut().retain(|socket| socket.strong_count() > 0);
            self.just_closed.borrow_mut().retain(|(socket, _)| socket.strong_count() > 0);
        }
        by_key.extend(name.and_then(SocketName::key).map(|key| (key, Arc::downgrade(socket))));
    }

    /// The real time until which the virtual clock must stand still.
    pub(super) fn held_until(
        &self,
        now: Instant,
        descriptors: &mut Descriptors,
    ) -> Option<Instant> {
        let mut held_until = None;
        // The list is not borrowed meanwhile, because dropping a socket here would add to it.
        for (weak, until) in self.just_closed.take() {
            let Some(socket) = weak.upgrade().filter(|_| until > now) else { continue };
            let state = lock(&socket.0);
            if state.run == Some(self.run) && state.is_awaited(Direction::Read, descriptors) {
                held_until = held_until.max(Some(until));
            }
            self.just_closed.borrow_mut().push((weak, until));
        }
        self.expecting.borrow_mut().retain(|socket| {
            let Some(socket) = socket.upgrade() else { return false };
            let state = lock(&socket.0);
            if state.run != Some(self.run) {
                return false;
            }
            let [to_read, to_write] =
                [state.answer_due, state.room_due].map(|due| due.max(state.more_due));
            let (own_end, expected_until) = (state.as_end(descriptors), to_read.max(to_write));
            let until = (to_read.filter(|_| own_end.waits_to_read))
                .max(to_write.filter(|_| own_end.waits_to_write));
            // The other end has a lock too, and a socket can be its own other end.
            let (name, delivery_due) = (state.name.clone(), state.delivery_due);
            drop(state);
            let other_end = name.as_ref().and_then(|name| self.other_end_inside(name, descriptors));
            let flows =
                other_end.into_iter().flat_map(|other| [(own_end, other), (other, own_end)]);
            let mut is_delivering = false;
            for (_, to) in flows.filter(|(from, to)| from.written > to.read || from.waits_to_write)
            {
                is_delivering = delivery_due > Some(now);
                held_until = held_until.max(delivery_due.filter(|_| to.waits_to_read));
            }
            let inside_from = name.and_then(|name| self.peer_inside_from(&name, now));
            let at_most = |time: Option<Instant>| {
                time.map(|time| inside_from.map_or(time, |from| from.min(time)))
            };
            held_until = held_until.max(at_most(until));
            let is_expecting = is_delivering || at_most(expected_until) > Some(now);
            lock(&socket.0).is_listed = is_expecting;
            is_expecting
        });
        held_until.filter(|&until| until > now)
    }

    fn other_end_inside(&self, name: &SocketName, descriptors: &mut Descriptors) -> Option<End> {
        let peer = self.find(name.key_of_connected_peer())?;
        let state = lock(&peer.0);
        (state.run == Some(self.run)).then(|| state.as_end(descriptors))
    }

    /// From when the other end counts as inside the run. `None` if it is outside.
    fn peer_inside_from(&self, name: &SocketName, now: Instant) -> Option<Instant> {
        let connected = self.find(name.key_of_connected_peer());
        let peer = connected.or_else(|| self.find(name.key_of_unconnected_peer()))?;
        let state = lock(&peer.0);
        (state.run == Some(self.run)).then(|| state.inside_from.unwrap_or(now))
    }
}
