//! Files and folders that are in the cache.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::{env, fs};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt};

/// An empty folder beside the program, as the one for temporary files may be tmpfs.
fn folder(name: &str) -> io::Result<PathBuf> {
    let name = format!("peers.{}.{name}", env::var("CONTESTANT").unwrap());
    let path = env::current_exe()?.with_file_name(name);
    let _ = fs::remove_dir_all(&path);
    fs::create_dir(&path).map(|()| path)
}

fn file_of(bytes: &[u8]) -> io::Result<PathBuf> {
    let path = folder("input")?.join("file");
    fs::write(&path, bytes).map(|()| path)
}

/// A step writes a new file of so many bytes. std removes it.
pub mod write {
    use super::*;

    pub fn ours(size: usize) -> io::Result<()> {
        let (path, bytes) = (folder("write")?.join("file"), vec![1; size]);
        time_steps! {
            turnwise::fs::write(&path, &bytes)?;
            fs::remove_file(&path)?;
        }
    }

    pub async fn theirs(size: usize) -> io::Result<()> {
        let (path, bytes) = (folder("write")?.join("file"), vec![1; size]);
        time_steps! {
            tokio::fs::write(&path, &bytes).await?;
            fs::remove_file(&path)?;
        }
    }
}

pub mod read {
    use super::*;

    pub fn ours(size: usize) -> io::Result<()> {
        let path = file_of(&vec![1; size])?;
        time_steps!(assert_eq!(turnwise::fs::read(&path)?.len(), size))
    }

    pub async fn theirs(size: usize) -> io::Result<()> {
        let path = file_of(&vec![1; size])?;
        time_steps!(assert_eq!(tokio::fs::read(&path).await?.len(), size))
    }
}

pub mod copy {
    use super::*;

    pub fn ours(size: usize) -> io::Result<()> {
        let from = file_of(&vec![1; size])?;
        let to = from.with_extension("copy");
        time_steps! {
            assert_eq!(turnwise::fs::copy(&from, &to)?, size as u64);
            fs::remove_file(&to)?;
        }
    }

    pub async fn theirs(size: usize) -> io::Result<()> {
        let from = file_of(&vec![1; size])?;
        let to = from.with_extension("copy");
        time_steps! {
            assert_eq!(tokio::fs::copy(&from, &to).await?, size as u64);
            fs::remove_file(&to)?;
        }
    }
}

/// A step has a line written to the end of a file. tokio's write is only begun until it is flushed.
pub mod append {
    use super::*;

    const LINE: &[u8] = &[b'x'; 100];

    pub fn ours() -> io::Result<()> {
        let mut file = turnwise::fs::File::options().append(true).open(file_of(b"")?)?;
        time_steps!(file.write_all(LINE)?)
    }

    pub async fn theirs() -> io::Result<()> {
        let mut file = tokio::fs::File::options().append(true).open(file_of(b"")?).await?;
        time_steps! {
            file.write_all(LINE).await?;
            file.flush().await?;
        }
    }
}

pub mod lines {
    use super::*;

    const LINES: usize = 10_000;

    fn text() -> io::Result<PathBuf> {
        file_of(format!("{:60}\n", "").repeat(LINES).as_bytes())
    }

    pub fn ours() -> io::Result<()> {
        let path = text()?;
        time_steps! {
            let lines = BufReader::new(turnwise::fs::File::open(&path)?).lines();
            assert_eq!(lines.map(Result::unwrap).count(), LINES);
        }
    }

    pub async fn theirs() -> io::Result<()> {
        let path = text()?;
        time_steps! {
            let file = tokio::fs::File::open(&path).await?;
            let (mut lines, mut count) = (tokio::io::BufReader::new(file).lines(), 0);
            while lines.next_line().await?.is_some() {
                count += 1;
            }
            assert_eq!(count, LINES);
        }
    }
}

pub mod metadata {
    use super::*;

    pub fn ours() -> io::Result<()> {
        let path = file_of(b"x")?;
        time_steps!(assert_eq!(turnwise::fs::metadata(&path)?.len(), 1))
    }

    pub async fn theirs() -> io::Result<()> {
        let path = file_of(b"x")?;
        time_steps!(assert_eq!(tokio::fs::metadata(&path).await?.len(), 1))
    }
}

/// A step adds up the sizes of the files in a folder.
pub mod list {
    use super::*;

    fn filled(files: u64) -> io::Result<PathBuf> {
        let folder = folder("list")?;
        (0..files).try_for_each(|name| fs::write(folder.join(name.to_string()), "x"))?;
        Ok(folder)
    }

    pub fn ours(files: u64) -> io::Result<()> {
        let folder = filled(files)?;
        time_steps! {
            let sizes = turnwise::fs::read_dir(&folder)?.map(|entry| Ok(entry?.metadata()?.len()));
            assert_eq!(sizes.sum::<io::Result<u64>>()?, files);
        }
    }

    pub async fn theirs(files: u64) -> io::Result<()> {
        let folder = filled(files)?;
        time_steps! {
            let (mut entries, mut sum) = (tokio::fs::read_dir(&folder).await?, 0);
            while let Some(entry) = entries.next_entry().await? {
                sum += entry.metadata().await?.len();
            }
            assert_eq!(sum, files);
        }
    }
}
