//! Each story gives the same results on `std::fs` and on ours, however ours makes its calls.

use std::fmt::Debug;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::panic::Location;
use std::path::Path;

use super::on_each_medium;
use crate::support::*;

mod stds {
    use std::fs;
    #[cfg(unix)]
    use std::os::unix::fs::{DirBuilderExt, DirEntryExt, OpenOptionsExt, symlink};
    #[cfg(windows)]
    use std::os::windows::fs::OpenOptionsExt;
    include!("stories.rs");
}

mod ours {
    use turnwise::fs;
    #[cfg(unix)]
    use turnwise::fs::symlink;
    include!("stories.rs");
}

#[derive(Default)]
pub struct Notes(Vec<String>);

impl Notes {
    #[track_caller]
    fn add(&mut self, result: io::Result<impl Debug>) {
        let result = result.map_err(|error| (error.kind(), error.raw_os_error()));
        self.0.push(format!("line {}: {result:?}", Location::caller().line()));
    }

    #[track_caller]
    fn keep<T>(&mut self, result: io::Result<T>) -> Option<T> {
        let mut value = None;
        self.add(result.map(|it| value = Some(it)));
        value
    }
}

type Story = fn(&Path, &mut Notes);

/// Returns what both gave.
fn compare_in(folder: &Path, stds: Story, ours: Story) -> String {
    let tell = |story: Story| {
        let (here, mut notes) = (folder.join("here"), Notes::default());
        std::fs::create_dir(&here).unwrap();
        story(&here, &mut notes);
        // Wine removes no file that is read-only.
        #[cfg(windows)]
        for file in std::fs::read_dir(&here).unwrap().map(|entry| entry.unwrap().path()) {
            std::fs::set_permissions(file, here.metadata().unwrap().permissions()).unwrap();
        }
        std::fs::remove_dir_all(&here).unwrap();
        notes.0
    };
    let expected = tell(stds);
    for (way, notes) in [("in a task", turnwise::run(|| tell(ours))), ("outside", tell(ours))] {
        for (ours, stds) in notes.iter().zip(&expected) {
            assert_eq!(ours, stds, "{way}, in {folder:?}");
        }
        assert_eq!(notes.len(), expected.len());
    }
    expected.join("\n")
}

macro_rules! same_results {
    ($($(#[$attribute:meta])* $story:ident gives $part:literal;)+) => {$(
        #[test]
        $(#[$attribute])*
        fn $story() {
            for folder in on_each_medium() {
                assert_has(compare_in(folder.path(), stds::$story, ours::$story), $part);
            }
        }
    )+};
}

same_results! {
    whole_files gives "Ok(4194309)";
    every_option gives "AlreadyExists";
    an_open_file gives r#"Ok(["o!e", "two"])"#;
    folders_and_links gives "Ok(600)";
    #[cfg_attr(not(target_os = "linux"), ignore = "only Linux has /dev/full")]
    a_full_device gives "StorageFull";
}

/// For this thread and those that it starts. glibc's `seteuid` would signal the main thread, which crashes if it is
/// still in the handler when `process::exit` frees its signal stack.
#[cfg(target_os = "linux")]
fn set_user(user: u32) -> bool {
    use rustix::thread::{Uid, set_thread_res_uid};
    set_thread_res_uid(Uid::ROOT, Uid::from_raw(user), Uid::ROOT).is_ok()
}

#[cfg(target_os = "macos")]
fn set_user(user: u32) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::seteuid(user) == 0 }
}

#[cfg(unix)] // Users and modes are Unix-only.
#[test]
fn missing_permissions() {
    isolated(|| {
        for folder in on_each_medium() {
            std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777)).unwrap();
            // No permission binds root, and another user may have no way down to this folder.
            std::env::set_current_dir(&folder).unwrap();
            let is_root = rustix::process::getuid().is_root();
            let act_as = |user| assert!(!is_root || set_user(user));
            act_as(65534);
            let notes =
                compare_in(".".as_ref(), stds::missing_permissions, ours::missing_permissions);
            act_as(0);
            assert!(notes.matches("PermissionDenied").count() > 30, "{notes}");
        }
    });
}

#[cfg(unix)] // Only Linux mounts them.
#[test]
#[ignore = "it needs the small file systems that .ci/files mounts"]
fn a_full_disk() {
    for folder in std::env::split_paths(&std::env::var_os("SMALL_DISKS").unwrap()) {
        let notes = compare_in(&folder, stds::a_full_disk, ours::a_full_disk);
        assert_eq!(notes.matches("StorageFull").count(), 4, "{notes}");
    }
}
