//! Tasks that give way.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::time::Duration;

use turnwise::net::TcpStream;
use turnwise::sync::Mutex;
use turnwise::task::{self, Scope, ScopedJoinHandle};
use turnwise::{
    Builder, Dispatcher, Next, channel, inspect, scope, sleep, spawn, timeout, yield_now,
};

use crate::support::*;

fn background() -> task::Builder {
    task::Builder::new().background(true)
}

fn behind<'scope, T: 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + 'scope,
) -> ScopedJoinHandle<'scope, T> {
    background().spawn_scoped(scope, work).unwrap()
}

/// Notes its name in each of so many turns.
fn turns(
    trace: &Trace,
    name: &'static str,
    count: usize,
) -> impl FnOnce() -> io::Result<()> + use<> {
    let trace = trace.clone();
    move || (0..count).try_for_each(|_| (trace.note(name), yield_now()).1)
}

#[test]
fn each_class_is_a_round_robin_and_the_background_comes_last() {
    in_both_idle_modes(|| {
        let trace = Trace::default();
        scope(|scope| {
            behind(scope, turns(&trace, "x", 2));
            scope.spawn(turns(&trace, "a", 2));
            behind(scope, turns(&trace, "y", 2));
            scope.spawn(turns(&trace, "b", 2));
        });
        assert_eq!(trace.text(), "a b a b x y x y");
        Ok(())
    });
}

#[test]
fn it_gives_way_at_its_next_call_to_a_task_that_it_has_woken() {
    on_real_time(|| {
        let (trace, (sender, receiver)) = (Trace::default(), channel::unbounded());
        scope(|scope| {
            scope.spawn(|| receiver.recv().map(|()| trace.note("woken")));
            behind(scope, || {
                sender.send(())?;
                trace.note("sent");
                task::checkpoint().map(|()| trace.note("again"))
            });
            behind(scope, || trace.note("other"));
        });
        assert_eq!(trace.text(), "sent woken other again");
        Ok(())
    });
}

#[test]
fn a_socket_and_a_timer_do_not_wait_for_a_round_of_them() {
    on_real_time(|| {
        let (count, (mut near, mut far)) = (Cell::new(0), local_pair()?);
        scope(|scope| {
            let reader = scope.spawn(|| near.read(&mut [0]).map(|_| count.get()));
            let sleeper = scope.spawn(|| sleep(20 * MILLISECOND).map(|()| count.get()));
            behind(scope, || far.write(b"x").map(|_| std::thread::sleep(50 * MILLISECOND)));
            (0..100).for_each(|_| _ = behind(scope, || count.update(|count| count + 1)));
            assert_eq!((reader.join()??, sleeper.join()??), (0, 0));
            Ok(())
        })
    });
}

#[test]
fn on_virtual_time_they_get_a_sixteenth_of_the_turns() {
    for busy in [1, 3, 100] {
        on_virtual_time(|| {
            let (ours, theirs) = (Cell::new(0), Cell::new(0));
            scope(|scope| {
                for _ in 0..5 {
                    behind(scope, || {
                        while yield_now().is_ok() && theirs.get() < 15_000 {
                            ours.update(|it| it + 1)
                        }
                    });
                }
                for _ in 0..busy {
                    scope.spawn(|| {
                        while yield_now().is_ok() && theirs.get() < 15_000 {
                            theirs.update(|it| it + 1)
                        }
                    });
                }
            });
            assert!((990..=1010).contains(&ours.get()), "{ours:?} beside {busy}");
            Ok(())
        });
    }
}

#[test]
fn a_lock_that_one_holds_comes_back_beside_a_task_that_never_pauses() {
    in_both_idle_modes(|| {
        let (lock, (is_held, held)) = (Mutex::new(0), channel::bounded(1));
        scope(|scope| {
            scope.spawn(|| while yield_now().is_ok() {});
            behind(scope, || {
                let mut guard = lock.lock()?;
                is_held.send(())?;
                (0..100).try_for_each(|_| yield_now().map(|()| *guard += 1))?;
                sleep(MILLISECOND)
            });
            timeout(60 * SECOND, || held.recv())?;
            assert_eq!(*timeout(60 * SECOND, || lock.lock())?, 100);
            scope.cancel();
            Ok(())
        })
    });
}

#[test]
fn one_makes_progress_while_each_poll_wakes_others() {
    in_both_idle_modes(|| {
        let (near, far) = local_pair()?;
        scope(|scope| {
            scope.spawn(|| io::copy(&mut &far, &mut &far));
            scope.spawn(|| {
                while (&near).write_all(b"x").and_then(|()| (&near).read(&mut [0])).is_ok() {}
            });
            let worker = behind(scope, || (0..1000).try_for_each(|_| yield_now()));
            timeout(60 * SECOND, || worker.join())??;
            scope.cancel();
            Ok(())
        })
    });
}

#[test]
fn scoped_children_and_futures_are_in_the_class_and_dumps_show_it() {
    on_virtual_time(|| {
        let named = |name| task::Builder::new().name(name);
        let parent = background().name("parent").spawn(move || {
            let free = named("free").spawn(|| sleep(SECOND))?;
            scope(|outer| {
                named("child").spawn_scoped(outer, || {
                    scope(|inner| {
                        named("grandchild")
                            .spawn_scoped_future(inner, async { sleep(SECOND) })
                            .map(drop)
                    })
                })?;
                free.join()?
            })
        })?;
        let future = background().name("future").spawn_future(turnwise::future::sleep(SECOND))?;
        sleep(MILLISECOND)?;
        let dump = inspect::dump();
        let names = dump
            .tasks
            .iter()
            .filter(|it| it.background)
            .filter_map(|it| it.identity.name.as_deref());
        assert_eq!(Vec::from_iter(names), ["parent", "future", "child", "grandchild"]);
        assert_eq!(dump.to_string().matches(" [background]").count(), 4, "{dump}");
        parent.join()??;
        future.join()??;
        // It takes over the record of one of those.
        assert!(!spawn(inspect::dump).join()?.tasks.iter().any(|task| task.background));
        Ok(())
    });
}

#[test]
fn a_seed_shuffles_within_each_class() {
    let order = |seed| {
        let trace = Trace::default();
        let main = || {
            for (ours, theirs) in [("x", "a"), ("y", "b"), ("z", "c")] {
                background().spawn(turns(&trace, ours, 1)).unwrap();
                spawn(turns(&trace, theirs, 1));
            }
        };
        Builder::new().seed(seed).run(main).unwrap();
        trace.text()
    };
    let orders = BTreeSet::from_iter((0..300).map(order));
    assert_eq!(orders.len(), 36, "{orders:?}");
    assert!(orders.iter().all(|order| !order[..5].contains(['x', 'y', 'z'])), "{orders:?}");
    assert_eq!(order(7), order(7));
}

#[test]
fn they_are_cancelled_deadlock_and_hold_a_virtual_clock_as_others_do() {
    let outcome = Builder::new().virtual_time().run(|| {
        let start = turnwise::time::now();
        let late = spawn(|| sleep(HOUR));
        let busy = background()
            .spawn(|| (0..100).try_for_each(|_| yield_now()).map(|()| turnwise::time::now()))?;
        assert_eq!(busy.join()??, start);
        let sleeper = background().spawn(|| sleep(HOUR))?;
        sleep(SECOND)?;
        sleeper.cancel();
        assert_cancelled(sleeper.join()?);
        late.join()??;
        let (_sender, receiver) = channel::bounded::<()>(0);
        background().spawn(move || receiver.recv().is_ok())?.join().map_err(io::Error::from)
    });
    assert_has(outcome.unwrap_err(), "[background]");
}

#[test]
fn a_crowd_whose_sockets_are_ready_is_not_found_again_by_each_poll() {
    // With a seed, a poll follows each turn whatever the time.
    check(Builder::new().seed(1), || {
        let pairs = Vec::from_iter((0..200).map(|_| tcp_pair().unwrap()));
        let peek = |stream: &TcpStream| stream.peek(&mut [0]).map(drop);
        scope(|scope| {
            let readers =
                Vec::from_iter(pairs.iter().map(|(near, _)| behind(scope, move || peek(near))));
            settle();
            // These calls do not switch tasks, so every socket is ready by the next poll.
            for (near, far) in &pairs {
                far.try_write(b"x")?;
                while near.try_peek(&mut [0]).is_err() {}
            }
            let before = inspect::stats().poller_waits;
            readers.into_iter().try_for_each(|reader| reader.join()?)?;
            let polls_with_events = inspect::stats().poller_waits - before;
            assert!(polls_with_events < 20, "{polls_with_events}");
            Ok(())
        })
    });
}

#[test]
fn in_a_step_each_has_one_turn_while_no_other_is_ready() -> io::Result<()> {
    let (mut dispatcher, trace) = (Builder::new().virtual_time().build()?, Trace::default());
    background().spawn(turns(&trace, "x", 2))?;
    background().spawn(turns(&trace, "y", 2))?;
    dispatcher.spawn(turns(&trace, "a", 2))?;
    while dispatcher.step() != Next::Done {
        trace.note("|");
    }
    assert_eq!(trace.text(), "a | a | x y | x y |");
    Ok(())
}

/// After how many steps a background task has had ten turns, beside a task that only yields.
fn steps_for_ten_turns(builder: Builder, between_steps: impl Fn(&mut Dispatcher)) -> Option<usize> {
    let mut dispatcher = builder.build().unwrap();
    dispatcher.spawn(|| while yield_now().is_ok() {}).unwrap();
    let worker = background().spawn(|| (0..9).try_for_each(|_| yield_now())).unwrap();
    (1..1000).find(|_| (dispatcher.step(), between_steps(&mut dispatcher), worker.is_finished()).2)
}

#[test]
fn they_do_not_starve_in_steps_that_others_fill() {
    assert_eq!(steps_for_ten_turns(Builder::new().virtual_time(), |_| ()), Some(150));
}

#[test]
fn they_have_a_turn_in_each_frame_beside_a_task_that_yields_in_each() {
    assert_eq!(
        steps_for_ten_turns(Builder::new().virtual_time(), |it| it.advance(SECOND)),
        Some(11)
    );
    // On real time a turn that the system interrupts must be made up for, which takes more frames.
    let frames = steps_for_ten_turns(Builder::new(), |_| std::thread::sleep(20 * MILLISECOND));
    assert!(frames.is_some_and(|frames| (11..100).contains(&frames)), "{frames:?}");
}

#[test]
fn what_they_are_owed_does_not_lengthen_a_step() -> io::Result<()> {
    for limit in [None, Some(Duration::ZERO)] {
        let (mut dispatcher, count) = (Builder::new().build()?, Rc::new(Cell::new(0)));
        (0..20).for_each(|_| {
            _ = spawn(|| while (std::thread::sleep(MILLISECOND), yield_now()).1.is_ok() {})
        });
        let theirs = count.clone();
        background().spawn(move || while (theirs.update(|it| it + 1), yield_now()).1.is_ok() {})?;
        match limit {
            Some(limit) => dispatcher.step_for(limit),
            None => dispatcher.step(),
        };
        assert_eq!(count.get(), 1);
    }
    Ok(())
}
