//! Writing to standard output or error. The parent shares their flags, so they stay blocking.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, Weak};

use super::operation::Kind;
use super::source::Source;
use crate::scheduler::wait::on_behalf_of_caller;
use crate::scheduler::{in_run, in_task, task};
use crate::sync::shared;
use crate::sys::descriptor::{self, ATOMIC_WRITE, Direction};
use crate::sys::lock;
use crate::sys::pollable::StandardOutput;

static KIND: Kind =
    Kind { labels: ["room in a standard stream"; 2], is_socket: false, holds_clock: false };

/// Keeps other writers out. All the locks that one writer takes share it.
pub(super) type Hold = Arc<shared::MutexGuard<'static, ()>>;

pub(super) struct Output {
    source: Source<StandardOutput>,
    /// Whether a write could block, and so must be small and wait until there is room.
    may_block: bool,
    /// Held for one call, or for as long as a `StdoutLock` lives.
    lock: shared::Mutex<()>,
    /// Who last took `lock`. As with std's, that writer may lock again.
    holder: Mutex<Option<(Writer, Weak<shared::MutexGuard<'static, ()>>)>>,
    /// Held for a whole `write_all`, so that the lines of tasks that share a hold do not mingle.
    one_call: shared::Mutex<()>,
}

/// Whose a lock is.
#[derive(Clone, Copy)]
pub(super) struct Writer {
    thread: usize,
    task: Option<u64>,
}

impl Writer {
    pub fn current() -> Writer {
        Writer { thread: thread_address(), task: task::identity().map(|task| task.id) }
    }

    /// A thread and its tasks cannot wait for each other, so they share.
    fn shares_with(self, other: Writer) -> bool {
        self.thread == other.thread && self.task.zip(other.task).is_none_or(|(one, two)| one == two)
    }
}

/// Tells living threads apart. Unlike `thread::current`, it works in every thread-local destructor.
fn thread_address() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

/// The dispatcher gets here through a logger. It must not wait for a task that it would resume, so it may
/// have to go without the lock.
#[track_caller]
fn take(lock: &shared::Mutex<()>) -> io::Result<Option<shared::MutexGuard<'_, ()>>> {
    if in_run() && !in_task() { Ok(lock.try_lock()) } else { lock.lock().map(Some) }
}

impl Output {
    pub fn new(stream: StandardOutput) -> Output {
        // A terminal that polls writable may have room for just one byte, so it needs non-blocking writes.
        let terminal = descriptor::reopen_terminal(stream.as_fd());
        let is_file = descriptor::is_storage(stream.as_fd()).unwrap_or(false);
        let may_block = terminal.is_none() && !is_file;
        let source = Source::new(terminal.map_or(stream, StandardOutput::Terminal), &KIND);
        let (lock, one_call) = (shared::Mutex::new(()), shared::Mutex::new(()));
        Output { source, may_block, lock, holder: Mutex::default(), one_call }
    }

    #[track_caller]
    fn hold(&'static self, writer: Writer) -> io::Result<Option<Hold>> {
        if let Some((holder, hold)) = &*lock(&self.holder)
            && holder.shares_with(writer)
            && let Some(hold) = hold.upgrade()
        {
            return Ok(Some(hold));
        }
        let note = |hold: &Hold| *lock(&self.holder) = Some((writer, Arc::downgrade(hold)));
        Ok(take(&self.lock)?.map(Arc::new).inspect(note))
    }

    /// Makes `call` with the stream locked for `writer`. A lock that it has to take is left in `hold`.
    #[track_caller]
    pub fn while_held<T>(
        &'static self,
        (writer, hold): (Writer, &mut Option<Hold>),
        call: impl FnOnce(&mut &Output) -> io::Result<T>,
    ) -> io::Result<T> {
        if hold.is_none() {
            *hold = self.hold(writer)?;
        }
        let _guard = take(&self.one_call)?;
        on_behalf_of_caller(|| call(&mut &*self))
    }
}

impl Write for &Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.source.perform(Direction::Write, |stream| {
            if !self.may_block {
                return descriptor::write(stream.as_fd(), bytes);
            }
            descriptor::require_ready(stream.as_fd(), Direction::Write)?;
            descriptor::write(stream.as_fd(), &bytes[..bytes.len().min(ATOMIC_WRITE)])
        });
        written.or_else(|error| descriptor::is_closed(&error).then_some(bytes.len()).ok_or(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
