//! Errors that say which step of an exchange failed.

use std::io::{self, ErrorKind};
use std::{error, fmt, iter};

use hyper::StatusCode;

use crate::is_cancelled;

pub(super) type AnyError = Box<dyn error::Error + Send + Sync>;

/// The details inside an `io::Error` of a [`Client`](super::Client) or of a body that comes from a peer. The
/// `io::Error` has the kind of the cause, and [cancellation](crate#cancellation) is passed on as it is.
///
/// ```
/// use turnwise::http::{Client, Error, Step};
///
/// let error = Client::new().get("gopher://localhost/").unwrap_err();
/// assert_eq!(Error::inside(&error).map(Error::step), Some(Step::Request));
/// ```
#[derive(Debug)]
pub struct Error {
    step: Step,
    /// What failed, in words. The cause is printed after it.
    what: String,
    cause: io::Error,
    status: Option<StatusCode>,
}

/// The steps of an exchange, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Making sense of the URL and the headers.
    Request,
    /// Looking up the name of the server or of the proxy.
    Lookup,
    /// Connecting to the server or to the proxy.
    Connect,
    /// Reading the proxy's settings, or asking it for a tunnel.
    Proxy,
    /// Loading the root certificates, or the TLS handshake.
    Handshake,
    /// Sending the request, and waiting for the head of the response.
    Response,
    /// Following a redirect.
    Redirect,
    /// Reading the body of a response.
    ResponseBody,
    /// On a server, reading the body of a request.
    RequestBody,
}

impl Error {
    /// The `Error` that `error` holds, if any.
    pub fn inside(error: &io::Error) -> Option<&Error> {
        error.get_ref()?.downcast_ref()
    }

    /// The step that failed.
    pub fn step(&self) -> Step {
        self.step
    }

    /// The status with which an HTTP proxy has refused a tunnel.
    pub fn proxy_status(&self) -> Option<StatusCode> {
        self.status.filter(|_| self.step == Step::Proxy)
    }

    /// The status of a response that has failed [`error_for_status`](super::ResponseExt::error_for_status), or that has refused
    /// a WebSocket.
    pub fn status(&self) -> Option<StatusCode> {
        self.status.filter(|_| self.step == Step::Response)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.what, self.cause)
    }
}

impl error::Error for Error {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}

/// The cause when a proxy will not open a tunnel, or a status has been made an error.
#[derive(Debug)]
pub(super) struct BadStatus(pub StatusCode);

impl fmt::Display for BadStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.0)
    }
}

impl error::Error for BadStatus {}

impl Step {
    pub(super) fn failed(self, what: impl fmt::Display, cause: io::Error) -> io::Error {
        if is_cancelled(&cause) {
            return cause;
        }
        let status = cause.get_ref().and_then(|it| Some(it.downcast_ref::<BadStatus>()?.0));
        let (kind, what) = (cause.kind(), what.to_string());
        io::Error::new(kind, Error { step: self, what, cause, status })
    }

    /// For the two steps that read a body.
    pub(super) fn body_failed(self, cause: io::Error) -> io::Error {
        let whose = if self == Step::RequestBody { "request" } else { "response" };
        self.failed(format_args!("cannot read the {whose}'s body"), cause)
    }
}

pub(super) fn invalid(cause: impl Into<AnyError>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}

/// The first error of type `E` among `error` and its sources.
pub(super) fn find<'a, E: error::Error + 'static>(
    error: &'a (dyn error::Error + 'static),
) -> Option<&'a E> {
    iter::successors(Some(error), |it| it.source()).find_map(|it| it.downcast_ref())
}

/// As [`find`], but it also looks inside each `io::Error`, whose `source` skips the error that it holds.
pub(super) fn find_inside<'a, E: error::Error + 'static>(
    error: &'a (dyn error::Error + 'static),
) -> impl Iterator<Item = &'a E> {
    let next = |it: &&'a (dyn error::Error + 'static)| match it.downcast_ref::<io::Error>() {
        Some(outer) => Some(outer.get_ref()? as _),
        None => it.source(),
    };
    iter::successors(Some(error), next).filter_map(|it| it.downcast_ref())
}

/// Turns one of hyper's errors into an `io::Error` with the kind and the message of its deepest cause. hyper's own
/// message mostly names only a category.
pub(super) fn flatten(error: &(dyn error::Error + 'static)) -> io::Error {
    use ErrorKind::*;
    if let Some(ours) = find::<io::Error>(error).and_then(Error::inside) {
        return ours.step.failed(&ours.what, flatten(&ours.cause));
    } else if let Some(cause) =
        find::<io::Error>(error).or_else(|| find::<h2::Error>(error)?.get_io())
    {
        return match cause.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(cause.kind(), cause.to_string()),
        };
    } else if let Some(cause) = find::<h2::Error>(error) {
        let kind = if cause.is_remote() { ConnectionReset } else { InvalidData };
        return io::Error::new(kind, format!("HTTP/2 {cause}"));
    }
    let deepest = iter::successors(Some(error), |it| it.source()).last().unwrap_or(error);
    let kind = match find::<hyper::Error>(error) {
        Some(it) if it.is_incomplete_message() => UnexpectedEof,
        Some(it) if it.is_canceled() || it.is_closed() => ConnectionAborted,
        Some(it) if it.is_parse() => InvalidData,
        Some(it) if it.is_user() => InvalidInput,
        _ => ConnectionAborted,
    };
    io::Error::new(kind, deepest.to_string())
}
