//! Where a file call is made when it may have to wait: on the ring, on a thread, or by a caller who cannot park.

use std::ffi::CString;
use std::io;
use std::path::Path;

use crate::cancel::is_cancelled;
use crate::scheduler::cancel::Region;
use crate::scheduler::driver::{fly_for_file, has_ring};
use crate::scheduler::wait::{SYSTEM_CALL, can_park, checkpoint, spend_budget_of};
use crate::sys::request::FileRequest;
pub(super) use crate::unblock::IfCancelled::{self, Fail, GoThrough};
use crate::unblock::{ThreadPool, lend_to};

/// Files have their own, so that long jobs of the user's cannot keep them waiting.
static THREADS: ThreadPool = ThreadPool::new("turnwise-files");

const LABEL: &str = "a file call";

/// Has a thread make `call`. If none can be had, blocking is better than losing a write.
#[track_caller]
pub(super) fn on_thread<T: Send>(
    if_cancelled: IfCancelled,
    call: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    // A thread may be done before the task has had to park.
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

/// Has the ring make a call. `None` if it has not, and the call is yet to be made.
#[track_caller]
pub(super) fn on_ring(
    if_cancelled: IfCancelled,
    request: FileRequest<'_>,
) -> Option<io::Result<usize>> {
    if !(has_ring() && can_park()) {
        return None;
    }
    match if_cancelled {
        Fail => match checkpoint(1) {
            Ok(()) => fly_for_file(request, LABEL),
            Err(cancelled) => Some(Err(cancelled.into())),
        },
        GoThrough => {
            let _shield = Region::shield();
            fly_for_file(request, LABEL)
        }
    }
}

/// The path as the ring takes it. `None` if there is no ring, or if it is one for std to refuse.
pub(super) fn for_ring(path: &Path) -> Option<CString> {
    CString::new(has_ring().then_some(path.as_os_str().as_encoded_bytes())?).ok()
}

/// Changes what lies at some paths: by `request` if there is a ring, and otherwise by `call`.
#[track_caller]
pub(super) fn change<const N: usize>(
    paths: [&Path; N],
    request: impl FnOnce(&[CString]) -> FileRequest<'_>,
    call: impl FnOnce() -> io::Result<()> + Send,
) -> io::Result<()> {
    if let Some(paths) = paths.into_iter().map(for_ring).collect::<Option<Vec<_>>>()
        && let Some(result) = on_ring(GoThrough, request(&paths))
    {
        return result.map(drop);
    }
    on_thread(GoThrough, call)
}

/// Spends the budget for a call that is made in place and moves so many bytes. A turn has room for about 1 MiB.
pub(super) fn pay_for(if_cancelled: IfCancelled, bytes: usize) -> io::Result<()> {
    let cost = SYSTEM_CALL + (bytes >> 13).min(64) as u8;
    match if_cancelled {
        Fail => checkpoint(cost)?,
        GoThrough => spend_budget_of(cost),
    }
    Ok(())
}
