//! Methods for the `http` crate's requests and responses.

use std::io;

use hyper::{Request, Response, Uri};
use percent_encoding::percent_decode_str;

use super::error::{BadStatus, Step};

mod sealed {
    pub trait Sealed {}

    impl<B> Sealed for hyper::Request<B> {}
    impl<B> Sealed for hyper::Response<B> {}
}

/// The parts of a request's URI, decoded. It is sealed.
pub trait RequestExt: sealed::Sealed {
    /// The segments of the path, but for empty ones. Each is decoded after the split, so it may hold a `/` or be `..`: check one
    /// before you use it as a file name. Bytes that are not UTF-8 become U+FFFD.
    ///
    /// ```
    /// use turnwise::http::{Request, RequestExt};
    ///
    /// let request = Request::get("/bands/AC%2FDC/?page=2").body(()).unwrap();
    /// assert_eq!(request.segments(), ["bands", "AC/DC"]);
    /// ```
    fn segments(&self) -> Vec<String>;

    /// The query, as a struct, a map or a list of pairs. A request with none has an empty one.
    ///
    /// ```
    /// use turnwise::http::{Request, RequestExt};
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Search { text: String, page: Option<u32> }
    ///
    /// let search: Search = Request::get("/?text=caf%C3%A9+noir").body(()).unwrap().query()?;
    /// assert_eq!((&search.text[..], search.page), ("café noir", None));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `InvalidData` if it does not fit `T`. A handler that returns that error answers 400, and says what is wrong.
    #[cfg(feature = "json")]
    fn query<T: serde::de::DeserializeOwned>(&self) -> io::Result<T>;
}

impl<B> RequestExt for Request<B> {
    fn segments(&self) -> Vec<String> {
        let segments = self.uri().path().split('/').filter(|segment| !segment.is_empty());
        segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into()).collect()
    }

    #[cfg(feature = "json")]
    fn query<T: serde::de::DeserializeOwned>(&self) -> io::Result<T> {
        super::json::parse_query(self.uri().query().unwrap_or_default())
    }
}

/// Makes a response's status an error. It is sealed.
pub trait ResponseExt: sealed::Sealed + Sized {
    /// Fails for a status from 400 on, which [`Error::status`](super::Error::status) then gives.
    ///
    /// A handler that returns that error answers 500, as another server's refusal says nothing about its own client.
    ///
    /// ```
    /// use turnwise::http::{Error, Response, ResponseExt, StatusCode};
    ///
    /// let error = Response::builder().status(404).body(()).unwrap().error_for_status().unwrap_err();
    /// assert_eq!(Error::inside(&error).and_then(Error::status), Some(StatusCode::NOT_FOUND));
    /// ```
    fn error_for_status(self) -> io::Result<Self>;
}

impl<B> ResponseExt for Response<B> {
    fn error_for_status(self) -> io::Result<Self> {
        if self.status().as_u16() < 400 {
            return Ok(self);
        }
        // The query is left out, as it may hold a secret.
        let uri = self.extensions().get::<Uri>().map(Uri::to_string);
        let server = uri.as_ref().and_then(|it| it.split('?').next()).unwrap_or("the server");
        let cause = io::Error::other(BadStatus(self.status()));
        Err(Step::Response.failed(format_args!("an error from {server}"), cause))
    }
}
