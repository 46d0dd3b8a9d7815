//! Windows's console: its input, its output, Ctrl-C and Ctrl-Break.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;

use turnwise::io::{stdin, stdout};
use turnwise::signal::{self, Signal, Signals};
use turnwise::{scope, select, timeout};
use windows_sys::Win32::System::Console::*;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::support::*;

/// Runs `body` in a process that has a console to itself.
#[track_caller]
fn on_own_console(body: impl FnOnce()) {
    finished(child_running(body).creation_flags(CREATE_NO_WINDOW).output().unwrap());
}

fn open(name: &str) -> File {
    File::options().read(true).write(true).open(name).unwrap()
}

/// Sends the event to every process of the console.
fn press(event: u32) {
    // SAFETY: the calls take no pointer. The first undoes a parent's choice to ignore Ctrl-C.
    assert!(unsafe {
        SetConsoleCtrlHandler(None, 0) != 0 && GenerateConsoleCtrlEvent(event, 0) != 0
    });
}

/// Does what Windows does to each process when it has an event. Wine 8 sends none but Ctrl-C.
fn deliver(event: u32) {
    #[link(name = "kernel32", kind = "raw-dylib")]
    unsafe extern "system" {
        fn CtrlRoutine(event: usize) -> u32;
    }
    // SAFETY: the routine takes the event's number, and expects a thread to itself.
    std::thread::spawn(move || unsafe { CtrlRoutine(event as usize) });
}

fn type_in(keyboard: &File, text: &str) {
    for unit in text.encode_utf16() {
        let mut record = INPUT_RECORD { EventType: KEY_EVENT as u16, ..Default::default() };
        record.Event.KeyEvent = KEY_EVENT_RECORD {
            bKeyDown: 1,
            wRepeatCount: 1,
            wVirtualKeyCode: if unit == 13 { 13 } else { 0 },
            uChar: KEY_EVENT_RECORD_0 { UnicodeChar: unit },
            ..Default::default()
        };
        // SAFETY: the call reads one record, and writes the count.
        assert_ne!(unsafe { WriteConsoleInputW(keyboard.as_raw_handle(), &record, 1, &mut 0) }, 0);
    }
}

#[test]
fn every_listener_gets_its_signals() {
    on_own_console(|| {
        in_both_idle_modes(|| {
            let both = Signals::new([Signal::Interrupt, Signal::Quit])?;
            let one = Signals::new([Signal::Quit])?;
            assert_kind(timeout(MILLISECOND, || both.recv()), ErrorKind::TimedOut);
            press(CTRL_C_EVENT);
            assert_eq!(timeout(60 * SECOND, || both.recv())?, Signal::Interrupt);
            assert!(select! { recv(one) => false, default => true }?);
            deliver(CTRL_BREAK_EVENT);
            assert_eq!([both.recv()?, one.recv()?], [Signal::Quit; 2]);
            Ok(())
        });
    });
}

#[test]
fn ctrl_c_sets_the_shutdown_latch_for_tasks_and_threads() {
    on_own_console(|| {
        let stop = signal::shutdown().unwrap();
        let theirs = stop.clone();
        let thread = std::thread::spawn(move || theirs.wait());
        on_real_time(|| {
            scope(|scope| {
                let tasks = Vec::from_iter((0..1000).map(|_| scope.spawn(|| stop.wait())));
                settle();
                assert!(!stop.is_set());
                press(CTRL_C_EVENT);
                tasks.into_iter().try_for_each(|task| task.join()?)
            })
        });
        thread.join().unwrap().unwrap();
    });
}

#[test]
fn a_closing_console_leaves_time_to_stop() {
    on_own_console(|| {
        let stop = signal::shutdown().unwrap();
        deliver(CTRL_CLOSE_EVENT);
        on_real_time(|| stop.wait().and_then(|()| turnwise::sleep(50 * MILLISECOND)));
    });
}

#[test]
fn a_signal_that_nobody_has_asked_for_ends_the_process() {
    let mut child = child_running(|| {
        let _signals = Signals::new([Signal::Quit]).unwrap();
        eprintln!("pressing");
        press(CTRL_C_EVENT);
        std::thread::sleep(60 * SECOND);
        eprintln!("survived");
    });
    let output = child.creation_flags(CREATE_NO_WINDOW).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "pressing\n");
}

#[test]
fn a_read_that_times_out_loses_no_key() {
    on_own_console(|| {
        let keyboard = open("CONIN$");
        set_stdin(&keyboard);
        on_real_time(|| {
            let mut line = String::new();
            type_in(&keyboard, "größe ");
            let too_soon = timeout(50 * MILLISECOND, || stdin().read_line(&mut line));
            assert_kind(too_soon, ErrorKind::TimedOut);
            type_in(&keyboard, "二\rnext\r");
            timeout(60 * SECOND, || {
                stdin().read_line(&mut line).and(stdin().read_line(&mut line))
            })?;
            assert_eq!((&*line, stdin().is_terminal()), ("größe 二\r\nnext\r\n", true));
            Ok(())
        });
    });
}

#[test]
fn the_next_line_is_left_for_others_once_a_read_is_done() {
    on_own_console(|| {
        let keyboard = open("CONIN$");
        set_stdin(&keyboard);
        on_real_time(|| {
            type_in(&keyboard, "ours\r");
            stdin().read_line(&mut String::new())?;
            let (near, _far) = tcp_pair()?;
            assert_kind(timeout(50 * MILLISECOND, || near.readable()), ErrorKind::TimedOut);
            type_in(&keyboard, "theirs\r");
            let theirs = || turnwise::unblock(|| std::io::stdin().lines().next().unwrap())?;
            timeout(30 * SECOND, theirs).map(|line| assert_eq!(line, "theirs"))
        });
    });
}

#[test]
fn text_reaches_the_screen_whatever_the_code_page() {
    on_own_console(|| {
        let (screen, mut shown) = (open("CONOUT$"), [0; 5]);
        set_stdout(&screen);
        // The third character is cut in two.
        let (first, rest) = "größe".as_bytes().split_at(3);
        on_real_time(|| stdout().write_all(first).and_then(|()| stdout().write_all(rest)));
        let (screen, corner) = (screen.as_raw_handle(), COORD::default());
        // SAFETY: the call writes no more than five units, and the count.
        unsafe { ReadConsoleOutputCharacterW(screen, shown.as_mut_ptr(), 5, corner, &mut 0) };
        assert_eq!(String::from_utf16_lossy(&shown), "größe");
    });
}

#[test]
fn a_second_ctrl_c_ends_the_process() {
    let press_twice = || {
        let stop = signal::shutdown().unwrap();
        deliver(CTRL_C_EVENT);
        stop.wait().unwrap();
        std::thread::sleep(SECOND);
        deliver(CTRL_C_EVENT);
        std::thread::sleep(60 * SECOND);
    };
    let output = child_running(press_twice).creation_flags(CREATE_NO_WINDOW).output().unwrap();
    assert_eq!(output.status.code(), Some(windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT));
}
