//! Why a request has got no response of its handler's, and what its client and the log are told.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use hyper::header::{CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Response, StatusCode};

use crate::http::Body;
use crate::http::error::{AnyError, Error, Step, find, find_inside};
use crate::http::status::Rejection;
use crate::is_cancelled;
use crate::logging::{log_or_print, write_log};
use crate::net::ConnectionName;
use crate::panics::{self, Payload, ignore_panic};

/// The response that [`Server::serve`](super::Server::serve) would give for a handler's `error`, which is logged as it would be
/// there. It is for axum's handlers, whose errors must be responses.
///
/// ```
/// use turnwise::http::{self, Body, Response};
///
/// async fn page() -> Result<String, Response<Body>> {
///     turnwise::fs::read_to_string("index.html").map_err(http::error_response)
/// }
/// let router: axum::Router = axum::Router::new().route("/", axum::routing::get(page));
/// ```
pub fn error_response(error: io::Error) -> Response<Body> {
    Failure::from(error).into_response(None)
}

pub(super) type Outcome<B> = Result<Response<B>, Failure>;

pub(super) enum Failure {
    /// The server itself refuses the request, for this reason.
    Refusal(StatusCode, &'static str),
    Error(AnyError),
    Panic(Payload),
}

impl Failure {
    fn io_error(&self) -> Option<&io::Error> {
        if let Failure::Error(error) = self { find(&**error) } else { None }
    }

    fn rejection(&self) -> Option<&Rejection> {
        let Failure::Error(error) = self else { return None };
        find_inside(&**error).next()
    }

    fn is_cancellation(&self) -> bool {
        self.io_error().is_some_and(is_cancelled)
    }

    fn status(&self) -> StatusCode {
        let error = match self {
            Failure::Refusal(status, _) => return *status,
            Failure::Panic(_) => return StatusCode::INTERNAL_SERVER_ERROR,
            Failure::Error(error) => &**error,
        };
        if let Some(rejection) = self.rejection() {
            return rejection.status;
        }
        // A request's body that cannot be read is the client's fault.
        let is_of_body = |error: &&io::Error| {
            Error::inside(error).is_some_and(|it| it.step() == Step::RequestBody)
        };
        match find_inside(error).find(is_of_body).map(io::Error::kind) {
            Some(ErrorKind::TimedOut) => StatusCode::REQUEST_TIMEOUT,
            Some(ErrorKind::FileTooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            Some(_) => StatusCode::BAD_REQUEST,
            None if find_inside(error).any(|it: &io::Error| it.kind() == ErrorKind::TimedOut) => {
                StatusCode::GATEWAY_TIMEOUT
            }
            None => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// Logs a handler's failure, and makes the response to it.
    #[cold]
    pub fn into_response(self, peer: Option<SocketAddr>) -> Response<Body> {
        let mut response = Response::new(Body::empty());
        *response.status_mut() = self.status();
        if let Some(rejection) = self.rejection() {
            *response.body_mut() = rejection.message.as_str().into();
            // The message may quote the client, and no browser must take it for a page.
            let headers = response.headers_mut();
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
            headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        }
        self.report("a handler", peer);
        response
    }

    /// Logs it. Its message may quote the client, so it is escaped.
    #[cold]
    pub fn report(self, what: &str, peer: Option<SocketAddr>) {
        let name = ConnectionName(peer);
        let is_routine = !self.status().is_server_error() || self.is_cancellation();
        match self {
            Failure::Refusal(_, why) => write_log!(Info, "a request on {name} was refused: {why}"),
            Failure::Error(error) if is_routine => {
                write_log!(Info, "{what} on {name} ended: {:?}", error.to_string())
            }
            Failure::Error(error) => {
                log_or_print(format_args!("{what} on {name} failed: {:?}", with_causes(&*error)))
            }
            Failure::Panic(payload) => {
                let text = panics::message(&payload).unwrap_or_default();
                log_or_print(format_args!("{what} on {name} panicked: {text:?}"));
                ignore_panic(|| drop(payload));
            }
        }
    }

    /// For work that is given up because its client has left.
    pub fn cancelled() -> Failure {
        io::Error::from(crate::scheduler::GaveUp::Cancelled).into()
    }
}

impl<E: Into<AnyError>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Error(error.into())
    }
}

/// Some errors leave all that matters to their sources: postgres's says only "db error".
fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |it| it.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
