//! The processor time of one thread, for another thread to read.

use std::time::Duration;

#[cfg(target_os = "linux")]
pub(crate) struct ThreadClock(libc::clockid_t);

#[cfg(target_os = "linux")]
impl ThreadClock {
    pub fn current() -> Option<ThreadClock> {
        let mut clock = 0;
        // SAFETY: the thread is alive, and the call writes one number.
        let failure = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        (failure == 0).then_some(ThreadClock(clock))
    }

    pub fn used(&self) -> Option<Duration> {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes one `timespec`.
        super::check(unsafe { libc::clock_gettime(self.0, &mut time) }).ok()?;
        Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

#[cfg(target_os = "macos")]
pub(crate) struct ThreadClock(libc::mach_port_t);

#[cfg(target_os = "macos")]
impl ThreadClock {
    pub fn current() -> Option<ThreadClock> {
        // SAFETY: the thread is alive. The port stays the thread's own, so it needs no release.
        Some(ThreadClock(unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) }))
    }

    pub fn used(&self) -> Option<Duration> {
        let (flavor, mut size) = (libc::THREAD_BASIC_INFO as _, libc::THREAD_BASIC_INFO_COUNT);
        // SAFETY: zeros are a valid record, and the call writes no more than its `size`.
        let (result, info) = unsafe {
            let mut info: libc::thread_basic_info = std::mem::zeroed();
            (libc::thread_info(self.0, flavor, (&raw mut info).cast(), &mut size), info)
        };
        let duration = |time: libc::time_value_t| {
            Duration::new(time.seconds as u64, 1000 * time.microseconds as u32)
        };
        (result == libc::KERN_SUCCESS)
            .then(|| duration(info.user_time) + duration(info.system_time))
    }
}
