//! The cookies that the redirects of one chain have set. cookie_store knows the rules of RFC 6265.

use std::cmp::Reverse;

use cookie_store::{Cookie, CookieDomain};
use hyper::header::{self, HeaderMap, HeaderValue};
use url::Url;

use super::target::Target;

/// RFC 6265 asks a client to keep this many cookies for one host. Later ones are ignored.
const MOST_COOKIES: usize = 50;

/// Each has the port that set it, and goes to no other.
#[derive(Default)]
pub(super) struct Cookies(Vec<(Cookie<'static>, Option<u16>)>);

impl Cookies {
    pub fn keep(&mut self, from: &Target, headers: &HeaderMap) {
        let Some(url) = url_of(from) else { return };
        for line in headers.get_all(header::SET_COOKIE) {
            let Ok(cookie) = Cookie::parse(text_of(line), &url) else { continue };
            let is_too_wide = matches!(&cookie.domain, CookieDomain::Suffix(it) if !it.contains('.') && *it != from.origin.host);
            if is_too_wide || cookie.secure() == Some(true) && !from.origin.is_https {
                continue;
            }
            let identity = |it: &Cookie<'_>| {
                (it.name().to_owned(), it.domain.as_cow().map(String::from), String::from(&it.path))
            };
            self.0
                .retain(|(old, port)| (identity(old), *port) != (identity(&cookie), port_of(from)));
            if !cookie.is_expired() && self.0.len() < MOST_COOKIES {
                self.0.push((cookie, port_of(from)));
            }
        }
    }

    /// Adds those that go to `target`. They replace the caller's own of the same name.
    pub fn add_to(&self, headers: &mut HeaderMap, target: &Target) {
        let Some(url) = (!self.0.is_empty()).then(|| url_of(target)).flatten() else { return };
        let goes = |(cookie, port): &&(Cookie<'_>, _)| {
            let is_safe = target.origin.is_https || cookie.secure() != Some(true);
            *port == port_of(target) && is_safe && cookie.matches(&url) && !cookie.is_expired()
        };
        let mut cookies = Vec::from_iter(self.0.iter().filter(goes).map(|(cookie, _)| cookie));
        if cookies.is_empty() {
            return;
        }
        cookies.sort_by_key(|cookie| Reverse(cookie.path.len()));
        let given = Vec::from_iter(headers.get_all(header::COOKIE).iter().map(text_of)).join(";");
        let is_kept = |pair: &&str| {
            !pair.is_empty() && cookies.iter().all(|it| pair.split('=').next() != Some(it.name()))
        };
        let kept = given.split(';').map(str::trim_ascii).filter(is_kept).map(String::from);
        let pairs = Vec::from_iter(kept.chain(cookies.iter().map(|it| it.stripped().to_string())));
        let line = Vec::from_iter(pairs.join("; ").chars().map(|letter| letter as u8));
        headers.insert(header::COOKIE, line.try_into().expect("it is made of headers"));
    }
}

/// One letter for each byte, so that any value goes back as it came.
fn text_of(line: &HeaderValue) -> String {
    line.as_bytes().iter().copied().map(char::from).collect()
}

fn url_of(target: &Target) -> Option<Url> {
    Url::parse(&target.uri.to_string()).ok()
}

/// The usual ports of http and https count as one.
fn port_of(target: &Target) -> Option<u16> {
    Some(target.origin.port).filter(|port| ![80, 443].contains(port))
}
