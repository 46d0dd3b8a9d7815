//! What a body needs of whoever sends it, beyond its bytes.
//!
//! axum and tower's layers hide a [`Body`](super::Body) inside their own, which offer no way back to it. But they pass the call of
//! `size_hint` on. So the sender makes that call with a question open in a thread-local, and our body answers it.

use std::cell::RefCell;
use std::io;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderValue};

use super::written::Pipe;
use crate::http::Upgraded;
use crate::http::headers::Missing;
use crate::sync::shared::Latch;
use crate::sys::lock;

pub(in crate::http) enum Purpose {
    Plain,
    #[cfg(feature = "json")]
    Json,
    /// It has a writer that needs a task.
    Written(Arc<Pipe>),
    Upgrade(UpgradeWork),
}

thread_local! {
    /// `Some` while someone asks. It has no destructor, so another thread-local's can still send a request.
    static ANSWER: RefCell<ManuallyDrop<Option<Purpose>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

impl Purpose {
    /// Also returns the body's length, if that is known.
    #[inline]
    pub fn of(body: &impl hyper::body::Body) -> (Purpose, Option<u64>) {
        ANSWER.with(|answer| **answer.borrow_mut() = Some(Purpose::Plain));
        let length = body.size_hint().exact();
        (ANSWER.with(|answer| answer.borrow_mut().take()).unwrap_or(Purpose::Plain), length)
    }

    pub(super) fn tell(purpose: impl FnOnce() -> Purpose) {
        ANSWER.with(|answer| {
            if let Some(answer @ Purpose::Plain) = &mut **answer.borrow_mut() {
                *answer = purpose();
            }
        });
    }

    /// Adds the headers that go with it, unless they are given. A writer learns what length they state.
    #[inline]
    pub fn describe(&self, headers: &mut HeaderMap) {
        if let Purpose::Written(pipe) = self {
            pipe.set_length(Missing::of(headers, None).unwrap_or_default().0);
        }
        let mut add =
            |name, value| _ = headers.entry(name).or_insert(HeaderValue::from_static(value));
        match self {
            #[cfg(feature = "json")]
            Purpose::Json => add(CONTENT_TYPE, "application/json"),
            Purpose::Written(pipe) if pipe.has_events => {
                add(CONTENT_TYPE, "text/event-stream");
                add(CACHE_CONTROL, "no-cache");
            }
            _ => {}
        }
    }
}

/// It gets the connection, and the latch that stops the server.
type AfterUpgrade = Box<dyn FnOnce(Upgraded, &Latch) -> io::Result<()> + Send>;

/// What is to be done with an upgraded connection. Clones share it, and one can take it.
#[derive(Clone)]
pub(in crate::http) struct UpgradeWork(Arc<Mutex<Option<AfterUpgrade>>>);

impl UpgradeWork {
    pub fn new(
        work: impl FnOnce(Upgraded, &Latch) -> io::Result<()> + Send + 'static,
    ) -> UpgradeWork {
        UpgradeWork(Arc::new(Mutex::new(Some(Box::new(work)))))
    }

    pub fn take(&self) -> Option<AfterUpgrade> {
        lock(&self.0).take()
    }
}
