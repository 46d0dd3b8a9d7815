//! An exchange's hold on its upload, if it has one.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::upload::{Phase, Upload};
use crate::future;
use crate::http::Body;

/// Dropping it stops the upload. With none, it acts as one that has been sent.
pub(super) struct OwnUpload(pub Option<Upload>);

impl OwnUpload {
    pub fn phase(&self) -> Phase {
        self.0.as_ref().map_or(Phase::Sent, Upload::phase)
    }

    pub fn advance(&self, phase: Phase) {
        if let Some(upload) = &self.0 {
            upload.advance(phase);
        }
    }

    pub fn fail_at_end_of_input(&self, context: &Context<'_>) {
        if let Some(upload) = &self.0 {
            upload.fail_at_end_of_input(context);
        }
    }

    pub fn stop(&self) -> Option<Body> {
        self.0.as_ref()?.stop()
    }

    /// Lets the upload of a tunnel go on, and once the tunnel is `dropped`, for `limit` more.
    pub async fn linger(self, mut dropped: impl Future + Unpin, limit: Duration) {
        let mut timer = None;
        poll_fn(|context| {
            if self.poll_end(context).is_ready() {
                return Poll::Ready(());
            } else if timer.is_none() {
                let _ = ready!(Pin::new(&mut dropped).poll(context));
            }
            Pin::new(timer.get_or_insert_with(|| future::sleep(limit))).poll(context)
        })
        .await
    }

    pub fn poll_end(&self, context: &Context<'_>) -> Poll<io::Result<()>> {
        self.0.as_ref().map_or(Poll::Ready(Ok(())), |upload| upload.poll_end(context))
    }
}

impl Drop for OwnUpload {
    fn drop(&mut self) {
        self.stop();
    }
}
