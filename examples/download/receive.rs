//! Moving a body to the disk in large pieces, since each write is a trip to another thread.

use std::io::{self, BufRead, ErrorKind};
use std::time::Duration;

use turnwise::http::{Body, Bytes};
use turnwise::{time, timeout};

use crate::failure::Failure;

/// The longest that bytes wait in memory for more.
const GATHERING: Duration = Duration::from_millis(50);

/// Gives all of `body` to `save`, in pieces of about `size`. What has come before a fault is saved too.
pub fn in_pieces(
    mut body: Body,
    size: usize,
    stall_timeout: Duration,
    mut save: impl FnMut(Bytes) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let stalled = |_| Failure::passing(format!("timed out: stalled for {stall_timeout:?}"));
    loop {
        let chunk = time::within(stall_timeout, || body.read_chunk()).map_err(stalled)??;
        if chunk.is_empty() {
            return Ok(());
        } else if chunk.len() >= size / 2 || body.length() == Some(0) {
            save(chunk)?;
            continue;
        }
        let rest = body.length().unwrap_or(u64::MAX).min((size - chunk.len()) as u64);
        let mut piece = Vec::with_capacity(chunk.len() + rest as usize);
        piece.extend_from_slice(&chunk);
        drop(chunk);
        let gathered = timeout(GATHERING, || gather(&mut body, &mut piece));
        save(piece.into())?;
        // If it was the connection that timed out, the next read fails too.
        gathered.or_else(
            |error| if error.kind() == ErrorKind::TimedOut { Ok(()) } else { Err(error) },
        )?;
    }
}

/// Adds whole chunks for as long as `piece` has room.
fn gather(body: &mut Body, piece: &mut Vec<u8>) -> io::Result<()> {
    while (1..=piece.capacity() - piece.len()).contains(&body.fill_buf()?.len()) {
        piece.extend_from_slice(&body.read_chunk()?);
    }
    Ok(())
}
