//! Which calls take a thread. Each test has a process of its own, so that it can count them.

use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use turnwise::fs::{self, File};
use turnwise::{scope, yield_now};

use super::{on_disk, on_each_medium};
use crate::support::*;

fn file_threads() -> usize {
    let name = |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("comm")).ok();
    let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
    threads.filter_map(name).filter(|name| name == "turnwise-files\n").count()
}

/// Old kernels and emulators cannot, nor can some file systems.
fn can_read_from_cache(path: &Path) -> bool {
    let opened = openat2(CWD, path, OFlags::RDONLY, Mode::empty(), ResolveFlags::CACHED);
    let (mut buffer, flag) = ([0], rustix::io::ReadWriteFlags::NOWAIT);
    let read = |file| rustix::io::preadv2(file, &mut [io::IoSliceMut::new(&mut buffer)], 0, flag);
    opened.is_ok() && path.starts_with("/dev/shm") || opened.and_then(read).is_ok()
}

fn read_in_every_way(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let (mut file, mut rest, mut start) = (File::open(path)?, Vec::new(), [0; 10]);
    assert!(fs::read(path)? == bytes && fs::metadata(path)?.len() == file.metadata()?.len());
    file.read_exact(&mut start).and_then(|()| file.read_to_end(&mut rest))?;
    assert!([&start[..], &rest].concat() == bytes);
    file.rewind().and_then(|()| file.read_exact_at(&mut start, 5))?;
    assert_eq!(start, bytes[5..15]);
    Ok(())
}

#[test]
fn a_cached_read_takes_no_thread() {
    isolated(|| {
        for (folder, size) in
            on_each_medium().iter().rev().flat_map(|it| [(it, 4096), (it, 1 << 20)])
        {
            let (path, bytes) = (folder.path().join("file"), noise(1, size));
            std::fs::write(&path, &bytes).unwrap();
            on_real_time(|| read_in_every_way(&path, &bytes));
            assert!(file_threads() == 0 || !can_read_from_cache(&path), "{path:?}");
        }
    });
}

#[test]
fn only_a_long_write_to_tmpfs_takes_a_thread() {
    isolated(|| {
        let (folder, bytes) = (tempfile::tempdir_in("/dev/shm").unwrap(), noise(1, 1 << 20));
        let (path, (first, second)) = (folder.path().join("file"), bytes.split_at(512 << 10));
        on_real_time(|| {
            let mut file = File::from(std::fs::File::create(&path)?);
            scope(|scope| {
                scope.cancel();
                file.write_all(first)?;
                let slices = [&second[..10], &second[10..20]].map(io::IoSlice::new);
                assert_eq!(file.write_vectored(&slices)?, 20);
                file.write_all_at(&second[20..], first.len() as u64 + 20)
            })?;
            assert!(std::fs::read(&path)? == bytes && file_threads() == 0);
            file.write_all_at(&bytes, 0)?;
            assert_eq!(file_threads(), 1);
            Ok(())
        });
    });
}

#[test]
fn writes_to_tmpfs_let_other_tasks_run() {
    let (folder, piece) = (tempfile::tempdir_in("/dev/shm").unwrap(), noise(1, 256 << 10));
    on_real_time(|| {
        let file = File::create(folder.path().join("file"))?;
        scope(|scope| {
            let writer = scope.spawn(|| (0..128).try_for_each(|_| file.write_all_at(&piece, 0)));
            let mut turns = 0;
            while !writer.is_finished() {
                turns += yield_now().map(|()| 1)?;
            }
            assert!(turns >= 30, "{turns}");
            writer.join()?
        })
    });
}

#[test]
fn a_long_read_lets_other_tasks_run() {
    let folder = on_disk();
    let path = folder.path().join("file");
    std::fs::File::create(&path).unwrap().set_len(32 << 20).unwrap();
    std::fs::read(&path).unwrap();
    on_real_time(|| {
        scope(|scope| {
            let (reader, mut turns) = (scope.spawn(|| fs::read(&path)), 0);
            while !reader.is_finished() {
                turns += yield_now().map(|()| 1)?;
            }
            assert!(turns >= 30, "{turns}");
            reader.join()?.map(|bytes| assert_eq!(bytes.len(), 32 << 20))
        })
    });
}

#[test]
fn only_a_close_that_could_be_slow_takes_a_thread() {
    isolated(|| {
        let folder = on_disk();
        let path = folder.path().join("file");
        let open = || std::fs::File::open(&path).map(File::from);
        on_real_time(|| {
            drop(File::from(std::fs::File::create(&path)?));
            std::fs::write(&path, noise(1, 2 << 20))?;
            let (kept, removed) = (open()?, open()?);
            drop(kept);
            assert_eq!(file_threads(), 0);
            std::fs::remove_file(&path).map(|()| drop(removed))?;
            assert_eq!(file_threads(), 1);
            Ok(())
        });
    });
}

#[test]
fn a_descriptor_with_no_file_type_is_polled() {
    on_real_time(|| {
        let mut counter =
            File::from(rustix::event::eventfd(1, rustix::event::EventfdFlags::empty())?);
        assert_eq!(counter.read(&mut [0; 64])?, 8);
        assert_kind(
            turnwise::timeout(MILLISECOND, || counter.read(&mut [0; 64])),
            io::ErrorKind::TimedOut,
        );
        Ok(())
    });
}

/// The stand-ins for a kernel's faults need seccomp, which an emulator lacks.
mod faults {
    use super::*;

    #[test]
    fn with_no_thread_to_be_had_no_write_is_lost() {
        isolated(|| {
            let folder = on_disk();
            let path = folder.path().join("file");
            for call in [libc::SYS_clone3, libc::SYS_clone] {
                crate::seccomp::fail(call, None, libc::EAGAIN);
            }
            on_real_time(|| {
                fs::write(&path, "kept").and_then(|()| fs::canonicalize(&path)).map(drop)
            });
            assert_eq!((&*std::fs::read_to_string(&path).unwrap(), file_threads()), ("kept", 0));
        });
    }

    #[test]
    fn a_kernel_that_refuses_the_quick_calls_gives_the_same_bytes() {
        isolated(|| {
            let (folder, bytes) = (on_disk(), noise(1, 5000));
            let path = folder.path().join("file");
            std::fs::write(&path, &bytes).unwrap();
            on_real_time(|| read_in_every_way(&path, &bytes));
            for call in [libc::SYS_preadv2, libc::SYS_openat2] {
                crate::seccomp::fail(call, None, libc::EPERM);
                on_real_time(|| read_in_every_way(&path, &bytes));
            }
        });
    }
}

#[test]
fn an_entry_tells_of_its_file_as_it_is_now_though_another_has_taken_its_path() {
    super::in_a_folder(|root| {
        let (folder, moved) = (root.join("folder"), root.join("moved"));
        let fill = |text: &str| {
            std::fs::create_dir(&folder).and_then(|()| std::fs::write(folder.join("file"), text))
        };
        fill("a")?;
        let entry = fs::read_dir(&folder)?.next().unwrap()?;
        std::fs::write(entry.path(), "ab")?;
        assert_eq!(entry.metadata()?.len(), 2);
        std::fs::rename(&folder, &moved)?;
        assert_eq!(entry.metadata()?.len(), 2);
        fill("abc")?;
        assert_eq!(entry.metadata()?.len(), 2);
        std::fs::remove_file(moved.join("file"))?;
        assert_kind(entry.metadata(), io::ErrorKind::NotFound);
        Ok(())
    });
}
