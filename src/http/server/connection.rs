//! One connection, from its first bytes to its close.
//!
//! hyper or h2 is polled in a future of its own, the *talk*, so all connections are polled on one stack, which stays in the
//! CPU's cache. The connection's task owns the scope of the talk and of the handlers. It acts when the client leaves, and
//! closes the stream at the end.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::account::Account;
use super::alarm::Alarm;
use super::closing::{Pace, close};
use super::deadlines::{Deadlines, Due};
use super::exchange::Site;
use super::finished::Reporter;
use super::greeting::{Greeted, greet};
use super::handlers::Responder;
use super::hot_parts::{HotParts, Part};
use super::lent_link::LentLink;
use super::link::{Client, Link};
use super::{Settings, http1, http2};
use crate::future::{self, Sleep};
use crate::logging::write_log;
use crate::net::{AnyStream, ConnectionName};
use crate::scheduler::{labelled, later, now};
use crate::{Scope, block_on, scope, task};

/// How long the server may keep a client waiting that has half-closed. Such a client has more likely left.
const HALF_CLOSED_PATIENCE: Duration = Duration::from_secs(1);

/// How often to ask the kernel whether a client has left, when no event would tell.
const LOOK_PAUSE: Duration = Duration::from_secs(1);

const TOO_SLOW: &[u8] =
    b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// How the talk has ended.
pub(super) enum End {
    Done,
    /// The client has broken the protocol, and has been told so.
    Refused(io::Error),
    Broken(io::Error),
    Late(Due),
}

pub(super) struct Connection<'a> {
    pub settings: &'a Settings,
    pub account: Rc<Account>,
    pub link: Link,
    /// Tells the talk to take no further request.
    pub must_close: Cell<bool>,
    /// Whether an HTTP/1 client has said that it will send no more, and hyper has seen no more.
    pub has_last_request: Cell<bool>,
    pub pace: Cell<Pace>,
    /// Where hyper keeps the future of a response.
    pub answer: Cell<Part>,
    reporter: Option<Rc<Reporter>>,
}

pub(super) fn serve(
    stream: AnyStream,
    settings: &Settings,
    responder: impl Responder,
) -> io::Result<()> {
    let head_deadline = later(now(), settings.header_timeout);
    // Port scanners and clients that distrust the certificate often fail here, so the error gets a kind that is logged
    // as routine.
    let Greeted { mut link, peer, is_http2 } = greet(stream, settings, head_deadline)
        .map_err(|error| io::Error::new(io::ErrorKind::ConnectionAborted, error))?;
    let (account, must_close) = (Account::new(peer, is_http2), Cell::new(false));
    // This task's stack is cold while the talk runs, and a page of the heap is more likely to be in the TLB.
    let parts = Box::new((
        responder,
        Connection {
            settings,
            account,
            link: link.clone(),
            must_close,
            has_last_request: Cell::new(false),
            pace: Cell::default(),
            answer: Cell::default(),
            reporter: settings.observer.as_ref().map(|observer| Reporter::new(observer, is_http2)),
        },
    ));
    let (responder, connection) = &*parts;
    // An observer is told that a response has been written.
    link.lock().set_queues_writes(settings.observer.is_none());
    let (lent, returned) = LentLink::new(link.clone());
    scope(|scope| {
        let site =
            Site { responder, scope, stop: &settings.stop, reporter: connection.reporter.as_ref() };
        let talk: Pin<Box<dyn Future<Output = End>>> = match is_http2 {
            true => {
                drop(lent);
                Box::pin(http2::talk(connection, site))
            }
            false => Box::pin(http1::talk(connection, lent, site)),
        };
        let talk = Talk {
            talk,
            deadlines: Deadlines::new(connection, head_deadline),
            shared: Part::of(&*parts),
        };
        let end =
            block_on(labelled("an HTTP connection to end", connection.supervise(talk, scope)))??;
        // An HTTP/1 connection that ended well may have been upgraded, and the task that has its stream must go on.
        if is_http2 || !matches!(end, End::Done) {
            scope.cancel();
        }
        if let End::Refused(error) | End::Broken(error) = &end {
            write_log!(Info, "{} ended: {:?}", ConnectionName(peer), error.to_string());
        }
        match (block_on(labelled("an upgraded connection to end", returned))?, end) {
            (Ok(mut relay), _) => {
                block_on(tokio::io::copy_bidirectional(&mut link, &mut relay))??;
                link.lock().resets = false;
                Ok(())
            }
            // A close in good order could pass for the end of a body that has failed.
            (_, End::Broken(_)) => Ok(()),
            (_, End::Late(Due::Abort)) => {
                let mut link = link.lock();
                link.resets |= link.unsent() > 0;
                Ok(())
            }
            (_, End::Done) if connection.may_close_at_once() => {
                link.lock().resets = false;
                Ok(())
            }
            (_, End::Late(_)) => close(connection, TOO_SLOW),
            _ => close(connection, b""),
        }
    })
}

struct Talk<'a> {
    talk: Pin<Box<dyn Future<Output = End> + 'a>>,
    deadlines: Deadlines<'a>,
    /// The connection and its responder.
    shared: Part,
}

impl Connection<'_> {
    /// Runs the talk in a task, and gives up the work of a client that has left.
    async fn supervise<'scope>(
        &'scope self,
        talk: Talk<'scope>,
        scope: &'scope Scope<'scope, '_>,
    ) -> io::Result<End> {
        let (talk, owner) =
            (Rc::new(RefCell::new(talk)), poll_fn(|it| Poll::Ready(it.waker().clone())).await);
        self.link.lock().owner = Some(owner.clone());
        let mut patience: Option<(Sleep, u64)> = None;
        let mut look = None;
        loop {
            let drive = self.drive(talk.clone(), owner.clone());
            let mut task = task::Builder::new().spawn_scoped_future(scope, drive)?.into_future();
            let end = poll_fn(|context| {
                if let Poll::Ready(end) = Pin::new(&mut task).poll(context) {
                    return Poll::Ready(end.map_err(io::Error::from).flatten().map(Some));
                }
                let mut link = self.link.lock();
                if talk.try_borrow().is_err() {
                    link.watch_client();
                    // A handler blocks the talk, which would otherwise look behind the input that nobody reads.
                    while link.is_full()
                        && Pin::new(look.get_or_insert_with(|| future::sleep(LOOK_PAUSE)))
                            .poll(context)
                            .is_ready()
                    {
                        look = None;
                        link.check_for_leaving();
                    }
                }
                let client = link.client;
                drop(link);
                match client {
                    Client::Present => Poll::Pending,
                    Client::HalfClosed => {
                        self.poll_patience(&mut patience, context).map(|()| Ok(None))
                    }
                    Client::Gone => {
                        Poll::Ready(Ok(Some(End::Broken(io::ErrorKind::ConnectionReset.into()))))
                    }
                }
            });
            if let Some(end) = end.await? {
                return Ok(end);
            }
            // Only cancellation ends a blocking call in the talk's task. The talk goes on in a new one.
            self.account.abandon();
            task.cancel();
            if let Ok(end) = task.await? {
                return Ok(end);
            }
        }
    }

    /// Ready once no request has moved for the whole patience.
    fn poll_patience(
        &self,
        patience: &mut Option<(Sleep, u64)>,
        context: &mut Context<'_>,
    ) -> Poll<()> {
        loop {
            let start = || (future::sleep(HALF_CLOSED_PATIENCE), self.account.steps());
            ready!(Pin::new(&mut patience.get_or_insert_with(start).0).poll(context));
            if patience.take().is_some_and(|(_, steps)| steps == self.account.steps()) {
                return Poll::Ready(());
            }
        }
    }

    fn hot_parts(&self, talk: &RefCell<Talk<'_>>, alarm: &Alarm) -> HotParts {
        let (Talk { talk: future, shared, .. }, mut link) = (&*talk.borrow(), self.link.lock());
        let ([account, records], [stream, buffers]) = (self.account.parts(), link.parts());
        let (future, talk, link) = (Part::of(&**future), Part::of(talk), Part::of(&*link));
        HotParts::new([
            future,
            talk,
            *shared,
            link,
            Part::of(alarm),
            stream,
            buffers,
            account,
            records,
        ])
    }

    fn drive<'a>(&'a self, talk: Rc<RefCell<Talk<'a>>>, owner: Waker) -> impl Future<Output = End> {
        let (mut alarm, mut hot_parts) = (None, HotParts::default());
        poll_fn(move |context| {
            hot_parts.load();
            let alarm = alarm.get_or_insert_with(|| {
                let alarm = Alarm::new(context.waker().clone(), owner.clone());
                if !self.account.is_http2 {
                    self.link.lock().set_alarm(alarm.clone());
                }
                hot_parts = self.hot_parts(&talk, &alarm);
                talk.borrow_mut().deadlines.note_new_waker();
                alarm
            });
            hot_parts.update(|| {
                let [input, output] = self.link.lock().buffers;
                [input, output, self.answer.get()]
            });
            let Talk { talk, deadlines, .. } = &mut *talk.borrow_mut();
            loop {
                if deadlines.has_open_requests {
                    self.link.lock().before_poll();
                }
                alarm.is_talk_in_poll.store(true, Relaxed);
                let polled = talk.as_mut().poll(context);
                alarm.is_talk_in_poll.store(false, Relaxed);
                if let Some(reporter) = &self.reporter
                    && !matches!(polled, Poll::Ready(End::Broken(_)))
                    && !self.link.lock().traffic.is_write_blocked
                {
                    reporter.note_written();
                }
                let end = match polled {
                    Poll::Ready(end) => end,
                    Poll::Pending => match deadlines.check(context) {
                        None => return Poll::Pending,
                        Some(Due::Close) => {
                            self.must_close.set(true);
                            continue;
                        }
                        Some(due) => End::Late(due),
                    },
                };
                self.link.lock().end_talk();
                return Poll::Ready(end);
            }
        })
    }
}
