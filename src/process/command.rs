//! Describing and starting a child.

use std::ffi::OsStr;
#[cfg(unix)]
use std::os::unix::process::CommandExt;
#[cfg(windows)]
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{self, CommandArgs, CommandEnvs, ExitStatus, Output, Stdio};
use std::{fmt, io, mem};

use super::Child;
use super::running::{Killing, Running};
use crate::cancel::is_cancelled;
use crate::scheduler::checkpoint;
use crate::sys::child::{Placement, find_chosen_streams};

/// Starting a child holds the thread for some tenths of a millisecond: half a turn's budget.
const SPAWN_COST: u8 = 64;

/// A builder of child processes, like [`std::process::Command`].
pub struct Command {
    inner: process::Command,
    /// Whether stdin, stdout and stderr were chosen, if that is known. `output` has other defaults than `spawn`.
    chosen: [Option<bool>; 3],
    killing: Killing,
    placement: Placement,
}

impl Command {
    /// A command that runs `program`, which is looked up in `PATH` unless it has a slash.
    pub fn new(program: impl AsRef<OsStr>) -> Command {
        Command {
            inner: process::Command::new(program),
            chosen: [Some(false); 3],
            killing: Killing::default(),
            placement: Placement::default(),
        }
    }

    fn change(
        &mut self,
        how: impl FnOnce(&mut process::Command) -> &mut process::Command,
    ) -> &mut Self {
        how(&mut self.inner);
        self
    }

    /// Adds an argument. No shell sees it.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Command {
        self.change(|command| command.arg(argument))
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Command {
        self.change(|command| command.args(arguments))
    }

    /// Sets an environment variable.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Command {
        self.change(|command| command.env(name, value))
    }

    /// Sets environment variables.
    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> &mut Command {
        self.change(|command| command.envs(variables))
    }

    /// Keeps an environment variable from the child.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Command {
        self.change(|command| command.env_remove(name))
    }

    /// Keeps the whole environment from the child, and forgets the variables set so far.
    pub fn env_clear(&mut self) -> &mut Command {
        self.change(process::Command::env_clear)
    }

    /// Sets the child's working folder.
    pub fn current_dir(&mut self, folder: impl AsRef<Path>) -> &mut Command {
        self.change(|command| command.current_dir(folder))
    }

    /// Chooses the child's standard input.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Command {
        self.chosen[0] = Some(true);
        self.change(|command| command.stdin(stream))
    }

    /// Chooses the child's standard output.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Command {
        self.chosen[1] = Some(true);
        self.change(|command| command.stdout(stream))
    }

    /// Chooses the child's standard error.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Command {
        self.chosen[2] = Some(true);
        self.change(|command| command.stderr(stream))
    }

    /// Sets the name that the child sees as its own, in place of the program's.
    #[cfg(unix)]
    pub fn arg0(&mut self, name: impl AsRef<OsStr>) -> &mut Command {
        self.change(|command| command.arg0(name))
    }

    /// Sets the child's user.
    #[cfg(unix)]
    pub fn uid(&mut self, id: u32) -> &mut Command {
        self.change(|command| command.uid(id))
    }

    /// Sets the child's group.
    #[cfg(unix)]
    pub fn gid(&mut self, id: u32) -> &mut Command {
        self.change(|command| command.gid(id))
    }

    /// Puts the child in a process group. With 0 it leads a new one, which a Ctrl-C does not reach.
    #[cfg(unix)]
    pub fn process_group(&mut self, id: i32) -> &mut Command {
        self.placement = Placement(Some(id));
        self.change(|command| command.process_group(id))
    }

    /// Sets the flags for `CreateProcess`, such as `CREATE_NO_WINDOW`.
    #[cfg(windows)]
    pub fn creation_flags(&mut self, flags: u32) -> &mut Command {
        self.placement = Placement(flags);
        self.change(|command| command.creation_flags(flags))
    }

    /// Makes dropping the [`Child`] kill it. By default it runs on, as with std, unless the command has
    /// [`kill_group`](Command::kill_group).
    pub fn kill_on_drop(&mut self, kill: bool) -> &mut Command {
        self.killing.on_drop = Some(kill);
        self
    }

    /// Starts the child in a process group of its own, and makes every kill and signal reach all of that group. So a
    /// shell's commands end with the shell.
    ///
    /// That covers [`Child::kill`], [`Child::terminate`], and a cancelled or timed-out [`status`](Command::status) or
    /// [`output`](Command::output). Dropping the `Child` kills the group too, even what is left of it after the child
    /// itself has exited, unless [`kill_on_drop`](Command::kill_on_drop) is set to false.
    ///
    /// - A child that has exited stays a zombie until it is dropped, so that no other process can get the group's id.
    /// - It overrides `process_group`. A terminal's Ctrl-C does not reach the group, and the
    ///   group cannot read from the terminal.
    /// - A process that makes a group or a session of its own is out of reach.
    /// - On Windows the group is a job object, which no process can leave. Creation flags that were not set through
    ///   `creation_flags` are lost.
    ///
    /// ```ignore-windows
    /// use std::time::Duration;
    /// use turnwise::{process::Command, timeout};
    ///
    /// let mut command = Command::new("sh");
    /// command.args(["-c", "sleep 600 | cat"]).kill_group(true);
    /// assert!(turnwise::run(|| timeout(Duration::from_millis(20), || command.output())).is_err());
    /// ```
    pub fn kill_group(&mut self, kill: bool) -> &mut Command {
        if mem::replace(&mut self.killing.reaches_group, kill) && !kill {
            self.placement.restore(&mut self.inner);
        }
        self
    }

    /// The program that was given to [`new`](Command::new).
    pub fn get_program(&self) -> &OsStr {
        self.inner.get_program()
    }

    /// The arguments so far.
    pub fn get_args(&self) -> CommandArgs<'_> {
        self.inner.get_args()
    }

    /// The environment variables that were set or removed.
    pub fn get_envs(&self) -> CommandEnvs<'_> {
        self.inner.get_envs()
    }

    /// The working folder, if one was set.
    pub fn get_current_dir(&self) -> Option<&Path> {
        self.inner.get_current_dir()
    }

    /// The std command inside, for the rest of [`CommandExt`], such as `pre_exec` or `raw_arg`.
    /// Streams that are chosen through it are overridden.
    pub fn as_std_mut(&mut self) -> &mut process::Command {
        &mut self.inner
    }

    /// Starts the child. Streams that were not chosen are inherited.
    ///
    /// # Errors
    ///
    /// As std's, and on [cancellation](crate#cancellation), which starts nothing.
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.start(false)
    }

    /// Runs the child to its end. If the wait is cancelled, the child is killed.
    #[track_caller]
    pub fn status(&mut self) -> io::Result<ExitStatus> {
        let mut child = self.spawn()?;
        let status = child.wait();
        if status.as_ref().is_err_and(is_cancelled) {
            let _ = child.kill_and_wait();
        }
        status
    }

    /// Runs the child to its end, and collects what it writes. Unless chosen, its input is empty.
    /// If the wait is cancelled, the child is [killed](Child::kill) and its output is dropped.
    #[track_caller]
    pub fn output(&mut self) -> io::Result<Output> {
        self.start(true)?.wait_with_output()
    }

    fn start(&mut self, collects_output: bool) -> io::Result<Child> {
        checkpoint(SPAWN_COST)?;
        let (input, output): (_, fn() -> Stdio) = match collects_output {
            true => (Stdio::null(), Stdio::piped),
            false => (Stdio::inherit(), Stdio::inherit),
        };
        if collects_output && self.chosen.contains(&None) {
            let found = find_chosen_streams(&mut self.inner)?;
            self.chosen = [0, 1, 2].map(|stream| self.chosen[stream].or(found[stream]));
        }
        if self.chosen[0] == Some(false) {
            self.inner.stdin(input);
        }
        if self.chosen[1] == Some(false) {
            self.inner.stdout(output());
        }
        if self.chosen[2] == Some(false) {
            self.inner.stderr(output());
        }
        Child::new(Running::start(&mut self.inner, self.killing, self.placement)?)
    }
}

/// Keeps every setting, the chosen streams too.
///
/// std does not tell which streams were chosen, so the first [`output`](Command::output) finds out. On Unix it forks
/// twice for that, and stops each child before its `exec`, but after any `pre_exec` hook. On Windows it cannot find
/// out: it collects both outputs unless they are chosen after this, and leaves the input as it is.
impl From<process::Command> for Command {
    fn from(inner: process::Command) -> Command {
        Command {
            inner,
            chosen: [None; 3],
            killing: Killing::default(),
            placement: Placement::default(),
        }
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}
