//! A chain of redirects: where it has got to, and which headers may go there.

use std::io::{self, Read};
use std::time::Duration;

use hyper::header::{self, HeaderMap, HeaderName};
use hyper::http::request::Parts;
use hyper::{Method, Response};

use super::cookies::Cookies;
use super::target::Target;
use crate::http::Body;
use crate::http::error::Step;
use crate::timeout;

/// The only headers that go to another origin. Any other may be a credential.
const HARMLESS: [HeaderName; 6] = [
    header::USER_AGENT,
    header::ACCEPT,
    header::ACCEPT_LANGUAGE,
    header::ACCEPT_ENCODING,
    header::RANGE,
    header::IF_RANGE,
];

/// The headers that describe the body. They go to any origin with it, and are dropped with it.
const OF_THE_BODY: [HeaderName; 6] = [
    header::CONTENT_TYPE,
    header::CONTENT_LENGTH,
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::TRANSFER_ENCODING,
    header::EXPECT,
];

/// A redirect's body is read so that its connection can be used again, but only up to this length and for this time.
/// Beyond that, a new connection is quicker.
const LONGEST_UNWANTED: u64 = 16 << 10;
const UNWANTED_TIME: Duration = Duration::from_millis(100);

pub(super) struct Chain {
    first: Target,
    /// `None` until a redirect has come.
    latest: Option<Target>,
    followed: usize,
    most: usize,
    cookies: Cookies,
}

impl Chain {
    pub fn new(first: Target, most: usize) -> Chain {
        Chain { first, latest: None, followed: 0, most, cookies: Cookies::default() }
    }

    pub fn target(&self) -> &Target {
        self.latest.as_ref().unwrap_or(&self.first)
    }

    pub fn into_target(self) -> Target {
        self.latest.unwrap_or(self.first)
    }

    /// The headers for the present target, given those that the caller has asked for.
    pub fn headers(&self, asked: &HeaderMap) -> HeaderMap {
        let target = self.target();
        let is_trusted = target.origin == self.first.origin;
        let may_leave = |name| HARMLESS.contains(name) || OF_THE_BODY.contains(name);
        let mut headers = match is_trusted {
            true => asked.clone(),
            false => asked
                .iter()
                .filter(|it| may_leave(it.0))
                .map(|it| (it.0.clone(), it.1.clone()))
                .collect(),
        };
        if let Some(login) =
            target.login.as_ref().or(self.first.login.as_ref().filter(|_| is_trusted))
        {
            headers.entry(header::AUTHORIZATION).or_insert_with(|| login.clone());
        }
        self.cookies.add_to(&mut headers, target);
        headers
    }

    /// If `response` is a redirect to follow, this moves on, adapts `head`, and returns the next request's body. `copy`
    /// is a copy of the last request's body, if one could be made.
    pub fn follow(
        &mut self,
        head: &mut Parts,
        copy: Option<Body>,
        response: &mut Response<Body>,
    ) -> io::Result<Option<Body>> {
        let location = response.headers().get(header::LOCATION).filter(|_| self.most > 0);
        let (Some(location), status @ (301..=303 | 307 | 308)) =
            (location, response.status().as_u16())
        else {
            return Ok(None);
        };
        let becomes_get = status == 303 && head.method != Method::HEAD
            || status < 303 && head.method == Method::POST;
        let Some(body) = becomes_get.then(Body::empty).or(copy) else { return Ok(None) };
        if self.followed == self.most {
            let cause = io::Error::other(format!("more than {} redirects", self.most));
            return Err(Step::Redirect.failed(format_args!("gave up at {}", self.target()), cause));
        }
        let next = self
            .target()
            .join(location)
            .map_err(|cause| Step::Redirect.failed("a bad redirect", cause))?;
        if becomes_get {
            head.method = Method::GET;
            OF_THE_BODY.iter().for_each(|name| drop(head.headers.remove(name)));
        }
        self.cookies.keep(self.latest.as_ref().unwrap_or(&self.first), response.headers());
        (self.latest, self.followed) = (Some(next), self.followed + 1);

        if response.body().length().is_none_or(|length| length <= LONGEST_UNWANTED) {
            let mut unwanted = response.body_mut().take(LONGEST_UNWANTED);
            let _ = timeout(UNWANTED_TIME, || io::copy(&mut unwanted, &mut io::sink()));
        }
        Ok(Some(body))
    }
}
