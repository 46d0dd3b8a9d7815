//! Downloading into standard output, a pipe or a device, where nothing can be taken back.

use std::io::Write;
use std::path::Path;

use turnwise::fs::{self, File};
use turnwise::http::Bytes;

use crate::failure::Failure;
use crate::fetch::{Destination, Fetch};
use crate::resume::Version;
use crate::transfer::Success;
use crate::windows_names;

pub fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || cfg!(unix) && path == Path::new("/dev/stdout")
}

/// Whether it is a pipe or a device, or a link to one.
pub fn is_stream(path: &Path) -> bool {
    cfg!(windows) && windows_names::is_stream(path)
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

pub fn send(fetch: &Fetch, path: &Path) -> Result<Success, Failure> {
    let writer: Box<dyn Write> = match is_standard_output(path) {
        true => Box::new(turnwise::io::stdout()),
        false => {
            Box::new(File::options().write(true).open(path).map_err(Failure::of_writing(path))?)
        }
    };
    let mut stream = Stream { path, writer, length: 0, version: None };
    fetch.fill(&mut stream)?;
    stream.writer.flush().map_err(Failure::of_writing(path))?;
    Ok(Success::Saved { bytes: stream.length })
}

struct Stream<'a> {
    path: &'a Path,
    writer: Box<dyn Write>,
    length: u64,
    version: Option<Version>,
}

impl Destination for Stream<'_> {
    fn length(&self) -> u64 {
        self.length
    }

    fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    fn distrust(&mut self) -> Result<(), Failure> {
        self.version = None;
        Ok(())
    }

    fn restart(&mut self, version: Option<Version>, _: Option<u64>) -> Result<(), Failure> {
        self.version = version;
        match self.length {
            0 => Ok(()),
            sent => Err(Failure::Lasting(format!(
                "cut short after {sent} bytes, and the server cannot go on from there"
            ))),
        }
    }

    fn append(&mut self, bytes: Bytes) -> Result<(), Failure> {
        self.length += bytes.len() as u64;
        self.writer.write_all(&bytes).map_err(Failure::of_writing(self.path))
    }
}
