//! A mark on a large file that says which version of which URL it is, so that `-c` need not fetch it to know.
//!
//! It is the extended attribute `user.turnwise`:
//!
//! ```text
//! turnwise-stamp 1 <SHA-256 of the resume record, the length, a space, and the time of the last change in nanoseconds>
//! ```
//!
//! So it stops counting when the file or the server's changes. A file without one is compared byte for byte, and so no
//! failure here is an error. Both calls block.

use std::fs::Metadata;
use std::path::Path;

use url::Url;

use crate::hash::sha256;
use crate::journal::time_of;
use crate::resume::Version;
use crate::system::{attribute_is, set_attribute};

const NAME: &str = "user.turnwise";

/// A smaller file is soon fetched again.
const SMALLEST: u64 = 1 << 20;

pub struct Stamp(String);

impl Stamp {
    /// `None` if the file gets none.
    pub fn of(url: &Url, version: Option<&Version>, file: &Metadata) -> Option<Stamp> {
        let record = version.filter(|_| file.len() >= SMALLEST)?.to_record(url);
        let facts = format!("{record}{} {}", file.len(), time_of(file)?);
        Some(Stamp(format!("turnwise-stamp 1 {}", sha256(facts.as_bytes()))))
    }

    pub fn put_on(&self, path: &Path) {
        set_attribute(path, NAME, &self.0);
    }

    pub fn is_on(&self, path: &Path) -> bool {
        attribute_is(path, NAME, &self.0)
    }
}
