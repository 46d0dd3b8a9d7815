//! Windows has no fork, so there is nothing to count or to hold off.

pub(crate) fn set_in_run(_: bool) {}

pub(crate) fn watch_for_forks() {}

pub(crate) fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    work()
}

pub(crate) fn count() -> u32 {
    0
}

pub(crate) fn generation() -> u32 {
    0
}

/// Whether the system has ended the other threads, wherever they stood. It does that before the thread that ends the process
/// drops its thread-locals.
pub(crate) fn is_process_ending() -> bool {
    #[link(name = "ntdll")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}
