//! A server that answers each request as its script says, and remembers what it was asked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub struct Request {
    /// Counts from 0, over all connections.
    pub number: usize,
    pub connection: usize,
    pub path: String,
    pub at: Instant,
    lines: Vec<String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.lines.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }
}

pub struct Reply {
    pub bytes: Vec<u8>,
    pub then: Then,
}

pub enum Then {
    Continue,
    Close,
    Reset,
    /// Stays silent until the client leaves.
    Hang,
    /// Passes all further bytes to and from this address.
    Tunnel(SocketAddr),
}

/// `head` is the status and any header lines.
pub fn reply(head: &str, body: impl AsRef<[u8]>) -> Reply {
    raw(&format!("{head}\nContent-Length: {}", body.as_ref().len()), body)
}

/// A reply without a Content-Length.
pub fn raw(head: &str, body: impl AsRef<[u8]>) -> Reply {
    let head = format!("HTTP/1.1 {head}\n\n").replace('\n', "\r\n");
    Reply { bytes: [head.as_bytes(), body.as_ref()].concat(), then: Then::Continue }
}

/// What a correct server of ranges would answer.
pub fn file(request: &Request, tag: &str, content: &[u8]) -> Reply {
    let range =
        request.header("range").filter(|_| request.header("if-range").is_none_or(|it| it == tag));
    let Some((first, last)) = range.and_then(|range| range["bytes=".len()..].split_once('-'))
    else {
        return reply(&format!("200 OK\nETag: {tag}"), content);
    };
    match first.parse().unwrap() {
        start if start >= content.len() => reply("416 Range Not Satisfiable", ""),
        start => part(
            tag,
            content,
            start,
            last.parse().map_or(content.len(), |last: usize| content.len().min(last + 1)),
        ),
    }
}

pub fn part(tag: &str, content: &[u8], start: usize, end: usize) -> Reply {
    let range = format!("Content-Range: bytes {start}-{}/{}", end - 1, content.len());
    reply(&format!("206 Partial Content\nETag: {tag}\n{range}"), &content[start..end])
}

impl Reply {
    /// Leaves out the last `missing` bytes.
    pub fn short(mut self, missing: usize, then: Then) -> Reply {
        self.bytes.truncate(self.bytes.len() - missing);
        Reply { then, ..self }
    }

    pub fn then(self, then: Then) -> Reply {
        Reply { then, ..self }
    }
}

type Script = dyn Fn(&Request) -> Reply + Send + Sync;

pub struct Server {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn new(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
        Server::start(None, Arc::new(script))
    }

    /// It never sends TLS's closing alert.
    pub fn with_tls(
        config: ServerConfig,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Server {
        Server::start(Some(Arc::new(config)), Arc::new(script))
    }

    /// Every file holds its own path.
    pub fn of_paths() -> Server {
        Server::new(|request| reply("200 OK", &request.path))
    }

    fn start(tls: Option<Arc<ServerConfig>>, script: Arc<Script>) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = server.requests.clone();
        thread::spawn(move || {
            for (connection, socket) in listener.incoming().flatten().enumerate() {
                let (tls, script, requests) = (tls.clone(), script.clone(), requests.clone());
                let answer = move |lines: Vec<String>| {
                    let (path, at) = (lines[0].split(' ').nth(1).unwrap().into(), Instant::now());
                    let mut requests = requests.lock().unwrap();
                    let request = Request { number: requests.len(), connection, path, at, lines };
                    requests.push(request.clone());
                    drop(requests);
                    script(&request)
                };
                thread::spawn(move || match tls.map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(tls) => serve(StreamOwned::new(tls, &socket), &socket, answer),
                    None => serve(&socket, &socket, answer),
                });
            }
        });
        server
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// One header of every request so far, with `-` where it is missing.
    pub fn seen(&self, header: &str) -> String {
        Vec::from_iter(self.requests().iter().map(|request| request.header(header).unwrap_or("-")))
            .join(" ")
    }
}

fn serve(
    stream: impl Read + Write,
    socket: &TcpStream,
    answer: impl Fn(Vec<String>) -> Reply,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let lines =
            stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let lines = Vec::from_iter(lines);
        if lines.is_empty() {
            return Ok(());
        }
        let reply = answer(lines);
        stream.get_mut().write_all(&reply.bytes)?;
        match reply.then {
            Then::Continue => {}
            Then::Close => return Ok(()),
            Then::Reset => return socket2::SockRef::from(socket).set_linger(Some(Duration::ZERO)),
            Then::Hang => return io::copy(&mut stream, &mut io::sink()).map(drop),
            Then::Tunnel(address) => {
                let mut far = TcpStream::connect(address)?;
                let (mut from, mut to) = (far.try_clone()?, socket.try_clone()?);
                thread::spawn(move || io::copy(&mut from, &mut to));
                return io::copy(&mut stream, &mut far).map(drop);
            }
        }
    }
}
