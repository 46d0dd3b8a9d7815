//! Errors that a handler answers with.

use std::fmt::{self, Display};
use std::io;

use hyper::StatusCode;

/// The most characters of a cause that may quote the client.
const LONGEST_CAUSE: usize = 300;

/// An error that makes a handler answer with `status`, and with `message` as plain text.
///
/// ```
/// use std::io;
/// use turnwise::http::{self, Body, Request, RequestExt, Response, StatusCode};
///
/// fn double(request: Request<Body>) -> io::Result<Response<Body>> {
///     let [number] = &request.segments()[..] else { return Err(http::error(StatusCode::NOT_FOUND, "no such page")) };
///     let number: u32 = number.parse().map_err(|cause| http::error(StatusCode::BAD_REQUEST, cause))?;
///     Ok(Response::new(Body::from((2 * u64::from(number)).to_string())))
/// }
/// ```
///
/// It still does so from inside another error, such as a `Box<dyn Error>` that has been given to `io::Error::other`. An axum handler
/// passes it to [`error_response`](super::error_response).
pub fn error(status: StatusCode, message: impl Display) -> io::Error {
    io::Error::other(Rejection { status, message: message.to_string() })
}

#[derive(Debug)]
pub(super) struct Rejection {
    pub status: StatusCode,
    pub message: String,
}

impl Rejection {
    pub fn because(status: StatusCode, what: impl Display, cause: impl Display) -> Rejection {
        let cause = cause.to_string();
        Rejection { status, message: format!("{what}: {cause:.LONGEST_CAUSE$}") }
    }
}

impl Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Rejection {}
