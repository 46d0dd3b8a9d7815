//! What the rows of JSON send, and get back.

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Order {
    id: u64,
    lines: Vec<Line>,
}

#[derive(Deserialize, Serialize)]
struct Line {
    item: String,
    count: u32,
    gift: bool,
}

pub fn as_json(lines: usize) -> Vec<u8> {
    let line = |_| Line { item: "teapot".into(), count: 12, gift: true };
    serde_json::to_vec(&Order { id: 12_345, lines: (0..lines).map(line).collect() }).unwrap()
}
