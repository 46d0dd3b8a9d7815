//! A server: its settings, where its connections run, and how it stops.

mod accept;
mod connection;
mod listener;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::TcpListener;
use crate::scheduler::backlog::{Body, Work};
use crate::scheduler::{self, in_task, shutdown, wait};
use crate::sync::shared::{Latch, Semaphore};
use crate::{Builder, scope};
use accept::Acceptor;
use connection::{Connection, Handler};
pub use listener::Listener;

/// Gives each connection a task, keeps its failures to itself, and stops gracefully.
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
    stop: Latch,
}

impl<L: Listener> Server<L> {
    /// A server on one thread, with no limit on connections, that stops only if its caller is cancelled.
    pub fn new(listener: L) -> Server<L> {
        // Docker, the least patient of the usual supervisors, kills 10 s after it has asked.
        let grace = Duration::from_secs(5);
        Server { listener, threads: 1, max_connections: usize::MAX, grace, stop: Latch::new() }
    }

    /// Runs the handlers on so many threads. With 1, that is the caller's own.
    ///
    /// More make a [`Runtime`](crate::runtime::Runtime), with the settings of the caller's scheduler, and the caller
    /// only accepts. A new connection goes to the resting scheduler with the fewest tasks, so a busy one takes fewer.
    pub fn threads(self, threads: usize) -> Server<L> {
        Server { threads, ..self }
    }

    /// Stops accepting while so many handlers run. Further clients wait in the listener's queue.
    pub fn max_connections(self, max_connections: usize) -> Server<L> {
        Server { max_connections, ..self }
    }

    /// How long handlers may go on after a stop. The default is 5 s.
    pub fn grace(self, grace: Duration) -> Server<L> {
        Server { grace, ..self }
    }

    /// Stops when `latch` is set, such as the one from [`signal::shutdown`](crate::signal::shutdown).
    ///
    /// The server then takes the clients that have connected already, as far as its limit allows, and closes the
    /// listener. It waits out the [grace](Server::grace), and [cancels](crate#cancellation) the handlers that are
    /// left. One that serves many requests should watch the latch too, and end between two.
    pub fn stop_on(self, latch: Latch) -> Server<L> {
        Server { stop: latch, ..self }
    }

    /// Calls `handler` for each connection, in a task of its own. It returns once it has stopped and all have ended.
    ///
    /// Outside a task it starts a [`run`](crate::run) of its own. To choose settings such as the stack size, call it
    /// inside [`Builder::run`].
    ///
    /// A handler's panic or error ends that connection alone. It goes to the log, or to standard error if there is
    /// none. An error that only says that the client has gone, or was too slow, is logged at level `Info`. At the
    /// descriptor limit the server says so, and tries again ten times a second.
    ///
    /// # Errors
    ///
    /// If a number of threads or connections is zero, or the threads cannot be started. If the listener is of no more
    /// use, after a stop with the usual grace. And on [cancellation](crate#cancellation), which stops it with none.
    #[track_caller]
    pub fn serve(self, handler: impl Fn(L::Stream) -> io::Result<()> + Sync) -> io::Result<()> {
        if self.threads == 0 || self.max_connections == 0 {
            let cause = "a server needs at least one thread, and room for one connection";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        } else if in_task() {
            return wait::on_behalf_of_caller(|| self.serve_in_task(&handler));
        }
        Builder::new().run(|| {
            let outcome = self.serve_in_task(&handler);
            // Handlers may have left tasks behind.
            shutdown::shut_down();
            outcome
        })?
    }

    fn serve_in_task(self, handler: &Handler<'_, L::Stream>) -> io::Result<()> {
        let Server { listener, threads, max_connections, grace, stop } = self;
        let (places, has_threads) = (Semaphore::new(max_connections), threads > 1);
        let acceptor =
            Acceptor { listener, places: &places, max_connections, grace, stop, has_threads };
        let body_for = |client, place| {
            let body: Arc<dyn Work + '_> = Arc::new(Connection::new(client, place, handler));
            #[allow(unsafe_code)]
            // SAFETY: the body borrows `handler` and `places`. It is dropped at once, or becomes a task of the scope or
            // of the runtime below. Each waits for all its tasks before this call returns or unwinds.
            unsafe {
                std::mem::transmute::<Arc<dyn Work + '_>, Body>(body)
            }
        };
        if !has_threads {
            return scope(|scope| {
                let outcome =
                    acceptor.run(&|client, place| scope.spawn_body(body_for(client, place)));
                scope.cancel();
                outcome
            });
        }
        let runtime = Builder(scheduler::current_settings().unwrap_or_default()).start(threads)?;
        let handle = runtime.handle();
        acceptor.run(&|client, place| {
            handle.send(body_for(client, place)).expect("only this call can end the runtime");
        })
    }
}
