//! An HTTP server: its settings, and the two ways to give it work.

mod account;
mod alarm;
mod closing;
mod connection;
mod deadlines;
mod exchange;
mod failure;
mod finished;
mod greeting;
mod handlers;
mod hot_parts;
mod http1;
mod http2;
mod inbox;
mod inflow;
mod lent_link;
mod link;
mod request;
mod sending;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::error::{AnyError, invalid};
use super::{Body, Request, Response};
use crate::net::{self, Listener, TcpListener, ToSocketAddrs};
use crate::sync::shared::Latch;
use crate::sys::lock;
pub use failure::error_response;
pub use finished::Finished;
use finished::Observer;
use handlers::{Blocking, Responder, Tower};

/// Serves HTTP/1.1 and HTTP/2 with the threads, the limit and the graceful stop of a [`net::Server`].
///
/// ```no_run
/// use turnwise::http::{Body, Response, Server};
/// use turnwise::{fs, signal};
///
/// Server::bind("127.0.0.1:8080")?
///     .threads(2)
///     .stop_on(signal::shutdown()?)
///     .serve(|_request| Ok(Response::new(Body::from(fs::File::open("index.html")?))))?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Over TCP, each request has the peer's `SocketAddr` as an extension. Without TLS, HTTP/2 is for clients that begin
/// with it. A request has one form in both versions: the host is in `Host`, the cookies are in one header, and the URI is
/// a path unless an HTTP/1 client has sent more. A response's body is left out where it may have none, as for a HEAD.
///
/// After a stop, requests that have begun are answered within the grace, and each connection is closed once it has been
/// idle for 250 ms, or in HTTP/2 for a second. A close waits while the client is still reading, and then about a second
/// for it to close too. An HTTP/2 client that has been reading slowly may be silent a second longer for each 64 KiB of its
/// last responses. [Event streams](Body::events) and WebSockets are cancelled at once, and only a client that is behind with them
/// uses the grace. Any other [upgraded](Body::upgrade) connection should itself watch the latch that stops the server.
#[derive(Debug)]
#[must_use = "a server does nothing until it is told to serve"]
pub struct Server<L = TcpListener> {
    server: net::Server<L>,
    settings: Settings,
}

#[derive(Debug)]
struct Settings {
    max_header_size: usize,
    header_timeout: Duration,
    idle_timeout: Duration,
    max_streams: u32,
    stop: Latch,
    observer: Option<Observer>,
    #[cfg(feature = "tls")]
    tls: Option<Arc<rustls::ServerConfig>>,
}

impl Server {
    /// A server that listens on `address`. For another listener, use [`Server::new`].
    #[track_caller]
    pub fn bind(address: impl ToSocketAddrs) -> io::Result<Server> {
        Ok(Server::new(net::Server::new(TcpListener::bind(address)?)))
    }

    /// The address that it listens on, with the port that the system has chosen for port 0.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.server.listener().local_addr()
    }
}

impl<L: Listener> Server<L> {
    /// An HTTP server on the connections of `server`.
    pub fn new(server: net::Server<L>) -> Server<L> {
        let settings = Settings {
            max_header_size: 64 << 10,
            header_timeout: Duration::from_secs(10),
            // Longer than the minute for which the usual load balancers keep a connection, so that they close first.
            idle_timeout: Duration::from_secs(75),
            max_streams: 200,
            stop: server.latch(),
            observer: None,
            #[cfg(feature = "tls")]
            tls: None,
        };
        Server { server, settings }
    }

    /// As [`net::Server::threads`]. The default is 1.
    pub fn threads(self, threads: usize) -> Server<L> {
        Server { server: self.server.threads(threads), ..self }
    }

    /// As [`net::Server::max_connections`]. By default there is no limit.
    pub fn max_connections(self, max_connections: usize) -> Server<L> {
        Server { server: self.server.max_connections(max_connections), ..self }
    }

    /// How long requests may go on after a stop. The default is 5 s.
    pub fn grace(self, grace: Duration) -> Server<L> {
        Server { server: self.server.grace(grace), ..self }
    }

    /// Stops gracefully when `latch` is set, such as the one from [`signal::shutdown`](crate::signal::shutdown).
    pub fn stop_on(mut self, latch: Latch) -> Server<L> {
        self.settings.stop = latch.clone();
        Server { server: self.server.stop_on(latch), ..self }
    }

    /// Calls `observer` once for each request, when the last of its response has been written or given up. So it sees a panic's
    /// 500, and all of a stream. An upgrade is over with its head, and a head that cannot be parsed is no request.
    ///
    /// It runs in a task of the connection, [shielded](crate::shield), and an HTTP/1 connection's next request waits for it.
    ///
    /// ```no_run
    /// use turnwise::http::{Body, Response, Server};
    ///
    /// Server::bind("127.0.0.1:8080")?
    ///     .on_finished(|finished| eprintln!("{finished}"))
    ///     .serve(|_| Ok(Response::new(Body::from("hello"))))?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn on_finished(
        mut self,
        observer: impl Fn(&Finished) + Send + Sync + 'static,
    ) -> Server<L> {
        self.settings.observer = Some(Observer(Arc::new(observer)));
        self
    }

    /// Serves over TLS. Unless `config` names protocols for ALPN, it offers every version. It needs the feature
    /// `tls` or `https`.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, config: impl Into<Arc<rustls::ServerConfig>>) -> Server<L> {
        use super::alpn::{HTTP1, HTTP1_0, HTTP2};
        let mut config = config.into();
        if config.alpn_protocols.is_empty() {
            Arc::make_mut(&mut config).alpn_protocols =
                [HTTP2, HTTP1, HTTP1_0].map(Vec::from).into();
        }
        self.settings.tls = Some(config);
        self
    }

    /// The most bytes in the head of a request. The default is 64 KiB. A longer head gets a 431, as does one with over
    /// 100 headers in HTTP/1.
    pub fn max_header_size(mut self, bytes: usize) -> Server<L> {
        self.settings.max_header_size = bytes;
        self
    }

    /// The time that a new connection has for its handshake and the head of its first request. In HTTP/1, each later
    /// head has as long from its first byte, and one that is late gets a 408. The default is 10 s.
    pub fn header_timeout(mut self, limit: Duration) -> Server<L> {
        self.settings.header_timeout = limit;
        self
    }

    /// How long a client may give or take nothing: between requests, in a request's [`Body`], or in a response. Then the
    /// connection is closed, the read fails, or the response is broken off. That may come a quarter of `limit` late. The
    /// default is 75 s.
    pub fn idle_timeout(mut self, limit: Duration) -> Server<L> {
        self.settings.idle_timeout = limit;
        self
    }

    /// The most requests at once on one HTTP/2 connection. The client is told, and further ones are refused. A
    /// request counts until its handler has returned, even if the client has reset it. The default is 200.
    pub fn max_streams(mut self, streams: u32) -> Server<L> {
        self.settings.max_streams = streams;
        self
    }

    /// Calls `handler` for each request, in a task that does nothing else meanwhile, and is [cancelled](crate#cancellation) if the
    /// client leaves. A client that has only half-closed may still want its answer, so that takes a second, and what the handler
    /// then returns is sent.
    ///
    /// An [`error`](super::error()) is answered with its status and message. Any other `Err`, or a panic, is logged, and the client
    /// gets a 500 that tells it nothing. It is a 504 for `TimedOut`, and a 400, a 408 or a 413 if the error came from reading the
    /// request's body.
    ///
    /// It runs, returns and fails as [`net::Server::serve`] does, and it fails if a limit is zero.
    #[track_caller]
    pub fn serve(
        self,
        handler: impl Fn(Request<Body>) -> io::Result<Response<Body>> + Sync,
    ) -> io::Result<()> {
        self.serve_with(|| Blocking(&handler))
    }

    /// As [`Server::serve`], for a tower service such as an axum `Router`. Each request gets a clone of it.
    ///
    /// The service may make [blocking calls](crate::future#blocking-calls-in-a-poll). If the client leaves, its future
    /// is dropped and such a call is cancelled. It gets the same request as a handler, under the same limits.
    #[track_caller]
    pub fn serve_service<S, B>(self, service: S) -> io::Result<()>
    where
        S: tower_service::Service<Request<Body>, Response = Response<B>> + Clone + Send,
        S::Error: Into<AnyError>,
        B: hyper::body::Body<Error: Into<AnyError>> + 'static,
    {
        let service = Mutex::new(service);
        self.serve_with(|| Tower(lock(&service).clone()))
    }

    #[track_caller]
    fn serve_with<R: Responder>(self, responder: impl Fn() -> R + Sync) -> io::Result<()> {
        let Server { server, settings } = self;
        let Settings { max_header_size, header_timeout, idle_timeout, max_streams, .. } = settings;
        if max_header_size == 0 || max_streams == 0 || header_timeout.min(idle_timeout).is_zero() {
            return Err(invalid("the limits of an HTTP server must be above zero"));
        }
        server.serve(|stream| {
            connection::serve(net::AnyStream::of::<L>(stream), &settings, responder())
        })
    }
}
