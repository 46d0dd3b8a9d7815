//! A child that has been started.

use std::fmt;
use std::io::{self, Read};
use std::process::{self, ExitStatus, Output};

use super::exit::ExitWatch;
use super::reaper;
use crate::cancel::shield;
use crate::io::{PipeReader, PipeWriter};
use crate::scheduler::wait::{SYSTEM_CALL, checkpoint, on_behalf_of_caller};
use crate::signal::Signal;
use crate::sys::child::send_signal;
use crate::sys::fork::Generation;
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
#[derive(Debug)]
pub struct Child {
    /// The child's standard input, if it is piped.
    pub stdin: Option<ChildStdin>,
    /// The child's standard output, if it is piped.
    pub stdout: Option<ChildStdout>,
    /// The child's standard error, if it is piped.
    pub stderr: Option<ChildStderr>,
    /// Holds the destructor, so that the streams can be moved out as std's can.
    process: Process,
}

struct Process {
    /// `Some` until the drop.
    inner: Option<process::Child>,
    id: u32,
    kill_on_drop: bool,
    started_in: Generation,
    /// The first wait that needs it makes it.
    exit: Option<ExitWatch>,
}

impl Child {
    pub(super) fn new(mut inner: process::Child, kill_on_drop: bool) -> io::Result<Child> {
        let (stdin, stdout, stderr) =
            (inner.stdin.take(), inner.stdout.take(), inner.stderr.take());
        let (id, started_in) = (inner.id(), Generation::current());
        let process = Process { inner: Some(inner), id, kill_on_drop, started_in, exit: None };
        Ok(Child {
            stdin: stdin.map(PipeWriter::of_child).transpose()?,
            stdout: stdout.map(PipeReader::of_child).transpose()?,
            stderr: stderr.map(PipeReader::of_child).transpose()?,
            process,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.process.id
    }

    /// Sends SIGKILL, unless the child has been reaped. It does not wait, and spares the child's own
    /// children.
    pub fn kill(&mut self) -> io::Result<()> {
        running(&mut self.process.inner).kill()
    }

    /// As [`kill`](Child::kill), with a signal that the child can catch.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        let child = running(&mut self.process.inner);
        match child.try_wait()? {
            Some(_) => Ok(()),
            None => send_signal(child, signal.number()),
        }
    }

    /// The exit status if the child has exited. It never switches tasks.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        running(&mut self.process.inner).try_wait()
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
        let child = running(&mut self.process.inner);
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let exit = match &mut self.process.exit {
            Some(exit) => exit,
            none => none.insert(ExitWatch::new(child)?),
        };
        exit.wait(child)
    }

    /// Closes the child's input, reads both its pipes to their ends, and waits for it to exit.
    ///
    /// # Errors
    ///
    /// On any error, [cancellation](crate#cancellation) included, the child is killed and reaped.
    ///
    /// # Panics
    ///
    /// Outside a task.
    #[track_caller]
    pub fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let (stdout, stderr) = (self.stdout.take(), self.stderr.take());
        let output = on_behalf_of_caller(|| {
            let (stdout, stderr) = task::scope(|scope| {
                let errors = task::Builder::new().name("a child's stderr");
                let errors = errors.spawn_scoped(scope, || drain(stderr))?;
                io::Result::Ok((drain(stdout).inspect_err(|_| scope.cancel())?, errors.join()??))
            })?;
            Ok(Output { status: self.wait()?, stdout, stderr })
        });
        output.inspect_err(|_| self.terminate())
    }

    /// Kills and reaps. If either fails, the drop still hands the child to the reaper.
    pub(super) fn terminate(&mut self) {
        let _ = self.kill().and_then(|()| shield(|| self.wait()));
    }
}

fn running(child: &mut Option<process::Child>) -> &mut process::Child {
    child.as_mut().expect("only the drop takes the child")
}

fn drain(pipe: Option<PipeReader>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.map(|mut pipe| pipe.read_to_end(&mut bytes)).transpose()?;
    Ok(bytes)
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.inner.take().filter(|_| self.started_in.is_current()) {
            if self.kill_on_drop {
                let _ = child.kill();
            }
            reaper::reap(child);
        }
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
