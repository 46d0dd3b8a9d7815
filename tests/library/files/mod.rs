//! Files and folders.

use std::io;
use std::path::Path;

use tempfile::TempDir;
use turnwise::Builder;

use crate::support::*;

#[cfg(target_os = "linux")] // Only Linux reads from the cache in place.
mod cache;
mod cancellation;
mod like_std;
#[cfg(unix)] // `mkfifo` is Unix-only.
mod pipes;
mod sharing;
#[cfg(target_os = "linux")] // It mounts a FUSE file system.
mod slow_server;

/// The system's own folder for temporary files may be tmpfs.
pub fn on_disk() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn on_each_medium() -> Vec<TempDir> {
    let in_memory = cfg!(target_os = "linux").then(|| tempfile::tempdir_in("/dev/shm").unwrap());
    [on_disk()].into_iter().chain(in_memory).collect()
}

/// Runs `test` in a new folder on disk.
#[track_caller]
fn in_a_folder(test: impl Fn(&Path) -> io::Result<()>) {
    check(Builder::new(), || test(on_disk().path()));
}

#[cfg(unix)]
pub fn make_named_pipe(path: &Path) {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()).unwrap();
    // SAFETY: the path ends with a zero.
    assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
}

/// Has the kernel forget the file's bytes from `offset` on.
fn evict(path: &Path, offset: u64) {
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.sync_all().unwrap();
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, offset, None, rustix::fs::Advice::DontNeed).unwrap();
    #[cfg(not(target_os = "linux"))]
    let _ = offset;
}
