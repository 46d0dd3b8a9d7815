//! `--demo`: the same nine files one after another, then at once by spinning, then by polling.

use std::io::{self, Write};
use std::time::{Duration, Instant};
use std::{fs, iter};

use clap::Parser;

use crate::batch::Verdict;
use crate::options::Options;
use crate::throttled::{Throttle, thread_cpu};

const FILES: u64 = 9;

/// One second for each file.
const THROTTLE: Throttle =
    Throttle { piece: 16 << 10, pieces: 10, period: Duration::from_millis(100) };

pub fn show() -> io::Result<Verdict> {
    let (server, mut out) = (THROTTLE.serve()?, io::stdout());
    let urls = Vec::from_iter((0..FILES).map(|number| format!("http://{server}/{number}")));
    writeln!(
        out,
        "Nine files from a local server that takes a second over each, on one thread.\n"
    )?;
    writeln!(out, "{:<20} {:>9} {:>10} {:>10}", "", "wall time", "CPU time", "of a core")?;
    for (way, flags) in [
        ("one after another", "-j 1"),
        ("at once, spinning", "-j 9 --idle spin"),
        ("at once, polling", "-j 9 --idle poll"),
    ] {
        let folder = tempfile::tempdir()?;
        let words =
            iter::once("download").chain(flags.split(' ')).chain(urls.iter().map(|url| &**url));
        let dir = folder.path().into();
        let options =
            Options { dir, quiet: true, ignore_proxies: true, ..Options::parse_from(words) };

        let (start, cpu_before) = (Instant::now(), thread_cpu());
        match crate::run(options)? {
            Verdict::AllSucceeded => {}
            verdict => return Ok(verdict),
        }
        let (wall, cpu) =
            (start.elapsed().as_secs_f64(), (thread_cpu() - cpu_before).as_secs_f64());

        for number in 0..FILES {
            if fs::read(folder.path().join(number.to_string()))? != THROTTLE.content(number) {
                return Err(io::Error::other(format!("file {number} has the wrong bytes")));
            }
        }
        writeln!(
            out,
            "{way:<20} {wall:>7.2} s {:>7.1} ms {:>9.1}%",
            1e3 * cpu,
            100.0 * cpu / wall
        )?;
    }
    writeln!(out, "\nEvery byte was right.")?;
    Ok(Verdict::AllSucceeded)
}
