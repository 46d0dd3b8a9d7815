//! A quicker way into a folder that was empty when the batch began.
//!
//! Looking for earlier files, locking a partial file and renaming it make up a quarter of the cost of a
//! small download. Here there are no earlier files, and a body that comes in one piece needs no partial one.

use std::cell::Cell;
use std::io;
use std::path::Path;

pub struct EmptyFolder<'a> {
    path: &'a Path,
    /// Not every file system has unnamed files, and before Linux 6.10 only root could name one.
    is_worth_trying: Cell<bool>,
}

impl<'a> EmptyFolder<'a> {
    pub fn at(path: &'a Path) -> Option<EmptyFolder<'a>> {
        let is_empty = path.read_dir().ok()?.next().is_none();
        is_empty.then(|| EmptyFolder { path, is_worth_trying: Cell::new(true) })
    }

    /// Makes a whole new file appear at once, or does nothing and returns false. The usual way then
    /// meets the same fault, if there is one, and reports it.
    pub fn save(&self, whole: &Path, bytes: &[u8]) -> bool {
        self.is_worth_trying.update(|is| is && write_then_name(self.path, whole, bytes).is_ok());
        self.is_worth_trying.get()
    }
}

#[cfg(target_os = "linux")]
fn write_then_name(folder: &Path, whole: &Path, bytes: &[u8]) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};
    use std::os::unix::fs::FileExt;

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = std::fs::File::from(open(folder, flags, 0o666.into())?);
    file.write_all_at(bytes, 0)?;
    Ok(linkat(&file, "", CWD, whole, AtFlags::EMPTY_PATH)?)
}

#[cfg(not(target_os = "linux"))]
fn write_then_name(_: &Path, _: &Path, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
