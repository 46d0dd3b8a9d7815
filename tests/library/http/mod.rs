//! The HTTP client and server: against each other, and each against a peer that follows a script.

mod batches;
mod bodies;
mod client;
mod exchanges;
mod finished;
mod frames;
mod http2_clients;
mod http2_servers;
mod leaving;
mod limits;
mod nginx;
mod pooling;
mod redirects;
mod retries;
mod server;
mod services;
mod tls;
mod upgrades;
mod uploads;
mod web_calls;
mod websockets;
mod written;

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use turnwise::http::{Body, Client, ClientBuilder, Error, Request, Response, Server, Step};
use turnwise::net::{self, TcpListener, TcpStream};
use turnwise::sync::shared::Latch;
use turnwise::{Builder, scope, timeout};

use crate::support::*;

/// The limit only turns a hang into a failure.
#[track_caller]
fn in_run(test: impl FnOnce() -> io::Result<()>) {
    turnwise::run(|| timeout(300 * SECOND, test)).unwrap();
}

#[track_caller]
fn in_virtual_run(test: impl FnOnce() -> io::Result<()>) {
    Builder::new().virtual_time().run(test).unwrap().unwrap();
}

fn builder() -> ClientBuilder {
    Client::builder().no_proxy()
}

/// One for each version.
fn clients() -> [Client; 2] {
    [builder().build(), builder().only_http2().build()]
}

struct Site {
    address: SocketAddr,
    stop: Latch,
}

impl Site {
    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// A new connection, on which `text` has been sent with each line end as CRLF.
    fn say(&self, text: &str) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        say(&stream, text).map(|()| stream)
    }
}

/// Runs `test` beside the server that `serve` starts, and then stops that.
fn beside<T>(
    serve: impl FnOnce(net::Server) -> io::Result<()>,
    test: impl FnOnce(&Site) -> io::Result<T>,
) -> io::Result<T> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let site = Site { address: listener.local_addr()?, stop: Latch::new() };
    scope(|scope| {
        let server = scope.spawn(|| serve(net::Server::new(listener).stop_on(site.stop.clone())));
        let outcome = test(&site);
        site.stop.set();
        server.join()?.and(outcome)
    })
}

fn with_handler<T>(
    handler: impl Fn(Request<Body>) -> io::Result<Response<Body>> + Sync,
    test: impl FnOnce(&Site) -> io::Result<T>,
) -> io::Result<T> {
    beside(|server| Server::new(server).serve(handler), test)
}

fn ok(body: impl Into<Body>) -> io::Result<Response<Body>> {
    Ok(Response::new(body.into()))
}

fn text(response: io::Result<Response<Body>>) -> io::Result<String> {
    io::read_to_string(response?.into_body())
}

fn post(url: &str, body: impl Into<Body>) -> Request<Body> {
    Request::post(url).body(body.into()).unwrap()
}

fn peer_of<B>(request: &Request<B>) -> String {
    request.extensions().get::<SocketAddr>().unwrap().to_string()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: io::Result<T>, step: Step, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(Error::inside(&error).map(Error::step), Some(step), "{error}");
    assert_has(error, words);
}

/// The lines up to an empty one, joined by `|`.
fn read_head(stream: &mut impl BufRead) -> String {
    Vec::from_iter(stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()))
        .join("|")
}

/// A server that answers the heads of requests with `replies`, in order, and returns them after the number of their
/// connection. A reply is sent with CRLF, and one that ends in `.` closes the connection instead of that.
fn scripted(
    replies: &[&str],
    test: impl FnOnce(&Site) -> io::Result<()>,
) -> io::Result<Vec<String>> {
    let heads = RefCell::new(Vec::new());
    let converse = |number: usize, stream: TcpStream| {
        let mut stream = BufReader::new(stream);
        while let head = read_head(&mut stream)
            && !head.is_empty()
        {
            let reply = replies[heads.borrow().len()];
            heads.borrow_mut().push(format!("{number} {head}"));
            let _ = say(stream.get_ref(), reply.trim_end_matches('.'));
            if reply.ends_with('.') {
                break;
            }
        }
        Ok(())
    };
    with_raw_server(converse, test)?;
    Ok(heads.take())
}

/// Runs `test` beside a server that has `talk` deal with each connection, given its number.
fn with_raw_server<T>(
    talk: impl Fn(usize, TcpStream) -> io::Result<()>,
    test: impl FnOnce(&Site) -> io::Result<T>,
) -> io::Result<T> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let site = Site { address: listener.local_addr()?, stop: Latch::new() };
    scope(|scope| {
        let (listener, talk) = (&listener, &talk);
        scope.spawn(move || {
            for (number, stream) in listener.incoming().map_while(Result::ok).enumerate() {
                scope.spawn(move || stream.set_nodelay(true).and_then(|()| talk(number, stream)));
            }
        });
        let outcome = test(&site);
        scope.cancel();
        outcome
    })
}

/// Sends `text` with each line end as CRLF.
fn say(mut stream: &TcpStream, text: &str) -> io::Result<()> {
    stream.write_all(text.replace('\n', "\r\n").as_bytes())
}

/// Waits until the caller is cancelled.
fn hang() -> io::Result<()> {
    Latch::new().wait()
}

fn reset(stream: TcpStream) -> io::Result<()> {
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))
}

fn tasks() -> usize {
    turnwise::inspect::dump().tasks.len()
}

/// A file of so many bytes of noise, and those.
fn file_of(length: usize) -> io::Result<(turnwise::fs::File, Vec<u8>)> {
    let (mut file, bytes) = (tempfile::tempfile()?, noise(7, length));
    file.write_all(&bytes)?;
    io::Seek::rewind(&mut file)?;
    Ok((turnwise::fs::File::from_std(file), bytes))
}

fn credentials() -> (rustls::ServerConfig, rustls::RootCertStore) {
    let ((config, certificate), mut roots) =
        (crate::certificates::server(), rustls::RootCertStore::empty());
    roots.add(certificate.der().clone()).unwrap();
    (config, roots)
}

/// How late a server may learn of a reset. Under Wine 8 it looks like a half-close.
const RESET_DELAY: Duration = if cfg!(windows) { SECOND } else { Duration::ZERO };

const FINE: &str = "HTTP/1.1 200 OK\nContent-Length: 4\n\nfine";

/// The numbers of the connections that `heads` came on.
fn connections(heads: &[String]) -> String {
    heads.iter().map(|head| &head[..1]).collect()
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Reads zeros for ever, counts them, and sets its latch when it is dropped.
struct Endless(Arc<AtomicU64>, Latch);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.fetch_add(buffer.len() as u64, Relaxed);
        Ok(buffer.len())
    }
}

impl Drop for Endless {
    fn drop(&mut self) {
        self.1.set();
    }
}
