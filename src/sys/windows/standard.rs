//! Calls on the standard streams that do not wait for another process. The parent shares the streams' modes, so those
//! stay as they are.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;

use windows_sys::Win32::Foundation::ERROR_INVALID_HANDLE;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE, FILE_TYPE_PIPE, GetFileType};

use super::descriptor::RawFd;
use super::write_behind::WriteBehind;
use super::{console, has_code, pipe};

/// Whether a write may still be on its way when [`Output::try_write`] returns.
pub(crate) const WRITES_BEHIND: bool = true;

enum Kind {
    Console,
    Pipe(OwnedHandle),
    /// NUL counts as a file.
    File(File),
    Closed,
}

impl Kind {
    fn of(stream: impl AsHandle + IsTerminal) -> Kind {
        match stream.as_handle().try_clone_to_owned() {
            Ok(handle) if handle.as_raw_handle().is_null() => Kind::Closed,
            // std also calls MSYS's pipes terminals.
            Ok(handle) if kind_of(&handle) == FILE_TYPE_PIPE => Kind::Pipe(handle),
            Ok(_) if stream.is_terminal() => Kind::Console,
            Ok(handle) => Kind::File(handle.into()),
            Err(_) => Kind::Closed,
        }
    }
}

pub(crate) enum Input {
    Console,
    Pipe(pipe::Reader),
    File(File),
    Closed,
}

impl Input {
    pub fn new() -> Input {
        match Kind::of(io::stdin()) {
            Kind::Console => Input::Console,
            Kind::Pipe(end) => Input::Pipe(end.into()),
            Kind::File(file) => Input::File(file),
            Kind::Closed => Input::Closed,
        }
    }

    /// Reads what is there, or fails with `WouldBlock`. A stream that is closed is empty.
    pub fn try_read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Input::Console => console::try_read(buffer),
            Input::Pipe(end) => { end }.read(buffer),
            Input::File(file) => { file }.read(buffer).or_else(|error| if_closed(error, 0)),
            Input::Closed => Ok(0),
        }
    }

    pub(super) fn raw(&self) -> RawFd {
        match self {
            Input::Console => RawFd::ConsoleInput,
            Input::Pipe(end) => RawFd::PipeReader(end.raw()),
            Input::File(_) | Input::Closed => RawFd::AlwaysReady,
        }
    }
}

/// Where standard output or standard error goes.
pub(crate) enum Output {
    /// It has no reader to wait for, so it is written in place. That goes through std, which turns the text into UTF-16.
    Console(fn(&[u8]) -> io::Result<()>),
    Pipe(&'static WriteBehind),
    File(File),
    Closed,
}

impl Output {
    /// Make only one, as it is never freed.
    pub fn stdout() -> Output {
        let write = |bytes: &_| io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
        Output::new(Kind::of(io::stdout()), write)
    }

    pub fn stderr() -> Output {
        Output::new(Kind::of(io::stderr()), |bytes| io::stderr().write_all(bytes))
    }

    fn new(kind: Kind, write_to_console: fn(&[u8]) -> io::Result<()>) -> Output {
        match kind {
            Kind::Console => Output::Console(write_to_console),
            Kind::Pipe(end) => Output::Pipe(Box::leak(Box::new(WriteBehind::new(end.into())))),
            Kind::File(file) => Output::File(file),
            Kind::Closed => Output::Closed,
        }
    }

    /// Writes what fits, or fails with `WouldBlock`. A stream that is closed takes everything.
    ///
    /// A caller that `may_block` needs no thread. None could start during a thread-local's destructor.
    pub fn try_write(&self, bytes: &[u8], may_block: bool) -> io::Result<usize> {
        match self {
            Output::Console(write) => write(bytes).map(|()| bytes.len()),
            Output::Pipe(writer) => writer.try_write(bytes, may_block),
            Output::File(file) => { file }.write(bytes).or_else(|it| if_closed(it, bytes.len())),
            Output::Closed => Ok(bytes.len()),
        }
    }

    /// Succeeds once the last write has reached the system. It blocks for at most `limit`, and then gives `WouldBlock`.
    pub fn finish_within(&self, limit: Duration) -> io::Result<()> {
        let Output::Pipe(writer) = self else { return Ok(()) };
        writer.wait_until_idle(Some(limit));
        writer.try_finish()
    }

    pub(super) fn raw(&self) -> RawFd {
        if let Output::Pipe(writer) = self {
            RawFd::WriteBehind(writer)
        } else {
            RawFd::AlwaysReady
        }
    }
}

fn kind_of(handle: &impl AsRawHandle) -> FILE_TYPE {
    // SAFETY: the call takes no pointer.
    unsafe { GetFileType(handle.as_raw_handle()) }
}

fn if_closed(error: io::Error, count: usize) -> io::Result<usize> {
    if has_code(&error, ERROR_INVALID_HANDLE) { Ok(count) } else { Err(error) }
}

/// Writes to standard error, and neither locks nor allocates.
pub(crate) fn write_error(text: &str) -> io::Result<()> {
    // SAFETY: std takes the stream to be open or null, and the file is never dropped.
    let mut stream =
        ManuallyDrop::new(unsafe { File::from_raw_handle(io::stderr().as_raw_handle()) });
    stream.write_all(text.as_bytes())
}
