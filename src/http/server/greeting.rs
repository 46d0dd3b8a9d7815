//! The start of a connection: its first bytes, its handshake, and which HTTP it speaks.

use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::time::Instant;

use bytes::BytesMut;

use super::Settings;
use super::deadlines::QUIET;
use super::link::Link;
use crate::future::Io;
use crate::http::stream::Transport;
use crate::net::{AnyStream, TcpStream};
use crate::scheduler::{Arm, Event, Select, wait};
use crate::select::arms::{ReadableArm, RecvArm};
use crate::time::{timeout, timeout_at};

/// How HTTP/2's preface begins. It is a method that HTTP/1 has reserved.
const PREFACE: &[u8] = b"PRI ";

pub(super) struct Greeted {
    pub link: Link,
    pub peer: Option<SocketAddr>,
    pub is_http2: bool,
}

pub(super) fn greet(
    stream: AnyStream,
    settings: &Settings,
    deadline: Instant,
) -> io::Result<Greeted> {
    timeout_at(deadline, || match stream {
        AnyStream::Tcp(stream) => {
            let peer = stream.set_nodelay(true).and_then(|()| stream.peer_addr())?;
            greet_on(stream, TcpStream::try_peek, Some(peer), settings)
        }
        #[cfg(unix)]
        AnyStream::Unix(stream) => {
            greet_on(stream, crate::net::UnixStream::try_peek, None, settings)
        }
    })
}

fn greet_on<S: Transport + ReadableArm + Read>(
    mut stream: S,
    try_peek: fn(&S, &mut [u8]) -> io::Result<usize>,
    peer: Option<SocketAddr>,
    settings: &Settings,
) -> io::Result<Greeted> {
    let mut first = [0; PREFACE.len()];
    let count = loop {
        match try_peek(&stream, &mut first) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            peeked => break peeked?,
        }
        if settings.stop.is_set() {
            timeout(QUIET, || wait(&mut stream.event())?)?;
        } else {
            let (mut bytes, mut stop) = (Arm::new(stream.event()), Arm::new(settings.stop.event()));
            let mut arms: [&mut dyn Event<Output = ()>; 2] = [&mut bytes, &mut stop];
            wait(&mut Select::new("a client's first bytes", &mut arms))?;
            bytes.into_output().or(stop.into_output()).transpose()?;
        }
    };
    #[cfg(feature = "tls")]
    if let Some(config) = settings.tls.clone() {
        let stream = crate::tls::TlsStream::accept(config, stream)?;
        let is_http2 = stream.alpn_protocol() == Some(crate::http::alpn::HTTP2);
        return Ok(Greeted {
            link: Link::new(Box::new(Io::batched(stream)), BytesMut::new()),
            peer,
            is_http2,
        });
    }
    let mut ahead = BytesMut::new();
    // So few bytes may begin either version, and no request is that short.
    if (1..PREFACE.len()).contains(&count) {
        stream.read_exact(&mut first)?;
        ahead.extend_from_slice(&first);
    }
    Ok(Greeted {
        link: Link::new(Box::new(Io::batched(stream)), ahead),
        peer,
        is_http2: first == PREFACE,
    })
}
