//! A reader or a file as the source of a body.

use std::io::{self, ErrorKind, Read, Seek};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};

use crate::fs::File;

/// A chunk is about an eighth of what has been read before it, within these bounds. So a stream of short messages holds
/// little memory, and so does a body that its peer does not take.
const SMALLEST_CHUNK: usize = 16 << 10;
/// A reader whose length is known is no stream of messages.
const SMALLEST_SIZED_CHUNK: usize = 64 << 10;
const LARGEST_CHUNK: usize = 128 << 10;

pub(super) struct Reader {
    input: Input,
    /// How many bytes are yet to come, if that is known.
    length: Option<u64>,
    /// How many bytes have been read.
    count: u64,
    /// Chunks are cut from this.
    buffer: BytesMut,
}

enum Input {
    File(FileFrom),
    Other(Box<dyn Read + Send>),
}

impl Reader {
    pub fn new(reader: impl Read + Send + 'static, length: Option<u64>) -> Box<Reader> {
        Reader::of(Input::Other(Box::new(reader)), length)
    }

    fn of(input: Input, length: Option<u64>) -> Box<Reader> {
        Box::new(Reader { input, length, count: 0, buffer: BytesMut::new() })
    }

    pub fn length(&self) -> Option<u64> {
        self.length
    }

    /// A second reader of the same bytes, if they are in a regular file.
    pub fn copy(&self) -> Option<Box<Reader>> {
        let Input::File(file) = &self.input else { return None };
        Some(Reader::of(Input::File(file.clone()), self.length))
    }

    /// The chunk is empty at the end of the body.
    pub fn read_chunk(&mut self) -> io::Result<Bytes> {
        let most = self.length.unwrap_or(u64::MAX);
        if most == 0 {
            return Ok(Bytes::new());
        } else if self.buffer.is_empty() {
            let smallest =
                if self.length.is_some() { SMALLEST_SIZED_CHUNK } else { SMALLEST_CHUNK };
            let size = ((self.count / 8) as usize).clamp(smallest, LARGEST_CHUNK);
            self.buffer.resize(size.next_multiple_of(SMALLEST_CHUNK).min(most as usize), 0);
        }
        let count = match &mut self.input {
            Input::File(file) => file.read(&mut self.buffer)?,
            Input::Other(reader) => reader.read(&mut self.buffer)?,
        };
        match &mut self.length {
            Some(missing) if count == 0 => {
                let cause = format!("the body's reader has ended {missing} bytes early");
                return Err(io::Error::new(ErrorKind::UnexpectedEof, cause));
            }
            Some(missing) => *missing -= count as u64,
            None => {}
        }
        self.count += count as u64;
        Ok(self.buffer.split_to(count).freeze())
    }
}

/// What a file gives from its position on: all its bytes, or a reader of them.
pub(super) enum Contents {
    Whole(Vec<u8>),
    Reader(Box<Reader>),
}

impl Contents {
    /// The kernel's own files state a false size: zero in /proc, and one page in /sys. So the size of a file is believed
    /// only above the largest page.
    const LARGEST_PAGE: u64 = 64 << 10;

    pub fn of(mut file: File) -> Contents {
        let size = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let Some((size, offset)) = size.and_then(|it| Some((it, file.stream_position().ok()?)))
        else {
            return Contents::Reader(Reader::new(file, None));
        };
        let file = FileFrom { file: Arc::new(file), offset };
        // A file in /proc may never end, so it is not read here. After a failure the reader will meet it again.
        if (1..=Contents::LARGEST_PAGE).contains(&size) {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            let read = file.clone().take(size + 1).read_to_end(&mut bytes);
            if read.is_ok_and(|count| count as u64 <= size) {
                return Contents::Whole(bytes);
            }
        }
        let length = (size > Contents::LARGEST_PAGE).then(|| size.saturating_sub(offset));
        Contents::Reader(Reader::of(Input::File(file), length))
    }
}

/// A regular file from some offset on. Each clone has its own offset.
#[derive(Clone)]
struct FileFrom {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileFrom {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at_offset(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
