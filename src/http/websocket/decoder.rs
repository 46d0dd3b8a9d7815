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
mod tests;
