//! Why a download failed, and whether trying again could help.

use std::io::{self, ErrorKind::*};
use std::path::Path;
use std::time::{Duration, SystemTime};

use turnwise::http::{self, Response, StatusCode, Step, header};

use crate::client::text_of;

pub enum Failure {
    /// By Ctrl-C or `--max-time`.
    Cancelled,
    Passing {
        cause: String,
        retry_after: Option<Duration>,
    },
    Lasting(String),
    /// A file that is not this download's has its name, or another run is making that file.
    Taken(String),
}

impl Failure {
    pub fn passing(cause: impl ToString) -> Failure {
        Failure::Passing { cause: cause.to_string(), retry_after: None }
    }

    /// For an error of the disk, which never passes.
    pub fn of_writing(path: &Path) -> impl Fn(io::Error) -> Failure {
        Failure::of_file("write", path)
    }

    pub fn of_reading(path: &Path) -> impl Fn(io::Error) -> Failure {
        Failure::of_file("read", path)
    }

    fn of_file(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Failure {
        move |error| match turnwise::is_cancelled(&error) {
            true => Failure::Cancelled,
            false => Failure::Lasting(format!("cannot {verb} {}: {error}", path.display())),
        }
    }

    pub fn of_status<B>(response: &Response<B>) -> Failure {
        let status = response.status();
        let cause = format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or(""));
        if !may_pass(status) {
            return Failure::Lasting(cause);
        }
        let retry_after = text_of(response, header::RETRY_AFTER).and_then(|text| {
            let date =
                || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
            text.parse().ok().map(Duration::from_secs).or_else(date)
        });
        Failure::Passing { cause, retry_after }
    }
}

fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

/// An error of the network.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        let inside = http::Error::inside(&error);
        let step = inside.map(http::Error::step);
        match error.kind() {
            _ if turnwise::is_cancelled(&error) => Failure::Cancelled,
            _ if inside.and_then(http::Error::proxy_status).is_some_and(may_pass) => {
                Failure::passing(error)
            }
            UnexpectedEof if step == Some(Step::Handshake) => {
                Failure::passing("the connection closed during the handshake for TLS")
            }
            UnexpectedEof if step == Some(Step::Proxy) => Failure::passing(error),
            NotFound if step == Some(Step::Handshake) => {
                Failure::Lasting(format!("{error}: use --cacert"))
            }
            UnexpectedEof => {
                Failure::passing("the connection closed before the response was whole")
            }
            ConnectionRefused | ConnectionReset | ConnectionAborted | NotConnected | BrokenPipe
            | TimedOut | HostUnreachable | NetworkUnreachable | NetworkDown => {
                Failure::passing(error)
            }
            // std gives the resolver's EAI_AGAIN no kind of its own.
            _ if error.to_string().contains("Temporary failure") => Failure::passing(error),
            // rustls has no wording for this one, which `openssl req -x509` causes by default.
            _ if error.to_string().contains("CaUsedAsEndEntity") => Failure::Lasting(
                "the server's certificate is a CA's; it needs basicConstraints=CA:FALSE".into(),
            ),
            _ => Failure::Lasting(error.to_string()),
        }
    }
}
