//! All that a batch prints: a line for each file, bars on a terminal, and the failures at the end.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanDuration, MultiProgress, ProgressBar, ProgressStyle};
use url::Url;

use crate::failure::Failure;
use crate::list::anonymous;
use crate::naming::plain_name;
use crate::text::printable;
use crate::transfer::Success;

const TOTAL: &str = "{prefix:<22.bold} {wide_bar} {pos}/{len} files, {msg}";
const SIZED: &str = "{prefix:<22!} {wide_bar} {total_bytes:>10} {bytes_per_sec:>12} {eta:>3} left";
const UNSIZED: &str = "{prefix:<22!} {spinner} {bytes:>10} {bytes_per_sec:>12}";
const WAITING: &str = "{prefix:<22!} {spinner} {wide_msg}";

/// Further downloads run unseen until a bar is free.
const MOST_BARS: usize = 16;

pub struct Progress {
    quiet: bool,
    start: Instant,
    /// On a terminal.
    screen: Option<MultiProgress>,
    total: ProgressBar,
    /// The running downloads' bars, oldest first. They are put on the screen by `animate`.
    bars: RefCell<BTreeMap<u64, ProgressBar>>,
    started: Cell<u64>,
    succeeded: Cell<usize>,
    bytes: Cell<u64>,
    failures: RefCell<Vec<String>>,
    files: usize,
}

impl Progress {
    pub fn new(quiet: bool, files: usize) -> Progress {
        let screen = (!quiet && io::stderr().is_terminal()).then(MultiProgress::new);
        let screen = screen.filter(|screen| !screen.is_hidden());
        let total = ProgressBar::hidden().with_style(style(TOTAL)).with_prefix("total");
        total.set_length(files as u64);
        screen.as_ref().map(|screen| screen.add(total.clone()));
        let (bars, started, succeeded, bytes, failures) = Default::default();
        let start = Instant::now();
        Progress { quiet, start, screen, total, bars, started, succeeded, bytes, failures, files }
    }

    /// Keeps the bars moving until it is cancelled. A task does what would otherwise take a thread.
    pub fn animate(&self) -> io::Result<()> {
        let Some(screen) = &self.screen else { return Ok(()) };
        loop {
            for bar in self.bars.borrow().values().take(MOST_BARS) {
                if bar.is_hidden() {
                    screen.insert_before(&self.total, bar.clone());
                }
                bar.tick();
            }
            // The estimate goes by files, so there is none until one has ended.
            self.total.set_message(match self.total.position() {
                0 => self.volume(),
                _ => format!("{}, {:#} left", self.volume(), HumanDuration(self.total.eta())),
            });
            turnwise::sleep(Duration::from_millis(100))?;
        }
    }

    pub fn meter(&self, name: &Path) -> Meter<'_> {
        let name = printable(&name.to_string_lossy());
        let number = self.started.replace(self.started.get() + 1);
        let bar = self.screen.as_ref().map(|_| {
            let bar = ProgressBar::hidden().with_style(style(WAITING)).with_message("connecting");
            let bar = bar.with_prefix(name.clone());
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

    /// Prints the summary, and says whether all succeeded.
    pub fn conclude(self, overwrite: bool) -> bool {
        self.total.finish_and_clear();
        let (succeeded, failures) = (self.succeeded.get(), self.failures.take());
        let mut text = String::new();
        if !self.quiet {
            let (files, volume, time) = (self.files, self.volume(), self.start.elapsed());
            text += &format!("{succeeded} of {files} files in {time:.1?}, {volume}\n");
        }
        if succeeded + failures.len() < self.files {
            text += match overwrite {
                false => "stopped early: run again with -c to continue\n",
                true => "stopped early: add -c to continue, but it keeps old files not yet begun\n",
            };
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
                screen.suspend(|| writeln!(io::stdout(), "{line}"))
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
            bar.set_style(style(if length.is_some() { SIZED } else { UNSIZED }));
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
            bar.set_style(style(WAITING));
            bar.set_message(format!("again in {pause:.0?}: {}", printable(cause)));
        }
    }

    pub fn end(self, url: &Url, outcome: Result<Success, Failure>) {
        let Meter { progress, name, .. } = &self;
        if let (Some(bar), Some(screen)) = (&self.bar, &progress.screen) {
            progress.bars.borrow_mut().remove(&self.number);
            screen.remove(bar);
        }
        progress.succeeded.update(|count| count + usize::from(outcome.is_ok()));
        // A numbered name does not tell which URL it stands for.
        let source = match progress.quiet || *name == plain_name(url) {
            true => String::new(),
            false => format!(" for {}", anonymous(url)),
        };
        match outcome {
            Ok(Success::Saved { bytes }) => {
                progress.say(&format!("saved   {name} ({}){source}", HumanBytes(bytes)));
            }
            Ok(Success::AlreadyThere) => {
                progress.say(&format!("kept    {name} (already there){source}"))
            }
            Err(Failure::Cancelled) => {}
            Err(Failure::Passing { cause, .. } | Failure::Lasting(cause)) => {
                progress.fail(&format!("{}: {cause}", anonymous(url)));
            }
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid")
}
