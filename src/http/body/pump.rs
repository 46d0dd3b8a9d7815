//! Running a body's reader while the body is sent. The reader is read only when the sender asks for a chunk.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::thread;

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::{mpsc, oneshot};

use super::Polled;
use super::reader::Reader;
use crate::panics::{catch, ignore_panic};
use crate::scheduler::{RemoteTask, labelled};
use crate::sys::lock;
use crate::{block_on, task};

/// A request for one chunk. An empty chunk marks the end.
type Order = oneshot::Sender<io::Result<Bytes>>;

/// The pump's task, while it runs.
type SharedTask = Arc<Mutex<Option<RemoteTask>>>;

/// Passes a reader's chunks to an [`Outlet`].
pub(in crate::http) struct Pump {
    reader: Box<Reader>,
    orders: mpsc::UnboundedReceiver<Order>,
    task: SharedTask,
}

/// The body that receives a pump's chunks. Dropping it cancels the pump.
pub(super) struct Outlet {
    /// Only the drop takes it.
    orders: Option<mpsc::UnboundedSender<Order>>,
    ordered: Option<oneshot::Receiver<io::Result<Bytes>>>,
    length: Option<u64>,
    task: SharedTask,
}

impl Pump {
    pub(super) fn new(reader: Box<Reader>) -> (Pump, Outlet) {
        let ((sender, orders), task) = (mpsc::unbounded_channel(), SharedTask::default());
        let length = reader.length();
        let outlet = Outlet { orders: Some(sender), ordered: None, length, task: task.clone() };
        (Pump { reader, orders, task }, outlet)
    }

    /// Runs it in a daemon.
    pub fn spawn(self) -> io::Result<()> {
        task::Builder::new().daemon(true).spawn(|| self.run()).map(drop)
    }

    /// Runs it in the calling task.
    pub fn run(mut self) {
        *lock(&self.task) = Some(RemoteTask::current());
        while let Ok(Some(order)) =
            block_on(labelled("room to send an HTTP body", self.orders.recv()))
            && self.fill(order)
        {}
        *lock(&self.task) = None;
    }

    /// Runs it on the calling plain thread until `end` is ready. If the body goes on after that, it gets a thread.
    pub fn run_until<F: Future>(mut self, end: F) -> io::Result<F::Output> {
        let mut end = pin!(end);
        let output = loop {
            let next = block_on(poll_fn(|context| match end.as_mut().poll(context) {
                Poll::Ready(output) => Poll::Ready(Err(output)),
                Poll::Pending => self.orders.poll_recv(context).map(Ok),
            }));
            match next? {
                Err(output) => break output,
                Ok(Some(order)) => _ = self.fill(order),
                Ok(None) => return block_on(end),
            }
        };
        if !self.orders.is_closed() {
            self.spawn_thread()?;
        }
        Ok(output)
    }

    pub fn spawn_thread(self) -> io::Result<()> {
        let thread = thread::Builder::new().name("turnwise-upload".into());
        thread.spawn(|| crate::run(|| self.run())).map(drop)
    }

    /// Returns whether more may follow.
    fn fill(&mut self, order: Order) -> bool {
        let chunk = loop {
            if order.is_closed() {
                return false;
            }
            match catch(|| self.reader.read_chunk()) {
                Ok(Err(error)) if error.kind() == ErrorKind::Interrupted => {}
                Ok(chunk) => break chunk,
                Err(payload) => {
                    ignore_panic(|| drop(payload));
                    break Err(io::Error::other("the body's reader has panicked"));
                }
            }
        };
        let has_bytes = chunk.as_ref().is_ok_and(|chunk| !chunk.is_empty());
        order.send(chunk).is_ok() && has_bytes && self.reader.length() != Some(0)
    }
}

impl hyper::body::Body for Outlet {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Outlet { orders, ordered, length, .. } = self.get_mut();
        let Some(orders) = orders.as_ref().filter(|_| *length != Some(0)) else {
            return Poll::Ready(None);
        };
        let answer = ordered.get_or_insert_with(|| {
            let (order, answer) = oneshot::channel();
            let _ = orders.send(order);
            answer
        });
        let answer = ready!(Pin::new(answer).poll(context));
        *ordered = None;
        let gone =
            |_| io::Error::new(ErrorKind::ConnectionAborted, "the body's reader was stopped");
        let chunk = answer.map_err(gone)??;
        *length = length.map(|length| length - chunk.len() as u64);
        Poll::Ready((!chunk.is_empty()).then(|| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.length == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        // A pump that has not begun will find these closed.
        (self.orders, self.ordered) = (None, None);
        let task = lock(&self.task).take();
        if let Some(task) = task {
            task.cancel();
        }
    }
}
