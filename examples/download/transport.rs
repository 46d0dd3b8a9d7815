//! Puts ureq on turnwise's sockets. From here up, its blocking calls park only their task.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use turnwise::net::TcpStream;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    RustlsConnector, Transport,
};
use ureq::{Agent, Error};

pub fn agent(config: Config, connect_timeout: Duration, tcp: Tcp) -> Agent {
    let layers = ConnectProxyConnector::default().chain(tcp).chain(RustlsConnector::default());
    Agent::with_parts(config, Outermost { layers, connect_timeout }, NoLookup)
}

/// ureq would look a name up for every request, even on an open connection. Ours is left to `connect`.
#[derive(Debug)]
struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
pub struct Tcp {
    pub stall_timeout: Duration,
    /// The `host:port` of a proxy that takes whole URLs. ureq itself knows only CONNECT, which most
    /// proxies refuse for plain HTTP.
    pub forwarder: Option<String>,
    /// Whether every connection goes to a proxy, of either kind.
    pub is_proxied: bool,
}

impl<Tunnel: Transport> Connector<Tunnel> for Tcp {
    type Out = Either<Tunnel, Socket>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        tunnel: Option<Tunnel>,
    ) -> Result<Option<Self::Out>, Error> {
        if let Some(tunnel) = tunnel {
            return Ok(Some(Either::A(tunnel)));
        }
        let (scheme, authority) = details.uri.scheme().zip(details.uri.authority()).unzip();
        let server = scheme.zip(authority).and_then(|(s, a)| DefaultResolver::host_and_port(s, a));
        let peer = self.forwarder.as_ref().or(server.as_ref()).ok_or(Error::HostNotFound)?;
        let role = if self.is_proxied { "the proxy " } else { "" };
        let stream =
            TcpStream::connect(peer).map_err(|error| match turnwise::is_cancelled(&error) {
                true => error,
                false => {
                    io::Error::new(error.kind(), format!("cannot connect to {role}{peer}: {error}"))
                }
            })?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(self.stall_timeout))?;
        stream.set_write_timeout(Some(self.stall_timeout))?;
        let config = details.config;
        Ok(Some(Either::B(Socket {
            stream,
            buffers: LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size()),
            origin: self.forwarder.as_ref().and(authority).map(|host| format!("http://{host}")),
            stall_timeout: self.stall_timeout,
            has_just_read: false,
        })))
    }
}

#[derive(Debug)]
pub struct Socket {
    stream: TcpStream,
    buffers: LazyBuffers,
    /// What a forwarder needs in front of each path.
    origin: Option<String>,
    stall_timeout: Duration,
    has_just_read: bool,
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        let output = &self.buffers.output()[..amount];
        let sent = match self.origin.as_ref().zip(output.strip_prefix(b"GET ")) {
            Some((origin, rest)) => {
                self.stream.write_all(&[b"GET ", origin.as_bytes(), rest].concat())
            }
            None => self.stream.write_all(output),
        };
        sent.map_err(|error| name_timeout(error, "stalled for", self.stall_timeout))
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        let count = self.stream.read(self.buffers.input_append_buf());
        let count =
            count.map_err(|error| name_timeout(error, "stalled for", self.stall_timeout))?;
        self.buffers.input_appended(count);
        self.has_just_read = count > 0;
        Ok(count > 0)
    }

    /// ureq holds a std mutex here, so this must not switch tasks. It asks both as a connection
    /// enters its pool and as it leaves, and only the second time is worth a system call.
    fn is_open(&mut self) -> bool {
        std::mem::take(&mut self.has_just_read)
            || self
                .stream
                .try_peek(&mut [0])
                .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

fn name_timeout(error: io::Error, what: &str, limit: Duration) -> Error {
    Error::Io(match error.kind() == ErrorKind::TimedOut && error.get_ref().is_none() {
        true => io::Error::new(ErrorKind::TimedOut, format!("timed out: {what} {limit:?}")),
        false => error,
    })
}

/// One deadline for the lookup, the connection, a tunnel and the TLS handshake.
#[derive(Debug)]
struct Outermost<C> {
    layers: C,
    connect_timeout: Duration,
}

impl<C: Connector> Connector for Outermost<C> {
    type Out = Strict<C::Out>;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Self::Out>, Error> {
        match turnwise::timeout(self.connect_timeout, || self.layers.connect(details, None)) {
            Err(Error::Io(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                let cause = "the connection closed during the handshake for TLS";
                Err(io::Error::new(ErrorKind::ConnectionAborted, cause).into())
            }
            Err(Error::Io(error)) => {
                Err(name_timeout(error, "no connection in", self.connect_timeout))
            }
            result => Ok(result?.map(Strict)),
        }
    }
}

/// ureq takes a reset, or TLS that stops short, for the proper end of a body that has no length. This
/// hands it those errors in a form that it passes on.
#[derive(Debug)]
struct Strict<T>(T);

impl<T: Transport> Transport for Strict<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.0.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.0.transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.0.await_input(timeout).map_err(|error| match error {
            Error::Io(error) => Error::Other(Box::new(error)),
            error => error,
        })
    }

    fn is_open(&mut self) -> bool {
        self.0.is_open()
    }

    fn is_tls(&self) -> bool {
        self.0.is_tls()
    }
}
