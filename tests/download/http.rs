use std::time::{Duration, SystemTime};

use crate::server::*;
use crate::support::*;

#[test]
fn each_kind_of_body_is_saved_exactly_as_served() {
    let (folder, content) = (Folder::new(), noise(1, 700_000));
    let served = content.clone();
    let server = Server::new(move |request| match &*request.path {
        "/sized" => reply("200 OK", &served),
        "/packed.tar.gz" => reply("200 OK\nContent-Encoding: gzip", &served),
        "/closed" => raw("200 OK", &served).then(Then::Close),
        "/empty" => reply("200 OK", ""),
        _ => {
            let chunk = |bytes: &[u8]| {
                [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
            };
            let chunks = served.chunks(9999).chain([&[][..]]).flat_map(chunk);
            raw("200 OK\nTransfer-Encoding: chunked", Vec::from_iter(chunks))
        }
    });
    let names = ["chunked", "closed", "empty", "packed.tar.gz", "sized"];
    folder.download(&names.map(|name| server.url(name)).join(" ")).exits(0);
    assert_eq!(folder.names(), names);
    for name in names {
        folder.holds(name, if name == "empty" { &[][..] } else { &content });
    }
}

#[test]
fn no_error_page_or_truncated_body_gets_the_final_name_and_the_rest_go_on() {
    let server = Server::new(|request| match &*request.path {
        "/missing" => reply("404 Not Found", "no such page"),
        "/short" => reply("200 OK", "abcdef").short(2, Then::Close),
        "/chunked" => raw("200 OK\nTransfer-Encoding: chunked", "3\r\nabc\r\n").then(Then::Close),
        "/reset" => raw("200 OK", "abc").then(Then::Reset),
        "/unasked" => part("\"v\"", b"abcdef", 0, 3),
        "/nowhere" => reply("302 Found", "no location"),
        "/garbage" => Reply { bytes: b"\x1b[31mnot http\r\n\r\n".into(), then: Then::Close },
        _ => reply("200 OK", "fine"),
    });
    let (folder, mut bad) =
        (Folder::new(), vec!["missing", "short", "chunked", "unasked", "nowhere", "garbage"]);
    // Under Wine 8, a read gives 0 for a connection that was reset, with std too.
    bad.extend(cfg!(unix).then_some("reset"));
    let urls = Vec::from_iter(bad.iter().map(|name| server.url(name))).join(" ");
    let outcome = folder.download(&format!("--retry 0 {urls} {}", server.url("good"))).exits(1);
    let outcome = outcome
        .says(&format!("{} failed", bad.len()))
        .says("missing: HTTP 404 Not Found")
        .says("before the response was whole");
    assert!(!outcome.text.contains('\x1b') && bad.iter().all(|name| !folder.path(name).exists()));
    folder.holds("good", "fine");
}

#[test]
fn ten_redirects_are_followed_on_one_connection_and_no_more() {
    let server = Server::new(|request| match request.path[1..].parse::<u32>().unwrap() {
        0 => reply("200 OK", "arrived"),
        left => reply(
            &format!(
                "{} Moved\nLocation: {}",
                [301, 302, 303, 307, 308][left as usize % 5],
                left - 1
            ),
            "moved",
        ),
    });
    let folder = Folder::new();
    folder
        .download(&format!("-j 1 {} {}", server.url("10"), server.url("11")))
        .exits(1)
        .says("more than 10 redirects");
    assert_eq!(folder.holds("10", "arrived").names(), ["10"]);
    assert!(server.requests().iter().all(|request| request.connection == 0));
    let server = Server::new(|_| reply("302 Found\nLocation: file:///etc/passwd", ""));
    folder.download(&server.url("x")).exits(1).says("`file` is not supported");
}

#[test]
fn credentials_stay_with_their_origin_and_off_the_screen() {
    let other = Server::new(|_| reply("404 Not Found", ""));
    let away = other.url("end");
    let first = Server::new(move |request| match request.number {
        0 => reply(
            &format!("302 Found\nLocation: http://{}/next", request.header("host").unwrap()),
            "",
        ),
        _ => reply(&format!("302 Found\nLocation: {away}"), ""),
    });
    let flags = format!(
        "-H Cookie:c -H X-Api-Key:k -H User-Agent:u http://me:s%40cret@{}/f",
        first.address
    );
    assert!(!Folder::new().download(&flags).exits(1).text.contains("cret"));
    let seen = |server: &Server| {
        ["authorization", "cookie", "x-api-key", "user-agent"].map(|name| server.seen(name))
    };
    assert_eq!(seen(&first), ["Basic bWU6c0BjcmV0 Basic bWU6c0BjcmV0", "c c", "k k", "u u"]);
    assert_eq!(seen(&other), ["-", "-", "-", "u"]);
}

#[test]
fn only_faults_that_may_pass_are_retried_three_times_with_growing_pauses() {
    let failing = |status: &'static str| Server::new(move |_| reply(status, ""));
    let (busy, gone) = (failing("503 Service Unavailable"), failing("410 Gone"));
    Folder::new()
        .download(&format!("{} {}", busy.url("a"), gone.url("b")))
        .exits(1)
        .says("HTTP 503 Service Unavailable (4 tries)");
    let pauses =
        Vec::from_iter(busy.requests().windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs()));
    assert!(
        pauses.len() == 3 && pauses.iter().zip([1, 2, 4]).all(|(&pause, least)| pause >= least)
    );
    assert_eq!(gone.requests().len(), 1);
}

#[test]
fn retry_after_is_honoured_as_seconds_or_a_date_within_reason() {
    let asking = |wait: fn() -> String| {
        Server::new(move |request| match request.number {
            0 => reply(&format!("429 Too Many Requests\nRetry-After: {}", wait()), ""),
            _ => reply("200 OK", ""),
        })
    };
    let date = || httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3));
    let servers = [asking(|| "2".into()), asking(date), asking(|| "86400".into())];
    let urls = servers.each_ref().map(|server| server.url("f")).join(" ");
    Folder::new().download(&urls).exits(1).says("2 of 3").says("asks for a wait of 86400s");
    for requests in servers[..2].iter().map(Server::requests) {
        assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
    }
}

#[test]
fn each_timeout_names_itself() {
    let (folder, silent) = (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let server = Server::new(|_| reply("200 OK", "abc").short(1, Then::Hang));
    folder
        .download(&format!("--retry 0 --stall-timeout 0.1 {}", server.url("f")))
        .exits(1)
        .says("stalled for 100ms");
    folder
        .download(&format!("--max-time 0.1 {}", server.url("f")))
        .exits(1)
        .says("not finished in 100ms");
    std::fs::write(folder.path("ca"), crate::certificates::server().1.pem()).unwrap();
    let flags = format!(
        "--retry 0 --cacert ca --connect-timeout 0.1 https://{}/f",
        silent.local_addr().unwrap()
    );
    folder.download(&flags).exits(1).says("no connection in 100ms");
}

#[test]
fn a_connection_that_the_server_has_closed_is_not_used_again() {
    let server = Server::new(|request| match request.number {
        0 => reply("503 Service Unavailable", "").then(Then::Close),
        _ => reply("200 OK", "x"),
    });
    Folder::new().download(&format!("--retry 1 {}", server.url("f"))).exits(0);
}

#[test]
fn running_out_of_time_names_the_last_fault() {
    let server = Server::new(|_| reply("503 Service Unavailable\nRetry-After: 200", ""));
    let outcome = Folder::new().download(&format!("--max-time 3 {}", server.url("f")));
    outcome.exits(1).says("not finished in 3s, after HTTP 503");
}

#[test]
fn a_url_goes_out_as_the_user_or_the_server_gave_it() {
    const PATH: &str = "/a{b}|%7e/f?name=it's.pdf&sig=a%2bb`";
    let server = Server::new(|request| match &*request.path {
        "/moved" => reply(&format!("302 Found\nLocation: {PATH}"), ""),
        path => reply("200 OK", path),
    });
    let folder = Folder::new();
    folder.download(&format!("{} {}", server.url(&PATH[1..]), server.url("moved"))).exits(0);
    folder.holds("f", PATH).holds("moved", PATH);
}

#[test]
fn odd_headers_cost_nothing_but_a_success_without_the_file_or_with_framing_fails() {
    let server = Server::new(|request| match &*request.path {
        "/notice" => reply("200 OK\nScript Notice: oops", "fine"),
        "/long" => {
            reply(&format!("200 OK{}", format!("\nX-Pad: {}", "x".repeat(200)).repeat(200)), "fine")
        }
        "/extension" => raw(
            "200 OK\nTransfer-Encoding: chunked",
            format!("4;{}\r\nfine\r\n0\r\n\r\n", "e".repeat(3000)),
        ),
        "/accepted" => reply("202 Accepted", "later"),
        "/coded" => raw(
            "200 OK\nTransfer-Encoding: chunked\nTransfer-Encoding: identity",
            "4\r\nfine\r\n0\r\n\r\n",
        )
        .then(Then::Close),
        _ => {
            let bytes =
                b"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nfine\r\n0\r\n\r\n"
                    .into();
            Reply { bytes, then: Then::Close }
        }
    });
    let (folder, names) =
        (Folder::new(), ["extension", "long", "notice", "accepted", "coded", "old"]);
    folder
        .download(&names.map(|name| server.url(name)).join(" "))
        .exits(1)
        .says("3 failed")
        .says("HTTP 202");
    assert_eq!(
        folder.holds("notice", "fine").holds("long", "fine").holds("extension", "fine").names(),
        names[..3]
    );
}

#[test]
fn a_cookie_lasts_for_one_chain_of_redirects() {
    let server = Server::new(|request| match request.header("cookie") {
        None => reply(
            &format!("302 Found\nSet-Cookie: seen={}; Path=/\nLocation: {0}", request.path),
            "",
        ),
        Some(cookie) => reply("200 OK", cookie),
    });
    let folder = Folder::new();
    folder.download(&format!("-j 1 {} {}", server.url("a"), server.url("b"))).exits(0);
    folder.holds("a", "seen=/a").holds("b", "seen=/b");
}

#[test]
fn a_connection_that_dies_or_is_soiled_while_idle_costs_no_try() {
    let server = Server::new(|request| match request.number {
        1 => Reply { bytes: Vec::new(), then: Then::Close },
        3 => Reply {
            bytes: [b"late surplus\r\n", &*reply("200 OK", "x").bytes].concat(),
            then: Then::Continue,
        },
        _ => reply("200 OK", &request.path),
    });
    let (folder, urls) = (Folder::new(), ["a", "b", "c"].map(|name| server.url(name)).join(" "));
    folder.download(&format!("-j 1 --retry 0 {urls}")).exits(0);
    folder.holds("b", "/b").holds("c", "/c");
}

#[test]
fn a_backslash_ends_the_host_for_the_request_as_it_does_for_the_name() {
    let (first, second) = (Server::of_paths(), Server::of_paths());
    Folder::new().download(&format!("http://{}\\@{}/f", first.address, second.address)).exits(0);
    assert_eq!((first.requests().len(), second.requests().len()), (1, 0));
}

#[cfg(target_os = "linux")]
#[test]
fn few_connections_are_kept_to_hosts_that_no_later_url_names() {
    let (folder, servers) = (Folder::new(), Vec::from_iter((0..40).map(|_| Server::of_paths())));
    let slow = Server::new(|_| reply("200 OK", "abc").short(1, Then::Hang));
    let urls = Vec::from_iter(servers.iter().zip(0..).map(|(it, name)| it.url(&name.to_string())));
    let mut child =
        folder.start(&format!("-j 41 {} {}", urls.join(" "), slow.url("slow")), "slow", 2);
    let sockets = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
        let targets = open.filter_map(|it| std::fs::read_link(it.path()).ok());
        targets.filter(|it| it.to_string_lossy().starts_with("socket:")).count()
    };
    // Besides the eight that are kept: the slow download's, and a pair for signals.
    let has_settled = (0..2000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        (0..40).all(|name| folder.path(&name.to_string()).exists()) && sockets() <= 8 + 3
    });
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(has_settled);
}
