//! Where a file call is made when it may have to wait: on a thread, or by a caller who cannot park.

use std::io;

use crate::cancel::is_cancelled;
use crate::scheduler::{SYSTEM_CALL, can_park, checkpoint, spend_budget_of};
pub(super) use crate::unblock::IfCancelled::{self, Fail, GoThrough};
use crate::unblock::{ThreadPool, lend_to};

/// Files have their own pool, so that long `unblock` calls cannot keep them waiting.
static THREADS: ThreadPool = ThreadPool::new("turnwise-files");

const LABEL: &str = "a file call";

/// Has a thread make `call`. If the caller cannot park or no thread can be had, the call is made here, since blocking
/// is better than losing a write.
#[track_caller]
pub(super) fn on_thread<T: Send>(
    if_cancelled: IfCancelled,
    call: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    // Spend budget here, since a thread may be done before the task has had to park.
    pay_for(if_cancelled, 0)?;
    let mut call = Some(call);
    let mut make = || call.take().expect("a call that is refused has not been made")();
    if can_park() {
        match lend_to(&THREADS, LABEL, if_cancelled, &mut make) {
            Err(error) if !is_cancelled(&error) => {}
            outcome => return outcome?,
        }
    }
    make()
}

/// Spends the budget for a call that is made in place and moves this many bytes. One turn's budget is enough for about
/// 1 MiB.
pub(super) fn pay_for(if_cancelled: IfCancelled, bytes: usize) -> io::Result<()> {
    let cost = SYSTEM_CALL + (bytes >> 13).min(64) as u8;
    match if_cancelled {
        Fail => checkpoint(cost)?,
        GoThrough => spend_budget_of(cost),
    }
    Ok(())
}
