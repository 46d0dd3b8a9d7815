//! Why a request has got no response of its handler's, and what its client and the log are told.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use hyper::{Response, StatusCode};

use crate::http::error::{AnyError, Error, Step, find};
use crate::is_cancelled;
use crate::logging::{log_or_print, write_log};
use crate::net::ConnectionName;
use crate::panics::{self, Payload, ignore_panic};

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

    /// A request's body that cannot be read is the client's fault.
    pub fn status(&self) -> StatusCode {
        if let Failure::Refusal(status, _) = self {
            return *status;
        }
        let is_of_body = |error: &&io::Error| {
            Error::inside(error).is_some_and(|it| it.step() == Step::RequestBody)
        };
        match self.io_error().filter(is_of_body).map(io::Error::kind) {
            Some(ErrorKind::TimedOut) => StatusCode::REQUEST_TIMEOUT,
            Some(ErrorKind::FileTooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
            Some(_) => StatusCode::BAD_REQUEST,
            None => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// Logs it. Its message may quote the client, so it is escaped.
    #[cold]
    pub fn report(self, what: &str, peer: Option<SocketAddr>) {
        let name = ConnectionName(peer);
        let is_routine =
            self.status().is_client_error() || self.io_error().is_some_and(is_cancelled);
        match self {
            Failure::Refusal(_, why) => write_log!(Info, "a request on {name} was refused: {why}"),
            Failure::Error(error) if is_routine => {
                write_log!(Info, "{what} on {name} ended: {:?}", error.to_string())
            }
            Failure::Error(error) => {
                log_or_print(format_args!("{what} on {name} failed: {:?}", error.to_string()))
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
