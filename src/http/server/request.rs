//! Checking a request's head, and giving it one form in HTTP/1 and HTTP/2.

use std::mem;

use hyper::header::{self, Entry, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode, Uri, Version};

use super::failure::Failure;

/// Afterwards the host is in `Host`, the cookies are in one header, and no header tells how the body was framed. The URI
/// has a host only for a CONNECT, or if an HTTP/1 client takes the server for a proxy.
#[inline]
pub(super) fn normalise(head: &mut Parts, has_body: bool) -> Result<(), Failure> {
    let (is_http2, mut hosts) =
        (head.version == Version::HTTP_2, head.headers.get_all(header::HOST).iter());
    let bad = |why| Err(Failure::Refusal(StatusCode::BAD_REQUEST, why));
    // RFC 9112, section 3.2, and RFC 9113, section 8.3.1.
    match (hosts.next(), hosts.next()) {
        (None, _) if head.version == Version::HTTP_11 => return bad("it has no Host"),
        (_, Some(_)) => return bad("it has several Hosts"),
        (Some(host), _) if !is_host(host.as_bytes()) => return bad("its Host is no host"),
        (Some(host), _)
            if is_http2
                && head
                    .uri
                    .authority()
                    .is_some_and(|it| host.to_str().is_ok_and(|host| it != host)) =>
        {
            return bad("its Host differs from its authority");
        }
        _ => {}
    }
    if let Some(authority) = head.uri.authority().map(Authority::as_str) {
        if !is_host(authority.as_bytes()) {
            return bad("its authority is no host");
        }
        head.headers.insert(header::HOST, authority.try_into().expect("it is part of a URI"));
        if is_http2 && head.method != Method::CONNECT {
            head.uri = mem::take(&mut head.uri)
                .into_parts()
                .path_and_query
                .map(Uri::from)
                .unwrap_or_default();
        }
    }
    if head.headers.get_all(header::COOKIE).iter().nth(1).is_some() {
        let pieces =
            Vec::from_iter(head.headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes));
        let joined = pieces.join(&b"; "[..]).try_into().expect("it is made of headers");
        head.headers.insert(header::COOKIE, joined);
    }
    // hyper undoes `chunked`, and would pass any other coding off as the body (RFC 9112, section 6.1).
    if has_body && let Entry::Occupied(codings) = head.headers.entry(header::TRANSFER_ENCODING) {
        let mut codings = codings.remove_entry_mult().1;
        if !codings.next().is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"chunked"))
            || codings.next().is_some()
        {
            return Err(Failure::Refusal(
                StatusCode::NOT_IMPLEMENTED,
                "its Transfer-Encoding is unknown",
            ));
        }
    }
    Ok(())
}

/// Whether it has only the letters of a host and a port (RFC 3986, section 3.2.2).
#[inline]
fn is_host(text: &[u8]) -> bool {
    text.iter().all(|byte| {
        matches!(byte, b'a'..=b'z' | b'0'..=b';' | b'A'..=b'[' | b'$'..=b'.' | b']' | b'_' | b'~' | b'!' | b'=')
    })
}
