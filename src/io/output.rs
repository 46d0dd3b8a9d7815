//! Writing to standard output or error. The parent shares their flags, so they stay blocking.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, Weak};

use super::fair_lock::{FairLock, FairLockGuard};
use super::operation::Kind;
use super::source::Source;
use crate::scheduler::wait::on_behalf_of_caller;
use crate::scheduler::{in_run, in_task, task};
use crate::sys::descriptor::{self, ATOMIC_WRITE, Direction};
use crate::sys::lock;
use crate::sys::pollable::StandardOutput;

static KIND: Kind =
    Kind { labels: ["room in a standard stream"; 2], is_socket: false, holds_clock: false };

/// Keeps other writers out. All the locks that one writer takes share it.
pub(super) type Hold = Arc<FairLockGuard<'static, ()>>;

pub(super) struct Output {
    source: Source<StandardOutput>,
    /// Whether a write could block, and so must be small and wait until there is room.
    may_block: bool,
    /// Held for at least a whole `write_all`, so that lines do not mingle.
    lock: FairLock<()>,
    /// Who last took the lock. As with std's, that writer may lock again.
    holder: Mutex<Option<Holder>>,
}

struct Holder {
    thread: usize,
    /// `None` outside a task. The lock is then the whole thread's, as no task could outwait it.
    task: Option<u64>,
    hold: Weak<FairLockGuard<'static, ()>>,
}

/// Tells living threads apart. Unlike `thread::current`, it works in every thread-local destructor.
fn thread_address() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

fn task_id() -> Option<u64> {
    task::identity().map(|task| task.id)
}

impl Output {
    pub fn new(stream: StandardOutput) -> Output {
        // A terminal that polls writable may have room for just one byte, so it needs non-blocking writes.
        let terminal = descriptor::reopen_terminal(stream.as_fd());
        let is_file = descriptor::is_storage(stream.as_fd()).unwrap_or(false);
        let may_block = terminal.is_none() && !is_file;
        let source = Source::new(terminal.map_or(stream, StandardOutput::Terminal), &KIND);
        Output { source, may_block, lock: FairLock::new(()), holder: Mutex::default() }
    }

    /// Locks the stream for the caller. Only the dispatcher can get `None`.
    #[track_caller]
    fn hold(&'static self) -> io::Result<Option<Hold>> {
        let (thread, task) = (thread_address(), task_id());
        let is_caller =
            |it: &&Holder| it.thread == thread && (it.task.is_none() || it.task == task);
        if let Some(hold) =
            lock(&self.holder).as_ref().filter(is_caller).and_then(|it| it.hold.upgrade())
        {
            return Ok(Some(hold));
        }
        // The dispatcher gets here through a logger. It must not wait for a task that it would resume.
        let in_dispatcher = in_run() && !in_task();
        let guard = if in_dispatcher { self.lock.try_lock() } else { Some(self.lock.lock()?) };
        Ok(guard.map(Arc::new).inspect(|hold| {
            *lock(&self.holder) = Some(Holder { thread, task, hold: Arc::downgrade(hold) });
        }))
    }

    /// Makes `call` with the stream locked. A lock that it has to take is left in `hold`.
    #[track_caller]
    pub fn while_held<T>(
        &'static self,
        hold: &mut Option<Hold>,
        call: impl FnOnce(&mut &Output) -> io::Result<T>,
    ) -> io::Result<T> {
        if hold.is_none() {
            *hold = self.hold()?;
        }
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
