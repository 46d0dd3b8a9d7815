//! Reading, writing and copying a whole file.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use super::offload::{Fail, on_thread, pay_for};
use super::storage::{CACHED_PIECE, SLOW_PIECE};
use super::{File, OpenOptions};
use crate::scheduler::{in_task, on_behalf_of_caller};
use crate::sys::cache;
use crate::sys::file::{Medium, settle_flags};

/// All the bytes of a file.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).open_plain(path.as_ref())?;
    let (status, mut bytes) = (cache::status(&file), Vec::new());
    // Most files are small and cached. A read that asks for one byte more than the size, and gets exactly the size, has
    // the whole file.
    // This is for the benchmark row `file-std`.
    if let Ok(size @ 1..CACHED_PIECE) = usize::try_from(status.size)
        && status.medium != Medium::Remote
    {
        pay_for(Fail, size)?;
        bytes.resize(size + 1, 0);
        let count = cache::read(&file, status.medium, &mut bytes, None).unwrap_or(0);
        bytes.truncate(count);
        if count == size {
            return Ok(bytes);
        }
    }
    File::new(status, file, false).read_to_end(&mut bytes).map(|_| bytes)
}

/// All the text of a file. It fails with `InvalidData` unless that is UTF-8.
#[track_caller]
pub fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    into_text(read(path)?)
}

pub(super) fn into_text(bytes: Vec<u8>) -> io::Result<String> {
    String::from_utf8(bytes)
        .map_err(|_| io::Error::new(ErrorKind::InvalidData, "stream did not contain valid UTF-8"))
}

/// Makes `contents` the whole of a file, which is made if there is none.
#[track_caller]
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let contents = contents.as_ref();
    // A stored file takes one trip to a thread in place of two. That is for the benchmark row `write-small`.
    let write_if_stored = |mut file| match cache::status(&file) {
        status if status.medium == Medium::Stream => Ok(Some((status, file))),
        _ => {
            settle_flags(&file, false);
            file.write_all(contents).map(|()| None)
        }
    };
    let mut options = File::options();
    match options
        .write(true)
        .create(true)
        .truncate(true)
        .open_then(path.as_ref(), write_if_stored)?
    {
        Some((status, stream)) => File::new(status, stream, false).write_all(contents),
        None => Ok(()),
    }
}

/// Copies a file's bytes and permissions over whatever is at `to`. Returns how many bytes that was.
///
/// # Errors
///
/// As std's, and on [cancellation](super#cancellation), which may leave the first part of the copy at `to`.
#[track_caller]
pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<u64> {
    let (from, to) = (from.as_ref(), to.as_ref());
    if !in_task() {
        return on_thread(Fail, || fs::copy(from, to));
    }
    on_behalf_of_caller(|| copy_in_pieces(File::open(from)?, to))
}

fn copy_in_pieces(mut from: File, to: &Path) -> io::Result<u64> {
    let metadata = from.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "only a regular file can be copied"));
    }
    let (source, permissions) = (from.plain(), metadata.permissions());
    // Between two of its own files, std has the kernel do the copying.
    let copy_piece = |mut to: &fs::File| io::copy(&mut source.take(SLOW_PIECE as u64), &mut to);
    // The first piece shares the open's trip to a thread. That is for the benchmark row `copy-small`.
    let begin = |to: fs::File| {
        let status = cache::status(&to);
        if status.medium == Medium::Stream {
            return Ok((0, status, to));
        }
        settle_flags(&to, false);
        // The mode of the open went through the umask, and a file that existed has kept its own.
        if to.metadata()?.is_file() {
            to.set_permissions(permissions.clone())?;
        }
        Ok((copy_piece(&to)?, status, to))
    };
    let mut options = OpenOptions::for_copy_with(&permissions);
    let (mut total, status, to) =
        options.write(true).create(true).truncate(true).open_then(to, begin)?;
    let (mut to, mut latest) = (File::new(status, to, false), total);
    if to.is_stream() {
        return io::copy(&mut from, &mut to);
    }
    while latest == SLOW_PIECE as u64 {
        let to = to.plain();
        latest = on_thread(Fail, || copy_piece(to))?;
        total += latest;
    }
    Ok(total)
}
