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
