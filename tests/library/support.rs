//! What the tests share.

use std::cell::RefCell;
use std::fmt::{Debug, Display};
use std::io::{BufRead, BufReader};
use std::panic::{self, AssertUnwindSafe};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::rc::Rc;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{any, env, io};

use turnwise::inspect::{self, State};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{Builder, Idle};

pub use crate::hosts::Host;
pub use crate::local::*;
pub use crate::system::*;

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

/// Runs `test`, and checks that it leaves no timer and no waiter on a descriptor.
///
/// With `TURNWISE_TEST_STEPPED` set, it runs on a `Dispatcher` in an executor.
#[track_caller]
pub fn check(builder: Builder, test: impl FnOnce() -> io::Result<()>) {
    match env::var_os("TURNWISE_TEST_STEPPED") {
        Some(_) => check_stepped(Host::Executor, builder, test),
        None => builder.run(|| run_and_check(test)).unwrap_or_else(|error| panic!("{error}")),
    }
}

#[track_caller]
pub fn check_stepped(host: Host, builder: Builder, test: impl FnOnce() -> io::Result<()>) {
    host.run(builder, || run_and_check(test)).unwrap();
}

fn run_and_check(test: impl FnOnce() -> io::Result<()>) {
    test().unwrap();
    let stats = inspect::stats();
    assert_eq!((stats.timers, stats.descriptor_waits), (0, 0), "{}", inspect::dump());
}

#[track_caller]
pub fn on_real_time(test: impl FnOnce() -> io::Result<()>) {
    check(Builder::new(), test);
}

#[track_caller]
pub fn on_virtual_time(test: impl FnOnce() -> io::Result<()>) {
    check(Builder::new().virtual_time(), test);
}

#[track_caller]
pub fn in_both_idle_modes(test: impl Fn() -> io::Result<()>) {
    check(Builder::new().idle(Idle::Poll), &test);
    check(Builder::new().idle(Idle::Spin), &test);
}

/// Yields until every other task is parked.
pub fn settle() {
    while inspect::dump().tasks.iter().any(|task| task.state == State::Ready) {
        turnwise::yield_now().unwrap();
    }
}

/// Like `block_on`, but the future is a task of its own. It is cancelled when the caller is.
pub fn in_own_task<F: Future>(future: F) -> io::Result<F::Output> {
    turnwise::scope(|scope| {
        let task = scope.spawn_future(future);
        turnwise::shield(|| task.join())?
    })
}

/// Waits for something outside the scheduler. The limit only turns a hang into a failure.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < 60 * SECOND, "it never happened");
        turnwise::sleep(5 * MILLISECOND).unwrap();
    }
}

#[track_caller]
pub fn assert_cancelled<T: Debug>(result: Result<T, impl Into<io::Error>>) {
    let error = result.map_err(Into::into).unwrap_err();
    assert!(turnwise::is_cancelled(&error) && error.kind() == io::ErrorKind::Other, "{error:?}");
}

#[track_caller]
pub fn assert_kind<T: Debug>(result: io::Result<T>, kind: io::ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
}

#[track_caller]
pub fn assert_has(text: impl Display, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The message of the panic that `work` must raise.
#[track_caller]
pub fn panic_of<T>(work: impl FnOnce() -> T) -> String {
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(work)) else { panic!("no panic") };
    let text = payload.downcast_ref::<&str>().map(|text| text.to_string());
    text.or_else(|| payload.downcast_ref::<String>().cloned()).unwrap()
}

/// Who did what, in order.
#[derive(Clone, Default)]
pub struct Trace(Rc<RefCell<Vec<String>>>);

impl Trace {
    pub fn note(&self, what: impl Display) {
        self.0.borrow_mut().push(what.to_string());
    }

    pub fn text(&self) -> String {
        self.0.borrow().join(" ")
    }
}

pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

pub fn tcp_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

const CHILD: &str = "TURNWISE_TEST_CHILD";
const FINISHED: &str = "the child's body has finished";

/// A command that runs only `body`, which must be a closure written in the test itself. In that
/// child, this call never returns.
pub fn child_running<F: FnOnce()>(body: F) -> Command {
    if env::var_os(CHILD).is_some() {
        body();
        eprintln!("{FINISHED}");
        std::process::exit(0);
    }
    let name = any::type_name::<F>().trim_start_matches("library::").replace("::{{closure}}", "");
    let emulator = env::var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER");
    let emulator = emulator.ok().filter(|_| cfg!(target_arch = "aarch64"));
    let mut words = emulator.map(Into::into).into_iter().chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args([&name, "--exact", "--nocapture"]).env(CHILD, "1");
    command
}

/// Checks that a child got to the end of its body, and returns its standard error.
#[track_caller]
pub fn finished(output: Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success() && errors.contains(FINISHED), "{}\n{errors}", output.status);
    errors
}

/// Runs `body` in a process of its own, and returns its standard error.
#[track_caller]
pub fn isolated(body: impl FnOnce()) -> String {
    finished(child_running(body).output().unwrap())
}

/// Runs `body` in a process that must abort, and returns its standard error.
#[track_caller]
pub fn aborting(body: impl FnOnce()) -> String {
    forbid_core_dumps();
    let output = child_running(body).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(has_aborted(output.status), "{}\n{errors}", output.status);
    errors
}

/// Collects the log. It is for the whole process, so use it in an isolated test.
pub struct Log {
    text: Mutex<String>,
    keeps_stalls: bool,
}

impl Log {
    /// It leaves out the watchdog's reports, since a busy machine can stall any test for a second.
    pub fn start(level: log::LevelFilter) -> &'static Log {
        static LOG: Log = Log { text: Mutex::new(String::new()), keeps_stalls: false };
        LOG.install(level)
    }

    pub fn with_stalls(level: log::LevelFilter) -> &'static Log {
        static LOG: Log = Log { text: Mutex::new(String::new()), keeps_stalls: true };
        LOG.install(level)
    }

    fn install(&'static self, level: log::LevelFilter) -> &'static Log {
        log::set_logger(self).unwrap();
        log::set_max_level(level);
        self
    }

    pub fn text(&self) -> String {
        self.text.lock().unwrap().clone()
    }
}

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        let line = format!("{}\n", record.args());
        if self.keeps_stalls || !line.contains("has held the thread for") {
            *self.text.lock().unwrap() += &line;
        }
    }

    fn flush(&self) {}
}

/// A figure of this process from `/proc/self/status`. Sizes are in KiB.
#[cfg(target_os = "linux")]
pub fn status(field: &str) -> u64 {
    let text = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

/// A child whose standard error is read as it comes. A drop kills it.
pub struct Overheard {
    pub child: Child,
    lines: mpsc::Receiver<String>,
    heard: String,
}

impl Overheard {
    pub fn start(mut command: Command) -> Overheard {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (errors, (sender, lines)) =
            (BufReader::new(child.stderr.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            errors.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Overheard { child, lines, heard: String::new() }
    }

    /// Waits for a line that has `part`, and gives all that has come so far. The limit only turns a hang into a failure.
    #[track_caller]
    pub fn until(&mut self, part: &str) -> &str {
        while !self.heard.contains(part) {
            let Ok(line) = self.lines.recv_timeout(120 * SECOND) else {
                panic!("{part:?} is not in:\n{}", self.heard)
            };
            self.heard += &(line + "\n");
        }
        &self.heard
    }

    /// Waits for the child to end, and gives all that it has said.
    pub fn end(&mut self) -> (ExitStatus, String) {
        eventually(|| self.child.try_wait().unwrap().is_some());
        self.heard.extend(self.lines.iter().map(|line| line + "\n"));
        (self.child.wait().unwrap(), self.heard.clone())
    }
}

impl Drop for Overheard {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
