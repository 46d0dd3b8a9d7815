//! The thread that waits in a stepped run's poller, and then calls the host's waker. It runs no task, and takes no event.
//!
//! It calls the waker once for each [`WakerThread::wait_until`]. Nobody joins it, because a host may be dropped in a
//! thread-local's destructor, where Windows lets no other thread end.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::time::Instant;
use std::{io, mem, thread};

use super::task::Inbox;
use crate::panics::ignore_panic;
use crate::sys::poller::{Events, Poller};
use crate::sys::{explain, lock};

pub(super) struct WakerThread {
    shared: Arc<Shared>,
    /// Calling a waker and dropping it are user code, so they are done with a clone of this, and with nothing locked.
    waker: Arc<Waker>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The waker, while it is to be called at the next event.
    wanted: Option<Arc<Waker>>,
    until: Option<Instant>,
    is_in_poller: bool,
    is_recalled: bool,
    is_stopped: bool,
}

impl WakerThread {
    pub fn start(
        poller: &Arc<Poller>,
        inbox: &Arc<Inbox>,
        waker: &Waker,
    ) -> io::Result<WakerThread> {
        let (shared, waker) = (Arc::<Shared>::default(), Arc::new(waker.clone()));
        let (theirs, poller, inbox) = (shared.clone(), Arc::downgrade(poller), inbox.clone());
        let builder = thread::Builder::new().name("turnwise-waker".into());
        let spawned = builder.spawn(move || theirs.serve(&poller, &inbox));
        spawned.map_err(|error| explain("no thread for the waker", error))?;
        Ok(WakerThread { shared, waker })
    }

    /// False if it is the waker that was set already. Otherwise, call [`WakerThread::wait_until`] or [`WakerThread::wake_now`].
    pub fn set_waker(&mut self, waker: &Waker) -> bool {
        let is_new = !self.waker.will_wake(waker);
        if is_new {
            self.waker = Arc::new(waker.clone());
        }
        is_new
    }

    pub fn waker(&self) -> Arc<Waker> {
        self.waker.clone()
    }

    /// Has the waker called at the poller's next event, or by `until`.
    pub fn wait_until(&self, until: Option<Instant>) {
        let mut state = lock(&self.shared.state);
        state.until = until;
        let before = state.wanted.replace(self.waker.clone());
        let is_asleep = before.is_none() && !state.is_in_poller;
        drop(state);
        if is_asleep {
            self.shared.changed.notify_all();
        }
        ignore_panic(|| drop(before));
    }

    /// Calls the waker here, in place of the thread.
    pub fn wake_now(&self) {
        let before = lock(&self.shared.state).wanted.take();
        ignore_panic(|| drop(before));
        ignore_panic(|| self.waker.wake_by_ref());
    }

    /// Lets the caller wait in the poller. The thread is in the way only if the poller has no descriptor.
    pub fn make_way(&self, poller: &Poller) {
        if poller.descriptor().is_none() {
            self.recall(poller);
        }
    }

    pub fn stop(self, poller: &Poller) {
        self.recall(poller);
        lock(&self.shared.state).is_stopped = true;
        self.shared.changed.notify_all();
        ignore_panic(|| drop(self.waker));
    }

    /// Returns once the thread has left the poller.
    fn recall(&self, poller: &Poller) {
        let mut state = lock(&self.shared.state);
        let before = state.wanted.take();
        if state.is_in_poller {
            state.is_recalled = true;
            poller.notify();
        }
        drop(self.shared.wait_while(state, |state| state.is_in_poller));
        ignore_panic(|| drop(before));
    }
}

impl Shared {
    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        condition: fn(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed.wait_while(state, condition).unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, poller: &Weak<Poller>, inbox: &Inbox) {
        let mut scratch = Events::default();
        loop {
            let mut state =
                self.wait_while(lock(&self.state), |it| it.wanted.is_none() && !it.is_stopped);
            let (Some(poller), false) = (poller.upgrade(), state.is_stopped) else { return };
            let until = state.until;
            state.is_in_poller = true;
            drop(state);

            // A poller with no descriptor keeps no trace of a notification that a step has used up, but the inbox does.
            let has_no_descriptor = poller.descriptor().is_none();
            let is_due = || {
                has_no_descriptor
                    && (!inbox.is_idle() || until.is_some_and(|it| it <= Instant::now()))
            };
            let limit = until.map(|until| until - Instant::now());
            let has_news =
                is_due() || poller.wait_and_leave_events(&mut scratch, limit) || is_due();
            drop(poller);

            let mut state = lock(&self.state);
            state.is_in_poller = false;
            if mem::take(&mut state.is_recalled) {
                self.changed.notify_all();
            }
            let waker = state.wanted.take_if(|_| has_news);
            drop(state);
            if let Some(waker) = waker {
                ignore_panic(move || waker.wake_by_ref());
            }
        }
    }
}
