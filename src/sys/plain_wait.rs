//! Waiting in `polling`, and ending that wait from another thread.

use std::io;
use std::num::NonZeroUsize;
use std::time::Duration;

use polling::{Event, Poller};

/// What the last wait found.
#[derive(Default)]
pub(crate) struct Found(polling::Events);

impl Found {
    /// Waits at most `limit`, with a buffer for `capacity` events.
    pub fn wait(
        &mut self,
        poller: &Poller,
        capacity: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        if self.0.capacity().get() < capacity {
            self.0 = polling::Events::with_capacity(NonZeroUsize::MIN.saturating_add(2 * capacity));
        }
        self.0.clear();
        poller.wait(&mut self.0, limit).map(drop)
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.0.iter()
    }
}

/// Ends the current or the next wait.
#[cfg(all(unix, any(not(target_os = "linux"), polling_test_poll_backend)))]
pub(crate) struct Notifier;

#[cfg(all(unix, any(not(target_os = "linux"), polling_test_poll_backend)))]
impl Notifier {
    pub fn new(_: &Poller) -> io::Result<Notifier> {
        Ok(Notifier)
    }

    pub fn wait(
        &self,
        poller: &Poller,
        found: &mut Found,
        capacity: usize,
        limit: Option<Duration>,
    ) -> io::Result<()> {
        found.wait(poller, capacity, limit)
    }

    pub fn notify(&self, poller: &Poller) -> io::Result<()> {
        poller.notify()
    }

    #[cfg(not(polling_test_poll_backend))]
    pub fn notify_after(&self, poller: &Poller, delay: Option<Duration>) -> io::Result<()> {
        use polling::os::kqueue::{PollerKqueueExt, Timer};

        // Deleting it also takes back an event that nobody has read. That fails if there is no timer.
        let _ = poller.delete_filter(Timer { id: 0, timeout: Duration::ZERO });
        let Some(timeout) = delay else { return Ok(()) };
        poller.add_filter(Timer { id: 0, timeout }, usize::MAX - 1, polling::PollMode::Oneshot)
    }

    /// There is no descriptor to make readable.
    #[cfg(polling_test_poll_backend)]
    pub fn notify_after(&self, _: &Poller, _: Option<Duration>) -> io::Result<()> {
        Ok(())
    }
}
