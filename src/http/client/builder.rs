//! A client's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};

use super::pool::Pools;
use super::proxy::Proxies;
use super::{Client, Shared};
use crate::net::keep_alive;

/// The settings of a [`Client`].
///
/// ```
/// use std::time::Duration;
/// use turnwise::http::{Client, header};
///
/// let client = Client::builder()
///     .header(header::USER_AGENT, header::HeaderValue::from_static("crawler/1.0"))
///     .connect_timeout(Duration::from_secs(5))
///     .build();
/// ```
#[must_use]
pub struct ClientBuilder(Settings);

pub(super) struct Settings {
    pub headers: HeaderMap,
    pub max_redirects: usize,
    pub connect_timeout: Duration,
    pub keep_alive: Option<Duration>,
    pub response_timeout: Option<Duration>,
    pub idle_timeout: Duration,
    pub max_idle: usize,
    pub versions: Versions,
    pub proxies: Proxies,
    #[cfg(feature = "tls")]
    pub trust: super::trust::Trust,
}

/// What a connection may speak.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Versions {
    /// HTTP/2 if TLS agrees on it.
    Either,
    Http1,
    Http2,
}

impl ClientBuilder {
    pub(super) fn new() -> ClientBuilder {
        let headers = [
            (header::USER_AGENT, concat!("turnwise/", env!("CARGO_PKG_VERSION"))),
            (header::ACCEPT, "*/*"),
        ];
        ClientBuilder(Settings {
            headers: headers
                .into_iter()
                .map(|(name, it)| (name, HeaderValue::from_static(it)))
                .collect(),
            max_redirects: 10,
            connect_timeout: Duration::from_secs(30),
            keep_alive: Some(keep_alive::DEFAULT),
            response_timeout: None,
            idle_timeout: Duration::from_secs(60),
            max_idle: 256,
            versions: Versions::Either,
            proxies: Proxies::from_environment(),
            #[cfg(feature = "tls")]
            trust: Default::default(),
        })
    }

    /// Adds a header to each request that lacks it. `User-Agent` and `Accept` have defaults.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> ClientBuilder {
        self.0.headers.insert(name, value);
        self
    }

    /// Follows up to this many redirects, and fails on one more. The default is 10. With 0, a redirect is returned like
    /// any response.
    pub fn max_redirects(self, max_redirects: usize) -> ClientBuilder {
        ClientBuilder(Settings { max_redirects, ..self.0 })
    }

    /// Bounds the making of each connection: its lookup, its tunnel and its handshake too. The default is 30 s, and
    /// `Duration::MAX` lifts it.
    pub fn connect_timeout(self, limit: Duration) -> ClientBuilder {
        ClientBuilder(Settings { connect_timeout: limit, ..self.0 })
    }

    /// As [`net::Server::tcp_keep_alive`](crate::net::Server::tcp_keep_alive), for a server that has vanished.
    pub fn tcp_keep_alive(self, limit: Option<Duration>) -> ClientBuilder {
        ClientBuilder(Settings { keep_alive: limit, ..self.0 })
    }

    /// Bounds the time from having a connection to having the head of a response. That includes sending the request's body,
    /// though it cannot interrupt a reader that blocks a plain thread.
    pub fn response_timeout(self, limit: Duration) -> ClientBuilder {
        ClientBuilder(Settings { response_timeout: Some(limit), ..self.0 })
    }

    /// Closes a connection that has been idle for this long. The default is 60 s.
    pub fn idle_timeout(self, idle_timeout: Duration) -> ClientBuilder {
        ClientBuilder(Settings { idle_timeout, ..self.0 })
    }

    /// Keeps up to this many idle connections in each run, over all hosts. The default is 256. Those that have been idle
    /// the longest go first.
    pub fn max_idle_connections(self, max_idle: usize) -> ClientBuilder {
        ClientBuilder(Settings { max_idle, ..self.0 })
    }

    /// Never speaks HTTP/2.
    pub fn only_http1(self) -> ClientBuilder {
        ClientBuilder(Settings { versions: Versions::Http1, ..self.0 })
    }

    /// Speaks HTTP/2 to every server, even without TLS.
    pub fn only_http2(self) -> ClientBuilder {
        ClientBuilder(Settings { versions: Versions::Http2, ..self.0 })
    }

    /// Sends every request through the proxy at `url`, which may hold a login. If `url` is bad, each request says so.
    ///
    /// Its scheme is `http`, which may be left out, `https`, `socks4`, `socks4a`, `socks5` or `socks5h`. With
    /// `socks4a` and `socks5h`, it is the proxy that looks names up. The default port is 1080, or 443 for `https`.
    ///
    /// Otherwise the proxy comes from `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`, in lower or upper case,
    /// as they were when the builder was made.
    pub fn proxy(self, url: &str) -> ClientBuilder {
        ClientBuilder(Settings { proxies: Proxies::one_for_all(url), ..self.0 })
    }

    /// Uses no proxy, whatever the environment says.
    pub fn no_proxy(self) -> ClientBuilder {
        ClientBuilder(Settings { proxies: Proxies::default(), ..self.0 })
    }

    /// Uses `config` for TLS, with ALPN set by the client. It needs the feature `tls` or `https`.
    ///
    /// With `https`, the default trusts the system's roots, or those of `SSL_CERT_FILE` and `SSL_CERT_DIR`. They are loaded
    /// when a handshake first needs them.
    #[cfg(feature = "tls")]
    pub fn tls(self, config: impl Into<Arc<rustls::ClientConfig>>) -> ClientBuilder {
        ClientBuilder(Settings { trust: super::trust::Trust::Given(config.into()), ..self.0 })
    }

    /// Trusts `roots` instead of the system's. It needs the feature `https`.
    #[cfg(feature = "https")]
    pub fn roots(self, roots: rustls::RootCertStore) -> ClientBuilder {
        self.tls(super::trust::trusting(roots.into()))
    }

    /// Makes the client. It opens nothing yet.
    pub fn build(self) -> Client {
        Client(Arc::new(Shared { settings: Arc::new(self.0), pools: Pools::default() }))
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").finish_non_exhaustive()
    }
}
