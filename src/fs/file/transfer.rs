//! A file's `Read`, `Write`, `Seek` and `FileExt`.

use std::fmt;
use std::io::{self, IoSlice, Read, Seek, SeekFrom, Write};

use super::{Backing, File};
use crate::fs::offload::{Fail, GoThrough, on_thread};
use crate::fs::storage::Place;
use crate::fs::whole::into_text;
use crate::io::methods::{Plain, compound_calls};
use crate::scheduler::on_behalf_of_caller;
use crate::sys::file::{read_at, write_at};

impl File {
    #[track_caller]
    fn read_from(&self, buffer: &mut [u8], place: Place) -> io::Result<usize> {
        match (&self.0, place) {
            (Backing::Storage(storage), _) => storage.read(buffer, place),
            (_, Place::At(offset)) => on_thread(Fail, || read_at(self.plain(), buffer, offset)),
            (Backing::Stream(stream), _) => stream.read(buffer),
        }
    }

    /// `read_at` on Unix, and `seek_read` on Windows.
    #[track_caller]
    pub(crate) fn read_at_offset(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_from(buffer, Place::At(offset))
    }

    #[track_caller]
    fn write_to(&self, bytes: &[u8], place: Place) -> io::Result<usize> {
        match (&self.0, place) {
            (Backing::Storage(storage), _) => storage.write(bytes, place),
            (_, Place::At(offset)) => {
                on_thread(GoThrough, || write_at(self.plain(), bytes, offset))
            }
            (Backing::Stream(stream), _) => stream.write(bytes),
        }
    }

    #[track_caller]
    fn read_rest(&self, bytes: &mut Vec<u8>) -> io::Result<usize> {
        match &self.0 {
            Backing::Storage(storage) => storage.read_to_end(bytes),
            Backing::Stream(_) => on_behalf_of_caller(|| Plain(self).read_to_end(bytes)),
        }
    }
}

macro_rules! read_write_and_seek {
    ($type:ty) => {
        impl Read for $type {
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.read_from(buffer, Place::Position)
            }

            #[track_caller]
            fn read_to_end(&mut self, bytes: &mut Vec<u8>) -> io::Result<usize> {
                self.read_rest(bytes)
            }

            #[track_caller]
            fn read_to_string(&mut self, text: &mut String) -> io::Result<usize> {
                let mut bytes = Vec::new();
                let read = self.read_rest(&mut bytes);
                // If an error has cut a character in two, its first bytes go back for the next read.
                if read.is_err()
                    && let Err(flaw) = str::from_utf8(&bytes)
                    && flaw.error_len().is_none()
                {
                    let _ = self.seek_relative(flaw.valid_up_to() as i64 - bytes.len() as i64);
                    bytes.truncate(flaw.valid_up_to());
                }
                match into_text(bytes) {
                    Ok(rest) if text.is_empty() => *text = rest,
                    Ok(rest) => text.push_str(&rest),
                    Err(error) => return read.and(Err(error)),
                }
                read
            }

            compound_calls!(read_exact(&mut [u8]) -> (););
        }

        impl Write for $type {
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                self.write_to(bytes, Place::Position)
            }

            #[track_caller]
            fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
                match &self.0 {
                    Backing::Storage(storage) => storage.write_vectored(slices),
                    Backing::Stream(stream) => {
                        stream.write(slices.iter().find(|it| !it.is_empty()).map_or(&[], |it| it))
                    }
                }
            }

            #[track_caller]
            fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
                on_behalf_of_caller(|| Plain(self).write_all(bytes))
            }

            /// Formats first, so that the pieces take one call, and no other task's write comes between them.
            #[track_caller]
            fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> io::Result<()> {
                self.write_all(fmt::format(text).as_bytes())
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }

        impl Seek for $type {
            #[track_caller]
            fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
                match &self.0 {
                    Backing::Storage(storage) => storage.seek(to),
                    Backing::Stream(_) => self.plain().seek(to),
                }
            }
        }
    };
}

read_write_and_seek!(File);
read_write_and_seek!(&File);

#[cfg(unix)]
impl std::os::unix::fs::FileExt for File {
    #[track_caller]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_at_offset(buffer, offset)
    }

    #[track_caller]
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.write_to(bytes, Place::At(offset))
    }
}

#[cfg(windows)]
impl std::os::windows::fs::FileExt for File {
    #[track_caller]
    fn seek_read(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_at_offset(buffer, offset)
    }

    #[track_caller]
    fn seek_write(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.write_to(bytes, Place::At(offset))
    }
}
