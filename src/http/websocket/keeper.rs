//! The task that keeps a WebSocket going whatever its owner is doing: it reads and writes what the callers leave, answers pings,
//! and finds a peer that has gone.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tungstenite::protocol::frame::coding::CloseCode;

use super::session::Session;
use crate::future::{self, Sleep};
use crate::scheduler::note_pending;
use crate::sys::lock;

/// A peer is pinged after one beat with no sign of life, and dropped after three. So an idle connection carries a ping every
/// 30 s, which keeps it open through the usual proxies.
const BEAT: Duration = Duration::from_secs(15);
const MOST_SILENT_BEATS: u8 = 3;

/// How long the answer to the peer's close waits for an owner that receives nothing.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

/// Dropping it ends the connection.
pub(super) struct Keeper {
    session: Arc<Mutex<Session>>,
    beat: Sleep,
    silent_beats: u8,
    /// A timer, and the count of received messages when it was set.
    close_patience: Option<(Sleep, u64)>,
}

impl Keeper {
    pub fn new(session: Arc<Mutex<Session>>) -> Keeper {
        Keeper { session, beat: future::sleep(BEAT), silent_beats: 0, close_patience: None }
    }

    /// Ends when the connection has.
    pub async fn run(mut self) {
        self.run_until(Session::is_over).await
    }

    pub async fn run_until(&mut self, is_done: fn(&Session) -> bool) {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        lock(&self.session).alarm.set_keeper(Some(waker));
        poll_fn(|context| self.poll(context, is_done)).await
    }

    fn poll(&mut self, context: &mut Context<'_>, is_done: fn(&Session) -> bool) -> Poll<()> {
        // A dump shows the first label of a poll, which would otherwise be the timer's.
        note_pending("a WebSocket's peer", None);
        let session = &mut *lock(&self.session);
        session.exchange(context);
        while Pin::new(&mut self.beat).poll(context).is_ready() {
            self.beat = future::sleep(BEAT);
            self.silent_beats = match session.take_sign_of_life() {
                true => 0,
                // It is pinged all the same, because a peer that has gone answers that with a reset.
                false if session.is_deaf() => 1,
                false => self.silent_beats + 1,
            };
            match self.silent_beats {
                1 => session.ping(),
                MOST_SILENT_BEATS.. => session.drop_silent_peer(),
                _ => {}
            }
            session.exchange(context);
        }
        while session.peers_close.is_some() && !session.is_closing() {
            let start = || (future::sleep(CLOSE_PATIENCE), session.received);
            let (timer, received) = self.close_patience.get_or_insert_with(start);
            if Pin::new(timer).poll(context).is_pending() {
                break;
            } else if *received == session.received {
                session.close(CloseCode::Normal, "");
            }
            self.close_patience = None;
        }
        if is_done(session) { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let mut session = lock(&self.session);
        session.alarm.set_keeper(None);
        session.close(CloseCode::Away, "");
        session.fail(ErrorKind::ConnectionAborted, "its run or its server has ended");
    }
}
