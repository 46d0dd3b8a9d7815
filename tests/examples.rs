//! The examples, run as a user would. The downloader has tests of its own.

#![cfg(unix)] // They are started by a shell, and stopped by signals.

#[path = "common/examples.rs"]
mod examples;
#[path = "common/terminal.rs"]
mod terminal;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};
use tungstenite::WebSocket;

fn output_of(name: &str) -> (Option<i32>, String) {
    let output = Command::new(examples::program(name)).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn start(name: &str, descriptors: u64, arguments: &[&str]) -> Server {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -n {descriptors}; exec \"$@\""), "sh"]);
        shell.arg(examples::program(name)).arg("127.0.0.1:0").args(arguments);
        let mut child = shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Server { child, address: line.strip_prefix("listening on ").unwrap().into() }
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        stream
    }

    fn join_chat(&self) -> WebSocket<TcpStream> {
        tungstenite::client(format!("ws://{}/", self.address), self.connect()).unwrap().0
    }

    /// A figure from the process's status. Sizes are in KiB. `None` where there is no /proc.
    fn status(&self, field: &str) -> Option<u64> {
        let text = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        text.split_once(field)?.1.split_whitespace().next()?.parse().ok()
    }

    /// Sorted, and cut to the 15 bytes that Linux keeps.
    fn thread_names(&self) -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let names = threads.map(|it| std::fs::read_to_string(it.unwrap().path().join("comm")));
        let mut names = Vec::from_iter(names.map(|name| name.unwrap().trim_end().to_owned()));
        names.sort();
        names
    }

    fn interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn assert_echoes(mut stream: &TcpStream, text: &str) {
    let mut reply = vec![0; text.len()];
    stream.write_all(text.as_bytes()).and_then(|()| stream.read_exact(&mut reply)).unwrap();
    assert_eq!(reply, text.as_bytes());
}

#[test]
fn the_small_examples_tell_their_stories() {
    for (name, code, part, times) in [
        ("dispatcher", 0, "Ok(5000)", 9),
        ("pipeline", 0, "time is up\ncollected", 1),
        ("process_pool", 0, "says process", 10),
        ("deadlock", 1, "waits for a mutex at examples/deadlock.rs", 2),
    ] {
        let (status, text) = output_of(name);
        assert_eq!((status, text.matches(part).count()), (Some(code), times), "{text}");
    }
}

#[test]
fn the_manual_shows_what_the_deadlock_example_prints() {
    let block = format!("```text\n{}\n```", output_of("deadlock").1.trim_end());
    assert!(include_str!("../docs/debugging.md").contains(&block), "{block}");
}

/// Returns the new limit, which all the tests share.
fn raise_descriptor_limit() -> u64 {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = Some(limit.maximum.unwrap_or(u64::MAX).min(10_600));
    setrlimit(Resource::Nofile, limit).unwrap();
    limit.current.unwrap()
}

#[test]
fn echo_holds_ten_thousand_connections_on_one_thread() {
    let count = raise_descriptor_limit() - 600;
    let server = Server::start("echo", count + 100, &["600"]);
    let status = |field| server.status(field);
    let memory = || Some(status("VmRSS:")? + status("VmPTE:")?);
    let before = memory();
    let streams = Vec::from_iter((0..count).map(|_| server.connect()));
    for round in 0..2 {
        for (number, stream) in streams.iter().enumerate() {
            assert_echoes(stream, &format!("round {round} on connection {number}"));
        }
    }
    if let Some((before, after)) = before.zip(memory()) {
        println!("{count} connections, {} bytes each", (after - before) * 1024 / count);
        assert_eq!(server.thread_names(), ["echo", "turnwise-watchd"]);
        assert!(after - before < 16 * count);
    }
}

#[test]
fn echo_closes_an_idle_connection() {
    let server = Server::start("echo", 256, &["0.05"]);
    assert_eq!(server.connect().read(&mut [0]).unwrap(), 0);
}

#[test]
fn echo_survives_the_descriptor_limit_without_spinning() {
    let (mut server, start) = (Server::start("echo", 32, &[]), std::time::Instant::now());
    let mut streams = Vec::from_iter((0..40).map(|_| server.connect()));
    let mut errors = BufReader::new(server.child.stderr.take().unwrap()).lines();
    assert!(errors.next().unwrap().unwrap().contains("Too many open files"));
    assert_echoes(&streams[0], "served meanwhile");
    streams.drain(..39);
    assert_echoes(&streams[0], "served in the end");
    drop(server);
    // It pauses for a tenth of a second after each failure.
    assert!(errors.count() as u128 <= start.elapsed().as_millis() / 100);
}

#[test]
fn echo_finishes_its_connections_after_ctrl_c() {
    let mut server = Server::start("echo", 256, &[]);
    let stream = server.connect();
    assert_echoes(&stream, "before");
    server.interrupt();
    let mut lines = BufReader::new(server.child.stdout.as_mut().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "stopping");
    assert_echoes(&stream, "after");
    drop(stream);
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn echo_exits_well_on_a_second_ctrl_c() {
    let mut server = Server::start("echo", 256, &[]);
    let stream = server.connect();
    assert_echoes(&stream, "before");
    server.interrupt();
    BufReader::new(server.child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    server.interrupt();
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn http_server_lets_a_client_read_an_answer_that_comes_before_the_end_of_its_request() {
    let server = Server::start("http_server", 256, &[]);
    for (head, status) in [
        ("POST / HTTP/1.1\r\nContent-Length: 10485760\r\n\r\n", "501"),
        ("GET / HTTP/1.1\r\nLong: ", "431"),
        ("nonsense\r\n", "400"),
    ] {
        let mut stream = server.connect();
        stream.write_all(&[head.as_bytes(), &vec![b'x'; 10 << 20]].concat()).unwrap();
        assert_eq!(io::read_to_string(stream).unwrap()[9..12], *status);
    }
}

#[test]
fn http_server_answers_once_more_after_ctrl_c() {
    let mut server = Server::start("http_server", 256, &[]);
    let mut stream = server.connect();
    stream.write_all(b"GET / HT").unwrap();
    server.interrupt();
    while TcpStream::connect(&server.address).is_ok() {}
    stream.write_all(b"TP/1.1\r\n\r\n").unwrap();
    assert!(io::read_to_string(stream).unwrap().ends_with("close\r\n\r\nHello from turnwise\n"));
    assert!(server.child.wait().unwrap().success());
}

#[test]
fn http_server_keeps_connections_alive_and_enforces_its_limit() {
    let server = Server::start("http_server", 256, &[]);
    let statuses = |requests: &str| {
        let mut stream = server.connect();
        stream.write_all(requests.as_bytes()).unwrap();
        let replies = io::read_to_string(stream).unwrap();
        Vec::from_iter(replies.split("HTTP/1.1 ").skip(1).map(|reply| reply[..3].to_owned()))
            .join(" ")
    };
    let three =
        "GET / HTTP/1.1\r\n\r\nHEAD /x HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n";
    assert_eq!(statuses(three), "200 404 200");
    assert_eq!(
        statuses("GET / HTTP/1.1\r\nContent-Length: 18\r\n\r\nGET / HTTP/1.1\r\n\r\n"),
        "200"
    );
    assert_eq!(statuses("nonsense\r\n\r\n"), "400");
    assert_eq!(statuses(&format!("{:x<8192}", "GET / HTTP/1.1\r\nLong: ")), "431");
}

#[test]
fn chat_passes_each_message_to_everyone() {
    let server = Server::start("chat", 256, &[]);
    let mut members = [server.join_chat(), server.join_chat()];
    (0..100).for_each(|number| members[1].write(number.to_string().into()).unwrap());
    members[1].flush().unwrap();
    for member in &mut members {
        assert!((0..100).all(|number| member.read().unwrap() == number.to_string().into()));
    }
}

#[test]
fn chat_lets_all_hear_all_when_a_crowd_speaks_at_once() {
    raise_descriptor_limit();
    let server = Server::start("chat", 1024, &[]);
    let mut members = Vec::from_iter((0..300).map(|_| server.join_chat()));
    // The server stands still until all have spoken.
    let signal = |signal| kill_process(Pid::from_child(&server.child), signal).unwrap();
    signal(Signal::STOP);
    for (number, member) in members.iter_mut().enumerate() {
        ["a", "b"].iter().for_each(|word| member.send(format!("{word}{number}").into()).unwrap());
    }
    signal(Signal::CONT);
    let hear_all = |member: &mut WebSocket<_>| {
        Vec::from_iter((0..600).map(|_| member.read().unwrap().to_string()))
    };
    let heard = Vec::from_iter(members.iter_mut().map(hear_all));
    assert_eq!(std::collections::BTreeSet::from_iter(&heard[0]).len(), 600);
    assert!(heard.iter().all(|words| *words == heard[0]));
}

#[test]
fn chat_keeps_its_memory_bounded() {
    let server = Server::start("chat", 256, &[]);
    let visit = |count| (0..count).for_each(|_| drop(server.join_chat()));
    let memory = || server.status("VmRSS:").unwrap_or(0);
    visit(200);
    let before = memory();
    visit(3000);

    // It must stop reading from a client that reads none of its pongs.
    let mut pinger = server.join_chat();
    pinger.get_ref().set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let ping = [&[0x89, 0x80 | 125][..], &[0; 4 + 125]].concat().repeat(1000);
    assert!((0..1000).any(|_| pinger.get_mut().write_all(&ping).is_err()));
    assert!(memory() < before + 1024, "from {before} to {} KiB", memory());

    // That client hears nothing of this either, and holds nobody up.
    let (mut speaker, speech) = (server.join_chat(), "x".repeat(64 << 10));
    for _ in 0..1500 {
        speaker.send(speech.as_str().into()).unwrap();
        assert_eq!(speaker.read().unwrap().len(), speech.len());
    }
    assert!(memory() < before + (40 << 10), "from {before} to {} KiB", memory());
}

#[test]
fn proxy_keeps_to_its_limit_and_drops_an_idle_connection() {
    let echo = Server::start("echo", 1024, &[]);
    let proxy = Server::start("proxy", 1024, &[&echo.address, "1", "3"]);
    let (mut first, second) = (proxy.connect(), proxy.connect());
    // The only place is the first's, so by the time of this echo it has been dropped.
    assert_echoes(&second, "the second");
    first.set_nonblocking(true).unwrap();
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
}

#[test]
fn ureq_fetches_from_http_echo() {
    let server = Server::start("http_echo", 100, &[]);
    let urls = [70_000, 0, 3].map(|size| (size, format!("http://{}/{size}", server.address)));
    let output =
        Command::new(examples::program("ureq")).args(urls.iter().map(|it| &it.1)).output().unwrap();
    let expected = urls.map(|(size, url)| format!("{size} {url}\n")).concat();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
}

/// What `frames` has drawn once.
#[derive(Debug)]
struct Frame {
    tracks: Vec<String>,
    number: u64,
    speed: u64,
    played_ms: u64,
    downloaded_kib: u64,
}

impl Frame {
    fn read(lines: &mut impl Iterator<Item = String>) -> Frame {
        let mut tracks = Vec::from_iter(lines.take(7));
        let figures = tracks[5].split([' ', ',']).filter_map(|word| word.parse().ok());
        let [number, speed, played_ms, downloaded_kib, _] = Vec::from_iter(figures)[..] else {
            panic!("{tracks:?}")
        };
        tracks.truncate(5);
        tracks[0] = tracks[0].replace("\x1b[7A", "");
        Frame { tracks, number, speed, played_ms, downloaded_kib }
    }
}

#[test]
fn frames_pauses_and_runs_fast_while_its_download_goes_on() {
    let (mut master, terminal) = terminal::open();
    let mut command = Command::new(examples::program("frames"));
    let mut game = command.stdin(terminal.try_clone().unwrap()).stdout(terminal).spawn().unwrap();
    drop(command);
    let mut lines = BufReader::new(master.try_clone().unwrap()).lines().map_while(Result::ok);
    let mut until = |is_wanted: &dyn Fn(&Frame) -> bool| {
        let is_one_on_bridge =
            |it: &Frame| it.tracks.iter().filter(|track| track[25..35].contains('>')).count() <= 1;
        let frames = (0..6000).map(|_| Frame::read(&mut lines));
        frames.inspect(|it| assert!(is_one_on_bridge(it), "{it:?}")).find(is_wanted).unwrap()
    };
    assert_eq!(until(&|it| it.number == 30).played_ms, 499);

    master.write_all(b" ").unwrap();
    let paused = until(&|it| it.speed == 0);
    let later = until(&|it| {
        it.number > paused.number + 10 && it.downloaded_kib > paused.downloaded_kib + 50
    });
    assert_eq!((later.played_ms, &later.tracks), (paused.played_ms, &paused.tracks));

    master.write_all(b"f").unwrap();
    let fast = until(&|it| it.speed == 8);
    let later = until(&|it| it.number == fast.number + 60);
    assert!((later.played_ms - fast.played_ms).abs_diff(8000) <= 1 && later.tracks != fast.tracks);
    assert!(later.downloaded_kib > fast.downloaded_kib);

    master.write_all(b"q").unwrap();
    lines.for_each(drop);
    assert!(game.wait().unwrap().success());
}
