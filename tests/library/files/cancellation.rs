//! Which calls a cancellation stops, and which go through.

use std::io::{self, BufWriter, ErrorKind, Read, Seek, Write};
use std::time::Duration;

use turnwise::fs::{self, File};
use turnwise::{Builder, scope, sleep, spawn, time, timeout, yield_now};

use super::{in_a_folder, on_disk};
use crate::support::*;

fn when_cancelled<T>(work: impl FnOnce() -> T) -> T {
    scope(|scope| {
        scope.cancel();
        scope.spawn(work).join().unwrap()
    })
}

#[test]
fn looking_fails_and_takes_nothing() {
    in_a_folder(|here| {
        let path = &here.join("file");
        fs::write(path, "text")?;
        let (mut file, mut entries) = (File::open(path)?, fs::read_dir(here)?);
        when_cancelled(|| {
            assert_cancelled(File::open(path));
            assert_cancelled(fs::read(path));
            assert_cancelled(fs::exists(path));
            assert_cancelled(fs::canonicalize(path));
            assert_cancelled(fs::read_dir(here));
            assert_cancelled(fs::copy(path, here.join("copy")));
            assert_cancelled(file.read(&mut [0; 2]));
            assert_cancelled(file.lock());
            assert_cancelled(entries.next().unwrap());
            assert_eq!(entries.by_ref().flatten().count(), 0);
        });
        assert_eq!((&*io::read_to_string(file)?, entries.count()), ("text", 1));
        assert!(!fs::exists(here.join("copy"))?);
        Ok(())
    });
}

#[test]
fn changing_goes_through() {
    in_a_folder(|here| {
        let at = |name| here.join(name);
        when_cancelled(|| {
            fs::create_dir_all(at("a/b")).and_then(|()| fs::write(at("a/b/scratch"), "x"))?;
            let mut file = File::create(at("new"))?;
            file.write_all(b"jello").and_then(|()| file.rewind())?;
            (&file).write_all(b"h").and_then(|()| file.sync_all())?;
            fs::rename(at("new"), at("file")).and_then(|()| fs::remove_file(at("a/b/scratch")))?;
            fs::remove_dir_all(at("a"))?;
            File::options().write(true).open(NOWHERE)?.write_all(b"x")
        })?;
        assert_eq!((&*fs::read_to_string(at("file"))?, fs::read_dir(here)?.count()), ("hello", 1));
        Ok(())
    });
}

#[test]
fn a_buffer_is_written_when_its_task_is_cancelled_or_panics() {
    in_a_folder(|here| {
        for panics in [false, true] {
            let mut output = BufWriter::new(File::create(here.join("file"))?);
            let task = spawn(move || {
                output.write_all(b"last words")?;
                assert!(!panics);
                sleep(HOUR)
            });
            yield_now().map(|()| task.cancel())?;
            assert_eq!(task.join().is_err(), panics);
            assert_eq!(fs::read_to_string(here.join("file"))?, "last words");
        }
        Ok(())
    });
}

#[test]
fn a_write_that_outlasts_its_timeout_does_not_land_after_its_retry() {
    in_a_folder(|here| {
        let (path, first) = (&here.join("file"), noise(1, 8 << 20));
        for micros in [0, 50, 500] {
            timeout(Duration::from_micros(micros), || fs::write(path, &first))?;
            assert_eq!(std::fs::metadata(path)?.len(), 8 << 20);
            fs::write(path, "retry")?;
            assert_eq!(std::fs::read(path)?, b"retry");
        }
        Ok(())
    });
}

#[test]
fn a_long_copy_or_read_stops_part_way() {
    in_a_folder(|here| {
        let (from, to) = (&here.join("from"), &here.join("to"));
        File::create(from)?.set_len(1 << 30)?;
        scope(|scope| {
            let copier = scope.spawn(|| fs::copy(from, to));
            while !std::fs::metadata(to).is_ok_and(|it| it.len() > 0) {
                yield_now()?;
            }
            copier.cancel();
            copier.join().map(assert_cancelled).map_err(io::Error::from)
        })?;
        assert!(fs::metadata(to)?.len() < 1 << 30);

        let (mut file, mut bytes) = (File::open(to)?, Vec::new());
        File::create(to)?.set_len(64 << 20)?;
        assert_kind(timeout(Duration::ZERO, || file.read_to_end(&mut bytes)), ErrorKind::TimedOut);
        assert_eq!(file.stream_position()?, bytes.len() as u64);
        Ok(())
    });
}

#[test]
fn a_virtual_clock_stands_still_during_a_call() {
    let folder = on_disk();
    check(Builder::new().virtual_time().hold_limit(60 * SECOND), || {
        let (path, start) = (folder.path().join("file"), time::now());
        timeout(SECOND, || fs::write(&path, "x").and_then(|()| fs::canonicalize(&path)))?;
        assert_eq!(time::now(), start);
        Ok(())
    });
}

#[test]
fn a_read_that_is_cut_short_reports_every_byte_that_it_took() {
    in_a_folder(|here| {
        let (path, whole) = (&here.join("file"), "€".repeat(10 << 20));
        fs::write(path, &whole)?;
        let (mut file, mut buffer) = (File::open(path)?, vec![0; whole.len()]);
        let count =
            time::within(Duration::ZERO, || file.read(&mut buffer)).map_or(Ok(0), |it| it)?;
        assert!(count < whole.len() && file.stream_position()? == count as u64);

        let mut text = String::new();
        file.rewind()?;
        assert_kind(
            timeout(Duration::ZERO, || file.read_to_string(&mut text)),
            ErrorKind::TimedOut,
        );
        file.read_to_string(&mut text).map(|_| assert!(text == whole))
    });
}
