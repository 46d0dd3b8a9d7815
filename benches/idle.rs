//! Spinning against polling, on throttled downloads and on the time that one wake-up takes. With the feature
//! `io-uring`, the ring is a third way.

#[path = "../examples/download/throttled.rs"]
mod throttled;

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use throttled::{Throttle, thread_cpu};
use turnwise::inspect::{self, Stats};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{Builder, Idle, scope};

/// Two seconds for each file.
const THROTTLE: Throttle = Throttle { piece: 4096, pieces: 20, period: Duration::from_millis(100) };

/// The same blocking code serves every way: outside a task, the socket blocks its thread.
fn download(server: SocketAddr, number: u64) {
    let (mut stream, mut response) = (TcpStream::connect(server).unwrap(), Vec::new());
    stream.write_all(format!("GET /{number} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_end(&mut response).unwrap();
    assert!(response.ends_with(&THROTTLE.content(number)));
}

fn ways() -> Vec<(&'static str, Builder)> {
    let (spin, poll) = (Builder::new().idle(Idle::Spin), Builder::new().idle(Idle::Poll));
    #[cfg(feature = "io-uring")]
    {
        let ring = poll.clone().prefer_io_uring();
        if ring.clone().run(|| inspect::stats().io_uring).unwrap() {
            return vec![("spin", spin), ("poll", poll), ("ring", ring)];
        }
    }
    vec![("spin", spin), ("poll", poll)]
}

fn in_tasks(way: Builder, server: SocketAddr, count: u64) -> Stats {
    let all = || {
        scope(|scope| {
            (0..count).for_each(|number| drop(scope.spawn(move || download(server, number))))
        });
        inspect::stats()
    };
    way.run(all).unwrap()
}

/// Returns the CPU time of the threads.
fn in_threads(server: SocketAddr, count: u64) -> Duration {
    let start = |number| thread::spawn(move || (download(server, number), thread_cpu()).1);
    Vec::from_iter((0..count).map(start)).into_iter().map(|thread| thread.join().unwrap()).sum()
}

/// `way` returns the CPU time of other threads, and its scheduler's counters.
fn row(count: u64, name: &str, way: impl FnOnce() -> (Duration, Option<Stats>)) {
    let (start, cpu_before) = (Instant::now(), thread_cpu());
    let (elsewhere, stats) = way();
    let (wall, cpu) =
        (start.elapsed().as_secs_f64(), (thread_cpu() - cpu_before + elsewhere).as_secs_f64());
    let counts =
        stats.map_or(" | ".into(), |stats| format!("{} | {}", stats.resumes, stats.poller_waits));
    println!(
        "| {count} | {name} | {wall:.2} s | {:.1} ms | {:.2}% | {counts} |",
        1e3 * cpu,
        100.0 * cpu / wall
    );
}

/// From a thread's write until the task that waits for it runs, sorted.
fn wake_up_latencies(way: Builder) -> io::Result<Vec<Duration>> {
    const SAMPLES: usize = 2000;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (mut near, mut far) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
    far.set_nodelay(true)?;
    let epoch = Instant::now();
    thread::spawn(move || {
        (0..SAMPLES).try_for_each(|_| {
            thread::sleep(Duration::from_micros(500));
            far.write_all(&(epoch.elapsed().as_nanos() as u64).to_le_bytes())
        })
    });
    let sample = |_| {
        let mut sent = [0; 8];
        near.read_exact(&mut sent)?;
        Ok(epoch.elapsed() - Duration::from_nanos(u64::from_le_bytes(sent)))
    };
    let samples = way.run(|| (0..SAMPLES).map(sample).collect::<io::Result<Vec<_>>>());
    let mut samples = samples??;
    samples.sort();
    Ok(samples)
}

fn main() -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut limit = getrlimit(Resource::Nofile);
        limit.current = Some(limit.maximum.unwrap_or(u64::MAX).min(8192));
        setrlimit(Resource::Nofile, limit)?;
    }
    let server = THROTTLE.serve()?;

    println!("| Files | Way | Wall time | Client CPU | Of a core | Resumes | Poller waits |");
    println!("|--:|---|--:|--:|--:|--:|--:|");
    let one_after_another =
        || ((0..9).for_each(|number| download(server, number)), inspect::stats()).1;
    row(9, "one after another", || (Duration::ZERO, Some(turnwise::run(one_after_another))));
    for count in [9, 100, 1000] {
        for (name, way) in ways() {
            row(count, name, || (Duration::ZERO, Some(in_tasks(way, server, count))));
        }
        row(count, "a thread each", || (in_threads(server, count), None));
    }

    println!("\n| Wake-up latency | Median | 99th percentile |\n|---|--:|--:|");
    for (name, way) in ways() {
        let samples = wake_up_latencies(way)?;
        println!(
            "| {name} | {:.1?} | {:.1?} |",
            samples[samples.len() / 2],
            samples[samples.len() * 99 / 100]
        );
    }
    Ok(())
}
