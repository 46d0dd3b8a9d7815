//! What the basic operations cost.

use std::collections::VecDeque;
use std::io;

use turnwise::channel::{self, shared};
use turnwise::coroutine::{Coroutine, Yielder};
use turnwise::sync::Mutex;
use turnwise::{run, scope, select, spawn, timeout, yield_now};

use crate::measure::{HOUR, rounds, time};

/// The floor: a run list with no join, no cancellation and no fairness.
fn bare_yield(name: &str) -> f64 {
    let endless = |yielder: &corosensei::Yielder<(), ()>, ()| loop {
        yielder.suspend(());
    };
    let new = |_| Box::new(corosensei::Coroutine::<(), (), (), _>::new(endless));
    let mut run_list = VecDeque::from_iter((0..100).map(new));
    let nanos = time(name, 5_000_000, 1, || {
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
    name: &str,
    partners: u32,
    partner: impl Fn() -> Result<(), E>,
    (count, steps): (u32, u32),
    step: impl FnMut() -> T,
) -> f64 {
    run(|| {
        scope(|scope| {
            (0..partners).for_each(|_| drop(scope.spawn(|| while partner().is_ok() {})));
            let nanos = time(name, count, steps, step);
            scope.cancel();
            nanos
        })
    })
}

macro_rules! round_trip {
    ($make:path, |$pong:ident| $receive:expr) => {
        |name| {
            let ((ping, pinged), (pong, $pong)) = ($make(1), $make(1));
            let echo = || io::Result::Ok(pong.send(pinged.recv()?)?);
            beside(name, 1, echo, (1_000_000, 1), || (ping.send(1_u64).unwrap(), $receive.unwrap()))
        }
    };
}

fn contended_mutex(name: &str) -> f64 {
    let lock = Mutex::new(());
    let hold = || lock.lock().and_then(|_guard| yield_now());
    beside(name, 1, hold, (500_000, 2), hold)
}

fn resume(name: &str) -> f64 {
    let mut counter =
        Coroutine::new(|yielder: &Yielder<(), u64>, ()| (0..).try_for_each(|n| yielder.suspend(n)));
    run(|| time(name, 2_000_000, 1, || counter.resume(())))
}

pub fn operations() {
    type Row = (&'static str, fn(&str) -> f64);
    let rows: [Row; 10] = [
        ("bare corosensei round robin, 100 coroutines", bare_yield),
        ("yield, 100 tasks", |name| {
            beside(name, 99, yield_now, (50_000, 100), || yield_now().unwrap())
        }),
        ("spawn and join", |name| run(|| time(name, 1_000_000, 1, || spawn(|| 1).join().unwrap()))),
        ("round trip, local channels", round_trip!(channel::bounded, |pong| pong.recv())),
        ("round trip, shared channels", round_trip!(shared::bounded, |pong| pong.recv())),
        (
            "round trip, select against a timer",
            round_trip!(channel::bounded, |pong| select! { recv(pong) => (), sleep(HOUR) => () }),
        ),
        (
            "round trip, under a timeout",
            round_trip!(channel::bounded, |pong| timeout(HOUR, || pong.recv())),
        ),
        ("a scope with one child", |name| {
            run(|| time(name, 500_000, 1, || scope(|it| drop(it.spawn(|| 1)))))
        }),
        ("a mutex that changes hands", contended_mutex),
        ("coroutine resume", resume),
    ];
    let rounds = Vec::from_iter((0..rounds(7)).map(|_| rows.map(|(name, measure)| measure(name))));
    let best = |row: usize| rounds.iter().map(|round| round[row]).fold(f64::MAX, f64::min);
    println!("| Operation | ns | Times the bare loop |\n|---|--:|--:|");
    for (row, (name, _)) in rows.iter().enumerate() {
        println!("| {name} | {:.1} | {:.1} |", best(row), best(row) / best(0));
    }
}
