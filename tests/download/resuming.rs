use std::fs;

use crate::server::*;
use crate::support::*;

type Answer = fn() -> Reply;

const TAG: &str = "\"one\"";
const OLD: &[u8] = b"0123456789";
const NEW: &[u8] = b"abcdefghij";

/// Leaves four bytes of `OLD` by way of `kill -9`, and reruns with `flags` against `later`.
fn rerun(
    flags: &str,
    later: impl Fn(&Request) -> Reply + Send + Sync + 'static,
) -> (Folder, Server) {
    let server = Server::new(move |request| match request.number {
        0 => file(request, TAG, OLD).short(6, Then::Hang),
        _ => later(request),
    });
    let folder = Folder::new();
    let mut child = folder.start(&server.url("f"), "f", 4);
    child.kill().and_then(|()| child.wait()).unwrap();
    folder.download(&format!("{flags} {}", server.url("f"))).exits(0);
    assert_eq!(folder.names(), ["f"]);
    (folder, server)
}

#[test]
fn continue_asks_for_the_rest_and_then_keeps_the_file() {
    let (folder, server) = rerun("-c", |request| file(request, TAG, OLD));
    folder
        .holds("f", OLD)
        .download(&format!("-c {}", server.url("f")))
        .exits(0)
        .says("already there");
    assert_eq!(
        (&*server.seen("range"), &*server.seen("if-range")),
        ("- bytes=4- -", "- \"one\" -")
    );
}

#[test]
fn without_continue_it_starts_over() {
    let (folder, server) = rerun("", |request| file(request, TAG, b"xy"));
    folder.holds("f", "xy");
    assert_eq!(server.seen("range"), "- -");
}

#[test]
fn it_starts_over_if_the_file_has_changed_or_the_range_is_ignored() {
    rerun("-c", |request| file(request, "\"two\"", NEW)).0.holds("f", NEW);
    rerun("-c", |_| reply("200 OK\nETag: \"one\"", OLD)).0.holds("f", OLD);
}

#[test]
fn it_starts_over_if_the_part_does_not_fit() {
    let wrong_parts: [fn() -> Reply; 7] = [
        || reply("206 Partial Content\nContent-Range: bytes 4-9/10", "efghij"),
        || part("\"two\"", NEW, 4, 10),
        || part(TAG, OLD, 2, 10),
        || part(TAG, b"0123456789abc", 4, 13),
        || reply("206 Partial Content", "456789"),
        || reply("206 Partial\nETag: \"one\"\nContent-Range: bytes 4-9/10", "456789 and more"),
        || reply("416 Range Not Satisfiable", ""),
    ];
    for wrong in wrong_parts {
        let later = move |request: &Request| {
            request.header("range").map_or(reply("200 OK", NEW), |_| wrong())
        };
        rerun("-c", later).0.holds("f", NEW);
    }
}

#[test]
fn a_server_may_send_the_rest_in_pieces() {
    let (folder, server) =
        rerun("-c", |request| part(TAG, OLD, 2 + 2 * request.number, 4 + 2 * request.number));
    folder.holds("f", OLD);
    assert_eq!(server.seen("range"), "- bytes=4- bytes=6- bytes=8-");
}

#[test]
fn a_retry_goes_on_where_it_stopped_only_with_a_sure_validator() {
    const DATE: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
    for (headers, if_range) in [
        (format!("ETag: {TAG}"), TAG),
        (format!("Last-Modified: {DATE}"), DATE),
        (format!("Last-Modified: {DATE}\nDate: {DATE}"), "-"),
        (format!("ETag: W/{TAG}"), "-"),
    ] {
        let server = Server::new(move |request| match (request.number, request.header("range")) {
            (0, _) => reply(&format!("200 OK\n{headers}"), OLD).short(3, Then::Close),
            (_, Some("bytes=7-")) => {
                reply(&format!("206 Partial\n{headers}\nContent-Range: bytes 7-9/10"), "789")
            }
            _ => reply("200 OK", OLD),
        });
        let folder = Folder::new();
        folder.download(&server.url("f")).exits(0);
        folder.holds("f", OLD);
        assert_eq!(server.seen("if-range"), format!("- {if_range}"));
    }
}

/// Format 1, written out here as released programs write it. It must always open.
#[test]
fn a_stored_record_of_format_1_is_continued_and_a_damaged_one_is_not() {
    let record = "turnwise-resume 1\n\
        url-sha256 6cee4f03515a8d92cdc13a4f3874832326119ce88c704f281d796fb4d05ef13b\n\
        validator \"one\"\n\
        length 10\n";
    let others = [&record[..record.len() - 1], &record.replace("sha256 ", "sha256 0"), ""];
    for (record, range) in
        others.map(|other| (other, "-")).into_iter().chain([(record, "bytes=4-")])
    {
        let (folder, proxy) = (Folder::new(), Server::new(|request| file(request, TAG, OLD)));
        fs::write(folder.path("f.turnwise-part"), "0123").unwrap();
        fs::write(folder.path("f.turnwise-resume"), record).unwrap();
        run(folder.command("-c http://127.0.0.1:1/f").env("http_proxy", proxy.url(""))).exits(0);
        assert_eq!(folder.holds("f", OLD).names(), ["f"]);
        assert_eq!(proxy.seen("range"), range);
    }
}

#[test]
fn after_kills_at_random_moments_a_rerun_ends_with_the_right_bytes() {
    let contents = [noise(1, 3 << 20), noise(2, 3 << 20)];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        let served = contents.clone();
        // The file changes after the second request.
        let server = Server::new(move |request| {
            let version = usize::from(request.number >= 2);
            file(request, &format!("\"{version}\""), &served[version])
        });
        let (folder, flags) = (Folder::new(), format!("-c {}", server.url("f")));
        for _ in 0..6 {
            let mut child = folder.command(&flags).spawn().unwrap();
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..12_000)));
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        // Two requests of the test's own make sure that the change has come.
        (0..2).for_each(|_| drop(Folder::new().download(&server.url("f")).exits(0)));
        folder.download(&flags).exits(0);
        match &folder.names()[..] {
            [only] if only == "f" => folder.holds("f", &contents[1]),
            // The first version had been saved whole.
            [_, _] => folder.holds("f", &contents[0]).holds("f.1", &contents[1]),
            names => panic!("{names:?}"),
        };
    }
}

#[test]
fn a_replacement_that_was_cut_short_is_continued_only_with_leave_to_overwrite() {
    let server = Server::new(|request| match request.number {
        0 => file(request, TAG, NEW).short(6, Then::Hang),
        _ => file(request, TAG, NEW),
    });
    let (folder, url) = (Folder::new(), server.url("f"));
    fs::write(folder.path("f"), OLD).unwrap();
    let mut child = folder.start(&format!("--overwrite {url}"), "f", 4);
    child.kill().and_then(|()| child.wait()).unwrap();
    folder.download(&format!("-c {url}")).exits(1).says("f exists and differs").says("--overwrite");
    folder.holds("f", OLD).download(&format!("-c --overwrite {url}")).exits(0);
    assert_eq!(folder.holds("f", NEW).names(), ["f"]);
    assert_eq!(server.seen("range"), "- - bytes=4-");
}

#[test]
fn it_starts_over_if_the_redirect_has_moved_but_not_for_a_new_query() {
    for (later, content, ranges) in
        [("/two", NEW, "- bytes=4- -"), ("/one?signed=2", OLD, "- bytes=4-")]
    {
        let files = Server::new(|request| match (request.number, &request.path[..4]) {
            (0, _) => file(request, TAG, OLD).short(6, Then::Hang),
            (_, "/one") => file(request, TAG, OLD),
            _ => file(request, TAG, NEW),
        });
        let address = files.address;
        let front = Server::new(move |request| {
            let path = if request.number == 0 { "/one?signed=1" } else { later };
            reply(&format!("302 Found\nLocation: http://{address}{path}"), "")
        });
        let folder = Folder::new();
        let mut child = folder.start(&front.url("f"), "f", 4);
        child.kill().and_then(|()| child.wait()).unwrap();
        folder.download(&format!("-c {}", front.url("f"))).exits(0);
        assert_eq!((folder.holds("f", content).names().len(), &*files.seen("range")), (1, ranges));
    }
}

/// Runs `-c` on `part` and a record of format 2, written out here as released programs write it. It must always open.
fn continue_stored(
    part: &[u8],
    length: &str,
    script: fn(&Request) -> Reply,
) -> (Folder, Outcome, String) {
    let hash = "6cee4f03515a8d92cdc13a4f3874832326119ce88c704f281d796fb4d05ef13b";
    let record = format!(
        "turnwise-resume 2\nurl-sha256 {hash}\nvalidator {TAG}\nlength {length}\nsource-sha256 {hash}\n"
    );
    let (folder, proxy) = (Folder::new(), Server::new(script));
    fs::write(folder.path("f.turnwise-part"), part).unwrap();
    fs::write(folder.path("f.turnwise-resume"), record).unwrap();
    let outcome = run(folder.command("-c http://127.0.0.1:1/f").env("http_proxy", proxy.url("")));
    (folder, outcome, proxy.seen("range"))
}

#[test]
fn a_range_with_no_length_goes_on_and_a_whole_partial_file_is_done() {
    let open_ended = |request: &Request| match request.header("range") {
        Some("bytes=4-") => {
            reply("206 Partial\nETag: \"one\"\nContent-Range: bytes 4-9/*", "456789")
        }
        _ => reply("416 Range Not Satisfiable", ""),
    };
    let says_length =
        |_: &Request| reply("416 Range Not Satisfiable\nContent-Range: bytes */10", "");
    for (part, length, script, ranges) in [
        (&OLD[..4], "10", open_ended as fn(&Request) -> Reply, "bytes=4-"),
        (&OLD[..4], "unknown", open_ended, "bytes=4- bytes=10-"),
        (OLD, "10", open_ended, "bytes=10-"),
        (OLD, "unknown", says_length, "bytes=10-"),
    ] {
        let (folder, outcome, seen) = continue_stored(part, length, script);
        outcome.exits(0);
        assert_eq!((folder.holds("f", OLD).names().len(), &*seen), (1, ranges));
    }
}

#[test]
fn a_success_that_is_not_the_file_keeps_the_partial_file() {
    let scripts: [fn(&Request) -> Reply; 2] =
        [|_| reply("202 Accepted", "later"), |_| raw("204 No Content", "")];
    for script in scripts {
        let (folder, outcome, _) = continue_stored(b"0123", "10", script);
        outcome.exits(1).says("HTTP 20");
        assert_eq!(
            folder.holds("f.turnwise-part", "0123").names(),
            ["f.turnwise-part", "f.turnwise-resume"]
        );
    }
}

#[test]
fn progress_resets_the_count_of_tries() {
    let server = Server::new(|request| {
        file(request, TAG, OLD).short(7usize.saturating_sub(3 * request.number), Then::Close)
    });
    let folder = Folder::new();
    folder.download(&format!("--retry 1 {}", server.url("f"))).exits(0);
    folder.holds("f", OLD);
    assert_eq!(server.seen("range"), "- bytes=3- bytes=6- bytes=9-");

    let stuck = Server::new(|request| file(request, TAG, OLD).short(7, Then::Close));
    folder.download(&format!("--retry 1 {}", stuck.url("g"))).exits(1).says("2 tries");
}

#[test]
fn a_part_that_is_sent_as_200_is_never_taken_for_the_file() {
    let parts: [(Answer, &str); 6] = [
        (|| raw("200 OK\nETag: \"one\"", "456789").then(Then::Close), "- bytes=4- -"),
        (|| reply("200 OK\nETag: \"one\"\nContent-Range: bytes 4-9/10", "456789"), "- bytes=4-"),
        (|| reply("200 OK\nContent-Range: bytes 5-9/10", "56789"), "- bytes=4- -"),
        (|| reply("200 OK\nETag: \"one\"", "456789"), "- bytes=4- -"),
        (|| reply("200 OK", "456789"), "- bytes=4- -"),
        (|| reply("200 OK\nContent-Range: bytes 0-9/10", OLD), "- bytes=4-"),
    ];
    for (part, ranges) in parts {
        let later = move |request: &Request| {
            request.header("range").map_or(reply("200 OK", OLD), |_| part())
        };
        let (folder, server) = rerun("-c", later);
        folder.holds("f", OLD);
        assert_eq!(server.seen("range"), ranges);
    }
    let (folder, server) =
        (Folder::new(), Server::new(|_| reply("200 OK\nContent-Range: bytes 0-4/10", "01234")));
    folder.download(&server.url("f")).exits(1).says("not asked for");
    assert!(folder.names().is_empty());
}

#[test]
fn a_retry_that_starts_over_is_held_to_the_length_that_is_known() {
    let cases: [(&str, Answer); 6] = [
        ("ETag: \"one\"", || raw("200 OK\nETag: \"one\"", "012").then(Then::Close)),
        ("ETag: \"one\"", || raw("200 OK\nETag: \"one\"", "0123456789ab").then(Then::Close)),
        ("ETag: \"one\"", || {
            raw("200 OK\nETag: \"one\"\nTransfer-Encoding: chunked", "3\r\n012\r\n0\r\n\r\n")
        }),
        ("ETag: \"one\"", || reply("200 OK\nETag: \"one\"", "012")),
        ("X-No: validator", || raw("200 OK", "012").then(Then::Close)),
        ("X-No: validator", || raw("204 No Content", "")),
    ];
    for (header, later) in cases {
        let server = Server::new(move |request| match request.number {
            0 => reply(&format!("200 OK\n{header}"), OLD)
                .short(if header.starts_with('X') { 10 } else { 5 }, Then::Close),
            _ => later(),
        });
        let folder = Folder::new();
        folder.download(&format!("--retry 1 {}", server.url("f"))).exits(1);
        assert!(!folder.path("f").exists() && server.requests().len() > 1);
    }
}

#[test]
fn the_length_holds_in_later_runs_too_but_not_for_another_version() {
    let stops_early = |_: &Request| raw("200 OK\nETag: \"one\"", "012").then(Then::Close);
    let (folder, outcome, _) = continue_stored(b"01234", "10", stops_early);
    outcome.exits(1).says("3 of 10 bytes");
    assert!(fs::read_to_string(folder.path("f.turnwise-resume")).unwrap().contains("length 10\n"));
    rerun("-c", |_| raw("200 OK\nETag: \"two\"", "abc").then(Then::Close)).0.holds("f", "abc");
}

#[test]
fn bytes_that_overrun_their_range_are_not_left_for_a_later_run() {
    let overruns = |request: &Request| match request.header("range") {
        Some(_) => raw("206 Partial\nETag: \"one\"\nContent-Range: bytes 4-5/10", "wrong")
            .then(Then::Close),
        None => reply("404 Not Found", ""),
    };
    let (folder, outcome, _) = continue_stored(b"0123", "10", overruns);
    outcome.exits(1);
    assert!(!folder.path("f.turnwise-resume").exists());
}

#[test]
fn a_part_that_is_sent_as_200_is_not_taken_for_a_file_of_unknown_length() {
    let sends_the_rest = |request: &Request| match request.header("range") {
        Some(_) => reply("200 OK\nETag: \"one\"", "456789"),
        None => reply("200 OK\nETag: \"one\"", OLD),
    };
    let (folder, outcome, _) = continue_stored(b"0123", "unknown", sends_the_rest);
    outcome.exits(0);
    folder.holds("f", OLD);
}

#[test]
fn bytes_of_two_codings_are_never_joined() {
    let gzip = "\nContent-Encoding: gzip";
    for (first, later, content) in [(gzip, "", NEW), ("", gzip, NEW), (gzip, gzip, OLD)] {
        let server = Server::new(move |request| match (request.number, request.header("range")) {
            (0, _) => reply(&format!("200 OK\nETag: {TAG}{first}"), OLD).short(6, Then::Hang),
            (_, Some(_)) => part(&format!("{TAG}{later}"), content, 4, 10),
            (_, None) => reply(&format!("200 OK\nETag: {TAG}{later}"), NEW),
        });
        let folder = Folder::new();
        let mut child = folder.start(&server.url("f"), "f", 4);
        child.kill().and_then(|()| child.wait()).unwrap();
        folder.download(&format!("-c {}", server.url("f"))).exits(0);
        folder.holds("f", content);
    }
}

#[test]
fn with_only_a_date_to_go_by_a_redirect_to_a_new_query_starts_over() {
    const DATE: &str = "Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT";
    for (id, content) in [(1, OLD), (2, NEW)] {
        let server = Server::new(move |request| match (request.number, request.header("range")) {
            (0, _) => reply("302 Found\nLocation: /get?id=1", ""),
            (1, _) => reply(&format!("200 OK\n{DATE}"), OLD).short(6, Then::Hang),
            _ if request.path == "/f" => reply(&format!("302 Found\nLocation: /get?id={id}"), ""),
            (_, Some(_)) => reply("206 Partial\nContent-Range: bytes 4-9/10", &content[4..]),
            (_, None) => reply(&format!("200 OK\n{DATE}"), NEW),
        });
        let folder = Folder::new();
        let mut child = folder.start(&server.url("f"), "f", 4);
        child.kill().and_then(|()| child.wait()).unwrap();
        folder.download(&format!("-c {}", server.url("f"))).exits(0);
        folder.holds("f", content);
    }
}
