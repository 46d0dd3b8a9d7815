use std::io::{self, ErrorKind, Read, Write};

use turnwise::process::{Command, Stdio};
use turnwise::{run, scope, spawn};

use crate::support::*;

#[test]
fn output_drains_both_pipes_at_once() {
    in_both_idle_modes(|| {
        let text = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; cat; exit 4";
        let output = script(text, "warn-zeros 300000 echo-zeros 200000 cat exit 4").output()?;
        assert_eq!((output.stdout.len(), output.stderr.len()), (200_000, 300_000));
        assert_eq!(output.status.code(), Some(4));
        Ok(())
    });
}

#[test]
fn settings_reach_the_child_and_chosen_streams_stay_chosen() {
    on_real_time(|| {
        let text = "echo $WORD; pwd; echo noise >&2; echo \"$0\"";
        let mut command = script(text, "echo-variable WORD echo-folder warn noise echo");
        let root = std::path::absolute("/")?;
        let output = command
            .arg("$x y")
            .env("WORD", "hi")
            .current_dir(&root)
            .stderr(Stdio::null())
            .output()?;
        let expected = format!("hi\n{}\n$x y\n", root.display());
        assert_eq!((&*output.stdout, &*output.stderr), (expected.as_bytes(), &b""[..]));
        Ok(())
    });
}

#[test]
fn a_command_that_cannot_start_is_an_error() {
    assert_kind(turnwise::run(|| Command::new("/no/such/program").status()), ErrorKind::NotFound);
}

#[test]
fn wait_closes_the_input_and_works_outside_a_task() {
    let mut child = tool("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"hello").unwrap();
    assert!(child.wait().unwrap().success() && child.wait().unwrap().success());
    assert_eq!(io::read_to_string(child.stdout.unwrap()).unwrap(), "hello");
}

#[test]
fn a_cancelled_output_or_status_leaves_no_child() {
    type Call = fn(&mut Command) -> io::Result<()>;
    for call in
        [|command| command.output().map(drop), |command| command.status().map(drop)] as [Call; 2]
    {
        on_real_time(|| {
            let (mut reader, writer) = turnwise::io::pipe()?;
            let mut command = script("printf %10d $$; exec sleep 600", "echo-id sleep 600");
            let task = spawn(move || call(command.stdout(writer)));
            let mut id = [0; 10];
            reader.read_exact(&mut id)?;
            task.cancel();
            assert_cancelled(task.join()?);
            assert!(!exists(str::from_utf8(&id).unwrap().trim().parse().unwrap()));
            Ok(())
        });
    }
}

#[test]
fn a_dropped_child_runs_on_and_is_reaped_after_the_run() {
    let (id, mut input, mut output) = run(|| {
        let child = tool("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        (child.id(), child.stdin.unwrap(), child.stdout.unwrap())
    });
    input.write_all(b"x").and_then(|()| output.read_exact(&mut [0])).unwrap();
    drop(input);
    eventually(|| !exists(id));
}

#[test]
fn kill_on_drop_kills() {
    let id = tool("sleep").arg("600").kill_on_drop(true).spawn().unwrap().id();
    eventually(|| !exists(id));
}

#[cfg(unix)] // Zombies, and waits that are descriptors, are Unix-only.
#[test]
fn five_hundred_children_run_at_once_and_leave_no_zombie() {
    isolated(|| {
        allow_many_descriptors();
        on_real_time(|| {
            let (input, release) = io::pipe()?;
            let start = |_| tool("cat").stdin(input.try_clone()?).spawn();
            let mut children = (0..500).map(start).collect::<io::Result<Vec<_>>>()?;
            scope(|scope| {
                for child in &mut children {
                    scope.spawn(|| assert!(child.wait().unwrap().success()));
                }
                settle();
                assert_eq!(turnwise::inspect::stats().descriptor_waits, 500);
                drop(release);
            });
            let any = rustix::process::wait(rustix::process::WaitOptions::NOHANG);
            assert_eq!(any.unwrap_err(), rustix::io::Errno::CHILD);
            Ok(())
        });
    });
}

#[cfg(unix)] // `Child::signal` is Unix-only.
#[test]
fn a_child_can_be_asked_to_stop_and_a_reaped_one_is_left_alone() {
    use std::os::unix::process::ExitStatusExt;
    use turnwise::signal::Signal;
    on_real_time(|| {
        let mut child = tool("sleep").arg("600").spawn()?;
        child.signal(Signal::Terminate)?;
        assert_eq!(child.wait()?.signal(), Some(libc::SIGTERM));
        child.signal(Signal::Terminate)
    });
}

#[test]
fn many_children_are_waited_for_at_once() {
    on_real_time(|| {
        let (input, release) = io::pipe()?;
        let start = |_| tool("cat").stdin(input.try_clone()?).spawn();
        let mut children = (0..20).map(start).collect::<io::Result<Vec<_>>>()?;
        scope(|scope| {
            let waits = Vec::from_iter(children.iter_mut().map(|it| scope.spawn(|| it.wait())));
            settle();
            assert!(waits.iter().all(|wait| !wait.is_finished()));
            drop(release);
            waits.into_iter().try_for_each(|wait| wait.join()?.map(|it| assert!(it.success())))
        })
    });
}

#[test]
fn one_childs_stream_can_be_anothers() {
    on_real_time(|| {
        let mut middle = tool("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut first = tool("echo").arg("through").stdout(middle.stdin.take().unwrap()).spawn()?;
        let last = tool("cat").stdin(middle.stdout.take().unwrap()).output()?;
        assert_eq!(last.stdout, b"through\n");
        first.wait().and(middle.wait()).map(drop)
    });
}

#[test]
fn output_works_outside_a_task() {
    let text = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; cat; exit 4";
    let output = script(text, "warn-zeros 300000 echo-zeros 200000 cat exit 4").output().unwrap();
    assert_eq!((output.stdout.len(), output.stderr.len()), (200_000, 300_000));
    assert_eq!(output.status.code(), Some(4));
}

#[cfg(unix)] // Windows cannot tell which streams were chosen.
#[test]
fn a_std_command_gives_the_output_that_std_would_whichever_streams_it_has_chosen() {
    let choices: [Option<fn() -> Stdio>; 4] =
        [None, Some(Stdio::null), Some(Stdio::piped), Some(Stdio::inherit)];
    for (stdout, stderr) in choices.into_iter().flat_map(|it| choices.map(|other| (it, other))) {
        let make = || {
            let mut command = std::process::Command::new("sh");
            command.args(["-c", "cat; printf ' '; printf ' ' >&2"]);
            stdout.map(|choice| command.stdout(choice()));
            stderr.map(|choice| command.stderr(choice()));
            command
        };
        let mut ours = Command::from(make());
        assert_eq!(
            [ours.output().unwrap(), ours.output().unwrap()],
            [(); 2].map(|()| make().output().unwrap())
        );
    }
    let mut piped = std::process::Command::new("cat");
    piped.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut piped = Command::from(piped);
    let child = piped.output().and_then(|_| piped.spawn()).unwrap();
    assert!(child.stdin.is_some() && child.stdout.is_some() && child.stderr.is_none());

    let mut closes_all = std::process::Command::new("echo");
    // SAFETY: the hook makes only system calls, and the child needs none of those descriptors.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut closes_all, || {
            (3..1024).for_each(|fd| _ = libc::close(fd));
            Ok(())
        })
    };
    assert_eq!(Command::from(closes_all).output().unwrap().stdout, b"\n");

    let mut lost = std::process::Command::new("sh");
    lost.current_dir("/no/such/folder");
    assert_kind(Command::from(lost).output(), ErrorKind::NotFound);
}
