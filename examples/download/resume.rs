//! Which version of a file a partial file belongs to, in HTTP's terms and as it is stored.
//!
//! The stored form is four lines, and any other text means "start over":
//!
//! ```text
//! turnwise-resume 1
//! url-sha256 <of the URL as given, without its login; in hexadecimal>
//! validator <a strong ETag or a Last-Modified date>
//! length <in bytes, or "unknown">
//! ```

use ureq::http::{HeaderValue, Response, header};
use url::Url;

use crate::client::text_of;
use crate::list::anonymous;
use crate::naming::sha256;

#[derive(Clone)]
pub struct Version {
    /// What goes into If-Range.
    pub validator: String,
    pub length: Option<u64>,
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
        Some(Version { validator: validator.filter(|text| !text.is_empty())?.into(), length })
    }

    /// Whether a 206 is of this version, as far as it says. Some servers ignore If-Range.
    pub fn fits<B>(&self, response: &Response<B>, length: u64) -> bool {
        let said = [header::ETAG, header::LAST_MODIFIED].map(|name| text_of(response, name));
        (said == [None, None] || said.contains(&Some(&self.validator)))
            && self.length.is_none_or(|known| known == length)
    }

    pub fn to_record(&self, url: &Url) -> String {
        let length = self.length.map_or("unknown".into(), |length| length.to_string());
        format!("{}validator {}\nlength {length}\n", heading(url), self.validator)
    }

    pub fn from_record(record: &str, url: &Url) -> Option<Version> {
        let fields = record.strip_prefix(&heading(url))?.strip_prefix("validator ")?;
        let (validator, length) = fields.strip_suffix('\n')?.split_once("\nlength ")?;
        HeaderValue::from_str(validator).ok()?;
        let length = if length == "unknown" { None } else { Some(length.parse().ok()?) };
        Some(Version { validator: validator.into(), length })
    }
}

/// A hash, since a URL may hold a secret.
fn heading(url: &Url) -> String {
    format!("turnwise-resume 1\nurl-sha256 {}\n", sha256(anonymous(url).as_str().as_bytes()))
}

/// `Content-Range: bytes <start>-<end - 1>/<length>`
pub struct ContentRange {
    pub start: u64,
    pub end: u64,
    pub length: u64,
}

impl ContentRange {
    pub fn of<B>(response: &Response<B>) -> Option<ContentRange> {
        let text = text_of(response, header::CONTENT_RANGE)?.strip_prefix("bytes ")?;
        let (span, length) = text.split_once('/')?;
        let (first, last) = span.split_once('-')?;
        let [start, last, length] = [first, last, length].map(|number| number.trim().parse().ok());
        let (start, last, length): (u64, u64, u64) = (start?, last?, length?);
        (start <= last && last < length).then(|| ContentRange { start, end: last + 1, length })
    }
}
