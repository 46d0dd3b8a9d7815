//! Standard input. The parent shares its flags, so it stays blocking, and is read only when ready.

use std::io::{self, BufRead, Read};
use std::sync::Mutex;
use std::task::{Context, Poll, ready};
use std::{mem, str};

use super::methods::{compound_calls, standard_stream};
use super::operation::Effect;
use super::polled::{PollRead, Waits};
use super::source::Kind;
use super::source::Source;
use crate::scheduler::{Event, InSteps, InTurn, on_behalf_of_caller};
use crate::select::arms::{ReadLineArm, ReadableArm};
use crate::sync::shared;
use crate::sys::descriptor::{self, Direction};
use crate::sys::fork::{PerProcess, without_forks};
use crate::sys::lock;
use crate::sys::read_buffer::ReadBuffer;
use crate::sys::standard::Input;
use crate::{steps, task};

const CHUNK: usize = 8 << 10;

static KIND: Kind = Kind { labels: ["standard input"; 2], is_socket: false, holds_clock: false };
static SOURCE: PerProcess<Source<Input>> = PerProcess::new();
static READERS: PerProcess<shared::Mutex<()>> = PerProcess::new();
/// Empty while a reader has it. It is apart from the readers' lock so that a forked child keeps it.
static UNREAD: Mutex<Unread> = Mutex::new(Unread { bytes: Vec::new(), start: 0 });

/// Input that has been read from the descriptor but not yet by the program.
#[derive(Default)]
struct Unread {
    bytes: Vec<u8>,
    start: usize,
}

impl Unread {
    fn get(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Appends what has come, and returns how much that was. It fails with `WouldBlock` rather than wait.
    fn try_extend(&mut self) -> io::Result<usize> {
        let mut chunk = [0; CHUNK];
        let count = source().get().try_read(&mut chunk)?;
        self.bytes.drain(..mem::take(&mut self.start));
        self.bytes.extend(&chunk[..count]);
        while steps::shrink(&mut self.bytes) == steps::Progress::More {}
        Ok(count)
    }

    #[track_caller]
    fn extend(&mut self) -> io::Result<usize> {
        source().perform(Direction::Read, Effect::Takes, |_| self.try_extend())
    }

    /// Moves one line to `line`, and consumes nothing until it is whole. Without a whole line it makes one read and gives
    /// `None`. The first `searched` bytes hold no line break.
    fn take_line(
        &mut self,
        line: &mut String,
        searched: &mut usize,
        extend: fn(&mut Unread) -> io::Result<usize>,
    ) -> io::Result<Option<usize>> {
        let length = match self.end_of_line(searched) {
            Some(length) => length,
            None if extend(self)? == 0 => *searched,
            None => match self.end_of_line(searched) {
                Some(length) => length,
                None => return Ok(None),
            },
        };
        self.start += length;
        let text = str::from_utf8(&self.bytes[self.start - length..self.start]);
        line.push_str(text.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?);
        Ok(Some(length))
    }

    fn end_of_line(&self, searched: &mut usize) -> Option<usize> {
        let from = mem::replace(searched, self.get().len());
        self.get()[from..].iter().position(|&byte| byte == b'\n').map(|index| from + index + 1)
    }
}

fn source() -> &'static Source<Input> {
    SOURCE.get(|| Source::new(Input::new(), &KIND))
}

fn readers() -> &'static shared::Mutex<()> {
    READERS.get(|| shared::Mutex::new(()))
}

/// The readers' lock and the unread input, held by one reader.
struct Held {
    unread: Unread,
    _guard: shared::MutexGuard<'static, ()>,
}

impl Held {
    fn new(_guard: shared::MutexGuard<'static, ()>) -> Held {
        Held { unread: without_forks(|| mem::take(&mut *lock(&UNREAD))), _guard }
    }
}

/// The event of `call` giving anything but `WouldBlock`, in the caller's turn as a reader.
fn as_reader<T>(
    mut call: impl FnMut(&mut Unread) -> io::Result<T>,
) -> impl Event<Output = io::Result<T>> {
    InTurn::new(readers().locking(KIND.labels[0]), |guard| {
        let mut held = Held::new(guard);
        source().operation(Direction::Read, Effect::Unknown, move |_| call(&mut held.unread))
    })
}

impl ReadableArm for Stdin {
    fn event(&self) -> impl Event<Output = io::Result<()>> {
        as_reader(|unread| match unread.get() {
            [] => descriptor::require_ready(source().as_fd(), Direction::Read),
            _ => Ok(()),
        })
    }
}

impl ReadLineArm for Stdin {
    fn event<'a>(&'a self, line: &'a mut String) -> impl Event<Output = io::Result<usize>> {
        let mut searched = 0;
        InSteps::new(as_reader(move |it| it.take_line(line, &mut searched, Unread::try_extend)))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        without_forks(|| mem::swap(&mut *lock(&UNREAD), &mut self.unread));
    }
}

/// The process's standard input: a terminal, a pipe, a file or, on Unix, a socket. If it is closed, it is empty.
///
/// It has a buffer of its own, so do not mix it with [`std::io::stdin`]. If another process reads
/// the same input and takes the bytes first, the thread blocks until more come.
///
/// ```no_run
/// use std::time::Duration;
///
/// let mut answer = String::new();
/// let limit = Duration::from_secs(10);
/// turnwise::run(|| turnwise::timeout(limit, || turnwise::io::stdin().read_line(&mut answer)))?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn stdin() -> Stdin {
    Stdin { stream: io::stdin() }
}

/// A handle from [`stdin`]. [`select!`](crate::select) has the arms `read_line` and `readable` for it.
pub struct Stdin {
    stream: io::Stdin,
}

impl Stdin {
    /// A `BufRead` that keeps other readers out, from its first read until it is dropped.
    pub fn lock(&self) -> StdinLock {
        StdinLock { stream: io::stdin(), held: None }
    }

    /// Appends the next line to `line`. If it is cancelled, the next read gets the whole line.
    #[track_caller]
    pub fn read_line(&self, line: &mut String) -> io::Result<usize> {
        self.lock().read_line(line)
    }

    /// The lines, without their endings.
    pub fn lines(self) -> io::Lines<StdinLock> {
        self.lock().lines()
    }
}

macro_rules! read_while_locked {
    ($($type:ty),+) => {$(
        impl Read for $type {
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.lock().read(buffer)
            }

            compound_calls!(Read);
        }
    )+};
}

read_while_locked!(Stdin, &Stdin);
standard_stream!(Stdin);
standard_stream!(StdinLock);

/// A helper waits for input and consumes none. Its lock keeps that input for the next poll.
impl PollRead for Stdin {
    fn poll_receive(
        &self,
        waits: &mut Waits,
        context: &Context<'_>,
        buffer: &mut (impl ReadBuffer + ?Sized),
    ) -> Poll<io::Result<usize>> {
        if buffer.size() == 0 {
            return Poll::Ready(Ok(0));
        }
        loop {
            if let Some(mut input) = ready!(waits.input.poll(context))? {
                let mut unread = input.unread()?.get();
                let count = buffer.take_from(&mut unread)?;
                input.consume(count);
                return Poll::Ready(Ok(count));
            }
            let helper = task::Builder::new().name("standard input").daemon(true);
            waits.input.start(helper, || {
                let mut input = stdin().lock();
                input.fill_buf().map(drop).map(|()| input)
            })?;
        }
    }
}

/// Sole use of standard input, from [`Stdin::lock`].
pub struct StdinLock {
    stream: io::Stdin,
    held: Option<Held>,
}

impl StdinLock {
    #[track_caller]
    fn unread(&mut self) -> io::Result<&mut Unread> {
        let held = match self.held.take() {
            Some(held) => held,
            None => Held::new(readers().lock()?),
        };
        Ok(&mut self.held.insert(held).unread)
    }
}

impl Read for StdinLock {
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }

    compound_calls!(Read);
}

impl BufRead for StdinLock {
    #[track_caller]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let unread = self.unread()?;
        if unread.get().is_empty() {
            unread.extend()?;
        }
        Ok(unread.get())
    }

    fn consume(&mut self, count: usize) {
        if let Some(Held { unread, .. }) = &mut self.held {
            unread.start += count.min(unread.get().len());
        }
    }

    #[track_caller]
    fn read_line(&mut self, line: &mut String) -> io::Result<usize> {
        let (unread, mut searched) = (self.unread()?, 0);
        on_behalf_of_caller(|| {
            loop {
                if let Some(length) = unread.take_line(line, &mut searched, Unread::extend)? {
                    return Ok(length);
                }
            }
        })
    }
}
