//! Which file systems are remote, and which lie in memory.
//!
//! Asking a file system itself could wait for its server, so each thread reads the table of mounts. It does so again
//! once its copy is a few seconds old, so a new mount counts as a disk until then.

use std::cell::RefCell;
use std::fs;

use rustix::fs::{Dev, makedev};

use super::file::Medium;
use crate::sys::ticks;

/// A table of a thousand mounts takes about a millisecond to read.
const SECONDS_KEPT: u64 = 2;

/// The types whose calls go to another machine or another process. `fuse.sshfs` counts as `fuse`.
const REMOTE: &str = "9p afs beegfs ceph cifs coda fuse fuseblk gfs2 gpfs lustre nfs nfs4 ocfs2 smb3 vboxsf virtiofs";

#[derive(Default)]
struct Table {
    /// Sorted by device. Disks are left out.
    media: Vec<(Dev, Medium)>,
    is_any_remote: bool,
    read_at: Option<u64>,
}

thread_local! {
    static TABLE: RefCell<Table> = RefCell::default();
}

fn with_table<T>(look: impl FnOnce(&Table) -> T) -> Option<T> {
    let look = |table: &RefCell<Table>| {
        let (table, now) = (&mut *table.borrow_mut(), ticks::now());
        if table.read_at.is_none_or(|then| now.abs_diff(then) > SECONDS_KEPT * ticks::per_second())
        {
            table.read_at = Some(now);
            if let Ok(text) = fs::read("/proc/thread-self/mountinfo") {
                table.media = parse(&String::from_utf8_lossy(&text));
                table.is_any_remote = table.media.iter().any(|it| it.1 == Medium::Remote);
            }
        }
        look(table)
    };
    TABLE.try_with(look).ok()
}

fn parse(text: &str) -> Vec<(Dev, Medium)> {
    let entry = |line: &str| {
        let (major, minor) = line.split(' ').nth(2)?.split_once(':')?;
        let medium = match line.split_once(" - ")?.1.split([' ', '.']).next()? {
            "tmpfs" | "ramfs" => Medium::Memory,
            name if REMOTE.split(' ').any(|remote| remote == name) => Medium::Remote,
            _ => return None,
        };
        Some((makedev(major.parse().ok()?, minor.parse().ok()?), medium))
    };
    let mut media = Vec::from_iter(text.lines().filter_map(entry));
    media.sort_by_key(|&(device, _)| device);
    media
}

pub(super) fn is_any_remote() -> bool {
    with_table(|table| table.is_any_remote).unwrap_or(true)
}

pub(super) fn medium_of(device: Dev) -> Medium {
    let find = |table: &Table| {
        let index = table.media.binary_search_by_key(&device, |&(device, _)| device);
        index.map_or(Medium::Disk, |index| table.media[index].1)
    };
    with_table(find).unwrap_or(Medium::Remote)
}

#[cfg(test)]
mod tests;
