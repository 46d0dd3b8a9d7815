//! `-c` knows a file by its URL, whatever has become of the list, the folder or the server.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Barrier};

use crate::server::*;
use crate::support::*;

const JOURNAL: &str = ".turnwise-journal";

fn urls(server: &Server, paths: &[&str]) -> String {
    Vec::from_iter(paths.iter().map(|path| server.url(path))).join(" ")
}

/// Every file holds its own path. Until the flag is set, one with "slow" in its path stops after two bytes.
fn with_slow_files() -> (Server, Arc<AtomicBool>) {
    let is_quick = Arc::new(AtomicBool::new(false));
    let flag = is_quick.clone();
    let script = move |request: &Request| {
        let reply = file(request, "\"v\"", request.path.as_bytes());
        match request.path.contains("slow") && !flag.load(SeqCst) {
            true => reply.short(request.path.len() - 2, Then::Hang),
            false => reply,
        }
    };
    (Server::new(script), is_quick)
}

/// Downloads one file at a time, and is killed in the one called `name`.
fn kill_in(folder: &Folder, flags: &str, name: &str) {
    let mut child = folder.start(&format!("-j 1 {flags}"), name, 2);
    child.kill().and_then(|()| child.wait()).unwrap();
}

fn paths_since(server: &Server, first: usize) -> Vec<String> {
    let mut paths = Vec::from_iter(server.requests().drain(first..).map(|request| request.path));
    paths.sort();
    paths
}

#[test]
fn a_url_that_is_put_first_gets_a_file_of_its_own() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    folder.download(&urls(&server, &["2025/report", "2024/report"])).exits(0);
    for _ in 0..2 {
        let list = urls(&server, &["2026/report", "2025/report", "2024/report"]);
        folder.download(&format!("-c {list}")).exits(0).says("report.2").says("3 of 3");
        folder.holds("report", "/2025/report").holds("report.1", "/2024/report");
        assert_eq!(folder.holds("report.2", "/2026/report").names().len(), 3);
    }
}

#[test]
fn urls_that_differ_in_their_query_get_a_file_each() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    for id in [1, 2, 2, 3, 1] {
        folder.download(&format!("-c {}", server.url(&format!("get?id={id}")))).exits(0);
    }
    folder.holds("get", "/get?id=1").holds("get.1", "/get?id=2").holds("get.2", "/get?id=3");
    assert_eq!(folder.names().len(), 3);
}

#[test]
fn a_file_that_another_program_has_cut_short_is_a_failure_that_says_so() {
    for (length, kept) in [(8, 4), (8, 0), (100_000, 70_000), (1 << 20, 500_000)] {
        let (folder, content) = (Folder::new(), noise(1, length));
        fs::write(folder.path("f"), &content[..kept]).unwrap();
        let served = content.clone();
        let server = Server::new(move |request| file(request, "\"v\"", &served));
        folder.download(&format!("-c {}", server.url("f"))).exits(1).says("holds only the start");
        folder
            .holds("f", &content[..kept])
            .download(&format!("-c --overwrite {}", server.url("f")))
            .exits(0);
        assert_eq!(folder.holds("f", content).names(), ["f"]);
    }
}

fn backdate(folder: &Folder, name: &str) {
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    let file = fs::File::options().write(true).open(folder.path(name)).unwrap();
    file.set_modified(earlier).unwrap();
}

#[test]
fn one_wrong_byte_in_a_large_file_is_found_whether_it_is_ours_the_servers_or_another_urls() {
    let first = noise(1, 1 << 20);
    let mut second = first.clone();
    second[500_000] ^= 1;
    for (is_edited, later_path, later_tag) in
        [(true, "f", "\"1\""), (false, "f", "\"2\""), (false, "other/f", "\"1\"")]
    {
        let (ours, theirs) = if is_edited { (&second, &first) } else { (&first, &second) };
        let (folder, served) = (Folder::new(), [first.clone(), theirs.clone()]);
        let server = Server::new(move |request| match request.number {
            0 => file(request, "\"1\"", &served[0]),
            _ => file(request, later_tag, &served[1]),
        });
        folder.download(&server.url("f")).exits(0);
        if is_edited {
            fs::write(folder.path("f"), ours).unwrap();
            backdate(&folder, "f");
        }
        folder.download(&format!("-c {}", server.url(later_path))).exits(0).says("saved");
        folder.holds("f", ours).holds("f.1", theirs);
    }
}

#[cfg(unix)] // Windows gets no stamps.
#[test]
fn a_large_file_that_was_saved_or_compared_once_is_known_without_its_body() {
    for is_there in [false, true] {
        let (folder, content) = (Folder::new(), noise(1, 1 << 20));
        if is_there {
            fs::write(folder.path("f"), &content).unwrap();
        }
        let server = Server::new(move |request| match request.number {
            0 => file(request, "\"v\"", &content),
            _ => file(request, "\"v\"", &content).short(content.len(), Then::Close),
        });
        let flags = format!("-c --retry 0 {}", server.url("f"));
        folder.download(&flags).exits(0);
        // On a file system with no extended attributes, the body is needed.
        let flags_of_none = rustix::fs::XattrFlags::empty();
        match rustix::fs::setxattr(folder.path("f"), "user.other", b"x", flags_of_none) {
            Ok(()) => folder.download(&flags).exits(0).says("already there"),
            Err(_) => folder.download(&flags).exits(1),
        };
        assert_eq!((folder.names().len(), server.requests().len()), (1, 2));
    }
}

#[test]
fn files_of_one_name_that_differ_only_in_the_middle_are_told_apart_with_or_without_ranges() {
    let content = |path: &str| [&noise(1, 200_000), path.as_bytes(), &noise(2, 200_000)].concat();
    for has_ranges in [true, false] {
        let server = Server::new(move |request| match has_ranges {
            true => file(request, "\"v\"", &content(&request.path)),
            false => raw("200 OK", content(&request.path)).then(Then::Close),
        });
        let folder = Folder::new();
        folder.download(&server.url("a/f")).exits(0);
        folder.download(&format!("-c {}", server.url("a/f"))).exits(0).says("already there");
        folder.download(&format!("-c {}", urls(&server, &["b/f", "a/f"]))).exits(0);
        assert_eq!(
            folder.holds("f", content("/a/f")).holds("f.1", content("/b/f")).names().len(),
            2
        );
    }
}

#[test]
fn a_file_that_cannot_be_checked_or_has_a_chosen_name_is_never_passed_as_right() {
    let (folder, server) = (
        Folder::new(),
        Server::new(|request| match &*request.path {
            "/f" => reply("404 Not Found", ""),
            path => reply("200 OK", path),
        }),
    );
    fs::write(folder.path("f"), "mine").unwrap();
    folder.download(&format!("-c {}", server.url("f"))).exits(1).says("HTTP 404");
    folder.download(&format!("-c -o f {}", server.url("other"))).exits(1).says("differs");
    assert_eq!(folder.holds("f", "mine").names(), ["f"]);
}

#[test]
fn a_replacement_that_is_killed_goes_on_to_replace_the_rest() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    let list = urls(&server, &["first", "slow", "last"]);
    for name in ["first", "slow", "last"] {
        fs::write(folder.path(name), "stale").unwrap();
    }
    kill_in(&folder, &format!("--overwrite {list}"), "slow");
    is_quick.store(true, SeqCst);
    folder.download(&format!("--overwrite -c {list}")).exits(0);
    assert_eq!(
        folder.holds("first", "/first").holds("slow", "/slow").holds("last", "/last").names().len(),
        3
    );
    assert_eq!(paths_since(&server, 2), ["/last", "/slow"]);
}

#[test]
fn a_replacement_does_not_trust_the_journal_of_the_batch_before_it() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    kill_in(&folder, &urls(&server, &["a", "slow1"]), "slow1");
    let list = urls(&server, &["slow2", "a"]);
    kill_in(&folder, &format!("--overwrite {list}"), "slow2");
    is_quick.store(true, SeqCst);
    folder.download(&format!("--overwrite -c {list}")).exits(0);
    assert_eq!(paths_since(&server, 3), ["/a", "/slow2"]);
}

#[test]
fn an_unfinished_batch_of_ten_thousand_asks_nothing_about_the_files_that_are_done() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    // Wine takes milliseconds over each file.
    let count = if cfg!(windows) { 300 } else { 10_000 };
    let path = |number: usize| {
        if number.is_multiple_of(2) { format!("{number}") } else { format!("get?id={number}") }
    };
    let mut lines = Vec::from_iter((0..count).map(|number| server.url(&path(number))));
    lines.extend([server.url("slow"), server.url("last")]);
    let list = tempfile::NamedTempFile::new().unwrap();
    fs::write(&list, lines.join("\n")).unwrap();
    kill_in(&folder, &format!("-q -i {}", list.path().display()), "slow");

    is_quick.store(true, SeqCst);
    lines.reverse();
    lines.insert(0, server.url("get?id=new"));
    folder.download_list("-q -c", lines.join("\n")).exits(0);
    assert_eq!(paths_since(&server, count + 1), ["/get?id=new", "/last", "/slow"]);
    folder.holds("get", "/get?id=1").holds(&format!("get.{}", count / 2), "/get?id=new");
    assert_eq!(folder.holds("slow", "/slow").names().len(), count + 3);
}

#[test]
fn a_partial_file_stays_with_its_url_when_the_list_changes() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    kill_in(&folder, &server.url("slow/f"), "f");
    is_quick.store(true, SeqCst);
    folder.download(&format!("-c -j 1 {}", urls(&server, &["new/f", "slow/f"]))).exits(0);
    assert_eq!(folder.holds("f", "/slow/f").holds("f.1", "/new/f").names().len(), 2);
    assert_eq!(server.seen("range"), "- - bytes=2-");
}

#[test]
fn the_journal_vouches_for_no_file_that_has_changed_or_gone() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    let list = urls(&server, &["changed", "gone", "same", "slow"]);
    kill_in(&folder, &list, "slow");
    is_quick.store(true, SeqCst);
    fs::write(folder.path("changed"), "/CHANGED")
        .and(fs::remove_file(folder.path("gone")))
        .unwrap();
    backdate(&folder, "changed");
    folder
        .download(&format!("-c {list}"))
        .exits(1)
        .says("changed exists and differs")
        .says("3 of 4");
    folder.holds("changed", "/CHANGED").holds("gone", "/gone");
    assert_eq!(paths_since(&server, 4), ["/changed", "/gone", "/slow"]);
}

#[test]
fn another_batch_in_the_folder_neither_takes_the_files_of_an_unfinished_one_nor_ends_its_journal() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    let list = urls(&server, &["one/f", "slow"]);
    kill_in(&folder, &list, "slow");
    is_quick.store(true, SeqCst);
    folder.download(&format!("-c {}", urls(&server, &["two/f", "g"]))).exits(0);
    assert_eq!(fs::read_to_string(folder.path(JOURNAL)).unwrap().lines().count(), 2);
    folder.download(&format!("-c {list}")).exits(0);
    assert_eq!(paths_since(&server, 2), ["/g", "/slow", "/two/f"]);
    assert_eq!(
        folder.holds("f", "/one/f").holds("f.1", "/two/f").names(),
        ["f", "f.1", "g", "slow"]
    );
}

#[test]
fn a_batch_that_finishes_beside_another_takes_only_its_own_lines() {
    let (is_open, (server, is_quick)) = (Arc::new(Barrier::new(2)), with_slow_files());
    let gate = is_open.clone();
    // The first wait tells that the request has come, and the second lets it go.
    let gated = Server::new(move |_| {
        let _ = (gate.wait(), gate.wait());
        reply("200 OK", "gated")
    });
    for short_is_first in [true, false] {
        let (folder, before) = (Folder::new(), server.requests().len());
        let start_gated = |rest: &str| {
            let list = format!("-j 1 {} {} {rest}", server.url("a"), gated.url("gated"));
            let child = folder.command(&list).spawn().unwrap();
            is_open.wait();
            child
        };
        let long = urls(&server, &["b", "slow"]);
        is_quick.store(false, SeqCst);
        if short_is_first {
            let short = start_gated("");
            kill_in(&folder, &long, "slow");
            is_open.wait();
            finish(short).exits(0);
        } else {
            let mut child = start_gated(&long);
            folder.download(&urls(&server, &["x", "y"])).exits(0);
            is_open.wait();
            folder.wait_for_partial("slow", 2);
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        is_quick.store(true, SeqCst);
        folder.download(&format!("-c {long}")).exits(0);
        assert_eq!(paths_since(&server, before).iter().filter(|&path| path == "/b").count(), 1);
    }
}

#[test]
fn a_run_that_lacks_continue_leaves_the_journal_for_one_that_has_it() {
    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    let list = urls(&server, &["a", "b", "slow"]);
    kill_in(&folder, &list, "slow");
    is_quick.store(true, SeqCst);
    folder.download(&list).exits(1).says("use --overwrite, or -c");
    folder.download(&format!("-c {list}")).exits(0);
    assert_eq!(paths_since(&server, 3), ["/slow", "/slow"]);
    assert_eq!(folder.names(), ["a", "b", "slow"]);
}

#[test]
fn the_journal_finds_a_file_past_a_gap_in_the_numbers_or_under_a_name_that_another_url_wants() {
    for flags in ["-c", "-c --overwrite"] {
        for (gone, list) in [
            (Some("f"), &["c/f", "slow"][..]),
            (Some("f.1"), &["c/f", "slow"]),
            (None, &["f.1", "a/f", "b/f", "c/f", "slow"]),
        ] {
            let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
            kill_in(&folder, &urls(&server, &["a/f", "b/f", "c/f", "f.1", "slow"]), "slow");
            is_quick.store(true, SeqCst);
            if let Some(name) = gone {
                fs::remove_file(folder.path(name)).unwrap();
            }
            folder.download(&format!("{flags} {}", urls(&server, list))).exits(0);
            assert_eq!(paths_since(&server, 5), ["/slow"]);
            folder.holds("f.2", "/c/f").holds("f.1.1", "/f.1");
        }
    }
}

#[cfg(unix)] // It sends a signal, and Windows has no such modes.
#[test]
fn a_replacement_that_is_stopped_says_how_to_go_on_and_a_private_file_stays_private() {
    use rustix::process::{Pid, Signal, kill_process};
    use std::os::unix::fs::PermissionsExt;

    let (folder, (server, is_quick)) = (Folder::new(), with_slow_files());
    fs::write(folder.path("slow"), "stale").unwrap();
    fs::set_permissions(folder.path("slow"), PermissionsExt::from_mode(0o600)).unwrap();
    let child = folder.start(&format!("--overwrite {}", server.url("slow")), "slow", 2);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    finish(child).exits(130).says("run again with --overwrite -c");
    is_quick.store(true, SeqCst);
    folder.download(&format!("--overwrite -c {}", server.url("slow"))).exits(0);
    let file = folder.holds("slow", "/slow").path("slow").metadata().unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_batch_keeps_its_journal_after_a_failure_that_may_pass_or_among_many_files() {
    for (status, files, is_kept) in
        [("503 Busy", 1, true), ("404 Not Found", 16, false), ("404 Not Found", 17, true)]
    {
        let server = Server::new(move |request| {
            reply(if request.path == "/bad" { status } else { "200 OK" }, "x")
        });
        let list = String::from_iter((0..files).map(|number| server.url(&format!("{number}\n"))))
            + &server.url("bad");
        let folder = Folder::new();
        folder.download_list("--retry 0", list).exits(1);
        assert_eq!(folder.path(JOURNAL).exists(), is_kept);
    }
}

/// Format 1 of the journal, written out here as released programs write it. It must always open.
#[test]
fn a_stored_journal_is_trusted_and_one_that_is_damaged_or_of_another_format_is_not() {
    let line = "6cee4f03515a8d92cdc13a4f3874832326119ce88c704f281d796fb4d05ef13b 2 1700000000000000000 f\n";
    let stored = format!("turnwise-journal 1\n{line}");
    let later = stored.replace("journal 1", "journal 2");
    for (journal, requests, stays) in
        [(&*stored, 1, false), (stored.trim_end(), 2, false), (&later, 2, true)]
    {
        let (folder, proxy) = (Folder::new(), Server::new(|_| reply("200 OK", "ok")));
        fs::write(folder.path(JOURNAL), journal).and(fs::write(folder.path("f"), "ok")).unwrap();
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_700_000_000);
        fs::File::options().write(true).open(folder.path("f")).unwrap().set_modified(time).unwrap();
        run(folder
            .command("-c http://127.0.0.1:1/f http://127.0.0.1:1/g")
            .env("http_proxy", proxy.url("")))
        .exits(0);
        assert_eq!((proxy.requests().len(), folder.path(JOURNAL).exists()), (requests, stays));
        if stays {
            folder.holds(JOURNAL, journal);
        }
    }
}

#[cfg(unix)] // Making a link takes a privilege on Windows.
#[test]
fn neither_a_url_nor_a_link_can_stand_in_for_the_journal() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    fs::write(folder.path("precious"), "").unwrap();
    std::os::unix::fs::symlink("precious", folder.path(JOURNAL)).unwrap();
    folder.download(&format!("-c {}", urls(&server, &[JOURNAL, "f"]))).exits(0);
    folder.holds("precious", "").holds(&format!("{JOURNAL}.1"), format!("/{JOURNAL}"));
}

/// Runs with lists that are drawn at random are killed at random moments. Then one has the whole list.
#[test]
fn after_any_history_of_lists_and_kills_each_url_has_its_file() {
    let content =
        |path: &str| [path.as_bytes(), &noise(1, path.len() * 7919 % 11 * 30_000)].concat();
    let server = Server::new(move |request| file(request, "\"v\"", &content(&request.path)));
    for seed in 0..8 {
        let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(seed));
        let mut paths = ["a/f", "b/f", "cc/f", "f?x", "f?y", "f.1", "g", "dd/g"];
        for _ in 0..5 {
            random.shuffle(&mut paths);
            let flags = format!("-q -c -j 2 {}", urls(&server, &paths[..random.usize(1..8)]));
            let mut child = folder.command(&flags).spawn().unwrap();
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..25_000)));
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        let log = folder.download(&format!("-c {}", urls(&server, &paths))).exits(0).text;
        for path in paths {
            let wish = path.rsplit('/').next().unwrap().split('?').next().unwrap();
            // A line names its URL only if the name does not.
            let is_ours = |line: &&str| match line.split_once(" for ") {
                Some((_, url)) => url == server.url(path),
                None => line.split_whitespace().nth(1) == Some(wish),
            };
            let names =
                log.lines().filter(is_ours).filter_map(|line| line.split_whitespace().nth(1));
            let mut files = names.map(|name| fs::read(folder.path(name)).unwrap());
            assert!(
                files.any(|file| file == content(&format!("/{path}"))),
                "seed {seed}, {path}:\n{log}"
            );
        }
    }
}
