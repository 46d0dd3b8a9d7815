//! Counting a step's instructions and system calls, which do not drift as times do.

use std::process::{Command, Stdio};
use std::{env, fs, thread, time::Duration};

use rustix::process::{Pid, Signal, kill_process};

use crate::rows::{Row, Workload};
use crate::runner::Runner;

/// A multiple of every batch.
const STEPS: u32 = 30_000;

/// Instructions outside the kernel: those of a process with two slices, less those of one with a single
/// slice. `None` for a row that goes by the clock or by two threads, which valgrind would distort.
pub fn instructions(contestant: &str, row: &Row) -> Option<f64> {
    let steps = match row.workload {
        Workload::Yield(_) | Workload::Spawn(_) | Workload::RoundTrip { .. } => 10 * STEPS,
        Workload::Serve { .. } => STEPS,
        Workload::Bulk => STEPS / 10,
        _ => return None,
    };
    let file = env::current_exe().unwrap().with_file_name("peers.counts");
    let total = |slices| {
        let output = format!("--cachegrind-out-file={}", file.display());
        let tool =
            ["valgrind", "--log-file=/dev/null", "--tool=cachegrind", "--cache-sim=no", &output];
        let mut runner = Runner::start(contestant, row, &tool);
        (0..slices).for_each(|_| _ = runner.slice(steps));
        drop(runner);
        let counts = fs::read_to_string(&file).unwrap();
        counts.rsplit_once("summary:").unwrap().1.trim().parse::<f64>().unwrap()
    };
    Some((total(2) - total(1)) / f64::from(steps))
}

/// For a server only.
pub fn system_calls(contestant: &str, row: &Row) -> Option<f64> {
    let Workload::Serve { .. } = row.workload else { return None };
    let mut server = Runner::start(contestant, row, &[]);
    server.slice(1);
    let mut strace = Command::new("chrt");
    strace.args(["--batch", "0", "strace", "-qfc", "-U", "calls", "-p", &server.id().to_string()]);
    let strace = strace.stderr(Stdio::piped()).spawn().unwrap();
    let status = format!("/proc/{}/status", server.id());
    let is_traced = |_| {
        thread::sleep(Duration::from_millis(10));
        !fs::read_to_string(&status).unwrap().contains("TracerPid:\t0")
    };
    assert!((0..1000).any(is_traced), "strace could not attach");
    server.slice(STEPS);
    kill_process(Pid::from_child(&strace), Signal::INT).unwrap();
    let summary = String::from_utf8(strace.wait_with_output().unwrap().stderr).unwrap();
    let calls: f64 = summary.lines().last()?.split_whitespace().next()?.parse().ok()?;
    Some(calls / f64::from(STEPS))
}
