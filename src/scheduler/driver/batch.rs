//! The reads and writes that the dispatcher makes between rounds, for sockets that have [buffers](crate::sys::buffers).
//!
//! It reads ahead for the futures that the poller has woken. A short write in a turn is only copied. It may wait for the polls of other
//! futures, which are mostly short, but for no other turn and not past its round. So a task that a turn has woken runs only after that
//! turn's bytes have been sent.
//!
//! On the ring, those writes and the reads for the next round share one system call. Even one call each costs less here: the kernel's
//! code stays in the caches, and few returns follow, which are all mispredicted. That is for the benchmark row `http-100`.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use super::ring::RingCalls;
use crate::scheduler::base::TURNS_PER_ROUND;
use crate::scheduler::base::current::{self, Current};
use crate::sys::buffers::{Buffers, ReadAhead};
use crate::sys::request::Request;
use crate::sys::{socket, ticks};

/// The most that is read ahead for one socket. It is not a multiple of a page, so that the reads of a batch do not compete for the
/// same cache sets.
pub const READ_AHEAD: usize = (4 << 10) + 320;

/// How many sockets are served at a time, and so how many turns a round may then have.
const SOCKETS_PER_BATCH: usize = 64;

/// Queued bytes wait for no further turn once the round has gone on for 200 µs without a send.
const SENDS_PER_SECOND: u64 = 5000;

/// Once a poll has held queued bytes up for five times that, none wait for another turn, for so many times as long as it took.
const CAUTION: u64 = 20;

thread_local! {
    static BATCH: Current<Batch> = const { Current::none() };
}

#[derive(Default)]
pub(super) struct Batch {
    /// Whether any socket of this run has asked for its help. Until then, rounds do without it.
    is_used: Cell<bool>,
    /// In the order in which their futures were woken.
    readers: RefCell<VecDeque<ReadAhead>>,
    /// Whether the next round's reads have been made.
    has_read: Cell<bool>,
    writers: RefCell<Vec<Arc<Buffers>>>,
    /// Whether a round is under way that will send for the writers.
    is_open: Cell<bool>,
    /// The tick at which the round began, or last sent.
    sent_at: Cell<u64>,
    /// The tick until which no bytes wait for another turn.
    cautious_until: Cell<u64>,
    /// The wakers of the writers whose bytes have got stuck.
    stuck: RefCell<Vec<Waker>>,
    /// Where reads go first.
    room: RefCell<Vec<u8>>,
}

/// Has the dispatcher send what is in `buffers`. False if it takes no such work in this turn.
#[inline]
pub fn send_after_turn(buffers: &Arc<Buffers>) -> bool {
    let list = |batch: &Batch| {
        batch.is_used.set(true);
        let writers = &mut *batch.writers.borrow_mut();
        let has_room = batch.is_open.get() && writers.len() < SOCKETS_PER_BATCH;
        if has_room && !writers.iter().any(|listed| Arc::ptr_eq(listed, buffers)) {
            writers.push(buffers.clone());
        }
        has_room
    };
    current::with(&BATCH, list) == Some(true)
}

impl Batch {
    /// In a run that `is_repeatable`, the time decides nothing.
    pub fn new(is_repeatable: bool) -> Batch {
        Batch {
            cautious_until: Cell::new(if is_repeatable { u64::MAX } else { 0 }),
            ..Batch::default()
        }
    }

    pub fn set_current(this: Option<&'static Batch>) {
        current::set(&BATCH, this);
    }

    #[inline]
    pub fn is_used(&self) -> bool {
        self.is_used.get()
    }

    #[inline]
    fn has_readers(&self) -> bool {
        self.has_read.get() || !self.readers.borrow().is_empty()
    }

    /// Forgets the readers of an earlier poll. Any that still wait will read for themselves.
    pub fn forget_readers(&self) {
        self.readers.borrow_mut().clear();
        self.has_read.set(false);
    }

    #[inline]
    pub fn add_reader(&self, reader: ReadAhead) {
        self.is_used.set(true);
        self.readers.borrow_mut().push_back(reader);
    }

    #[inline]
    pub fn begin_round(&self, ring: &RingCalls) {
        if !self.has_read.take() && self.has_readers() {
            self.make_calls(ring, SOCKETS_PER_BATCH);
        }
        self.is_open.set(true);
        self.sent_at.set(ticks::now());
    }

    /// Sends what is queued, unless it may wait for the next turn too.
    #[inline]
    pub fn end_turn(&self, ring: &RingCalls, is_poll_next: impl FnOnce() -> bool) {
        if self.writers.borrow().is_empty() {
            return;
        }
        let (now, patience) = (ticks::now(), ticks::per_second() / SENDS_PER_SECOND);
        let waited = now.saturating_sub(self.sent_at.get());
        if waited > 5 * patience {
            let until = now.saturating_add(CAUTION * waited.min(ticks::per_second()));
            self.cautious_until.update(|before| before.max(until));
        }
        if waited > patience || now < self.cautious_until.get() || !is_poll_next() {
            self.make_calls(ring, 0);
            self.sent_at.set(ticks::now());
        }
    }

    #[inline]
    pub fn longest_round(&self) -> usize {
        if self.has_readers() { SOCKETS_PER_BATCH } else { TURNS_PER_ROUND }
    }

    /// Returns the wakers to call.
    #[inline]
    pub fn end_round(&self, ring: &RingCalls) -> Vec<Waker> {
        self.is_open.set(false);
        self.has_read.set(self.has_readers());
        if self.has_read.get() || !self.writers.borrow().is_empty() {
            self.make_calls(ring, SOCKETS_PER_BATCH);
        }
        self.stuck.take()
    }

    /// Sends for all the writers, and reads for at most so many readers.
    fn make_calls(&self, ring: &RingCalls, most_reads: usize) {
        let (writers, readers) = (&mut *self.writers.borrow_mut(), &mut *self.readers.borrow_mut());
        let (room, stuck) = (&mut *self.room.borrow_mut(), &mut *self.stuck.borrow_mut());
        let reads = readers.len().min(most_reads);
        let is_shared = writers.len() + reads > 1 && ring.is_on();
        let size = READ_AHEAD * if is_shared { SOCKETS_PER_BATCH } else { 1 };
        if room.len() < size {
            *room = vec![0; size];
        }
        let outputs = writers.iter().filter_map(|it| Some((it, it.listed_output()?)));
        let inputs = readers.range(..reads).filter_map(ReadAhead::input);
        if is_shared {
            let (outputs, inputs) = (Vec::from_iter(outputs), Vec::from_iter(inputs));
            let sends = outputs.iter().map(|(_, output)| output.call());
            let sends = sends.map(|(socket, bytes)| (socket, Request::Send(bytes)));
            let receives = inputs.iter().zip(room.chunks_mut(READ_AHEAD));
            let receives = receives.map(|(input, room)| (input.socket(), Request::Receive(room)));
            let mut results = ring.make_now(&mut Vec::from_iter(sends.chain(receives)));
            for ((buffers, mut output), result) in outputs.into_iter().zip(&mut results) {
                buffers.note_sent(&mut output, result);
                stuck.extend(output.take_writer_if_stuck());
            }
            for ((mut input, room), result) in
                inputs.into_iter().zip(room.chunks(READ_AHEAD)).zip(results)
            {
                input.note_read(room, result);
            }
        } else {
            for (buffers, mut output) in outputs {
                let result = output.send();
                buffers.note_sent(&mut output, result);
                stuck.extend(output.take_writer_if_stuck());
            }
            for mut input in inputs {
                let result = socket::receive(input.socket(), &mut room[..READ_AHEAD]);
                input.note_read(room, result);
            }
        }
        writers.clear();
        readers.drain(..reads);
    }
}
