//! A WebSocket chat room on an unmodified tungstenite: `chat [ADDRESS]`.
//!
//! Each text message, of up to 64 KiB, goes to everyone in the room. Whoever falls 256 messages
//! behind is shown the door, so that one slow reader holds nobody up.

use std::cell::RefCell;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Message, WebSocket};
use turnwise::channel::{self, Sender};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{scope, select, sleep};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

/// No lock is needed: all tasks are on one thread, and nothing waits while this is borrowed.
type Room = RefCell<Vec<Sender<Message>>>;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:9001".into()))?;
    println!("listening on {}", listener.local_addr()?);
    let room = &Room::default();
    turnwise::run(|| {
        scope(|scope| {
            loop {
                match listener.accept() {
                    Ok((stream, _)) => drop(scope.spawn(move || visit(&stream, room))),
                    Err(_) => sleep(Duration::from_millis(100))?,
                }
            }
        })
    })
}

fn visit(stream: &TcpStream, room: &Room) -> Result<(), Box<dyn Error>> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(PATIENCE)?;
    stream.set_write_timeout(PATIENCE)?;
    let limit = Some(64 << 10);
    let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
    let socket = tungstenite::accept_with_config(stream, Some(config.read_buffer_size(4096)));
    let mut socket = socket.map_err(|error| error.to_string())?;

    let (sender, inbox) = channel::bounded(256);
    room.borrow_mut().push(sender);
    loop {
        // tungstenite may hold messages that the socket no longer shows, so ask it before waiting.
        match try_read(&mut socket)? {
            Some(message @ Message::Text(_)) => {
                room.borrow_mut().retain(|member| member.try_send(message.clone()).is_ok());
                turnwise::yield_now()?;
                inbox.try_iter().try_for_each(|message| socket.send(message))?;
            }
            Some(_) => {}
            None => select! {
                readable(stream) => {}
                recv(inbox) -> message => socket.send(message?)?,
            }?,
        }
    }
}

fn try_read(socket: &mut WebSocket<&TcpStream>) -> Result<Option<Message>, Box<dyn Error>> {
    socket.get_ref().set_nonblocking(true)?;
    let message = socket.read();
    socket.get_ref().set_nonblocking(false)?;
    match message {
        Err(tungstenite::Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        message => Ok(Some(message?)),
    }
}
