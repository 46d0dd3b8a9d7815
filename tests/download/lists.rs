use std::io::Write;
use std::process::Stdio;

use crate::server::*;
use crate::support::*;

#[test]
fn a_list_as_people_save_it_gives_the_same_files_as_a_clean_one() {
    let server = Server::of_paths();
    let (address, port) = (server.address, server.address.port());
    let clean = format!("http://{address}/a%20b\nhttp://{address}/caf%C3%A9\nhttp://{address}/c\n");
    let messy = format!(
        "# files\n\n \tHTTP://{address}/a b \u{a0}\n{address}/café # accent\n\u{feff}localhost:{port}/c#top"
    );
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(unit))
    };
    for list in [
        clean.into_bytes(),
        messy.clone().into_bytes(),
        format!("\u{feff}{}", messy.replace('\n', "\r\n")).into_bytes(),
        messy.replace('\n', "\r").into_bytes(),
        utf16(&messy.replace('\n', "\r\n"), u16::to_le_bytes),
        utf16(&messy, u16::to_be_bytes),
    ] {
        let folder = Folder::new();
        folder.download_list("", list).exits(0);
        folder.holds("a b", "/a%20b").holds("café", "/caf%C3%A9").holds("c", "/c");
        assert_eq!(folder.names().len(), 3);
    }
}

#[test]
fn a_bad_line_is_reported_by_its_number_and_the_rest_go_on() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let url = server.url("");
    let text = format!(
        "\nftp://127.0.0.1/x\r\nnot a url\n{url}\x1b[2J\n/etc/x\n{url}{}\n{url}ok\n{url}caf",
        "x".repeat(20_000)
    );
    let outcome = folder.download_list("", [text.as_bytes(), b"\xe9"].concat()).exits(1);
    let outcome =
        outcome.says("line 2: ftp").says("line 3: not a url").says("line 5").says("line 6");
    let outcome = outcome
        .says("\\u{1b}[2J: holds a control character")
        .says("not valid UTF-8")
        .says("6 failed");
    assert!(!outcome.text.contains('\x1b') && outcome.text.len() < 3000);
    assert_eq!(folder.names(), ["ok"]);
}

#[test]
fn a_list_comes_from_standard_input_too() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let mut child =
        folder.command(&format!("-i - {}", server.url("a"))).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(server.url("b").as_bytes()).unwrap();
    finish(child).exits(0);
    assert_eq!(folder.names(), ["a", "b"]);
}

#[test]
fn a_list_past_the_limits_is_refused_before_any_request() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    folder
        .download_list("", format!("{}\n", server.url("")).repeat(1_000_001))
        .exits(2)
        .says("1000000 URLs");
    #[cfg(unix)]
    run(folder.command("-i -").stdin(std::fs::File::open("/dev/zero").unwrap()))
        .exits(2)
        .says("128 MiB");
    assert!(server.requests().is_empty());
}

#[test]
fn quotes_and_brackets_are_dropped_but_two_urls_or_an_odd_host_make_a_bad_line() {
    let (folder, server) = (Folder::new(), Server::of_paths());
    let url = server.url("");
    let list = format!("\"{url}a\"\n<{url}b>\n{url}c {url}d\n\"{url}e\n");
    let outcome = folder.download_list("", list).exits(1).says("2 failed");
    outcome.says("line 3").says("more than one URL").says("line 4");
    assert_eq!(folder.holds("a", "/a").names(), ["a", "b"]);
}

#[cfg(unix)] // It sends SIGINT.
#[test]
fn ctrl_c_while_a_long_list_is_parsed_stops_the_parsing() {
    let folder = Folder::new();
    let mut child = folder.command("-i -").stdin(Stdio::piped()).spawn().unwrap();
    let list = format!("bad line\n{}", "http://127.0.0.1:1/f\n".repeat(999_999));
    child.stdin.take().unwrap().write_all(list.as_bytes()).unwrap();
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    // A bad line is reported only once all have been parsed.
    assert_eq!(finish(child).exits(130).text, "");
}
