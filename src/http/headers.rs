//! What a head says of its body: how long it is, and whether it waits for a word.

use std::io;

use hyper::body::SizeHint;
use hyper::header::{CONTENT_LENGTH, EXPECT, HeaderMap};

use super::error::invalid;

pub(super) fn expects_continue(headers: &HeaderMap) -> bool {
    headers.get(EXPECT).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"100-continue"))
}

/// How many bytes of a body are still to come, if that is known.
#[derive(Clone, Copy, Default)]
pub(super) struct Missing(pub Option<u64>);

impl Missing {
    /// It fails if the header is no number, or differs from the `length` that the body is known to have.
    #[inline]
    pub fn of(headers: &HeaderMap, length: Option<u64>) -> io::Result<Missing> {
        let mut agreed = length;
        // A head has so few headers that this costs less than a lookup.
        for (_, value) in headers.iter().filter(|(name, _)| *name == CONTENT_LENGTH) {
            let Some(stated) = number_in(value.as_bytes()) else {
                return Err(invalid(format!("its Content-Length is {value:?}")));
            };
            if let Some(other) = agreed.replace(stated).filter(|&other| other != stated) {
                let cause = format!("its Content-Length is {stated}, but it has {other} bytes");
                return Err(invalid(cause));
            }
        }
        Ok(Missing(agreed))
    }

    pub fn size_hint(self) -> SizeHint {
        self.0.map_or_else(SizeHint::new, SizeHint::with_exact)
    }

    /// Counts the next bytes of the body, which may be its last.
    #[inline]
    pub fn count(&mut self, bytes: usize, is_last: bool) -> io::Result<()> {
        let Some(missing) = &mut self.0 else { return Ok(()) };
        let too_long = || invalid("it is longer than its Content-Length");
        *missing = missing.checked_sub(bytes as u64).ok_or_else(too_long)?;
        if is_last && *missing > 0 {
            return Err(invalid(format!("it is {missing} bytes shorter than its Content-Length")));
        }
        Ok(())
    }
}

/// std's `parse` would also take a sign.
#[inline]
fn number_in(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &digit: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
