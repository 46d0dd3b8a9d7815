//! Reading a body into memory, within its limit.

use std::fmt::Display;
use std::io::{self, BufRead, ErrorKind, Read};

use bytes::Bytes;
use hyper::StatusCode;
use hyper::body::Body as _;

use super::Body;
use crate::http::error::Step;
use crate::http::status::Rejection;
use crate::scheduler::on_behalf_of_caller;

/// A stated length is believed, and room is made for it, up to so many times what has come.
const TRUST: usize = 256;

impl Body {
    /// Reads all of it. It fails past the [limit](Body::limit).
    #[track_caller]
    pub fn bytes(mut self) -> io::Result<Bytes> {
        self.require_length_within_limit()?;
        // Most bodies come in one piece, which needs no copy.
        let first = self.read_chunk()?;
        if self.is_end_stream() && first.len() as u64 <= self.limit.bytes {
            return Ok(first);
        }
        self.chunk = first;
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes).map(|_| bytes.into())
    }

    /// Reads all of it as UTF-8. It fails past the [limit](Body::limit).
    ///
    /// Other bytes give `InvalidData`, and a handler that returns that error for its request answers 400.
    ///
    /// ```
    /// assert_eq!(turnwise::http::Body::from("hello").text()?, "hello");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[track_caller]
    pub fn text(self) -> io::Result<String> {
        self.parse("UTF-8", |bytes| String::from_utf8(bytes.into()))
    }

    /// Reads all of it, and has `parse` make the `expected` thing of that.
    #[track_caller]
    pub(in crate::http) fn parse<T, E: Display>(
        self,
        expected: &str,
        parse: impl FnOnce(Bytes) -> Result<T, E>,
    ) -> io::Result<T> {
        let is_response = self.limit.step == Some(Step::ResponseBody);
        parse(self.bytes()?).map_err(|cause| {
            let what = format_args!("the body is not {expected}");
            let rejection = Rejection::because(StatusCode::BAD_REQUEST, what, cause);
            match is_response {
                // That a server has sent nonsense is not the fault of our own client.
                true => Step::ResponseBody
                    .body_failed(io::Error::new(ErrorKind::InvalidData, rejection.message)),
                false => io::Error::new(ErrorKind::InvalidData, rejection),
            }
        })
    }

    /// As `Read::read_to_end`, which would zero its room first, and copy all that it has each time that it doubles.
    pub(super) fn append_rest(
        body: &mut io::Take<&mut Body>,
        bytes: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let before = bytes.len();
        loop {
            let count = match body.fill_buf() {
                Ok([]) => return Ok(bytes.len() - before),
                Ok(chunk) => chunk.len(),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if bytes.capacity() - bytes.len() < count {
                let trusted = (bytes.len() - before + count).saturating_mul(TRUST);
                let stated =
                    body.get_ref().length().map_or(0, |it| it.min(trusted as u64) as usize);
                bytes.try_reserve(stated.max(count))?;
            }
            bytes.extend_from_slice(body.fill_buf()?);
            body.consume(count);
        }
    }

    /// Makes a call that gathers bytes in memory, and fails if it would gather more than the limit.
    #[track_caller]
    pub(super) fn gather(
        &mut self,
        call: impl FnOnce(&mut io::Take<&mut Body>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let most = self.limit.bytes;
        let mut allowed = self.by_ref().take(most.saturating_add(1));
        let result = on_behalf_of_caller(|| call(&mut allowed));
        if allowed.limit() > 0 {
            return result;
        }
        self.fail(self.limit.error());
        self.require_no_failure().and(result)
    }

    pub(super) fn require_length_within_limit(&self) -> io::Result<()> {
        match self.length() {
            Some(length) if length > self.limit.bytes => Err(self.limit.error()),
            _ => Ok(()),
        }
    }
}
