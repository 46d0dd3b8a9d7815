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
        if self.0.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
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
