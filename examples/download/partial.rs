//! A file on its way to the disk.
//!
//! Whenever the process dies, this holds: if the resume record is whole, the partial file is a prefix
//! of the version that it names. The final name appears only when the file is whole.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::TempPath;
use turnwise::fs::{self, File};
use turnwise::http::Bytes;
use turnwise::{shield, unblock_scoped};
use url::Url;

use crate::failure::Failure;
use crate::fetch::Destination;
use crate::folder::Folder;
use crate::hash::{ContentHash, UrlHash};
use crate::journal::Entry;
use crate::naming::Paths;
use crate::resume::Version;
use crate::stamp::Stamp;
use crate::system::{for_system, open_alone, pass_on_permissions, write_all_at};

pub enum Ending {
    Named,
    /// Another file has taken the name meanwhile, and has the same bytes.
    SameIsThere,
    OtherIsThere,
}

pub struct Partial<'a> {
    folder: &'a Folder<'a>,
    paths: &'a Paths,
    url: &'a Url,
    overwrite: bool,
    /// The length of a body that is yet to begin. If it comes in one piece, `file` is never needed.
    announced: Option<u64>,
    /// Locked. It is not created until a good response has come.
    file: Option<File>,
    length: u64,
    version: Option<Version>,
    is_recorded: bool,
}

impl<'a> Partial<'a> {
    pub fn new(
        folder: &'a Folder<'a>,
        paths: &'a Paths,
        url: &'a Url,
        overwrite: bool,
    ) -> Partial<'a> {
        let (announced, file, length, version, is_recorded) = Default::default();
        Partial { folder, paths, url, overwrite, announced, file, length, version, is_recorded }
    }

    /// Takes over what an earlier run left, if it left anything that can be continued.
    pub fn adopt(&mut self) -> Result<(), Failure> {
        if self.folder.look(&self.paths.partial)?.is_some() {
            self.open()?;
            let record = shield(|| Version::read_record(&self.paths.resume));
            self.version =
                record.filter(|(url, _)| *url == UrlHash::of(self.url)).map(|(_, version)| version);
            self.is_recorded = true;
        }
        Ok(())
    }

    /// Gives the file its final name, unless it was saved in one piece.
    pub fn finish(mut self) -> Result<Ending, Failure> {
        if self.file.is_none() && self.length > 0 {
            return Ok(Ending::Named);
        } else if self.is_recorded {
            self.remove_record()?;
        }
        let (Paths { partial, whole, .. }, journal) = (self.paths, &self.folder.journal);
        let (url, version, overwrite) = (self.url, self.version.as_ref(), self.overwrite);
        let rename = || {
            let file = std::fs::metadata(partial)?;
            journal.note(Entry::new(UrlHash::of(url), &file, whole));
            if let Some(stamp) = Stamp::of(url, version, &file) {
                stamp.put_on(partial);
            }
            if !overwrite {
                return rename_if_free(partial, whole);
            }
            pass_on_permissions(whole, partial);
            std::fs::rename(partial, whole)
        };
        match shield(|| unblock_scoped(rename)?) {
            Ok(()) => {
                self.file = None;
                Ok(Ending::Named)
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.compare_with_rival(),
            Err(error) => Err(Failure::of_writing(whole)(error)),
        }
    }

    fn compare_with_rival(&self) -> Result<Ending, Failure> {
        let Paths { partial, whole, .. } = self.paths;
        let hash = |path| ContentHash::of_file(path).map_err(Failure::of_reading(path));
        let may_be_same =
            shield(|| fs::metadata(whole)).is_ok_and(|it| it.is_file() && it.len() == self.length);
        Ok(if may_be_same && hash(partial)? == hash(whole)? {
            Ending::SameIsThere
        } else {
            Ending::OtherIsThere
        })
    }

    fn clear(&mut self) -> Result<(), Failure> {
        self.open()?;
        self.remove_record()?;
        if let Some(file) = self.file.as_ref().filter(|_| self.length > 0) {
            file.set_len(0).map_err(Failure::of_writing(&self.paths.partial))?;
        }
        self.length = 0;
        Ok(())
    }

    /// It goes through after Ctrl-C too, so that what has come is kept.
    fn open(&mut self) -> Result<(), Failure> {
        if self.file.is_some() {
            return Ok(());
        }
        let path = &self.paths.partial;
        let is_taken =
            || Failure::Taken(format!("another download is writing to {}", path.display()));
        let (file, length) =
            open_alone(path).map_err(Failure::of_writing(path))?.ok_or_else(is_taken)?;
        (self.file, self.length) = (Some(file), length);
        Ok(())
    }

    fn remove_record(&mut self) -> Result<(), Failure> {
        self.is_recorded = false;
        match fs::remove_file(&self.paths.resume) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result.map_err(Failure::of_writing(&self.paths.resume)),
        }
    }
}

impl Destination for Partial<'_> {
    fn length(&self) -> u64 {
        self.length
    }

    fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// No later run may trust the bytes either.
    fn distrust(&mut self) -> Result<(), Failure> {
        self.version = None;
        if self.is_recorded { self.remove_record() } else { Ok(()) }
    }

    fn restart(&mut self, version: Option<Version>, length: Option<u64>) -> Result<(), Failure> {
        let is_new = self.file.is_none() && self.folder.look(&self.paths.partial)?.is_none();
        (self.version, self.announced) = (version, length.filter(|&length| length > 0 && is_new));
        if self.announced.is_some() { Ok(()) } else { self.clear() }
    }

    fn append(&mut self, bytes: Bytes) -> Result<(), Failure> {
        if let Some(length) = self.announced.take() {
            if length == bytes.len() as u64
                && self.folder.save(self.url, &self.paths.whole, bytes.clone())
            {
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
                .map_err(Failure::of_writing(&self.paths.resume))?;
            self.is_recorded = true;
        }
        let file = self.file.as_ref().expect("`adopt` or `restart` came first");
        write_all_at(file, &bytes, self.length)
            .map_err(Failure::of_writing(&self.paths.partial))?;
        self.length = end;
        Ok(())
    }
}

/// No later run would continue a partial file that is empty, or whose name another run has taken meanwhile.
impl Drop for Partial<'_> {
    fn drop(&mut self) {
        let is_taken = || shield(|| fs::symlink_metadata(&self.paths.whole)).is_ok();
        if self.file.is_some() && (self.length == 0 || !self.overwrite && is_taken()) {
            let _ = (self.remove_record(), fs::remove_file(&self.paths.partial));
        }
    }
}

fn rename_if_free(from: &Path, to: &Path) -> io::Result<()> {
    let mut path = TempPath::try_from_path(for_system(from)?)?;
    path.disable_cleanup(true);
    path.persist_noclobber(for_system(to)?).or_else(|refusal| match refusal.error.kind() {
        // Some file systems, such as exFAT through FUSE, have no way to do both at once.
        ErrorKind::PermissionDenied | ErrorKind::Unsupported => match to.symlink_metadata() {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => std::fs::rename(from, to),
        },
        _ => Err(refusal.error),
    })
}
