//! Named pipes, whose other end may never come.
//!
//! A child that another test is starting holds a copy of every descriptor for a moment. So no test uses a pipe again
//! after closing an end.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use turnwise::fs::{self, File};
use turnwise::{scope, timeout, try_map};

use super::{in_a_folder, make_named_pipe};
use crate::support::*;

fn new_pipe(folder: &Path, name: &str) -> PathBuf {
    let path = folder.join(name);
    make_named_pipe(&path);
    path
}

#[test]
fn two_tasks_meet_whichever_comes_first() {
    for first in [0, 1] {
        in_a_folder(|here| {
            let (path, bytes) = (&new_pipe(here, "pipe"), &noise(1, 1 << 20));
            let read = || fs::read(path).map(|read| assert!(read == *bytes));
            let ends: [&dyn Fn() -> io::Result<()>; 2] = [&read, &|| fs::write(path, bytes)];
            scope(|scope| {
                let early = scope.spawn(ends[first]);
                turnwise::sleep(20 * MILLISECOND)?;
                assert!(!early.is_finished());
                ends[1 - first]().and(early.join()?)
            })
        });
    }
}

#[test]
fn the_other_end_may_be_a_thread_that_blocks_in_std() {
    in_a_folder(|here| {
        let (there, back) = (&new_pipe(here, "there"), &new_pipe(here, "back"));
        std::thread::scope(|threads| {
            let reader = threads.spawn(|| std::fs::read(there));
            fs::write(there, "there")?;
            assert_eq!(reader.join().unwrap()?, b"there");
            threads.spawn(|| std::fs::write(back, ""));
            fs::read(back).map(|bytes| assert_eq!(bytes, b""))
        })
    });
}

#[test]
fn every_wait_for_the_other_end_can_time_out() {
    in_a_folder(|here| {
        let (path, limit) = (&new_pipe(here, "unread"), 10 * MILLISECOND);
        assert_kind(timeout(limit, || fs::read(new_pipe(here, "unwritten"))), ErrorKind::TimedOut);
        assert_kind(timeout(limit, || fs::write(path, "x")), ErrorKind::TimedOut);
        let _reader = File::open(path)?;
        assert_kind(timeout(limit, || fs::write(path, noise(1, 1 << 20))), ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn more_readers_than_the_pool_has_threads_hold_up_no_file() {
    in_a_folder(|here| {
        let paths = Vec::from_iter((0..200).map(|number| new_pipe(here, &number.to_string())));
        scope(|scope| {
            let readers = scope.spawn(|| try_map(&paths, 200, fs::read_to_string));
            settle();
            paths.iter().try_for_each(|path| fs::write(path, "x"))?;
            readers.join()?.map(|texts| assert_eq!(texts, ["x"; 200]))
        })
    });
}

#[test]
fn one_that_is_opened_non_blocking_behaves_as_stds() {
    in_a_folder(|here| {
        let path = &new_pipe(here, "pipe");
        let open = |reads: bool| {
            File::options().read(reads).write(!reads).custom_flags(libc::O_NONBLOCK).open(path)
        };
        assert_eq!(open(false).unwrap_err().raw_os_error(), Some(libc::ENXIO));
        let mut reader = open(true)?;
        assert_eq!(reader.read(&mut [0])?, 0);
        let mut writer = open(false)?;
        assert_kind(reader.read(&mut [0]), ErrorKind::WouldBlock);
        writer.write_all(b"x").and_then(|()| reader.read_exact(&mut [0]))
    });
}

#[test]
fn it_is_blocking_again_as_stds_file_and_a_socket_is_refused_at_once() {
    in_a_folder(|here| {
        let flags = rustix::fs::fcntl_getfl(File::open(new_pipe(here, "pipe"))?.into_std())?;
        assert!(!flags.contains(rustix::fs::OFlags::NONBLOCK));
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let _listener = std::os::unix::net::UnixListener::bind(&path)?;
        let codes = [File::create(&path).unwrap_err(), std::fs::File::create(&path).unwrap_err()];
        assert_eq!(codes[0].raw_os_error(), codes[1].raw_os_error());
        Ok(())
    });
}

#[test]
fn a_dump_says_what_each_call_waits_for_and_where() {
    in_both_idle_modes(|| {
        let folder = super::on_disk();
        let here = folder.path();
        let (holder, other) = (File::create(here.join("file"))?, File::open(here.join("file"))?);
        holder.lock()?;
        scope(|scope| {
            scope.spawn(|| fs::read(new_pipe(here, "unwritten")));
            scope.spawn(|| File::create(new_pipe(here, "unread")));
            scope.spawn(|| other.lock());
            for label in ["a named pipe or a device", "or the end of a lease", "a lock on a file"] {
                let line = format!("{label} at tests/library/files/pipes.rs");
                eventually(|| turnwise::inspect::dump().to_string().contains(&line));
            }
            scope.cancel();
        });
        Ok(())
    });
}
