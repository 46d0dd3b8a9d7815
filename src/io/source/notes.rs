//! Telling a virtual clock what a socket does, so that it can hold for a real peer. See `scheduler/driver/real_peers.rs`.

use std::io;

use socket2::SockAddr;

use super::Source;
use crate::scheduler::{self, Act, is_virtual_time_in_use};
use crate::sys::Direction;
use crate::sys::pollable::KeepsDescriptor;
use crate::sys::socket_name::SocketName;

impl<T: KeepsDescriptor> Source<T> {
    #[inline]
    pub fn note(&self, act: Act) {
        if is_virtual_time_in_use() {
            self.tell_clock(act, None);
        }
    }

    /// Notes the result of a read or a write.
    #[inline]
    pub fn note_moved(&self, direction: Direction, result: &io::Result<usize>) {
        if is_virtual_time_in_use() {
            self.tell_clock_of_bytes(direction, *result.as_ref().unwrap_or(&0));
        }
    }

    #[cold]
    #[inline(never)]
    fn tell_clock_of_bytes(&self, direction: Direction, count: usize) {
        match direction {
            _ if count == 0 => {}
            Direction::Read => self.tell_clock(Act::Read(count), None),
            Direction::Write => self.tell_clock(Act::Wrote(count), None),
        }
    }

    /// Notes the result of sending a datagram to `destination`.
    pub fn note_sent_to(
        &self,
        result: &io::Result<usize>,
        destination: impl FnOnce() -> Option<SockAddr>,
    ) {
        if is_virtual_time_in_use() && result.is_ok() {
            self.tell_clock(Act::Wrote(0), destination());
        }
    }

    /// Says that these are the two ends of a pair.
    #[cfg(unix)]
    pub fn note_pair(ends: [&mut Source<T>; 2]) {
        for (source, end) in ends.into_iter().zip(crate::sys::socket_name::PairEnd::both()) {
            source.pair = Some(end);
            source.note(Act::Made);
        }
    }

    #[cold]
    #[inline(never)]
    fn tell_clock(&self, act: Act, destination: Option<SockAddr>) {
        let conversation = match self.kind.is_socket && scheduler::is_time_virtual() {
            true => Some(self.options().conversation.get_or_init(Default::default)),
            false => self.options.get().and_then(|options| options.conversation.get()),
        };
        if let Some(conversation) = conversation {
            let is_renamed = destination.is_some() || matches!(act, Act::Made | Act::Connected);
            let name = || SocketName::of(self.as_fd(), self.pair, destination);
            conversation.note(act, self.pollable.registrations(), is_renamed, name);
        }
    }
}
