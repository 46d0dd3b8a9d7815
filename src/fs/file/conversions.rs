//! A file to and from std's types and descriptors.

use std::fs;
use std::process::Stdio;

use super::{Backing, File};
use crate::sys::cache;
use crate::sys::descriptor::{lent_traits, owned_traits};
use crate::sys::pipe::Owned;

impl File {
    /// Takes over std's file. A pipe or a device becomes non-blocking, which its duplicates will notice too.
    pub fn from_std(file: fs::File) -> File {
        File::new(cache::status(&file), file, false)
    }

    /// Turns this into std's file. A pipe or a device is blocking again, unless a clone of it is left.
    pub fn into_std(self) -> fs::File {
        match self.0 {
            Backing::Storage(storage) => storage.into_inner(),
            Backing::Stream(stream) => stream.source.release_any(),
        }
    }
}

lent_traits!(Handle, File, |this| this.plain());
owned_traits!(Handle, File);

/// As [`File::from_std`].
impl From<fs::File> for File {
    fn from(file: fs::File) -> File {
        File::from_std(file)
    }
}

/// As [`File::from_std`].
impl From<Owned> for File {
    fn from(fd: Owned) -> File {
        File::from_std(fd.into())
    }
}

/// As [`File::into_std`].
impl From<File> for Owned {
    fn from(file: File) -> Owned {
        file.into_std().into()
    }
}

/// As [`File::into_std`].
impl From<File> for Stdio {
    fn from(file: File) -> Stdio {
        file.into_std().into()
    }
}
