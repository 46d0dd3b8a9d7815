//! SHA-256, of URLs and of files.

use std::fmt;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ring::digest::{Context, SHA256, digest};
use turnwise::fs::File;
use url::Url;

use crate::list::anonymous;

/// In lower-case hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    let hash = digest(&SHA256, bytes);
    let (halves, _) = hash.as_ref().as_chunks();
    format!("{:032x}{:032x}", u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
}

/// What stands for a URL in stored files, since a URL may hold a secret. The login plays no part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UrlHash(String);

impl UrlHash {
    pub fn of(url: &Url) -> UrlHash {
        UrlHash(sha256(anonymous(url).as_str().as_bytes()))
    }

    pub fn parse(text: &str) -> Option<UrlHash> {
        (text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit()))
            .then(|| UrlHash(text.into()))
    }
}

impl fmt::Display for UrlHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Tells the contents of one file from those of any other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ContentHash([u8; 32]);

impl ContentHash {
    pub fn of_file(path: &Path) -> io::Result<ContentHash> {
        let (mut file, mut hasher) =
            (BufReader::with_capacity(64 << 10, File::open(path)?), Hasher::new());
        while let piece @ [_, ..] = file.fill_buf()? {
            let count = piece.len();
            hasher.add(piece);
            file.consume(count);
        }
        Ok(hasher.so_far())
    }
}

pub struct Hasher(Context);

impl Hasher {
    pub fn new() -> Hasher {
        Hasher(Context::new(&SHA256))
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn so_far(&self) -> ContentHash {
        ContentHash(self.0.clone().finish().as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}
