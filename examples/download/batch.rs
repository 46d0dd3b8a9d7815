//! The whole job: as many downloads at once as the limits allow, each in its own task.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::{fs, io, vec};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use turnwise::signal::Signal;
use turnwise::sync::Mutex;
use turnwise::{scope, task};
use url::Url;

use crate::client::{Client, host_and_port};
use crate::empty::EmptyFolder;
use crate::list;
use crate::naming::{NameLimit, Names, Paths};
use crate::options::Options;
use crate::progress::Progress;
use crate::transfer::Transfer;

pub enum Verdict {
    AllSucceeded,
    SomeFailed,
    WrongUsage(String),
    Stopped(Signal),
}

struct Job {
    url: Url,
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
    let (folder, chosen_name) = match &options.output {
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
    let client = match Client::new(options, width) {
        Ok(client) => client,
        Err(cause) => return Ok(Verdict::WrongUsage(cause)),
    };
    prepare(&folder).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", folder.display()))
    })?;

    let (progress, limit) = (Progress::new(options.quiet, entries.len()), NameLimit::of(&folder));
    let mut names = Names::new(limit);
    let jobs = Vec::from_iter(entries.into_iter().filter_map(|entry| {
        let url = entry.map_err(|complaint| progress.fail(&complaint)).ok()?;
        Some(Job { name: chosen_name.map_or_else(|| names.assign(&url).into(), Into::into), url })
    }));
    drop(names);

    let empty = EmptyFolder::at(&folder);
    let finished = run_all(Queue::new(jobs, options.per_host), width, &progress, |job| {
        let (paths, meter) = (Paths::new(folder.join(&job.name), limit), progress.meter(&job.name));
        let (client, url, empty) = (&client, &job.url, empty.as_ref());
        let outcome = Transfer { options, client, url, paths: &paths, empty, meter: &meter }.run();
        meter.end(url, outcome);
    });
    let all_succeeded = progress.conclude(options.overwrite);
    finished?;
    Ok(if all_succeeded { Verdict::AllSucceeded } else { Verdict::SomeFailed })
}

fn is_file_name(path: &Path) -> bool {
    path != Path::new("-") && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

fn prepare(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => io::ErrorKind::NotADirectory.into(),
        _ => error,
    })?;
    Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?)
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

/// A download may hold its file, two sockets that race to connect, and idle connections for http
/// and https. The rest of the program needs a few descriptors too.
fn width_within_descriptor_limit(wanted: usize) -> usize {
    let (each, reserve) = (5, 24);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (wanted as u64 * each + reserve).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < needed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), maximum });
    }
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit.saturating_sub(reserve) / each).clamp(1, wanted as u64) as usize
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
                let host = self.hosts.entry(host_and_port(&job.url)).or_default();
                if host.running < most.get() {
                    host.running += 1;
                    return Some(job);
                }
                host.held.push_back(job);
            }
        })
    }

    fn release(&mut self, job: &Job) {
        if let Some(host) = self.hosts.get_mut(&host_and_port(&job.url)) {
            match host.held.pop_front() {
                Some(next) => self.released.push_back(next),
                None => host.running -= 1,
            }
        }
    }
}
