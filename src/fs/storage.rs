//! Reading and writing a stored file, as opposed to a pipe or a device: in place if the bytes are in memory, and
//! otherwise on another thread.

use std::fs;
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use super::offload::{Fail, GoThrough, IfCancelled, on_thread, pay_for};
use crate::scheduler::{Region, can_park, in_run, is_caller_cancelled};
use crate::sync::shared::{Mutex, MutexGuard};
use crate::sys::cache;
use crate::sys::file::{Flags, Medium, is_removed, read_at, write_at};

/// The most that is copied from the cache before other tasks may get a turn.
pub(super) const CACHED_PIECE: usize = 256 << 10;

/// The most that is written to tmpfs in place, which takes about a quarter of a millisecond. A write is never split.
const MEMORY_PIECE: usize = 512 << 10;

/// The most that a thread reads or copies before the task can notice a cancellation.
pub(super) const SLOW_PIECE: usize = 4 << 20;

pub(super) struct Storage {
    /// `Some` until it is closed or given away.
    file: Option<fs::File>,
    medium: Medium,
    flags: Flags,
    /// The turn to use the file's position, which clones share. The kernel's own lock on it would block the thread.
    position: Arc<Mutex<()>>,
}

/// Where in the file a read or a write goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    At(u64),
    Position,
}

impl Place {
    fn offset(self) -> Option<u64> {
        if let Place::At(offset) = self { Some(offset) } else { None }
    }

    fn after(self, count: usize) -> Place {
        self.offset().map_or(self, |offset| Place::At(offset.saturating_add(count as u64)))
    }
}

impl Storage {
    pub fn new(file: fs::File, medium: Medium, flags: Flags) -> Storage {
        Storage { file: Some(file), medium, flags, position: Arc::default() }
    }

    pub fn get(&self) -> &fs::File {
        self.file.as_ref().expect("only the end takes the file")
    }

    pub fn into_inner(mut self) -> fs::File {
        self.file.take().expect("only the end takes the file")
    }

    pub fn try_clone(&self) -> io::Result<Storage> {
        let file = Some(self.get().try_clone()?);
        Ok(Storage { file, position: self.position.clone(), ..*self })
    }

    /// Waits for the turn to use the file's position, if `place` needs it. A call that must go through, but cannot
    /// wait, gets `None` and relies on the kernel's lock.
    #[track_caller]
    fn take_turn(
        &self,
        place: Place,
        if_cancelled: IfCancelled,
    ) -> io::Result<Option<MutexGuard<'_, ()>>> {
        match (place, self.position.try_lock()) {
            (Place::At(_), _) => Ok(None),
            (_, Some(turn)) => Ok(Some(turn)),
            _ if if_cancelled == Fail => self.position.lock().map(Some),
            // This caller cannot park, as when the dispatcher calls a `log` back end. It must not block either, since a
            // task of this thread may have the turn.
            _ if in_run() && !can_park() => Ok(None),
            _ => {
                let _shield = Region::shield();
                Ok(self.position.lock().ok())
            }
        }
    }

    /// As std's read does, this fills the buffer unless the file ends or the task is cancelled. An error after the
    /// first byte is left for the next call.
    #[track_caller]
    pub fn read(&self, buffer: &mut [u8], place: Place) -> io::Result<usize> {
        let _turn = self.take_turn(place, Fail)?;
        let (mut total, mut has_more) = self.read_piece(buffer, place)?;
        while has_more && total < buffer.len() && !is_caller_cancelled() {
            // Bytes have been read, so this call will succeed, and no timeout may count it as cut short.
            let _shield = Region::shield();
            let (count, more) =
                self.read_piece(&mut buffer[total..], place.after(total)).unwrap_or((0, false));
            (total, has_more) = (total + count, more);
        }
        Ok(total)
    }

    /// Also returns whether more may follow. A short read from the cache may only mean that the rest is not in it.
    #[track_caller]
    fn read_piece(&self, buffer: &mut [u8], place: Place) -> io::Result<(usize, bool)> {
        let (mut file, offset, size) = (self.get(), place.offset(), buffer.len());
        let piece = &mut buffer[..size.min(CACHED_PIECE)];
        pay_for(Fail, piece.len())?;
        if self.flags.uses_cache
            && can_park()
            && let Some(count) = cache::read(file, self.medium, piece, offset)
        {
            return Ok((count, count > 0));
        }
        let buffer = &mut buffer[..size.min(SLOW_PIECE)];
        let count = on_thread(Fail, || match offset {
            Some(offset) => read_at(file, buffer, offset),
            None => file.read(buffer),
        })?;
        Ok((count, count == SLOW_PIECE))
    }

    #[track_caller]
    pub fn read_to_end(&self, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let _turn = self.take_turn(Place::Position, Fail)?;
        let start = bytes.len();
        let size = cache::status(self.get())
            .size
            .saturating_sub(self.get().stream_position().unwrap_or(0));
        // One byte more lets the last read find the end with no need to grow.
        let mut room = usize::try_from(size).unwrap_or(usize::MAX).saturating_add(1).max(4 << 10);
        bytes.try_reserve(room)?;
        loop {
            let filled = bytes.len();
            if room == 0 {
                room = filled - start;
                bytes.try_reserve(room)?;
            }
            bytes.resize(filled + room.min(CACHED_PIECE), 0);
            let read = self.read_piece(&mut bytes[filled..], Place::Position);
            bytes.truncate(filled + read.as_ref().map_or(0, |&(count, _)| count));
            match read {
                Ok((0, _)) => return Ok(filled - start),
                Ok((count, _)) => room -= count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    #[track_caller]
    pub fn write(&self, bytes: &[u8], place: Place) -> io::Result<usize> {
        let (mut file, offset) = (self.get(), place.offset());
        let _turn = self.take_turn(place, GoThrough)?;
        let mut call = || match offset {
            Some(offset) => write_at(file, bytes, offset),
            None => file.write(bytes),
        };
        if self.writes_in_place(bytes.len()) {
            return pay_for(GoThrough, bytes.len()).and_then(|()| call());
        }
        on_thread(GoThrough, call)
    }

    fn writes_in_place(&self, size: usize) -> bool {
        self.medium == Medium::Memory && size <= MEMORY_PIECE
    }

    #[track_caller]
    pub fn write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let _turn = self.take_turn(Place::Position, GoThrough)?;
        let size = slices.iter().fold(0, |sum: usize, slice| sum.saturating_add(slice.len()));
        let call = || self.get().write_vectored(slices);
        match self.writes_in_place(size) {
            true => pay_for(GoThrough, size).and_then(|()| call()),
            false => on_thread(GoThrough, call),
        }
    }

    #[track_caller]
    pub fn seek(&self, to: SeekFrom) -> io::Result<u64> {
        let _turn = self.take_turn(Place::Position, GoThrough)?;
        match to {
            SeekFrom::End(_) => self.ask(GoThrough, |mut file| file.seek(to)),
            _ => self.get().seek(to),
        }
    }

    /// Makes a call that only a remote file system has to wait for.
    #[track_caller]
    pub fn ask<T: Send>(
        &self,
        if_cancelled: IfCancelled,
        call: impl FnOnce(&fs::File) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        if self.medium == Medium::Remote {
            return on_thread(if_cancelled, || call(self.get()));
        }
        if if_cancelled == Fail {
            pay_for(Fail, 0)?;
        }
        call(self.get())
    }

    /// A remote file system talks to its server as a file closes. A local one may start to write out what has replaced
    /// a file's contents, or free a file that has been removed: some tenths of a millisecond for each MiB.
    fn is_slow_to_close(&self, file: &fs::File) -> bool {
        let is_slow =
            |it: fs::Metadata| it.len() > 1 << 20 && (self.flags.writes || is_removed(&it));
        self.medium == Medium::Remote || file.metadata().is_ok_and(is_slow)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(file) = self.file.take().filter(|it| can_park() && self.is_slow_to_close(it)) {
            let _ = on_thread(GoThrough, || {
                drop(file);
                Ok(())
            });
        }
    }
}
