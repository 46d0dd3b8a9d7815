//! Anonymous pipes, which also serve as a child's streams.

use std::io;
use std::process::Stdio;

use super::methods::{descriptor_traits, readiness};
use super::source::Kind;
use super::source::Source;
use super::stream::{reading_half, writing_half};
use crate::sys::descriptor;
use crate::sys::pipe::{self as sys, End, Owned};

static PIPE: Kind =
    Kind { labels: ["data on a pipe", "room in a pipe"], is_socket: false, holds_clock: false };

static CHILD: Kind = Kind {
    labels: ["a child's output", "a child to read its input"],
    is_socket: false,
    holds_clock: true,
};

/// Creates a pipe, as [`std::io::pipe`] does.
///
/// On Windows a pipe has no events, so a wait looks at it now and then, and `writable` returns even if it is full.
///
/// ```
/// use std::io::{Write, read_to_string};
///
/// let text = turnwise::run(|| {
///     let (reader, mut writer) = turnwise::io::pipe()?;
///     turnwise::spawn(move || writer.write_all(b"hello"));
///     read_to_string(reader)
/// })?;
/// assert_eq!(text, "hello");
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = sys::new()?;
    Ok((PipeReader::from_std(reader)?, PipeWriter::from_std(writer)?))
}

/// The reading end of a [`pipe`].
pub struct PipeReader {
    source: Source<sys::Reader>,
}

/// The writing end of a [`pipe`].
pub struct PipeWriter {
    source: Source<sys::Writer>,
}

macro_rules! pipe_end {
    ($name:ident, $direction:ident) => {
        impl $name {
            /// Takes over std's end and makes it non-blocking, which its clones will notice too.
            pub fn from_std(end: io::$name) -> io::Result<$name> {
                Ok($name { source: Source::adopt(end.into(), &PIPE)? })
            }

            pub(crate) fn of_child(end: impl Into<Owned>) -> io::Result<$name> {
                Ok($name { source: Source::adopt(End::of_child(end.into()), &CHILD)? })
            }

            /// Turns this into std's blocking end.
            ///
            /// # Errors
            ///
            /// `ResourceBusy` while a clone exists, since that would block too.
            pub fn into_std(self) -> io::Result<io::$name> {
                self.source.release().map(Into::into)
            }

            /// Another handle to the same end.
            pub fn try_clone(&self) -> io::Result<$name> {
                Ok($name { source: self.source.sibling(self.source.get().try_clone()?) })
            }
        }

        readiness!($name, $direction);
        descriptor_traits!($name, Handle);

        /// As `from_std`.
        impl From<Owned> for $name {
            fn from(fd: Owned) -> $name {
                $name { source: Source::adopt_any(fd.into(), &PIPE) }
            }
        }

        /// As `into_std`, but while a clone exists the descriptor stays non-blocking.
        impl From<$name> for Owned {
            fn from(end: $name) -> Owned {
                end.source.release_any().into()
            }
        }

        /// Makes the end blocking, as a child expects. Its clones block too from then on, so hand
        /// them all to children or drop them.
        impl From<$name> for Stdio {
            fn from(end: $name) -> Stdio {
                descriptor::set_nonblocking(end.source.as_fd(), false).expect("a pipe has flags");
                end.source.into_inner().into()
            }
        }
    };
}

pipe_end!(PipeReader, Read);
pipe_end!(PipeWriter, Write);
reading_half!(PipeReader);
writing_half!(PipeWriter);
