// What is done to a folder, with each result noted. `like_std.rs` includes this twice, with `fs` as std's and as ours.

use std::io::{BufRead, BufReader, IoSlice, Read, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
#[cfg(windows)]
use std::os::windows::fs::FileExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fs::{File, Permissions};

use super::Notes;
use crate::files::evict;
use crate::support::{NOWHERE, noise};

/// Ones that a new file does not have.
fn other_permissions(file: &Path) -> Permissions {
    let mut permissions = std::fs::metadata(file).unwrap().permissions();
    #[cfg(unix)]
    permissions.set_mode(0o707);
    #[cfg(windows)]
    permissions.set_readonly(true);
    permissions
}

pub fn whole_files(here: &Path, notes: &mut Notes) {
    let path = &here.join("file");
    for size in [0, 1, 4095, 4096, 4097, (256 << 10) - 1, 256 << 10, 4 << 20, (4 << 20) + 5] {
        let bytes = noise(size as u64, size);
        notes.add(fs::write(path, &bytes));
        for cached in [size, size / 2, 0] {
            evict(path, cached as u64);
            notes.add(fs::read(path).map(|read| assert!(read == bytes)));
            evict(path, cached as u64);
            let mut buffer = vec![0; size + 9];
            notes.add(File::open(path).and_then(|mut file| file.read(&mut buffer)));
            assert!(buffer[..size] == bytes);
        }
        let copied = fs::copy(path, here.join("copy"));
        // Under Wine 8, std's counts no bytes. Outside a task, ours is std's.
        let is_blind = cfg!(windows) && turnwise::task::current().is_none();
        notes.add(copied.map(|count| if is_blind { size as u64 } else { count }));
        assert!(std::fs::read(here.join("copy")).unwrap() == bytes);
    }
    notes.add(fs::read_to_string(path));
    notes.add(fs::write(path, "\u{feff}héllo\r\n").and_then(|()| fs::read_to_string(path)));
    for odd in ["missing", "missing/file", "file/below", ".", "nul\0byte", &"long".repeat(100)] {
        let odd = &here.join(odd);
        notes.add(fs::read(odd));
        notes.add(fs::metadata(odd).map(|it| it.is_dir()));
        notes.add(fs::exists(odd));
        notes.add(fs::copy(odd, here.join("copy")).map_err(|error| error.kind().into()));
        notes.add(fs::rename(odd, here.join("missing/file")));
        notes.add(fs::write(odd, "x"));
    }
    notes.add(fs::read(""));
    notes.add(fs::read(NOWHERE));
    #[cfg(unix)] // Wine 8 cannot empty NUL.
    notes.add(fs::copy(path, NOWHERE));
    notes.add(fs::read("/proc/filesystems"));
    notes.add(fs::read_to_string("/proc/version"));
    notes.add(fs::set_permissions(path, other_permissions(path)));
    #[cfg(unix)] // Under Wine 8, std's does not copy the read-only flag.
    notes.add(
        fs::copy(path, here.join("copy"))
            .and_then(|_| fs::metadata(here.join("copy")))
            .map(|it| it.permissions()),
    );
}

pub fn every_option(here: &Path, notes: &mut Notes) {
    let path = &here.join("file");
    for bits in 0..128 {
        let is_set = |bit: u8| bits >> bit & 1 == 1;
        let _ = if is_set(6) { std::fs::write(path, "old") } else { std::fs::remove_file(path) };
        let mut options = File::options();
        options.read(is_set(0)).write(is_set(1)).append(is_set(2)).truncate(is_set(3));
        #[cfg(unix)]
        options.mode(0o640);
        let opened = options.create(is_set(4)).create_new(is_set(5)).open(path);
        if let Some(mut file) = notes.keep(opened) {
            notes.add(file.write(b"N"));
            notes.add(file.read(&mut [0; 8]));
            notes.add(file.metadata().map(|it| (it.len(), it.permissions())));
            #[cfg(unix)]
            notes.add(Ok((rustix::fs::fcntl_getfl(&file), rustix::io::fcntl_getfd(&file))));
        }
        notes.add(std::fs::read(path));
    }
    #[cfg(unix)]
    {
        let link = &here.join("link");
        notes.add(symlink("file", link));
        notes.add(File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(link).map(drop));
    }
    #[cfg(windows)]
    {
        const DELETE_ON_CLOSE: u32 = 0x0400_0000;
        let alone = File::options().read(true).share_mode(0).custom_flags(DELETE_ON_CLOSE).open(path);
        notes.add(alone.and_then(|_alone| fs::read(path)));
        notes.add(fs::exists(path));
    }
}

pub fn an_open_file(here: &Path, notes: &mut Notes) {
    let path = &here.join("file");
    let (mut file, mut buffer, mut text) =
        (File::create_new(path).unwrap(), [0; 4], String::from(">"));
    notes.add(writeln!(file, "{}", buffer.len()).and_then(|()| fs::read(path)));
    notes.add(file.rewind().and_then(|()| file.write_all(b"one\ntwo\n")));
    notes.add(file.write_vectored(&[IoSlice::new(b""), IoSlice::new(b"th"), IoSlice::new(b"ree")]));
    notes.add(file.flush().and_then(|()| file.sync_data()).and_then(|()| file.sync_all()));
    for to in [SeekFrom::End(-2), SeekFrom::Current(-99), SeekFrom::Start(99), SeekFrom::Start(4)] {
        notes.add(file.seek(to));
        notes.add(file.read(&mut buffer).map(|count| (count, buffer)));
        notes.add(file.read(&mut []));
    }
    for offset in [1, 20, u64::MAX] {
        #[cfg(unix)]
        let (written, read) = (file.write_at(b"!", offset), file.read_at(&mut buffer, offset));
        #[cfg(windows)]
        let (written, read) = (file.seek_write(b"!", offset), file.seek_read(&mut buffer, offset));
        notes.add(written);
        notes.add(read.map(|count| (count, buffer)));
    }
    let clone = file.try_clone().unwrap();
    notes.add((&clone).read_exact(&mut buffer).and_then(|()| file.stream_position()));
    notes.add(file.read_to_string(&mut text).map(|count| (count, text.clone())));
    notes.add(file.read_exact(&mut buffer));
    notes.add(
        file.write(b"\xff")
            .and_then(|_| file.rewind())
            .and_then(|()| file.read_to_string(&mut text)),
    );
    notes.add(file.set_len(8).and_then(|()| file.rewind()).map(|()| text));
    notes.add(BufReader::new(&file).lines().collect::<Result<Vec<_>, _>>());
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1 << 30);
    notes.add(file.set_modified(time).and_then(|()| file.metadata()?.modified()));
    notes.add(
        file.set_permissions(other_permissions(path))
            .and_then(|()| file.metadata())
            .map(|it| it.permissions()),
    );

    let other = File::open(path).unwrap();
    notes.add(file.lock().map(|()| (other.try_lock(), other.try_lock_shared())));
    notes.add(file.lock_shared().map(|()| (other.try_lock_shared(), other.try_lock())));
    notes.add(file.unlock().map(|()| other.try_lock()));
    notes.add(other.set_len(0));
}

pub fn folders_and_links(here: &Path, notes: &mut Notes) {
    let at = |name: &str| here.join(name);
    notes.add(fs::create_dir(at("a/b")));
    notes.add(fs::create_dir_all(at("a/b")).and_then(|()| fs::create_dir_all(at("a/b"))));
    notes.add(fs::create_dir(at("a")));
    notes.add(fs::create_dir(at("c")).and_then(|()| fs::metadata(at("c"))).map(|it| it.permissions()));
    #[cfg(unix)]
    notes.add(
        fs::DirBuilder::new()
            .mode(0o700)
            .create(at("d"))
            .and_then(|()| fs::metadata(at("d")))
            .map(|it| it.permissions()),
    );
    notes.add(
        fs::write(at("a/file"), "text").and_then(|()| fs::hard_link(at("a/file"), at("a/twin"))),
    );
    #[cfg(unix)]
    for (original, link) in [
        ("file", "a/link"),
        ("nowhere", "a/broken"),
        ("loop", "a/loop"),
        ("../c", "a/out"),
        ("x", "a/link"),
    ] {
        let link = &at(link);
        notes.add(symlink(original, link).and_then(|()| fs::read_link(link)));
        notes.add(fs::metadata(link).map(|it| (it.is_file(), it.nlink())));
        notes.add(fs::symlink_metadata(link).map(|it| it.is_symlink()));
        notes.add(fs::canonicalize(link).map(|path| path.file_name().map(ToOwned::to_owned)));
        notes.add(fs::exists(link));
        notes.add(fs::read(link));
    }
    notes.add(
        fs::hard_link(at("a/link"), at("a/second")).and_then(|()| fs::read_link(at("a/second"))),
    );
    for count in [0, 255, 256, 257, 600] {
        (0..count).for_each(|number| std::fs::write(at(&format!("c/{number}")), "").unwrap());
        notes.add(fs::read_dir(at("c")).map(Iterator::count));
    }
    let describe = |entry: fs::DirEntry| {
        let (kind, metadata) = (entry.file_type().unwrap(), entry.metadata().unwrap());
        assert_eq!(entry.path(), at("a").join(entry.file_name()));
        #[cfg(unix)]
        assert_eq!(entry.ino(), metadata.ino());
        (entry.file_name(), kind.is_dir(), kind.is_symlink(), metadata.is_symlink())
    };
    let entries = fs::read_dir(at("a")).unwrap().map(|entry| entry.map(describe));
    notes.add(entries.collect::<Result<std::collections::BTreeSet<_>, _>>());
    for name in ["a", "a/file", "a/b", "missing"] {
        notes.add(fs::read_dir(at(name)).map(drop));
        notes.add(fs::rename(at(name), at("c")));
        notes.add(fs::remove_dir(at(name)));
        notes.add(fs::remove_file(at(name)));
    }
    notes.add(fs::rename(at("a/twin"), at("a/link")).and_then(|()| fs::read(at("a/link"))));
    notes.add(fs::remove_dir_all(at("a")).and_then(|()| fs::remove_dir_all(at("a"))));
    notes.add(fs::read_dir(at("c")).map(Iterator::count));
}

#[cfg(unix)]
pub fn missing_permissions(here: &Path, notes: &mut Notes) {
    let (file, folder, inside) =
        (&here.join("file"), &here.join("folder"), &here.join("folder/file"));
    notes.add(
        fs::create_dir(folder)
            .and_then(|()| fs::write(inside, "x"))
            .and_then(|()| fs::write(file, "x")),
    );
    for mode in [0o000, 0o100, 0o200, 0o400, 0o500, 0o700] {
        notes.add(
            [file, folder]
                .into_iter()
                .try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(mode))),
        );
        for path in [file, inside] {
            notes.add(fs::read(path));
            notes.add(fs::write(path, "y"));
            notes.add(fs::exists(path));
            notes.add(fs::copy(path, folder.join("copy")));
        }
        notes.add(fs::read_dir(folder).map(Iterator::count));
        notes.add(fs::create_dir(folder.join("new")));
        notes.add(fs::rename(folder.join("new"), folder.join("newer")));
        notes.add(fs::remove_file(inside));
    }
}

/// `here` has room for less than 32 MiB. How much fits differs from one time to the next.
#[cfg(unix)]
pub fn a_full_disk(here: &Path, notes: &mut Notes) {
    let (path, source, too_much) = (&here.join("file"), &here.join("sparse"), &noise(1, 32 << 20));
    notes.add(fs::write(path, too_much));
    let kept = fs::read(path).unwrap();
    assert!(!kept.is_empty() && too_much.starts_with(&kept), "{} in {here:?}", kept.len());
    let mut file = File::create(path).unwrap();
    let count = file.write(too_much).unwrap();
    assert!(count < too_much.len() && fs::read(path).unwrap() == too_much[..count]);
    notes.add(file.write_all(too_much));
    notes.add(file.write_all_at(too_much, 0));
    notes.add(file.sync_all().and_then(|()| file.set_len(0)));
    notes.add(
        File::create(source)
            .and_then(|it| it.set_len(32 << 20))
            .and_then(|()| fs::copy(source, path)),
    );
    drop(file);
    notes.add(fs::remove_file(path).and_then(|()| fs::write(path, "there is room again")));
}

pub fn a_full_device(_: &Path, notes: &mut Notes) {
    notes.add(fs::write("/dev/full", "x"));
    notes.add(fs::copy("/proc/version", "/dev/full"));
}
