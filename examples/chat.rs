//! A WebSocket chat room: `chat [ADDRESS]`.
//!
//! Each text message, of up to 64 KiB, goes to everyone in the room. It keeps the latest 32 MiB, and
//! whoever falls further behind is shown the door, so that one slow reader holds nobody up.

use std::io;
use std::sync::Arc;

use turnwise::channel::broadcast::{self, Receiver, Sender};
use turnwise::http::{Message, Server, WebSocket};
use turnwise::select;

fn main() -> io::Result<()> {
    let server = Server::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:9001".into()))?;
    println!("listening on {}", server.local_addr()?);
    // A message takes up its length, and 128 bytes for its upkeep.
    let (room, _) = broadcast::weighted(32 << 20, |text: &Arc<str>| text.len() + 128);
    server.serve(|request| {
        let (room, news) = (room.clone(), room.subscribe());
        WebSocket::accept(request, move |socket| visit(socket, &room, &news))
    })
}

fn visit(socket: &WebSocket, room: &Sender<Arc<str>>, news: &Receiver<Arc<str>>) -> io::Result<()> {
    socket.set_max_message_size(64 << 10);
    loop {
        // Nobody speaks before they have heard all, so nobody outruns the room.
        select! {
            biased;
            recv(news) -> text => socket.send(&*text?)?,
            recv(socket) -> message => match message? {
                Some(Message::Text(text)) => _ = room.send(text.into()),
                Some(Message::Binary(_)) => {}
                None => return Ok(()),
            },
        }?;
    }
}
