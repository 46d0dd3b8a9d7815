//! Deciding, before any download, which name each URL gets and which need none.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use turnwise::{task, unblock_scoped};

use crate::family::{Family, Fate};
use crate::fetch::{Fetch, Network};
use crate::folder::Folder;
use crate::hash::UrlHash;
use crate::journal::{Entries, EntriesByUrl};
use crate::list::Link;
use crate::naming::{Names, plain_name};
use crate::progress::Progress;
use crate::queue::{self, Queued};
use crate::transfer::Success;

/// It borrows all that it has, so that a million of them are freed at once.
#[derive(Clone, Copy)]
pub struct Job {
    pub link: &'static Link,
    pub name: &'static Path,
}

impl Queued for Job {
    fn link(&self) -> &Link {
        self.link
    }
}

pub struct Planner<'a> {
    pub network: &'a Network<'a>,
    pub folder: &'a Folder<'a>,
    /// The journal as this run has found it.
    pub journal: &'a Entries,
    pub progress: &'a Progress,
    /// How many requests may be under way.
    pub width: usize,
}

impl Planner<'_> {
    /// Gives the downloads that are needed, in order, and reports the other URLs. `chosen` is the name from `-o`.
    pub fn plan(
        &self,
        links: impl Iterator<Item = &'static Link>,
        chosen: Option<&Path>,
    ) -> io::Result<Vec<Job>> {
        let mut names = Names::new(self.folder);
        let mut jobs = Vec::new();
        for link in links {
            task::checkpoint()?;
            let name = chosen.map_or_else(|| names.assign(&link.url).into(), PathBuf::from);
            jobs.push(Job { link, name: Box::leak(name.into()) });
        }
        if !self.network.options.resume {
            return Ok(jobs);
        }
        // A name that the user has chosen is the only one that will do.
        let listed = if chosen.is_none() { self.listed_entries(&jobs)? } else { HashMap::new() };
        self.continue_batch(jobs, &ManuallyDrop::new(listed), &mut |link| {
            chosen.is_none().then(|| names.assign(&link.url).into())
        })
    }

    /// The journal's entries for those URLs of this batch that have any.
    fn listed_entries(&self, jobs: &[Job]) -> io::Result<EntriesByUrl<'_>> {
        let (mut all, mut listed) =
            <(ManuallyDrop<EntriesByUrl>, ManuallyDrop<EntriesByUrl>)>::default();
        for entry in self.journal.values() {
            task::checkpoint()?;
            all.entry(&entry.url).or_default().push(entry);
        }
        for job in jobs.iter().filter(|_| !self.journal.is_empty()) {
            task::checkpoint()?;
            listed.extend(all.remove_entry(&UrlHash::of(&job.link.url)));
        }
        Ok(ManuallyDrop::into_inner(listed))
    }

    /// What is large here is never freed, as that would hold up Ctrl-C.
    fn continue_batch(
        &self,
        jobs: Vec<Job>,
        listed: &EntriesByUrl,
        more_names: &mut dyn FnMut(&Link) -> Option<PathBuf>,
    ) -> io::Result<Vec<Job>> {
        let (folder, overwrite) = (self.folder, self.network.options.overwrite);
        let mut families = ManuallyDrop::new(Vec::new());
        for members in self.families_with_files(&jobs, listed)? {
            let links =
                members.iter().map(|&index| (jobs[index].link, jobs[index].name.into())).collect();
            let mut family = Family::look(folder, links, more_names)?;
            family.add_journaled(folder, listed)?;
            family.recall(self.journal, listed, overwrite)?;
            families.push((members, family));
        }
        self.ask_server(families.iter().map(|(_, family)| family))?;

        let (mut jobs, mut confirmed) = (Vec::from_iter(jobs.into_iter().map(Some)), Vec::new());
        families.reverse();
        while let Some((members, family)) = families.pop() {
            for (index, (name, fate)) in
                members.into_iter().zip(family.conclude(folder, more_names, overwrite)?)
            {
                task::checkpoint()?;
                let link = jobs[index].take().expect("a job is in one family").link;
                let outcome = match fate {
                    Fate::Fetch => {
                        jobs[index] = Some(Job { link, name: Box::leak(name.into()) });
                        continue;
                    }
                    Fate::Done => Ok(Success::AlreadyThere),
                    Fate::Confirmed(entry) => {
                        confirmed.extend(entry);
                        Ok(Success::AlreadyThere)
                    }
                    Fate::Failed(failure) => Err(failure),
                };
                self.progress.meter(&name).end(&link.url, outcome);
            }
        }
        if !confirmed.is_empty() {
            let journal = &folder.journal;
            unblock_scoped(|| journal.note(confirmed))?;
        }
        Ok(jobs.into_iter().flatten().collect())
    }

    /// The indices of the jobs in each family that has anything in the folder, in the order of the list.
    fn families_with_files(
        &self,
        jobs: &[Job],
        listed: &EntriesByUrl,
    ) -> io::Result<impl Iterator<Item = Vec<usize>> + use<>> {
        let mut first_of = ManuallyDrop::new(HashMap::new());
        for (index, job) in jobs.iter().enumerate() {
            task::checkpoint()?;
            let paths = self.folder.paths_of(job.name);
            if !listed.is_empty() && listed.contains_key(&UrlHash::of(&job.link.url))
                || self.folder.look(&paths.whole)?.is_some()
                || self.folder.look(&paths.partial)?.is_some()
            {
                first_of.entry(plain_name(&job.link.url)).or_insert(index);
            }
        }
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for (index, job) in jobs.iter().enumerate().filter(|_| !first_of.is_empty()) {
            task::checkpoint()?;
            if let Some(&first) = first_of.get(&plain_name(&job.link.url)) {
                families.entry(first).or_default().push(index);
            }
        }
        Ok(families.into_values())
    }

    fn ask_server<'f>(
        &self,
        families: impl Iterator<Item = &'f Family<'static>>,
    ) -> io::Result<()> {
        let questions = families.flat_map(|family| {
            family.doubtful().map(move |(member, link, name)| Question {
                family,
                member,
                link,
                name,
            })
        });
        let (network, per_host) = (self.network, self.network.options.per_host);
        queue::run_all(questions.collect(), self.width, per_host, self.progress, |question| {
            let fetch =
                Fetch { network, link: question.link, meter: &self.progress.meter(question.name) };
            question.family.ask_about(question.member, &fetch);
        })
    }
}

struct Question<'a> {
    family: &'a Family<'static>,
    member: usize,
    link: &'a Link,
    name: &'a Path,
}

impl Queued for Question<'_> {
    fn link(&self) -> &Link {
        self.link
    }
}
