//! One measurement, in a fresh process.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};

use crate::workload::{Row, Workload};

/// Builds Go's contestant, if Go is installed.
pub fn build_go() -> Option<PathBuf> {
    let program = env::current_exe().unwrap().with_file_name("peers-go");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/go/main.go");
    let built = Command::new("go").args(["build", "-o"]).arg(&program).arg(source).status().ok()?;
    assert!(built.success(), "Go's contestant needs Go 1.25 or later");
    Some(program)
}

/// A command on the last core that this process may use. Wake-ups across cores drown all else.
fn pinned(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let core = (0..rustix::thread::CpuSet::MAX_CPU).rfind(|&core| allowed.is_set(core)).unwrap();
    let mut command = Command::new("taskset");
    command.args(["-c", &core.to_string()]).arg(program);
    command
}

fn start(contestant: &str, row: &Row, go: Option<&PathBuf>) -> (Child, String) {
    let program =
        go.filter(|_| contestant == "Go").cloned().unwrap_or_else(|| env::current_exe().unwrap());
    let needs_two_cores = matches!(row.workload, Workload::TwoThreads(_) | Workload::Latency);
    let mut command = if needs_two_cores { Command::new(program) } else { pinned(program) };
    let mut child =
        command.arg(row.key).env("CONTESTANT", contestant).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
    (child, line.unwrap_or_else(|| panic!("{contestant} failed at {}", row.key)).unwrap())
}

pub fn figure(contestant: &str, row: &Row, go: Option<&PathBuf>) -> f64 {
    let (mut child, line) = start(contestant, row, go);
    let figure = match row.workload {
        Workload::Serve { connections, .. } => {
            load(&line, connections, 1);
            let before = cpu_of(&child);
            let requests = load(&line, connections, 2);
            (cpu_of(&child) - before) / requests
        }
        _ => line.parse().unwrap(),
    };
    let _ = (child.kill(), child.wait());
    figure
}

/// A server's system calls for each request, if strace is installed.
pub fn system_calls(contestant: &str, row: &Row) -> Option<f64> {
    let Workload::Serve { connections, .. } = row.workload else { return None };
    let (mut server, port) = start(contestant, row, None);
    let mut strace = pinned("strace");
    let strace = strace.args(["-qfc", "-U", "calls", "-p", &server.id().to_string()]);
    let strace = strace.stderr(Stdio::piped()).spawn().unwrap();
    let requests = load(&port, connections, 10);
    let _ = kill_process(Pid::from_child(&strace), Signal::INT);
    let summary = String::from_utf8(strace.wait_with_output().unwrap().stderr).unwrap();
    let _ = (server.kill(), server.wait());
    Some(summary.lines().last()?.split_whitespace().next()?.parse::<f64>().ok()? / requests)
}

/// Runs wrk on the server's core, and returns how many requests were answered.
fn load(port: &str, connections: u32, seconds: u32) -> f64 {
    let mut wrk = pinned("wrk");
    wrk.args([
        "-t1",
        &format!("-c{connections}"),
        &format!("-d{seconds}s"),
        &format!("http://127.0.0.1:{port}/"),
    ]);
    let report = String::from_utf8(wrk.output().unwrap().stdout).unwrap();
    let line = report.lines().find(|line| line.contains("requests in")).expect("wrk is installed");
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// In nanoseconds, over all its threads.
fn cpu_of(child: &Child) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", child.id())).unwrap();
    let times =
        threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
    times.map(|text| text.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
