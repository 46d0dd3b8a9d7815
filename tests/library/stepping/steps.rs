//! What a step does, and what it says.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use turnwise::{Builder, Dispatcher, Next, channel, sleep, spawn, task, time, timeout, yield_now};

use crate::support::*;

#[test]
fn each_ready_task_has_one_turn_and_those_woken_meanwhile_wait_for_the_next_step() -> io::Result<()>
{
    let (mut dispatcher, trace) = (Builder::new().build()?, Trace::default());
    assert_eq!(dispatcher.step(), Next::Done);
    let ([first, second, third], (sender, receiver)) =
        ([(); 3].map(|()| trace.clone()), channel::unbounded());
    dispatcher.spawn(move || receiver.recv().map(|()| first.note("woken")))?;
    dispatcher.spawn(move || {
        sender.send(())?;
        spawn(move || third.note("spawned"));
        (0..3).try_for_each(|turn| (second.note(turn), yield_now()).1)
    })?;
    assert_eq!(trace.text(), "");
    while dispatcher.step() == Next::Ready {
        trace.note("|");
    }
    assert_eq!(trace.text(), "0 | woken spawned 1 | 2 |");
    Ok(())
}

#[test]
fn that_holds_for_a_crowd_beside_timers_and_with_a_seed() -> io::Result<()> {
    for builder in [Builder::new(), Builder::new().seed(3)] {
        let (mut dispatcher, counts) = (builder.build()?, Rc::new([const { Cell::new(0) }; 500]));
        for actor in 0..counts.len() {
            let counts = counts.clone();
            dispatcher.spawn(move || {
                while (counts[actor].update(|count| count + 1), yield_now()).1.is_ok() {}
            })?;
            dispatcher
                .spawn(move || while sleep(Duration::from_micros(actor as u64)).is_ok() {})?;
        }
        for step in 1..=20 {
            assert_eq!(dispatcher.step(), Next::Ready);
            assert!(counts.iter().all(|count| count.get() == step));
        }
    }
    Ok(())
}

#[test]
fn it_names_the_next_timer_and_reports_no_deadlock() -> io::Result<()> {
    let (mut dispatcher, (sender, receiver)) = (Builder::new().build()?, channel::bounded(1));
    let (soon, late) = (Instant::now() + HOUR, Instant::now() + 2 * HOUR);
    let waiter = dispatcher.spawn(move || receiver.recv())?;
    assert_eq!([dispatcher.step(), dispatcher.step()], [Next::Waiting(None); 2]);
    let sleepers = [late, soon].map(|at| dispatcher.spawn(move || time::sleep_until(at)).unwrap());
    assert_eq!(dispatcher.step(), Next::Waiting(Some(soon)));
    sleepers[1].cancel();
    assert_eq!(dispatcher.step(), Next::Waiting(Some(late)));
    sleepers[0].cancel();
    sender.try_send(7).unwrap();
    assert_eq!((dispatcher.step(), waiter.join()??), (Next::Done, 7));
    Ok(())
}

#[test]
fn a_host_that_only_sleeps_until_that_time_fires_no_timer_early() -> io::Result<()> {
    let (mut dispatcher, start) = (Builder::new().build()?, Instant::now());
    let task = dispatcher.spawn(|| (0..3).try_for_each(|_| sleep(5 * MILLISECOND)))?;
    let mut waits = 0;
    while let Next::Waiting(Some(at)) = dispatcher.step() {
        std::thread::sleep(at - Instant::now());
        waits += 1;
    }
    assert!(waits == 3 && start.elapsed() >= 15 * MILLISECOND, "{waits}");
    task.join()?
}

#[test]
fn step_for_goes_on_until_no_task_is_ready_and_never_waits() -> io::Result<()> {
    let (mut dispatcher, at) = (Builder::new().build()?, Instant::now() + HOUR);
    dispatcher.spawn(move || {
        (0..1000).try_for_each(|_| yield_now()).and_then(|()| time::sleep_until(at))
    })?;
    task::Builder::new().background(true).spawn(|| (0..1000).try_for_each(|_| yield_now()))?;
    assert_eq!(dispatcher.step_for(Duration::MAX), Next::Waiting(Some(at)));
    Ok(())
}

#[test]
fn step_for_makes_one_whole_step_and_then_stops_at_the_first_turn_past_its_limit() -> io::Result<()>
{
    let turns = |is_background, limit| {
        let (mut dispatcher, count) = (Builder::new().build().unwrap(), Rc::new(Cell::new(0)));
        for _ in 0..30 {
            let count = count.clone();
            let turn =
                move || (count.update(|it| it + 1), std::thread::sleep(limit), yield_now()).2;
            task::Builder::new()
                .background(is_background)
                .spawn(move || while turn().is_ok() {})
                .unwrap();
        }
        assert_eq!(dispatcher.step_for(limit), Next::Ready);
        count.get()
    };
    assert_eq!([turns(false, Duration::ZERO), turns(false, MILLISECOND)], [30, 30]);
    assert_eq!([turns(true, Duration::ZERO), turns(true, MILLISECOND)], [1, 1]);
    Ok(())
}

#[test]
fn step_for_serves_timers_beside_a_task_that_never_pauses() -> io::Result<()> {
    let mut dispatcher = Builder::new().build()?;
    let busy = dispatcher.spawn(|| while yield_now().is_ok() {})?;
    dispatcher.spawn(move || sleep(MILLISECOND).map(|()| busy.cancel()))?;
    assert_eq!(dispatcher.step_for(60 * SECOND), Next::Done);
    Ok(())
}

#[test]
fn only_advance_moves_a_virtual_clock_and_due_timers_fire_in_order() -> io::Result<()> {
    let (mut dispatcher, trace) = (Builder::new().virtual_time().build()?, Trace::default());
    let start = time::now();
    for hours in [3, 1, 2] {
        let trace = trace.clone();
        dispatcher.spawn(move || sleep(hours * HOUR).map(|()| trace.note(hours)))?;
    }
    assert_eq!(
        [dispatcher.step(), dispatcher.step_for(HOUR)],
        [Next::Waiting(Some(start + HOUR)); 2]
    );
    dispatcher.advance(HOUR - Duration::from_nanos(1));
    assert_eq!(dispatcher.step(), Next::Waiting(Some(start + HOUR)));
    dispatcher.advance(HOUR + Duration::from_nanos(1));
    assert_eq!((time::now() - start, &*trace.text()), (2 * HOUR, ""));
    assert_eq!((dispatcher.step(), &*trace.text()), (Next::Waiting(Some(start + 3 * HOUR)), "1 2"));
    dispatcher.advance(Duration::MAX);
    assert_eq!(dispatcher.step(), Next::Done);
    Ok(())
}

#[test]
fn data_that_came_before_an_advance_beats_its_deadline() -> io::Result<()> {
    for builder in super::builders() {
        let (mut dispatcher, (mut near, mut far)) =
            (builder.virtual_time().build()?, local_pair()?);
        let task = dispatcher.spawn(move || {
            (0..40).try_for_each(|_| timeout(SECOND, || near.read_exact(&mut [0; 4])))
        })?;
        dispatcher.step();
        for _ in 0..40 {
            far.write_all(b"word")?;
            // Windows tells of it a moment later.
            std::thread::sleep(if cfg!(windows) { 20 * MILLISECOND } else { Duration::ZERO });
            dispatcher.advance(HOUR);
            dispatcher.step_for(HOUR);
        }
        task.join()??;
    }
    Ok(())
}

#[test]
fn daemons_outlast_the_other_tasks_and_more_can_be_spawned() -> io::Result<()> {
    let (mut dispatcher, (sender, receiver)) = (Builder::new().build()?, channel::bounded(0));
    let daemon =
        task::Builder::new().daemon(true).spawn(move || (0..).try_for_each(|n| sender.send(n)))?;
    for expected in 0..3 {
        let receiver = receiver.clone();
        let task = dispatcher.spawn(move || receiver.recv())?;
        assert_eq!((dispatcher.step_for(HOUR), task.join()??), (Next::Done, expected));
    }
    assert!(!daemon.is_finished());
    drop(dispatcher);
    assert_cancelled(daemon.join()?);
    Ok(())
}

#[test]
fn a_panic_goes_to_the_handle_and_harms_neither_the_host_nor_other_tasks() -> io::Result<()> {
    let mut dispatcher = Builder::new().build()?;
    let (bad, good) = (dispatcher.spawn(|| panic!("in an actor"))?, dispatcher.spawn(yield_now)?);
    assert_eq!(dispatcher.step_for(HOUR), Next::Done);
    assert_has(bad.join().unwrap_err(), "in an actor");
    good.join()?
}

#[test]
fn each_wrong_use_is_named() -> io::Result<()> {
    let refusal = || Builder::new().build().unwrap_err();
    assert_has(turnwise::run(refusal), "a `Dispatcher` cannot be built inside a task");
    let mut dispatcher = Builder::new().build()?;
    assert_eq!(refusal().kind(), io::ErrorKind::AlreadyExists);
    assert_has(refusal(), "a thread that has a `Dispatcher` already");
    assert_has(
        panic_of(|| turnwise::run(|| ())),
        "`turnwise::run` was called on a thread that has a `Dispatcher`",
    );
    assert_has(panic_of(|| dispatcher.advance(SECOND)), "needs `Builder::virtual_time`");

    // Safe code cannot reach a dispatcher that is in a step. A host in C can.
    let pointer: *mut Dispatcher = &raw mut dispatcher;
    // SAFETY: the dispatcher is alive, and the inner call touches nothing before it panics.
    let step = move || unsafe { (*pointer).step() };
    let task = spawn(move || (panic_of(step), panic_of(|| turnwise::run(|| ()))));
    assert_eq!(step(), Next::Done);
    let (stepped, ran) = task.join()?;
    assert_has(stepped, "a `Dispatcher` was stepped from inside a task");
    assert_has(ran, "`turnwise::run` was called inside a task");

    drop(dispatcher);
    assert_eq!(turnwise::run(|| 7), 7);
    Builder::new().build().map(drop)
}
