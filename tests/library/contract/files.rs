//! The wait for a file's lock, which may last for ever. A call on a disk ends by itself, and has its rules in `files/`.

use std::io;

use turnwise::fs::File;

use super::{Style, Wait};
use crate::files::on_disk;

/// A file that is locked, and another handle to it.
fn locked_in(folder: &tempfile::TempDir) -> io::Result<(std::fs::File, File)> {
    let path = folder.path().join("file");
    let holder = std::fs::File::create(&path)?;
    holder.lock()?;
    Ok((holder, File::from(std::fs::File::open(&path)?)))
}

#[cfg(unix)] // The next test is for Windows.
#[test]
fn lock() {
    super::keeps_the_contract(|case| {
        let folder = on_disk();
        let (holder, waiter) = locked_in(&folder)?;
        case(&Wait::new(Style::Lasts, &|| waiter.lock(), &|| holder.unlock().unwrap()))
    });
}

/// Here a thread makes each try, and one that succeeds stands even after a cancel. So the holder lets go when the
/// virtual clock moves, which it does not during a try.
#[cfg(windows)]
#[test]
fn lock() {
    use crate::support::{MILLISECOND, SECOND};

    super::keeps_the_contract_holding(60 * SECOND, |case| {
        let (folder, is_fired) = (on_disk(), std::cell::Cell::new(false));
        let (holder, waiter) = locked_in(&folder)?;
        let holder = std::cell::Cell::new(Some(holder));
        turnwise::scope(|scope| {
            let fire = || {
                if !is_fired.replace(true) {
                    scope.spawn(|| turnwise::sleep(MILLISECOND).map(|()| drop(holder.take())));
                }
            };
            // Windows refuses a second lock. Under Wine 8 an unlock gives an error, though it works.
            let wait = || waiter.lock().map(|()| _ = waiter.unlock());
            case(&Wait {
                other: Some(&turnwise::yield_now),
                ..Wait::new(Style::Lasts, &wait, &fire)
            })
        })
    });
}
