//! File names. Each is one plain name that fits the file system, and depends only on that and the URLs so far.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use icu_normalizer::DecomposingNormalizerBorrowed;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::folder::Folder;
use crate::hash::sha256;
use crate::system::longest_name;
use crate::text::{cut, is_hazard};
use crate::windows_names;

/// No final name ends in any of these.
const PARTIAL: &str = ".turnwise-part";
const RESUME: &str = ".turnwise-resume";
pub const JOURNAL: &str = ".turnwise-journal";

/// Room for a dot and the number of a duplicate.
const NUMBER: usize = 8;

/// The longest name that a folder can hold, in bytes.
#[derive(Clone, Copy)]
pub struct NameLimit(usize);

impl NameLimit {
    pub fn of(folder: &Path) -> NameLimit {
        NameLimit(longest_name(folder).clamp(64, 255) as usize)
    }
}

/// It keeps hashes, since growing and freeing a million strings would hold up Ctrl-C. If two were ever equal, a name
/// would only get a number that it does not need.
pub struct Names<'a> {
    folder: &'a Folder<'a>,
    hasher: RandomState,
    taken: HashSet<u64>,
    /// The folded forms of those that folding changes.
    folded: HashSet<u64>,
    /// The last number that was given to each stem.
    numbers: HashMap<u64, usize>,
}

impl<'a> Names<'a> {
    pub fn new(folder: &'a Folder<'a>) -> Names<'a> {
        let (hasher, taken, folded, numbers) = Default::default();
        Names { folder, hasher, taken, folded, numbers }
    }

    /// `f` the first time, then `f.1`, `f.2` and so on.
    pub fn assign(&mut self, url: &Url) -> String {
        let wish = plain_name(url);
        let mut name = shorten(&wish, self.folder.limit.0);
        while is_reserved(&name) || !self.take(&name) {
            let stem = shorten(&wish, self.folder.limit.0 - NUMBER);
            let number = self.numbers.entry(self.hasher.hash_one(&stem)).or_default();
            *number += 1;
            name = format!("{stem}.{number}");
        }
        name
    }

    /// False if the file system would take `name` for one that is taken.
    fn take(&mut self, name: &str) -> bool {
        let (folded, name) = (self.hasher.hash_one(fold(name)), self.hasher.hash_one(name));
        let has_twin =
            self.folded.contains(&folded) || folded != name && self.taken.contains(&folded);
        if self.taken.contains(&name) || has_twin && (cfg!(windows) || self.folder.merges_names()) {
            return false;
        }
        self.folded.extend(Some(folded).filter(|&folded| folded != name));
        self.taken.insert(name)
    }
}

/// The same for all names that differ only in case, or in how accents are encoded.
fn fold(name: &str) -> String {
    DecomposingNormalizerBorrowed::new_nfd().normalize(name).to_uppercase().to_lowercase()
}

pub fn plain_name(url: &Url) -> String {
    let last = url.path().rsplit('/').next().unwrap_or_default();
    let is_unfit = |letter| is_hazard(letter) || matches!(letter, '/' | '\\' | '\u{fffd}');
    let name = percent_decode_str(last).decode_utf8_lossy().replace(is_unfit, "_");
    match &*name {
        "" | "." | ".." => "index.html".into(),
        _ if cfg!(windows) => windows_names::make_fit(&name),
        _ => name,
    }
}

fn is_reserved(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [PARTIAL, RESUME, JOURNAL].iter().any(|suffix| name.ends_with(suffix))
}

/// Cuts the middle, so that an extension such as `.tar.gz` survives.
fn shorten(name: &str, most: usize) -> String {
    if name.len() <= most {
        return name.into();
    }
    let tail = &name[name.ceil_char_boundary(name.len() - 12)..];
    let extension = tail.find('.').map_or("", |dot| &tail[dot..]);
    let short = [cut(name, most - extension.len()), extension].concat();
    if cfg!(windows) { windows_names::with_fit_end(short) } else { short }
}

/// The three files of one download. Their names are part of the stored format.
pub struct Paths {
    pub whole: PathBuf,
    pub partial: PathBuf,
    pub resume: PathBuf,
}

impl Paths {
    pub fn new(whole: PathBuf, limit: NameLimit) -> Paths {
        let mut stem = whole.file_name().unwrap_or_default().to_owned();
        let room = limit.0 - RESUME.len();
        if stem.len() > room {
            let hash = &sha256(stem.as_encoded_bytes())[..16];
            stem = format!("{}-{hash}", cut(&stem.to_string_lossy(), room - 17)).into();
        }
        let sibling = |suffix| {
            let mut name = stem.clone();
            name.push(suffix);
            whole.with_file_name(name)
        };
        Paths { partial: sibling(PARTIAL), resume: sibling(RESUME), whole }
    }
}
