//! An io_uring: socket calls that the kernel carries out in batches, on the caller's own memory.
//!
//! Only the thread that made the ring uses it, and the kernel puts its work off until that thread calls
//! [`Ring::enter`]. That needs Linux 6.1. Every call gives exactly one completion, even if it is cancelled.

use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};
use std::{io, mem};

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, opcode, squeue};

use super::descriptor::{self, Direction};
use super::poller::Poller;
use super::request::Request;
use crate::panics::{AbortOnUnwind, abort};

/// The sizes of the two queues. They limit nothing: a full queue of calls is submitted early, and the kernel keeps any
/// completions that do not fit.
const CALLS: u32 = 256;
const COMPLETIONS: u32 = 1024;

/// Linux 6.13 and later leave the rest of their work for the next `enter` after about 20 calls, and no flag
/// tells of it. So an `enter` that completes this many may not have done all.
const MAY_BE_CUT_SHORT: usize = 8;

/// A child that was forked meanwhile keeps the ring open, so the wait for its end needs a limit.
const LONGEST_CLOSE: Duration = Duration::from_secs(1);

/// Waits for the socket before the first try, which would most likely fail.
const POLL_FIRST: u16 = 1;

/// The tags of the ring's own calls.
const POLLER: u64 = u64::MAX;
const CANCEL: u64 = u64::MAX - 1;

/// The tag of the first call in [`Ring::make_now`]. Those of [`Ring::queue`] lie below.
const FIRST_NOW: u64 = 1 << 32;

/// A count must fit in a result.
#[inline]
fn len(bytes: &[u8]) -> u32 {
    bytes.len().min(i32::MAX as usize) as u32
}

#[inline]
fn entry(fd: RawFd, request: &mut Request<'_>, waits: bool) -> squeue::Entry {
    let (first, flags) = if waits { (POLL_FIRST, 0) } else { (0, libc::MSG_DONTWAIT) };
    match request {
        Request::Receive(buffer) => {
            let call = opcode::Recv::new(Fd(fd), buffer.as_mut_ptr(), len(buffer));
            call.ioprio(first).flags(flags).build()
        }
        Request::Send(bytes) => {
            let call = opcode::Send::new(Fd(fd), bytes.as_ptr(), len(bytes));
            call.flags(flags | libc::MSG_NOSIGNAL).build()
        }
    }
}

pub(crate) struct Ring {
    inner: IoUring,
    /// The poller's own descriptor, which turns readable when it has events.
    poller: RawFd,
    is_watching_poller: bool,
    flags: EnterFlags,
}

impl Ring {
    /// The ring must be dropped before the `poller` closes. A forked child may only drop it.
    pub fn new(poller: &Poller) -> io::Result<Ring> {
        Ring::with_sizes(poller, CALLS, COMPLETIONS)
    }

    fn with_sizes(poller: &Poller, calls: u32, completions: u32) -> io::Result<Ring> {
        let poller = poller.descriptor().ok_or(io::ErrorKind::Unsupported)?.as_raw_fd();
        let _placeholders = descriptor::fill_closed_standard_streams();
        let mut builder = IoUring::builder();
        builder.setup_single_issuer().setup_defer_taskrun().setup_submit_all();
        let inner = builder.setup_cqsize(completions).build(calls)?;
        let mut flags = EnterFlags::GETEVENTS | EnterFlags::EXT_ARG;
        // Otherwise `top` would count a server's idle time as time spent waiting for a disk.
        flags.set(EnterFlags::NO_IOWAIT, inner.params().is_feature_no_iowait());
        let mut ring = Ring { inner, poller, is_watching_poller: false, flags };
        // A filter may allow the setup and refuse `enter`.
        ring.enter(Some(Duration::ZERO)).map(|()| ring)
    }

    /// Closes the ring, and waits until the kernel has taken it down.
    ///
    /// The kernel does that some tens of milliseconds later, and on the way it interrupts whatever call this thread is
    /// then in. It lets go of a ring's registered files last, so a pipe among them tells when that is over.
    pub fn close(self) {
        let Ok((is_over, held)) = io::pipe() else { return };
        if self.inner.submitter().register_files(&[held.as_raw_fd()]).is_err() {
            return;
        }
        drop((held, self));
        let start = Instant::now();
        while let Some(left) = LONGEST_CLOSE.checked_sub(start.elapsed())
            && matches!(
                descriptor::poll(is_over.as_raw_fd(), Direction::Read, Some(left)),
                Ok(false)
            )
        {}
    }

    /// Whether there are calls that the kernel has not seen yet.
    #[inline]
    pub fn has_queued(&mut self) -> bool {
        !self.inner.submission().is_empty()
    }

    #[inline]
    pub fn is_full(&mut self) -> bool {
        self.inner.submission().is_full()
    }

    /// Queues a call, for which there must be room. Its `tag` comes back with its result.
    ///
    /// # Safety
    ///
    /// Until then, `fd` stays open, and the memory that `request` borrows stays borrowed.
    #[inline]
    pub unsafe fn queue(&mut self, fd: RawFd, request: &mut Request<'_>, tag: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.push(&entry(fd, request, true).user_data(tag.into())) };
    }

    /// Makes calls that do not wait, in one system call with whatever is queued, and returns their results. Other results that
    /// come meanwhile go to `complete`.
    pub fn make_now(
        &mut self,
        calls: &mut [(BorrowedFd<'_>, Request<'_>)],
        mut complete: impl FnMut(u32, i32),
    ) -> Vec<i32> {
        let guard = AbortOnUnwind("calls on the ring were abandoned");
        let (mut results, mut queued, mut made) = (vec![0; calls.len()], 0, 0);
        while made < calls.len() {
            while queued < calls.len() && !self.is_full() {
                let (fd, request) = &mut calls[queued];
                let call = entry(fd.as_raw_fd(), request, false);
                // SAFETY: `calls` stays borrowed until each has its result, or the guard has aborted the process.
                unsafe { self.push(&call.user_data(FIRST_NOW + queued as u64)) };
                queued += 1;
            }
            self.run_tagged(Some(Duration::ZERO), |tag, result| match tag.checked_sub(FIRST_NOW) {
                Some(index) => (results[index as usize], made) = (result, made + 1),
                None => complete(tag as u32, result),
            });
        }
        mem::forget(guard);
        results
    }

    /// Queues a request to end the call with this tag. Calls are taken in order, so it cannot hit a later one.
    pub fn cancel(&mut self, tag: u32) {
        // SAFETY: it uses no memory.
        unsafe { self.push(&opcode::AsyncCancel::new(tag.into()).build().user_data(CANCEL)) };
    }

    /// Queues a request that ends a wait once the poller has events, unless one is pending.
    pub fn watch_poller(&mut self) {
        if !mem::replace(&mut self.is_watching_poller, true) {
            let call = opcode::PollAdd::new(Fd(self.poller), libc::POLLIN as u32).build();
            // SAFETY: it uses no memory.
            unsafe { self.push(&call.user_data(POLLER)) };
        }
    }

    /// True from [`Ring::watch_poller`] until the poller has events.
    pub fn is_watching_poller(&self) -> bool {
        self.is_watching_poller
    }

    /// # Safety
    ///
    /// What `call` points to stays valid until its completion.
    #[inline]
    unsafe fn push(&mut self, call: &squeue::Entry) {
        // SAFETY: the caller's promise.
        unsafe { self.inner.submission().push(call) }.expect("the caller has made room");
    }

    /// Submits what is queued, waits at most `limit` for a completion, and hands each result to `complete`, with its tag.
    /// Returns whether the kernel may have left some work for the next call.
    #[inline]
    pub fn run(&mut self, limit: Option<Duration>, mut complete: impl FnMut(u32, i32)) -> bool {
        self.run_tagged(limit, |tag, result| complete(tag as u32, result))
    }

    #[inline]
    fn run_tagged(
        &mut self,
        mut limit: Option<Duration>,
        mut complete: impl FnMut(u64, i32),
    ) -> bool {
        loop {
            self.enter_or_abort(limit);
            let completions = self.inner.completion();
            let may_have_more = completions.len() >= MAY_BE_CUT_SHORT;
            for completion in completions {
                match completion.user_data() {
                    POLLER => self.is_watching_poller = false,
                    CANCEL => {}
                    tag => complete(tag, completion.result()),
                }
            }
            // A call that is done must not stay unread, or a forked child would make it again.
            if !self.inner.submission().cq_overflow() {
                return may_have_more;
            }
            limit = Some(Duration::ZERO);
        }
    }

    /// Unwinding would free memory that the kernel may still write to.
    fn enter_or_abort(&mut self, limit: Option<Duration>) {
        if let Err(error) = self.enter(limit) {
            abort(&format!("io_uring has failed: {error}"));
        }
    }

    /// Submits what is queued, and lets the kernel work. It waits at most `limit` for a first completion.
    fn enter(&mut self, limit: Option<Duration>) -> io::Result<()> {
        let queued = self.inner.submission().len() as u32;
        let wanted = u32::from(limit != Some(Duration::ZERO));
        let time = limit.filter(|_| wanted > 0).map(Timespec::from);
        let arguments =
            time.as_ref().map_or(SubmitArgs::new(), |time| SubmitArgs::new().timespec(time));
        // SAFETY: `EXT_ARG` says that the argument is of this type, and each queued call was vouched for.
        let entered = unsafe {
            self.inner.submitter().enter(queued, wanted, self.flags.bits(), Some(&arguments))
        };
        match entered.as_ref().map_err(io::Error::raw_os_error) {
            // The limit, a signal, or a passing lack of memory or room. What was not taken stays queued.
            Err(Some(libc::ETIME | libc::EINTR | libc::EAGAIN | libc::EBUSY)) => Ok(()),
            _ => entered.map(drop),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn no_result_is_lost_when_both_queues_overflow() {
        let poller = Poller::new().unwrap();
        let mut ring = match Ring::with_sizes(&poller, 2, 2) {
            // Only `.ci/ring` insists on a kernel that allows the ring.
            Err(_) if !cfg!(turnwise_on_ring) => return,
            ring => ring.unwrap(),
        };
        let pairs = [(); 100].map(|()| UnixStream::pair().unwrap());
        let (mut bytes, mut results) = ([0; 100], Vec::new());
        for ((tag, (near, far)), byte) in (0..).zip(&pairs).zip(bytes.chunks_mut(1)) {
            (&*far).write_all(&[tag as u8]).unwrap();
            if ring.is_full() {
                ring.enter_or_abort(Some(Duration::ZERO));
            }
            // SAFETY: both outlive the run below, which completes every call.
            unsafe { ring.queue(near.as_raw_fd(), &mut Request::Receive(byte), tag) };
        }
        assert!(ring.inner.submission().cq_overflow());
        ring.run(Some(Duration::ZERO), |tag, result| results.push((tag, result)));
        results.sort();
        assert!(results.into_iter().eq((0..100).map(|tag| (tag, 1))));
        assert!(bytes.into_iter().eq(0..100));
    }
}
