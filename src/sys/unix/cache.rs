//! File calls that Linux answers from its caches, or refuses. None waits for a disk or a server.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, ResolveFlags, StatxFlags, makedev, openat2, statx};
use rustix::io::{Errno, ReadWriteFlags, preadv2};

use super::file::{Medium, Status, is_stream};
use super::mounts;

/// Whether the kernel has these calls and no filter forbids them. `RESOLVE_CACHED` came with 5.12, so this also rules out
/// 5.9 and 5.10, where a read that would wait can look like the end of the file.
fn is_usable() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let root = open_if_cached("/".as_ref(), OFlags::PATH);
        ANSWER.store(matches!(root, Ok(_) | Err(Errno::AGAIN | Errno::MFILE)).into(), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

fn open_if_cached(path: &Path, flags: OFlags) -> Result<File, Errno> {
    openat2(CWD, path, flags | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::CACHED).map(File::from)
}

/// `None` for any error but "no such file", the only one that std's call is sure to give too.
fn answer<T>(result: Result<T, Errno>) -> Option<io::Result<T>> {
    matches!(result, Ok(_) | Err(Errno::NOENT)).then(|| Ok(result?))
}

/// A handle that only names the file. Opening it makes no call to the file system. `None` if the file is remote.
fn find(path: &Path, flags: OFlags) -> Option<io::Result<File>> {
    let found = answer(is_usable().then(|| open_if_cached(path, flags | OFlags::PATH))?)?;
    (!found.as_ref().is_ok_and(|file| status(file).medium == Medium::Remote)).then_some(found)
}

/// Opens a file to read, in non-blocking mode. `None` if that might have to wait.
pub(crate) fn open(path: &Path) -> Option<io::Result<File>> {
    // A cached name does not keep NFS or FUSE from asking its server to open the file.
    if !is_usable() || mounts::is_any_remote() && find(path, OFlags::empty()).is_none() {
        return None;
    }
    answer(open_if_cached(path, OFlags::RDONLY | OFlags::NONBLOCK))
}

/// `None` if it might have to wait.
pub(crate) fn metadata(path: &Path, follows_link: bool) -> Option<io::Result<std::fs::Metadata>> {
    let flags = if follows_link { OFlags::empty() } else { OFlags::NOFOLLOW };
    Some(find(path, flags)?.and_then(|file| file.metadata()))
}

/// If the system will not say, the file counts as remote, for which no call is made in place.
pub(crate) fn status(file: &File) -> Status {
    let (flags, wanted) =
        (AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE | StatxFlags::SIZE);
    let found = statx(file, c"", flags, wanted)
        .map(|it| (it.stx_mode.into(), makedev(it.stx_dev_major, it.stx_dev_minor), it.stx_size))
        .or_else(|_| rustix::fs::fstat(file).map(|it| (it.st_mode, it.st_dev, it.st_size as u64)));
    match found {
        Ok((mode, ..)) if is_stream(mode) => Status { medium: Medium::Stream, size: 0 },
        // A block device's name lies in memory, but its bytes do not.
        Ok((mode, ..)) if mode & libc::S_IFMT == libc::S_IFBLK => {
            Status { medium: Medium::Disk, size: 0 }
        }
        Ok((_, device, size)) => Status { medium: mounts::medium_of(device), size },
        Err(_) => Status { medium: Medium::Remote, size: 0 },
    }
}

/// Reads what is in the cache, at `offset` or else at the file's position. `None` if nothing is, or on any refusal.
pub(crate) fn read(
    file: &File,
    medium: Medium,
    buffer: &mut [u8],
    offset: Option<u64>,
) -> Option<usize> {
    let flags = match medium {
        // tmpfs refuses the flag, but needs none.
        Medium::Memory if is_usable() => ReadWriteFlags::empty(),
        Medium::Disk if is_usable() => ReadWriteFlags::NOWAIT,
        _ => return None,
    };
    // The largest offset stands for the file's position.
    let offset = offset.map_or(Some(u64::MAX), |it| (it < u64::MAX).then_some(it))?;
    preadv2(file.as_fd(), &mut [IoSliceMut::new(buffer)], offset, flags).ok()
}
