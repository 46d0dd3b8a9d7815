//! The HTTP client and server: against each other, and each against a peer that follows a script.

mod bodies;
mod client;
mod http2;
mod limits;
mod pooling;
mod redirects;
mod server;
mod services;
mod tls;
mod upgrades;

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
        let mut stream = TcpStream::connect(self.address)?;
        stream.set_nodelay(true)?;
        stream.write_all(text.replace('\n', "\r\n").as_bytes()).map(|()| stream)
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
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (site, heads) =
        (Site { address: listener.local_addr()?, stop: Latch::new() }, RefCell::new(Vec::new()));
    let converse = |number: usize, stream: TcpStream| {
        let mut stream = BufReader::new(stream);
        while let head = read_head(&mut stream)
            && !head.is_empty()
        {
            let reply = replies[heads.borrow().len()];
            heads.borrow_mut().push(format!("{number} {head}"));
            let _ = stream
                .get_mut()
                .write_all(reply.trim_end_matches('.').replace('\n', "\r\n").as_bytes());
            if reply.ends_with('.') {
                break;
            }
        }
    };
    scope(|scope| {
        let (listener, converse) = (&listener, &converse);
        scope.spawn(move || {
            for (number, stream) in listener.incoming().map_while(Result::ok).enumerate() {
                scope.spawn(move || converse(number, stream));
            }
        });
        let outcome = test(&site);
        scope.cancel();
        outcome
    })?;
    Ok(heads.take())
}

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
