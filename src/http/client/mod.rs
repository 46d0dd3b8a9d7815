//! An HTTP client: following a request through its redirects.

mod builder;
mod connection;
mod cookies;
mod dial;
mod download;
mod exchange;
mod http1;
mod http2;
mod own_upload;
mod pool;
mod proxy;
mod redirect;
mod request;
mod route;
mod service;
mod target;
#[cfg(feature = "tls")]
mod trust;
mod tunnel;
mod upload;
mod wire;

use std::sync::Arc;
use std::{fmt, io};

use super::body::{Pump, Purpose};
use super::error::Step;
use super::{Body, Method, Request, Response};
use crate::Builder;
use crate::runtime::{Handle, Runtime};
use crate::scheduler::{in_task, on_behalf_of_caller};
use crate::sys::fork::PerProcess;
pub use builder::ClientBuilder;
use builder::Settings;
use pool::Pools;
use redirect::Chain;
use target::Target;
pub(super) use wire::carrier_of;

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
/// It takes at most 30 s to connect, and finds a server that has vanished within about three minutes. A live server may
/// take as long as it likes. A [`timeout`](crate::timeout) round the calls covers the lookup, the connection, the
/// handshake, the redirects and both bodies.
///
/// It is also a tower `Service`, so tonic's clients can use it.
///
/// # Schedulers
///
/// Each run has its own connections, which keep no run going and close when it ends. So read a body before its run ends.
/// Calls from plain threads are served by one scheduler on a thread that the first of them starts.
///
/// # Redirects
///
/// A 301, 302 or 303 turns a POST into a GET with no body, and a 303 does so for all but HEAD. Any other redirect sends the
/// body again, and is returned unfollowed if that was neither in memory nor a file. The response has the last `Uri` as an extension.
///
/// Another origin gets no login, and of the request's headers only `User-Agent`, `Range`, `If-Range`, and those that
/// say what is accepted or describe the body. A cookie that a redirect sets lasts for the rest of that chain. It obeys its
/// attributes, and goes to no other port.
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

    /// Sends a HEAD, as [`Client::get`] sends a GET.
    #[track_caller]
    pub fn head(&self, url: &str) -> io::Result<Response<Body>> {
        self.send(Client::request(Method::HEAD, url)?)
    }

    /// Sends a DELETE, as [`Client::get`] sends a GET.
    #[track_caller]
    pub fn delete(&self, url: &str) -> io::Result<Response<Body>> {
        self.send(Client::request(Method::DELETE, url)?)
    }

    /// Sends a POST with `body`, to a `url` as [`Client::get`] takes it.
    #[track_caller]
    pub fn post(&self, url: &str, body: impl Into<Body>) -> io::Result<Response<Body>> {
        self.send(Client::request(Method::POST, url)?.map(|_| body))
    }

    /// Sends a PUT, as [`Client::post`] sends a POST.
    #[track_caller]
    pub fn put(&self, url: &str, body: impl Into<Body>) -> io::Result<Response<Body>> {
        self.send(Client::request(Method::PUT, url)?.map(|_| body))
    }

    /// Sends a PATCH, as [`Client::post`] sends a POST.
    #[track_caller]
    pub fn patch(&self, url: &str, body: impl Into<Body>) -> io::Result<Response<Body>> {
        self.send(Client::request(Method::PATCH, url)?.map(|_| body))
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
    /// # Uploads
    ///
    /// A status of 300 or more stops an upload that is still going. After an earlier success the upload is finished
    /// first, and its failure is the error. But the rest of the upload may depend on the caller: the response may be long, or
    /// it may have more to come while the body is a stream. Then this returns at once. Reading the response to its end waits
    /// for the upload, and dropping the response stops it.
    ///
    /// A plain thread runs the body's reader itself until this returns, so another thread must feed that reader.
    ///
    /// With `Expect: 100-continue`, the body waits for the server's word, or for a second.
    ///
    /// # Retries
    ///
    /// A request is sent again if the server cannot have acted on it, or if it is idempotent and a kept connection has
    /// died. That happens once for each cause. Its body must be in memory, a file, or still unread.
    ///
    /// # Errors
    ///
    /// The error holds an [`Error`](super::Error), which says what step failed. After
    /// [cancellation](crate#cancellation) the server may or may not have acted, and nobody gets its late reply.
    #[track_caller]
    pub fn send(&self, request: Request<impl Into<Body>>) -> io::Result<Response<Body>> {
        let mut request = request.map(Into::into);
        if in_task() {
            return on_behalf_of_caller(|| self.follow(request));
        }
        let (client, runtime) = (self.clone(), runtime_for_threads()?);
        let pump = keep_off_shared_thread(request.body_mut());
        let response = runtime.spawn(move || client.follow(request))?;
        match pump {
            Some(pump) => pump.run_until(response.into_future())??,
            None => response.join()?,
        }
    }

    fn follow(&self, request: Request<Body>) -> io::Result<Response<Body>> {
        let (mut head, mut body) = request.into_parts();
        let settings = &self.0.settings;
        for (name, value) in &settings.headers {
            head.headers.entry(name).or_insert_with(|| value.clone());
        }
        Purpose::of(&body).0.describe(&mut head.headers);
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

/// A reader or a writer may block its thread, so it must not run on the one that all plain threads share. A writer gets a thread,
/// and the caller must run a reader's pump.
fn keep_off_shared_thread(body: &mut Body) -> Option<Pump> {
    if let (Purpose::Written(pipe), _) = Purpose::of(body) {
        pipe.begin();
    }
    body.copy().is_none().then(|| body.take_pump())?
}

/// The scheduler that serves all plain threads.
pub(super) fn runtime_for_threads() -> io::Result<Handle> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    Ok(RUNTIME.try_get(|| Builder::new().start(1))?.handle())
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
