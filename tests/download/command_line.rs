use std::collections::HashSet;
use std::fs;
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

#[cfg(unix)]
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};

use crate::server::*;
use crate::support::*;

fn urls(server: &Server, prefix: &str, count: usize) -> String {
    (0..count).map(|number| server.url(&format!("{prefix}{number}\n"))).collect()
}

/// Answers only when `width` requests are open, and counts the most that ever were.
fn in_groups(width: usize) -> (Server, Arc<AtomicUsize>) {
    let (group, open, most) =
        (Barrier::new(width), AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let counter = most.clone();
    let script = move |_: &Request| {
        counter.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
        group.wait();
        std::thread::sleep(std::time::Duration::from_millis(20));
        open.fetch_sub(1, SeqCst);
        reply("200 OK", "x")
    };
    (Server::new(script), most)
}

#[test]
fn jobs_alone_gives_that_many_at_once_on_as_many_connections() {
    for idle in ["poll", "spin"] {
        let (folder, (server, most)) = (Folder::new(), in_groups(20));
        folder
            .download_list(&format!("-j 20 --idle {idle}"), urls(&server, "f", 60))
            .exits(0)
            .says("60 of 60");
        let connections =
            HashSet::<_>::from_iter(server.requests().iter().map(|request| request.connection));
        assert_eq!((most.load(SeqCst), connections.len(), folder.names().len()), (20, 20, 60));
    }
}

#[test]
fn a_busy_host_holds_up_only_its_own_files() {
    let (folder, (busy, most), other) = (Folder::new(), in_groups(2), Server::of_paths());
    folder.download_list("-j 3 --per-host 2", urls(&busy, "a", 8) + &urls(&other, "b", 1)).exits(0);
    assert_eq!(most.load(SeqCst), 2);
    let log = Folder::new().download_list("-j 1 --per-host 1", urls(&other, "c", 3)).exits(0).text;
    assert!(log.starts_with("saved   c0 (3 B)\nsaved   c1 (3 B)\nsaved   c2"), "{log}");

    let stuck = Server::new(|_| reply("200 OK", "x").short(1, Then::Hang));
    let flags = "-j 2 --per-host 1 --retry 0 --stall-timeout 1";
    let log = Folder::new()
        .download_list(flags, urls(&stuck, "d", 2) + &urls(&other, "e", 1))
        .exits(1)
        .text;
    assert!(log.starts_with("saved   e0"), "{log}");
}

#[cfg(unix)] // The limit on descriptors is Unix-only.
#[test]
fn it_keeps_within_the_descriptor_limit() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let mut command = folder.command(&format!("-j 300 --retry 0 {}", urls(&server, "f", 300)));
    let limit = Rlimit { current: Some(48), maximum: Some(48) };
    // SAFETY: the hook makes one system call.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
    run(&mut command).exits(0).says("300 of 300");
}

#[test]
fn output_and_folder_are_created_and_quiet_prints_nothing() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    assert_eq!(folder.download(&format!("-q -d a/b -o c/d {}", server.url("x"))).exits(0).text, "");
    folder.holds("a/b/c/d", "/x");
}

#[test]
fn wrong_usage_exits_with_2_and_asks_for_nothing() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let url = server.url("x");
    for (flags, cause) in [
        ("-j 0", "--jobs"),
        ("--max-time 0", "above zero"),
        ("--stall-timeout nan", "above zero"),
        ("-H nonsense", "Name: value"),
        ("-H Range:bytes=0-1", "cannot be set"),
        ("-i missing", "os error 2"),
        (&format!("--cacert {EMPTY_FILE}"), "no PEM certificate"),
        ("-o dir/", "name of a file"),
        (&format!("-o two {url}"), "one URL"),
    ] {
        folder.download(&format!("{flags} {url}")).exits(2).says(cause);
    }
    folder.download("").exits(2).says("Usage");
    assert!(server.requests().is_empty() && folder.names().is_empty());
}

#[cfg(unix)] // It sends SIGINT.
#[test]
fn ctrl_c_exits_with_130_and_keeps_the_partial_file() {
    let folder = Folder::new();
    let server = Server::new(|request| file(request, "\"v\"", b"abcdef").short(2, Then::Hang));
    let child = folder.start(&format!("-j 1 {} {}", server.url("f"), server.url("g")), "f", 4);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    finish(child).exits(130).says("run again with -c");
    assert_eq!(
        folder.holds("f.turnwise-part", "abcd").names(),
        ["f.turnwise-part", "f.turnwise-resume"]
    );
}

#[test]
fn an_unwritable_folder_is_one_clear_error() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    fs::write(folder.path("plain"), "").unwrap();
    folder
        .download(&format!("-d plain/sub {}", server.url("x")))
        .exits(1)
        .says("cannot write to plain/sub");
    folder.download(&format!("-d plain {}", server.url("x"))).exits(1).says("not a directory");
    assert!(server.requests().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn small_files_come_out_the_same_where_an_unnamed_file_cannot_be_named() {
    let server = Server::of_paths();
    let (usual, old_kernel) = (Folder::new(), Folder::new());
    let urls = ["a", "b"].map(|name| server.url(name)).join(" ");
    usual.download(&urls).exits(0);
    let mut command = old_kernel.command(&urls);
    // SAFETY: the hook makes two system calls.
    unsafe {
        command.pre_exec(|| {
            crate::seccomp::fail(libc::SYS_linkat, None, libc::ENOENT);
            Ok(())
        })
    };
    run(&mut command).exits(0);
    let modes = [usual, old_kernel].map(|folder| {
        assert_eq!(folder.holds("a", "/a").holds("b", "/b").names(), ["a", "b"]);
        folder.path("a").metadata().unwrap().permissions()
    });
    assert_eq!((&modes[0], server.requests().len()), (&modes[1], 4));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_clear_error_and_is_not_retried() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let mut command = folder.command(&server.url("x"));
    // SAFETY: the hook makes two system calls.
    unsafe {
        command.pre_exec(|| {
            crate::seccomp::fail(libc::SYS_pwrite64, None, libc::ENOSPC);
            Ok(())
        })
    };
    run(&mut command).exits(1).says("No space left on device");
    assert_eq!((server.requests().len(), folder.names().len()), (1, 0));
}

#[test]
fn the_demo_checks_its_bytes_and_ignores_proxies() {
    let proxy = Server::new(|_| reply("403 Forbidden", ""));
    let outcome = run(Folder::new().command("--demo").env("http_proxy", proxy.url("")));
    outcome
        .exits(0)
        .says("one after another")
        .says("spinning")
        .says("polling")
        .says("Every byte was right");
}
