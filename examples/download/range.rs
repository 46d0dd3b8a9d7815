//! The header `Content-Range`.

use std::ops::Range;

use turnwise::http::{Response, header};

use crate::client::text_of;

/// `bytes <start>-<end - 1>/<length>`, where either side of the slash may be `*`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContentRange {
    /// It is not empty, and lies within the length.
    pub span: Option<Range<u64>>,
    pub length: Option<u64>,
}

impl ContentRange {
    pub fn of<B>(response: &Response<B>) -> Option<ContentRange> {
        ContentRange::parse(text_of(response, header::CONTENT_RANGE)?)
    }

    pub fn parse(text: &str) -> Option<ContentRange> {
        let (_, text) =
            text.split_once([' ', '=']).filter(|(unit, _)| unit.eq_ignore_ascii_case("bytes"))?;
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

    /// Whether it says that some of the file is left out.
    pub fn is_only_a_part(&self) -> bool {
        self.span.as_ref().is_some_and(|span| {
            span.start > 0 || self.length.is_some_and(|length| span.end < length)
        })
    }
}
