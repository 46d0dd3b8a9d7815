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
        let file = File::new(cache::status(&file), file, false);
        // It may have duplicates already.
        file.expose();
        file
    }

    /// Turns this into std's file. A pipe or a device is blocking again, unless a clone of it is left.
    pub fn into_std(self) -> fs::File {
        match self.0 {
            Backing::Storage(storage) => storage.into_inner(),
            Backing::Stream(stream) => stream.source.release_any(),
        }
    }

    /// Lends the file to code that may duplicate it.
    fn expose(&self) -> &fs::File {
        match &self.0 {
            Backing::Storage(storage) => storage.expose(),
            Backing::Stream(stream) => stream.source.expose(),
        }
    }
}

lent_traits!(Handle, File, |this| this.expose());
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
