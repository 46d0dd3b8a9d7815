//! The waits that any thread can end, set up for the cases.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use turnwise::runtime::Handle;
use turnwise::sync::shared::{BlockingPool, Latch, Mutex, Pool, Semaphore};
use turnwise::{Builder, block_on, channel, scope, shield, spawn, sync};

use super::kinds::lock_case;
use super::{Style, Wait, Winner, keeps_the_contract, keeps_the_contract_holding};
use crate::support::*;

#[test]
fn mutex() {
    let lock = Mutex::new(());
    keeps_the_contract(|case| lock_case(case, lock.lock()?, || lock.lock()));
}

#[test]
fn semaphore() {
    let permits = Semaphore::new(3);
    keeps_the_contract(|case| {
        lock_case(case, permits.acquire_many(2)?, || permits.acquire_many(2))
    });
    assert_eq!(permits.available_permits(), 3);
}

#[test]
fn owned_permits() {
    let (local, shared) = (Rc::new(sync::Semaphore::new(1)), Arc::new(Semaphore::new(1)));
    keeps_the_contract(|case| lock_case(case, local.acquire()?, || local.clone().acquire_owned()));
    keeps_the_contract(|case| {
        lock_case(case, shared.acquire()?, || shared.clone().acquire_owned())
    });
}

/// The pool's one value is leased until `fire`.
#[test]
fn pool() {
    keeps_the_contract(|case| {
        let (pool, release) = (Pool::new(1, || Ok(())), Latch::new());
        scope(|scope| {
            scope.spawn(|| pool.with(|()| shield(|| release.wait())));
            settle();
            let outcome =
                case(&Wait::new(Style::Lasts, &|| pool.with(|()| Ok(())), &|| release.set()));
            release.set();
            outcome
        })
    });
}

#[test]
fn blocking_pool() {
    keeps_the_contract_holding(5 * SECOND, |case| {
        let (is_leased, release, is_back) = (Latch::new(), Latch::new(), Latch::new());
        let pool = BlockingPool::new(1, || Ok(()));
        // The lease's own hold on the clock may have run out, so a busy task keeps it still until the value is back.
        let fire = || {
            let is_back = is_back.clone();
            release.set();
            spawn(move || while !is_back.is_set() && turnwise::yield_now().is_ok() {});
        };
        let outcome = scope(|scope| {
            scope.spawn(|| (pool.with(|()| (is_leased.set(), release.wait()).1), is_back.set()));
            is_leased.wait()?;
            let outcome = case(&Wait::new(Style::Lasts, &|| pool.with(|()| Ok(())), &fire));
            release.set();
            outcome
        });
        settle();
        outcome
    });
}

#[test]
fn interruptible_job() {
    keeps_the_contract_holding(5 * SECOND, |case| {
        let is_fired = Latch::new();
        let wait = || {
            let stop = Latch::new();
            let work = || block_on(futures_lite::future::or(is_fired.clone(), stop.clone()));
            // Work that ends by itself keeps its result, even for a caller that has been cancelled.
            turnwise::unblock_interruptible(|| stop.set(), work)?
                .and_then(|()| turnwise::yield_now())
        };
        case(&Wait::new(Style::Lasts, &wait, &|| is_fired.set()))
    });
}

#[test]
fn broadcast() {
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::broadcast::channel(2000);
        case(&Wait {
            race: race!(recv(receiver)),
            ..Wait::new(Style::Hints, &|| Ok(receiver.recv()?), &|| _ = sender.send(()))
        })
    });
}

#[test]
fn latch() {
    keeps_the_contract(|case| {
        let latch = Latch::new();
        case(&Wait {
            race: race!(recv(latch)),
            ..Wait::new(Style::Lasts, &|| latch.wait(), &|| latch.set())
        })
    });
}

#[test]
fn awaited_latch() {
    keeps_the_contract(|case| {
        let latch = Latch::new();
        case(&Wait {
            race: race!(future(&latch)),
            ..Wait::new(Style::Lasts, &|| block_on(&latch), &|| latch.set())
        })
    });
}

#[test]
fn join_in_a_plain_run() {
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::shared::unbounded();
        let task = Handle::current().spawn(move || receiver.recv())?;
        let fire = || _ = sender.try_send(());
        case(&Wait {
            race: race!(finished(task)),
            ..Wait::new(Style::Lasts, &|| task.wait(), &fire)
        })
    });
}

#[test]
fn join_on_another_thread() {
    let runtime = Builder::new().start(1).unwrap();
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::shared::unbounded::<()>();
        let task = Rc::new(runtime.handle().spawn(move || receiver.recv())?);
        // The task ends after the caller's next turn, and before any other's.
        let sender = RefCell::new(Some(sender));
        let fire = || {
            let (sender, task) = (sender.take(), task.clone());
            spawn(move || {
                drop(sender);
                while !task.is_finished() {
                    std::thread::yield_now();
                }
            });
        };
        case(&Wait {
            race: race!(finished(task)),
            ..Wait::new(Style::Lasts, &|| task.wait(), &fire)
        })
    });
}

#[test]
fn a_wait_under_until_set() {
    keeps_the_contract(|case| {
        let (stop, awaited) = (Latch::new(), Latch::new());
        case(&Wait::new(Style::Lasts, &|| stop.until_set(|| awaited.wait())?, &|| awaited.set()))
    });
}
