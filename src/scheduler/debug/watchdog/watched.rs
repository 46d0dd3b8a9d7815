//! What the watchdog knows of one scheduler, and what it says of a stall.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::running::{Running, RunningReader};
use super::signs::{FORGOTTEN, IDLE, Signs};
use crate::scheduler::base::Watching;
use crate::scheduler::task::Identity;
use crate::sys::lock;
use crate::sys::standard::write_error;
use crate::sys::thread_clock::ThreadClock;

/// Under `explore`, a thread that has been blocked for so long is taken to be blocked for good.
const FROZEN_TEST: Duration = Duration::from_secs(5);

/// A thread computes if it gets this share of a core. On a crowded machine it gets far less than the whole.
const LEAST_COMPUTING: f64 = 0.05;

/// A look that is this late means that the whole process was stopped, as by a debugger. That is no stall.
const PROCESS_STOPPED: Duration = Duration::from_millis(500);

/// A logger that takes longer is probably waiting for a lock that the stuck thread holds.
const LONGEST_LOGGING: Duration = Duration::from_secs(1);

pub(super) struct Watched {
    pub signs: Arc<Signs>,
    running: RunningReader,
    clock: Option<ThreadClock>,
    thread: Thread,
    threshold: Duration,
    watching: Watching,
    stall: Option<Stall>,
}

#[derive(Clone, Copy)]
struct Look {
    pulse: u64,
    task: Running,
    at: Instant,
    /// The thread's processor time.
    used: Option<Duration>,
}

impl Look {
    /// Whether the thread has computed since an earlier look, if the system can tell.
    fn has_computed_since(&self, earlier: &Look) -> Option<bool> {
        Some(
            self.used?.saturating_sub(earlier.used?)
                >= (self.at - earlier.at).mul_f64(LEAST_COMPUTING),
        )
    }
}

/// A series of looks that have all found the same pulse and the same task.
struct Stall {
    first: Look,
    last: Look,
    blocked_since: Instant,
    is_reported: bool,
}

impl Watched {
    /// Call this on the scheduler's thread.
    pub fn new(signs: Arc<Signs>, threshold: Duration, watching: Watching) -> Watched {
        let (running, clock) = (RunningReader::of_this_thread(), ThreadClock::current());
        Watched {
            signs,
            running,
            clock,
            thread: thread::current(),
            threshold,
            watching,
            stall: None,
        }
    }

    pub fn period(&self) -> Duration {
        (self.threshold / 4).max(Duration::from_millis(1))
    }

    pub fn forget_if_idle(&self) -> bool {
        matches!(
            self.signs.pulse.compare_exchange(IDLE, FORGOTTEN, Relaxed, Relaxed),
            Ok(_) | Err(FORGOTTEN)
        )
    }

    /// # Safety
    ///
    /// As for [`RunningReader::read`].
    #[allow(unsafe_code)]
    pub unsafe fn look(&mut self) -> Option<Report> {
        // SAFETY: the caller's promise.
        let task = unsafe { self.running.read() };
        let used = self.clock.as_ref().and_then(ThreadClock::used);
        self.judge(Look { pulse: self.signs.pulse.load(Relaxed), task, at: Instant::now(), used })
    }

    fn judge(&mut self, look: Look) -> Option<Report> {
        let longest_gap = self.period().saturating_add(PROCESS_STOPPED);
        let stall = match &mut self.stall {
            Some(stall) if (stall.last.pulse, stall.last.task) == (look.pulse, look.task) => stall,
            other => other.insert(Stall {
                first: look,
                last: look,
                blocked_since: look.at,
                is_reported: false,
            }),
        };
        if look.at - stall.last.at > longest_gap {
            (stall.first, stall.blocked_since) = (look, look.at);
        } else if look.has_computed_since(&stall.last) != Some(false) {
            stall.blocked_since = look.at;
        }
        stall.last = look;

        let (length, computes) = (look.at - stall.first.at, look.has_computed_since(&stall.first));
        if length >= self.threshold && !std::mem::replace(&mut stall.is_reported, true) {
            Some(Report::Warning(self.describe(look.task, length, computes)))
        } else if matches!(self.watching, Watching::Test(_))
            && look.at - stall.blocked_since >= FROZEN_TEST
        {
            Some(Report::Fatal(self.describe(look.task, length, Some(false))))
        } else {
            None
        }
    }

    fn describe(&self, task: Running, length: Duration, computes: Option<bool>) -> String {
        let mut text = match task {
            Some((id, spawned_at)) => {
                let name = lock(&self.signs.names).get(&id).cloned();
                Identity { id, name, spawned_at }.to_string()
            }
            None => "code outside any task, such as a waker or a logger,".into(),
        };
        text += &format!(" has held the thread for {length:.0?}");
        if let Some(name) = self.thread.name() {
            text += &format!(", on {name}");
        }
        text += match computes {
            Some(true) => "; it computes, with no call of `task::checkpoint`",
            Some(false) => {
                "; it is blocked, as by a call of std's or a std lock that another task holds"
            }
            None => "",
        };
        if let Watching::Test(hint) = &self.watching {
            text += &format!("\nthat is under {hint}");
        }
        text
    }
}

pub(super) enum Report {
    Warning(String),
    Fatal(String),
}

impl Report {
    /// It does not use `eprintln!`. The stuck thread may hold std's lock on standard error, and a test harness shows what
    /// it has captured only when the test ends.
    pub fn deliver(self) {
        match self {
            Report::Warning(text) if is_logged(text.clone()) => {}
            Report::Warning(text) => _ = write_error(&format!("turnwise: {text}\n")),
            Report::Fatal(text) => {
                let _ =
                    write_error(&format!("turnwise: `explore` has failed, and aborts: {text}\n"));
                std::process::abort();
            }
        }
    }
}

/// The logger gets a thread of its own, so that it can neither hold up the watchdog nor end it with a panic.
fn is_logged(text: String) -> bool {
    let (done, is_done) = mpsc::channel();
    let log = move || {
        if log::log_enabled!(target: "turnwise", log::Level::Warn) {
            log::warn!(target: "turnwise", "{text}");
            let _ = done.send(());
        }
    };
    thread::Builder::new().name("turnwise-report".into()).spawn(log).is_ok()
        && is_done.recv_timeout(LONGEST_LOGGING).is_ok()
}
