//! All that a batch prints: a line for each file, bars on a terminal, and the failures at the end.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, ProgressBar};
use url::Url;

use crate::failure::Failure;
use crate::list::anonymous;
use crate::naming::plain_name;
use crate::screen::{Row, Screen};
use crate::text::printable;
use crate::transfer::Success;

/// Further downloads run unseen until a bar is free.
const MOST_BARS: usize = 16;

/// Where the line for each file goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lines {
    OnStandardOutput,
    /// The file itself may be going to standard output.
    OnStandardError,
}

/// How the downloads have ended so far. Bad lines and names that were taken are not counted.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub succeeded: usize,
    /// The failures that another run may not meet, and those that it will.
    pub may_pass: usize,
    pub for_good: usize,
}

pub struct Progress {
    quiet: bool,
    lines: Lines,
    start: Instant,
    screen: Option<Screen>,
    /// No `ProgressBar` draws itself. They keep the figures and make the estimates.
    total: ProgressBar,
    /// The running downloads' bars, oldest first. One with a message is waiting.
    bars: RefCell<BTreeMap<u64, ProgressBar>>,
    started: Cell<u64>,
    tally: Cell<Tally>,
    bytes: Cell<u64>,
    failures: RefCell<Vec<String>>,
    files: usize,
}

impl Progress {
    pub fn new(quiet: bool, files: usize, lines: Lines) -> Progress {
        let may_hit_file = lines == Lines::OnStandardError && io::stdout().is_terminal();
        let (screen, total) =
            (Screen::find().filter(|_| !quiet && !may_hit_file), ProgressBar::hidden());
        total.set_length(files as u64);
        let (bars, started, tally, bytes, failures) = Default::default();
        let start = Instant::now();
        Progress {
            quiet,
            lines,
            start,
            screen,
            total,
            bars,
            started,
            tally,
            bytes,
            failures,
            files,
        }
    }

    /// Keeps the bars moving until it is cancelled. A task does what would otherwise take a thread.
    pub fn animate(&self) -> io::Result<()> {
        let Some(screen) = &self.screen else { return Ok(()) };
        loop {
            let (ended, files) = (self.total.position(), self.files);
            let mut figures = format!("{ended}/{files} files, {}", self.volume());
            // The estimate goes by files, so there is none until one has ended.
            if ended > 0 {
                figures += &format!(", {:#} left", HumanDuration(self.total.eta()));
            }
            let total = Row { name: "total".into(), share: share_of(&self.total), figures };
            screen.draw(self.bars.borrow().values().take(MOST_BARS).map(row_of), total);
            turnwise::sleep(Duration::from_millis(100))?;
        }
    }

    pub fn meter(&self, name: &Path) -> Meter<'_> {
        let name = printable(&name.to_string_lossy());
        let number = self.started.replace(self.started.get() + 1);
        let bar = self.screen.as_ref().map(|_| {
            let bar = ProgressBar::hidden().with_message("connecting").with_prefix(name.clone());
            self.bars.borrow_mut().insert(number, bar.clone());
            bar
        });
        Meter { progress: self, number, name, bar }
    }

    pub fn fail(&self, complaint: &str) {
        let complaint = printable(complaint);
        self.say(&format!("failed  {complaint}"));
        self.failures.borrow_mut().push(complaint);
    }

    pub fn tally(&self) -> Tally {
        self.tally.get()
    }

    /// Prints the summary, with `advice` if the batch was stopped. Says whether all succeeded.
    pub fn conclude(&self, advice: &str) -> bool {
        self.screen.iter().for_each(Screen::erase);
        let (succeeded, failures) = (self.tally().succeeded, self.failures.take());
        let mut text = String::new();
        if !self.quiet {
            let (files, volume, time) = (self.files, self.volume(), self.start.elapsed());
            text += &format!("{succeeded} of {files} files in {time:.1?}, {volume}\n");
        }
        if succeeded + failures.len() < self.files {
            text += &format!("stopped early{advice}\n");
        }
        if !failures.is_empty() {
            text += &format!("{} failed:\n  {}\n", failures.len(), failures.join("\n  "));
        }
        let _ = io::stderr().write_all(text.as_bytes());
        succeeded == self.files
    }

    fn volume(&self) -> String {
        let rate = self.bytes.get() as f64 / self.start.elapsed().as_secs_f64();
        format!("{} at {}/s", HumanBytes(self.bytes.get()), HumanBytes(rate as u64))
    }

    /// One file's line. A reader that has gone away is no reason to stop downloading.
    fn say(&self, line: &str) {
        let _ = match &self.screen {
            _ if self.quiet => Ok(()),
            Some(screen) => {
                self.total.inc(1);
                screen.erase();
                match self.lines {
                    Lines::OnStandardOutput => writeln!(io::stdout(), "{line}"),
                    Lines::OnStandardError => writeln!(io::stderr(), "{line}"),
                }
            }
            None if self.lines == Lines::OnStandardError => {
                writeln!(turnwise::io::stderr(), "{line}")
            }
            None => writeln!(turnwise::io::stdout(), "{line}"),
        };
    }
}

/// One download's share of the display.
pub struct Meter<'a> {
    progress: &'a Progress,
    number: u64,
    name: String,
    bar: Option<ProgressBar>,
}

impl Meter<'_> {
    pub fn begin(&self, position: u64, length: Option<u64>) {
        if let Some(bar) = &self.bar {
            bar.set_message("");
            bar.set_length(length.unwrap_or(0));
            bar.set_position(position);
            bar.reset_eta();
        }
    }

    pub fn advance(&self, count: u64) {
        self.progress.bytes.update(|bytes| bytes + count);
        self.bar.as_ref().inspect(|bar| bar.inc(count));
    }

    pub fn pause(&self, cause: &str, pause: Duration) {
        if let Some(bar) = &self.bar {
            bar.set_message(format!("again in {pause:.0?}: {}", printable(cause)));
        }
    }

    pub fn end(self, url: &Url, outcome: Result<Success, Failure>) {
        let Meter { progress, name, .. } = &self;
        let mut tally = progress.tally();
        match outcome {
            Ok(_) => tally.succeeded += 1,
            Err(Failure::Passing { .. } | Failure::Cancelled) => tally.may_pass += 1,
            Err(Failure::Lasting(_)) => tally.for_good += 1,
            Err(Failure::Taken(_)) => {}
        }
        progress.tally.set(tally);
        // A numbered name does not tell which URL it stands for.
        let source = match progress.quiet || *name == plain_name(url) {
            true => String::new(),
            false => format!(" for {}", anonymous(url)),
        };
        match outcome {
            Ok(_) if progress.quiet => {}
            Ok(Success::Saved { bytes }) => {
                progress.say(&format!("saved   {name} ({}){source}", HumanBytes(bytes)));
            }
            Ok(Success::AlreadyThere) => {
                progress.say(&format!("kept    {name} (already there){source}"))
            }
            Err(Failure::Cancelled) => {}
            Err(
                Failure::Passing { cause, .. } | Failure::Lasting(cause) | Failure::Taken(cause),
            ) => {
                progress.fail(&format!("{}: {cause}", anonymous(url)));
            }
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.progress.bars.borrow_mut().remove(&self.number);
    }
}

fn share_of(bar: &ProgressBar) -> Option<f64> {
    bar.length().filter(|&length| length > 0).map(|length| bar.position() as f64 / length as f64)
}

fn row_of(bar: &ProgressBar) -> Row {
    let (name, message) = (bar.prefix(), bar.message());
    let sizes = |bytes| {
        format!(
            "{:>10} {:>10}/s",
            HumanBytes(bytes).to_string(),
            HumanBytes(bar.per_sec() as u64).to_string()
        )
    };
    match share_of(bar) {
        _ if !message.is_empty() => Row { name, share: None, figures: message },
        None => Row { name, share: None, figures: sizes(bar.position()) },
        share => {
            let left = format!("{:#}", HumanDuration(bar.eta()));
            Row {
                name,
                share,
                figures: format!("{} {left:>3} left", sizes(bar.length().unwrap_or(0))),
            }
        }
    }
}
