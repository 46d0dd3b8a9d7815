//! The ends of a pipe, with calls that never block.
//!
//! A reader asks how much there is, and takes no more. A writer has the mode PIPE_NOWAIT, from its first write on.

use std::io::{self, ErrorKind, Read, Write};
/// What std turns any end into, and back.
pub(crate) use std::os::windows::io::OwnedHandle as Owned;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle};
use std::process::{ChildStdin, ChildStdout, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::{fmt, ptr};

use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::System::Pipes::{
    CreatePipe, PIPE_NOWAIT, PIPE_WAIT, PeekNamedPipe, SetNamedPipeHandleState,
};

use super::{check, has_code};
use crate::sys::lock;

/// What a pipe holds on Linux, and what std gives a child's. Windows's default is a page.
const CAPACITY: usize = 64 << 10;

pub(crate) fn new() -> io::Result<(io::PipeReader, io::PipeWriter)> {
    let (mut reader, mut writer) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the call writes two handles, which are new and so have no other owner.
    unsafe {
        check(CreatePipe(&mut reader, &mut writer, ptr::null(), CAPACITY as u32))?;
        Ok((Owned::from_raw_handle(reader).into(), Owned::from_raw_handle(writer).into()))
    }
}

/// The number of a handle. Neither call on it could harm memory if it had closed.
#[derive(Clone, Copy, Debug)]
pub struct RawEnd(usize);

impl RawEnd {
    pub(super) fn of(end: &impl AsRawHandle) -> RawEnd {
        RawEnd(end.as_raw_handle() as usize)
    }

    /// How many bytes wait to be read. It fails once they are read and the last writer has gone.
    pub(super) fn unread(self) -> io::Result<u32> {
        let (mut count, nothing) = (0, ptr::null_mut());
        // SAFETY: the call writes only `count`.
        check(unsafe {
            PeekNamedPipe(self.0 as _, ptr::null_mut(), 0, nothing, &mut count, nothing)
        })?;
        Ok(count)
    }

    pub(super) fn set_nonblocking(self, on: bool) -> io::Result<()> {
        let mode = if on { PIPE_NOWAIT } else { PIPE_WAIT };
        // SAFETY: the call reads only `mode`.
        check(unsafe { SetNamedPipeHandleState(self.0 as _, &mode, ptr::null(), ptr::null()) })
    }
}

pub(crate) struct Reader {
    end: io::PipeReader,
    /// Held from the look to the read, so that a clone on another thread cannot take the bytes in between.
    turn: Arc<Mutex<()>>,
    is_of_child: bool,
}

pub(crate) struct Writer {
    end: io::PipeWriter,
    /// Clones share it, as they share the mode.
    has_set_mode: Arc<AtomicBool>,
    is_of_child: bool,
}

impl Reader {
    pub fn try_clone(&self) -> io::Result<Reader> {
        Ok(Reader { end: self.end.try_clone()?, turn: self.turn.clone(), ..*self })
    }
}

impl Writer {
    pub fn try_clone(&self) -> io::Result<Writer> {
        Ok(Writer { end: self.end.try_clone()?, has_set_mode: self.has_set_mode.clone(), ..*self })
    }

    /// Writes in whichever mode the pipe has. With PIPE_NOWAIT, a write that does not fit may move nothing at all,
    /// so this tries half as much until one does.
    pub(super) fn write_as_is(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut size = bytes.len().min(CAPACITY);
        while size > 0 {
            match (&self.end).write(&bytes[..size])? {
                0 => size /= 2,
                count => return Ok(count),
            }
        }
        if bytes.is_empty() { Ok(0) } else { Err(ErrorKind::WouldBlock.into()) }
    }
}

impl Read for &Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let _turn = lock(&self.turn);
        let size = match self.raw().unread() {
            Ok(0) => return Err(ErrorKind::WouldBlock.into()),
            Ok(count) => buffer.len().min(count as usize),
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(0),
            Err(error) => return Err(error),
        };
        (&self.end).read(&mut buffer[..size])
    }
}

impl Write for &Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.has_set_mode.load(Relaxed) {
            match self.raw().set_nonblocking(true) {
                Ok(()) => self.has_set_mode.store(true, Relaxed),
                // Windows refuses the mode until what was written before has been read.
                Err(error) if has_code(&error, ERROR_PIPE_BUSY) => {
                    return Err(ErrorKind::WouldBlock.into());
                }
                Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(error),
                // The reader has gone, as the write will say.
                Err(_) => {}
            }
        }
        self.write_as_is(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) trait End {
    /// Takes our end of a child's stream, which std has opened for overlapped calls.
    fn of_child(end: Owned) -> Self;
}

macro_rules! like_std {
    ($name:ident, $std:ty, $field:ident) => {
        impl $name {
            pub(super) fn raw(&self) -> RawEnd {
                RawEnd::of(&self.end)
            }
        }

        impl AsHandle for $name {
            fn as_handle(&self) -> BorrowedHandle<'_> {
                self.end.as_handle()
            }
        }

        impl From<$std> for $name {
            fn from(end: $std) -> $name {
                $name { end, $field: Default::default(), is_of_child: false }
            }
        }

        impl From<Owned> for $name {
            fn from(handle: Owned) -> $name {
                <$std>::from(handle).into()
            }
        }

        impl From<$name> for $std {
            fn from(this: $name) -> $std {
                this.end
            }
        }

        impl From<$name> for Owned {
            fn from(this: $name) -> Owned {
                this.end.into()
            }
        }

        impl End for $name {
            fn of_child(end: Owned) -> $name {
                $name { is_of_child: true, ..end.into() }
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.end.fmt(f)
            }
        }
    };
}

like_std!(Reader, io::PipeReader, turn);
like_std!(Writer, io::PipeWriter, has_set_mode);

/// Another child could not use an overlapped handle, so std relays what goes through a child's end.
impl From<Reader> for Stdio {
    fn from(this: Reader) -> Stdio {
        if this.is_of_child { ChildStdout::from(Owned::from(this)).into() } else { this.end.into() }
    }
}

/// As for a reader. The child needs the pipe to block, so no clone may set its mode from now on.
impl From<Writer> for Stdio {
    fn from(this: Writer) -> Stdio {
        this.has_set_mode.store(true, Relaxed);
        if this.is_of_child { ChildStdin::from(Owned::from(this)).into() } else { this.end.into() }
    }
}
