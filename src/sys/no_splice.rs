//! What stands in for a splicer where there is no `splice`: none can be made.

use std::io;

use super::descriptor::BorrowedFd;

pub(crate) enum Splicer {}

impl Splicer {
    pub fn new(_: BorrowedFd<'_>, _: usize) -> Option<Splicer> {
        None
    }

    pub fn fill(&self, _: BorrowedFd<'_>) -> io::Result<usize> {
        match *self {}
    }

    pub fn drain(&self, _: BorrowedFd<'_>, _: usize) -> io::Result<usize> {
        match *self {}
    }
}
