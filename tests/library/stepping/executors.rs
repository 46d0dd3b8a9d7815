//! `finish`, inside other executors.

use std::io::{self, Read, Write};

use futures_lite::future::{block_on, poll_once, zip};
use turnwise::{Builder, channel, future, sleep, task, time, yield_now};

use crate::hosts::PATIENCE;
use crate::support::*;

#[test]
fn it_ends_daemons_and_moves_a_virtual_clock_as_a_run_does() -> io::Result<()> {
    let (dispatcher, start) = (Builder::new().virtual_time().build()?, std::time::Instant::now());
    let daemon = task::Builder::new().daemon(true).spawn(|| while sleep(HOUR).is_ok() {})?;
    let task = dispatcher.spawn(|| {
        let start = time::now();
        turnwise::timeout(SECOND, || turnwise::unblock(|| std::thread::sleep(20 * MILLISECOND)))?;
        sleep(24 * HOUR).map(|()| time::now() - start)
    })?;
    block_on(dispatcher.finish());
    assert!(daemon.is_finished() && task.join()?? == 24 * HOUR && start.elapsed() < HOUR);
    Builder::new().build().map(|empty| block_on(empty.finish()))
}

#[test]
fn the_executors_own_futures_run_beside_a_task_that_never_pauses() -> io::Result<()> {
    let (dispatcher, (sender, receiver)) = (Builder::new().build()?, channel::bounded(1));
    let busy = dispatcher.spawn(|| while yield_now().is_ok() {})?;
    let waiter = dispatcher.spawn(move || receiver.recv())?;
    let beside = async {
        future::sleep(MILLISECOND).await;
        sender.try_send(1).unwrap();
        let sum = waiter.await?? + turnwise::spawn(|| 2).await?;
        busy.cancel();
        io::Result::Ok(sum)
    };
    // This crate's own `block_on` is an executor too.
    assert_eq!(turnwise::block_on(zip(beside, dispatcher.finish()))?.0?, 3);
    Ok(())
}

#[test]
fn timers_sockets_and_threads_are_heard_though_the_executor_wakes_a_task_before_every_poll()
-> io::Result<()> {
    for builder in super::builders() {
        let (dispatcher, (sender, receiver)) = (builder.build()?, channel::unbounded());
        let (near, mut far) = local_pair()?;
        dispatcher.spawn(move || while receiver.recv().is_ok() {})?;
        let waiter = dispatcher.spawn(move || {
            sleep(MILLISECOND)?;
            let writer = std::thread::spawn(move || {
                std::thread::sleep(10 * MILLISECOND);
                far.write_all(b"!")
            });
            (&near).read_exact(&mut [0])?;
            turnwise::unblock(|| writer.join().unwrap())?
        })?;
        let beside = async move {
            let start = std::time::Instant::now();
            while !waiter.is_finished() {
                assert!(start.elapsed() < PATIENCE, "{}", turnwise::inspect::dump());
                sender.try_send(()).unwrap();
                futures_lite::future::yield_now().await;
            }
            waiter.join()?
        };
        block_on(zip(beside, dispatcher.finish())).0?;
    }
    Ok(())
}

#[test]
fn it_is_not_polled_while_all_wait() -> io::Result<()> {
    let dispatcher = Builder::new().build()?;
    let task = dispatcher.spawn(|| sleep(200 * MILLISECOND))?;
    let (mut both, mut polls) = (std::pin::pin!(zip(dispatcher.finish(), task.into_future())), 0);
    let counted = std::future::poll_fn(|context| (polls += 1, both.as_mut().poll(context)).1);
    block_on(counted).1??;
    assert!(polls <= 3, "{polls}");
    Ok(())
}

#[test]
fn dropping_the_future_ends_the_tasks_whether_it_was_polled_or_not() -> io::Result<()> {
    for is_polled in [false, true] {
        let dispatcher = Builder::new().build()?;
        let (task, finish) = (dispatcher.spawn(|| sleep(HOUR))?, dispatcher.finish());
        if is_polled {
            assert_eq!(block_on(poll_once(finish)), None)
        } else {
            drop(finish)
        }
        assert_cancelled(task.join()?);
    }
    Ok(())
}
