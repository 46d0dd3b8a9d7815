//! The one client of every server. It sends a request on each connection, and then reads each reply.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use turnwise::tls::rustls::{ClientConnection, StreamOwned};

use crate::certificate::{NAME, client_config};
use crate::rows::Style;
use crate::workload::{LAST_RESPONSE, RESPONSE};
use crate::{http2_client, order};

const GET: &str = "GET / HTTP/1.1\r\nHost: localhost\r\n";
const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";

pub struct Client {
    port: u16,
    connections: usize,
    keep_alive: bool,
    style: Style,
    /// How many batches it has made.
    batches: u32,
    request: Vec<u8>,
    /// Every reply ends so. Before that, a real HTTP server has a head, of one length each time.
    ending: Vec<u8>,
    has_head: bool,
    /// A buffer of a reply's length, once that is known.
    reply: Vec<u8>,
    open: Vec<Box<dyn Stream>>,
}

trait Stream: Read + Write {}

impl<S: Read + Write> Stream for S {}

fn post(body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// A request, and how its reply ends.
fn exchange(style: Style, keep_alive: bool) -> (Vec<u8>, Vec<u8>) {
    let get = format!("{GET}\r\n").into_bytes();
    match style {
        Style::Plain | Style::Futures | Style::InsideTokio | Style::Stepped { .. } => {
            (get, if keep_alive { RESPONSE } else { LAST_RESPONSE }.into())
        }
        Style::Axum | Style::Handler if !keep_alive => {
            (format!("{GET}Connection: close\r\n\r\n").into(), b"hello".into())
        }
        Style::Axum | Style::Handler | Style::TwoThreads | Style::Https | Style::Http2 => {
            (get, b"hello".into())
        }
        Style::Upload(size) => (post(&vec![b' '; size]), b"hello".into()),
        Style::Download(size) => (get, vec![b'x'; size]),
        Style::AxumJson(lines) | Style::HandlerJson(lines) => {
            let json = order::as_json(lines);
            (post(&json), json)
        }
        Style::WebSocket(size) => {
            let length = match u16::try_from(size).unwrap() {
                short @ ..126 => vec![short as u8],
                long => [&[126][..], &long.to_be_bytes()].concat(),
            };
            let (text, mask) = (vec![b'x'; size], [1; 4]);
            let mut request = [&[0x81][..], &length, &mask, &vec![b'x' ^ 1; size]].concat();
            request[1] |= 0x80;
            (request, [&[0x81][..], &length, &text].concat())
        }
    }
}

fn read_head(mut stream: impl Read, status: &str) -> Vec<u8> {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    assert!(head.starts_with(format!("HTTP/1.1 {status}").as_bytes()));
    head
}

impl Client {
    /// Wakes the server, if it is still there.
    pub fn knock(&self) {
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }

    pub fn new(port: u16, connections: usize, keep_alive: bool, style: Style) -> Client {
        let ((request, ending), reply, open) =
            (exchange(style, keep_alive), Vec::new(), Vec::new());
        let has_head = style.is_http() && !matches!(style, Style::WebSocket(_));
        Client {
            port,
            connections,
            keep_alive,
            style,
            batches: 0,
            request,
            ending,
            has_head,
            reply,
            open,
        }
    }

    /// Makes whole batches of requests, and at least so many. Returns how many it made.
    pub fn ask(&mut self, requests: u32) -> u32 {
        let streams = if self.style == Style::Http2 { http2_client::STREAMS } else { 1 };
        let batch = streams * self.connections as u32;
        (0..requests.div_ceil(batch)).for_each(|_| self.ask_each_connection());
        requests.next_multiple_of(batch)
    }

    fn connect(&self) -> Box<dyn Stream> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        // Closing by a reset leaves no port in TIME_WAIT to slow later connections down.
        rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
        match self.style {
            Style::WebSocket(_) => {
                stream.write_all(format!("{GET}{UPGRADE}").as_bytes()).unwrap();
                read_head(&stream, "101");
            }
            Style::Http2 => {
                stream.set_nodelay(true).unwrap();
                stream.write_all(&http2_client::preface()).unwrap();
            }
            Style::Https => {
                stream.set_nodelay(true).unwrap();
                let mut tls =
                    ClientConnection::new(client_config(), NAME.try_into().unwrap()).unwrap();
                tls.complete_io(&mut stream).unwrap();
                return Box::new(StreamOwned::new(tls, stream));
            }
            _ => {}
        }
        Box::new(stream)
    }

    fn ask_each_connection(&mut self) {
        while self.open.len() < self.connections {
            self.open.push(self.connect());
        }
        if self.style == Style::Http2 {
            self.request = http2_client::requests(self.batches);
        }
        self.batches += 1;
        for stream in &mut self.open {
            stream.write_all(&self.request).unwrap();
        }
        if self.style == Style::Http2 {
            return self.open.iter_mut().for_each(http2_client::read_replies);
        }
        for stream in &mut self.open {
            let mut filled = 0;
            if self.reply.is_empty() {
                self.reply =
                    if self.has_head { read_head(&mut *stream, "200") } else { Vec::new() };
                filled = self.reply.len();
                self.reply.resize(filled + self.ending.len(), 0);
            }
            stream.read_exact(&mut self.reply[filled..]).unwrap();
            assert!(self.reply.ends_with(&self.ending));
            assert!(!self.has_head || self.reply.starts_with(b"HTTP/1.1 200 OK\r\n"));
            assert!(self.keep_alive || stream.read(&mut [0]).unwrap() == 0);
        }
        if !self.keep_alive {
            self.open.clear();
        }
    }
}
