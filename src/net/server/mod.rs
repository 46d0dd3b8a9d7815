//! A server: its settings, where its connections run, and how it stops.

mod accept;
mod connection;
mod listener;

use std::panic::{self, Location};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, mem};

use super::{TcpListener, keep_alive};
use crate::panics::{AbortOnUnwind, catch};
use crate::scheduler::{self, SentTask, ServerLife, Site, Work, in_task};
use crate::sync::shared::{Latch, Semaphore};
use crate::{Builder, scope, task, time};
use accept::Acceptor;
use connection::{Connection, Handler};
pub use listener::Listener;
use listener::{Accepted, Internal};
pub(crate) use {
    connection::{ConnectionName, report_end},
    listener::AnyStream,
};

/// Gives each connection a task, keeps one connection's failure from the others, and stops gracefully.
///
/// ```
/// use std::io::{self, Write};
/// use turnwise::net::{Server, TcpListener, TcpStream};
/// use turnwise::sync::shared::Latch;
///
/// let (listener, stop) = (TcpListener::bind("127.0.0.1:0")?, Latch::new());
/// let (client, greeting) = (TcpStream::connect(listener.local_addr()?)?, String::from("hello"));
/// Server::new(listener).threads(2).stop_on(stop.clone()).serve(|mut stream| {
///     stop.set();
///     stream.write_all(greeting.as_bytes())
/// })?;
/// assert_eq!(io::read_to_string(client)?, "hello");
/// # Ok::<(), io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "a server does nothing until it is told to serve"]
pub struct Server<L = TcpListener> {
    listener: L,
    threads: usize,
    max_connections: usize,
    grace: Duration,
    keep_alive: Option<Duration>,
    stop: Latch,
}

impl<L: Listener> Server<L> {
    /// A server on one thread, with no limit on connections, that stops only if its caller is cancelled.
    pub fn new(listener: L) -> Server<L> {
        // Docker, the least patient of the usual supervisors, kills 10 s after it has asked.
        let grace = Duration::from_secs(5);
        let keep_alive = Some(keep_alive::DEFAULT);
        Server {
            listener,
            threads: 1,
            max_connections: usize::MAX,
            grace,
            keep_alive,
            stop: Latch::new(),
        }
    }

    /// Runs the handlers on this many threads. With 1, that is the caller's own.
    ///
    /// More threads make a [`Runtime`](crate::runtime::Runtime), with the settings of the caller's scheduler, and the
    /// caller only accepts. A new connection goes to the idle scheduler with the fewest tasks, so a busy one takes
    /// fewer.
    ///
    /// On [virtual time](Builder::virtual_time) the handlers always run on the caller's thread, so that they share one
    /// clock.
    pub fn threads(self, threads: usize) -> Server<L> {
        Server { threads, ..self }
    }

    /// Stops accepting while this many handlers run. Further clients wait in the listener's queue.
    pub fn max_connections(self, max_connections: usize) -> Server<L> {
        Server { max_connections, ..self }
    }

    /// How long handlers may go on after a stop. The default is 5 s.
    pub fn grace(self, grace: Duration) -> Server<L> {
        Server { grace, ..self }
    }

    /// Has a TCP connection fail about `limit` after its client has vanished without a word. A live client may be silent
    /// for ever. The default is three minutes, and the least is about 10 s. With `None` no probes are sent.
    ///
    /// If sent data is unacknowledged, Linux before 6.15 and macOS keep to their own limits, of up to 15 minutes.
    pub fn tcp_keep_alive(self, limit: Option<Duration>) -> Server<L> {
        Server { keep_alive: limit, ..self }
    }

    /// Stops when `latch` is set, such as the one from [`signal::shutdown`](crate::signal::shutdown).
    ///
    /// The server then takes the clients that have connected already, as far as its limit allows, and closes the
    /// listener. It waits out the [grace](Server::grace), and [cancels](crate#cancellation) the handlers that are left.
    /// A handler that serves many requests should watch the latch too, and end between two of them.
    ///
    /// If the server is still there 5 s after the grace, a dump of the tasks is logged, or written to standard error.
    pub fn stop_on(self, latch: Latch) -> Server<L> {
        Server { stop: latch, ..self }
    }

    pub(crate) fn listener(&self) -> &L {
        &self.listener
    }

    pub(crate) fn latch(&self) -> Latch {
        self.stop.clone()
    }

    /// Calls `handler` for each connection, in a task of its own. It returns once the server has stopped and all the
    /// handlers have ended.
    ///
    /// Outside a task it starts a [`run`](crate::run) of its own. To choose settings such as the stack size, call it
    /// inside [`Builder::run`].
    ///
    /// What a handler [spawns](crate::spawn) gets the same grace, unless it is a [daemon](task::Builder::daemon). But
    /// on the caller's own scheduler such a task belongs to the caller's run, and outlives the server.
    ///
    /// A handler's panic or error ends that connection alone. It goes to the log, or to standard error if there is
    /// none. The kinds of error that a client causes by leaving or by being slow, such as `ConnectionReset`,
    /// `UnexpectedEof` and `TimedOut`, are only logged at level `Info`. So wrap the errors of a back end in
    /// `io::Error::other`.
    ///
    /// At the descriptor limit the server says so, and tries again ten times a second.
    ///
    /// # Errors
    ///
    /// - If a number of threads or connections is zero, or the threads cannot be started.
    /// - If the listener fails for good. Open connections get their grace first.
    /// - On [cancellation](crate#cancellation), which cancels the handlers at once.
    #[track_caller]
    pub fn serve(self, handler: impl Fn(L::Stream) -> io::Result<()> + Sync) -> io::Result<()> {
        if self.threads == 0 || self.max_connections == 0 {
            let cause = "a server needs at least one thread, and room for one connection";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let site = Location::caller();
        if in_task() {
            return scheduler::on_behalf_of_caller(|| self.serve_in_task(&handler, site).map(drop));
        }
        Builder::new().run(|| {
            let outcome = self.serve_in_task(&handler, site);
            // What handlers have spawned gets the rest of the grace.
            let grace_end = *outcome.as_ref().unwrap_or(&time::now());
            let end_run = move || (time::sleep_until(grace_end), scheduler::shut_down());
            if task::Builder::new().daemon(true).spawn(end_run).is_err() {
                scheduler::shut_down();
            }
            outcome.map(drop)
        })?
    }

    /// Returns the time at which the grace ends.
    fn serve_in_task(self, handler: &Handler<'_, L::Stream>, site: Site) -> io::Result<Instant> {
        let Server { listener, threads, max_connections, grace, keep_alive, stop } = self;
        scheduler::start_watchdog_by_default();
        let (places, life) = (Semaphore::new(max_connections), ServerLife::default());
        let acceptor =
            Acceptor { listener, places: &places, max_connections, grace, stop, life: &life };
        let task_for = |client: Accepted<L::Stream>, place| {
            if let Some(stream) = L::as_tcp(&client.0, Internal) {
                keep_alive::enable(stream, keep_alive);
            }
            let work: Arc<dyn Work + '_> = Arc::new(Connection::new(client, place, handler));
            #[allow(unsafe_code)]
            // SAFETY: the work borrows `handler` and `places`. It is dropped at once, or becomes a task of the scope or
            // of the runtime below. Each waits for all its tasks before this call returns or unwinds, or else aborts.
            let work = unsafe { mem::transmute::<Arc<dyn Work + '_>, Arc<dyn Work>>(work) };
            SentTask { work, site }
        };
        // Other threads would each have a virtual clock of their own.
        if threads == 1 || scheduler::is_time_virtual() {
            return scope(|scope| {
                let outcome =
                    acceptor.run(&|client, place| scope.spawn_sent(task_for(client, place)));
                scope.cancel();
                outcome
            });
        }
        let mut runtime =
            Builder(scheduler::current_settings().unwrap_or_default()).start(threads)?;
        runtime.nest_in_current();
        let handle = runtime.handle();
        let guard = AbortOnUnwind("a server could not wait for handlers that borrow from it");
        let outcome = catch(|| {
            acceptor.run(&|client, place| {
                handle.send(task_for(client, place)).expect("only this call can end the runtime");
            })
        });
        runtime.shutdown(match &outcome {
            Ok(Ok(grace_end)) => grace_end.saturating_duration_since(time::now()),
            _ => Duration::ZERO,
        });
        mem::forget(guard);
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}
