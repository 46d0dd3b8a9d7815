//! Descriptors that can be given to a poller.

use std::fs::File;
use std::net;
#[cfg(unix)]
use std::os::unix::net as unix;

use super::child::ExitDescriptor;
use super::descriptor::{AsFd, AsRawFd};
use super::poller::Registrations;
use super::{pipe, standard};

/// A type that a [`Pollable`] can trust with a descriptor.
///
/// `AsFd` alone is not enough: it lends a descriptor only for the length of one borrow, and a poller
/// keeps it for longer.
///
/// # Safety
///
/// `as_fd` always gives the same descriptor, and it stays open for as long as the value lives, whatever
/// is done through a shared reference.
pub(crate) unsafe trait KeepsDescriptor: AsFd {}

macro_rules! keeps_descriptor {
    ($($type:ty),+) => {$(
        // SAFETY: each type either owns its descriptor and closes it only on drop, or stands for a
        // standard stream, which std takes to be open for the life of the process.
        unsafe impl KeepsDescriptor for $type {}
    )+};
}

keeps_descriptor!(net::TcpListener, net::TcpStream, net::UdpSocket);
keeps_descriptor!(
    ExitDescriptor,
    File,
    pipe::Reader,
    pipe::Writer,
    standard::Input,
    standard::Output
);
#[cfg(unix)]
keeps_descriptor!(unix::UnixListener, unix::UnixStream, unix::UnixDatagram);

/// Owns a descriptor, and takes it out of every poller before it closes.
pub(crate) struct Pollable<T> {
    /// Declared first, so that it is dropped while the descriptor is still open.
    registrations: Registrations,
    inner: T,
}

impl<T: KeepsDescriptor> Pollable<T> {
    pub fn new(inner: T) -> Pollable<T> {
        // SAFETY: `inner` keeps the descriptor open. It is only ever lent by shared reference, and
        // `registrations` is dropped before it is dropped or given up.
        let registrations = unsafe { Registrations::new(inner.as_fd().as_raw_fd()) };
        Pollable { registrations, inner }
    }
}

impl<T> Pollable<T> {
    #[inline]
    pub fn get(&self) -> &T {
        &self.inner
    }

    #[inline]
    pub fn registrations(&self) -> &Registrations {
        &self.registrations
    }

    pub fn into_inner(self) -> T {
        drop(self.registrations);
        self.inner
    }
}
