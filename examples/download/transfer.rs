//! One download, from first request to final name, as plain blocking code.

use std::io::{self, Read};
use std::time::Duration;

use turnwise::http::{Body, Client, Method, Response, header};
use turnwise::{fs, sleep, time, timeout};

use crate::failure::Failure;
use crate::folder::Folder;
use crate::list::Link;
use crate::naming::Paths;
use crate::options::Options;
use crate::partial::Partial;
use crate::progress::Meter;
use crate::receive;
use crate::resume::{ContentRange, Version};

/// The longest that a server may keep us waiting through Retry-After.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub enum Success {
    Saved { bytes: u64 },
    AlreadyThere,
}

pub struct Transfer<'a> {
    pub options: &'a Options,
    pub client: &'a Client,
    pub folder: &'a Folder<'a>,
    /// How many bytes are written at a time.
    pub piece_size: usize,
    pub link: &'a Link,
    pub paths: &'a Paths,
    pub meter: &'a Meter<'a>,
}

impl Transfer<'_> {
    pub fn run(&self) -> Result<Success, Failure> {
        let Transfer { options, folder, paths, .. } = *self;
        if let Some(found) = folder.look(&paths.whole)? {
            let is_half_replaced = options.overwrite && folder.look(&paths.partial)?.is_some();
            if !(options.overwrite && found.is_file() && (is_half_replaced || !options.resume)) {
                return self.leave_alone();
            }
        }
        let mut partial = Partial::new(folder, paths, &self.link.url, options.overwrite);
        if options.resume {
            partial.adopt()?;
        }
        self.within_max_time(&mut partial)?;
        let bytes = partial.length();
        if partial.finish()? { Ok(Success::Saved { bytes }) } else { self.leave_alone() }
    }

    /// The outcome when the name is taken.
    fn leave_alone(&self) -> Result<Success, Failure> {
        let whole = &self.paths.whole;
        let refuse = |why| Err(Failure::Lasting(format!("{} {why}", whole.display())));
        let is_file = |found: io::Result<fs::Metadata>| found.is_ok_and(|it| it.is_file());
        turnwise::shield(|| match () {
            () if self.options.resume && is_file(fs::metadata(whole)) => Ok(Success::AlreadyThere),
            () if is_file(fs::symlink_metadata(whole)) => refuse("exists: use --overwrite, or -c"),
            () => refuse("exists and is not a plain file"),
        })
    }

    fn within_max_time(&self, partial: &mut Partial) -> Result<(), Failure> {
        let mut last_fault = None;
        let mut work = || self.with_retries(partial, &mut last_fault);
        let Some(limit) = self.options.max_time else { return work() };
        let start = time::now();
        let outcome = timeout(limit, work);
        let after = last_fault.map(|fault| format!(", after {fault}")).unwrap_or_default();
        outcome.map_err(|failure| match time::now() - start >= limit {
            true => Failure::Lasting(format!("timed out: not finished in {limit:?}{after}")),
            false => failure,
        })
    }

    /// Pauses for 1 s, 2 s, 4 s and so on up to 32 s, or as long as the server asks. A try that gets further than any
    /// before, and can be continued, counts as the first.
    fn with_retries(
        &self,
        partial: &mut Partial,
        last_fault: &mut Option<String>,
    ) -> Result<(), Failure> {
        let (mut retries, mut furthest) = (0, partial.length());
        loop {
            let (cause, retry_after) = match self.attempt(partial) {
                Err(Failure::Passing { cause, retry_after }) if self.options.retry > 0 => {
                    (cause, retry_after)
                }
                result => return result,
            };
            if partial.length() > furthest && partial.resumable().is_some() {
                (retries, furthest) = (0, partial.length());
            } else if retries == self.options.retry {
                return Err(Failure::Lasting(format!(
                    "{cause} ({} tries)",
                    u64::from(retries) + 1
                )));
            }
            let pause =
                retry_after.unwrap_or_default().max(Duration::from_secs(1 << retries.min(5)));
            if pause > LONGEST_PAUSE {
                let cause = format!("{cause}, and the server asks for a wait of {pause:.0?}");
                return Err(Failure::Lasting(cause));
            }
            self.meter.pause(&cause, pause);
            (*last_fault, retries) = (Some(cause), retries + 1);
            sleep(pause)?;
        }
    }

    /// Makes requests until the file is whole. Each turn of the loop makes the file longer, or gives
    /// up on what was there.
    fn attempt(&self, partial: &mut Partial) -> Result<(), Failure> {
        let (mut may_start_over, mut has_had_part) = (true, false);
        loop {
            let (version, have) = (partial.resumable(), partial.length());
            let response = self.ask(version.as_ref(), have)?;
            let range = ContentRange::of(&response).unwrap_or_default();
            let fitting = version.as_ref().filter(|it| it.fits(&response, range.length));
            let length = range.length.or(fitting.and_then(|it| it.length));
            match (response.status().as_u16(), fitting, range.span) {
                (206, Some(_), Some(span))
                    if span.start == have && length.is_none_or(|it| span.end <= it) =>
                {
                    let received = self.receive(response, partial, length);
                    if partial.length() > span.end
                        || received.is_ok() && partial.length() < span.end
                    {
                        partial.distrust();
                        return Err(Failure::passing("the body does not match its Content-Range"));
                    } else if received.is_err() || Some(span.end) == length {
                        return received;
                    }
                    has_had_part = true;
                }
                (416, Some(_), _) if length.map_or(has_had_part, |length| length == have) => {
                    return Ok(());
                }
                (206 | 416, ..) if version.is_some() && std::mem::take(&mut may_start_over) => {
                    has_had_part = false;
                    partial.distrust();
                }
                (206, ..) => {
                    return Err(Failure::Lasting(
                        "the server sent a part that was not asked for".into(),
                    ));
                }
                // Other successes, such as "accepted", do not carry the file.
                (status @ (200 | 201 | 203 | 204), ..) if status != 204 || have == 0 => {
                    let length = response.body().length();
                    partial.restart(Version::of(&response, length), length)?;
                    return self.receive(response, partial, length);
                }
                _ => {
                    let failure = Failure::of_status(&response);
                    discard(response.into_body());
                    return Err(failure);
                }
            }
        }
    }

    /// With `version`, it asks for the bytes from `start` on.
    fn ask(&self, version: Option<&Version>, start: u64) -> Result<Response<Body>, Failure> {
        let mut request = Client::request(Method::GET, self.link.as_given())?;
        let headers = request.headers_mut();
        for (name, value) in &self.options.headers {
            headers.append(name, value.clone());
        }
        if let Some(version) = version {
            headers.insert(header::RANGE, format!("bytes={start}-").parse().expect("it is ASCII"));
            headers.insert(header::IF_RANGE, version.validator.clone());
        }
        let response = self.client.send(request)?;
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

    fn receive(
        &self,
        response: Response<Body>,
        partial: &mut Partial,
        length: Option<u64>,
    ) -> Result<(), Failure> {
        self.meter.begin(partial.length(), length);
        receive::in_pieces(
            response.into_body(),
            self.piece_size,
            self.options.stall_timeout,
            |piece| {
                self.meter.advance(piece.len() as u64);
                partial.append(piece)
            },
        )
    }
}

/// Reads an unwanted body if it is short and prompt, so that its connection can be used again.
fn discard(body: Body) {
    let _ =
        timeout(Duration::from_millis(100), || io::copy(&mut body.take(16 << 10), &mut io::sink()));
}
