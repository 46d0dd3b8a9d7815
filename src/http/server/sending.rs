//! A response's body on its way out. It keeps the request's record up to date, and holds the body to its stated length.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Buf;
use hyper::body::{Body, Frame, SizeHint};

use super::account::Exchange;
use super::failure::Failure;
use super::finished::Report;
use crate::http::error::AnyError;
use crate::http::headers::Missing;
use crate::panics::catch;
use crate::sys::explain;

pin_project_lite::pin_project! {
    pub(super) struct Sending<B> {
        #[pin]
        body: Option<B>,
        missing: Missing,
        stage: Stage,
        // It is dropped after the body, which may be the request's own.
        exchange: Exchange,
        report: Option<Box<Report>>,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unpolled,
    Polled,
    /// The first poll has failed, and was pending so that the head is sent. A client that gets nothing may send its request again.
    Failed,
}

const FAILED: &str = "the response's body failed";

impl<B: Body<Error: Into<AnyError>>> Sending<B> {
    #[inline]
    pub fn new(
        body: Option<(B, Missing)>,
        exchange: Exchange,
        report: Option<Box<Report>>,
    ) -> Sending<B> {
        let (body, missing) = body.unzip();
        exchange.0.note_sending();
        let missing = missing.unwrap_or(Missing(Some(0)));
        let mut sending = Sending { body, missing, stage: Stage::Unpolled, exchange, report: None };
        if let Some(mut report) = report {
            report.finished.is_whole = sending.is_end_stream() || missing.0 == Some(0);
            sending.report = Some(report);
        }
        sending
    }
}

impl<B: Body<Error: Into<AnyError>>> Body for Sending<B> {
    type Data = B::Data;
    type Error = &'static str;

    #[inline]
    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, Self::Error>>> {
        let this = self.project();
        let (Some(mut body), Exchange(entry)) = (this.body.as_pin_mut(), &*this.exchange) else {
            return Poll::Ready(None);
        };
        let stage = mem::replace(this.stage, Stage::Polled);
        if stage == Stage::Failed {
            return Poll::Ready(Some(Err(FAILED)));
        }
        let frame = match catch(|| body.as_mut().poll_frame(context)) {
            Ok(Poll::Ready(frame)) => frame.transpose().map_err(Failure::from),
            Ok(Poll::Pending) if entry.is_cut() => Err(Failure::cancelled()),
            Ok(Poll::Pending) => {
                entry.note_working();
                return Poll::Pending;
            }
            Err(payload) => Err(Failure::Panic(payload)),
        };
        let checked = frame.and_then(|frame| {
            let data = frame.as_ref().and_then(Frame::data_ref);
            let (bytes, is_last) =
                (data.map_or(0, Buf::remaining), data.is_none() || body.is_end_stream());
            this.missing.count(bytes, is_last).map_err(|cause| explain("it is wrong", cause))?;
            if let Some(report) = this.report {
                report.finished.bytes += bytes as u64;
                report.finished.is_whole = is_last || this.missing.0 == Some(0);
            }
            Ok(frame)
        });
        entry.note_sending();
        let failure = match checked {
            Ok(frame) => return Poll::Ready(frame.map(Ok)),
            Err(failure) => failure,
        };
        failure.report("a response's body", entry.account.peer);
        if stage == Stage::Polled {
            return Poll::Ready(Some(Err(FAILED)));
        }
        *this.stage = Stage::Failed;
        context.waker().wake_by_ref();
        Poll::Pending
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream) && self.missing.0.is_none_or(|it| it == 0)
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.missing.size_hint()
    }
}

impl<B> Sending<B> {
    /// For a body whose last piece may have been taken, but could not be sent.
    pub fn note_broken(self: Pin<&mut Self>) {
        if let Some(report) = self.project().report {
            report.finished.is_whole = false;
        }
    }
}
