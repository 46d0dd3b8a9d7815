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
//! left alone. Several runs may share the journal, so each use of it opens it anew and locks it.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use turnwise::{fs, shield, task, unblock_scoped};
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
    pub name: String,
}

/// The last entry for each name.
pub type Entries = HashMap<String, Entry>;

pub type EntriesByUrl<'a> = HashMap<&'a UrlHash, Vec<&'a Entry>>;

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

/// That of its last change, in nanoseconds since 1970.
pub fn time_of(file: &Metadata) -> Option<u128> {
    Some(file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos())
}

pub struct Journal {
    path: PathBuf,
    /// False for a batch of one file, which is finished as soon as it has anything to note.
    is_kept: bool,
}

impl Journal {
    pub fn new(folder: &Path, files: usize) -> Journal {
        Journal { path: folder.join(JOURNAL), is_kept: files > 1 }
    }

    pub fn read(&self) -> io::Result<Entries> {
        self.open_existing()?.map_or(Ok(Entries::new()), |file| entries_in(&file))
    }

    /// This blocks. A failure only costs some requests later on, so it fails no download.
    pub fn note(&self, entries: impl IntoIterator<Item = Entry>) {
        let lines = String::from_iter(entries.into_iter().map(|entry| entry.to_string()));
        if self.is_kept
            && !lines.is_empty()
            && let Some((mut file, is_empty)) = self.open(File::options().append(true).create(true))
        {
            let first_line = if is_empty { FIRST_LINE } else { "" };
            let _ = file.write_all([first_line, &lines].concat().as_bytes());
        }
    }

    /// Takes out the entries for these URLs, but for those among `spared`. It removes the journal if that leaves none.
    pub fn forget<'a>(
        &self,
        urls: impl Iterator<Item = &'a Url>,
        spared: &Entries,
    ) -> io::Result<()> {
        let Some(mut file) = self.open_existing()? else { return Ok(()) };
        // Neither is freed at once, as that would hold up Ctrl-C.
        let mut entries = ManuallyDrop::new(entries_in(&file)?.into_iter());
        let mut hashes = ManuallyDrop::new(HashSet::new());
        for url in urls {
            task::checkpoint()?;
            hashes.insert(UrlHash::of(url));
        }
        let mut text = String::from(FIRST_LINE);
        for (name, entry) in entries.by_ref() {
            task::checkpoint()?;
            if !hashes.contains(&entry.url) || spared.get(&name) == Some(&entry) {
                text += &entry.to_string();
            }
        }
        // Another run may have it open already, and be waiting for the lock.
        file.set_len(0)?;
        if text == FIRST_LINE {
            let _ = shield(|| fs::remove_file(&self.path));
            return Ok(());
        }
        shield(|| file.rewind().and_then(|()| file.write_all(text.as_bytes())))
    }

    fn open_existing(&self) -> io::Result<Option<fs::File>> {
        let opened = unblock_scoped(|| self.open(File::options().write(true)))?;
        Ok(opened.map(|(file, _)| file.into()))
    }

    /// Gives it locked and read past its first line, and tells whether it is empty. This blocks.
    fn open(&self, options: &mut OpenOptions) -> Option<(File, bool)> {
        let mut file = open_unless_link(options.read(true), &self.path).ok()?;
        // Where there are no locks, runs that meet may lose lines.
        let _ = file.lock();
        let found = file.metadata().ok().filter(Metadata::is_file)?;
        // An empty one has just been made, or its run was killed then.
        (found.len() == 0 || is_ours(&mut file)).then_some((file, found.len() == 0))
    }
}

fn entries_in(file: &fs::File) -> io::Result<Entries> {
    let mut file = BufReader::with_capacity(64 << 10, file);
    // A failure frees nothing, as that would hold up Ctrl-C.
    let (mut entries, mut line) = (ManuallyDrop::new(Entries::new()), Vec::new());
    while file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        let entry = str::from_utf8(&line).ok().and_then(Entry::parse);
        entries.extend(entry.map(|entry| (entry.name.clone(), entry)));
        line.clear();
    }
    Ok(ManuallyDrop::into_inner(entries))
}

/// Reads the first line.
fn is_ours(file: &mut File) -> bool {
    let mut start = [0; FIRST_LINE.len()];
    file.read_exact(&mut start).is_ok() && start == FIRST_LINE.as_bytes()
}
