//! Putting a peer's frames together, from bytes as they come (RFC 6455, section 5).
//!
//! tungstenite parses the headers. Its own reader is not used, because that clears a buffer before each read, and keeps one as large
//! as the longest message for the life of the connection. This holds only the message that is on its way.

use std::io::Cursor;
use std::mem;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tungstenite::protocol::{CloseFrame, Role};

use super::Message;

const LONGEST_HEADER: usize = 14;
const LONGEST_CONTROL: u64 = 125;

/// A frame's stated length is believed up to this, and no further until its bytes come.
const MOST_RESERVED: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Incoming {
    Message(Message),
    Ping(Vec<u8>),
    Pong,
    Close(Option<CloseFrame>),
}

/// How the peer has broken the rules.
#[derive(Debug)]
pub(super) struct Violation {
    pub code: CloseCode,
    pub cause: String,
}

fn violation(code: CloseCode, cause: impl ToString) -> Violation {
    Violation { code, cause: cause.to_string() }
}

pub(super) struct Decoder {
    role: Role,
    pub limit: usize,
    /// The start of a header.
    header: Vec<u8>,
    /// The frame whose payload is coming, and how many bytes of that are missing.
    frame: Option<(FrameHeader, usize)>,
    /// The kind of the message that is coming.
    kind: Option<Data>,
    message: Vec<u8>,
    /// The payload of a control frame, which may come in the middle of a message.
    control: Vec<u8>,
}

impl Decoder {
    pub fn new(role: Role, limit: usize) -> Decoder {
        let (header, message, control) = Default::default();
        Decoder { role, limit, header, frame: None, kind: None, message, control }
    }

    /// Takes bytes off `input` until it has something whole. `None` once it has taken all. It must not be called after an error.
    pub fn decode(&mut self, input: &mut &[u8]) -> Result<Option<Incoming>, Violation> {
        loop {
            if self.frame.is_none() {
                self.frame = self.take_header(input)?;
            }
            let Some((header, missing)) = &mut self.frame else { return Ok(None) };
            let is_control = matches!(header.opcode, OpCode::Control(_));
            let payload = if is_control { &mut self.control } else { &mut self.message };
            let (start, count) = (payload.len(), input.len().min(*missing));
            payload.reserve(MOST_RESERVED.min(*missing));
            payload.extend_from_slice(&input[..count]);
            (*input, *missing) = (&input[count..], *missing - count);
            if let Some(mask) = &mut header.mask {
                apply_mask(&mut payload[start..], mask);
            }
            let Some((header, _)) = self.frame.take_if(|(_, missing)| *missing == 0) else {
                return Ok(None);
            };
            if header.is_final {
                return self.finish(header.opcode).map(Some);
            }
        }
    }

    fn take_header(
        &mut self,
        input: &mut &[u8],
    ) -> Result<Option<(FrameHeader, usize)>, Violation> {
        let held = self.header.len();
        let start = if held == 0 {
            *input
        } else {
            self.header.extend_from_slice(&input[..input.len().min(LONGEST_HEADER)]);
            &self.header[..]
        };
        let mut cursor = Cursor::new(start);
        let parsed =
            FrameHeader::parse(&mut cursor).map_err(|it| violation(CloseCode::Protocol, it))?;
        let Some((header, length)) = parsed else {
            self.header = start.into();
            *input = &[];
            return Ok(None);
        };
        *input = &input[cursor.position() as usize - held..];
        self.header.clear();
        self.check(&header, length).map_err(|cause| violation(CloseCode::Protocol, cause))?;
        if let OpCode::Data(kind) = header.opcode {
            if length > self.limit.saturating_sub(self.message.len()) as u64 {
                let cause = format!("a message is longer than the limit of {} bytes", self.limit);
                return Err(violation(CloseCode::Size, cause));
            }
            self.kind.get_or_insert(kind);
        }
        Ok(Some((header, length as usize)))
    }

    fn check(&self, header: &FrameHeader, length: u64) -> Result<(), &'static str> {
        Err(match (header.opcode, self.kind) {
            _ if header.rsv1 || header.rsv2 || header.rsv3 => "a frame has a reserved bit set",
            _ if header.mask.is_none() && self.role == Role::Server => {
                "a client's frame is unmasked"
            }
            _ if header.mask.is_some() && self.role == Role::Client => "a server's frame is masked",
            (OpCode::Control(_), _) if !header.is_final => "a control frame is in pieces",
            (OpCode::Control(_), _) if length > LONGEST_CONTROL => "a control frame is too long",
            (OpCode::Data(Data::Continue), None) => "a frame continues no message",
            (OpCode::Data(Data::Text | Data::Binary), Some(_)) => "a message begins inside another",
            _ => return Ok(()),
        })
    }

    fn finish(&mut self, opcode: OpCode) -> Result<Incoming, Violation> {
        let OpCode::Control(control) = opcode else {
            let bytes = mem::take(&mut self.message);
            return Ok(Incoming::Message(match self.kind.take() {
                Some(Data::Text) => Message::Text(text_of(bytes)?),
                _ => Message::Binary(bytes.into()),
            }));
        };
        let payload = mem::take(&mut self.control);
        Ok(match (control, &payload[..]) {
            (Control::Ping, _) => Incoming::Ping(payload),
            (Control::Close, []) => Incoming::Close(None),
            (Control::Close, [high, low, reason @ ..]) => {
                let code = CloseCode::from(u16::from_be_bytes([*high, *low]));
                if !code.is_allowed() {
                    return Err(violation(
                        CloseCode::Protocol,
                        format!("a close has the code {code}"),
                    ));
                }
                Incoming::Close(Some(CloseFrame { code, reason: text_of(reason.into())?.into() }))
            }
            (Control::Close, _) => {
                return Err(violation(CloseCode::Protocol, "a close has half a code"));
            }
            _ => Incoming::Pong,
        })
    }
}

fn text_of(bytes: Vec<u8>) -> Result<String, Violation> {
    String::from_utf8(bytes).map_err(|_| violation(CloseCode::Invalid, "a text is not UTF-8"))
}

/// Masks or unmasks. It leaves `mask` turned for the bytes that follow.
pub(super) fn apply_mask(bytes: &mut [u8], mask: &mut [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    for (byte, key) in rest.iter_mut().zip(*mask) {
        *byte ^= key;
    }
    mask.rotate_left(rest.len());
}

#[cfg(test)]
mod tests {
    use std::io::{self, Read, Write};

    use tungstenite::protocol::frame::Frame;
    use tungstenite::protocol::{WebSocket, WebSocketConfig};

    use super::*;

    const LIMIT: usize = 400;

    /// Mostly frames that are right, each with a small chance of every kind of fault.
    fn frames(random: &mut fastrand::Rng, role: Role) -> Vec<u8> {
        let (mut bytes, mut is_in_message) = (Vec::new(), false);
        for _ in 0..random.usize(1..12) {
            let [odd_code, odd_end, odd_mask, odd_bit, odd_length] =
                [(); 5].map(|()| random.u8(..60) == 0);
            let data = if is_in_message { 0 } else { random.u8(1..=2) };
            let code = if odd_code {
                random.u8(..16)
            } else {
                [data, data, data, data, 9, 10, 8][random.usize(..7)]
            };
            let is_final = if code < 8 { random.bool() } else { !odd_end };
            is_in_message = if code < 8 { !is_final } else { is_in_message };
            let length = random.usize(..if code < 8 || odd_length { 200 } else { 8 });
            // We look at a text only once it is whole, so only a last frame ends inside a letter.
            let length = length / 6 * 6 + 2 * usize::from(odd_length && is_final);
            let mut payload = Vec::from_iter("aé€".repeat(40).bytes().take(length));
            if code == 8 && !odd_length {
                payload.splice(..0, [1000_u16, 4000, 1005, 999][random.usize(..4)].to_be_bytes());
            }
            let mask = ((role == Role::Server) != odd_mask).then(|| random.u32(..).to_be_bytes());
            let header = FrameHeader {
                is_final,
                rsv2: odd_bit,
                opcode: code.into(),
                mask,
                ..FrameHeader::default()
            };
            Frame::from_payload(header, payload.into()).format(&mut bytes).unwrap();
        }
        bytes
    }

    /// What comes up to the first close or fault, and whether there is a fault.
    fn ours(bytes: &[u8], role: Role, piece: usize) -> (Vec<Incoming>, bool) {
        let (mut decoder, mut all) = (Decoder::new(role, LIMIT), Vec::new());
        for mut input in bytes.chunks(piece) {
            loop {
                match decoder.decode(&mut input) {
                    Ok(Some(close @ Incoming::Close(_))) => {
                        return (all.into_iter().chain([close]).collect(), false);
                    }
                    Ok(Some(incoming)) => all.push(incoming),
                    Ok(None) => break,
                    Err(_) => return (all, true),
                }
            }
        }
        (all, false)
    }

    struct Script<'a>(&'a [u8]);

    impl Read for Script<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if self.0.is_empty() {
                Err(io::ErrorKind::WouldBlock.into())
            } else {
                self.0.read(buffer)
            }
        }
    }

    impl Write for Script<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn tungstenites(bytes: &[u8], role: Role) -> (Vec<Incoming>, bool) {
        use tungstenite::Message::{Binary, Close, Ping, Text};
        let config = WebSocketConfig::default().read_buffer_size(64).max_message_size(Some(LIMIT));
        let (mut socket, mut all) =
            (WebSocket::from_raw_socket(Script(bytes), role, Some(config)), Vec::new());
        loop {
            all.push(match socket.read() {
                Ok(Text(text)) => Incoming::Message(text.as_str().into()),
                Ok(Binary(bytes)) => Incoming::Message(bytes.into()),
                Ok(Ping(bytes)) => Incoming::Ping(bytes.into()),
                Ok(Close(Some(frame))) if frame.code == CloseCode::Protocol => return (all, true),
                Ok(Close(frame)) => {
                    return (all.into_iter().chain([Incoming::Close(frame)]).collect(), false);
                }
                Ok(_) => Incoming::Pong,
                Err(error) => return (all, !matches!(error, tungstenite::Error::Io(_))),
            });
        }
    }

    #[test]
    fn it_agrees_with_tungstenites_reader_however_the_bytes_are_cut() {
        let (mut random, mut faults) = (fastrand::Rng::with_seed(1), 0);
        for role in [Role::Server, Role::Client].repeat(5000) {
            let bytes = frames(&mut random, role);
            let expected = tungstenites(&bytes, role);
            for piece in [1, random.usize(2..20), bytes.len()] {
                assert_eq!(ours(&bytes, role, piece), expected, "{bytes:?}");
            }
            faults += usize::from(expected.1);
        }
        assert!((2000..8000).contains(&faults), "{faults}");
    }
}
