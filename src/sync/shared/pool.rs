//! Connections, or other costly values, leased to one task or thread at a time.

use std::{fmt, io};

use super::Semaphore;
use crate::sync::shelf::Shelf;

/// Up to a fixed number of values, which are opened on demand and used again.
///
/// Share it by reference or in an `Arc`. Dropping it drops the values.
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
    /// A permit stands for one value, opened or not.
    permits: Semaphore,
    idle: Shelf<C>,
}

impl<C> Pool<C> {
    /// A pool of up to `size` values. `open` runs in the task that needs one, so it may wait.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    #[track_caller]
    pub fn new(size: usize, open: impl Fn() -> io::Result<C> + Send + Sync + 'static) -> Pool<C> {
        assert!(size > 0, "a pool needs room for at least one value");
        Pool { open: Box::new(open), permits: Semaphore::new(size), idle: Shelf::new() }
    }

    /// Leases a value to `work`. While all are leased, callers queue in order.
    ///
    /// So that nobody reads a stale reply, the value is dropped, and later replaced, if `work` fails or panics. It is also
    /// dropped if any call inside was cut short by a cancellation, a [`timeout`](crate::timeout) or a socket's own timeout,
    /// even in a scoped child, and even if `work` then returns `Ok`. If `work` gives up in another way, such as
    /// by a `sleep` arm of a select, it must return an error.
    ///
    /// The pool does not test its idle values. A connection that the peer has closed fails one lease.
    ///
    /// # Errors
    ///
    /// That of `work` or of `open`, or [cancellation](crate#cancellation).
    #[track_caller]
    pub fn with<T, E: From<io::Error>>(
        &self,
        work: impl FnOnce(&mut C) -> Result<T, E>,
    ) -> Result<T, E> {
        let _permit = self.permits.acquire_for("a value from a pool", 1, None)?;
        let value = self.idle.take().map_or_else(&self.open, Ok)?;
        self.idle.lend(value, work, drop)
    }
}

impl<C> fmt::Debug for Pool<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("idle", &self.idle).finish_non_exhaustive()
    }
}
