//! The whole job: reading the list, planning, downloading, and the verdict.

use std::collections::HashSet;
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;

use turnwise::signal::Signal;
use turnwise::task;

use crate::fetch::{Fetch, Network};
use crate::folder::Folder;
use crate::journal::Entries;
use crate::list::{self, Entry, Link, host_and_port};
use crate::options::Options;
use crate::plan::Planner;
use crate::progress::{Lines, Progress};
use crate::system::allow_descriptors;
use crate::{client, queue, stream, transfer};

/// A batch whose failures are all for good has nothing left to continue. It keeps its journal only if more than so many
/// files would otherwise have to be checked, once the list has been mended.
const FEW_FILES: usize = 16;

pub enum Verdict {
    AllSucceeded,
    SomeFailed,
    WrongUsage(String),
    Stopped(Signal),
}

pub fn download(options: &Options) -> io::Result<Verdict> {
    let entries = match list::read(&options.urls, options.input.as_deref()) {
        Ok(entries) => entries,
        Err(error) => return Ok(Verdict::WrongUsage(error.to_string())),
    };
    match &options.output {
        Some(_) if entries.len() != 1 => return Ok(Verdict::WrongUsage("-o takes one URL".into())),
        Some(file) if !is_file_name(file) => {
            return Ok(Verdict::WrongUsage("-o takes the name of a file".into()));
        }
        _ => {}
    }
    let width = width_within_descriptor_limit(options.jobs.get().min(entries.len()).max(1));
    let client = match client::build(options, connections_worth_keeping(entries, width)?) {
        Ok(client) => client,
        Err(cause) => return Ok(Verdict::WrongUsage(cause)),
    };
    // Large pieces save trips to the disk, and many downloads at once need small ones.
    let network =
        Network { options, client, piece_size: ((8 << 20) / width).clamp(32 << 10, 512 << 10) };
    let output = options.output.as_ref().map(|file| match stream::is_standard_output(file) {
        true => file.clone(),
        false => options.dir.join(file),
    });
    let all_succeeded = match output.as_deref() {
        Some(path) if stream::is_standard_output(path) || stream::is_stream(path) => {
            into_stream(&network, entries, path)
        }
        Some(path) => {
            let (folder, name) = (path.parent().unwrap_or(path), path.file_name().map(Path::new));
            into_folder(
                &network,
                entries,
                width,
                if folder == "" { Path::new(".") } else { folder },
                name,
            )
        }
        None => into_folder(&network, entries, width, &options.dir, None),
    };
    Ok(if all_succeeded? { Verdict::AllSucceeded } else { Verdict::SomeFailed })
}

fn is_file_name(path: &Path) -> bool {
    let is_device = cfg!(windows) && stream::is_stream(path);
    is_device || path.file_name().is_some() && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// The good entries. It reports the others as it passes them.
fn links_in(entries: &'static [Entry], progress: &Progress) -> impl Iterator<Item = &'static Link> {
    entries
        .iter()
        .filter_map(|entry| entry.as_ref().inspect_err(|complaint| progress.fail(complaint)).ok())
}

fn into_stream(network: &Network, entries: &'static [Entry], path: &Path) -> io::Result<bool> {
    let progress = Progress::new(network.options.quiet, entries.len(), Lines::OnStandardError);
    let finished =
        queue::run_all(links_in(entries, &progress).collect(), 1, None, &progress, |link| {
            let meter = progress.meter(path);
            let outcome = stream::send(&Fetch { network, link, meter: &meter }, path);
            meter.end(&link.url, outcome);
        });
    let all_succeeded = progress.conclude("");
    finished.map(|()| all_succeeded)
}

fn into_folder(
    network: &Network,
    entries: &'static [Entry],
    width: usize,
    path: &Path,
    chosen_name: Option<&Path>,
) -> io::Result<bool> {
    let cannot_write = |error: io::Error| {
        io::Error::new(error.kind(), format!("cannot write to {}: {error}", path.display()))
    };
    let (options, folder) =
        (network.options, &Folder::open(path, entries.len()).map_err(cannot_write)?);
    let urls = || entries.iter().flatten().map(|link| &link.url);
    if options.overwrite && !options.resume {
        // What an earlier batch has saved is now to be replaced, also if this one is continued.
        folder.journal.forget(urls(), &Entries::new()).map_err(cannot_write)?;
    }
    // Freeing a million entries would hold up Ctrl-C.
    let journal = &ManuallyDrop::new(folder.journal.read()?);
    let progress = &Progress::new(options.quiet, entries.len(), Lines::OnStandardOutput);
    let finished = Planner { network, folder, journal, progress, width }
        .plan(links_in(entries, progress), chosen_name)
        .and_then(|jobs| {
            queue::run_all(jobs, width, options.per_host, progress, |job| {
                let meter = progress.meter(job.name);
                let fetch = Fetch { network, link: job.link, meter: &meter };
                let outcome = transfer::save(&fetch, folder, &folder.paths_of(job.name));
                meter.end(&job.link.url, outcome);
            })
        });
    let flags = if options.overwrite { "--overwrite -c" } else { "-c" };
    let all_succeeded = progress.conclude(&format!(": run again with {flags} to continue"));
    finished?;
    let tally = progress.tally();
    if tally.may_pass == 0 && (tally.for_good == 0 || tally.succeeded <= FEW_FILES) {
        // A run without -c has not taken up the batch that those entries are from.
        let spared = if options.resume { &Entries::new() } else { &**journal };
        folder.journal.forget(urls(), spared).map_err(cannot_write)?;
    }
    Ok(all_succeeded)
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
