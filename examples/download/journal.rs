//! The journal of an unfinished batch: which URL each of its whole files came from.
//!
//! It is one file for the folder. After its first line, each line is about one file:
//!
//! ```text
//! turnwise-journal 1
//! <SHA-256 of the URL> <length in bytes> <time of the last change, in nanoseconds since 1970> <name>
//! ```
//!
//! A line is added just before its file gets its name, and counts only while the length and the time are right. So losing
//! lines, or the whole journal, only means that files are checked against the server. A file with another first line is
//! left alone.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::UNIX_EPOCH;

use turnwise::{fs, task, unblock_scoped};
use url::Url;

use crate::hash::UrlHash;
use crate::naming::JOURNAL;
use crate::system::open_unless_link;

const FIRST_LINE: &str = "turnwise-journal 1\n";

/// Room for the longest name, and all that stands before it.
const LONGEST_LINE: u64 = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub url: UrlHash,
    length: u64,
    changed_at: u128,
    name: String,
}

impl Entry {
    /// `file` is about to be given the name at the end of `path`, or has it.
    pub fn new(url: UrlHash, file: &Metadata, path: &Path) -> Option<Entry> {
        let name = path.file_name()?.to_str()?.into();
        Some(Entry { url, length: file.len(), changed_at: time_of(file)?, name })
    }

    pub fn parse(line: &str) -> Option<Entry> {
        let mut words = line.strip_suffix('\n')?.splitn(4, ' ');
        let url = UrlHash::parse(words.next()?)?;
        let (length, changed_at) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some(Entry { url, length, changed_at, name: words.next()?.into() })
    }

    /// Whether this is still the file that was saved.
    pub fn describes(&self, file: &Metadata) -> bool {
        (self.length, Some(self.changed_at)) == (file.len(), time_of(file))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entry { url, length, changed_at, name } = self;
        writeln!(f, "{url} {length} {changed_at} {name}")
    }
}

fn time_of(file: &Metadata) -> Option<u128> {
    Some(file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos())
}

pub struct Journal {
    path: PathBuf,
    /// False for a batch of one file, which is finished as soon as it has anything to note.
    is_kept: bool,
    /// Whether it was there when this run began, so that it may have lines of other batches.
    is_inherited: bool,
    /// The first entry opens it. It is `None` inside if that has failed.
    writer: Mutex<OnceLock<Option<File>>>,
}

impl Journal {
    pub fn new(folder: &Path, files: usize) -> Journal {
        let path = folder.join(JOURNAL);
        let is_inherited = fs::symlink_metadata(&path).is_ok_and(|found| found.is_file());
        Journal { path, is_kept: files > 1, is_inherited, writer: Mutex::default() }
    }

    /// The last entry for each name.
    pub fn read(&self) -> io::Result<HashMap<String, Entry>> {
        Ok(self.read_if_ours()?.unwrap_or_default())
    }

    fn read_if_ours(&self) -> io::Result<Option<HashMap<String, Entry>>> {
        let Some(Ok(file)) = self.is_inherited.then(|| fs::File::open(&self.path)) else {
            return task::checkpoint().map(|()| None);
        };
        let (mut file, mut entries, mut line) =
            (BufReader::with_capacity(64 << 10, file), HashMap::new(), Vec::new());
        if !is_ours(&mut file)? {
            return Ok(None);
        }
        while file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            let entry = str::from_utf8(&line).ok().and_then(Entry::parse);
            entries.extend(entry.map(|entry| (entry.name.clone(), entry)));
            line.clear();
        }
        Ok(Some(entries))
    }

    /// This blocks. A failure only costs some requests later on, so it fails no download.
    pub fn note(&self, entries: impl IntoIterator<Item = Entry>) {
        if self.is_kept {
            self.add(entries);
        }
    }

    fn add(&self, entries: impl IntoIterator<Item = Entry>) {
        let lines = String::from_iter(entries.into_iter().map(|entry| entry.to_string()));
        if let Ok(writer) = self.writer.lock()
            && !lines.is_empty()
            && let Some(mut file) = writer.get_or_init(|| self.open().ok()?).as_ref()
        {
            let _ = file.write_all(lines.as_bytes());
        }
    }

    fn open(&self) -> io::Result<Option<File>> {
        let mut file =
            open_unless_link(File::options().read(true).append(true).create(true), &self.path)?;
        let found = file.metadata()?;
        if found.is_file() && found.len() == 0 {
            return file.write_all(FIRST_LINE.as_bytes()).map(|()| Some(file));
        }
        Ok((found.is_file() && is_ours(&mut file)?).then_some(file))
    }

    /// Takes out the entries for these URLs, and removes the journal if that leaves none.
    pub fn forget<'a>(&self, urls: impl Iterator<Item = &'a Url>) -> io::Result<()> {
        let has_written =
            self.writer.lock().is_ok_and(|mut writer| writer.take().flatten().is_some());
        let Some(mut entries) = self.read_if_ours()?.or(has_written.then(HashMap::new)) else {
            return Ok(());
        };
        if !entries.is_empty() {
            let urls = urls.map(|url| task::checkpoint().map(|()| UrlHash::of(url)));
            let (urls, count) = (urls.collect::<io::Result<HashSet<_>>>()?, entries.len());
            entries.retain(|_, entry| !urls.contains(&entry.url));
            if entries.len() == count {
                return Ok(());
            }
        }
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ if entries.is_empty() => Ok(()),
            _ => unblock_scoped(|| self.add(entries.into_values())),
        }
    }
}

/// Reads the first line. An empty file is one whose run was killed as it made it.
fn is_ours(file: &mut impl Read) -> io::Result<bool> {
    let mut start = Vec::new();
    file.take(FIRST_LINE.len() as u64).read_to_end(&mut start)?;
    Ok(start.is_empty() || start == FIRST_LINE.as_bytes())
}
