//! The workloads, and what all contestants share.

use std::future::poll_fn;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    /// So many tasks yield in turn.
    Yield(u32),
    /// Spawns so many tasks, then joins them.
    Spawn(u32),
    /// Over two channels of capacity 1.
    RoundTrip { timeout: bool },
    /// Answers wrk until it is killed.
    Serve { connections: u32, timeout: bool, keep_alive: bool },
    /// One task writes to another over TCP.
    Bulk,
    /// Between schedulers on two threads, through a channel of this capacity; 1 means round trips.
    TwoThreads(usize),
    /// Tasks sleep again and again, until 100,000 timers have fired.
    Timers { tasks: u32 },
    /// An echo task beside 100 tasks that compute for 2 µs between yields.
    Latency,
    /// So many tasks sleep.
    Memory(u32),
}

pub struct Row {
    pub key: &'static str,
    pub title: &'static str,
    pub workload: Workload,
    /// The most that turnwise may take, as a multiple of the best of `rivals`.
    pub target: Option<f64>,
    pub rivals: &'static [&'static str],
    /// Others that take part.
    pub guests: &'static [&'static str],
}

const ALL: &[&str] = &["tokio", "smol", "monoio", "may", "Go"];
/// monoio has neither a fair yield nor a channel.
const MOST: &[&str] = &["tokio", "smol", "may", "Go"];

const fn row(
    key: &'static str,
    title: &'static str,
    workload: Workload,
    target: f64,
    rivals: &'static [&'static str],
) -> Row {
    Row { key, title, workload, target: Some(target), rivals, guests: &[] }
}

const fn level_with_tokio(key: &'static str, title: &'static str, workload: Workload) -> Row {
    row(key, title, workload, 1.0, &["tokio"])
}

const fn serve(connections: u32, timeout: bool, keep_alive: bool) -> Workload {
    Workload::Serve { connections, timeout, keep_alive }
}

pub const ROWS: &[Row] = {
    use Workload::*;
    let guests = ALL.split_at(1).1;
    &[
        row("yield-100", "yield, 100 tasks", Yield(100), 0.25, MOST),
        row("yield-10k", "yield, 10,000 tasks", Yield(10_000), 0.33, MOST),
        row("spawn-1", "spawn and join, one at a time", Spawn(1), 0.33, ALL),
        row("spawn-100", "spawn 100, join them", Spawn(100), 1.0, ALL),
        row("spawn-10k", "spawn 10,000, join them", Spawn(10_000), 1.0, ALL),
        row("trip", "channel round trip", RoundTrip { timeout: false }, 0.25, MOST),
        row("trip-timeout", "round trip under timeouts", RoundTrip { timeout: true }, 0.33, MOST),
        Row {
            guests,
            ..level_with_tokio("serve-100", "request, 100 connections", serve(100, false, true))
        },
        Row {
            guests,
            ..level_with_tokio("serve-2k", "request, 2,000 connections", serve(2000, false, true))
        },
        level_with_tokio(
            "serve-timeout",
            "request, a timeout on each read",
            serve(100, true, true),
        ),
        level_with_tokio("serve-close", "request on a new connection", serve(100, false, false)),
        level_with_tokio("bulk", "bulk transfer, 64 KiB", Bulk),
        level_with_tokio("threads-trip", "round trip between two threads", TwoThreads(1)),
        level_with_tokio("threads-stream", "stream between two threads", TwoThreads(1024)),
        level_with_tokio("timers-1k", "100,000 timers, 1,000 tasks", Timers { tasks: 1000 }),
        level_with_tokio(
            "timers-100k",
            "100,000 timers, a new task each",
            Timers { tasks: 100_000 },
        ),
        level_with_tokio("latency", "99th percentile beside busy tasks", Latency),
        Row {
            target: None,
            ..row("memory", "bytes per task, 20,000 asleep", Memory(20_000), 0.0, MOST)
        },
    ]
};

pub const YIELDS: u32 = 5_000_000;
pub const SPAWNS: u32 = 500_000;
pub const TRIPS: u32 = 500_000;
pub const TIMERS: u32 = 100_000;
pub const BLOCKS: u32 = 16_384;
pub const BLOCK: usize = 64 << 10;
pub const PATIENCE: Duration = Duration::from_secs(10);
pub const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
pub const LAST_RESPONSE: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";

pub fn messages_between_threads(capacity: usize) -> u32 {
    if capacity == 1 { 20_000 } else { 2_000_000 }
}

/// From 1 to 20 ms, in no order.
pub fn nap(task: u32, turn: u32) -> Duration {
    Duration::from_micros(1000 + u64::from(task + 31 * turn) * 7919 % 19_000)
}

pub fn nanos_each(start: Instant, count: u32) -> f64 {
    start.elapsed().as_nanos() as f64 / f64::from(count)
}

/// The process's CPU time in nanoseconds.
pub fn cpu() -> f64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// Resident memory and page tables, in bytes.
pub fn footprint() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = |field| status.split_once(field).unwrap().1.split_whitespace().next().unwrap();
    ["VmRSS:", "VmPTE:"].map(|field| kibibytes(field).parse::<f64>().unwrap() * 1024.0).iter().sum()
}

fn spin(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

pub fn compute() {
    spin(Duration::from_micros(2));
}

static LAST_START: Mutex<Option<Instant>> = Mutex::new(None);

/// Each yielding task calls this first. The time counts from the last call, and so leaves spawning out.
pub fn started() {
    *LAST_START.lock().unwrap() = Some(Instant::now());
}

pub fn nanos_per_yield() -> f64 {
    nanos_each(LAST_START.lock().unwrap().unwrap(), YIELDS)
}

/// Pings an echo server at random moments, from another core. Returns the 99th percentile in nanoseconds.
pub fn probe_latency(server: SocketAddr) -> thread::JoinHandle<f64> {
    let allowed = sched_getaffinity(None).unwrap();
    let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let pin = |core: Option<usize>| {
        let mut only = CpuSet::new();
        only.set(core.expect("this row needs two cores"));
        sched_setaffinity(None, &only).unwrap();
    };
    let client_core = cores.next();
    pin(cores.next());
    thread::spawn(move || {
        pin(client_core);
        let mut stream = TcpStream::connect(server).unwrap();
        // The client never sleeps, so that the time to wake its core is not in the figure.
        stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true)).unwrap();
        let mut samples = Vec::from_iter((0..3000).map(|number| {
            spin(nap(number, 0) / 50);
            let start = Instant::now();
            stream.write_all(b"x").unwrap();
            while stream.read(&mut [0]).is_err() {}
            start.elapsed()
        }));
        samples.sort();
        samples[samples.len() * 99 / 100].as_nanos() as f64
    })
}

/// The cheapest yield of an async runtime. tokio's own also turns its I/O driver.
pub fn self_wake() -> impl Future<Output = ()> {
    let mut woken = false;
    poll_fn(move |context| match std::mem::replace(&mut woken, true) {
        true => Poll::Ready(()),
        false => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
    })
}
