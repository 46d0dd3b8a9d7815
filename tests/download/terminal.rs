//! The bars, as a terminal that wraps and rewraps its lines would show them.

use std::fs::File;
use std::io::Read;

use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::server::*;
use crate::support::*;

const ERASE: &str = "\r\x1b[J";

#[test]
fn bars_fit_a_narrow_terminal_that_shrinks_and_are_erased_from_the_top() {
    let (mut master, terminal) = crate::pseudo_terminal::open();
    let server = Server::new(|_| reply("200 OK", "abcdef").short(2, Then::Hang));
    let (folder, urls) = (
        Folder::new(),
        ["a", "長い名前の長い名前の長い名前", "c"].map(|name| server.url(name)).join(" "),
    );
    let resize = |master: &File, ws_row, ws_col| {
        tcsetwinsize(master, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap()
    };
    resize(&master, 24, 60);
    let child = folder.command(&urls).env("TERM", "xterm").stderr(terminal).spawn().unwrap();

    // Reads until a whole drawing has so many lines, and returns its widest.
    let widest_of = |master: &mut File, lines: usize| {
        let mut bytes = Vec::new();
        loop {
            let mut more = [0; 4096];
            let count = master.read(&mut more).unwrap();
            bytes.extend(&more[..count]);
            let text = String::from_utf8_lossy(&bytes);
            let is_whole = |it: &&str| {
                it.lines().count() == lines && it.contains("B/s") && it.contains("total")
            };
            if let Some(drawing) = text
                .split(ERASE)
                .skip(1)
                .collect::<Vec<_>>()
                .split_last()
                .and_then(|it| it.1.iter().copied().find(is_whole))
            {
                assert_eq!(drawing.matches("\x1b[A").count(), lines - 1, "{drawing:?}");
                let plain = console::strip_ansi_codes(drawing).replace('\r', "");
                return plain.lines().map(console::measure_text_width).max().unwrap();
            }
        }
    };
    assert_eq!(widest_of(&mut master, 4), 59);
    resize(&master, 4, 50);
    assert!(widest_of(&mut master, 3) < 50);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    let mut rest = Vec::new();
    // Linux ends a terminal's output with an error.
    let _ = master.read_to_end(&mut rest);
    assert!(
        String::from_utf8_lossy(&rest).rsplit(ERASE).next().unwrap().starts_with("0 of 3 files")
    );
    finish(child).exits(130);
}
