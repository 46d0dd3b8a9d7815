//! As much of an HTTP/2 client as it takes to get `/` on many streams at once.

use std::io::{BufReader, Read, Write};

pub const STREAMS: u32 = 50;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

/// GET, http, / and 200 are in HPACK's static table.
const GET: &[u8] = b"\x82\x86\x84\x01\x09localhost";
const OK: u8 = 0x88;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload]
        .concat()
}

/// It opens the connection's window so far that no later update is needed.
pub fn preface() -> Vec<u8> {
    let (settings, window) =
        (frame(SETTINGS, 0, 0, &[]), frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes()));
    [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &settings, &window].concat()
}

/// The requests of a connection that has had so many batches `before`.
pub fn requests(before: u32) -> Vec<u8> {
    let request = |index| frame(HEADERS, END_STREAM | END_HEADERS, 2 * index + 1, GET);
    (before * STREAMS..).take(STREAMS as usize).flat_map(request).collect()
}

pub fn read_replies(stream: impl Read + Write) {
    let (mut stream, mut open, mut head) = (BufReader::new(stream), STREAMS, [0; 9]);
    while open > 0 || !stream.buffer().is_empty() {
        stream.read_exact(&mut head).unwrap();
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        stream.read_exact(&mut payload).unwrap();
        match (head[3], head[4]) {
            (HEADERS, _) => assert_eq!(payload[0], OK),
            (DATA, flags) => open -= u32::from(flags & END_STREAM),
            (SETTINGS, 0) => stream.get_mut().write_all(&frame(SETTINGS, ACK, 0, &[])).unwrap(),
            (kind, _) => {
                assert!(matches!(kind, SETTINGS | WINDOW_UPDATE), "a frame of kind {kind}")
            }
        }
    }
}
