//! Dropping a dispatcher and forgetting one, at any point.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::{mem, thread};

use turnwise::{
    Builder, Dispatcher, Next, channel, future, scope, shield, sleep, spawn, task, yield_now,
};

use crate::hosts::Sign;
use crate::support::*;

thread_local! {
    static KEPT: RefCell<Option<Dispatcher>> = const { RefCell::new(None) };
}

/// Spawns tasks in many kinds of wait. Each holds a clone of `alive` until it ends.
fn spawn_a_mixture(alive: &Rc<()>) -> io::Result<()> {
    let start = |builder: task::Builder, work: fn() -> io::Result<()>| {
        let alive = alive.clone();
        builder.spawn(move || (work(), drop(alive))).map(drop)
    };
    let works: [fn() -> io::Result<()>; 6] = [
        || sleep(HOUR),
        || (0..).try_for_each(|_| yield_now()),
        || local_pair().and_then(|(mut near, _far)| near.read_exact(&mut [0])),
        || scope(|scope| scope.spawn_future(future::sleep(HOUR)).join())?,
        || turnwise::unblock_scoped(|| thread::sleep(MILLISECOND)).and_then(|()| sleep(HOUR)),
        || {
            sleep(HOUR).or_else(|_| {
                shield(|| sleep(MILLISECOND)).and_then(|()| spawn(|| sleep(HOUR)).join()?)
            })
        },
    ];
    works.into_iter().try_for_each(|work| {
        start(task::Builder::new(), work).and(start(task::Builder::new().background(true), work))
    })
}

#[test]
fn a_drop_after_any_number_of_steps_runs_every_task_to_its_end() -> io::Result<()> {
    for builder in super::builders().into_iter().chain([Builder::new().virtual_time()]) {
        for (steps, host) in [
            (0, None),
            (1, Some(Host::Waker)),
            (2, None),
            (3, Some(Host::Descriptor)),
            (40, Some(Host::Waker)),
        ] {
            let (mut dispatcher, alive) = (builder.clone().build()?, Rc::new(()));
            let _sign = host.map(|host| Sign::new(host, &mut dispatcher)).transpose()?;
            spawn_a_mixture(&alive)?;
            (0..steps).for_each(|_| assert_eq!(dispatcher.step(), Next::Ready));
            drop(dispatcher);
            assert_eq!(Rc::strong_count(&alive), 1);
        }
    }
    Ok(())
}

#[test]
fn a_drop_overrides_a_shield_that_waits_for_the_host() -> io::Result<()> {
    let (mut dispatcher, (_sender, receiver)) =
        (Builder::new().build()?, channel::bounded::<()>(0));
    let task = dispatcher.spawn(move || shield(|| receiver.recv()))?;
    dispatcher.step();
    drop(dispatcher);
    assert_cancelled(task.join()?);
    Ok(())
}

#[test]
fn while_the_host_unwinds_tasks_can_still_wait_to_clean_up() {
    let has_cleaned_up = Rc::new(Cell::new(false));
    let host = || {
        let (mut dispatcher, flag) = (Builder::new().build().unwrap(), has_cleaned_up.clone());
        dispatcher
            .spawn(move || {
                sleep(HOUR).or_else(|_| shield(|| sleep(MILLISECOND))).map(|()| flag.set(true))
            })
            .unwrap();
        dispatcher.step();
        panic!("in the host");
    };
    assert_eq!((&*panic_of(host), has_cleaned_up.get()), ("in the host", true));
}

#[test]
fn handles_and_channels_that_outlive_it_do_not_touch_the_next_one() -> io::Result<()> {
    let (mut first, (sender, receiver)) = (Builder::new().build()?, channel::bounded(0));
    let old = first.spawn(move || receiver.recv())?;
    first.step();
    drop(first);
    let mut second = Builder::new().build()?;
    let new = second.spawn(|| sleep(HOUR))?;
    second.step();
    old.cancel();
    assert!(sender.try_send(()).is_err() && second.step() != Next::Done && !new.is_finished());
    assert_cancelled(old.join()?);
    Ok(())
}

#[test]
fn one_in_a_thread_local_ends_its_tasks_with_the_thread() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let host = move || {
        // Thread-locals that are first used after this one are dropped before it.
        KEPT.with_borrow_mut(|kept| {
            let dispatcher = kept.insert(Builder::new().watchdog(SECOND).build()?);
            dispatcher.set_waker(std::task::Waker::noop().clone())?;
            dispatcher.spawn(move || {
                sender.send(sleep(HOUR).is_err() && spawn(|| sleep(HOUR)).wait().is_err())
            })?;
            io::Result::Ok(dispatcher.step())
        })
    };
    assert!(matches!(thread::spawn(host).join().unwrap(), Ok(Next::Waiting(Some(_)))));
    assert_eq!(receiver.try_recv(), Ok(true));
}

#[test]
fn the_process_can_exit_in_a_task_or_between_steps_while_a_thread_local_holds_it() {
    for place in ["task", "host"] {
        let mut child = child_running(|| {
            let (mut dispatcher, alive) = (Builder::new().build().unwrap(), Rc::new(()));
            let _sign = Sign::new(Host::Waker, &mut dispatcher).unwrap();
            dispatcher.spawn(|| sleep(HOUR)).unwrap();
            dispatcher.step();
            // Its thread is then in the poller.
            thread::sleep(50 * MILLISECOND);
            spawn_a_mixture(&alive).unwrap();
            KEPT.set(Some(dispatcher));
            if std::env::var("PLACE").unwrap() == "task" {
                spawn(|| std::process::exit(7));
                KEPT.with_borrow_mut(|it| it.as_mut().unwrap().step());
                unreachable!();
            }
            std::process::exit(7);
        });
        let output = child.env("PLACE", place).output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(7), ""),
            "{place}"
        );
    }
}

#[test]
fn a_forgotten_one_keeps_its_tasks_and_its_thread_can_end() {
    for builder in super::builders() {
        let (near, mut far) = local_pair().unwrap();
        let host = move || {
            let (mut dispatcher, alive) =
                (builder.watchdog(MILLISECOND * 500).build()?, Rc::new(()));
            let _sign = Sign::new(Host::Waker, &mut dispatcher)?;
            let reader = dispatcher.spawn(move || (&near).read(&mut [0; 64]))?;
            let sleeper = dispatcher.spawn(|| sleep(HOUR))?;
            spawn_a_mixture(&alive)?;
            (0..3).for_each(|_| _ = dispatcher.step());
            mem::forget(dispatcher);
            sleeper.cancel();
            assert!(
                !sleeper.is_finished() && !reader.is_finished() && Rc::strong_count(&alive) == 13
            );
            assert_has(Builder::new().build().unwrap_err(), "has a `Dispatcher` already");
            io::Result::Ok(())
        };
        thread::spawn(host).join().unwrap().unwrap();
        // The reader's socket is still open, and on the ring the kernel may still write to its stack.
        far.write_all(b"late").unwrap();
    }
}

#[cfg(unix)]
#[test]
fn a_forked_child_that_drops_it_leaves_the_parents_tasks_alone() {
    isolated(|| {
        let (mut dispatcher, (near, mut far)) =
            (Builder::new().build().unwrap(), local_pair().unwrap());
        let _sign = Sign::new(Host::Waker, &mut dispatcher).unwrap();
        let task = spawn(move || {
            (&near)
                .read(&mut [0; 8])
                .inspect_err(|_| near.shutdown(std::net::Shutdown::Both).unwrap())
        });
        dispatcher.step();
        // SAFETY: the child only drops the dispatcher, and ends without running any destructor.
        unsafe {
            let (child, mut status) = (libc::fork(), 1);
            if child == 0 {
                drop(dispatcher);
                libc::_exit(0);
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        far.write_all(b"word").unwrap();
        Host::Waker.finish(dispatcher).unwrap();
        assert_eq!(task.join().unwrap().unwrap(), 4);
    });
}
