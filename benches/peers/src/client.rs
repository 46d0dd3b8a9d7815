//! The one client of every server. It sends a request on each connection, and then reads each reply.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use crate::workload::{LAST_RESPONSE, RESPONSE};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";

/// Every server sends the same three headers, in its own order and case.
const HTTP_REPLY: usize = 121;

pub struct Client {
    port: u16,
    connections: usize,
    keep_alive: bool,
    /// Whether the replies come from a real HTTP server, with a date and a type.
    is_http: bool,
    open: Vec<TcpStream>,
}

impl Client {
    /// Wakes the server, if it is still there.
    pub fn knock(&self) {
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }

    pub fn new(port: u16, connections: usize, keep_alive: bool, is_http: bool) -> Client {
        Client { port, connections, keep_alive, is_http, open: Vec::new() }
    }

    /// Makes whole batches of requests, and at least so many. Returns how many it made.
    pub fn ask(&mut self, requests: u32) -> u32 {
        let batches = requests.div_ceil(self.connections as u32);
        (0..batches).for_each(|_| self.ask_each_connection());
        batches * self.connections as u32
    }

    fn ask_each_connection(&mut self) {
        self.open.resize_with(self.connections, || {
            let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
            // Closing by a reset leaves no port in TIME_WAIT to slow later connections down.
            rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
            stream
        });
        self.open.iter().for_each(|mut stream| stream.write_all(REQUEST).unwrap());
        if self.is_http {
            let reply = &mut [0; HTTP_REPLY];
            return self.open.iter().for_each(|mut stream| {
                stream.read_exact(reply).unwrap();
                assert!(
                    reply.starts_with(b"HTTP/1.1 200 OK\r\n") && reply.ends_with(b"\r\n\r\nhello")
                );
            });
        }
        let expected = if self.keep_alive { RESPONSE } else { LAST_RESPONSE };
        let reply = &mut [0; 128][..expected.len()];
        for mut stream in &self.open {
            stream.read_exact(reply).unwrap();
            assert_eq!(reply, expected);
            assert!(self.keep_alive || stream.read(reply).unwrap() == 0);
        }
        if !self.keep_alive {
            self.open.clear();
        }
    }
}
