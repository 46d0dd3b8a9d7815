//! Moving a socket's timeouts between the kernel, which keeps std's, and the [`Source`], which keeps ours.

use std::io::{self, ErrorKind};
use std::time::Duration;

use socket2::SockRef;

use crate::io::source::Source;
use crate::sys::descriptor::Direction;
use crate::sys::pollable::KeepsDescriptor;
use crate::sys::socket::AsSocket;

pub(super) trait Socket: KeepsDescriptor + AsSocket {}

impl<T: KeepsDescriptor + AsSocket> Socket for T {}

pub(super) fn take_from_kernel(source: &Source<impl Socket>) -> io::Result<()> {
    let options = SockRef::from(source.get());
    source.set_timeout(Direction::Read, options.read_timeout()?)?;
    source.set_timeout(Direction::Write, options.write_timeout()?)
}

/// Gives an accepted socket the timeouts that the kernel has passed on from its listener.
pub(super) fn inherit(
    listener: &Source<impl Socket>,
    accepted: &Source<impl Socket>,
) -> io::Result<()> {
    let has_any =
        listener.timeout(Direction::Read).or(listener.timeout(Direction::Write)).is_some();
    if has_any { take_from_kernel(accepted) } else { Ok(()) }
}

pub(super) fn give_to_kernel(source: &Source<impl Socket>) -> io::Result<()> {
    let options = SockRef::from(source.get());
    // The kernel counts microseconds, and takes zero for none.
    let timeout = |direction| source.timeout(direction).map(|it| it.max(Duration::from_micros(1)));
    let given = options.set_read_timeout(timeout(Direction::Read));
    unless_shut(given.and_then(|()| options.set_write_timeout(timeout(Direction::Write))))
}

/// macOS refuses every option once both directions are shut. No call can wait then, and there may still be
/// data to read, so that is no failure.
pub(super) fn unless_shut(option_set: io::Result<()>) -> io::Result<()> {
    match option_set {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        result => result,
    }
}
