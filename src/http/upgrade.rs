//! A connection that has left HTTP for another protocol.

use std::fmt;
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::io::ReadBuf;

use super::carrier::Carrier;
use super::client::carrier_of;
use super::error::flatten;
use super::tunnel::Entrance;
use super::{Body, Response};
use crate::block_on;
use crate::io::HalfClose;
use crate::sync::shared;
use crate::sys::lock;

/// A connection after a `101 Switching Protocols` or a CONNECT. For WebSockets, use the feature `websocket`.
///
/// A server gets it through [`Body::upgrade`], and a client from [`Upgraded::from_response`]. `&Upgraded` is `Read` and
/// `Write` too, so one task can read while another writes. It must be used inside a run.
pub struct Upgraded {
    /// This is never locked across a wait.
    stream: Mutex<Carrier>,
    /// The stream keeps one waker for each direction, so readers take turns, and so do writers.
    reader: shared::Mutex<()>,
    writer: shared::Mutex<()>,
}

/// An extension of the response that has accepted a CONNECT over HTTP/2.
#[derive(Clone)]
pub(super) struct AcceptedTunnel(pub Arc<Mutex<Option<Entrance>>>);

impl Upgraded {
    /// The connection that `response` came on. It fails unless the server has agreed to an upgrade.
    #[track_caller]
    pub fn from_response(response: Response<Body>) -> io::Result<Upgraded> {
        match response.extensions().get().and_then(|AcceptedTunnel(it)| lock(it).take()) {
            Some(entrance) => Ok(entrance.open(response.into_body())),
            None => {
                let upgraded = block_on(hyper::upgrade::on(response))?;
                Ok(Upgraded::new(carrier_of(upgraded.map_err(|error| flatten(&error))?)))
            }
        }
    }

    pub(super) fn new(stream: Carrier) -> Upgraded {
        let (reader, writer) = (shared::Mutex::new(()), shared::Mutex::new(()));
        Upgraded { stream: Mutex::new(stream), reader, writer }
    }

    #[cfg(feature = "websocket")]
    pub(super) fn into_stream(self) -> Carrier {
        self.stream.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Half-closes: tells the peer that no more will be written. Reading goes on.
    #[track_caller]
    pub fn shutdown(&self) -> io::Result<()> {
        self.call(&self.writer, |stream, context| stream.output().poll_shutdown(context))
    }

    #[track_caller]
    fn call<T>(
        &self,
        turn: &shared::Mutex<()>,
        mut poll: impl FnMut(&mut Carrier, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> io::Result<T> {
        let _turn = turn.lock()?;
        block_on(poll_fn(|context| poll(&mut lock(&self.stream), context)))?
    }
}

macro_rules! read_and_write {
    ($type:ty) => {
        impl Read for $type {
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                let mut room = ReadBuf::new(buffer);
                self.call(&self.reader, |stream, context| stream.poll_read(context, &mut room))?;
                Ok(room.filled().len())
            }
        }

        impl Write for $type {
            #[track_caller]
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                let count = self.call(&self.writer, |stream, context| {
                    stream.output().poll_write(context, bytes)
                })?;
                // TLS may have held some bytes back. They count as written, so if the flush fails, the next call
                // reports it.
                let _ = self.flush();
                Ok(count)
            }

            #[track_caller]
            fn flush(&mut self) -> io::Result<()> {
                self.call(&self.writer, |stream, context| stream.output().poll_flush(context))
            }
        }
    };
}

read_and_write!(Upgraded);
read_and_write!(&Upgraded);

impl HalfClose for Upgraded {
    fn half_close(&self) -> io::Result<()> {
        self.shutdown()
    }
}

impl fmt::Debug for Upgraded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upgraded").finish_non_exhaustive()
    }
}
