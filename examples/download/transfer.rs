//! One download, from first request to final name, as plain blocking code.

use std::io::Read;
use std::time::Duration;

use turnwise::{sleep, time, timeout};
use ureq::Body;
use ureq::http::{StatusCode, header};
use url::Url;

use crate::client::{Client, discard};
use crate::empty::EmptyFolder;
use crate::failure::Failure;
use crate::naming::Paths;
use crate::options::Options;
use crate::partial::Partial;
use crate::progress::Meter;
use crate::resume::{ContentRange, Version};

/// The longest that a server may keep us waiting through Retry-After.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub enum Success {
    Saved { bytes: u64 },
    AlreadyThere,
}

pub struct Transfer<'a> {
    pub options: &'a Options,
    pub client: &'a Client<'a>,
    pub url: &'a Url,
    pub paths: &'a Paths,
    pub empty: Option<&'a EmptyFolder<'a>>,
    pub meter: &'a Meter<'a>,
}

impl Transfer<'_> {
    pub fn run(&self) -> Result<Success, Failure> {
        let whole = &self.paths.whole;
        let refuse = |why| Err(Failure::Lasting(format!("{} {why}", whole.display())));
        let is_half_replaced = || self.options.overwrite && self.paths.partial.exists();
        match self.empty.is_none().then(|| whole.symlink_metadata().ok()).flatten() {
            Some(_) if self.options.resume && whole.is_file() && !is_half_replaced() => {
                return Ok(Success::AlreadyThere);
            }
            Some(found) if !found.is_file() => return refuse("exists and is not a plain file"),
            Some(_) if !self.options.overwrite => return refuse("exists: use --overwrite, or -c"),
            _ => {}
        }
        let mut partial = Partial::new(self.paths, self.url, self.empty);
        if self.options.resume {
            partial.adopt()?;
        }
        self.within_max_time(&mut partial)?;
        let bytes = partial.length();
        partial.finish(self.options.overwrite)?;
        Ok(Success::Saved { bytes })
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

    /// Pauses for 1 s, 2 s, 4 s and so on up to 32 s, or as long as the server asks.
    fn with_retries(
        &self,
        partial: &mut Partial,
        last_fault: &mut Option<String>,
    ) -> Result<(), Failure> {
        for retries in 0..self.options.retry {
            let (cause, retry_after) = match self.attempt(partial) {
                Err(Failure::Passing { cause, retry_after }) => (cause, retry_after),
                result => return result,
            };
            let pause =
                retry_after.unwrap_or_default().max(Duration::from_secs(1 << retries.min(5)));
            if pause > LONGEST_PAUSE {
                let cause = format!("{cause}, and the server asks for a wait of {pause:.0?}");
                return Err(Failure::Lasting(cause));
            }
            self.meter.pause(&cause, pause);
            *last_fault = Some(cause);
            sleep(pause)?;
        }
        self.attempt(partial).map_err(|failure| match (failure, self.options.retry) {
            (Failure::Passing { cause, .. }, retries @ 1..) => {
                Failure::Lasting(format!("{cause} ({} tries)", u64::from(retries) + 1))
            }
            (failure, _) => failure,
        })
    }

    /// Makes requests until the file is whole. Each turn of the loop makes the file longer, or gives
    /// up on what was there.
    fn attempt(&self, partial: &mut Partial) -> Result<(), Failure> {
        let mut may_start_over = true;
        loop {
            let (version, from) = (partial.resumable(), format!("bytes={}-", partial.length()));
            let asked = version.as_ref().map(|version| {
                [(header::RANGE, from.as_str()), (header::IF_RANGE, version.validator.as_str())]
            });
            let response = self.client.get(self.url, asked.as_ref().map_or(&[], |asked| asked))?;
            let range = ContentRange::of(&response);
            match (response.status(), &version, range) {
                (StatusCode::PARTIAL_CONTENT, Some(version), Some(range))
                    if range.start == partial.length() && version.fits(&response, range.length) =>
                {
                    self.receive(response.into_body(), partial, Some(range.length))?;
                    if partial.length() != range.end {
                        partial.distrust();
                        return Err(Failure::passing("the body does not match its Content-Range"));
                    } else if range.end == range.length {
                        return Ok(());
                    }
                }
                (StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE, Some(_), _)
                    if std::mem::take(&mut may_start_over) =>
                {
                    partial.distrust();
                }
                (StatusCode::PARTIAL_CONTENT, ..) => {
                    return Err(Failure::Lasting(
                        "the server sent a part that was not asked for".into(),
                    ));
                }
                (status, ..) if status.is_success() => {
                    let length = response.body().content_length();
                    partial.restart(Version::of(&response, length), length)?;
                    return self.receive(response.into_body(), partial, length);
                }
                _ => {
                    let failure = Failure::of_status(&response);
                    discard(response);
                    return Err(failure);
                }
            }
        }
    }

    fn receive(
        &self,
        body: Body,
        partial: &mut Partial,
        length: Option<u64>,
    ) -> Result<(), Failure> {
        self.meter.begin(partial.length(), length);
        let size = body.content_length().unwrap_or(u64::MAX).min(self.client.buffer_size() as u64);
        let (mut body, mut buffer) = (body.into_reader(), vec![0; size.max(1) as usize]);
        loop {
            match body.read(&mut buffer).map_err(ureq::Error::from)? {
                0 => return Ok(()),
                count => {
                    partial.append(&buffer[..count])?;
                    self.meter.advance(count as u64);
                }
            }
        }
    }
}
