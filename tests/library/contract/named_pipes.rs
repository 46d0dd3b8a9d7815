//! The waits on a named pipe.

use std::cell::{Cell, RefCell};
use std::io::{Read, Write};

use turnwise::fs::File;
use turnwise::io::{PipeReader, PipeWriter};
use turnwise::{scope, sleep, yield_now};

use super::{Style, Wait, keeps_the_contract_holding};
use crate::files::{make_named_pipe, on_disk};
use crate::support::*;

fn named_pipe() -> std::io::Result<(File, File)> {
    let folder = on_disk();
    let path = folder.path().join("pipe");
    make_named_pipe(&path);
    Ok((File::open(&path)?, File::create(&path)?))
}

#[test]
fn read_from_a_named_pipe() {
    keeps_the_contract_holding(60 * SECOND, |case| {
        let (reader, writer) = named_pipe()?;
        let writer = PipeWriter::from(std::os::fd::OwnedFd::from(writer));
        let wait = || (&reader).read(&mut [0; 8]).map(|count| assert_ne!(count, 0));
        case(&Wait::new(Style::Hints, &wait, &|| assert_eq!(writer.try_write(b"x").unwrap(), 1)))
    });
}

#[test]
fn write_to_a_named_pipe() {
    keeps_the_contract_holding(60 * SECOND, |case| {
        let (reader, writer) = named_pipe()?;
        let reader = PipeReader::from(std::os::fd::OwnedFd::from(reader));
        while rustix::io::write(&writer, &[0; 4096]).is_ok() {}
        let fire = || while reader.try_read(&mut [0; 4096]).is_ok() {};
        case(&Wait::new(Style::Lasts, &|| (&writer).write(b"x").map(drop), &fire))
    });
}

/// The reader comes when the virtual clock moves, which it does not while a thread makes a try.
#[test]
fn open_a_named_pipe() {
    keeps_the_contract_holding(60 * SECOND, |case| {
        let (folder, is_fired, reader) = (on_disk(), Cell::new(false), RefCell::new(None));
        let path = folder.path().join("pipe");
        make_named_pipe(&path);
        scope(|scope| {
            let open = || sleep(MILLISECOND).and_then(|()| File::open(&path));
            let reader = &reader;
            let fire = || {
                if !is_fired.replace(true) {
                    scope.spawn(move || reader.replace(Some(open().unwrap())));
                }
            };
            let wait = || File::create(&path).map(drop);
            case(&Wait { other: Some(&yield_now), ..Wait::new(Style::Lasts, &wait, &fire) })
        })
    });
}
