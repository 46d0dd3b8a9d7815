//! Server-sent events, as the HTML standard frames them.

use std::fmt::{self, Display, Write};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;

use super::Body;
use super::written::Writer;
use crate::future::{self, Sleep};
use crate::http::error::invalid;
use crate::scheduler::in_task;

/// Proxies close a connection that has been quiet for half a minute or more.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);

impl Body {
    /// A stream of server-sent events, which a browser reads with `EventSource`. It sets the `Content-Type` and the
    /// `Cache-Control` of its response, unless they are given.
    ///
    /// `send` runs as the closure of [`Body::from_writer`] does. When the server is told to stop, it is
    /// [cancelled](crate#cancellation) at once, and the stream ends in good order. A quiet stream gets a comment every 15 s.
    ///
    /// ```
    /// use turnwise::http::Body;
    ///
    /// let body = Body::events(|events| {
    ///     events.send("two\nlines")?;
    ///     events.send_named("count", 7)
    /// });
    /// assert_eq!(body.text()?, "data: two\ndata: lines\n\nevent: count\ndata: 7\n\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn events(send: impl FnOnce(&mut Events) -> io::Result<()> + Send + 'static) -> Body {
        let work = |writer| send(&mut Events { writer, id: None });
        Body::of_writer(Box::new(work), Some(Comments(None)))
    }
}

/// Sends the events of [`Body::events`]. An event goes whole or not at all, and a send waits while the client is far behind.
pub struct Events {
    writer: Writer,
    id: Option<String>,
}

impl Events {
    /// Sends an event with no name. Any text stays data, though the client sees each kind of line end as `\n`.
    #[track_caller]
    pub fn send(&mut self, data: impl Display) -> io::Result<()> {
        self.send_after(String::new(), data)
    }

    /// Sends an event for the client's listeners to `name`. It fails if the name has a line end or a NUL.
    #[track_caller]
    pub fn send_named(&mut self, name: &str, data: impl Display) -> io::Result<()> {
        self.send_after(field("event", name)?, data)
    }

    /// Gives the next event an id, which a client that reconnects sends as `Last-Event-ID`. It fails if the id has a line end or
    /// a NUL.
    pub fn set_id(&mut self, id: impl Display) -> io::Result<()> {
        self.id = Some(field("id", &id.to_string())?);
        Ok(())
    }

    #[track_caller]
    fn send_after(&mut self, mut event: String, data: impl Display) -> io::Result<()> {
        event += self.id.as_deref().unwrap_or_default();
        for line in data.to_string().split("\r\n").flat_map(|part| part.split(['\r', '\n'])) {
            writeln!(event, "data: {line}").expect("a string takes any text");
        }
        event.push('\n');
        self.writer.add(event.as_bytes())?;
        self.id = None;
        Ok(())
    }
}

fn field(name: &str, value: &str) -> io::Result<String> {
    if value.contains(['\r', '\n', '\0']) {
        return Err(invalid(format!("an event's `{name}` must be one line, not {value:?}")));
    }
    Ok(format!("{name}: {value}\n"))
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}

/// The comments that keep a quiet stream open.
pub(super) struct Comments(Option<Sleep>);

impl Comments {
    pub fn put_off(&mut self) {
        self.0 = None;
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Bytes> {
        // A plain thread has no timers, and no proxy between it and the body.
        if !in_task() {
            return Poll::Pending;
        }
        ready!(
            Pin::new(self.0.get_or_insert_with(|| future::sleep(LONGEST_SILENCE))).poll(context)
        );
        self.put_off();
        Poll::Ready(Bytes::from_static(b":\n\n"))
    }
}
