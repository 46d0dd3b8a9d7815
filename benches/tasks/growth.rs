//! Jobs at two sizes. Ten times the size should cost about ten times as much, so the smaller must not gain by fitting in the caches.

use std::cell::Cell;
use std::hint::black_box;
use std::io;
use std::time::{Duration, Instant};

use turnwise::net::{TcpListener, TcpStream};
use turnwise::sync::{Mutex, RwLock};
use turnwise::{
    Builder, channel, inspect, run, scope, shield, sleep, spawn, task, timeout, yield_now,
};

use crate::measure::{HOUR, best_of};

const SECOND: Duration = Duration::from_secs(1);

/// A back end that listens, so that the scheduler searches for cycles.
struct Listener;

impl log::Log for Listener {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        black_box(record.args().to_string());
    }

    fn flush(&self) {}
}

pub fn growth() {
    type Row = (&'static str, u32, fn(u32) -> Duration);
    let rows: [Row; 9] = [
        ("N tasks accept on one listener, and N clients come one by one", 100, acceptors),
        ("cancel a chain of N nested scopes", 20_000, |depth| cancel_chain(depth, |next| next())),
        ("the same, with a timeout at each level", 20_000, |depth| {
            cancel_chain(depth, |next| timeout(HOUR, next))
        }),
        ("shut down round a shielded chain of N scopes", 20_000, shut_down_chain),
        ("search a chain of N scopes for cycles", 20_000, |depth| search_chain(depth, false)),
        ("the same, where each level closes a cycle", 20_000, |depth| search_chain(depth, true)),
        ("N tasks sleep under a mutex on virtual time", 500, sleep_under_mutex),
        ("dump N writers on a lock that once had N readers", 20_000, dump_writers),
        ("the end of a stream reaches N readers", 20_000, end_of_stream),
    ];
    log::set_logger(&Listener).unwrap();
    log::set_max_level(log::LevelFilter::Error);
    println!("| With a logger | N | ms | ms at 10 N | Ratio |\n|---|--:|--:|--:|--:|");
    for (name, size, job) in rows {
        let [small, large] =
            [size, 10 * size].map(|size| best_of(5, || job(size).as_secs_f64() * 1e3));
        println!("| {name} | {size} | {small:.2} | {large:.2} | {:.1} |", large / small);
    }
    log::set_max_level(log::LevelFilter::Off);
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    black_box(work());
    start.elapsed()
}

fn acceptors(count: u32) -> Duration {
    let (listener, (done, served)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), channel::unbounded());
    let address = listener.local_addr().unwrap();
    run(|| {
        scope(|scope| {
            for _ in 0..count {
                scope.spawn(|| while listener.accept().is_ok() && done.send(()).is_ok() {});
            }
            yield_now().unwrap();
            let visit = |_| drop((TcpStream::connect(address).unwrap(), served.recv().unwrap()));
            (timed(|| (0..count).for_each(visit)), scope.cancel()).0
        })
    })
}

/// How a level of a chain goes on to the next.
type Descend<'a> = &'a dyn Fn(&dyn Fn() -> io::Result<()>) -> io::Result<()>;

/// Each level joins a child in a scope of its own. The last level calls `bottom`.
fn chain(depth: u32, descend: Descend, bottom: &dyn Fn() -> io::Result<()>) -> io::Result<()> {
    if depth == 0 {
        return bottom();
    }
    descend(&|| scope(|scope| scope.spawn(|| chain(depth - 1, descend, bottom)).join()?))
}

/// Builds a chain that sleeps at its bottom, and times `work` and the chain's end.
fn beside_chain(builder: Builder, depth: u32, descend: Descend, work: impl FnOnce()) -> Duration {
    let (built, is_built) = channel::unbounded();
    let bottom = || built.try_send(()).map_or(Ok(()), |()| sleep(HOUR));
    let start = builder.run(|| {
        scope(|scope| {
            scope.spawn(|| chain(depth, descend, &bottom));
            is_built.recv().unwrap();
            let start = Instant::now();
            work();
            scope.cancel();
            start
        })
        .elapsed()
    });
    start.unwrap()
}

fn cancel_chain(
    depth: u32,
    descend: fn(&dyn Fn() -> io::Result<()>) -> io::Result<()>,
) -> Duration {
    beside_chain(Builder::new(), depth, &descend, || ())
}

fn shut_down_chain(depth: u32) -> Duration {
    let ((built, is_built), start) = (channel::unbounded(), Cell::new(Instant::now()));
    let outcome = Builder::new().virtual_time().run(|| {
        let bottom = move || built.try_send(()).map_or(Ok(()), |()| sleep(SECOND));
        let daemon = move || shield(|| chain(depth, &|next| next(), &bottom));
        task::Builder::new().daemon(true).spawn(daemon).unwrap();
        is_built.recv().unwrap();
        start.set(Instant::now());
    });
    outcome.map(|()| start.get().elapsed()).unwrap()
}

/// On virtual time, the search is made before the clock skips.
fn search_chain(depth: u32, has_cycles: bool) -> Duration {
    let (lock, took) = (Mutex::new(()), Cell::new(Duration::ZERO));
    let descend: Descend = &|next| match (has_cycles, lock.try_lock()) {
        (true, None) => scope(|scope| (scope.spawn(|| lock.lock().map(drop)), next()).1),
        (_, _top_level_keeps_the_lock) => next(),
    };
    beside_chain(Builder::new().virtual_time(), depth, descend, || {
        took.set(timed(|| sleep(SECOND)))
    });
    took.get()
}

fn sleep_under_mutex(count: u32) -> Duration {
    let lock = Mutex::new(());
    let nap = || lock.lock().and_then(|_guard| sleep(SECOND));
    let all = || scope(|scope| (0..count).for_each(|_| drop(scope.spawn(nap))));
    Builder::new().virtual_time().run(|| timed(all)).unwrap()
}

fn dump_writers(count: u32) -> Duration {
    let lock = RwLock::new(());
    run(|| {
        let _last_reader = Vec::from_iter((0..count).map(|_| lock.read().unwrap())).pop();
        scope(|scope| {
            (0..count).for_each(|_| drop(scope.spawn(|| lock.write().map(drop))));
            yield_now().unwrap();
            (timed(|| inspect::dump().to_string()), scope.cancel()).0
        })
    })
}

fn end_of_stream(count: u32) -> Duration {
    run(|| {
        let (reader, writer) = turnwise::io::pipe().unwrap();
        let reader = std::rc::Rc::new(reader);
        let readers = std::iter::repeat_n(reader, count as usize);
        let tasks = Vec::from_iter(readers.map(|it| spawn(move || io::read_to_string(&*it))));
        yield_now().unwrap();
        timed(|| {
            (drop(writer), tasks.into_iter().map(|task| task.join().unwrap()).all(|it| it.is_ok()))
        })
    })
}
