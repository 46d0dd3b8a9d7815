//! What the downloader asks of Windows.

use std::io::{self, Seek, SeekFrom, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{self, Path, PathBuf};

use turnwise::fs::File;
use turnwise::{shield, unblock_scoped};
use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_DELETE, FILE_SHARE_READ,
};

/// Only a try can tell.
pub fn check_writable(folder: &Path) -> io::Result<()> {
    unblock_scoped(|| tempfile::tempfile_in(folder).map(drop))?
}

/// The limit is in units of UTF-16, and no name has more of those than bytes.
pub fn longest_name(_: &Path) -> u64 {
    255
}

/// There is no such limit.
pub fn allow_descriptors(needed: u64) -> u64 {
    needed
}

/// Opens a file for this process alone to write, and follows no link. Gives its length too, or `None` if another has it.
pub fn open_alone(path: &Path) -> io::Result<Option<(File, u64)>> {
    let mut options = File::options();
    options.write(true).create(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
    let file = match options.share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32) => {
            return Ok(None);
        }
        opened => opened?,
    };
    match shield(|| file.metadata())? {
        found if found.is_symlink() => Err(io::Error::other("it is a link")),
        found => Ok(Some((file, found.len()))),
    }
}

/// This blocks. It opens a link itself, which is then no plain file.
pub fn open_unless_link(
    options: &mut std::fs::OpenOptions,
    path: &Path,
) -> io::Result<std::fs::File> {
    options.custom_flags(FILE_FLAG_OPEN_REPARSE_POINT).open(path)
}

/// No extended attributes are kept.
pub fn set_attribute(_: &Path, _: &str, _: &str) {}

pub fn attribute_is(_: &Path, _: &str, _: &str) -> bool {
    false
}

/// A file has those of its folder.
pub fn pass_on_permissions(_: &Path, _: &Path) {}

pub fn write_all_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes))
}

/// The form of a file's path that the system's own calls take, however long it is. This may block.
pub fn for_system(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path).canonicalize()?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

/// Whether a terminal understands the codes that move the cursor. Asking turns them on in a console.
pub fn can_draw() -> bool {
    console::Term::stderr().features().colors_supported()
}
