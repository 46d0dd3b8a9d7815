//! One file among many tasks, threads and processes.

use std::io::{self, BufRead, Write};
use std::panic::{RefUnwindSafe, UnwindSafe};

use turnwise::fs::{self, File};
use turnwise::{scope, try_map, yield_now};

use super::in_a_folder;
use crate::support::*;

#[test]
fn the_types_go_where_stds_go() {
    fn check<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    check::<(File, fs::OpenOptions, fs::DirEntry)>();
    let entries = fs::read_dir("/").unwrap();
    assert!(std::thread::spawn(|| entries.count()).join().unwrap() > 0);
}

#[test]
fn thousands_of_writers_take_turns_in_order_beside_a_task_that_never_pauses() {
    in_a_folder(|here| {
        let log = File::create(here.join("log"))?;
        scope(|scope| {
            scope.spawn(|| while yield_now().is_ok() {});
            let written = try_map(0..2000, 2000, |number| writeln!(&log, "line {number}"));
            scope.cancel();
            written
        })?;
        let expected = (0..2000).map(|number| format!("line {number}"));
        assert!(fs::read(here.join("log"))?.lines().map(Result::unwrap).eq(expected));
        Ok(())
    });
}

#[test]
fn clones_and_duplicates_overwrite_nothing() {
    in_a_folder(|here| {
        let file = File::create(here.join("file"))?;
        #[cfg(unix)]
        let duplicate = std::os::fd::AsFd::as_fd(&file).try_clone_to_owned()?;
        #[cfg(windows)]
        let duplicate = std::os::windows::io::AsHandle::as_handle(&file).try_clone_to_owned()?;
        let handles = [file.try_clone()?, duplicate.into(), file];
        try_map(handles, 3, |mut file| (0..200).try_for_each(|_| file.write_all(&[1; 1000])))?;
        assert_eq!(fs::metadata(here.join("file"))?.len(), 600_000);
        Ok(())
    });
}

#[test]
fn many_files_are_written_and_read_at_once() {
    in_a_folder(|here| {
        let round_trip = |seed: u64| {
            let path = here.join(seed.to_string());
            fs::write(&path, noise(seed, 3000))?;
            io::Result::Ok(fs::read(&path)? == noise(seed, 3000))
        };
        assert_eq!(try_map(0..600, 150, round_trip)?, [true; 600]);
        Ok(())
    });
}

#[test]
fn a_child_goes_on_from_the_files_position() {
    in_a_folder(|here| {
        let mut file = File::create(here.join("file"))?;
        file.write_all(b"one ")?;
        assert!(tool("echo").arg("two").stdout(file).status()?.success());
        assert_eq!(fs::read_to_string(here.join("file"))?, "one two\n");
        Ok(())
    });
}
