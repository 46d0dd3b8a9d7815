//! Writing to standard output or error. The parent shares their flags, so they stay blocking.

use std::cell::Cell;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::operation::Effect;
use super::source::Kind;
use super::source::Source;
use crate::cancel::is_cancelled;
use crate::scheduler::{self, can_park, in_run, in_task, on_behalf_of_caller, take_back_failure};
use crate::sync::shared;
use crate::sys::descriptor::Direction;
use crate::sys::lock;
use crate::sys::standard::{self, WRITES_BEHIND};

static KIND: Kind =
    Kind { labels: ["room in a standard stream"; 2], is_socket: false, holds_clock: false };

/// How long a cancelled task holds the thread for a write that is on its way.
const LAST_MOMENT: Duration = Duration::from_millis(20);

/// Keeps other writers out. All the locks that one writer takes share it.
pub(super) type Hold = Arc<shared::MutexGuard<'static, ()>>;

pub(super) struct Output {
    source: Source<standard::Output>,
    /// Held for one call, or for as long as a `StdoutLock` lives.
    lock: shared::Mutex<()>,
    /// Who last took `lock`. As with std's, that writer may lock again.
    holder: Mutex<Option<(Writer, Weak<shared::MutexGuard<'static, ()>>)>>,
    /// Held for a whole `write_all`, so that the lines of tasks that share a hold do not mingle.
    one_call: shared::Mutex<()>,
}

/// The task or thread that owns a lock.
#[derive(Clone, Copy)]
pub(super) struct Writer {
    thread: usize,
    task: Option<u64>,
}

impl Writer {
    pub fn current() -> Writer {
        Writer { thread: thread_address(), task: scheduler::task_identity().map(|task| task.id) }
    }

    /// A thread and its tasks cannot wait for each other, so they share a lock.
    fn shares_with(self, other: Writer) -> bool {
        self.thread == other.thread && self.task.zip(other.task).is_none_or(|(one, two)| one == two)
    }
}

/// Tells living threads apart. Unlike `thread::current`, it works in every thread-local destructor.
fn thread_address() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

thread_local! {
    /// How many calls on the standard streams this thread and its tasks are in the middle of.
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

struct CountedCall;

impl CountedCall {
    fn begin() -> CountedCall {
        CALLS.set(CALLS.get() + 1);
        CountedCall
    }
}

impl Drop for CountedCall {
    fn drop(&mut self) {
        CALLS.set(CALLS.get() - 1);
    }
}

/// The dispatcher gets here through a logger, and a host between its steps. Neither may wait for a task that it would resume, so it
/// may have to go without the lock.
#[track_caller]
fn take(lock: &shared::Mutex<()>) -> io::Result<Option<shared::MutexGuard<'_, ()>>> {
    let may_wait = in_task() || !in_run() || scheduler::in_host() && CALLS.get() == 1;
    if may_wait { lock.lock().map(Some) } else { Ok(lock.try_lock()) }
}

impl Output {
    pub fn new(stream: standard::Output) -> Output {
        let source = Source::new(stream, &KIND);
        let (lock, one_call) = (shared::Mutex::new(()), shared::Mutex::new(()));
        Output { source, lock, holder: Mutex::default(), one_call }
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
        let _call = CountedCall::begin();
        if hold.is_none() {
            *hold = self.hold(writer)?;
        }
        let _guard = take(&self.one_call)?;
        on_behalf_of_caller(|| call(&mut &*self))
    }
}

impl Write for &Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self
            .source
            .perform(Direction::Write, Effect::Takes, |it| it.try_write(bytes, !can_park()))?;
        if WRITES_BEHIND {
            match self
                .source
                .perform(Direction::Write, Effect::Takes, |it| it.finish_within(Duration::ZERO))
            {
                // The write cannot be taken back, so it counts. The process may be about to exit, though.
                Err(error) if is_cancelled(&error) => {
                    take_back_failure();
                    _ = self.source.get().finish_within(LAST_MOMENT);
                }
                finished => finished?,
            }
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
