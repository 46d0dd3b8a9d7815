//! Connections, or other costly values, leased to one task or thread at a time.

use std::time::Duration;
use std::{fmt, io};

use super::stock::{Stock, pool_settings};
use crate::scheduler::{in_task, is_caller_cancelled};
use crate::sync::shelf::{Attempt, clean_up};
use crate::time::within;

/// How long a server has to obey an interrupt before it gets another. This doubles each time.
const FIRST_PATIENCE: Duration = Duration::from_millis(50);

/// Up to a fixed number of values, which are opened on demand and used again.
///
/// Share it by reference or in an `Arc`. Dropping it drops the values. For a client that blocks its thread, use a
/// [`BlockingPool`](super::BlockingPool).
///
/// ```
/// use std::io::{self, Read, Write};
/// use turnwise::net::{TcpListener, TcpStream};
/// use turnwise::sync::shared::Pool;
///
/// let pool = Pool::new(8, || {
///     let listener = TcpListener::bind("127.0.0.1:0")?;
///     let (near, (far, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
///     turnwise::task::Builder::new().daemon(true).spawn(move || io::copy(&mut &far, &mut &far))?;
///     Ok(near)
/// });
/// let reply = turnwise::run(|| pool.with(|connection| {
///     let mut reply = [0; 4];
///     connection.write_all(b"ping")?;
///     connection.read_exact(&mut reply).map(|()| reply)
/// }))?;
/// assert_eq!(&reply, b"ping");
/// # Ok::<(), io::Error>(())
/// ```
pub struct Pool<C> {
    open: Box<dyn Fn() -> io::Result<C> + Send + Sync>,
    stock: Stock<C>,
}

impl<C> Pool<C> {
    /// A pool of up to `size` values. `open` runs in the task that needs one, so it may wait.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    #[track_caller]
    pub fn new(size: usize, open: impl Fn() -> io::Result<C> + Send + Sync + 'static) -> Pool<C> {
        Pool { open: Box::new(open), stock: Stock::new(size, drop) }
    }

    pool_settings!(Pool);

    /// Leases a value to `work`. While all are leased, callers queue in order.
    ///
    /// So that nobody reads a stale reply, the value is dropped, and later replaced, if any call inside was cut short by a
    /// cancellation, a [`timeout`](crate::timeout) or a socket's own timeout, even in a scoped child, and even if `work` then
    /// returns `Ok`. So to give up in `work`, use a `timeout`, and not the `sleep` arm of a select.
    ///
    /// Before that drop, the caller runs the [interrupt](Pool::interrupter), [shielded](crate::shield) and for at most a second in
    /// all. One can come too early and be lost, so it is repeated until the check returns, whatever the check says.
    ///
    /// The value is also dropped if `work` panics. With no [check](Pool::check), it is dropped if `work` fails, and a connection
    /// that the peer has closed fails one lease.
    ///
    /// # Errors
    ///
    /// That of `work` or of `open`, `TimedOut` after [`max_wait`](Pool::max_wait), or [cancellation](crate#cancellation).
    #[track_caller]
    pub fn with<T, E: From<io::Error>>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T, E>,
    ) -> Result<T, E> {
        let Stock { shared, rules, check, .. } = &self.stock;
        let _permit = shared.wait_for_place(rules.max_wait)?;
        let mut work = Some(work);
        let attempt = |value: &mut C, is_new| {
            let work = work.take_if(|_| is_new || check.as_ref().is_none_or(|check| check(value)));
            work.map_or(Attempt::Unfit, |work| Attempt::Used(work(value)))
        };
        let recheck = |value: &mut C| check.as_ref().is_some_and(|check| check(value));
        let interrupt = |value: &mut C| clean_up(|| self.interrupt(value));
        let result = shared.shelf.lend(*rules, &self.open, attempt, recheck, interrupt);
        self.stock.watch_ages();
        result
    }

    fn interrupt(&self, value: &mut C) {
        let Some(interrupter) = &self.stock.interrupter else { return };
        let mut patience = FIRST_PATIENCE;
        loop {
            interrupter(value)();
            // The answer to a check waits behind the server's work. A plain thread has no way to give that wait up.
            let Some(check) = self.stock.check.as_ref().filter(|_| in_task()) else { return };
            if within(patience, || check(value)).is_ok() || is_caller_cancelled() {
                return;
            }
            patience *= 2;
        }
    }
}

impl<C> fmt::Debug for Pool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("idle", &self.stock.shared.shelf).finish_non_exhaustive()
    }
}
