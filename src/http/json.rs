//! JSON bodies and typed queries, on serde.

use std::io::{self, ErrorKind};

use hyper::StatusCode;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Body;
use super::error::invalid;
use super::status::Rejection;

/// Some editors begin a file with this, and `curl --json @file` sends it on.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Body {
    /// `value` as JSON. It sets the `Content-Type` of its request or response, unless one is given.
    ///
    /// ```
    /// use turnwise::http::Body;
    ///
    /// assert_eq!(Body::json(&("one", 2))?.read_json::<(String, u8)>()?, ("one".into(), 2));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If JSON cannot hold it, as for a map whose keys are lists.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> io::Result<Body> {
        let unfit = |cause| invalid(format!("the value cannot be written as JSON: {cause}"));
        serde_json::to_vec(value).map(Body::of_json).map_err(unfit)
    }

    /// Reads all of it as JSON, whatever its `Content-Type` was. It fails past the [limit](Body::limit).
    ///
    /// # Errors
    ///
    /// `InvalidData` if it is not JSON, or does not fit `T`. A handler that returns that error for its request answers 400, and says
    /// what is wrong.
    #[track_caller]
    pub fn read_json<T: DeserializeOwned>(self) -> io::Result<T> {
        self.parse("the expected JSON", |bytes| {
            let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
            serde_json::from_slice(text).map_err(|cause| {
                // Keeping track of the field slows the parser down, so only a second pass does it.
                let parser = &mut serde_json::Deserializer::from_slice(text);
                let traced = serde_path_to_error::deserialize::<_, T>(parser);
                traced.err().map_or_else(|| cause.to_string(), |cause| cause.to_string())
            })
        })
    }
}

pub(super) fn parse_query<T: DeserializeOwned>(query: &str) -> io::Result<T> {
    let parser = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(parser).map_err(|cause| {
        let rejection = Rejection::because(StatusCode::BAD_REQUEST, "the query is wrong", cause);
        io::Error::new(ErrorKind::InvalidData, rejection)
    })
}
