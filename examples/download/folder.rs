//! The folder that files are saved into, and the quick ways into it.
//!
//! A file call that may wait is a trip to another thread, which costs about as much as a small download. So the folder
//! is listed once, and a body that comes in one piece needs no partial file, and shares its trip with others.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use turnwise::fs::{self, Metadata};
use turnwise::http::Bytes;
use turnwise::sync::Mutex;
use turnwise::{is_cancelled, shield, unblock_scoped, yield_now};
use url::Url;

use crate::hash::UrlHash;
use crate::journal::Journal;
use crate::naming::{NameLimit, Paths};

pub struct Folder<'a> {
    path: &'a Path,
    pub limit: NameLimit,
    pub journal: Journal,
    /// The names that were there at the start, in lower case. `None` if they were too many to be worth listing.
    listing: Option<HashSet<OsString>>,
    /// Not every file system has unnamed files, and before Linux 6.10 only root could name one.
    has_unnamed_files: Cell<bool>,
    merges_names: OnceCell<bool>,
    /// The files for the next trip. Whoever holds `trip` takes them all along.
    passengers: RefCell<Vec<Arc<Passenger>>>,
    trip: Mutex<()>,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has unnamed files"))]
struct Passenger {
    url: UrlHash,
    whole: PathBuf,
    bytes: Bytes,
    outcome: OnceLock<io::Result<()>>,
}

impl<'a> Folder<'a> {
    /// Creates it if need be. `files` is how many are to be saved.
    pub fn open(path: &'a Path, files: usize) -> io::Result<Folder<'a>> {
        fs::create_dir_all(path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
            _ => error,
        })?;
        crate::system::check_writable(path)?;
        let (listing, has_unnamed_files) = (list(path, 100 + 20 * files), Cell::new(true));
        let (merges_names, passengers, trip) = Default::default();
        let (limit, journal) = (NameLimit::of(path), Journal::new(path, files));
        Ok(Folder {
            path,
            limit,
            journal,
            listing,
            has_unnamed_files,
            merges_names,
            passengers,
            trip,
        })
    }

    pub fn paths_of(&self, name: &Path) -> Paths {
        Paths::new(self.path.join(name), self.limit)
    }

    /// What lies at `path`, without following a link. It may miss what has appeared since the start.
    pub fn look(&self, path: &Path) -> io::Result<Option<Metadata>> {
        // Only the file system knows which other names are the same to it.
        let name = path.file_name().filter(|name| name.is_ascii()).map(OsStr::to_ascii_lowercase);
        if self.listing.as_ref().zip(name).is_some_and(|(listing, name)| !listing.contains(&name)) {
            return Ok(None);
        }
        match fs::symlink_metadata(path) {
            Err(error) if is_cancelled(&error) => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// Whether the file system takes names for the same if they differ in case, or in how accents are encoded.
    pub fn merges_names(&self) -> bool {
        let folder = self.path;
        *self.merges_names.get_or_init(|| {
            let finds = |made: &str, sought: &str| {
                let probe = tempfile::Builder::new().prefix(made).tempfile_in(folder).ok()?;
                let name = probe.path().file_name()?.to_str()?.replacen(made, sought, 1);
                Some(folder.join(name).exists())
            };
            let probe = || [finds(".a", ".A"), finds(".\u{e9}", ".e\u{301}")].contains(&Some(true));
            unblock_scoped(probe).unwrap_or(true)
        })
    }

    /// Makes a whole new file appear at once, or does nothing and returns false. The usual way then
    /// meets the same fault, if there is one, and reports it.
    pub fn save(&self, url: &Url, whole: &Path, bytes: Bytes) -> bool {
        if !self.has_unnamed_files.get() {
            return false;
        }
        let own = Arc::new(Passenger {
            url: UrlHash::of(url),
            whole: whole.into(),
            bytes,
            outcome: OnceLock::new(),
        });
        self.passengers.borrow_mut().push(own.clone());
        let _ = shield(|| {
            // Those whose bodies have come in this round get on board first.
            let _turn = yield_now().and_then(|()| self.trip.lock());
            if own.outcome.get().is_some() {
                return Ok(());
            }
            let (folder, journal, passengers) = (self.path, &self.journal, self.passengers.take());
            unblock_scoped(|| save_all(folder, journal, &passengers))
        });
        let fault =
            own.outcome.get().map_or(Some(ErrorKind::Other), |it| Some(it.as_ref().err()?.kind()));
        self.has_unnamed_files
            .update(|has| has && fault.is_none_or(|kind| kind == ErrorKind::AlreadyExists));
        fault.is_none()
    }
}

fn list(folder: &Path, most: usize) -> Option<HashSet<OsString>> {
    let mut entries = fs::read_dir(folder).ok()?;
    let names =
        entries.by_ref().take(most).map(|entry| Some(entry.ok()?.file_name().to_ascii_lowercase()));
    names.collect::<Option<_>>().filter(|_| entries.next().is_none())
}

/// Writes each file with no name, tells the journal of all in one write, and then names them.
#[cfg(target_os = "linux")]
fn save_all(folder: &Path, journal: &Journal, passengers: &[Arc<Passenger>]) {
    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};
    use std::os::unix::fs::FileExt;

    use crate::journal::Entry;

    let write = |passenger: &Arc<Passenger>| {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = std::fs::File::from(open(folder, flags, 0o666.into())?);
        file.write_all_at(&passenger.bytes, 0).map(|()| file)
    };
    let written = Vec::from_iter(passengers.iter().map(|passenger| (passenger, write(passenger))));
    journal.note(written.iter().filter_map(|(it, file)| {
        Entry::new(it.url.clone(), &file.as_ref().ok()?.metadata().ok()?, &it.whole)
    }));
    for (passenger, file) in written {
        let name = |file| Ok(linkat(&file, "", CWD, &passenger.whole, AtFlags::EMPTY_PATH)?);
        passenger.outcome.get_or_init(|| file.and_then(name));
    }
}

/// No passenger gets an outcome, so each goes the usual way.
#[cfg(not(target_os = "linux"))]
fn save_all(_: &Path, _: &Journal, _: &[Arc<Passenger>]) {}
