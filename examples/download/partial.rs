//! A file on its way to the disk.
//!
//! Whenever the process dies, this holds: if the resume record is whole, the partial file is a prefix
//! of the version that it names. The final name appears only when the file is whole.
//!
//! Writes go to the page cache straight from the task, which is quicker than a trip to another thread.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use tempfile::TempPath;
use url::Url;

use crate::empty::EmptyFolder;
use crate::failure::Failure;
use crate::naming::Paths;
use crate::resume::Version;

pub struct Partial<'a> {
    paths: &'a Paths,
    url: &'a Url,
    empty: Option<&'a EmptyFolder<'a>>,
    /// The length of a body that is yet to begin. If it comes in one piece, `file` is never needed.
    announced: Option<u64>,
    /// Locked. It is not created until a good response has come.
    file: Option<File>,
    length: u64,
    version: Option<Version>,
    is_recorded: bool,
}

impl<'a> Partial<'a> {
    pub fn new(paths: &'a Paths, url: &'a Url, empty: Option<&'a EmptyFolder<'a>>) -> Partial<'a> {
        let (announced, file, version) = Default::default();
        Partial { paths, url, empty, announced, file, length: 0, version, is_recorded: false }
    }

    /// Takes over what an earlier run left, if it left anything that can be continued.
    pub fn adopt(&mut self) -> Result<(), Failure> {
        if self.paths.partial.exists() {
            self.open().map_err(blame(&self.paths.partial))?;
            let mut record = String::new();
            let read = File::open(&self.paths.resume)
                .and_then(|file| file.take(64 << 10).read_to_string(&mut record));
            self.version = read.ok().and_then(|_| Version::from_record(&record, self.url));
            self.is_recorded = true;
        }
        Ok(())
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// The version whose rest can be asked for.
    pub fn resumable(&self) -> Option<Version> {
        self.version.clone().filter(|_| self.length > 0)
    }

    /// Makes the next attempt start over.
    pub fn distrust(&mut self) {
        self.version = None;
    }

    /// Gets ready for the first bytes of `version`.
    pub fn restart(
        &mut self,
        version: Option<Version>,
        length: Option<u64>,
    ) -> Result<(), Failure> {
        self.version = version;
        self.announced = length.filter(|&n| n > 0 && self.empty.is_some() && self.file.is_none());
        if self.announced.is_some() { Ok(()) } else { self.clear() }
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if let Some((length, folder)) = self.announced.take().zip(self.empty) {
            if length == bytes.len() as u64 && folder.save(&self.paths.whole, bytes) {
                self.length = length;
                return Ok(());
            }
            self.clear()?;
        }
        let end = self.length + bytes.len() as u64;
        // A file that comes in one piece needs no record.
        if let Some(version) = &self.version
            && !self.is_recorded
            && version.length != Some(end)
        {
            let record = version.to_record(self.url);
            File::create_new(&self.paths.resume)
                .and_then(|mut file| file.write_all(record.as_bytes()))
                .map_err(blame(&self.paths.resume))?;
            self.is_recorded = true;
        }
        let file = self.file.as_ref().expect("`adopt` or `restart` came first");
        file.write_all_at(bytes, self.length).map_err(blame(&self.paths.partial))?;
        self.length = end;
        Ok(())
    }

    /// Gives the file its final name, unless it was saved in one piece.
    pub fn finish(mut self, overwrite: bool) -> Result<(), Failure> {
        if self.file.is_none() && self.length > 0 {
            return Ok(());
        } else if self.is_recorded {
            self.remove_record()?;
        }
        let Paths { partial, whole, .. } = self.paths;
        let renamed = TempPath::try_from_path(partial).and_then(|mut partial| {
            partial.disable_cleanup(true);
            Ok(if overwrite { partial.persist(whole) } else { partial.persist_noclobber(whole) }?)
        });
        renamed.map_err(blame(whole))?;
        self.file = None;
        Ok(())
    }

    fn clear(&mut self) -> Result<(), Failure> {
        self.open().map_err(blame(&self.paths.partial))?;
        self.remove_record()?;
        if let Some(file) = self.file.as_ref().filter(|_| self.length > 0) {
            file.set_len(0).map_err(blame(&self.paths.partial))?;
        }
        self.length = 0;
        Ok(())
    }

    fn open(&mut self) -> io::Result<()> {
        if self.file.is_some() {
            return Ok(());
        }
        let path = &self.paths.partial;
        let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
        let mut options = File::options();
        let file = options.write(true).create(true).custom_flags(flags.bits() as i32).open(path)?;
        let is_locked = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let found = file.metadata()?;
        // Its last owner may have renamed it between our open and our lock.
        if is_locked || (found.len() > 0 && fs::metadata(path)?.ino() != found.ino()) {
            return Err(io::Error::other("another download is writing to it"));
        }
        (self.file, self.length) = (Some(file), found.len());
        Ok(())
    }

    fn remove_record(&mut self) -> Result<(), Failure> {
        self.is_recorded = false;
        match fs::remove_file(&self.paths.resume) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.map_err(blame(&self.paths.resume)),
        }
    }
}

/// An empty partial file is of no use to anyone.
impl Drop for Partial<'_> {
    fn drop(&mut self) {
        if self.file.is_some() && self.length == 0 {
            let _ = (self.remove_record(), fs::remove_file(&self.paths.partial));
        }
    }
}

fn blame(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::Lasting(format!("cannot write {}: {error}", path.display()))
}
