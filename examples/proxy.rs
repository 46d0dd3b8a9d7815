//! A TCP relay: `proxy ADDRESS UPSTREAM [MAX_CONNECTIONS] [IDLE_SECONDS]`.
//!
//! Ctrl-C or SIGTERM closes the listener, and gives open connections five seconds.

use std::time::Duration;
use std::{env, error::Error, io};

use turnwise::io::copy_bidirectional;
use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::{signal, timeout};

fn main() -> Result<(), Box<dyn Error>> {
    let argument = |index| env::args().nth(index);
    let usage = "usage: proxy ADDRESS UPSTREAM [MAX_CONNECTIONS] [IDLE_SECONDS]";
    let (address, upstream) = argument(1).zip(argument(2)).ok_or(usage)?;
    // Each takes two descriptors, and the usual limit is 1,024.
    let max_connections = argument(3).map_or(Ok(500), |text| text.parse())?;
    let idle = Duration::try_from_secs_f64(argument(4).map_or(Ok(60.0), |text| text.parse())?)?;

    let (listener, stop) = (TcpListener::bind(address)?, signal::shutdown()?);
    println!("listening on {}", listener.local_addr()?);
    let server = Server::new(listener).max_connections(max_connections).stop_on(stop);
    Ok(server.serve(|client| relay(&client, &upstream, idle))?)
}

fn relay(client: &TcpStream, upstream: &str, idle: Duration) -> io::Result<()> {
    // The server keeps quiet about the kinds of error that a client causes, and this is none of them.
    let server = timeout(idle, || TcpStream::connect(upstream)).map_err(|error: io::Error| {
        io::Error::other(format!("cannot reach {upstream}: {error}"))
    })?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    copy_bidirectional(client, &server, Some(idle)).map(drop)
}
