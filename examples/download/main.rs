//! Downloads many files at once, each in a task of plain blocking code, all on one thread.
//!
//! Read `fetch.rs` for what a task does, `queue.rs` for how the tasks are started, and `batch.rs` for the whole.
//! The manual is `docs/downloader.md`, in the repository.

mod batch;
mod client;
mod demo;
mod evidence;
mod failure;
mod family;
mod fetch;
mod folder;
mod hash;
mod journal;
mod list;
mod naming;
mod options;
mod partial;
mod plan;
mod progress;
#[cfg(test)]
#[path = "../../tests/download/properties.rs"]
mod properties;
mod queue;
mod range;
mod receive;
mod resume;
mod screen;
mod stamp;
mod stream;
#[cfg_attr(unix, path = "system/unix.rs")]
#[cfg_attr(windows, path = "system/windows.rs")]
mod system;
mod text;
mod throttled;
mod transfer;
mod windows_names;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use turnwise::signal::{Signal, Signals};

use batch::Verdict;
use options::Options;

fn main() -> ExitCode {
    let options = Options::parse();
    let verdict = if options.demo { demo::show() } else { run(options) };
    ExitCode::from(match verdict {
        Ok(Verdict::AllSucceeded) => 0,
        Ok(Verdict::SomeFailed) => 1,
        Ok(Verdict::WrongUsage(cause)) => complain(&cause, 2),
        Ok(Verdict::Stopped(Signal::Interrupt)) => 130,
        Ok(Verdict::Stopped(_)) => 143,
        Err(error) => complain(&error.to_string(), 1),
    })
}

/// Runs the batch on a scheduler of its own, and cancels it on Ctrl-C or SIGTERM.
fn run(options: Options) -> io::Result<Verdict> {
    let signals = Signals::new([Signal::Interrupt, Signal::Terminate])?;
    turnwise::Builder::new().idle(options.idle.into()).run(|| {
        let batch = turnwise::spawn(move || batch::download(&options));
        turnwise::select! {
            finished(batch) => batch.join()?,
            recv(signals) -> signal => {
                batch.cancel();
                Ok(Verdict::Stopped(signal?))
            }
        }?
    })?
}

fn complain(cause: &str, code: u8) -> u8 {
    let _ = writeln!(io::stderr(), "error: {}", text::printable(cause));
    code
}
