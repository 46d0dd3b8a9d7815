//! The route to one origin, and making a connection along it. This is plain blocking code, in the task that wants the
//! connection.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use super::builder::{Settings, Versions};
use super::proxy::{Kind, Proxy};
use super::target::Origin;
use super::tunnel;
use crate::future::Io;
use crate::http::error::Step;
use crate::http::stream::{Stream, Transport};
use crate::net::{TcpStream, keep_alive, lookup_host};
use crate::scheduler::now;
use crate::time::timeout_at;
#[cfg(feature = "tls")]
use crate::tls::TlsStream;

/// Requests with the same destination can use the same connections.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Destination {
    pub origin: Origin,
    pub versions: Versions,
    /// A proxy that takes whole requests would drop the upgrade (RFC 6455, section 4.1).
    pub is_for_websocket: bool,
}

impl Destination {
    pub fn may_speak_http2(&self) -> bool {
        self.versions == Versions::Http2
            || self.versions == Versions::Either && self.origin.is_https
    }
}

pub(super) struct Route {
    pub settings: Arc<Settings>,
    pub destination: Arc<Destination>,
    pub proxy: Option<Proxy>,
}

pub(super) struct Opened {
    pub stream: Box<dyn Stream>,
    pub is_http2: bool,
}

impl Route {
    /// The proxy, if it takes whole requests. Most proxies refuse a tunnel for plain HTTP.
    pub fn forwarder(&self) -> Option<&Proxy> {
        let Destination { origin, versions, is_for_websocket } = &*self.destination;
        let needs_tunnel = origin.is_https || *versions == Versions::Http2 || *is_for_websocket;
        self.proxy.as_ref().filter(|proxy| proxy.kind == Kind::Http && !needs_tunnel)
    }

    pub fn open(&self, deadline: Instant) -> io::Result<Opened> {
        Attempt { route: self, deadline }.open()
    }
}

struct Attempt<'a> {
    route: &'a Route,
    deadline: Instant,
}

impl Attempt<'_> {
    fn open(&self) -> io::Result<Opened> {
        let (origin, proxy) = (&self.route.destination.origin, &self.route.proxy);
        let Some(proxy) = proxy else { return self.meet_server(self.connect(origin, "")?) };
        let stream = self.connect(&proxy.origin, "the proxy ")?;
        let (Kind::Socks4 { takes_names } | Kind::Socks5 { takes_names }) = proxy.kind else {
            return match proxy.origin.is_https {
                true => {
                    self.pass(self.shake_hands(stream, &proxy.origin, Versions::Http1)?.0, proxy)
                }
                false => self.pass(stream, proxy),
            };
        };
        let address = match takes_names {
            true => origin.to_string(),
            // Prefer IPv4: SOCKS4 knows nothing else, and more proxies can reach it.
            false => self
                .look_up(origin, "")?
                .iter()
                .min_by_key(|it| it.is_ipv6())
                .map(SocketAddr::to_string)
                .unwrap_or_default(),
        };
        self.meet_server(self.ask(proxy, || tunnel::by_socks(stream, proxy, &address))?)
    }

    fn look_up(&self, origin: &Origin, role: &str) -> io::Result<Vec<SocketAddr>> {
        let what = format_args!("cannot look up {role}{}", origin.host);
        self.step(Step::Lookup, what, || Ok(lookup_host((origin.name(), origin.port))?.collect()))
    }

    fn connect(&self, origin: &Origin, role: &str) -> io::Result<TcpStream> {
        let addresses = self.look_up(origin, role)?;
        self.step(Step::Connect, format_args!("cannot connect to {role}{origin}"), || {
            let stream = TcpStream::connect(&addresses[..])?;
            keep_alive::enable(&stream, self.route.settings.keep_alive);
            stream.set_nodelay(true).map(|()| stream)
        })
    }

    /// Goes on from a connection to an HTTP proxy, through a tunnel unless the proxy takes whole requests.
    fn pass(&self, stream: impl Transport, proxy: &Proxy) -> io::Result<Opened> {
        if self.route.forwarder().is_some() {
            return self.meet_server(stream);
        }
        let address = self.route.destination.origin.to_string();
        self.meet_server(self.ask(proxy, || tunnel::by_connect(stream, proxy, &address))?)
    }

    fn ask<S>(&self, proxy: &Proxy, tunnel: impl FnOnce() -> io::Result<S>) -> io::Result<S> {
        let what = format_args!(
            "the proxy {} gave no tunnel to {}",
            proxy.origin, self.route.destination.origin
        );
        self.step(Step::Proxy, what, tunnel)
    }

    fn meet_server(&self, stream: impl Transport) -> io::Result<Opened> {
        let Destination { origin, versions, .. } = &*self.route.destination;
        let only_http2 = *versions == Versions::Http2;
        if !origin.is_https {
            return Ok(Opened { stream: Box::new(Io::new(stream)), is_http2: only_http2 });
        }
        let (stream, is_http2) = self.shake_hands(stream, origin, *versions)?;
        Ok(Opened { stream: Box::new(Io::new(stream)), is_http2: is_http2 || only_http2 })
    }

    /// Makes the TLS handshake, and also returns whether HTTP/2 was agreed.
    #[cfg(feature = "tls")]
    fn shake_hands<S: Transport>(
        &self,
        stream: S,
        origin: &Origin,
        versions: Versions,
    ) -> io::Result<(TlsStream<S>, bool)> {
        self.step(Step::Handshake, format_args!("no TLS with {origin}"), || {
            let stream = TlsStream::connect(
                self.route.settings.trust.config(versions)?,
                origin.name(),
                stream,
            )?;
            let is_http2 = stream.alpn_protocol() == Some(crate::http::alpn::HTTP2);
            Ok((stream, is_http2))
        })
    }

    #[cfg(not(feature = "tls"))]
    fn shake_hands<S>(&self, _: S, origin: &Origin, _: Versions) -> io::Result<(S, bool)> {
        let cause = io::Error::new(ErrorKind::Unsupported, "it needs turnwise's feature `https`");
        Err(Step::Handshake.failed(format_args!("no TLS with {origin}"), cause))
    }

    fn step<T>(
        &self,
        step: Step,
        what: impl Display,
        work: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let (deadline, limit) = (self.deadline, self.route.settings.connect_timeout);
        timeout_at(deadline, work).map_err(|cause| match cause.kind() {
            ErrorKind::TimedOut if now() >= deadline => {
                let cause = format!("timed out: no connection in {limit:?}");
                step.failed(what, io::Error::new(ErrorKind::TimedOut, cause))
            }
            _ => step.failed(what, cause),
        })
    }
}
