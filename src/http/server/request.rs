//! Checking a request's head, and giving it one form in HTTP/1 and HTTP/2.

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode, Uri, Version};

use super::failure::Failure;
use crate::http::Body;

/// Afterwards the host is in `Host`, the cookies are in one header, and no header tells how the body was framed. The URI
/// has a host only for a CONNECT, or if an HTTP/1 client takes the server for a proxy.
#[inline]
pub(super) fn normalise(request: &mut Request<Body>, has_body: bool) -> Result<(), Failure> {
    check_host(request).map_err(|why| Failure::Refusal(StatusCode::BAD_REQUEST, why))?;
    let headers = request.headers_mut();
    if has_repeats(headers) {
        join_cookies(headers);
    }
    if has_body { remove_coding(headers) } else { Ok(()) }
}

/// RFC 9112, section 3.2, and RFC 9113, section 8.3.1.
#[inline]
fn check_host(request: &mut Request<Body>) -> Result<(), &'static str> {
    let headers = request.headers();
    let host = headers.get(header::HOST).map(HeaderValue::as_bytes);
    match host {
        None if request.version() == Version::HTTP_11 => return Err("it has no Host"),
        Some(host) if !is_host(host) => return Err("its Host is no host"),
        _ if has_repeats(headers) && headers.get_all(header::HOST).iter().count() > 1 => {
            return Err("it has several Hosts");
        }
        _ => {}
    }
    let Some(authority) = request.uri().authority().map(|it| it.as_str().as_bytes()) else {
        return Ok(());
    };
    let is_http2 = request.version() == Version::HTTP_2;
    if !is_host(authority) {
        return Err("its authority is no host");
    } else if is_http2 && host.is_some_and(|host| !host.eq_ignore_ascii_case(authority)) {
        return Err("its Host differs from its authority");
    }
    let host = authority.try_into().expect("it is part of a URI");
    request.headers_mut().insert(header::HOST, host);
    if is_http2 && request.method() != Method::CONNECT {
        let path = std::mem::take(request.uri_mut()).into_parts().path_and_query;
        *request.uri_mut() = path.map(Uri::from).unwrap_or_default();
    }
    Ok(())
}

/// Whether it has only the letters of a host and a port (RFC 3986, section 3.2.2).
#[inline]
fn is_host(text: &[u8]) -> bool {
    const IS_ALLOWED: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric()
                || matches!(
                    byte,
                    b'$'..=b'.' | b':' | b';' | b'[' | b']' | b'_' | b'~' | b'!' | b'='
                );
            byte += 1;
        }
        table
    };
    text.iter().all(|&byte| IS_ALLOWED[usize::from(byte)])
}

/// Whether any name has several values. Most requests have none, and asking is cheaper than looking.
#[inline]
fn has_repeats(headers: &HeaderMap) -> bool {
    headers.len() > headers.keys_len()
}

fn join_cookies(headers: &mut HeaderMap) {
    let pieces = Vec::from_iter(headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes));
    if pieces.len() > 1 {
        let joined = pieces.join(&b"; "[..]).try_into().expect("it is made of headers");
        headers.insert(header::COOKIE, joined);
    }
}

/// hyper undoes `chunked`, and would pass any other coding off as the body (RFC 9112, section 6.1).
fn remove_coding(headers: &mut HeaderMap) -> Result<(), Failure> {
    let count = headers.get_all(header::TRANSFER_ENCODING).iter().count();
    match headers.remove(header::TRANSFER_ENCODING) {
        Some(coding) if count > 1 || !coding.as_bytes().eq_ignore_ascii_case(b"chunked") => {
            Err(Failure::Refusal(StatusCode::NOT_IMPLEMENTED, "its Transfer-Encoding is unknown"))
        }
        _ => Ok(()),
    }
}
