//! The processor time of one thread, for another thread to read.

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::time::Duration;

use windows_sys::Win32::System::Threading::{
    GetCurrentThreadId, GetThreadTimes, OpenThread, THREAD_QUERY_LIMITED_INFORMATION,
};

pub(crate) struct ThreadClock(OwnedHandle);

impl ThreadClock {
    pub fn current() -> Option<ThreadClock> {
        // SAFETY: neither call takes a pointer, and a handle that is given has no other owner.
        unsafe {
            let thread =
                OpenThread(THREAD_QUERY_LIMITED_INFORMATION, false.into(), GetCurrentThreadId());
            (!thread.is_null()).then(|| ThreadClock(OwnedHandle::from_raw_handle(thread)))
        }
    }

    /// Windows counts it in ticks of about 16 ms.
    pub fn used(&self) -> Option<Duration> {
        let [mut start, mut end, mut kernel, mut user] = Default::default();
        let thread = self.0.as_raw_handle();
        // SAFETY: the call writes only the four times.
        super::check(unsafe {
            GetThreadTimes(thread, &mut start, &mut end, &mut kernel, &mut user)
        })
        .ok()?;
        let tenths_of_micros = [kernel, user]
            .map(|it| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime));
        Some(Duration::from_nanos(100 * tenths_of_micros.iter().sum::<u64>()))
    }
}
