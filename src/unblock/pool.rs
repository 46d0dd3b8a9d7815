//! Threads that start on demand, serve a queue of calls, and end when they have none.
//!
//! Whenever a call is queued, at least one thread is awake. A call wakes the thread that has been idle for the
//! shortest time, so a trickle of calls keeps one thread and lets the others end.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::panics::ignore_panic;
use crate::sys::fork::PerProcess;
use crate::sys::{explain, lock};

/// Enough for many slow calls at once, and few enough for a default limit on threads.
const DEFAULT_LIMIT: usize = 128;

/// How long a thread waits for work before it ends.
const KEEP_ALIVE: Duration = Duration::from_secs(3);

type Call = Box<dyn FnOnce() + Send>;

/// A place in the queue of calls, or among the idle threads. Later ones are greater.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket(u64);

pub(crate) struct ThreadPool {
    thread_name: &'static str,
    limit: AtomicUsize,
    state: PerProcess<Mutex<State>>,
}

#[derive(Default)]
struct State {
    queue: BTreeMap<Ticket, Call>,
    idle: BTreeMap<Ticket, Thread>,
    last_ticket: Ticket,
    threads: usize,
}

impl State {
    fn next_ticket(&mut self) -> Ticket {
        self.last_ticket.0 += 1;
        self.last_ticket
    }
}

impl ThreadPool {
    pub const fn new(thread_name: &'static str) -> ThreadPool {
        ThreadPool { thread_name, limit: AtomicUsize::new(DEFAULT_LIMIT), state: PerProcess::new() }
    }

    fn state(&self) -> &Mutex<State> {
        self.state.get(Mutex::default)
    }

    pub(super) fn submit(&'static self, call: Call) -> io::Result<Ticket> {
        let mut state = lock(self.state());
        let idle = state.idle.pop_last();
        if idle.is_none()
            && let Err(error) = self.start_thread(&mut state)
            && state.threads == 0
        {
            return Err(explain(
                "no thread can be had for a blocking call (see `ulimit -u`)",
                error,
            ));
        }
        let ticket = state.next_ticket();
        state.queue.insert(ticket, call);
        drop(state);
        if let Some((_, thread)) = idle {
            thread.unpark();
        }
        Ok(ticket)
    }

    /// Gives the call back, unless a thread has taken it.
    pub(super) fn withdraw(&self, ticket: Ticket) -> Option<Call> {
        lock(self.state()).queue.remove(&ticket)
    }

    pub(super) fn set_limit(&'static self, limit: usize) {
        let mut state = lock(self.state());
        self.limit.store(limit, Relaxed);
        // If no thread can be had, those that are busy will serve the queue.
        let _ = (0..state.queue.len()).try_for_each(|_| self.start_thread(&mut state));
        let surplus = state.threads.saturating_sub(limit);
        for (_, thread) in (0..surplus).map_while(|_| state.idle.pop_first()) {
            thread.unpark();
        }
    }

    /// Does nothing at the limit.
    fn start_thread(&'static self, state: &mut State) -> io::Result<()> {
        if state.threads < self.limit.load(Relaxed) {
            thread::Builder::new().name(self.thread_name.into()).spawn(|| self.serve())?;
            state.threads += 1;
        }
        Ok(())
    }

    fn serve(&self) {
        let shared = self.state();
        let (mut state, mut is_needed) = (lock(shared), true);
        while is_needed && state.threads <= self.limit.load(Relaxed) {
            if let Some((_, call)) = state.queue.pop_first() {
                drop(state);
                // The call catches its own panic, but not one from dropping a result that nobody waits for.
                ignore_panic(call);
                state = lock(shared);
            } else {
                (state, is_needed) = wait_for_call(shared, state);
            }
        }
        state.threads -= 1;
        // A thread that is over the limit may have been woken for a call.
        if !state.queue.is_empty()
            && let Some((_, thread)) = state.idle.pop_last()
        {
            thread.unpark();
        }
    }
}

/// Also returns whether the thread was woken, and did not time out.
fn wait_for_call<'a>(
    shared: &'a Mutex<State>,
    mut state: MutexGuard<'a, State>,
) -> (MutexGuard<'a, State>, bool) {
    let (ticket, end) = (state.next_ticket(), Instant::now() + KEEP_ALIVE);
    state.idle.insert(ticket, thread::current());
    while state.idle.contains_key(&ticket)
        && let Some(left) = end.checked_duration_since(Instant::now())
    {
        drop(state);
        thread::park_timeout(left);
        state = lock(shared);
    }
    let was_woken = state.idle.remove(&ticket).is_none();
    (state, was_woken)
}
