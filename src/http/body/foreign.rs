//! An async body of hyper's or of a user's, with its errors made `io::Error`s.

use std::io;
use std::pin::Pin;
use std::task::Context;

use bytes::Bytes;
use hyper::body::{Body, SizeHint};

use super::Polled;
use crate::http::error::{AnyError, flatten};

pin_project_lite::pin_project! {
    pub(super) struct Foreign<B> {
        #[pin]
        pub body: B,
    }
}

impl<B: Body<Data = Bytes, Error: Into<AnyError>>> Body for Foreign<B> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        self.project().body.poll_frame(context).map_err(|error| match error.into().downcast() {
            Ok(error) => *error,
            Err(error) => flatten(&*error),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
