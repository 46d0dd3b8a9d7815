//! The wait for a file's lock, which may last for ever. A call on a disk ends by itself, and has its rules in `files/`.

use turnwise::fs::File;

use super::{Style, Wait, keeps_the_contract};
use crate::files::on_disk;

#[test]
fn lock() {
    keeps_the_contract(|case| {
        let folder = on_disk();
        let path = folder.path().join("file");
        let holder = std::fs::File::create(&path)?;
        let waiter = File::from(std::fs::File::open(&path)?);
        holder.lock()?;
        // Windows refuses a second lock, and a second unlock. Under Wine even the first gives an error, though it works.
        let wait = || waiter.lock().map(|()| _ = waiter.unlock());
        case(&Wait::new(Style::Lasts, &wait, &|| _ = holder.unlock()))
    });
}
