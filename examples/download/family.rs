//! For `-c`: which of the files in the folder belongs to which URL.
//!
//! A *family* is the URLs that wish for the same name. Its *slots* are that name and its numbered forms: first one for
//! each URL, which is its own, and then any others that are in use. Lists change between runs, so a URL's file may lie in
//! any slot. It is recognised by the journal, by a resume record, or else by what the server says.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::path::PathBuf;

use turnwise::fs::{self, Metadata};
use turnwise::{is_cancelled, task, unblock_scoped};

use crate::evidence::{self, Evidence};
use crate::failure::Failure;
use crate::fetch::Fetch;
use crate::folder::Folder;
use crate::hash::{ContentHash, UrlHash};
use crate::journal::{Entries, EntriesByUrl, Entry};
use crate::list::Link;
use crate::naming::Paths;
use crate::resume::Version;
use crate::stamp::Stamp;

pub enum Fate {
    Fetch,
    /// The journal has it.
    Done,
    /// The server has shown that the file is right.
    Confirmed(Option<Entry>),
    Failed(Failure),
}

pub struct Family<'a> {
    /// Each one's own slot has the same index.
    members: Vec<Member<'a>>,
    slots: Vec<Slot>,
    /// The lengths of the files that nothing accounts for.
    lengths: HashSet<u64>,
}

struct Member<'a> {
    link: &'a Link,
    url: UrlHash,
    /// A slot that an earlier run was saving this URL into, but whose file is not known to be the result.
    was_in: Option<usize>,
    evidence: OnceCell<Result<Evidence, Failure>>,
    /// With its slot.
    fate: Option<(usize, Fate)>,
}

struct Slot {
    name: PathBuf,
    paths: Paths,
    /// What lies under the name. A link to a file counts as that file.
    found: Option<Metadata>,
    has_partial: bool,
    /// Whether it is known to be some URL's, in this batch or another.
    is_claimed: bool,
    hash: Option<ContentHash>,
}

impl Slot {
    fn look(folder: &Folder, name: PathBuf) -> io::Result<Slot> {
        task::checkpoint()?;
        let paths = folder.paths_of(&name);
        let found = match folder.look(&paths.whole)? {
            Some(link) if link.is_symlink() => Some(fs::metadata(&paths.whole).unwrap_or(link)),
            found => found,
        };
        let has_partial = folder.look(&paths.partial)?.is_some();
        Ok(Slot { name, paths, found, has_partial, is_claimed: false, hash: None })
    }

    /// Its file, if nothing accounts for that yet.
    fn stray(&self) -> Option<&Metadata> {
        self.found.as_ref().filter(|found| found.is_file() && !self.is_claimed)
    }

    /// `None` if the file cannot be read, so that it matches nothing.
    fn hash(&mut self) -> io::Result<Option<ContentHash>> {
        if self.hash.is_none() {
            match ContentHash::of_file(&self.paths.whole) {
                Err(error) if is_cancelled(&error) => return Err(error),
                hash => self.hash = hash.ok(),
            }
        }
        Ok(self.hash)
    }
}

/// Gives a family its next numbered name, unless the user has chosen the name.
pub type MoreNames<'a> = &'a mut dyn FnMut(&Link) -> Option<PathBuf>;

impl<'a> Family<'a> {
    /// Each of `links` comes with its own name.
    pub fn look(
        folder: &Folder,
        links: Vec<(&'a Link, PathBuf)>,
        more_names: MoreNames,
    ) -> io::Result<Family<'a>> {
        let mut family = Family { members: Vec::new(), slots: Vec::new(), lengths: HashSet::new() };
        for (link, name) in links {
            let (url, evidence) = (UrlHash::of(&link.url), OnceCell::new());
            family.members.push(Member { link, url, was_in: None, evidence, fate: None });
            family.slots.push(Slot::look(folder, name)?);
        }
        while family
            .add_slot(folder, more_names)?
            .is_some_and(|it| it.found.is_some() || it.has_partial)
        {}
        Ok(family)
    }

    fn add_slot(&mut self, folder: &Folder, more_names: MoreNames) -> io::Result<Option<&Slot>> {
        let Some(name) = more_names(self.members[0].link) else { return Ok(None) };
        self.slots.push(Slot::look(folder, name)?);
        Ok(self.slots.last())
    }

    fn settle(&mut self, member: usize, slot: usize, fate: Fate) {
        self.slots[slot].is_claimed = true;
        self.members[member].fate = Some((slot, fate));
    }

    fn unsettled(&self) -> Vec<usize> {
        Vec::from_iter(
            (0..self.members.len()).filter(|&member| self.members[member].fate.is_none()),
        )
    }

    /// Adds the files that the journal has for a member in no slot so far: past a gap in the numbers, or under another
    /// family's name.
    pub fn add_journaled(&mut self, folder: &Folder, listed: &EntriesByUrl) -> io::Result<()> {
        let (mut names, mut urls) = (HashSet::new(), HashSet::new());
        for slot in &self.slots {
            task::checkpoint()?;
            names.insert(slot.name.clone());
        }
        for member in self.members.iter().filter(|member| urls.insert(&member.url)) {
            task::checkpoint()?;
            for entry in listed.get(&member.url).into_iter().flatten() {
                let name = PathBuf::from(&entry.name);
                if name.file_name() == Some(name.as_os_str()) && !names.contains(&name) {
                    let slot = Slot::look(folder, name)?;
                    if slot.stray().is_some_and(|file| entry.describes(file)) {
                        self.slots.push(slot);
                    }
                }
            }
        }
        Ok(())
    }

    /// Settles what the journal and the resume records account for, with no request. `listed` is the part of the journal
    /// that is about this batch's URLs.
    pub fn recall(
        &mut self,
        journal: &Entries,
        listed: &EntriesByUrl,
        overwrite: bool,
    ) -> io::Result<()> {
        // A list may have a URL more than once.
        let mut by_url = HashMap::<_, VecDeque<_>>::new();
        for (index, member) in self.members.iter().enumerate() {
            task::checkpoint()?;
            by_url.entry(member.url.clone()).or_default().push_back(index);
        }
        let mut take = |url: &UrlHash| by_url.get_mut(url)?.pop_front();
        for index in 0..self.slots.len() {
            task::checkpoint()?;
            let slot = &mut self.slots[index];
            let entry = slot.name.to_str().and_then(|name| journal.get(name)).zip(slot.stray());
            if let Some((entry, _)) = entry.filter(|(entry, file)| entry.describes(file)) {
                match take(&entry.url) {
                    Some(member) => self.settle(member, index, Fate::Done),
                    None => slot.is_claimed = !overwrite || listed.contains_key(&entry.url),
                }
                continue;
            }
            let record =
                slot.has_partial.then(|| Version::read_record(&slot.paths.resume)).flatten();
            let url = record.as_ref().map(|(url, _)| url).or(entry.map(|(entry, _)| &entry.url));
            match url.and_then(&mut take) {
                Some(member) if overwrite || slot.found.is_none() => {
                    self.settle(member, index, Fate::Fetch)
                }
                Some(member) => self.members[member].was_in = Some(index),
                None => {}
            }
        }
        self.lengths = self
            .slots
            .iter()
            .filter(|_| !overwrite)
            .filter_map(|slot| Some(slot.stray()?.len()))
            .collect();
        Ok(())
    }

    /// The members that the server must be asked about, each with its link and its own name.
    pub fn doubtful(&self) -> impl Iterator<Item = (usize, &'a Link, &PathBuf)> {
        let members = if self.lengths.is_empty() { Vec::new() } else { self.unsettled() };
        members
            .into_iter()
            .map(|member| (member, self.members[member].link, &self.slots[member].name))
    }

    pub fn ask_about(&self, member: usize, fetch: &Fetch) {
        let slot = &self.slots[member];
        let own = slot.stray().map(|file| (&*slot.paths.whole, file));
        let evidence = evidence::gather(fetch, &self.lengths, own);
        self.members[member].evidence.get_or_init(|| evidence);
    }

    /// Settles the rest. Gives each member's name and fate, in order.
    pub fn conclude(
        mut self,
        folder: &Folder,
        more_names: MoreNames,
        overwrite: bool,
    ) -> io::Result<Vec<(PathBuf, Fate)>> {
        self.keep_matching_files()?;
        for member in self.unsettled() {
            task::checkpoint()?;
            if let Some(failure) = self.objection(member)? {
                self.members[member].fate = Some((member, Fate::Failed(failure)));
            } else if !self.slots[member].is_claimed
                && (overwrite || self.slots[member].stray().is_none())
            {
                self.settle(member, member, Fate::Fetch);
            }
        }
        // The rest have another URL's file under their own name. They take the lowest numbers that are free.
        let (own_slots, mut next) = (self.members.len(), 0);
        let is_free = |slot: &Slot, index| {
            !slot.is_claimed && (slot.found.is_none() || overwrite && index < own_slots)
        };
        for member in self.unsettled() {
            while (next < self.slots.len() || self.add_slot(folder, more_names)?.is_some())
                && !is_free(&self.slots[next], next)
            {
                next += 1;
            }
            match next < self.slots.len() {
                true => self.settle(member, next, Fate::Fetch),
                false => {
                    self.members[member].fate =
                        Some((member, Fate::Failed(self.refusal(member, DIFFERS))))
                }
            }
        }
        let fates =
            self.members.into_iter().map(|member| member.fate.expect("each has been settled"));
        Ok(fates.map(|(slot, fate)| (self.slots[slot].name.clone(), fate)).collect())
    }

    /// Each member gets its own file if that is right, and otherwise any that is.
    fn keep_matching_files(&mut self) -> io::Result<()> {
        let mut wanted = HashMap::<_, VecDeque<_>>::new();
        for member in self.unsettled() {
            task::checkpoint()?;
            match self.members[member].evidence.get() {
                Some(Ok(Evidence::Stamped)) => self.confirm(member, member),
                Some(&Ok(Evidence::Hashed { whole: Some((length, hash)), .. })) => {
                    let own = &mut self.slots[member];
                    if own.stray().is_some_and(|file| file.len() == length)
                        && own.hash()? == Some(hash)
                    {
                        self.confirm(member, member);
                    } else {
                        wanted.entry(hash).or_default().push_back((member, length));
                    }
                }
                _ => {}
            }
        }
        let lengths = HashSet::<_>::from_iter(wanted.values().flatten().map(|&(_, length)| length));
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            if slot.stray().is_some_and(|file| lengths.contains(&file.len()))
                && let Some((member, _)) =
                    slot.hash()?.and_then(|hash| wanted.get_mut(&hash)?.pop_front())
            {
                self.confirm(member, index);
            }
        }
        Ok(())
    }

    fn confirm(&mut self, member: usize, slot: usize) {
        let Member { link, url, evidence, .. } = &self.members[member];
        let (file, path) = (self.slots[slot].found.as_ref(), &self.slots[slot].paths.whole);
        if let Some(Ok(Evidence::Hashed { version, .. })) = evidence.get()
            && let Some(stamp) =
                file.and_then(|file| Stamp::of(&link.url, version.as_deref(), file))
        {
            let _ = unblock_scoped(|| stamp.put_on(path));
        }
        let entry = file.and_then(|file| Entry::new(url.clone(), file, path));
        self.settle(member, slot, Fate::Confirmed(entry));
    }

    /// Why a member that matches no file must not simply be fetched under another name.
    fn objection(&mut self, member: usize) -> io::Result<Option<Failure>> {
        let is_stray = self.slots[member].stray().is_some();
        let is_cut_short = match self.members[member].evidence.take() {
            Some(Err(failure)) => return Ok(Some(failure)),
            Some(Ok(Evidence::Hashed { start: Some(start), .. })) => {
                is_stray && self.slots[member].hash()? == Some(start)
            }
            _ => false,
        };
        let was_in = self.members[member].was_in.filter(|&slot| self.slots[slot].stray().is_some());
        Ok(match was_in {
            _ if is_cut_short => {
                Some(self.refusal(member, "holds only the start of the server's file"))
            }
            Some(slot) => Some(self.refusal(slot, DIFFERS)),
            None => None,
        })
    }

    fn refusal(&self, slot: usize, why: &str) -> Failure {
        Failure::Lasting(format!(
            "{} {why}: use --overwrite",
            self.slots[slot].paths.whole.display()
        ))
    }
}

const DIFFERS: &str = "exists and differs from the server's";
