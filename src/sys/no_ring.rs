//! What stands in for the ring where there is no io_uring: none can be made.

use std::io;
use std::time::Duration;

use super::descriptor::{BorrowedFd, RawFd};
use super::poller::Poller;
use super::request::Request;

pub(crate) enum Ring {}

impl Ring {
    pub fn new(_: &Poller) -> io::Result<Ring> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux has it"))
    }

    pub fn close(self) {
        match self {}
    }

    pub fn has_queued(&mut self) -> bool {
        match *self {}
    }

    pub fn is_full(&mut self) -> bool {
        match *self {}
    }

    /// # Safety
    ///
    /// It cannot be called.
    pub unsafe fn queue(&mut self, _: RawFd, _: &mut Request<'_>, _: u32) {
        match *self {}
    }

    pub fn make_now(
        &mut self,
        _: &mut [(BorrowedFd<'_>, Request<'_>)],
        _: impl FnMut(u32, i32),
    ) -> Vec<i32> {
        match *self {}
    }

    pub fn cancel(&mut self, _: u32) {
        match *self {}
    }

    pub fn watch_poller(&mut self) {
        match *self {}
    }

    pub fn is_watching_poller(&self) -> bool {
        match *self {}
    }

    pub fn run(&mut self, _: Option<Duration>, _: impl FnMut(u32, i32)) -> bool {
        match *self {}
    }
}
