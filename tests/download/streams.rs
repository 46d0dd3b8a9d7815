//! `-o` with standard output, a pipe or a device.

use crate::server::*;
use crate::support::*;

#[test]
fn standard_output_gets_the_bytes_alone_also_across_a_retry() {
    let (folder, content) = (Folder::new(), noise(1, 700_000));
    let served = content.clone();
    let server = Server::new(move |request| match request.number {
        0 => file(request, "\"v\"", &served).short(300_000, Then::Close),
        _ => file(request, "\"v\"", &served),
    });
    for name in ["-"].into_iter().chain(cfg!(unix).then_some("/dev/stdout")) {
        let output =
            folder.command(&format!("-d unused -o {name} {}", server.url("f"))).output().unwrap();
        assert!(output.status.success() && output.stdout == content);
        assert!(String::from_utf8_lossy(&output.stderr).contains("1 of 1"));
    }
    assert!(folder.names().is_empty());
}

#[test]
fn a_stream_fails_rather_than_start_over_and_gets_no_error_page() {
    let server = Server::new(|request| match (request.number, &*request.path) {
        (_, "/missing") => reply("404 Not Found", "no such page"),
        (0, _) => reply("200 OK", "abcdef").short(2, Then::Close),
        _ => reply("200 OK", "abcdef"),
    });
    for (path, bytes) in [("f", "abcd"), ("missing", "")] {
        let output = Folder::new().command(&format!("-o - {}", server.url(path))).output().unwrap();
        assert_eq!((output.status.code(), &*output.stdout), (Some(1), bytes.as_bytes()));
    }
}

#[test]
fn a_device_takes_the_file() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    folder.download(&format!("-o {EMPTY_FILE} {}", server.url("f"))).exits(0).says("(2 B)");
    #[cfg(target_os = "linux")]
    folder.download(&format!("-o /dev/full {}", server.url("f"))).exits(1).says("No space left");
    assert!(folder.names().is_empty());
}

#[cfg(target_os = "linux")] // It makes a named pipe.
#[test]
fn a_named_pipe_streams_and_a_reader_that_leaves_or_is_stuck_is_no_success() {
    use std::io::Read;

    use rustix::process::{Pid, Signal, kill_process};

    let (folder, server) = (Folder::new(), Server::new(|_| reply("200 OK", noise(1, 3 << 20))));
    rustix::fs::mkfifoat(rustix::fs::CWD, folder.path("pipe"), 0o600.into()).unwrap();
    let start = || {
        let child = folder.command(&format!("-o pipe {}", server.url("f"))).spawn().unwrap();
        let mut reader = std::fs::File::open(folder.path("pipe")).unwrap();
        reader.read_exact(&mut [0]).map(|()| (child, reader)).unwrap()
    };
    let (child, mut reader) = start();
    let mut rest = Vec::new();
    reader.read_to_end(&mut rest).unwrap();
    assert!(rest == noise(1, 3 << 20)[1..]);
    finish(child).exits(0);
    drop(reader);

    let (child, reader) = start();
    drop(reader);
    finish(child).exits(1).says("Broken pipe");

    let (child, _stuck) = start();
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    finish(child).exits(130);
}
