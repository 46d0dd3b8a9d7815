//! The rows of the tables: what is measured, and who takes part.

use crate::twins::streams::Traffic;
use crate::twins::{Twins, twins};

#[derive(Clone, Copy)]
pub enum Workload {
    /// So many tasks yield in turn.
    Yield(u32),
    /// Spawns so many tasks, then joins them.
    Spawn(u32),
    /// Over two channels of capacity 1.
    RoundTrip {
        timeout: bool,
    },
    /// Answers requests until it is killed.
    Serve {
        connections: usize,
        timeout: bool,
        keep_alive: bool,
    },
    /// One task writes to another over TCP.
    Bulk,
    /// Between schedulers on two threads, through a channel of this capacity; 1 means round trips.
    TwoThreads(usize),
    /// A plain thread spawns so many tasks on a runtime of two threads, then joins them.
    SpawnFromThread(u32),
    /// The same for a batch of tasks that compute, a few of them for very long.
    UnevenBatch,
    /// 1,000 tasks sleep again and again.
    Naps,
    /// 100,000 new tasks sleep once.
    NewSleepers,
    /// An echo task beside 100 tasks that compute for 2 µs between yields. turnwise may have those in the background.
    Latency {
        background: bool,
    },
    /// A task of tokio's and another task pass a number to and fro, over tokio's channels.
    TripFromTokio,
    /// Reads the whole of a cached file of 4 KiB.
    ReadFile,
    /// So many tasks sleep.
    Memory(u32),
    /// 32 tasks make small queries on a pool of four connections to PostgreSQL.
    Query {
        is_blocking: bool,
    },
    /// Starts a run in which so many tasks each sleep once, and ends it.
    NewRuns {
        sleepers: u32,
    },
    Twins(&'static Twins),
}

impl Workload {
    /// Whether it would cost less the second time, so that each slice needs a fresh process.
    pub fn runs_once(self) -> bool {
        matches!(self, Workload::NewSleepers | Workload::Memory(_))
    }
}

/// How the contestants' code is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Each in its own way.
    Plain,
    /// turnwise's tasks are futures.
    Futures,
    /// turnwise's tasks are on a `Dispatcher`, inside a current-thread runtime of tokio's.
    InsideTokio,
    /// They are on a `Dispatcher` in a loop of `step`, or of `step_for` with a millisecond.
    Stepped { has_limit: bool },
    /// One axum `Router` on each runtime, and net/http for Go.
    Axum,
    /// The same, but turnwise has a blocking handler instead.
    Handler,
    /// As `Axum`, for an order of so many lines that goes each way as JSON.
    AxumJson(usize),
    /// The same, but turnwise has a blocking handler and its own JSON calls.
    HandlerJson(usize),
    /// As `Handler`, on two threads that have both cores. tokio's runtime is its multi-thread one.
    TwoThreads,
    /// As `Handler`, over TLS.
    Https,
    /// As `Handler`, over HTTP/2 with 50 streams at once on each connection.
    Http2,
    /// As `Handler`, for a request of so many bytes that is read whole.
    Upload(usize),
    /// As `Handler`, for a response of so many bytes that comes from a reader.
    Download(usize),
    /// An echo of messages of so many bytes: turnwise's `WebSocket`, and axum's on tokio.
    WebSocket(usize),
}

impl Style {
    pub fn is_http(self) -> bool {
        !matches!(self, Style::Plain | Style::Futures | Style::InsideTokio | Style::Stepped { .. })
    }
}

pub struct Row {
    pub key: &'static str,
    pub title: &'static str,
    pub workload: Workload,
    pub style: Style,
    /// The ratio is to the best of these.
    pub rivals: &'static [&'static str],
    /// Others that take part.
    pub guests: &'static [&'static str],
}

/// Every contestant. `ring` is turnwise with io_uring, and `std` is a plain thread.
pub const COLUMNS: [&str; 8] = ["turnwise", "ring", "std", "tokio", "smol", "monoio", "may", "Go"];

const ALL: &[&str] = &["tokio", "smol", "monoio", "may", "Go"];
/// monoio has neither a fair yield nor a channel.
const MOST: &[&str] = &["tokio", "smol", "may", "Go"];
const SERVERS: &[&str] = &["ring", "smol", "monoio", "may", "Go"];

type Names = &'static [&'static str];

const fn among(rivals: Names, key: &'static str, title: &'static str, workload: Workload) -> Row {
    Row { key, title, workload, style: Style::Plain, rivals, guests: &[] }
}

const fn against_tokio(
    key: &'static str,
    title: &'static str,
    workload: Workload,
    guests: Names,
) -> Row {
    Row { key, title, workload, style: Style::Plain, rivals: &["tokio"], guests }
}

const fn as_futures(key: &'static str, title: &'static str, workload: Workload) -> Row {
    Row { style: Style::Futures, ..against_tokio(key, title, workload, &[]) }
}

const fn inside_tokio(key: &'static str, title: &'static str, workload: Workload) -> Row {
    Row { style: Style::InsideTokio, ..against_tokio(key, title, workload, &[]) }
}

const fn stepped(has_limit: bool, key: &'static str, title: &'static str) -> Row {
    Row {
        style: Style::Stepped { has_limit },
        ..against_tokio(key, title, Workload::Yield(100), &[])
    }
}

const fn http(
    style: Style,
    key: &'static str,
    title: &'static str,
    workload: Workload,
    guests: Names,
) -> Row {
    Row { style, ..against_tokio(key, title, workload, guests) }
}

const fn feature(key: &'static str, title: &'static str, workload: Workload) -> Row {
    against_tokio(key, title, workload, &[])
}

const fn on_both(key: &'static str, title: &'static str, workload: Workload) -> Row {
    against_tokio(key, title, workload, &["ring"])
}

const fn serve(connections: usize, timeout: bool, keep_alive: bool) -> Workload {
    Workload::Serve { connections, timeout, keep_alive }
}

#[rustfmt::skip]
pub const ROWS: &[Row] = {
    use Workload::*;
    &[
        among(MOST, "yield-100", "Yield, 100 tasks", Yield(100)),
        among(MOST, "yield-10k", "Yield, 10,000 tasks", Yield(10_000)),
        among(ALL, "spawn-one", "Spawn and join, one at a time", Spawn(1)),
        among(ALL, "spawn-100", "Spawn 100, join them", Spawn(100)),
        among(ALL, "spawn-10k", "Spawn 10,000, join them", Spawn(10_000)),
        among(MOST, "trip-plain", "Channel round trip", RoundTrip { timeout: false }),
        among(MOST, "trip-timeout", "The same, under timeouts", RoundTrip { timeout: true }),
        against_tokio("serve-100", "Request, 100 connections", serve(100, false, true), SERVERS),
        against_tokio("serve-1500", "Request, 1,500 connections", serve(1500, false, true), SERVERS),
        against_tokio("serve-2000", "Request, 2,000 connections", serve(2000, false, true), SERVERS),
        against_tokio("serve-timeout", "Request, a timeout on each read", serve(100, true, true), &["ring"]),
        against_tokio("serve-close", "Request on a new connection", serve(100, false, false), &["ring"]),
        against_tokio("bulk", "Bulk transfer, 64 KiB", Bulk, &["ring"]),
        against_tokio("threads-trip", "Round trip between two threads", TwoThreads(1), &[]),
        against_tokio("threads-stream", "Stream between two threads", TwoThreads(1024), &[]),
        against_tokio("cores-spawn-one", "Two cores: spawn from a thread, join", SpawnFromThread(1), &[]),
        against_tokio("cores-spawn-1k", "Two cores: spawn 1,000, join them", SpawnFromThread(1000), &[]),
        against_tokio("cores-uneven", "Two cores: a very uneven batch", UnevenBatch, &[]),
        against_tokio("timers-1k", "100,000 timers, 1,000 tasks", Naps, &[]),
        against_tokio("timers-new", "100,000 timers, a new task each", NewSleepers, &[]),
        against_tokio("latency", "99th percentile beside busy tasks", Latency { background: false }, &[]),
        against_tokio("latency-background", "The same, with those in the background", Latency { background: true }, &["ring"]),
        among(&["std"], "file-std", "Read a cached 4 KiB file", ReadFile),
        against_tokio("file-tokio", "The same, against tokio::fs", ReadFile, &["ring"]),
        among(MOST, "memory", "Bytes for each of 20,000 sleeping tasks", Memory(20_000)),
        as_futures("futures-yield", "Futures: yield, 100 tasks", Yield(100)),
        as_futures("futures-serve", "Futures: request, 100 connections", serve(100, false, true)),
        as_futures("futures-timers-1k", "Futures: 100,000 timers, 1,000 tasks", Naps),
        as_futures("futures-timers-new", "Futures: 100,000 timers, a task each", NewSleepers),
        as_futures("futures-memory", "Futures: bytes for each of 20,000", Memory(20_000)),
        stepped(false, "step-yield", "A loop of `step`: yield, 100 tasks"),
        stepped(true, "step-for-yield", "A loop of `step_for`: yield, 100 tasks"),
        inside_tokio("inside-yield", "Inside tokio: yield, 100 tasks", Yield(100)),
        inside_tokio("inside-serve", "Inside tokio: request, 100 connections", serve(100, false, true)),
        inside_tokio("inside-trip", "Inside tokio: round trip from its task", TripFromTokio),
        http(Style::Axum, "http-one", "axum, one connection", serve(1, false, true), &["ring"]),
        http(Style::Axum, "http-100", "axum, 100 connections", serve(100, false, true), &["ring", "Go"]),
        http(Style::Axum, "http-1500", "axum, 1,500 connections", serve(1500, false, true), &["ring", "Go"]),
        http(Style::Handler, "handler-one", "A blocking handler, one connection", serve(1, false, true), &["ring"]),
        http(Style::Handler, "handler-100", "A blocking handler, 100 connections", serve(100, false, true), &["ring"]),
        http(Style::Handler, "handler-1500", "A blocking handler, 1,500 connections", serve(1500, false, true), &["ring"]),
        http(Style::TwoThreads, "handler-threads", "The same on two threads, 100 connections", serve(100, false, true), &["ring"]),
        http(Style::Https, "handler-tls", "The same over TLS, 100 connections", serve(100, false, true), &["ring"]),
        http(Style::Http2, "handler-http2", "HTTP/2, 50 streams on each of two", serve(2, false, true), &["ring"]),
        http(Style::Handler, "handler-close", "A connection for each request", serve(100, false, false), &["ring"]),
        http(Style::Upload(1000), "post-small", "POST of 1 kB", serve(100, false, true), &["ring"]),
        http(Style::Upload(1 << 20), "post-large", "POST of 1 MiB", serve(4, false, true), &["ring"]),
        http(Style::Download(20_000), "reader-small", "A response of 20 kB from a reader", serve(100, false, true), &["ring"]),
        http(Style::Download(4 << 20), "reader-large", "A response of 4 MiB from a reader", serve(4, false, true), &["ring"]),
        http(Style::AxumJson(1), "json-axum", "JSON in axum, 64 bytes", serve(100, false, true), &["ring"]),
        http(Style::HandlerJson(1), "json-small", "JSON in a blocking handler, 64 bytes", serve(100, false, true), &["ring"]),
        http(Style::HandlerJson(1000), "json-large", "JSON in a blocking handler, 42 kB", serve(10, false, true), &["ring"]),
        http(Style::WebSocket(32), "websocket-small", "WebSocket echo, 32 bytes", serve(100, false, true), &["ring"]),
        http(Style::WebSocket(32), "websocket-1500", "The same, 1,500 connections", serve(1500, false, true), &["ring"]),
        http(Style::WebSocket(60_000), "websocket-large", "WebSocket echo, 60 kB", serve(10, false, true), &["ring"]),
        against_tokio("query-async", "Pooled query: tokio-postgres in a `Pool`", Query { is_blocking: false }, &[]),
        against_tokio("query-blocking", "Pooled query: postgres in a `BlockingPool`", Query { is_blocking: true }, &[]),
        on_both("client-one", "HTTP client: one task", twins!(client::get, 1, 100)),
        on_both("client-32", "HTTP client: 32 tasks", twins!(client::get, 32, 100)),
        on_both("client-large", "HTTP client: 1 MiB", twins!(client::get, 1, 1 << 20)),
        on_both("tcp-trip", "TCP round trip", twins!(streams::tcp, false)),
        on_both("tcp-timer", "The same, beside a timer", twins!(streams::tcp, true)),
        feature("tcp-futures", "The same, as futures", twins!(streams::tcp::as_futures, true)),
        feature("udp", "UDP round trip", twins!(streams::udp)),
        on_both("unix-trip", "Unix socket round trip", twins!(streams::unix, Traffic::Trips)),
        on_both("unix-bulk", "Unix socket, 64 KiB", twins!(streams::unix, Traffic::Bulk)),
        feature("unix-futures", "The same, as futures", twins!(streams::unix::as_futures, Traffic::Bulk)),
        feature("pipe", "Pipe, 64 KiB", twins!(streams::pipe)),
        on_both("tls-trip", "TLS round trip", twins!(streams::tls, Traffic::Trips)),
        on_both("tls-bulk", "TLS, 64 KiB", twins!(streams::tls, Traffic::Bulk)),
        feature("tls-futures-trip", "TLS round trip, as futures", twins!(streams::tls::as_futures, Traffic::Trips)),
        feature("tls-futures-bulk", "TLS, 64 KiB, as futures", twins!(streams::tls::as_futures, Traffic::Bulk)),
        on_both("relay-trip", "Round trip through a relay", twins!(streams::relay, Traffic::Trips)),
        on_both("relay-bulk", "64 KiB through a relay", twins!(streams::relay, Traffic::Bulk)),
        feature("relay-alone", "The same, the relay's own share", twins!(streams::relay_alone)),
        feature("write-small", "Write a new file of 4 KiB", twins!(files::write, 4 << 10)),
        feature("write-large", "The same, 4 MiB", twins!(files::write, 4 << 20)),
        feature("read-large", "Read a file of 4 MiB", twins!(files::read, 4 << 20)),
        feature("copy-small", "Copy a file of 4 KiB", twins!(files::copy, 4 << 10)),
        feature("copy-large", "The same, 4 MiB", twins!(files::copy, 4 << 20)),
        feature("append", "Append a line", twins!(files::append)),
        feature("lines", "Read 10,000 lines", twins!(files::lines)),
        feature("metadata", "A file's metadata", twins!(files::metadata)),
        feature("list-small", "List 10 files with their sizes", twins!(files::list, 10)),
        feature("list-large", "The same, 1,000 files", twins!(files::list, 1000)),
        feature("map-yield", "`try_map`: 100 items that yield", twins!(tasks::map, true)),
        feature("map-ready", "`try_map`: 100 that never wait", twins!(tasks::map, false)),
        feature("scope", "A scope of 8 tasks that yield", twins!(tasks::scope)),
        feature("cancel", "Spawn a sleeper, cancel and join it", twins!(tasks::cancel)),
        feature("select", "Round trip with a `select!` of three", twins!(tasks::select)),
        feature("lock-mutex", "A mutex that changes hands", twins!(tasks::mutex)),
        feature("lock-rwlock", "The same, an `RwLock`", twins!(tasks::rwlock)),
        feature("lock-semaphore", "The same, a semaphore", twins!(tasks::semaphore)),
        feature("lock-threads", "A shared mutex, two threads of 8 tasks", twins!(threads::mutex)),
        feature("channel-local", "Stream through a local channel", twins!(tasks::stream)),
        feature("channel-shared", "The same, a shared one", twins!(tasks::stream::ours_shared)),
        feature("channel-broadcast", "Broadcast to 8 tasks", twins!(tasks::broadcast)),
        feature("unblock", "`unblock`", twins!(threads::unblock)),
        feature("lookup", "Look up `localhost`", twins!(threads::lookup)),
        feature("output", "A child's `output`", twins!(threads::output)),
        feature("run-empty", "Start and end a run", NewRuns { sleepers: 0 }),
        feature("run-burst", "A new run of 5,000 tasks that sleep once", NewRuns { sleepers: 5000 }),
    ]
};
