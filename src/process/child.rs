//! A child that has been started.

use std::io::{self, Read};
use std::process::{ExitStatus, Output};
use std::time::{Duration, Instant};
use std::{fmt, panic, thread};

use super::exit::{ExitWatch, exit_of, wait_for_group};
use super::running::Running;
use crate::cancel::shield;
use crate::io::{PipeReader, PipeWriter};
use crate::scheduler::{
    Event, SYSTEM_CALL, checkpoint, go_on_waiting, in_task, later, now_for_waits,
    on_behalf_of_caller, wait_within,
};
use crate::select::arms::ExitedArm;
#[cfg(unix)]
use crate::signal::Signal;
use crate::task;

/// The pipe to a child's standard input.
pub type ChildStdin = PipeWriter;
/// The pipe from a child's standard output.
pub type ChildStdout = PipeReader;
/// The pipe from a child's standard error.
pub type ChildStderr = PipeReader;

/// A child process, like [`std::process::Child`].
///
/// If it is dropped before it has exited, one thread for the whole process reaps it later.
pub struct Child {
    /// The child's standard input, if it is piped.
    pub stdin: Option<ChildStdin>,
    /// The child's standard output, if it is piped.
    pub stdout: Option<ChildStdout>,
    /// The child's standard error, if it is piped.
    pub stderr: Option<ChildStderr>,
    /// Holds the destructor, so that the streams can be moved out as std's can.
    process: Running,
    /// `None` until a wait needs to watch for the exit.
    exit: Option<ExitWatch>,
}

impl Child {
    pub(super) fn new(mut process: Running) -> io::Result<Child> {
        let inner = process.child();
        let (stdin, stdout, stderr) =
            (inner.stdin.take(), inner.stdout.take(), inner.stderr.take());
        Ok(Child {
            stdin: stdin.map(PipeWriter::of_child).transpose()?,
            stdout: stdout.map(PipeReader::of_child).transpose()?,
            stderr: stderr.map(PipeReader::of_child).transpose()?,
            process,
            exit: None,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Sends SIGKILL, or on Windows terminates the child, unless it has been reaped. It does not wait. It spares the
    /// child's own children, unless the command was given [`kill_group`](super::Command::kill_group).
    pub fn kill(&mut self) -> io::Result<()> {
        self.process.kill()
    }

    /// As [`kill`](Child::kill), with a signal that the child can catch.
    #[cfg(unix)]
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        self.process.signal(signal.number())
    }

    /// Closes the child's input and sends SIGTERM, and then SIGCONT in case it is stopped. If the child has not exited
    /// after `grace`, it is [killed](Child::kill). Returns its status. With [`kill_group`](super::Command::kill_group),
    /// the whole group is asked, gets the grace, and is killed. Windows has no such signal, so there the end of its
    /// input is all that a child is told.
    ///
    /// [Cancellation](crate#cancellation) cuts the grace short. The call then gives the status of the kill, and a
    /// [`timeout`](crate::timeout) that is the cause gives `TimedOut`. [`shield`] the call to keep the grace.
    ///
    /// ```ignore-windows
    /// use std::time::Duration;
    /// use turnwise::process::Command;
    ///
    /// let mut child = Command::new("sleep").arg("600").spawn()?;
    /// assert!(!turnwise::run(|| child.terminate(Duration::from_secs(5)))?.success());
    /// # Ok::<(), std::io::Error>(())
    /// ```
    #[track_caller]
    pub fn terminate(&mut self, grace: Duration) -> io::Result<ExitStatus> {
        self.stdin = None;
        #[cfg(unix)]
        self.signal(Signal::Terminate)?;
        self.resume()?;
        on_behalf_of_caller(|| {
            // However this ends, the kill is what comes next.
            let _ = self.wait_out(later(now_for_waits(), grace));
            self.kill_and_wait()
        })
    }

    /// Sends SIGCONT, since a process that is stopped acts neither on a signal nor on the end of its input.
    pub(super) fn resume(&mut self) -> io::Result<()> {
        #[cfg(unix)]
        self.process.signal(crate::sys::signal::SIGCONT)?;
        Ok(())
    }

    /// Waits until the child and its group have ended, but not past `end`.
    pub(super) fn wait_out(&mut self, end: Instant) -> io::Result<()> {
        wait_within(&mut self.event(), Some(end.saturating_duration_since(now_for_waits())))??;
        if let Some(group) = self.process.group() {
            wait_for_group(group, end.saturating_duration_since(now_for_waits()))?;
        }
        Ok(())
    }

    /// The exit status if the child has exited. It never switches tasks.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.try_wait()
    }

    /// Closes the child's input and waits for it to exit.
    ///
    /// # Errors
    ///
    /// On [cancellation](crate#cancellation) the child runs on, and can be waited for again.
    #[track_caller]
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        checkpoint(SYSTEM_CALL)?;
        go_on_waiting(&mut self.event(), None)?
    }

    /// Closes the child's input, reads both its pipes to their ends, and waits for it to exit.
    ///
    /// # Errors
    ///
    /// On any error, [cancellation](crate#cancellation) included, the child is killed and reaped.
    #[track_caller]
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let output = on_behalf_of_caller(|| {
            let (stdout, stderr) =
                if in_task() { self.drain_in_tasks()? } else { self.drain_in_threads()? };
            Ok(Output { status: self.wait()?, stdout, stderr })
        });
        output.inspect_err(|_| drop(self.kill_and_wait()))
    }

    /// Reads both pipes at once, since the child may wait for room in either.
    fn drain_in_tasks(&mut self) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        task::scope(|scope| {
            let errors = task::Builder::new().name("a child's stderr");
            let errors = errors.spawn_scoped(scope, || drain(stderr))?;
            Ok((drain(stdout).inspect_err(|_| scope.cancel())?, errors.join()??))
        })
    }

    fn drain_in_threads(&mut self) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let errors =
            thread::Builder::new().name("turnwise-child".into()).spawn(|| drain(stderr))?;
        let stdout = drain(stdout)?;
        Ok((stdout, errors.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?))
    }

    /// If the kill or the wait fails, the drop still hands the child to the reaper.
    pub(super) fn kill_and_wait(&mut self) -> io::Result<ExitStatus> {
        self.kill().and_then(|()| shield(|| self.wait()))
    }
}

impl ExitedArm for Child {
    fn event(&mut self) -> impl Event<Output = io::Result<ExitStatus>> {
        exit_of(&mut self.process, &mut self.exit)
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Child { stdin, stdout, stderr, process, .. } = self;
        let mut fields = f.debug_struct("Child");
        fields.field("stdin", stdin).field("stdout", stdout).field("stderr", stderr);
        fields.field("process", process).finish()
    }
}

fn drain(pipe: Option<PipeReader>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.map(|mut pipe| pipe.read_to_end(&mut bytes)).transpose()?;
    Ok(bytes)
}
