//! A body that a closure writes, in a task of its own.
//!
//! The writer adds to a buffer and wakes the sender, which takes all that is there. So small writes go out together, and none is
//! held back once the writer waits for something else.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};
use std::thread;

use bytes::BytesMut;
use hyper::body::{Frame, SizeHint};

use super::events::Comments;
use super::{Body, Polled, Purpose};
use crate::panics::{self, catch, ignore_panic};
use crate::scheduler::{RemoteTask, checkpoint, in_task, labelled};
use crate::sync::shared::Latch;
use crate::sys::lock;
use crate::{block_on, task};

/// The writer waits while the buffer holds this much.
const BUFFER: usize = 64 << 10;

/// So many bytes cost one unit of the task's budget, and a write costs at most `MOST_COST`. A unit for each write would make a
/// serialiser send a few hundred bytes at a time.
const BYTES_PER_COST: usize = 128;
const MOST_COST: usize = 16;

type Work = Box<dyn FnOnce(Writer) -> io::Result<()> + Send>;

pub(in crate::http) struct Pipe {
    state: Mutex<State>,
    pub(super) has_events: bool,
}

#[derive(Default)]
struct State {
    /// It is here until somebody begins it.
    work: Option<Work>,
    bytes: BytesMut,
    /// How the work has ended. An error is taken out when it is reported.
    end: Option<io::Result<()>>,
    sender: Option<Waker>,
    writer: Option<Waker>,
    task: Option<RemoteTask>,
    is_body_dropped: bool,
    /// How many more bytes the sender wants, if it has stated a length. It drops the body once it has those.
    wanted: Option<u64>,
}

impl Body {
    /// A body of all that `write` writes. It runs in a task of its own once the body is sent or read, and is
    /// [cancelled](crate#cancellation) if the peer leaves. Outside a run it gets a thread.
    ///
    /// Small writes are gathered, and go out as soon as `write` waits for anything. A slow peer slows it down. If it fails or
    /// panics, the peer sees a body that is cut short.
    ///
    /// ```
    /// use turnwise::http::Body;
    ///
    /// let body = Body::from_writer(|out| (1..=3).try_for_each(|row| writeln!(out, "row {row}")));
    /// assert_eq!(body.text()?, "row 1\nrow 2\nrow 3\n");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn from_writer(
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Body {
        Body::of_writer(Box::new(|mut writer| write(&mut writer)), None)
    }

    pub(super) fn of_writer(work: Work, comments: Option<Comments>) -> Body {
        let state = Mutex::new(State { work: Some(work), ..State::default() });
        let pipe = Arc::new(Pipe { state, has_events: comments.is_some() });
        Body::of_frames(Written { pipe, comments })
    }
}

impl Pipe {
    pub(super) fn set_length(&self, length: Option<u64>) {
        lock(&self.state).wanted = length;
    }

    /// The work, unless it has been begun. The caller must run it in a task.
    pub fn take_job(self: &Arc<Pipe>) -> Option<WriteJob> {
        let work = lock(&self.state).work.take()?;
        Some(WriteJob { work, end: End(self.clone(), None) })
    }

    /// Begins the work in a daemon, or outside a run on a thread. A failure to do so is the body's error.
    pub fn begin(self: &Arc<Pipe>) {
        let Some(job) = self.take_job() else { return };
        if in_task() {
            let _ = task::Builder::new().daemon(true).spawn(|| job.run(None));
        } else {
            let thread = thread::Builder::new().name("turnwise-body".into());
            let _ = thread.spawn(|| crate::run(|| job.run(None)));
        }
    }
}

pub(in crate::http) struct WriteJob {
    work: Work,
    end: End,
}

impl WriteJob {
    /// `stop` ends a stream of events.
    pub fn run(self, stop: Option<&Latch>) {
        let WriteJob { work, mut end } = self;
        let pipe = end.0.clone();
        let mut state = lock(&pipe.state);
        if state.is_body_dropped {
            return;
        }
        state.task = Some(RemoteTask::current());
        drop(state);
        let stop = stop.filter(|_| pipe.has_events);
        let write = || work(Writer { pipe, count: 0 });
        let outcome = catch(|| match stop {
            Some(stop) => match stop.until_set(write) {
                Err(_) if stop.is_set() => Ok(()),
                outcome => outcome?,
            },
            None => write(),
        });
        end.1 = Some(outcome.unwrap_or_else(|payload| {
            let text = panics::message(&payload).unwrap_or_default();
            let error = io::Error::other(format!("the body's writer has panicked: {text}"));
            ignore_panic(|| drop(payload));
            Err(error)
        }));
    }
}

/// Tells the sender how the work has ended, even if it has never run.
struct End(Arc<Pipe>, Option<io::Result<()>>);

impl Drop for End {
    fn drop(&mut self) {
        let unbegun = || Err(io::Error::other("the body's writer could get no task or thread"));
        let mut state = lock(&self.0.state);
        (state.end, state.task) = (Some(self.1.take().unwrap_or_else(unbegun)), None);
        wake_sender(state);
    }
}

fn wake_sender(mut state: MutexGuard<'_, State>) {
    let sender = state.sender.take();
    drop(state);
    if let Some(sender) = sender {
        sender.wake();
    }
}

pub(super) struct Writer {
    pipe: Arc<Pipe>,
    /// How many bytes it has written.
    count: usize,
}

impl Writer {
    /// Waits for room, and then adds all of `bytes` at once.
    #[track_caller]
    pub fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        let cost = (self.count % BYTES_PER_COST + bytes.len()) / BYTES_PER_COST;
        checkpoint(cost.min(MOST_COST) as u8)?;
        self.count = self.count.wrapping_add(bytes.len());
        let mut state = self.wait_for_fewer_than(BUFFER)?;
        if state.is_body_dropped && !bytes.is_empty() {
            return Err(nobody_reads());
        }
        state.bytes.extend_from_slice(bytes);
        wake_sender(state);
        Ok(())
    }

    /// The wait also ends if the body is dropped.
    #[track_caller]
    fn wait_for_fewer_than(&self, bytes: usize) -> io::Result<MutexGuard<'_, State>> {
        let is_ready = |state: &State| state.bytes.len() < bytes || state.is_body_dropped;
        let mut state = lock(&self.pipe.state);
        if !is_ready(&state) {
            drop(state);
            let room = poll_fn(|context| {
                let mut state = lock(&self.pipe.state);
                state.writer = (!is_ready(&state)).then(|| context.waker().clone());
                if state.writer.is_some() { Poll::Pending } else { Poll::Ready(()) }
            });
            block_on(labelled("room to send an HTTP body", room))?;
            state = lock(&self.pipe.state);
        }
        Ok(state)
    }
}

fn nobody_reads() -> io::Error {
    io::Error::new(ErrorKind::BrokenPipe, "nobody reads the body any more")
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(BUFFER);
        self.add(&bytes[..count]).map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        let state = self.wait_for_fewer_than(1)?;
        if state.bytes.is_empty() { Ok(()) } else { Err(nobody_reads()) }
    }
}

/// The sender's end. Dropping it cancels the work, unless all of a stated length has been sent.
struct Written {
    pipe: Arc<Pipe>,
    comments: Option<Comments>,
}

impl hyper::body::Body for Written {
    type Data = bytes::Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Written { pipe, comments } = self.get_mut();
        pipe.begin();
        let waker = context.waker().clone();
        let mut state = lock(&pipe.state);
        if !state.bytes.is_empty() {
            let (bytes, writer) = (state.bytes.split().freeze(), state.writer.take());
            state.wanted = state.wanted.map(|wanted| wanted.saturating_sub(bytes.len() as u64));
            drop(state);
            if let Some(writer) = writer {
                writer.wake();
            }
            if let Some(comments) = comments {
                comments.put_off();
            }
            return Poll::Ready(Some(Ok(Frame::data(bytes))));
        } else if let Some(end) = &mut state.end {
            return Poll::Ready(std::mem::replace(end, Ok(())).err().map(Err));
        }
        let _earlier = state.sender.replace(waker);
        drop(state);
        let Some(comments) = comments else { return Poll::Pending };
        comments.poll_next(context).map(|comment| Some(Ok(Frame::data(comment))))
    }

    fn size_hint(&self) -> SizeHint {
        Purpose::tell(|| Purpose::Written(self.pipe.clone()));
        SizeHint::new()
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        let mut state = lock(&self.pipe.state);
        state.is_body_dropped = true;
        let (_work, writer) = (state.work.take(), state.writer.take());
        let task = state.task.take().filter(|_| state.wanted != Some(0));
        drop(state);
        if let Some(task) = task {
            task.cancel();
        }
        // It may be shielded.
        if let Some(writer) = writer {
            writer.wake();
        }
    }
}
