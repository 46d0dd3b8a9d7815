//! One contestant, in a process of its own that takes a slice of work whenever it is asked to.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use crate::client::Client;
use crate::rows::{Row, Workload};

fn go_program() -> PathBuf {
    env::current_exe().unwrap().with_file_name("peers-go")
}

/// Builds Go's contestant. False if Go is not installed.
pub fn build_go() -> bool {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/go/main.go");
    let mut go = Command::new("go");
    let built =
        go.env("CGO_ENABLED", "0").args(["build", "-o"]).arg(go_program()).arg(source).status();
    built.inspect(|it| assert!(it.success(), "Go's contestant needs Go 1.25 or later")).is_ok()
}

pub struct Runner {
    process: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// A server's client, and the server's CPU time at the end of its last slice.
    server: Option<(Client, f64)>,
}

impl Runner {
    /// `tool` is a command to run the contestant under, or empty.
    pub fn start(contestant: &str, row: &Row, tool: &[&str]) -> Runner {
        // A batch process does not interrupt the client when it wakes, so every server finds a request on each connection.
        let mut command = Command::new("chrt");
        let policy = if let Workload::Serve { .. } = row.workload { "--batch" } else { "--other" };
        let program = if contestant == "Go" { go_program() } else { env::current_exe().unwrap() };
        command.args([policy, "0"]).args(tool).arg(program).arg(row.key);
        command.env("CONTESTANT", contestant).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("chrt is installed");
        let answers = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut runner = Runner { process, answers, server: None };
        if let Workload::Serve { connections, keep_alive, .. } = row.workload {
            let port = runner.answer() as u16;
            runner.server = Some((Client::new(port, connections, keep_alive, row.style), 0.0));
        }
        runner
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    fn answer(&mut self) -> f64 {
        self.answers.next().expect("the contestant is alive").unwrap().parse().unwrap()
    }

    /// Has it take so many steps, and returns the cost of one.
    pub fn slice(&mut self, steps: u32) -> f64 {
        let id = self.id();
        if let Some((client, cpu)) = &mut self.server {
            let requests = client.ask(steps);
            let before = std::mem::replace(cpu, cpu_of(id));
            return (*cpu - before) / f64::from(requests);
        }
        let mut input = self.process.stdin.as_ref().unwrap();
        input.write_all(format!("{steps}\n").as_bytes()).unwrap();
        self.answer()
    }
}

impl Drop for Runner {
    /// The signal is one that valgrind can catch, to write its counts.
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.process), Signal::TERM);
        // Under valgrind, no signal ends a wait in io_uring, and one is noticed only after some more work.
        while let Ok(None) = self.process.try_wait() {
            self.server.iter().for_each(|(client, _)| client.knock());
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// In nanoseconds, over all the threads of a process that is not running at the moment.
fn cpu_of(process: u32) -> f64 {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let times = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("schedstat")).ok());
    times.map(|text| text.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
