//! HTTP/2 frame by frame, for peers that misbehave.

use super::*;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RESET: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GO_AWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;

/// The flag that ends a stream, or acknowledges.
pub const END: u8 = 1;

pub const INTERNAL_ERROR: u32 = 2;
pub const REFUSED_STREAM: u32 = 7;
pub const CANCEL: u32 = 8;
pub const ENHANCE_YOUR_CALM: u32 = 11;

pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A `:status` of 200, from HPACK's static table.
pub const OK: u8 = 0x88;

#[derive(Debug)]
pub struct Frame {
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frame {
    pub fn ends_stream(&self) -> bool {
        self.kind <= HEADERS && self.flags & END != 0
    }

    /// Of a reset or a GOAWAY.
    pub fn reason(&self) -> u32 {
        u32::from_be_bytes(
            self.payload[if self.kind == RESET { 0 } else { 4 }..][..4].try_into().unwrap(),
        )
    }
}

pub fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A head of literal fields, each shorter than 127 bytes.
pub fn head(stream: u32, ends: bool, fields: &[(&str, &str)]) -> Vec<u8> {
    let literal = |(name, value): &(&str, &str)| {
        [&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
    };
    frame(HEADERS, 4 | u8::from(ends), stream, &Vec::from_iter(fields.iter().flat_map(literal)))
}

/// Only a POST has a body.
pub fn request(stream: u32, method: &str, path: &str, more: &[(&str, &str)]) -> Vec<u8> {
    let fields = [(":method", method), (":scheme", "http"), (":path", path), (":authority", "h")];
    head(stream, method != "POST", &[&fields, more].concat())
}

pub fn response(stream: u32, ends: bool, status: &str) -> Vec<u8> {
    head(stream, ends, &[(":status", status)])
}

pub fn reset_frame(stream: u32, reason: u32) -> Vec<u8> {
    frame(RESET, 0, stream, &reason.to_be_bytes())
}

pub fn go_away(last_stream: u32) -> Vec<u8> {
    frame(GO_AWAY, 0, 0, &[last_stream.to_be_bytes(), [0; 4]].concat())
}

pub fn window_update(stream: u32, more: u32) -> Vec<u8> {
    frame(WINDOW_UPDATE, 0, stream, &more.to_be_bytes())
}

pub struct Peer(pub TcpStream);

impl Peer {
    /// `window` is what each stream may be sent. The connection's own is the largest.
    pub fn client(site: &Site, window: u32) -> io::Result<Peer> {
        let peer = Peer(site.say("")?);
        peer.send(PREFACE)?;
        peer.greet(window)
    }

    pub fn server(mut stream: TcpStream, window: u32) -> io::Result<Peer> {
        stream.read_exact(&mut [0; PREFACE.len()])?;
        Peer(stream).greet(window)
    }

    fn greet(self, window: u32) -> io::Result<Peer> {
        let settings = frame(SETTINGS, 0, 0, &[&[0, 4][..], &window.to_be_bytes()].concat());
        self.send(&[settings, window_update(0, u32::MAX / 2 - 65535)].concat()).map(|()| self)
    }

    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    /// It answers nothing.
    pub fn read(&self) -> io::Result<Frame> {
        let mut head = [0; 9];
        (&self.0).read_exact(&mut head)?;
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        (&self.0).read_exact(&mut payload)?;
        let stream = u32::from_be_bytes(head[5..].try_into().unwrap());
        Ok(Frame { kind: head[3], flags: head[4], stream, payload })
    }

    /// The next frame that `is_wanted`. It acknowledges settings and pings on the way.
    pub fn until(&self, mut is_wanted: impl FnMut(&Frame) -> bool) -> io::Result<Frame> {
        loop {
            let next = self.read()?;
            if matches!(next.kind, SETTINGS | PING) && next.flags == 0 {
                self.send(&frame(
                    next.kind,
                    END,
                    0,
                    if next.kind == PING { &next.payload } else { &[] },
                ))?;
            }
            if is_wanted(&next) {
                return Ok(next);
            }
        }
    }

    pub fn next_of(&self, kind: u8) -> io::Result<Frame> {
        self.until(|frame| frame.kind == kind)
    }

    /// The data of `stream`, which must come to its end.
    pub fn body_of(&self, stream: u32) -> io::Result<Vec<u8>> {
        let mut body = Vec::new();
        self.until(|frame| {
            assert!(
                frame.kind != GO_AWAY && (frame.kind, frame.stream) != (RESET, stream),
                "{frame:?}"
            );
            if (frame.kind, frame.stream) == (DATA, stream) {
                body.extend(&frame.payload);
            }
            frame.stream == stream && frame.ends_stream()
        })?;
        Ok(body)
    }
}
