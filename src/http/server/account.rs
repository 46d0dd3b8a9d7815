//! One record for each open request of a connection: who is being waited for, and since when.
//!
//! Reading the clock would cost 2% of a small request's time. So a request only counts its steps, and the times come from
//! [`Account::review`], which the connection calls now and then.

use std::cell::{Cell, RefCell};
use std::mem;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use slab::Slab;

use super::hot_parts::Part;
use super::inflow::Inflow;
use crate::scheduler::later;

#[derive(Default)]
pub(super) struct Account {
    pub peer: Option<SocketAddr>,
    pub is_http2: bool,
    records: RefCell<Slab<Record>>,
    /// How often a request has moved on.
    steps: Cell<u64>,
    /// A stream that has a piece to send waits for room. This is the latest step at which a wait began that has since ended.
    latest_served: Cell<u64>,
    /// Whether such a wait has ended since the last review.
    has_served: Cell<bool>,
}

struct Record {
    stage: Stage,
    /// The request's body, if it has one.
    inflow: Option<Arc<Inflow>>,
    /// Whether the present stage must be given up.
    is_cut: bool,
    /// In HTTP/2, the stream's task.
    waker: Option<Waker>,
}

#[derive(Clone, Copy)]
enum Stage {
    /// The server is awaited: the handler, or the next piece of the response's body.
    Working,
    /// The client is awaited, to make room for a piece.
    Sending { step: u64, since: Option<Instant> },
    /// The response is over, but someone still reads the request's body.
    Answered,
}

/// What a review has found.
pub(super) struct Review {
    pub has_progress: bool,
    /// Whether a response waits for room.
    pub has_backlog: bool,
    /// When the next request will have waited too long.
    pub due: Option<Instant>,
}

impl Account {
    pub fn new(peer: Option<SocketAddr>, is_http2: bool) -> Rc<Account> {
        Rc::new(Account { peer, is_http2, ..Account::default() })
    }

    /// Where it lies, and its first record.
    pub fn parts(&self) -> [Part; 2] {
        let records = &mut *self.records.borrow_mut();
        let key = records.insert(Record::new(None));
        let record = Part::of(&records[key]);
        records.remove(key);
        [Part::of(self), record]
    }

    #[inline]
    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    #[inline]
    pub fn has_open_requests(&self) -> bool {
        !self.records.borrow().is_empty()
    }

    /// Gives up the requests that wait for the server, as their client has probably left. In HTTP/2 that is all of them,
    /// because such a client can make no more room.
    pub fn abandon(&self) {
        for (_, record) in self.records.borrow_mut().iter_mut() {
            if self.is_http2 || matches!(record.stage, Stage::Working) {
                record.cut();
            }
        }
    }

    /// Cuts each request that has waited for its client for `limit`. `has_drained` says whether the client has taken bytes
    /// out of the kernel's queue since the last review.
    pub fn review(&self, now: Instant, limit: Duration, has_drained: bool) -> Review {
        let (mut review, has_served) =
            (Review { has_progress: false, has_backlog: false, due: None }, self.has_served.take());
        self.records.borrow_mut().retain(|_, record| {
            let mut due = None;
            if let Some(inflow) = &record.inflow {
                review.has_progress |= inflow.take_progress();
                due = inflow.review(now, limit);
            }
            review.has_backlog |= matches!(record.stage, Stage::Sending { .. });
            match &mut record.stage {
                Stage::Working => review.has_progress = true,
                // In HTTP/1 the connection's own limit does this.
                Stage::Sending { step, since } if self.is_http2 => {
                    // h2 gives room in the order of asking. So if a stream that asked later has got some, this one is held up
                    // by its own window, and is excused only while the whole connection is stuck behind a slow reader.
                    // Otherwise it is waiting for its turn, and any progress excuses it.
                    let is_excused = match self.latest_served.get() > *step {
                        true => has_drained && !has_served,
                        false => has_drained || has_served,
                    };
                    if is_excused {
                        *since = None;
                    }
                    match later(*since.get_or_insert(now), limit) {
                        stalled if stalled <= now => record.cut(),
                        stalled => due = due.into_iter().chain([stalled]).min(),
                    }
                }
                Stage::Sending { .. } => {}
                Stage::Answered => {
                    if !record.has_open_body() {
                        return false;
                    }
                }
            }
            review.due = review.due.into_iter().chain(due).min();
            true
        });
        review
    }
}

impl Record {
    #[inline]
    fn new(inflow: Option<Arc<Inflow>>) -> Record {
        Record { stage: Stage::Working, inflow, is_cut: false, waker: None }
    }

    fn cut(&mut self) {
        self.is_cut = true;
        if let Some(waker) = &self.waker {
            waker.wake_by_ref();
        }
    }

    #[inline]
    fn has_open_body(&self) -> bool {
        self.inflow.as_ref().is_some_and(|inflow| Arc::strong_count(inflow) > 1)
    }
}

/// A request's hold on its record, from its head to the end of its response.
pub(super) struct Exchange(pub Entry);

/// Names the record of an [`Exchange`]. It must not be used once that is dropped.
#[derive(Clone)]
pub(super) struct Entry {
    pub account: Rc<Account>,
    key: usize,
}

impl Exchange {
    #[inline]
    pub fn begin(account: &Rc<Account>, inflow: Option<Arc<Inflow>>) -> Exchange {
        let records = &mut *account.records.borrow_mut();
        // hyper takes a request only when it has all of the last.
        if !account.is_http2 && !records.is_empty() {
            records.retain(|_, record| !matches!(record.stage, Stage::Answered));
        }
        account.steps.update(|steps| steps + 1);
        let key = records.insert(Record::new(inflow));
        Exchange(Entry { account: account.clone(), key })
    }
}

impl Drop for Exchange {
    #[inline]
    fn drop(&mut self) {
        let Entry { account, key } = &self.0;
        let records = &mut *account.records.borrow_mut();
        let record = &mut records[*key];
        account.steps.update(|steps| steps + u64::from(!record.is_cut));
        if record.has_open_body() {
            (record.stage, record.waker) = (Stage::Answered, None);
        } else {
            records.remove(*key);
        }
    }
}

impl Entry {
    #[inline]
    fn with_record<T>(&self, work: impl FnOnce(&mut Record) -> T) -> T {
        work(&mut self.account.records.borrow_mut()[self.key])
    }

    pub fn wake_when_cut(&self, waker: Waker) {
        self.with_record(|record| record.waker = Some(waker));
    }

    #[inline]
    pub fn is_cut(&self) -> bool {
        self.with_record(|record| record.is_cut)
    }

    /// As [`Inflow::ask`].
    pub fn ask_for_body(&self) -> bool {
        self.with_record(|record| record.inflow.as_ref().is_some_and(|inflow| inflow.ask()))
    }

    /// Whether a read of the request's body has failed because the client was too slow.
    pub fn has_body_timed_out(&self) -> bool {
        self.with_record(|record| record.inflow.as_ref().is_some_and(|it| it.has_timed_out()))
    }

    #[inline]
    pub fn note_working(&self) {
        self.with_record(|record| record.stage = Stage::Working);
    }

    /// Notes that the server has something to send.
    #[inline]
    pub fn note_sending(&self) {
        self.account.steps.update(|steps| steps + 1);
        let stage = Stage::Sending { step: self.account.steps(), since: None };
        self.with_record(|record| (record.stage, record.is_cut) = (stage, false));
    }

    /// Notes that the client has had room for a piece.
    pub fn note_room(&self) {
        if let Stage::Sending { step, .. } =
            self.with_record(|it| mem::replace(&mut it.stage, Stage::Working))
        {
            self.account.latest_served.update(|latest| latest.max(step));
            self.account.has_served.set(true);
        }
        self.note_sending();
    }
}
