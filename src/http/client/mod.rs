//! An HTTP client: following a request through its redirects.

mod builder;
mod connect;
mod dialler;
mod exchange;
mod pools;
mod proxy;
mod redirect;
mod route;
mod target;
#[cfg(feature = "tls")]
mod trust;
mod tunnel;
mod upload;

use std::sync::Arc;
use std::{fmt, io};

use super::error::Step;
use super::{Body, Method, Request, Response};
use crate::Builder;
use crate::runtime::Runtime;
use crate::scheduler::{in_task, on_behalf_of_caller};
use crate::sys::fork::PerProcess;
pub use builder::ClientBuilder;
use builder::Settings;
use pools::Pools;
use redirect::Chain;
use target::Target;

/// Sends requests over HTTP/1.1 and HTTP/2, and keeps connections for later ones. Clones share the connections.
///
/// ```no_run
/// use std::{io, time::Duration};
/// use turnwise::http::Client;
///
/// fn front_page(client: &Client) -> io::Result<String> {
///     turnwise::timeout(Duration::from_secs(10), || {
///         io::read_to_string(client.get("https://example.com/")?.into_body())
///     })
/// }
/// ```
///
/// It has no time limit of its own unless [one is set](ClientBuilder). A [`timeout`](crate::timeout) round the calls
/// covers the lookup, the connection, the handshake, the redirects and the body.
///
/// # Schedulers
///
/// Each run has its own connections, which keep no run going and close when it ends. So read a body before its run ends.
/// Calls from plain threads are served by one scheduler on a thread that the first of them starts.
///
/// # Redirects
///
/// A 301, 302 or 303 turns a POST into a GET with no body, and a 303 does so for all but HEAD. Any other redirect sends the
/// body again, and is returned unfollowed if that was a stream. The response has the last `Uri` as an extension.
///
/// Another origin gets no login, and of the request's headers only `User-Agent`, `Range`, `If-Range`, and those that
/// say what is accepted or describe the body. A cookie that a redirect sets goes back to its own host and port, for the
/// rest of that chain.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    settings: Arc<Settings>,
    pools: Pools,
}

impl Client {
    /// A client with the [default settings](ClientBuilder).
    pub fn new() -> Client {
        Client::builder().build()
    }

    /// Chooses the settings of a client.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::new()
    }

    /// Sends a GET, as [`Client::send`] does.
    ///
    /// `url` may be as people write it, with spaces, any letters and a login. Its path and query go out as they are,
    /// except that `.` and `..` are resolved, and what must be escaped is.
    #[track_caller]
    pub fn get(&self, url: &str) -> io::Result<Response<Body>> {
        self.send(Client::request(Method::GET, url)?)
    }

    /// A request with no headers and no body, for a `url` as [`Client::get`] takes it.
    ///
    /// ```
    /// use turnwise::http::{Client, Method};
    ///
    /// let request = Client::request(Method::PUT, "http://bücher.example/it's here")?.map(|_| "text");
    /// assert_eq!(request.uri(), "http://xn--bcher-kva.example/it's%20here");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn request(method: Method, url: &str) -> io::Result<Request<Body>> {
        let mut request = Request::new(Body::empty());
        (*request.method_mut(), *request.uri_mut()) =
            (method, target::parse(url).map_err(bad_url)?);
        Ok(request)
    }

    /// Sends `request`, and returns once the head of the response has come, whatever its status.
    ///
    /// If a kept connection turns out to be dead, an idempotent request whose body lies in memory is sent again at once.
    ///
    /// # Errors
    ///
    /// The error holds an [`Error`](super::Error), which says what step failed. After
    /// [cancellation](crate#cancellation) the server may or may not have acted, and nobody gets its late reply.
    #[track_caller]
    pub fn send(&self, request: Request<impl Into<Body>>) -> io::Result<Response<Body>> {
        static FOR_THREADS: PerProcess<Runtime> = PerProcess::new();
        let request = request.map(Into::into);
        if in_task() {
            return on_behalf_of_caller(|| self.follow(request));
        }
        let (client, runtime) = (self.clone(), FOR_THREADS.try_get(|| Builder::new().start(1))?);
        runtime.handle().spawn(move || client.follow(request))?.join()?
    }

    fn follow(&self, request: Request<Body>) -> io::Result<Response<Body>> {
        let (mut head, mut body) = request.into_parts();
        let settings = &self.0.settings;
        for (name, value) in &settings.headers {
            head.headers.entry(name).or_insert_with(|| value.clone());
        }
        let mut chain =
            Chain::new(Target::new(&head.uri).map_err(bad_url)?, settings.max_redirects);
        loop {
            let copy = body.copy();
            let mut response = exchange::send(&self.0, &head, &chain, body)?;
            match chain.follow(&mut head, copy, &mut response)? {
                Some(next) => body = next,
                None => {
                    response.extensions_mut().insert(chain.into_target().uri);
                    return Ok(response);
                }
            }
        }
    }
}

fn bad_url(cause: io::Error) -> io::Error {
    Step::Request.failed("a bad URL", cause)
}

impl Default for Client {
    fn default() -> Client {
        Client::new()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}
