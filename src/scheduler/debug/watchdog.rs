//! A thread that names a task while it holds the scheduler's thread for too long.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::logging::write_log;
use crate::scheduler::task::identity::Identity;
use crate::sys::{explain, lock};

/// The running task and the start of its turn, until the turn ends or has been reported.
type Turn = Mutex<Option<(Identity, Instant)>>;

pub struct Watchdog {
    turn: Arc<Turn>,
    /// The thread ends when this is dropped.
    _alive: mpsc::Sender<()>,
}

/// Lasts for one turn.
pub struct Watch<'a>(&'a Turn);

impl Watchdog {
    pub fn start(threshold: Duration) -> io::Result<Watchdog> {
        let turn = Arc::new(Turn::default());
        let (alive, ended) = mpsc::channel();
        let watched = turn.clone();
        let period = (threshold / 4).max(Duration::from_millis(1));
        let place = thread::current().name().map(|name| format!(", on {name}")).unwrap_or_default();
        let check = move || {
            while ended.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                let stall = lock(&watched).take_if(|(_, start)| start.elapsed() >= threshold);
                if let Some((task, start)) = stall {
                    write_log!(
                        Warn,
                        "{task} has held the thread for {:.0?}{place}",
                        start.elapsed()
                    );
                }
            }
        };
        let thread = thread::Builder::new().name("turnwise-watchdog".into());
        thread.spawn(check).map_err(|error| explain("no thread for the watchdog", error))?;
        Ok(Watchdog { turn, _alive: alive })
    }

    pub fn watch(&self, task: Identity) -> Watch<'_> {
        *lock(&self.turn) = Some((task, Instant::now()));
        Watch(&self.turn)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        *lock(self.0) = None;
    }
}
