//! Reading and writing a named pipe or a device, which is polled as any other descriptor is.

use std::fs;
use std::io::{self, ErrorKind, Read};

use super::storage::CACHED_PIECE;
use crate::io::operation::Effect;
use crate::io::source::Kind;
use crate::io::source::Source;
use crate::scheduler::{SYSTEM_CALL, is_caller_cancelled, spend_budget_of};
use crate::sys::descriptor::{self, Direction};
use crate::sys::file::is_pipe;

static KIND: Kind = Kind {
    labels: ["data on a named pipe or a device", "room in a named pipe or a device"],
    is_socket: false,
    holds_clock: false,
};

pub(super) struct Stream {
    pub source: Source<fs::File>,
    /// Only a pipe is read again after a read of 0 bytes. A terminal reports its end only once.
    is_pipe: bool,
}

impl Stream {
    /// With `is_nonblocking`, the user has asked for `WouldBlock` in place of a wait.
    pub fn new(file: fs::File, is_nonblocking: bool) -> Stream {
        let is_pipe = file.metadata().is_ok_and(|it| is_pipe(&it));
        let source = Source::adopt_any(file, &KIND);
        if is_nonblocking {
            source.set_nonblocking(true);
        }
        Stream { source, is_pipe }
    }

    pub fn try_clone(&self) -> io::Result<Stream> {
        Ok(Stream { source: self.source.sibling(self.source.get().try_clone()?), ..*self })
    }

    /// A device such as /dev/urandom fills any buffer, however long that takes, so each call has a limit.
    #[track_caller]
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = buffer.len().min(CACHED_PIECE);
        let may_wait = size > 0 && !self.source.is_nonblocking();
        self.source.perform(Direction::Read, Effect::Takes, |mut file| {
            match file.read(&mut buffer[..size])? {
                // A named pipe also gives 0 before its first writer has come, but it does not poll ready then.
                0 if may_wait && self.is_pipe => {
                    descriptor::require_ready(self.source.as_fd(), Direction::Read)?;
                    // That writer may have come just now.
                    file.read(&mut buffer[..size])
                }
                count => Ok(count),
            }
        })
    }

    #[track_caller]
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        if is_caller_cancelled() {
            spend_budget_of(SYSTEM_CALL);
            match self.source.try_write(bytes) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
        self.source.write(bytes)
    }
}
