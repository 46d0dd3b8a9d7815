//! What all contestants share.
//!
//! A contestant reads a number of steps from its standard input, takes them, and prints the cost of one.
//! It blocks its whole thread on that read, so it takes no time from the others between its slices.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{env, fs, hint, process, thread};

use rustix::time::{ClockId, clock_gettime};

use crate::cores::{self, Core};
use crate::rows::Workload;

pub const NAPPERS: u32 = 1000;
pub const NEW_SLEEPERS: u32 = 100_000;
pub const UNEVEN_BATCH: u32 = 1000;
pub const BLOCK: usize = 64 << 10;
pub const PATIENCE: Duration = Duration::from_secs(3600);
/// How long sleeping tasks get to settle before their memory is counted.
pub const SETTLING: Duration = Duration::from_millis(200);
/// Every nap is over after this, so the timers that piled up between two slices are spread out again.
pub const LONGEST_NAP: Duration = Duration::from_millis(20);
pub const RESPONSE: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
pub const LAST_RESPONSE: &[u8] =
    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello";

/// The steps that tasks in the background have taken. All of them run on one thread.
static COUNTED: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub fn count_step() {
    COUNTED.store(COUNTED.load(Relaxed).wrapping_add(1), Relaxed);
}

pub struct Slice {
    pub steps: u32,
    start: Instant,
    cpu_at_start: f64,
    thread_cpu_at_start: f64,
}

impl Slice {
    /// Waits to be told of the next slice. The process ends when there is none.
    pub fn next() -> Slice {
        let Some(line) = io::stdin().lines().next() else { process::exit(0) };
        Slice::of(line.unwrap().parse().unwrap())
    }

    /// Begins a slice now.
    pub fn of(steps: u32) -> Slice {
        COUNTED.store(0, Relaxed);
        let thread_cpu_at_start = cpu(ClockId::ThreadCPUTime);
        Slice {
            steps,
            cpu_at_start: cpu(ClockId::ProcessCPUTime),
            thread_cpu_at_start,
            start: Instant::now(),
        }
    }

    /// Whether the tasks have counted fewer steps than the slice has.
    #[inline(always)]
    pub fn lasts(&self) -> bool {
        COUNTED.load(Relaxed) < self.steps
    }

    pub fn report_time(self) {
        report(self.start.elapsed().as_nanos() as f64 / self.steps_taken());
    }

    pub fn report_cpu(self) {
        report((cpu(ClockId::ProcessCPUTime) - self.cpu_at_start) / self.steps_taken());
    }

    /// For one of the `parts` of a step.
    pub fn report_thread_cpu(self, parts: u32) {
        let spent = cpu(ClockId::ThreadCPUTime) - self.thread_cpu_at_start;
        report(spent / self.steps_taken() / f64::from(parts));
    }

    fn steps_taken(&self) -> f64 {
        f64::from(COUNTED.load(Relaxed).max(self.steps))
    }
}

pub fn report(figure: f64) {
    println!("{figure}");
}

pub const FILE_SIZE: usize = 4 << 10;

/// Writes a file for a contestant to read. It lies beside the program, as the folder for temporary files may be tmpfs.
pub fn cached_file() -> PathBuf {
    let path = env::current_exe().unwrap().with_file_name("peers.file");
    if fs::read(&path).map_or(0, |bytes| bytes.len()) != FILE_SIZE {
        fs::write(&path, [1; FILE_SIZE]).unwrap();
    }
    path
}

/// The loop of a contestant whose reads look blocking.
pub fn time_reads(read: impl Fn(&Path) -> io::Result<Vec<u8>>) -> io::Result<()> {
    let path = cached_file();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps {
            assert_eq!(read(&path)?.len(), FILE_SIZE);
        }
        slice.report_time();
    }
}

/// From 1 to 20 ms, in no order.
pub fn nap(task: u32, turn: u32) -> Duration {
    Duration::from_micros(1000 + (u64::from(task) + 31 * u64::from(turn)) * 7919 % 19_000)
}

/// In nanoseconds.
fn cpu(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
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

/// For each task of a batch, how long it computes: 1 µs for most, 50 µs for one in twenty, and 1 ms for one in 250.
/// Every batch has another order, and every contestant gets the same ones.
pub fn uneven_lengths(batch: u32) -> Vec<u32> {
    let micros = |task: u32| {
        if task < 4 {
            1000
        } else if task < 54 {
            50
        } else {
            1
        }
    };
    let mut lengths = Vec::from_iter((0..UNEVEN_BATCH).map(micros));
    fastrand::Rng::with_seed(batch.into()).shuffle(&mut lengths);
    lengths
}

/// About so many microseconds of work. It does not go by the clock, which would run while the thread is off its core.
#[inline(never)]
pub fn work_for(micros: u32) -> u32 {
    let step = |state: u64, _| hint::black_box(state.rotate_left(5).wrapping_mul(0x9e37_79b9));
    hint::black_box((0..micros * 500).fold(1, step));
    micros
}

/// Times batches of tasks on a runtime of two threads. `spawn_all` gives each number to `work` in a task, and
/// returns the sum of the results.
pub fn time_batches(workload: Workload, spawn_all: impl Fn(&[u32], fn(u32) -> u32) -> u32) -> ! {
    let (batches, work): (Vec<_>, fn(u32) -> u32) = match workload {
        Workload::SpawnFromThread(batch) => (vec![Vec::from_iter(0..batch)], |number| number),
        _ => ((0..101).map(uneven_lengths).collect(), work_for),
    };
    let mut batches = batches.iter().cycle();
    loop {
        let (slice, mut spawned) = (Slice::next(), 0);
        while let Some(batch) = (spawned < slice.steps).then(|| batches.next().unwrap()) {
            assert_eq!(spawn_all(batch, work), batch.iter().sum::<u32>());
            spawned += batch.len() as u32;
        }
        slice.report_time();
    }
}

/// Runs `work` on a new thread, on the core that the contestants do not share.
pub fn on_other_core<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> thread::JoinHandle<T> {
    thread::spawn(|| {
        cores::pin(Core::Other);
        work()
    })
}

/// Pings an echo server at random moments. Returns the 99th percentile in nanoseconds.
pub fn probe_latency(server: SocketAddr, pings: u32) -> thread::JoinHandle<f64> {
    on_other_core(move || {
        let mut stream = TcpStream::connect(server).unwrap();
        // The client never sleeps, so that the time to wake its core is not in the figure.
        stream.set_nodelay(true).and_then(|()| stream.set_nonblocking(true)).unwrap();
        let mut ping = |number| {
            spin(nap(number, 0) / 50);
            let start = Instant::now();
            stream.write_all(b"x").unwrap();
            while stream.read(&mut [0]).is_err() {}
            start.elapsed()
        };
        // The first also waits to be accepted.
        ping(0);
        let mut samples = Vec::from_iter((0..pings).map(ping));
        samples.sort();
        samples[(samples.len() - 1) * 99 / 100].as_nanos() as f64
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
