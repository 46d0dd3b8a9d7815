use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::process::Stdio;

use turnwise::io::{stderr, stdin, stdout};
use turnwise::{scope, timeout};

use crate::support::*;

/// Reads a child's standard error up to the line `cue`.
fn await_cue(errors: &mut impl BufRead, cue: &str) {
    assert!(errors.lines().any(|line| line.unwrap() == cue), "no {cue:?}");
}

#[test]
fn a_read_that_times_out_loses_no_byte_on_a_pipe_or_a_terminal() {
    let body = || {
        on_real_time(|| {
            let mut line = String::new();
            assert_kind(
                timeout(50 * MILLISECOND, || stdin().read_line(&mut line)),
                ErrorKind::TimedOut,
            );
            writeln!(stderr(), "timed out")?;
            stdin().read_line(&mut line)?;
            assert_eq!(line, "first half, second half\n");
            assert!(is_blocking(io::stdin()));
            writeln!(stderr(), "read")
        });
    };
    let (reader, writer) = io::pipe().unwrap();
    for (mut keyboard, input) in and_a_terminal(writer.into(), reader.into()) {
        keyboard.write_all(b"first half, ").unwrap();
        let mut command = child_running(body);
        let mut child =
            command.stdin(input).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut errors = BufReader::new(child.stderr.take().unwrap());
        await_cue(&mut errors, "timed out");
        keyboard.write_all(b"second half\n").unwrap();
        await_cue(&mut errors, "read");
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn a_full_pipe_or_terminal_parks_only_the_writer() {
    let body = || {
        on_real_time(|| {
            scope(|scope| {
                let writers = [b'<', b'>']
                    .map(|mark| scope.spawn(move || stdout().write_all(&vec![mark; 1 << 20])));
                turnwise::sleep(50 * MILLISECOND)?;
                assert!(!writers[0].is_finished() && is_blocking(io::stdout()));
                writeln!(stderr(), "still running")
            })
        });
    };
    let (reader, writer) = io::pipe().unwrap();
    for (screen, output) in and_a_terminal(reader.into(), writer.into()) {
        let mut child = child_running(body).stdout(output).stderr(Stdio::piped()).spawn().unwrap();
        let mut errors = BufReader::new(child.stderr.take().unwrap());
        await_cue(&mut errors, "still running");
        let marks =
            BufReader::new(screen).bytes().map(Result::unwrap).filter(|byte| b"<>".contains(byte));
        assert!(
            marks.take(2 << 20).eq([b'<', b'>'].into_iter().flat_map(|mark| vec![mark; 1 << 20]))
        );
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn files_serve_as_input_and_output() {
    let mut child = child_running(|| {
        on_real_time(|| {
            stdin().lines().try_for_each(|line| writeln!(stdout(), "[{}]", line?.len()))
        });
    });
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    fs::write(&input, format!("one\r\n{}\n\nlast", "x".repeat(100_000))).unwrap();
    child.stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap());
    finished(child.output().unwrap());
    assert_has(fs::read_to_string(output).unwrap(), "[3]\n[100000]\n[0]\n[4]\n");
}

#[test]
fn a_logger_can_write_to_them_for_tasks_and_for_the_dispatcher() {
    struct Logger;
    impl log::Log for Logger {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            writeln!(stderr(), "{}", record.args()).unwrap();
        }

        fn flush(&self) {}
    }
    let errors = isolated(|| {
        log::set_logger(&Logger).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        turnwise::run(|| {
            turnwise::spawn(|| ());
            (0..100).for_each(|number| log::info!("line {number}"));
        });
    });
    assert_eq!(["line ", " starts"].map(|part| errors.matches(part).count()), [100, 2], "{errors}");
}

#[test]
fn a_closed_stream_is_empty_and_takes_everything_even_if_it_closed_before_the_run() {
    isolated(|| {
        close_stdin_and_stdout();
        let test = || {
            assert_eq!(io::read_to_string(stdin())?, io::read_to_string(io::stdin())?);
            assert_eq!(stdout().write(&[0; 10_000])?, 10_000);
            Ok(())
        };
        on_real_time(test);
        test().unwrap();
    });
}

#[test]
fn a_lock_keeps_other_tasks_out_and_lets_its_own_task_in() {
    let errors = isolated(|| {
        on_real_time(|| {
            let mut outer = stderr().lock();
            write!(outer, "a")?;
            let other = turnwise::spawn(|| writeln!(stderr(), "other"));
            let mut inner = stderr().lock();
            write!(stderr(), "b").and_then(|()| write!(inner, "c"))?;
            drop(outer);
            settle();
            write!(inner, "d ")?;
            drop(inner);
            other.join()?
        });
        let mut whole_thread = stderr().lock();
        on_real_time(|| write!(whole_thread, "lent "));
        write!(stderr(), "thread ").unwrap();
        on_real_time(|| writeln!(stderr(), "task"));
    });
    assert_has(errors, "abcd other\nlent thread task\n");
}

#[test]
fn tasks_do_not_mingle_under_their_threads_lock() {
    let errors = isolated(|| {
        let mut whole_thread = stderr().lock();
        writeln!(whole_thread).unwrap();
        let write = |mark: &str| stderr().write_all(mark.repeat(200_000).as_bytes());
        on_real_time(|| scope(|scope| (scope.spawn(|| write("<")), write(">")).1));
    });
    assert_eq!((errors.matches("><").count(), errors.matches("<>").count()), (1, 0));
}

/// A descriptor's number can be watched only once.
#[cfg(unix)] // On Windows a pipe has no such limit.
#[test]
fn a_second_handle_that_is_refused_leaves_the_first_its_wake_up() {
    isolated(|| {
        on_real_time(|| {
            let (reader, mut writer) = io::pipe()?;
            rustix::stdio::dup2_stdin(reader)?;
            let first = turnwise::spawn(|| timeout(60 * SECOND, || stdin().read(&mut [0])));
            settle();
            // SAFETY: the handle is never dropped, so it closes nothing.
            let second =
                unsafe { <turnwise::io::PipeReader as std::os::fd::FromRawFd>::from_raw_fd(0) };
            assert_kind(std::mem::ManuallyDrop::new(second).readable(), ErrorKind::AlreadyExists);
            writer.write_all(b"x")?;
            first.join()?.map(|count| assert_eq!(count, 1))
        });
    });
}

#[cfg(windows)]
#[test]
fn a_cancelled_write_to_a_full_pipe_counts_if_it_is_on_its_way_and_fails_if_not() {
    isolated(|| {
        let (reader, writer) = turnwise::io::pipe().unwrap();
        let full = std::iter::from_fn(|| writer.try_write(&[0; 4096]).ok()).sum();
        set_stdout(writer.into_std().unwrap());
        on_real_time(|| {
            let write = |bytes| timeout(20 * MILLISECOND, || stdout().write(bytes));
            assert_eq!(write(b"first")?, 5);
            assert_kind(write(b"second"), ErrorKind::TimedOut);
            (&reader).read_exact(&mut vec![0; full])?;
            stdout().write_all(b"third")?;
            let mut seen = [0; 10];
            (&reader).read_exact(&mut seen).map(|()| assert_eq!(&seen, b"firstthird"))
        });
        std::mem::forget(reader);
    });
}
