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

use turnwise::http::header::{self, HeaderValue};
use turnwise::http::{Response, Uri};
use url::Url;

use crate::client::text_of;
use crate::list::anonymous;
use crate::naming::sha256;

#[derive(Clone)]
pub struct Version {
    /// What goes into If-Range.
    pub validator: HeaderValue,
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
    pub fn of<B>(response: &Response<B>, length: Option<u64>) -> Option<Version> {
        let validator = match text_of(response, header::ETAG) {
            Some(tag) => Some(tag).filter(|tag| !tag.starts_with("W/")),
            // A file that changed in this very second may change again within it.
            None => text_of(response, header::LAST_MODIFIED)
                .filter(|&date| Some(date) != text_of(response, header::DATE)),
        };
        let validator = validator.filter(|text| !text.is_empty())?.parse().ok()?;
        Some(Version { validator, length, source: Source::of(response) })
    }

    /// Whether a 206 or a 416 is of this version, as far as it says. Some servers ignore If-Range.
    pub fn fits<B>(&self, response: &Response<B>, length: Option<u64>) -> bool {
        let said = [header::ETAG, header::LAST_MODIFIED].map(|name| response.headers().get(name));
        (said == [None, None] || said.contains(&Some(&self.validator)))
            && self.length.zip(length).is_none_or(|(known, said)| known == said)
            && self.source.hash().is_none_or(|known| Some(known) == Source::of(response).hash())
    }

    pub fn to_record(&self, url: &Url) -> String {
        let validator = self.validator.to_str().unwrap_or_default();
        let length = self.length.map_or("unknown".into(), |length| length.to_string());
        let (url, source) = (hash_of(url), self.source.hash().unwrap_or_default());
        format!(
            "turnwise-resume 2\nurl-sha256 {url}\nvalidator {validator}\nlength {length}\nsource-sha256 {source}\n"
        )
    }

    pub fn from_record(record: &str, url: &Url) -> Option<Version> {
        let (hash, validator, length, source) = match Vec::from_iter(record.split('\n'))[..] {
            ["turnwise-resume 1", hash, validator, length, ""] => {
                (hash, validator, length, Source::Unknown)
            }
            ["turnwise-resume 2", hash, validator, length, source, ""] => (
                hash,
                validator,
                length,
                Source::Recorded(source.strip_prefix("source-sha256 ")?.into()),
            ),
            _ => return None,
        };
        let validator = validator.strip_prefix("validator ")?.parse().ok()?;
        let length = match length.strip_prefix("length ")? {
            "unknown" => None,
            digits => Some(digits.parse().ok()?),
        };
        (hash.strip_prefix("url-sha256 ")? == hash_of(url)).then_some(Version {
            validator,
            length,
            source,
        })
    }
}

/// A hash, since a URL may hold a secret.
fn hash_of(url: &Url) -> String {
    sha256(anonymous(url).as_str().as_bytes())
}

/// `Content-Range: bytes <start>-<end - 1>/<length>`, where either side of the slash may be `*`.
#[derive(Clone, Default)]
pub struct ContentRange {
    pub span: Option<std::ops::Range<u64>>,
    pub length: Option<u64>,
}

impl ContentRange {
    pub fn of<B>(response: &Response<B>) -> Option<ContentRange> {
        let text = text_of(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?;
        let (span, length) = text.split_once('/')?;
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let length = if length.trim() == "*" { None } else { Some(number(length)?) };
        let span = span
            .split_once('-')
            .and_then(|(first, last)| Some(number(first)?..number(last)?.checked_add(1)?));
        let span =
            span.filter(|span| !span.is_empty() && length.is_none_or(|length| span.end <= length));
        Some(ContentRange { span, length })
    }
}
