//! A thread that names a task while it holds its scheduler's thread for too long.
//!
//! One serves the whole process, for as long as any scheduler is watched. It looks at each a few times in a threshold, and
//! reports a turn that it keeps finding. It *forgets* a scheduler that it finds idle, which wakes it when there is work
//! again. So an idle process has no wake-ups.
//!
//! It looks only under the lock of [`WATCHDOG`]. A scheduler takes that lock to leave, and to free a task's record.

mod running;
mod watched;

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use crate::scheduler::settings::Watching;
use crate::scheduler::{Scheduler, current};
use crate::sys::{explain, fork, lock};
use watched::{Report, Watched};

const DEFAULT_THRESHOLD: Duration = Duration::from_secs(1);

/// The values of [`Signs::pulse`] that are no count.
const IDLE: u64 = 0;
const FORGOTTEN: u64 = 1;

static WATCHDOG: Mutex<Watchdog> =
    Mutex::new(Watchdog { thread: None, watched: Vec::new(), forks: 0 });

struct Watchdog {
    thread: Option<Thread>,
    watched: Vec<Watched>,
    /// The count of forks when the others were last used. A forked child has neither the thread nor the schedulers.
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

/// What a scheduler shows the watchdog, besides its running task.
struct Signs {
    /// [`IDLE`], [`FORGOTTEN`], or a number that changes every few turns, and whenever the dispatcher polls or wakes.
    pulse: AtomicU64,
    /// Those of the tasks that have one, by number.
    names: Mutex<BTreeMap<u64, Arc<str>>>,
    watchdog: Thread,
}

/// A scheduler's side of the watchdog. Until it is started, each call does nothing.
#[derive(Default)]
pub(in crate::scheduler) struct Watch {
    signs: OnceCell<Arc<Signs>>,
    beats: Cell<u64>,
}

/// Starts to watch a new scheduler, if its settings say so. Its run must call [`Watch::end`].
pub(in crate::scheduler) fn start(scheduler: &Scheduler) -> io::Result<()> {
    match scheduler.settings.watchdog {
        Watching::After(threshold) => return watch(scheduler, threshold),
        Watching::Test(_) => _ = watch(scheduler, DEFAULT_THRESHOLD),
        Watching::ByDefault if cfg!(debug_assertions) => start_by_default(),
        Watching::ByDefault | Watching::Never => {}
    }
    Ok(())
}

/// Watches the current scheduler from now on, unless its settings say otherwise. Nobody has asked for that, so it is no
/// error if there is no thread for it.
pub(crate) fn start_by_default() {
    current::with_scheduler(|scheduler| {
        if scheduler.settings.watchdog == Watching::ByDefault
            && scheduler.watch.signs.get().is_none()
        {
            let _ = watch(scheduler, DEFAULT_THRESHOLD);
        }
    });
}

fn watch(scheduler: &Scheduler, threshold: Duration) -> io::Result<()> {
    let tasks = scheduler.tasks.table().oldest_first();
    let names =
        Mutex::new(tasks.iter().filter_map(|task| Some((task.id(), task.name()?))).collect());
    with_watchdog(|watchdog| {
        let thread = match watchdog.thread.clone() {
            Some(thread) => thread,
            None => {
                let spawned =
                    thread::Builder::new().name("turnwise-watchdog".into()).spawn(keep_watch);
                spawned
                    .map_err(|error| explain("no thread for the watchdog", error))?
                    .thread()
                    .clone()
            }
        };
        watchdog.thread.insert(thread.clone()).unpark();
        let pulse = AtomicU64::new(scheduler.watch.next_beat());
        let signs = scheduler
            .watch
            .signs
            .get_or_init(|| Arc::new(Signs { pulse, names, watchdog: thread }));
        watchdog.watched.push(Watched::new(
            signs.clone(),
            threshold,
            scheduler.settings.watchdog.clone(),
        ));
        Ok(())
    })
}

impl Watch {
    /// Call this before the scheduler is moved or dropped.
    pub fn end(&self) {
        let Some(signs) = self.signs.get() else { return };
        with_watchdog(|watchdog| {
            watchdog.watched.retain(|watched| !Arc::ptr_eq(&watched.signs, signs));
            if watchdog.watched.is_empty() {
                signs.watchdog.unpark();
            }
        });
    }

    /// Keeps the watchdog from looking during `work`, which must be short.
    pub fn unseen<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.signs.get().is_some() { with_watchdog(|_| work()) } else { work() }
    }

    /// Shows that the dispatcher is not stuck.
    #[inline(always)]
    pub fn note_progress(&self) {
        if let Some(signs) = self.signs.get() {
            signs.pulse.store(self.next_beat(), Relaxed);
        }
    }

    /// No user code may run until [`Watch::note_waking`].
    #[inline(always)]
    pub fn note_sleep(&self) {
        if let Some(signs) = self.signs.get() {
            signs.pulse.store(IDLE, Relaxed);
        }
    }

    #[inline(always)]
    pub fn note_waking(&self) {
        if let Some(signs) = self.signs.get()
            && signs.pulse.swap(self.next_beat(), Relaxed) == FORGOTTEN
        {
            signs.watchdog.unpark();
        }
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
                // SAFETY: the scheduler is still listed, so it has not called `end`. That and `unseen` wait for the lock.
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
