//! A WebSocket chat room on an unmodified tungstenite: `chat [ADDRESS]`.
//!
//! Each text message, of up to 64 KiB, goes to everyone in the room. It keeps the latest 32 MiB, and
//! whoever falls further behind is shown the door, so that one slow reader holds nobody up.

use std::io::{self, ErrorKind::ConnectionAborted, ErrorKind::WouldBlock};
use std::{collections::BTreeMap, error::Error, mem, sync::Mutex, time::Duration};

use tungstenite::{Message, protocol::WebSocketConfig};
use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::{select, sync::shared::Latch};

/// A std lock will do for this, since nothing waits while it is held.
#[derive(Default)]
struct Room {
    /// By position. A message takes up its length, and 128 bytes for its upkeep.
    history: BTreeMap<usize, Message>,
    end: usize,
    next_message: Latch,
}

fn main() -> io::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:9001".into()))?;
    println!("listening on {}", listener.local_addr()?);
    let (room, left) = (Mutex::default(), |why| io::Error::new(ConnectionAborted, why));
    Server::new(listener).serve(|stream| visit(&stream, &room).map_err(left))
}

fn visit(stream: &TcpStream, room: &Mutex<Room>) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (patience, limit) = (Some(Duration::from_secs(30)), Some(64 << 10));
    stream.set_nodelay(true)?;
    stream.set_read_timeout(patience).and(stream.set_write_timeout(patience))?;
    let mut position = room.lock().unwrap().end;
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let socket = tungstenite::accept_with_config(stream, Some(config.read_buffer_size(4096)));
    let mut socket = socket.map_err(|error| error.to_string())?;
    loop {
        let news = room.lock().unwrap().next_message.clone();
        while position < room.lock().unwrap().end {
            let message = room.lock().unwrap().history.get(&position).ok_or("too slow")?.clone();
            position += message.len() + 128;
            socket.write(message)?;
        }
        // This waits for room, so a client that never reads cannot pile up answers to its pings.
        socket.flush()?;
        // tungstenite may hold messages that the socket no longer shows, so ask it before waiting.
        stream.set_nonblocking(true)?;
        let message = socket.read();
        stream.set_nonblocking(false)?;
        match message {
            Ok(Message::Text(text)) => say(&mut room.lock().unwrap(), &text),
            Err(tungstenite::Error::Io(error)) if error.kind() == WouldBlock => {
                select! { readable(stream) => {}, recv(news) => {} }?;
            }
            other => drop(other?),
        }
    }
}

fn say(room: &mut Room, text: &str) {
    room.history.insert(room.end, text.into());
    room.end += text.len() + 128;
    while room.history.first_key_value().is_some_and(|(start, _)| room.end - start > 32 << 20) {
        room.history.pop_first();
    }
    mem::take(&mut room.next_message).set();
}
