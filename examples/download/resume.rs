//! Which version of a file a partial file belongs to, in HTTP's terms and as it is stored.
//!
//! The stored form is five lines. Format 1 lacks the last, and any other text means "start over":
//!
//! ```text
//! turnwise-resume 2
//! url-sha256 <of the URL as given, without its login; in hexadecimal>
//! validator <a strong ETag or a Last-Modified date>
//! length <in bytes, or "unknown">
//! source-sha256 <of the URL that the redirects ended at, without its query>
//! ```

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

/// The URL that the redirects ended at. A validator tells versions apart only there.
#[derive(Clone)]
enum Source {
    Seen(Uri),
    Recorded(String),
    /// Format 1 does not say.
    Unknown,
}

impl Source {
    fn of<B>(response: &Response<B>) -> Source {
        response.extensions().get().cloned().map_or(Source::Unknown, Source::Seen)
    }

    /// The query is left out, because a signed URL has a new one each time.
    fn hash(&self) -> Option<String> {
        match self {
            Source::Seen(uri) => Some(sha256(
                format!("{}://{}{}", uri.scheme()?, uri.authority()?, uri.path()).as_bytes(),
            )),
            Source::Recorded(hash) => Some(hash.clone()),
            Source::Unknown => None,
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
            && self.source.hash().is_none_or(|known| Some(known) == Source::of(response).hash())
    }

    pub fn to_record(&self, url: &Url) -> String {
        let validator = self.validator.to_str().unwrap_or_default();
        let length = self.length.map_or("unknown".into(), |length| length.to_string());
        let (url, source) = (UrlHash::of(url), self.source.hash().unwrap_or_default());
        format!(
            "turnwise-resume 2\nurl-sha256 {url}\nvalidator {validator}\nlength {length}\nsource-sha256 {source}\n"
        )
    }

    /// Gives the URL that the record is for, too. `None` if there is no whole record at `path`.
    pub fn read_record(path: &Path) -> Option<(UrlHash, Version)> {
        Version::from_record(&io::read_to_string(File::open(path).ok()?.take(64 << 10)).ok()?)
    }

    pub fn from_record(record: &str) -> Option<(UrlHash, Version)> {
        let (url, validator, length, source) = match Vec::from_iter(record.split('\n'))[..] {
            ["turnwise-resume 1", url, validator, length, ""] => {
                (url, validator, length, Source::Unknown)
            }
            ["turnwise-resume 2", url, validator, length, source, ""] => (
                url,
                validator,
                length,
                Source::Recorded(source.strip_prefix("source-sha256 ")?.into()),
            ),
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
