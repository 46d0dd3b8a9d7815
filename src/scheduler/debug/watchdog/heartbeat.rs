//! The watchdog's thread, and how a scheduler signals that it is not stuck.

use std::cell::{Cell, OnceCell};
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use super::signs::{FORGOTTEN, IDLE, Signs};
use super::watched::{Report, Watched};
use crate::scheduler::base::Watching;
use crate::scheduler::task::Table;
use crate::sys::{explain, fork, lock};

const DEFAULT_THRESHOLD: Duration = Duration::from_secs(1);

static WATCHDOG: Mutex<Watchdog> =
    Mutex::new(Watchdog { thread: None, watched: Vec::new(), forks: 0 });

struct Watchdog {
    thread: Option<Thread>,
    watched: Vec<Watched>,
    /// The count of forks when the other fields were last used. A forked child has neither the thread nor the
    /// schedulers.
    forks: u32,
}

fn with_watchdog<T>(work: impl FnOnce(&mut Watchdog) -> T) -> T {
    fork::without_forks(|| {
        let (mut watchdog, forks) = (lock(&WATCHDOG), fork::count());
        if watchdog.forks != forks {
            std::mem::forget(std::mem::replace(
                &mut *watchdog,
                Watchdog { thread: None, watched: Vec::new(), forks },
            ));
        }
        work(&mut watchdog)
    })
}

thread_local! {
    static THREAD_END: ThreadEnd = const { ThreadEnd(Cell::new(Weak::new())) };
}

/// Takes the thread's scheduler off the list as the thread ends. It is still there if its run has been leaked.
struct ThreadEnd(Cell<Weak<Signs>>);

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        if let Some(signs) = self.0.take().upgrade().filter(|_| !fork::is_process_ending()) {
            stop_watching(&signs);
        }
    }
}

fn stop_watching(signs: &Arc<Signs>) {
    with_watchdog(|watchdog| {
        watchdog.watched.retain(|watched| !Arc::ptr_eq(&watched.signs, signs));
        if watchdog.watched.is_empty() {
            signs.watchdog.unpark();
        }
    });
}

/// A scheduler's side of the watchdog. Until it is started, each call does nothing.
#[derive(Default)]
pub struct Heartbeat {
    signs: OnceCell<Arc<Signs>>,
    beats: Cell<u64>,
    is_idle: Cell<bool>,
}

impl Heartbeat {
    /// Starts watching a new scheduler, if `watching` says so. Its run must call [`Heartbeat::end`].
    pub fn start(&self, watching: &Watching, table: &Table) -> io::Result<()> {
        match *watching {
            Watching::After(threshold) => return self.watch(threshold, watching, table),
            Watching::Test(_) => _ = self.watch(DEFAULT_THRESHOLD, watching, table),
            Watching::ByDefault if cfg!(debug_assertions) => self.start_by_default(watching, table),
            Watching::ByDefault | Watching::Never => {}
        }
        Ok(())
    }

    /// Starts watching the scheduler, unless `watching` says otherwise. The user has not asked for this, so it is no
    /// error if the thread cannot start.
    pub fn start_by_default(&self, watching: &Watching, table: &Table) {
        if *watching == Watching::ByDefault && self.signs.get().is_none() {
            let _ = self.watch(DEFAULT_THRESHOLD, watching, table);
        }
    }

    fn watch(&self, threshold: Duration, watching: &Watching, table: &Table) -> io::Result<()> {
        // A thread that is dropping its thread-locals might end while the watchdog looks at it.
        if THREAD_END.try_with(|_| ()).is_err() {
            return Ok(());
        }
        let tasks = table.oldest_first();
        let names =
            Mutex::new(tasks.iter().filter_map(|task| Some((task.id(), task.name()?))).collect());
        with_watchdog(|watchdog| {
            let thread = match watchdog.thread.clone() {
                Some(thread) => thread,
                None => {
                    let builder = thread::Builder::new().name("turnwise-watchdog".into());
                    let spawned = builder.spawn(keep_watch);
                    spawned
                        .map_err(|error| explain("no thread for the watchdog", error))?
                        .thread()
                        .clone()
                }
            };
            watchdog.thread.insert(thread.clone()).unpark();
            let pulse = AtomicU64::new(self.next_beat());
            let signs =
                self.signs.get_or_init(|| Arc::new(Signs { pulse, names, watchdog: thread }));
            THREAD_END.with(|end| end.0.set(Arc::downgrade(signs)));
            watchdog.watched.push(Watched::new(signs.clone(), threshold, watching.clone()));
            Ok(())
        })
    }

    /// Call this before the scheduler is moved or dropped.
    pub fn end(&self) {
        if let Some(signs) = self.signs.get() {
            stop_watching(signs);
        }
    }

    /// Keeps the watchdog from looking during `work`, which must be short.
    pub fn unseen<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.signs.get().is_some() { with_watchdog(|_| work()) } else { work() }
    }

    /// Shows that the dispatcher is not stuck. It leaves an idle one idle, so that [`Heartbeat::note_busy`] can still tell whether the
    /// watchdog has forgotten it.
    #[inline]
    pub fn note_progress(&self) {
        if let Some(signs) = self.signs.get()
            && !self.is_idle.get()
        {
            signs.pulse.store(self.next_beat(), Relaxed);
        }
    }

    /// No user code may run until [`Heartbeat::note_busy`].
    #[inline]
    pub fn note_idle(&self) {
        if let Some(signs) = self.signs.get()
            && !self.is_idle.replace(true)
        {
            signs.pulse.store(IDLE, Relaxed);
        }
    }

    /// It does nothing unless the scheduler was idle.
    #[inline]
    pub fn note_busy(&self) {
        if self.is_idle.get()
            && let Some(signs) = self.signs.get()
            && signs.pulse.swap(self.next_beat(), Relaxed) == FORGOTTEN
        {
            signs.watchdog.unpark();
        }
        self.is_idle.set(false);
    }

    #[inline]
    fn next_beat(&self) -> u64 {
        self.beats.update(|beats| beats + 1);
        FORGOTTEN + self.beats.get()
    }

    pub fn note_name(&self, task: u64, name: &Arc<str>) {
        if let Some(signs) = self.signs.get() {
            lock(&signs.names).insert(task, name.clone());
        }
    }

    #[inline(never)]
    pub fn forget_name(&self, task: u64) {
        if let Some(signs) = self.signs.get() {
            lock(&signs.names).remove(&task);
        }
    }
}

fn keep_watch() {
    loop {
        let (mut reports, mut pause) = (Vec::new(), None::<Duration>);
        let is_needed = with_watchdog(|watchdog| {
            for watched in watchdog.watched.iter_mut().filter(|watched| !watched.forget_if_idle()) {
                #[allow(unsafe_code)]
                // SAFETY: the scheduler is still listed, so it has not called `end`, and its thread has not ended. Those and
                // `unseen` wait for the lock.
                reports.extend(unsafe { watched.look() });
                pause = pause.into_iter().chain([watched.period()]).min();
            }
            watchdog.thread.take_if(|_| watchdog.watched.is_empty()).is_none()
        });
        // Waiting for the logger may use up the wake-up that was meant for the pause. So a look comes next.
        match pause {
            _ if !reports.is_empty() => reports.into_iter().for_each(Report::deliver),
            _ if !is_needed => return,
            Some(pause) => thread::park_timeout(pause),
            None => thread::park(),
        }
    }
}
