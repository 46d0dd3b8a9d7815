//! A request as it goes out on one connection: its target, and the headers that follow from its version and its body.

use std::io;

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Uri, Version};

use super::connection::Connection;
use super::redirect::Chain;
use crate::http::error::invalid;
use crate::http::headers::Missing;
use crate::http::http2::remove_connection_headers;

/// The length that the request will state for a body that is known to have `length`.
pub(super) fn stated_length(head: &Parts, length: Option<u64>) -> io::Result<Missing> {
    let missing = Missing::of(&head.headers, length)?;
    if missing.0.is_none() && head.version == Version::HTTP_10 {
        return Err(invalid("HTTP/1.0 cannot send a body of unknown length"));
    } else if missing.0 != Some(0) && head.method == Method::CONNECT {
        return Err(invalid("a CONNECT can have no body"));
    }
    Ok(missing)
}

/// The request for the chain's present target.
pub(super) fn prepare<B>(
    head: &Parts,
    chain: &Chain,
    connection: &Connection,
    (body, Missing(length)): (B, Missing),
) -> Request<B> {
    let (target, mut headers) = (chain.target(), chain.headers(&head.headers));
    let (mut uri, mut version) = (target.uri.clone(), Version::HTTP_11);
    // Some servers insist on a length for these, even if it is zero.
    let needs_length = [Method::POST, Method::PUT, Method::PATCH].contains(&head.method);
    match length {
        None => {
            _ = headers
                .entry(header::TRANSFER_ENCODING)
                .or_insert(HeaderValue::from_static("chunked"))
        }
        Some(0) if !needs_length => {}
        Some(length) => _ = headers.insert(header::CONTENT_LENGTH, length.into()),
    }
    if connection.http2().is_some() {
        remove_connection_headers(&mut headers);
        // HTTP/2 has no `Host`, and takes the name from the URI.
        if let Some(renamed) = headers.get(header::HOST).and_then(|host| target.with_host(host)) {
            headers.remove(header::HOST);
            uri = renamed;
        }
        version = Version::HTTP_2;
    } else {
        headers.entry(header::HOST).or_insert_with(|| target.host_header());
        match connection.route.forwarder() {
            Some(proxy) => {
                if let Some(login) = &proxy.http_login {
                    headers.entry(header::PROXY_AUTHORIZATION).or_insert_with(|| login.clone());
                }
            }
            None => uri = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from),
        }
        if head.version == Version::HTTP_10 {
            version = head.version;
        }
    }
    if head.method == Method::CONNECT {
        uri = target.origin.to_string().parse().expect("it is made of a URI's parts");
    }
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), uri);
    (*request.headers_mut(), *request.extensions_mut()) = (headers, head.extensions.clone());
    *request.version_mut() = version;
    request
}
