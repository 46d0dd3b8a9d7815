//! Calls on a path: looking at it, and changing its name, its links or its permissions.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::path::{Path, PathBuf};

use super::offload::{Fail, GoThrough, on_thread, pay_for};
use crate::scheduler::in_task;
use crate::sys::cache;

/// What is known of a file or folder. It follows symbolic links.
#[track_caller]
pub fn metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    look_up(path.as_ref(), true)
}

/// As [`metadata`], but for a symbolic link it describes the link.
#[track_caller]
pub fn symlink_metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    look_up(path.as_ref(), false)
}

#[track_caller]
fn look_up(path: &Path, follows_link: bool) -> io::Result<Metadata> {
    pay_for(Fail, 0)?;
    if let Some(known) = in_task().then(|| cache::metadata(path, follows_link)).flatten() {
        return known;
    }
    on_thread(Fail, || if follows_link { fs::metadata(path) } else { fs::symlink_metadata(path) })
}

/// Whether anything is at `path`. It follows symbolic links, and fails if it cannot find out.
#[track_caller]
pub fn exists(path: impl AsRef<Path>) -> io::Result<bool> {
    match metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        found => found.map(|_| true),
    }
}

/// The absolute path, with no symbolic link, `.` or `..` in it.
#[track_caller]
pub fn canonicalize(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let path = path.as_ref();
    on_thread(Fail, || fs::canonicalize(path))
}

/// Where a symbolic link points.
#[track_caller]
pub fn read_link(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let path = path.as_ref();
    on_thread(Fail, || fs::read_link(path))
}

/// Moves a file or folder within its file system, and replaces a file that is at `to`.
#[track_caller]
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    on_thread(GoThrough, || fs::rename(from, to))
}

/// Removes a file, or a symbolic link.
#[track_caller]
pub fn remove_file(path: impl AsRef<Path>) -> io::Result<()> {
    let path = path.as_ref();
    on_thread(GoThrough, || fs::remove_file(path))
}

/// Gives the file at `original` a second name.
#[track_caller]
pub fn hard_link(original: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let (original, link) = (original.as_ref(), link.as_ref());
    on_thread(GoThrough, || fs::hard_link(original, link))
}

/// Makes a symbolic link that points to `original`, as [`std::os::unix::fs::symlink`] does.
#[cfg(unix)]
#[track_caller]
pub fn symlink(original: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let (original, link) = (original.as_ref(), link.as_ref());
    on_thread(GoThrough, || std::os::unix::fs::symlink(original, link))
}

/// Sets who may use a file or folder.
#[track_caller]
pub fn set_permissions(path: impl AsRef<Path>, permissions: Permissions) -> io::Result<()> {
    let path = path.as_ref();
    on_thread(GoThrough, || fs::set_permissions(path, permissions))
}
