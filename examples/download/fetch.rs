//! Getting all the bytes of one URL, with retries and ranges, as plain blocking code.

use std::io::{self, Read};
use std::time::Duration;

use turnwise::http::header::{self, HeaderMap};
use turnwise::http::{Body, Bytes, Client, Method, Response};
use turnwise::{sleep, time, timeout};

use crate::failure::Failure;
use crate::list::Link;
use crate::options::Options;
use crate::progress::Meter;
use crate::range::ContentRange;
use crate::receive;
use crate::resume::{Promise, Version};

/// The longest that a server may keep us waiting through Retry-After.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// Where the bytes go.
pub trait Destination {
    /// How many bytes it has.
    fn length(&self) -> u64;

    /// The version that its bytes are from, if that is known.
    fn version(&self) -> Option<&Version>;

    /// Forgets that version, so that the next attempt starts over.
    fn distrust(&mut self) -> Result<(), Failure>;

    /// Gets ready for the first bytes of `version`.
    fn restart(&mut self, version: Option<Version>, length: Option<u64>) -> Result<(), Failure>;

    fn append(&mut self, bytes: Bytes) -> Result<(), Failure>;

    /// The version whose rest can be asked for.
    fn resumable(&self) -> Option<Version> {
        self.version().filter(|_| self.length() > 0).cloned()
    }
}

/// What all the fetches of a batch share.
pub struct Network<'a> {
    pub options: &'a Options,
    pub client: Client,
    /// How many bytes are written at a time.
    pub piece_size: usize,
}

pub struct Fetch<'a> {
    pub network: &'a Network<'a>,
    pub link: &'a Link,
    pub meter: &'a Meter<'a>,
}

impl Fetch<'_> {
    /// Succeeds only when `destination` has the whole file.
    pub fn fill(&self, destination: &mut dyn Destination) -> Result<(), Failure> {
        let mut last_fault = None;
        let mut work = || self.with_retries(destination, &mut last_fault);
        let Some(limit) = self.network.options.max_time else { return work() };
        time::within(limit, work).unwrap_or_else(|_| {
            let after = last_fault.map(|fault| format!(", after {fault}")).unwrap_or_default();
            Err(Failure::passing(format!("timed out: not finished in {limit:?}{after}")))
        })
    }

    /// Pauses for 1 s, 2 s, 4 s and so on up to 32 s, or as long as the server asks. A try that gets further than any
    /// before, and can be continued, counts as the first.
    fn with_retries(
        &self,
        destination: &mut dyn Destination,
        last_fault: &mut Option<String>,
    ) -> Result<(), Failure> {
        let (mut retries, mut furthest) = (0, destination.length());
        let (most_retries, mut promise) =
            (self.network.options.retry, Promise::of(destination.version()));
        loop {
            let (cause, retry_after) = match self.attempt(destination, &mut promise) {
                Err(Failure::Passing { cause, retry_after }) if most_retries > 0 => {
                    (cause, retry_after)
                }
                result => return result,
            };
            if destination.length() > furthest && destination.resumable().is_some() {
                (retries, furthest) = (0, destination.length());
            } else if retries == most_retries {
                return Err(Failure::passing(format!(
                    "{cause} ({} tries)",
                    u64::from(retries) + 1
                )));
            }
            let pause =
                retry_after.unwrap_or_default().max(Duration::from_secs(1 << retries.min(5)));
            if pause > LONGEST_PAUSE {
                return Err(Failure::passing(format!(
                    "{cause}, and the server asks for a wait of {pause:.0?}"
                )));
            }
            self.meter.pause(&cause, pause);
            (*last_fault, retries) = (Some(cause), retries + 1);
            sleep(pause)?;
        }
    }

    /// Makes requests until the file is whole. Each turn of the loop makes the file longer, or gives
    /// up on what was there.
    fn attempt(
        &self,
        destination: &mut dyn Destination,
        promise: &mut Promise,
    ) -> Result<(), Failure> {
        let (mut may_start_over, mut has_had_part) = (true, false);
        loop {
            let (version, have) = (destination.resumable(), destination.length());
            let response =
                self.ask(version.as_ref().map(|it| it.range_from(have)).unwrap_or_default())?;
            let range = ContentRange::of(&response).unwrap_or_default();
            let fitting = version.as_ref().filter(|it| it.fits(&response, range.length));
            let length = range.length.or(fitting.and_then(|it| it.length));
            let stated = response.body().length();
            let is_surely_whole = range.span.is_some() && range.length.is_some()
                || stated.is_some() && stated == promise.length();
            let content = match response.status().as_u16() {
                206 => Content::Part,
                // Some servers send a part as 200, with or without saying so.
                200 | 201 | 203 if range.is_only_a_part() => Content::Part,
                200 | 201 | 203 if version.is_some() && !is_surely_whole => Content::Part,
                200 | 201 | 203 => Content::Whole,
                204 if have == 0 && !promise.may_be_broken_by(&response, Some(0)) => Content::Whole,
                416 => Content::NothingThere,
                // Other successes, such as "accepted", do not carry the file.
                _ => Content::Other,
            };
            match (content, fitting, range.span) {
                (Content::Part, Some(version), Some(span))
                    if span.start == have
                        && version.is_shown_by(&response)
                        && length.is_none_or(|length| span.end <= length)
                        && stated.is_none_or(|stated| stated == span.end - span.start) =>
                {
                    self.receive(response, destination, Some(span.end), length)?;
                    if Some(span.end) == length {
                        return Ok(());
                    }
                    has_had_part = true;
                }
                (Content::NothingThere, Some(_), _)
                    if length.map_or(has_had_part, |length| length == have) =>
                {
                    return Ok(());
                }
                (Content::Part | Content::NothingThere, ..)
                    if version.is_some() && std::mem::take(&mut may_start_over) =>
                {
                    has_had_part = false;
                    destination.distrust()?;
                }
                (Content::Part, ..) => {
                    return Err(Failure::Lasting(
                        "the server sent a part that was not asked for".into(),
                    ));
                }
                (Content::Whole, ..) => {
                    let version = promise.renew(&response, range.length.or(stated))?;
                    destination.restart(version, promise.length())?;
                    return self.receive(response, destination, promise.length(), promise.length());
                }
                _ => {
                    let failure = Failure::of_status(&response);
                    discard(response.into_body());
                    return Err(failure);
                }
            }
        }
    }

    /// One request, with the user's headers and these.
    fn ask(&self, headers: HeaderMap) -> Result<Response<Body>, Failure> {
        let mut request = Client::request(Method::GET, self.link.as_given())?;
        for (name, value) in &self.network.options.headers {
            request.headers_mut().append(name, value.clone());
        }
        request.headers_mut().extend(headers);
        let response = self.network.client.send(request)?;
        // hyper takes off only the chunks, and only if they are the outermost coding.
        let codings = response.headers().get_all(header::TRANSFER_ENCODING).iter();
        let codings =
            Vec::from_iter(codings.map(|it| String::from_utf8_lossy(it.as_bytes()).to_lowercase()))
                .join(", ");
        match response.status().is_success()
            && !["", "identity", "chunked", "identity, chunked"].contains(&&*codings)
        {
            true => {
                Err(Failure::Lasting(format!("the transfer coding `{codings}` is not supported")))
            }
            false => Ok(response),
        }
    }

    /// The body must bring the destination to exactly `end`, if that is known. `length` is that of the whole file.
    fn receive(
        &self,
        response: Response<Body>,
        destination: &mut dyn Destination,
        end: Option<u64>,
        length: Option<u64>,
    ) -> Result<(), Failure> {
        self.meter.begin(destination.length(), length);
        let Network { options, piece_size, .. } = self.network;
        receive::in_pieces(response.into_body(), *piece_size, options.stall_timeout, |piece| {
            if end.is_some_and(|end| destination.length() + piece.len() as u64 > end) {
                destination.distrust()?;
                return Err(Failure::passing("the body is longer than the server has said"));
            }
            self.meter.advance(piece.len() as u64);
            destination.append(piece)
        })?;
        match end.filter(|&end| destination.length() < end) {
            Some(end) => Err(Failure::passing(format!(
                "the body has ended at {} of {end} bytes",
                destination.length()
            ))),
            None => Ok(()),
        }
    }
}

/// What a response carries.
enum Content {
    Whole,
    Part,
    /// The range that was asked for begins past the end.
    NothingThere,
    Other,
}

/// Reads an unwanted body if it is short and prompt, so that its connection can be used again.
fn discard(body: Body) {
    let _ =
        timeout(Duration::from_millis(100), || io::copy(&mut body.take(16 << 10), &mut io::sink()));
}
