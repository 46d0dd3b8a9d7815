//! What the basic operations cost, how that grows with the number of tasks, and a task's memory.
//!
//! Arguments choose sections: `operations`, `growth` and `memory`. The default is all three.

use std::collections::VecDeque;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Resource, getrlimit, setrlimit};
use turnwise::channel::{self, shared};
use turnwise::coroutine::{Coroutine, Yielder};
use turnwise::net::{UdpSocket, UnixStream};
use turnwise::{Builder, run, scope, select, sleep, spawn, task, timeout, yield_now};

const HOUR: Duration = Duration::from_secs(3600);

/// Nanoseconds for each of `count` calls.
#[inline(always)]
fn time<T>(count: u32, mut call: impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    for _ in 0..count {
        black_box(call());
    }
    start.elapsed().as_nanos() as f64 / f64::from(count)
}

/// The floor: a run list with no join, no cancellation and no fairness.
fn bare_yield() -> f64 {
    let endless = |yielder: &corosensei::Yielder<(), ()>, ()| loop {
        yielder.suspend(());
    };
    let new = |_| Box::new(corosensei::Coroutine::<(), (), (), _>::new(endless));
    let mut run_list = VecDeque::from_iter((0..100).map(new));
    let nanos = time(5_000_000, || {
        let mut coroutine = run_list.pop_front().unwrap();
        coroutine.resume(());
        run_list.push_back(coroutine);
    });
    std::mem::forget(run_list);
    nanos
}

/// Times `step` while `partners` tasks repeat `partner`.
#[inline(always)]
fn beside<T, E>(
    partners: u32,
    partner: impl Fn() -> Result<(), E>,
    count: u32,
    step: impl FnMut() -> T,
) -> f64 {
    run(|| {
        scope(|scope| {
            (0..partners).for_each(|_| drop(scope.spawn(|| while partner().is_ok() {})));
            let nanos = time(count, step);
            scope.cancel();
            nanos
        })
    })
}

macro_rules! round_trip {
    ($make:path, |$pong:ident| $receive:expr) => {
        || {
            let ((ping, pinged), (pong, $pong)) = ($make(1), $make(1));
            let echo = || io::Result::Ok(pong.send(pinged.recv()?)?);
            beside(1, echo, 1_000_000, || (ping.send(1_u64).unwrap(), $receive.unwrap()))
        }
    };
}

fn resume() -> f64 {
    let mut counter =
        Coroutine::new(|yielder: &Yielder<(), u64>, ()| (0..).try_for_each(|n| yielder.suspend(n)));
    run(|| time(2_000_000, || counter.resume(())))
}

fn operations() {
    type Row = (&'static str, fn() -> f64);
    let rows: [Row; 7] = [
        ("bare corosensei round robin, 100 coroutines", bare_yield),
        ("yield, 100 tasks", || beside(99, yield_now, 50_000, || yield_now().unwrap()) / 100.0),
        ("spawn and join", || run(|| time(1_000_000, || spawn(|| 1).join().unwrap()))),
        ("round trip, local channels", round_trip!(channel::bounded, |pong| pong.recv())),
        ("round trip, shared channels", round_trip!(shared::bounded, |pong| pong.recv())),
        (
            "round trip, select against a timer",
            round_trip!(channel::bounded, |pong| select! { recv(pong) => (), sleep(HOUR) => () }),
        ),
        ("coroutine resume", resume),
    ];
    let rounds = Vec::from_iter((0..7).map(|_| rows.map(|(_, measure)| measure())));
    let best = |row: usize| rounds.iter().map(|round| round[row]).fold(f64::MAX, f64::min);
    println!("| Operation | ns | Times the bare loop |\n|---|--:|--:|");
    for (row, (name, _)) in rows.iter().enumerate() {
        println!("| {name} | {:.1} | {:.1} |", best(row), best(row) / best(0));
    }
}

fn best_of_five(mut measure: impl FnMut() -> f64) -> f64 {
    (0..5).map(|_| measure()).fold(f64::MAX, f64::min)
}

/// Runs `measure` beside `count` tasks that sleep until different times.
fn among_sleepers<T>(count: u32, stack_size: usize, measure: impl FnOnce() -> T) -> T {
    let crowd = || {
        for number in 0..count {
            let nap = HOUR + Duration::from_micros(u64::from(number) * 7919 % 1_000_000);
            task::Builder::new()
                .daemon(true)
                .spawn(move || sleep(nap))
                .unwrap_or_else(|error| panic!("{error}"));
        }
        yield_now().unwrap();
        measure()
    };
    Builder::new().stack_size(stack_size).run(crowd).unwrap()
}

fn growth() {
    println!(
        "| ns, among | Spawn and join | Spawn, cancel and join | A timeout that fires |\n|---|--:|--:|--:|"
    );
    for count in [10_000, 100_000, 1_000_000] {
        let cancel = || {
            let task = spawn(|| sleep(HOUR / 2));
            (yield_now(), task.cancel(), task.join())
        };
        let [spawned, cancelled, timed_out] = among_sleepers(count, 64 << 10, || {
            [
                best_of_five(|| time(50_000, || spawn(|| ()).join())),
                best_of_five(|| time(50_000, cancel)),
                best_of_five(|| time(50_000, || timeout(Duration::ZERO, || sleep(HOUR / 2)))),
            ]
        });
        println!("| {count} sleeping tasks | {spawned:.0} | {cancelled:.0} | {timed_out:.0} |");
    }

    let mut limit = getrlimit(Resource::Nofile);
    limit.current = Some(limit.maximum.unwrap_or(u64::MAX).min(10_100));
    setrlimit(Resource::Nofile, limit).unwrap();
    println!("\n| Idle sockets | ns for a round trip on one more |\n|--:|--:|");
    for count in [0, limit.current.unwrap() - 100] {
        let nanos = run(|| {
            for socket in (0..count).map(|_| UdpSocket::bind("127.0.0.1:0").unwrap()) {
                task::Builder::new().daemon(true).spawn(move || socket.recv(&mut [0])).unwrap();
            }
            let (mut near, far) = UnixStream::pair().unwrap();
            spawn(move || io::copy(&mut &far, &mut &far));
            best_of_five(|| {
                time(20_000, || (near.write(b"x").unwrap(), near.read(&mut [0; 8]).unwrap()))
            })
        });
        println!("| {count} | {nanos:.0} |");
    }
}

/// Resident memory and page tables, in bytes. It needs Linux.
fn footprint() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let lines =
        status.lines().filter(|line| line.starts_with("VmRSS") || line.starts_with("VmPTE"));
    lines.map(|line| line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10).sum()
}

/// Each size has a process of its own, so that it cannot reuse what an earlier one freed.
fn memory() {
    println!("| Stack size | Bytes for each of 1,000,000 parked tasks |\n|---|--:|");
    for size in ["1024", "64"] {
        let status =
            std::process::Command::new(env::current_exe().unwrap()).env("STACK_KIB", size).status();
        assert!(status.unwrap().success());
    }
}

fn main() {
    if let Ok(size) = env::var("STACK_KIB") {
        let before = footprint();
        let after = among_sleepers(1_000_000, size.parse::<usize>().unwrap() << 10, footprint);
        return println!("| {size} KiB | {} |", (after - before) / 1_000_000);
    }
    let chosen = Vec::from_iter(env::args().skip(1).filter(|word| !word.starts_with('-')));
    for (name, section) in
        [("operations", operations as fn()), ("growth", growth), ("memory", memory)]
    {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            section();
            println!();
        }
    }
}
