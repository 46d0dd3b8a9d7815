//! How long a body may be.

use std::io::{self, ErrorKind};

use crate::http::error::Step;

#[derive(Clone, Copy)]
pub(in crate::http) struct Limit {
    pub(super) bytes: u64,
    /// How many more may be taken from the source. `None` if only reads into memory are bounded.
    left: Option<u64>,
    /// Whose body it is, if it comes from a peer.
    pub(super) step: Option<Step>,
}

impl Default for Limit {
    fn default() -> Limit {
        Limit { bytes: u64::MAX, left: None, step: None }
    }
}

impl Limit {
    pub const REQUEST: Limit = Limit { bytes: 16 << 20, left: None, step: Some(Step::RequestBody) };
    pub const RESPONSE: Limit =
        Limit { bytes: 1 << 30, left: None, step: Some(Step::ResponseBody) };

    /// A limit that bounds every kind of read.
    pub(super) fn changed_to(self, bytes: u64) -> Limit {
        Limit { bytes, left: Some(bytes), ..self }
    }

    /// Fails if so many `more` bytes would be past the limit for a stream.
    #[inline]
    pub(super) fn check(&self, more: impl FnOnce() -> Option<u64>) -> io::Result<()> {
        match self.left {
            Some(left) if more().is_some_and(|more| more > left) => Err(self.error()),
            _ => Ok(()),
        }
    }

    /// Counts bytes that have been taken from the source.
    #[inline]
    pub(super) fn spend(&mut self, count: usize) -> io::Result<()> {
        self.check(|| Some(count as u64))?;
        self.left = self.left.map(|left| left - count as u64);
        Ok(())
    }

    #[cold]
    pub(super) fn error(&self) -> io::Error {
        let cause = format!("it is longer than the limit of {} bytes", self.bytes);
        let cause = io::Error::new(ErrorKind::FileTooLarge, cause);
        match self.step {
            Some(step) => step.body_failed(cause),
            None => crate::sys::explain("cannot read the body", cause),
        }
    }
}
