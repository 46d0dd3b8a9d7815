//! Asking the server whether a file that is there already is the one at a URL.

use std::collections::HashSet;
use std::path::Path;

use turnwise::fs::Metadata;
use turnwise::http::Bytes;
use turnwise::unblock_scoped;
use url::Url;

use crate::failure::Failure;
use crate::fetch::{Destination, Fetch};
use crate::hash::{ContentHash, Hasher};
use crate::resume::Version;
use crate::stamp::Stamp;

/// A body up to this long is read to its end, so that its connection can be used again.
const SHORT: u64 = 64 << 10;

/// What is known of the file at a URL. Its *own* file is the one under the name that it would get in an empty folder.
pub enum Evidence {
    /// Its own file has the stamp of the version that the server has.
    Stamped,
    Hashed {
        /// The length and hash of all of it, if any file has that length.
        whole: Option<(u64, ContentHash)>,
        /// The hash of its start, if its own file is shorter.
        start: Option<ContentHash>,
        version: Option<Box<Version>>,
    },
}

/// Reads the file at the URL, for as long as it could still match a file of one of those `lengths`, or begin with its `own`.
pub fn gather(
    fetch: &Fetch,
    lengths: &HashSet<u64>,
    own: Option<(&Path, &Metadata)>,
) -> Result<Evidence, Failure> {
    let mut reading = Reading {
        url: &fetch.link.url,
        lengths,
        own,
        length: 0,
        version: None,
        hasher: Hasher::new(),
        start_length: None,
        start: None,
        needs_all: true,
        is_stamped: false,
    };
    let whole = match fetch.fill(&mut reading) {
        Ok(()) => Some((reading.length, reading.hasher.so_far())),
        Err(_) if reading.is_stamped => return Ok(Evidence::Stamped),
        Err(_) if reading.has_enough() => None,
        Err(failure) => return Err(failure),
    };
    Ok(Evidence::Hashed { whole, start: reading.start, version: reading.version.map(Box::new) })
}

struct Reading<'a> {
    url: &'a Url,
    lengths: &'a HashSet<u64>,
    own: Option<(&'a Path, &'a Metadata)>,
    length: u64,
    version: Option<Version>,
    hasher: Hasher,
    /// That of its own file, if that may be a start of the server's.
    start_length: Option<u64>,
    start: Option<ContentHash>,
    needs_all: bool,
    is_stamped: bool,
}

impl Reading<'_> {
    fn has_enough(&self) -> bool {
        self.is_stamped || !self.needs_all && (self.start_length.is_none() || self.start.is_some())
    }

    /// A failure is how a destination ends a fetch.
    fn stop_if_enough(&self) -> Result<(), Failure> {
        if self.has_enough() { Err(Failure::Cancelled) } else { Ok(()) }
    }
}

impl Destination for Reading<'_> {
    fn length(&self) -> u64 {
        self.length
    }

    fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    fn distrust(&mut self) -> Result<(), Failure> {
        self.version = None;
        Ok(())
    }

    fn restart(&mut self, version: Option<Version>, length: Option<u64>) -> Result<(), Failure> {
        (self.version, self.length, self.hasher, self.start) = (version, 0, Hasher::new(), None);
        self.needs_all =
            length.is_none_or(|length| length <= SHORT || self.lengths.contains(&length));
        if let Some((path, file)) = self.own {
            self.start_length =
                Some(file.len()).filter(|&own| self.needs_all || length > Some(own));
            if let Some(stamp) = Stamp::of(self.url, self.version.as_ref(), file) {
                self.is_stamped = unblock_scoped(|| stamp.is_on(path))?;
            }
        }
        self.stop_if_enough()
    }

    fn append(&mut self, mut bytes: Bytes) -> Result<(), Failure> {
        let end = self.length + bytes.len() as u64;
        if let Some(own) = self.start_length.filter(|own| (self.length..end).contains(own)) {
            self.hasher.add(&bytes.split_to((own - self.length) as usize));
            self.start = Some(self.hasher.so_far());
        }
        self.hasher.add(&bytes);
        self.length = end;
        self.stop_if_enough()
    }
}
