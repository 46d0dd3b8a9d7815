//! What every system can find out about a file or a failed call.

/// Where a file's bytes are, which decides how to reach them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Medium {
    /// A pipe, a socket or a terminal. It can be polled, and a call may have to wait for ever.
    Stream,
    /// tmpfs. A read or a write needs no disk.
    Memory,
    /// A read or a write may wait, but a seek or a look at the metadata does not.
    Disk,
    /// Any call may wait for a server.
    Remote,
}

#[derive(Clone, Copy)]
pub(crate) struct Status {
    pub medium: Medium,
    /// Zero if it is unknown, as for most of /proc.
    pub size: u64,
}

/// How a stored file has been opened.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flags {
    pub writes: bool,
    /// False with `O_DIRECT`, under which even a read that must not wait goes to the disk.
    pub uses_cache: bool,
}

/// Whose fault it is that an `accept` has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AcceptFailure {
    /// That one client is lost, or none came in time. The next call may succeed at once.
    Client,
    /// No call will ever succeed.
    Listener,
    /// Descriptors or memory have run out, or the cause is unknown.
    Shortage,
}
