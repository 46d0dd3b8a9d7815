//! A server that logs spans through the stock subscriber answers a million requests from loopback. Every
//! line must be under its own request, and memory must stay flat.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

use tracing::{info, info_span, instrument};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{scope, yield_now};

const CONNECTIONS: u64 = 200;
const REQUESTS: u64 = 1_000_000;

static RIGHT_LINES: AtomicU64 = AtomicU64::new(0);
static WRONG_LINES: AtomicU64 = AtomicU64::new(0);

/// Takes the place of the log file. Each event's message is the spans that it should be under.
struct Checker;

impl Write for Checker {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let is_right = text.trim().split_once(": ").is_some_and(|(spans, said)| spans == said);
        if is_right {
            RIGHT_LINES.fetch_add(1, Relaxed);
        } else if WRONG_LINES.fetch_add(1, Relaxed) == 0 {
            eprintln!("the first wrong line: {text}");
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[instrument(skip(stream))]
fn connection(port: u16, mut stream: TcpStream) -> io::Result<()> {
    let mut id = [0; 8];
    while stream.read_exact(&mut id).is_ok() {
        request(&stream, port, u64::from_le_bytes(id))?;
    }
    Ok(())
}

#[instrument(skip(stream, port))]
fn request(mut stream: &TcpStream, port: u16, id: u64) -> io::Result<()> {
    let guard = info_span!("query").entered();
    yield_now()?;
    info!("service:connection{{port={port}}}:request{{id={id}}}:query");
    drop(guard);
    stream.write_all(&id.to_le_bytes())?;
    info!("service:connection{{port={port}}}:request{{id={id}}}");
    Ok(())
}

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Makes the requests, and returns the process's memory after each tenth of them.
fn ask(address: SocketAddr) -> io::Result<Vec<u64>> {
    let connect = |_| TcpStream::connect(address);
    let mut streams = (0..CONNECTIONS).map(connect).collect::<io::Result<Vec<_>>>()?;
    let mut memory = Vec::new();
    for first in (0..REQUESTS).step_by(CONNECTIONS as usize) {
        for (stream, id) in streams.iter_mut().zip(first..) {
            stream.write_all(&id.to_le_bytes())?;
        }
        for (stream, id) in streams.iter_mut().zip(first..) {
            let mut answer = [0; 8];
            stream.read_exact(&mut answer)?;
            assert_eq!(answer, id.to_le_bytes());
        }
        if (first + CONNECTIONS).is_multiple_of(REQUESTS / 10) {
            memory.push(resident_kib());
        }
    }
    Ok(memory)
}

fn main() -> io::Result<()> {
    let plain = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    plain.with_ansi(false).with_writer(|| Checker).init();
    let _service = info_span!("service").entered();

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let clients = thread::spawn(move || ask(address));
    turnwise::run(|| {
        scope(|scope| {
            (0..CONNECTIONS).try_for_each(|_| {
                let (stream, peer) = listener.accept()?;
                scope.spawn(move || connection(peer.port(), stream).unwrap());
                io::Result::Ok(())
            })
        })
    })?;

    let memory = clients.join().unwrap()?;
    let (right, wrong) = (RIGHT_LINES.load(Relaxed), WRONG_LINES.load(Relaxed));
    println!("{REQUESTS} requests: {right} lines under their own spans, {wrong} not");
    println!("resident KiB after each tenth: {memory:?}");
    assert_eq!((right, wrong), (2 * REQUESTS, 0));
    // One leaked byte for each request would be more than this.
    assert!(memory.iter().all(|&kib| kib < memory[0] + 512));
    Ok(())
}
