//! What a body can be made from.

use bytes::Bytes;

use super::reader::Contents;
use super::{Body, Source};
use crate::fs::File;

macro_rules! from_memory {
    ($($type:ty),+) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Body {
                Body { chunk: bytes.into(), ..Body::default() }
            }
        }
    )+};
}

from_memory!(Bytes, Vec<u8>, String);

/// Copies the bytes. `Bytes::from_static` avoids the copy.
impl From<&[u8]> for Body {
    fn from(bytes: &[u8]) -> Body {
        Bytes::copy_from_slice(bytes).into()
    }
}

impl<const N: usize> From<&[u8; N]> for Body {
    fn from(bytes: &[u8; N]) -> Body {
        bytes.as_slice().into()
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Body {
        text.as_bytes().into()
    }
}

impl From<()> for Body {
    fn from((): ()) -> Body {
        Body::empty()
    }
}

/// The file from its position on. A regular file gives its length, and a [`Client`](crate::http::Client) can send it
/// again. One of up to 64 KiB is read at once.
impl From<File> for Body {
    fn from(file: File) -> Body {
        match Contents::of(file) {
            Contents::Whole(bytes) => bytes.into(),
            Contents::Reader(reader) => Body::of(Source::Reader(reader)),
        }
    }
}
