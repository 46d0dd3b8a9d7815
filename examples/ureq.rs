//! An unmodified ureq on turnwise's sockets: the pattern for any library that lets you supply its transport.
//!
//! `cargo run --example ureq -- URL...` fetches all the URLs at once, and prints the size of each.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use turnwise::net::TcpStream;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, RustlsConnector, Transport,
};
use ureq::{Agent, Error};

fn main() -> io::Result<()> {
    let config = Agent::config_builder().proxy(None).build();
    let agent = Agent::with_parts(config, Tcp.chain(RustlsConnector::default()), NoLookup);
    let size_of = |url: String| {
        turnwise::timeout(Duration::from_secs(30), || {
            let body = agent.get(&url).call().map_err(Error::into_io)?.into_body();
            io::copy(&mut body.into_reader(), &mut io::sink()).map(|size| format!("{size} {url}"))
        })
    };
    let lines = turnwise::run(|| turnwise::try_map(std::env::args().skip(1), 16, size_of))?;
    lines.iter().try_for_each(|line| writeln!(io::stdout(), "{line}"))
}

/// ureq's own lookup would block the thread. Ours is left to `connect`.
#[derive(Debug)]
struct NoLookup;

impl Resolver for NoLookup {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, Error> {
        Ok(self.empty())
    }
}

#[derive(Debug)]
struct Tcp;

impl Connector for Tcp {
    type Out = Socket;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Socket>, Error> {
        let (uri, config) = (details.uri, details.config);
        let address = uri.scheme().zip(uri.authority());
        let address =
            address.and_then(|(scheme, host)| DefaultResolver::host_and_port(scheme, host));
        let stream = TcpStream::connect(address.ok_or(Error::HostNotFound)?)?;
        stream.set_nodelay(true)?;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Socket { stream, buffers }))
    }
}

/// It ignores ureq's timeouts, since one `turnwise::timeout` covers every call.
#[derive(Debug)]
struct Socket {
    stream: TcpStream,
    buffers: LazyBuffers,
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), Error> {
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, Error> {
        let count = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    /// ureq holds a std mutex here, so this must not switch tasks.
    fn is_open(&mut self) -> bool {
        self.stream.try_peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}
