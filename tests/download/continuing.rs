//! `-c` knows a file by its URL, whatever has become of the list, the folder or the server.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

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

#[test]
fn a_large_file_is_known_by_its_ends_unless_they_cannot_tell() {
    let content = noise(1, 1 << 20);
    let changed = |content: &[u8], index: usize| {
        let mut other = content.to_vec();
        other[index] ^= 1;
        other
    };
    let padded = [&content[..], &[0; 100_000]].concat();
    let newer = "Last-Modified: Fri, 01 Jan 2100 00:00:00 GMT";
    for (ours, theirs, header, is_kept) in [
        (content.clone(), content.clone(), "X: y", true),
        (changed(&content, 0), content.clone(), "X: y", false),
        (changed(&content, (1 << 20) - 1), content.clone(), "X: y", false),
        ([&content[..], b"more"].concat(), content.clone(), "X: y", false),
        (changed(&padded, 500_000), padded.clone(), "X: y", false),
        (changed(&content, 500_000), content.clone(), newer, false),
    ] {
        let (folder, served) = (Folder::new(), theirs.clone());
        fs::write(folder.path("f"), &ours).unwrap();
        let server = Server::new(move |request| match request.header("range") {
            Some(_) => file(request, &format!("\"v\"\n{header}"), &served),
            None => reply("200 OK", &served),
        });
        folder.download(&format!("-c {}", server.url("f"))).exits(0);
        folder.holds("f", ours).holds(if is_kept { "f" } else { "f.1" }, theirs);
        assert!(!is_kept || server.seen("range") == "bytes=983040-1048575 bytes=0-65535");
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
    let earlier = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    fs::File::options()
        .write(true)
        .open(folder.path("changed"))
        .unwrap()
        .set_modified(earlier)
        .unwrap();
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
