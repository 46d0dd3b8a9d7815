//! Files and folders, with the calls and the results of [`std::fs`]. A call parks only its task.
//!
//! ```
//! use turnwise::fs;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("greeting");
//! let text = turnwise::run(|| {
//!     fs::write(&path, "hello")?;
//!     fs::read_to_string(&path)
//! })?;
//! assert_eq!(text, "hello");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! On Linux 5.12 and later, what the kernel has cached is opened and read in place. Any other call goes to a pool of up
//! to 128 threads. That costs some tens of microseconds, so put small writes through
//! a `BufWriter`. Outside a task, each call blocks the thread as std's does.
//!
//! # Cancellation
//!
//! No call outlives its caller: once one has started, the task waits for it, and its result stands. So no write lands late,
//! and a disk that hangs holds its task past any timeout.
//!
//! | Calls | In a [cancelled](crate#cancellation) task |
//! |---|---|
//! | Opening to read, reading, listing, metadata, [`copy`], waiting for a lock | They fail. A long one stops part way. |
//! | Opening to write, writing, seeking, syncing, renaming, removing, and all else that changes a file | They go through, so a dropped `BufWriter` loses nothing and clean-up works. |
//!
//! A task that is unwinding makes the plain call, and blocks the thread meanwhile. So does any task if the process can
//! start no thread at all.
//!
//! # Named pipes and devices
//!
//! These are polled, and take no thread. A wait for their other end may last for ever, so it always obeys cancellation.
//! Opening a named pipe to read returns at once, and it is the first read that waits for a writer.

mod file;
mod folders;
mod offload;
mod open;
mod paths;
mod storage;
mod stream;
mod whole;

#[doc(no_inline)]
pub use std::fs::{FileTimes, FileType, Metadata, Permissions, TryLockError};

pub use file::File;
pub use folders::{
    DirBuilder, DirEntry, ReadDir, create_dir, create_dir_all, read_dir, remove_dir, remove_dir_all,
};
pub use open::OpenOptions;
#[cfg(unix)]
pub use paths::symlink;
pub use paths::{
    canonicalize, exists, hard_link, metadata, read_link, remove_file, rename, set_permissions,
    symlink_metadata,
};
pub use whole::{copy, read, read_to_string, write};
