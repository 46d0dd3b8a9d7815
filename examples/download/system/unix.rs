//! What the downloader asks of Linux and macOS.

use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags, XattrFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use turnwise::fs::{self, File, TryLockError};
use turnwise::shield;

const PLAIN_ONLY: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK);

pub fn check_writable(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(folder, Access::WRITE_OK)?)
}

/// In bytes.
pub fn longest_name(folder: &Path) -> u64 {
    rustix::fs::statvfs(folder).map_or(255, |status| status.f_namemax)
}

/// Raises the limit on descriptors towards `needed`, and returns it.
pub fn allow_descriptors(needed: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = needed.min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < needed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), maximum });
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// Opens a file for this process alone to write, and follows no link. Gives its length too, or `None` if another has it.
pub fn open_alone(path: &Path) -> io::Result<Option<(File, u64)>> {
    let file = File::options()
        .write(true)
        .create(true)
        .custom_flags(PLAIN_ONLY.bits() as i32)
        .open(path)?;
    let is_locked = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    let (found, named) = shield(|| (file.metadata(), fs::symlink_metadata(path)));
    let found = found?;
    // Its last owner may have renamed it between our open and our lock.
    let is_ours = !is_locked && named.is_ok_and(|named| named.ino() == found.ino());
    Ok(is_ours.then_some((file, found.len())))
}

/// This blocks, but it does not wait for the other end of a named pipe.
pub fn open_unless_link(
    options: &mut std::fs::OpenOptions,
    path: &Path,
) -> io::Result<std::fs::File> {
    options.custom_flags(PLAIN_ONLY.bits() as i32).open(path)
}

/// Sets an extended attribute, if the file system has them. This blocks.
pub fn set_attribute(path: &Path, name: &str, value: &str) {
    let _ = rustix::fs::lsetxattr(path, name, value.as_bytes(), XattrFlags::empty());
}

/// This blocks.
pub fn attribute_is(path: &Path, name: &str, value: &str) -> bool {
    let mut found = vec![0; value.len()];
    rustix::fs::lgetxattr(path, name, &mut found[..]) == Ok(value.len())
        && found == value.as_bytes()
}

/// Lets the same people use `new` as can use `old`, which it is about to replace. This blocks.
pub fn pass_on_permissions(old: &Path, new: &Path) {
    if let Some(old) = old.symlink_metadata().ok().filter(|old| old.is_file()) {
        // A file system with no permissions may refuse.
        let _ = std::fs::set_permissions(new, PermissionsExt::from_mode(old.mode() & 0o777));
    }
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// The form of a file's path that the system's own calls take, however long it is.
pub fn for_system(path: &Path) -> io::Result<PathBuf> {
    Ok(path.into())
}

/// Whether a terminal understands the codes that move the cursor.
pub fn can_draw() -> bool {
    std::env::var_os("TERM").is_some_and(|name| name != "dumb")
}
