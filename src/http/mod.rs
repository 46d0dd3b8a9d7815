//! HTTP/1.1 and HTTP/2 in blocking style, on hyper 1 and h2. It needs the feature `http`, or `https` for TLS with the system's
//! root certificates. JSON and typed queries need the feature `json`, and WebSockets need `websocket`.
//!
//! ```
//! use std::io;
//! use turnwise::http::{Body, Client, Response, Server};
//!
//! let text = turnwise::run(|| {
//!     let server = Server::bind("127.0.0.1:0")?;
//!     let url = format!("http://{}/world", server.local_addr()?);
//!     let server = turnwise::spawn(|| {
//!         server.serve(|request| Ok(Response::new(Body::from(format!("hello {}", request.uri())))))
//!     });
//!     let text = Client::builder().no_proxy().build().get(&url)?.into_body().text();
//!     server.cancel();
//!     text
//! })?;
//! assert_eq!(text, "hello /world");
//! # Ok::<(), io::Error>(())
//! ```
//!
//! Requests and responses are the `http` crate's, so other crates take them as they are. A status is never an `Err`,
//! and a body that is cut short always is.

mod body;
mod carrier;
mod client;
mod error;
mod extensions;
mod headers;
mod http2;
#[cfg(feature = "json")]
mod json;
mod server;
mod status;
mod stream;
mod tunnel;
mod upgrade;
#[cfg(feature = "websocket")]
mod websocket;

pub use body::{Body, Events};
#[doc(no_inline)]
pub use bytes::Bytes;
pub use client::{Client, ClientBuilder};
pub use error::{Error, Step};
pub use extensions::{RequestExt, ResponseExt};
#[doc(no_inline)]
pub use hyper::http::{HeaderMap, Method, Request, Response, StatusCode, Uri, Version, header};
pub use server::{Finished, Server, error_response};
pub use status::error;
pub use upgrade::Upgraded;
#[cfg(feature = "websocket")]
pub use websocket::{Message, WebSocket};

/// The names of the versions in ALPN.
#[cfg(feature = "tls")]
mod alpn {
    pub const HTTP1_0: &[u8] = b"http/1.0";
    pub const HTTP1: &[u8] = b"http/1.1";
    pub const HTTP2: &[u8] = b"h2";
}
