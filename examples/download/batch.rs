//! The whole job: as many downloads at once as the limits allow, each in its own task.

use std::collections::{HashMap, HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{io, vec};

use turnwise::signal::Signal;
use turnwise::sync::Mutex;
use turnwise::{scope, task};

use crate::client;
use crate::folder::Folder;
use crate::list::{self, Entry, Link, host_and_port};
use crate::naming::{NameLimit, Names, Paths};
use crate::options::Options;
use crate::progress::Progress;
use crate::system::allow_descriptors;
use crate::transfer::Transfer;

pub enum Verdict {
    AllSucceeded,
    SomeFailed,
    WrongUsage(String),
    Stopped(Signal),
}

struct Job {
    link: Link,
    name: PathBuf,
}

pub fn download(options: &Options) -> io::Result<Verdict> {
    let mut entries = Vec::from_iter(list::from_arguments(&options.urls));
    if let Some(path) = &options.input {
        match list::from_file(path) {
            Ok(listed) => entries.extend(listed),
            Err(error) => {
                return Ok(Verdict::WrongUsage(format!("-i {}: {error}", path.display())));
            }
        }
    }
    let (path, chosen_name) = match &options.output {
        None => (options.dir.clone(), None),
        Some(_) if entries.len() != 1 => return Ok(Verdict::WrongUsage("-o takes one URL".into())),
        Some(file) => match (file.parent(), file.file_name()) {
            (Some(parent), Some(name)) if is_file_name(file) => {
                (options.dir.join(parent), Some(name))
            }
            _ => return Ok(Verdict::WrongUsage("-o takes the name of a file".into())),
        },
    };
    let width = width_within_descriptor_limit(options.jobs.get().min(entries.len()).max(1));
    let client = match client::build(options, connections_worth_keeping(&entries, width)?) {
        Ok(client) => client,
        Err(cause) => return Ok(Verdict::WrongUsage(cause)),
    };
    let folder = &Folder::open(&path, entries.len()).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", path.display()))
    })?;

    let (progress, limit) = (Progress::new(options.quiet, entries.len()), NameLimit::of(&path));
    let (mut names, mut jobs) = (Names::new(folder, limit), Vec::new());
    for entry in entries {
        task::checkpoint()?;
        match entry {
            Ok(link) => {
                let name = chosen_name.map_or_else(|| names.assign(&link.url).into(), Into::into);
                jobs.push(Job { link, name });
            }
            Err(complaint) => progress.fail(&complaint),
        }
    }
    drop(names);

    // Large pieces save trips to the disk, and many downloads at once need small ones.
    let piece_size = ((8 << 20) / width).clamp(32 << 10, 512 << 10);
    let finished =
        run_all(Queue::new(jobs, options.per_host), width, &progress, |Job { link, name }| {
            let (client, paths, meter) =
                (&client, &Paths::new(path.join(name), limit), progress.meter(name));
            let outcome =
                Transfer { options, client, folder, piece_size, link, paths, meter: &meter }.run();
            meter.end(&link.url, outcome);
        });
    let all_succeeded = progress.conclude(options.overwrite);
    finished?;
    Ok(if all_succeeded { Verdict::AllSucceeded } else { Verdict::SomeFailed })
}

fn is_file_name(path: &Path) -> bool {
    path != Path::new("-") && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// Each download that is under way has a task, which then takes the next job. So its connection is
/// used again at once. The tasks borrow from the caller, and have all ended when this returns.
fn run_all(queue: Queue, width: usize, progress: &Progress, work: impl Fn(&Job)) -> io::Result<()> {
    // Unlike a `RefCell`, this lock fails after Ctrl-C, and now and then lets other tasks run.
    let queue = Mutex::new(queue);
    let take_jobs = || {
        while let Some(job) = { queue.lock()?.next() } {
            work(&job);
            queue.lock()?.release(&job);
        }
        io::Result::Ok(())
    };
    scope(|outer| {
        outer.spawn(|| progress.animate());
        let spawned = scope(|scope| {
            (0..width)
                .try_for_each(|_| task::Builder::new().spawn_scoped(scope, take_jobs).map(drop))
        });
        outer.cancel();
        spawned
    })
}

/// A download may hold its file, two sockets that race to connect, and an idle connection, and another
/// may be closing. The rest of the program needs a few descriptors too.
fn width_within_descriptor_limit(wanted: usize) -> usize {
    let (each, reserve) = (5, 24);
    let limit = allow_descriptors(wanted as u64 * each + reserve);
    (limit.saturating_sub(reserve) / each).clamp(1, wanted as u64) as usize
}

/// One for each URL whose host has come before, and a few for redirects, but no more than `width`.
fn connections_worth_keeping(entries: &[Entry], width: usize) -> io::Result<usize> {
    let (mut hosts, mut count) = (HashSet::new(), 8);
    for link in entries.iter().flatten() {
        task::checkpoint()?;
        count += usize::from(!hosts.insert(host_and_port(&link.url)));
        if count >= width {
            break;
        }
    }
    Ok(count.min(width))
}

/// Jobs in input order, except that those of a busy host step aside.
struct Queue {
    unseen: vec::IntoIter<Job>,
    per_host: Option<NonZeroUsize>,
    hosts: HashMap<String, Host>,
    /// Jobs that have inherited a place on their host.
    released: VecDeque<Job>,
}

#[derive(Default)]
struct Host {
    running: usize,
    held: VecDeque<Job>,
}

impl Queue {
    fn new(jobs: Vec<Job>, per_host: Option<NonZeroUsize>) -> Queue {
        let (hosts, released) = Default::default();
        Queue { unseen: jobs.into_iter(), per_host, hosts, released }
    }

    fn next(&mut self) -> Option<Job> {
        let Some(most) = self.per_host else { return self.unseen.next() };
        self.released.pop_front().or_else(|| {
            loop {
                let job = self.unseen.next()?;
                let host = self.hosts.entry(host_and_port(&job.link.url)).or_default();
                if host.running < most.get() {
                    host.running += 1;
                    return Some(job);
                }
                host.held.push_back(job);
            }
        })
    }

    fn release(&mut self, job: &Job) {
        if self.per_host.is_some()
            && let Some(host) = self.hosts.get_mut(&host_and_port(&job.link.url))
        {
            match host.held.pop_front() {
                Some(next) => self.released.push_back(next),
                None => host.running -= 1,
            }
        }
    }
}
