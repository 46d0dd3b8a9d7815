//! `kill_group` and `terminate`.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
#[cfg(unix)]
use std::os::unix::process::ExitStatusExt;

use turnwise::io::{PipeReader, pipe};
use turnwise::process::{Child, Command, Stdio};
use turnwise::{scope, timeout};

use crate::support::*;

/// Every process of the script holds this pipe, so it ends when the last of them has.
struct Witness(BufReader<PipeReader>);

impl Witness {
    /// The script must say "ready".
    fn await_start(&mut self) -> io::Result<()> {
        let mut line = String::new();
        self.0.read_line(&mut line).map(|_| assert_eq!(line, "ready\n"))
    }

    fn last_words(self) -> io::Result<String> {
        timeout(60 * SECOND, || io::read_to_string(self.0))
    }

    fn assert_alive(&mut self) {
        assert_kind(timeout(50 * MILLISECOND, || self.0.read(&mut [0])), ErrorKind::TimedOut);
    }
}

/// As [`script`] takes it.
type Script = (&'static str, &'static str);

fn group((text, steps): Script) -> io::Result<(Command, Witness)> {
    let ((reader, writer), mut command) = (pipe()?, script(text, steps));
    command.kill_group(true).stderr(writer).stdin(Stdio::null());
    Ok((command, Witness(BufReader::new(reader))))
}

fn started(script: Script) -> io::Result<(Child, Witness)> {
    let (mut command, mut witness) = group(script)?;
    let child = command.spawn()?;
    witness.await_start().map(|()| (child, witness))
}

const WAITS: Script = ("(echo ready >&2; sleep 600) & wait", "( warn ready sleep 600 ) sleep 600");
const LEAVES: Script = ("(echo ready >&2; sleep 600) & exit 3", "( warn ready sleep 600 ) exit 3");

#[test]
fn a_kill_and_a_drop_reach_grandchildren() {
    on_real_time(|| {
        let (mut child, witness) = started(WAITS)?;
        child.kill()?;
        assert_eq!((was_killed(child.wait()?), &*witness.last_words()?), (true, ""));

        let (child, witness) = started(WAITS)?;
        let id = child.id();
        drop(child);
        assert_eq!(witness.last_words()?, "");
        eventually(|| !exists(id));
        Ok(())
    });
}

#[test]
fn a_cancel_and_a_timeout_reach_grandchildren_even_if_the_child_has_gone() {
    type Call = fn(&mut Command) -> io::Result<()>;
    let (output, status): (Call, Call) = (|it| it.output().map(drop), |it| it.status().map(drop));
    on_real_time(|| {
        for (script, call) in [(WAITS, output), (WAITS, status), (LEAVES, output)] {
            let (mut command, mut witness) = group(script)?;
            scope(|scope| {
                let task = scope.spawn(move || call(&mut command));
                witness.await_start().map(|()| task.cancel())?;
                assert_cancelled(task.join()?);
                io::Result::Ok(())
            })?;
            witness.last_words()?;

            let (mut command, witness) = group(script)?;
            assert_kind(timeout(50 * MILLISECOND, move || call(&mut command)), ErrorKind::TimedOut);
            witness.last_words()?;
        }
        Ok(())
    });
}

#[test]
fn the_id_stays_taken_for_as_long_as_the_group_can_be_signalled() {
    on_real_time(|| {
        let (mut child, mut witness) = started(LEAVES)?;
        let id = child.id();
        assert_eq!((child.wait()?.code(), child.try_wait()?.unwrap().code()), (Some(3), Some(3)));
        witness.assert_alive();
        // On Windows, the open handle keeps it.
        assert!(exists(id) || cfg!(windows));
        child.kill().and_then(|()| witness.last_words())?;
        child.kill()?;
        drop(child);
        assert!(!exists(id));
        Ok(())
    });
}

#[cfg(unix)] // Only Unix reaps.
#[test]
fn a_group_whose_leader_was_reaped_by_other_code_is_not_signalled() {
    on_real_time(|| {
        let (mut child, mut witness) = started(LEAVES)?;
        let id = rustix::process::Pid::from_raw(child.id() as i32).unwrap();
        rustix::process::waitpid(Some(id), rustix::process::WaitOptions::empty())?;
        assert_eq!(child.kill().unwrap_err().raw_os_error(), Some(libc::ECHILD));
        drop(child);
        witness.assert_alive();
        Ok(rustix::process::kill_process_group(id, rustix::process::Signal::KILL)?)
    });
}

#[test]
fn without_kill_on_drop_a_group_runs_on() {
    on_real_time(|| {
        let (mut command, witness) =
            group(("(sleep 0.05; echo alive >&2) &", "( sleep 0.05 warn alive )"))?;
        assert!(command.kill_on_drop(false).status()?.success());
        drop(command);
        assert_eq!(witness.last_words()?, "alive\n");
        Ok(())
    });
}

#[cfg(unix)] // SIGTERM is Unix-only.
#[test]
fn terminate_asks_first_and_kills_after_the_grace() {
    let polite = "trap 'exit 7' TERM; echo; while :; do sleep 0.01; done";
    let stubborn = "trap '' TERM; echo; exec sleep 600";
    let end = |script, grace| {
        let mut child = shell(script).stdout(Stdio::piped()).spawn()?;
        child.stdout.as_mut().unwrap().read_exact(&mut [0])?;
        let status = child.terminate(grace)?;
        assert!(!exists(child.id()) && child.terminate(HOUR)? == status);
        io::Result::Ok((status.code(), status.signal()))
    };
    let both = || {
        assert_eq!(end(polite, HOUR)?, (Some(7), None));
        end(stubborn, 20 * MILLISECOND).map(|it| assert_eq!(it, (None, Some(libc::SIGKILL))))
    };
    on_real_time(both);
    both().unwrap();
}

#[cfg(unix)] // SIGTERM is Unix-only.
#[test]
fn a_whole_group_gets_the_grace_and_what_is_left_of_it_is_killed() {
    let test = || {
        let slow = "exec 3>&2 2>/dev/null
            (trap 'sleep 0.2; echo tidy >&3; exit' TERM; echo ready >&3; while :; do sleep 0.01; done) & wait";
        let (mut child, witness) = started((slow, ""))?;
        assert_eq!(child.terminate(HOUR)?.signal(), Some(libc::SIGTERM));
        io::read_to_string(witness.0).map(|words| assert_eq!(words, "tidy\n"))
    };
    on_real_time(test);
    check(turnwise::Builder::new().virtual_time().hold_limit(60 * SECOND), test);
    on_real_time(|| {
        let (mut child, witness) =
            started(("(trap '' TERM; echo ready >&2; sleep 600) & wait", ""))?;
        child.terminate(20 * MILLISECOND)?;
        witness.last_words().map(drop)
    });
}

#[test]
fn a_cancellation_cuts_the_grace_short() {
    on_real_time(|| {
        let (mut child, witness) =
            started(("trap '' TERM; echo ready >&2; sleep 600", "warn ready sleep 600"))?;
        assert_kind(timeout(20 * MILLISECOND, || child.terminate(HOUR)), ErrorKind::TimedOut);
        assert!(was_killed(child.try_wait()?.unwrap()));
        witness.last_words().map(drop)
    });
}

#[cfg(unix)] // Only Unix can stop a process.
#[test]
fn a_child_that_is_stopped_gets_to_handle_the_signal() {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
    on_real_time(|| {
        for has_group in [false, true] {
            let mut command = shell("trap 'echo cleaned; exit 7' TERM; kill -STOP $$; sleep 600");
            let mut child = command.kill_group(has_group).stdout(Stdio::piped()).spawn()?;
            waitid(WaitId::Pid(Pid::from_raw(child.id() as i32).unwrap()), WaitIdOptions::STOPPED)?;
            assert_eq!(child.terminate(60 * SECOND)?.code(), Some(7));
            assert_eq!(io::read_to_string(child.stdout.take().unwrap())?, "cleaned\n");
        }
        Ok(())
    });
}

#[cfg(unix)] // Only Unix can ask for a process's group.
#[test]
fn a_command_can_go_back_to_the_callers_group() {
    use rustix::process::{Pid, getpgid, getpgrp};
    on_real_time(|| {
        let mut command = shell("exec sleep 600");
        for has_own_group in [true, false] {
            let child = command.kill_group(has_own_group).kill_on_drop(true).spawn()?;
            assert_eq!(getpgid(Pid::from_raw(child.id() as i32))? != getpgrp(), has_own_group);
        }
        Ok(())
    });
}

#[cfg(windows)]
#[test]
fn terminate_closes_the_input_and_gives_the_whole_job_its_grace() {
    on_real_time(|| {
        let (mut command, witness) = group(("", "cat ( sleep 0.2 warn tidy ) exit 7"))?;
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        drop(command);
        assert_eq!((child.terminate(HOUR)?.code(), &*witness.last_words()?), (Some(7), "tidy\n"));

        let (mut child, witness) = started(WAITS)?;
        assert!(was_killed(child.terminate(20 * MILLISECOND)?));
        witness.last_words().map(drop)
    });
}

#[cfg(windows)]
#[test]
fn a_command_can_go_back_to_having_no_job() {
    on_real_time(|| {
        let (mut command, mut witness) =
            group(("", "( sleep 0.2 warn alive ) warn ready sleep 600"))?;
        command.spawn()?.kill()?;
        let (reader, writer) = pipe()?;
        witness.0 = BufReader::new(reader);
        let mut child = command.kill_group(false).stderr(writer).spawn()?;
        drop(command);
        witness.await_start().and_then(|()| child.kill())?;
        witness.last_words().map(|words| assert_eq!(words, "alive\n"))
    });
}
