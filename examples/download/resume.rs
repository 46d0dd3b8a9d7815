//! Which version of a file a partial file belongs to, in HTTP's terms and as it is stored.
//!
//! The stored form is five lines. Any text but that of formats 1 to 3 means "start over":
//!
//! ```text
//! turnwise-resume 3
//! url-sha256 <of the URL as given, without its login; in hexadecimal>
//! validator <a strong ETag or a Last-Modified date>
//! length <in bytes, or "unknown">
//! source-sha256 <of the URL that the redirects ended at, a space, and the Content-Encoding if there is one>
//! ```
//!
//! With an ETag, that URL is without its query. In format 2 the last hash is of the URL alone, always without its query.
//! Format 1 lacks the line.

use std::io::{self, Read};
use std::path::Path;

use turnwise::fs::File;
use turnwise::http::header::{self, HeaderMap, HeaderValue};
use turnwise::http::{Response, Uri};
use url::Url;

use crate::client::text_of;
use crate::failure::Failure;
use crate::hash::{UrlHash, sha256};

#[derive(Clone)]
pub struct Version {
    /// What goes into If-Range.
    validator: HeaderValue,
    pub length: Option<u64>,
    source: Source,
}

/// The URL that the redirects ended at, and the coding of the bytes. A validator tells versions apart only within those.
#[derive(Clone)]
enum Source {
    Seen {
        uri: Uri,
        coding: Option<HeaderValue>,
    },
    /// The hash that a record has.
    Recorded(String),
    /// That of format 2.
    RecordedPlace(String),
    /// Format 1 does not say.
    Unknown,
}

impl Source {
    fn of<B>(response: &Response<B>) -> Source {
        let Some(uri) = response.extensions().get().cloned() else { return Source::Unknown };
        let coding = response.headers().get(header::CONTENT_ENCODING);
        Source::Seen { uri, coding: coding.filter(|&coding| coding != "identity").cloned() }
    }

    /// The URL without its query.
    fn place(&self) -> Option<String> {
        let Source::Seen { uri, .. } = self else { return None };
        Some(format!("{}://{}{}", uri.scheme()?, uri.authority()?, uri.path()))
    }

    fn hash(&self, has_query: bool) -> Option<String> {
        match self {
            Source::Seen { uri, coding } => {
                let query = uri.query().filter(|_| has_query).map(|query| format!("?{query}"));
                let url = self.place()? + &query.unwrap_or_default();
                let coding = coding.as_ref().map(HeaderValue::as_bytes).unwrap_or_default();
                Some(sha256(&[url.as_bytes(), b" ", coding].concat()))
            }
            Source::Recorded(hash) => Some(hash.clone()),
            Source::RecordedPlace(_) | Source::Unknown => None,
        }
    }
}

impl Version {
    /// `None` if the server gives no sure way to tell versions apart (RFC 9110, section 13.1.5).
    fn of<B>(response: &Response<B>, length: Option<u64>) -> Option<Version> {
        let validator = match text_of(response, header::ETAG) {
            Some(tag) => Some(tag).filter(|tag| !tag.starts_with("W/")),
            // A file that changed in this very second may change again within it.
            None => text_of(response, header::LAST_MODIFIED)
                .filter(|&date| Some(date) != text_of(response, header::DATE)),
        };
        let validator = validator.filter(|text| !text.is_empty())?.parse().ok()?;
        Some(Version { validator, length, source: Source::of(response) })
    }

    /// The headers that ask for the bytes from `start` on, if the file is still this version.
    pub fn range_from(&self, start: u64) -> HeaderMap {
        let range = format!("bytes={start}-").parse().expect("it is ASCII");
        HeaderMap::from_iter([(header::RANGE, range), (header::IF_RANGE, self.validator.clone())])
    }

    /// Whether a response is of this version, as far as it says. Some servers ignore If-Range.
    pub fn fits<B>(&self, response: &Response<B>, length: Option<u64>) -> bool {
        let said = validators_of(response);
        (said == [None, None] || said.contains(&Some(&self.validator)))
            && self.length.zip(length).is_none_or(|(known, said)| known == said)
            && self.is_from(&Source::of(response))
    }

    /// Whether a part that fits also shows that it does. It must repeat an ETag, but not a date (RFC 9110, section 15.3.7).
    pub fn is_shown_by<B>(&self, part: &Response<B>) -> bool {
        self.is_dated() || validators_of(part) != [None, None]
    }

    fn is_from(&self, source: &Source) -> bool {
        match &self.source {
            Source::Unknown => true,
            Source::RecordedPlace(hash) => {
                source.place().is_some_and(|place| sha256(place.as_bytes()) == *hash)
            }
            known => known.hash(self.is_dated()) == source.hash(self.is_dated()),
        }
    }

    /// Many files have the same date, so then the query counts. Otherwise it does not, as a signed URL has a new one each time.
    fn is_dated(&self) -> bool {
        self.validator.to_str().is_ok_and(|text| httpdate::parse_http_date(text).is_ok())
    }

    pub fn to_record(&self, url: &Url) -> String {
        let validator = self.validator.to_str().unwrap_or_default();
        let length = self.length.map_or("unknown".into(), |length| length.to_string());
        let (url, source) =
            (UrlHash::of(url), self.source.hash(self.is_dated()).unwrap_or_default());
        format!(
            "turnwise-resume 3\nurl-sha256 {url}\nvalidator {validator}\nlength {length}\nsource-sha256 {source}\n"
        )
    }

    /// Gives the URL that the record is for, too. `None` if there is no whole record at `path`.
    pub fn read_record(path: &Path) -> Option<(UrlHash, Version)> {
        Version::from_record(&io::read_to_string(File::open(path).ok()?.take(64 << 10)).ok()?)
    }

    pub fn from_record(record: &str) -> Option<(UrlHash, Version)> {
        let hash_in = |line: &str| line.strip_prefix("source-sha256 ").map(String::from);
        let lines = Vec::from_iter(record.split('\n'));
        let [format, url, validator, length, ref rest @ .., ""] = lines[..] else { return None };
        let source = match (format, rest) {
            ("turnwise-resume 1", []) => Source::Unknown,
            ("turnwise-resume 2", [source]) => Source::RecordedPlace(hash_in(source)?),
            ("turnwise-resume 3", [source]) => Source::Recorded(hash_in(source)?),
            _ => return None,
        };
        let url = UrlHash::parse(url.strip_prefix("url-sha256 ")?)?;
        let validator = validator
            .strip_prefix("validator ")
            .filter(|text| !text.is_empty() && text.is_ascii())?;
        let length = match length.strip_prefix("length ")? {
            "unknown" => None,
            digits => Some(digits.parse().ok()?),
        };
        Some((url, Version { validator: validator.parse().ok()?, length, source }))
    }
}

fn validators_of<B>(response: &Response<B>) -> [Option<&HeaderValue>; 2] {
    [header::ETAG, header::LAST_MODIFIED].map(|name| response.headers().get(name))
}

/// The length that the server has last given for the file. A later response that starts over is held to it, unless it
/// shows that the file has changed.
#[derive(Default)]
pub struct Promise {
    length: Option<u64>,
    version: Option<Version>,
}

impl Promise {
    pub fn of(version: Option<&Version>) -> Promise {
        Promise { length: version.and_then(|it| it.length), version: version.cloned() }
    }

    pub fn length(&self) -> Option<u64> {
        self.length
    }

    /// Whether `response` may be of the same file, but has `stated` another length.
    pub fn may_be_broken_by<B>(&self, response: &Response<B>, stated: Option<u64>) -> bool {
        self.length.zip(stated).is_some_and(|(promised, stated)| promised != stated)
            && self.may_cover(response)
    }

    fn may_cover<B>(&self, response: &Response<B>) -> bool {
        self.version.as_ref().is_none_or(|version| version.fits(response, None))
    }

    /// Takes in a response that has the whole file, and gives its version.
    pub fn renew<B>(
        &mut self,
        response: &Response<B>,
        stated: Option<u64>,
    ) -> Result<Option<Version>, Failure> {
        let is_comparable = self.version.is_some() && validators_of(response) != [None, None];
        if is_comparable && self.may_be_broken_by(response, stated) {
            return Err(Failure::passing(
                "the server gives two lengths for one version of the file",
            ));
        }
        self.length = stated.or(self.length.filter(|_| self.may_cover(response)));
        self.version = Version::of(response, self.length);
        Ok(self.version.clone())
    }
}
