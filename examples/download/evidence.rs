//! Asking the server whether a file that is there already is the one at a URL.

use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use turnwise::fs::{File, Metadata};
use turnwise::http::header::{self, HeaderMap};
use turnwise::http::{Bytes, StatusCode};
use turnwise::time;

use crate::client::text_of;
use crate::failure::Failure;
use crate::fetch::{Destination, Fetch};
use crate::hash::{ContentHash, Hasher};
use crate::range::ContentRange;
use crate::resume::Version;

/// How much is compared at each end of a large file.
const SAMPLE: u64 = 64 << 10;

/// What is known of the file at a URL. Its *own* file is the one under the name that it would get in an empty folder.
pub enum Evidence {
    /// Its own file has the same length and the same ends.
    SameEnds,
    /// Its own file has the same ends as a start of it.
    Longer,
    /// The hashes of all of it, if any file has that length; and of its start, if its own file is shorter.
    Hashed { whole: Option<(u64, ContentHash)>, start: Option<ContentHash> },
}

pub const UNLIKE: Evidence = Evidence::Hashed { whole: None, start: None };

/// Compares both ends of a large file with the server's. `None` if that cannot settle it, whatever the reason.
pub fn from_samples(fetch: &Fetch, path: &Path, file: &Metadata) -> Option<Evidence> {
    let length = Some(file.len()).filter(|&length| length > 2 * SAMPLE)?;
    let mut local = File::open(path).ok()?;
    let mut lengths = Vec::new();
    for start in [length - SAMPLE, 0] {
        let ours = local.seek(SeekFrom::Start(start)).and_then(|_| read_sample(&mut local)).ok()?;
        // Padding is the same in every file of its kind.
        if ours.iter().all(|&byte| byte == ours[0]) {
            return None;
        }
        let (theirs, their_length) = ask_for_sample(fetch, start, file)?;
        if ours != theirs {
            return Some(UNLIKE);
        }
        lengths.push(their_length);
    }
    (lengths[0] == lengths[1]).then_some(if lengths[0] == length {
        Evidence::SameEnds
    } else {
        Evidence::Longer
    })
}

fn read_sample(source: impl Read) -> io::Result<Vec<u8>> {
    let mut sample = vec![0; SAMPLE as usize];
    source.take(SAMPLE).read_exact(&mut sample).map(|()| sample)
}

/// Gives the length of the server's file too. `None` if that has changed since `ours` was written.
fn ask_for_sample(fetch: &Fetch, start: u64, ours: &Metadata) -> Option<(Vec<u8>, u64)> {
    let options = fetch.network.options;
    let ask = || {
        let range = format!("bytes={start}-{}", start + SAMPLE - 1).parse().ok()?;
        let response = fetch.ask(HeaderMap::from_iter([(header::RANGE, range)])).ok()?;
        let range =
            ContentRange::of(&response).filter(|it| it.span == Some(start..start + SAMPLE))?;
        let changed_at = text_of(&response, header::LAST_MODIFIED)
            .and_then(|it| httpdate::parse_http_date(it).ok());
        if response.status() != StatusCode::PARTIAL_CONTENT || changed_at > ours.modified().ok() {
            return None;
        }
        Some((read_sample(response.into_body()).ok()?, range.length?))
    };
    time::within(options.stall_timeout.min(options.max_time.unwrap_or(options.stall_timeout)), ask)
        .ok()?
}

/// Reads the file at the URL, for as long as it could still match a file of one of those `lengths`, or begin with its own.
pub fn from_contents(
    fetch: &Fetch,
    lengths: &HashSet<u64>,
    own_length: Option<u64>,
) -> Result<Evidence, Failure> {
    let (version, start) = (None, None);
    let mut reading = Reading {
        lengths,
        own_length,
        length: 0,
        version,
        hasher: Hasher::new(),
        start,
        needs_all: true,
    };
    match fetch.fill(&mut reading) {
        Ok(()) => Ok(Evidence::Hashed {
            whole: Some((reading.length, reading.hasher.so_far())),
            start: reading.start,
        }),
        Err(_) if reading.has_enough() => {
            Ok(Evidence::Hashed { whole: None, start: reading.start })
        }
        Err(failure) => Err(failure),
    }
}

struct Reading<'a> {
    lengths: &'a HashSet<u64>,
    own_length: Option<u64>,
    length: u64,
    version: Option<Version>,
    hasher: Hasher,
    start: Option<ContentHash>,
    needs_all: bool,
}

impl Reading<'_> {
    fn has_enough(&self) -> bool {
        !self.needs_all && (self.own_length.is_none() || self.start.is_some())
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
        // A short body is read to its end, so that its connection can be used again.
        self.needs_all =
            length.is_none_or(|length| length <= SAMPLE || self.lengths.contains(&length));
        self.own_length.take_if(|own| !self.needs_all && length <= Some(*own));
        self.stop_if_enough()
    }

    fn append(&mut self, mut bytes: Bytes) -> Result<(), Failure> {
        let end = self.length + bytes.len() as u64;
        if let Some(own) = self.own_length.filter(|own| (self.length..end).contains(own)) {
            self.hasher.add(&bytes.split_to((own - self.length) as usize));
            self.start = Some(self.hasher.so_far());
        }
        self.hasher.add(&bytes);
        self.length = end;
        self.stop_if_enough()
    }
}
