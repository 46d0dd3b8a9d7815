//! One download into the folder, from its first request to its final name.

use std::io;

use turnwise::fs;

use crate::failure::Failure;
use crate::fetch::{Destination, Fetch};
use crate::folder::Folder;
use crate::naming::Paths;
use crate::partial::{Ending, Partial};

pub enum Success {
    Saved { bytes: u64 },
    AlreadyThere,
}

pub fn save(fetch: &Fetch, folder: &Folder, paths: &Paths) -> Result<Success, Failure> {
    let options = fetch.network.options;
    // With -c, a file that is there now has come since the batch was planned. It is compared at the end.
    let may_be_there = options.overwrite || options.resume;
    if folder.look(&paths.whole)?.is_some_and(|found| !(may_be_there && found.is_file())) {
        return Err(name_is_taken(paths, options.resume));
    }
    let mut partial = Partial::new(folder, paths, &fetch.link.url, options.overwrite);
    if options.resume {
        partial.adopt()?;
    }
    fetch.fill(&mut partial)?;
    let bytes = partial.length();
    match partial.finish()? {
        Ending::Named => Ok(Success::Saved { bytes }),
        Ending::SameIsThere if options.resume => Ok(Success::AlreadyThere),
        Ending::SameIsThere | Ending::OtherIsThere => Err(name_is_taken(paths, options.resume)),
    }
}

fn name_is_taken(paths: &Paths, resumes: bool) -> Failure {
    let found: io::Result<_> = turnwise::shield(|| fs::symlink_metadata(&paths.whole));
    let why = match found {
        Ok(found) if found.is_file() && resumes => {
            "exists and differs from the server's: use --overwrite"
        }
        Ok(found) if found.is_file() => "exists: use --overwrite, or -c",
        Ok(found) if found.is_symlink() => "exists and is not a plain file, but a link",
        _ => "exists and is not a plain file",
    };
    Failure::Taken(format!("{} {why}", paths.whole.display()))
}
