//! Running the downloader in a folder of its own.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

pub const EMPTY_FILE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

pub struct Folder(tempfile::TempDir);

pub struct Outcome {
    pub code: Option<i32>,
    /// Standard output, then standard error.
    pub text: String,
}

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `flags` are split at spaces.
    pub fn command(&self, flags: &str) -> Command {
        let mut command = Command::new(crate::examples::program("download"));
        command.args(flags.split_whitespace()).env_clear().current_dir(&self.0);
        // Windows's sockets need it.
        command.envs(std::env::var_os("SystemRoot").map(|value| ("SystemRoot", value)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn download(&self, flags: &str) -> Outcome {
        run(&mut self.command(flags))
    }

    /// Downloads a list, which is kept outside the folder.
    pub fn download_list(&self, flags: &str, list: impl AsRef<[u8]>) -> Outcome {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, list).unwrap();
        run(self.command(flags).arg("-i").arg(file.path()))
    }

    /// Starts a download of `name`, and returns once its partial file has `length` bytes.
    pub fn start(&self, flags: &str, name: &str, length: u64) -> Child {
        let child = self.command(flags).spawn().unwrap();
        self.wait_for_partial(name, length);
        child
    }

    pub fn wait_for_partial(&self, name: &str, length: u64) {
        let start = Instant::now();
        let partial = self.path(&format!("{name}.turnwise-part"));
        while !partial.metadata().is_ok_and(|found| found.len() == length) {
            assert!(start.elapsed() < Duration::from_secs(60), "{:?}", self.names());
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// In sorted order.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    #[track_caller]
    pub fn holds(&self, name: &str, content: impl AsRef<[u8]>) -> &Folder {
        let found =
            fs::read(self.path(name)).unwrap_or_else(|_| panic!("no {name}: {:?}", self.names()));
        assert!(found == content.as_ref(), "{name} has {} wrong bytes", found.len());
        self
    }
}

pub fn run(command: &mut Command) -> Outcome {
    finish(command.spawn().unwrap())
}

pub fn finish(child: Child) -> Outcome {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    Outcome { code: output.status.code(), text }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Outcome {
        assert!(self.text.contains(part), "{part:?} is not in:\n{}", self.text);
        self
    }
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
