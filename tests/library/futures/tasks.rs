//! A spawned future is a task like any other, but for its stack.

use std::cell::Cell;
use std::collections::HashSet;
use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::task::Poll;

use futures_channel::oneshot;
use futures_lite::future::yield_now as yield_once;
use turnwise::inspect::{self, State};
use turnwise::sync::Mutex;
use turnwise::task::{self, JoinError};
use turnwise::{
    Builder, Coroutine, Idle, RunError, block_on, channel, future, scope, shield, sleep, spawn,
    time, timeout, yield_now,
};

use super::{own_waker, waits};
use crate::support::*;

/// Two futures with a plain task between them take three turns each.
fn take_turns() -> String {
    let trace = Trace::default();
    let turns = async |name| {
        for _ in 0..3 {
            trace.note(name);
            yield_once().await;
        }
    };
    scope(|scope| {
        scope.spawn_future(turns("a"));
        scope.spawn(|| (0..3).try_for_each(|_| (trace.note("b"), yield_now()).1));
        scope.spawn_future(turns("c"));
    });
    trace.text()
}

#[test]
fn futures_and_plain_tasks_share_one_run_list() {
    assert_eq!(turnwise::run(take_turns), "a b c a b c a b c");
}

#[test]
fn a_seed_shuffles_futures_and_repeats_its_order() {
    let order = |seed| Builder::new().seed(seed).run(take_turns).unwrap();
    assert!((0..20).all(|seed| order(seed) == order(seed)));
    assert!(HashSet::<String>::from_iter((0..20).map(order)).len() > 10);
}

#[test]
fn thousands_wait_with_no_stack() {
    on_virtual_time(|| {
        let start = time::now();
        let nap = |n| future::spawn(async move { (future::sleep(HOUR).await, n).1 });
        let tasks = Vec::from_iter((0..10_000).map(nap));
        yield_now()?;
        let stats = inspect::stats();
        assert_eq!((stats.tasks, stats.timers, stats.stacks), (10_001, 10_000, 1));
        assert!(stats.idle_stacks <= 1, "{stats:?}");
        assert!(tasks.into_iter().map(|task| task.join().unwrap().unwrap()).eq(0..10_000));
        assert_eq!(time::now() - start, HOUR);
        Ok(())
    });
}

#[test]
fn a_blocking_call_keeps_the_stack_until_the_poll_returns() {
    on_virtual_time(|| {
        let (sender, receiver) = channel::bounded::<u8>(0);
        let task = future::spawn(async move {
            let first = receiver.recv()?;
            future::sleep(SECOND).await;
            sleep(SECOND)?;
            io::Result::Ok(first + receiver.recv()?)
        });
        settle();
        assert_eq!((inspect::stats().stacks, waits()), (2, vec!["a value from a channel"]));
        sender.send(1)?;
        settle();
        assert_eq!((inspect::stats().stacks, waits()), (1, vec!["a timer"]));
        sender.send(2)?;
        assert_eq!(task.join()???, 3);
        Ok(())
    });
}

#[test]
fn a_poll_may_use_timeouts_scopes_coroutines_and_block_on() {
    on_virtual_time(|| {
        let task = future::spawn(async {
            assert_kind(timeout(SECOND, || block_on(pending::<()>())), ErrorKind::TimedOut);
            yield_once().await;
            let child = scope(|scope| scope.spawn_future(async { 1 }).join())??;
            let mut numbers =
                Coroutine::new(|yielder, ()| (2..4).try_for_each(|n| yielder.suspend(n)));
            let first = numbers.next().unwrap()?;
            future::sleep(SECOND).await;
            io::Result::Ok([child, first, numbers.next().unwrap()?])
        });
        assert_eq!(task.join()???, [1, 2, 3]);
        Ok(())
    });
}

#[test]
fn a_cancelled_future_is_dropped_inside_its_task() {
    on_virtual_time(|| {
        let (trace, start) = (Trace::default(), time::now());
        let notes = trace.clone();
        let task = future::spawn(async move {
            let _guard = OnDrop(|| {
                assert_cancelled(sleep(SECOND));
                shield(|| sleep(SECOND)).unwrap();
                notes.note("dropped");
            });
            future::sleep(HOUR).await;
            notes.note("woken");
        });
        settle();
        task.cancel();
        assert_cancelled(task.join()?);
        assert_eq!((trace.text(), time::now() - start), ("dropped".into(), SECOND));
        Ok(())
    });
}

#[test]
fn a_future_that_is_cancelled_before_its_turn_is_never_polled() {
    on_virtual_time(|| {
        let is_polled = Rc::new(Cell::new(false));
        let theirs = is_polled.clone();
        let task = future::spawn(async move { theirs.set(true) });
        task.cancel();
        assert_cancelled(task.join()?);
        assert_eq!((is_polled.get(), Rc::strong_count(&is_polled)), (false, 1));
        Ok(())
    });
}

#[test]
fn of_a_wake_up_and_a_cancel_the_first_decides() {
    on_virtual_time(|| {
        let [(early, first), (late, second)] = [(); 2].map(|()| oneshot::channel());
        let (first, second) = (future::spawn(first), future::spawn(second));
        settle();
        early.send(1).unwrap();
        first.cancel();
        second.cancel();
        late.send(2).unwrap();
        assert_eq!(first.join()??, Ok(1));
        assert_cancelled(second.join()?);
        Ok(())
    });
}

#[test]
fn a_wake_up_during_a_poll_beats_a_cancel_after_it() {
    on_virtual_time(|| {
        let task = future::spawn(async { (yield_once().await, 7).1 });
        yield_now()?;
        task.cancel();
        assert_eq!(task.join()??, 7);
        Ok(())
    });
}

#[test]
fn a_cancel_fails_the_blocking_call_in_a_poll_and_that_poll_is_the_last() {
    on_virtual_time(|| {
        let polls = Cell::new(0);
        scope(|scope| {
            let task = scope.spawn_future(poll_fn(|context| {
                polls.update(|polls| polls + 1);
                context.waker().wake_by_ref();
                assert_cancelled(sleep(HOUR));
                Poll::<()>::Pending
            }));
            settle();
            task.cancel();
            assert_cancelled(task.join().unwrap());
        });
        assert_eq!(polls.get(), 1);
        Ok(())
    });
}

#[test]
fn a_timeout_round_a_scope_drops_its_futures() {
    on_virtual_time(|| {
        let dropped = Cell::new(0);
        let hang = async || {
            let _guard = OnDrop(|| dropped.update(|count| count + 1));
            pending::<()>().await;
        };
        let outcome = timeout(SECOND, || {
            scope(|scope| [(); 1000].map(|()| scope.spawn_future(hang()))[0].wait())
        });
        assert_kind(outcome, ErrorKind::TimedOut);
        assert_eq!(dropped.get(), 1000);
        Ok(())
    });
}

#[test]
fn a_daemon_is_dropped_when_the_run_ends_and_any_other_is_waited_for() {
    let trace = Trace::default();
    let note_after = |delay, name| {
        let trace = trace.clone();
        async move {
            let _guard = OnDrop(|| trace.note(format!("{name}-dropped")));
            future::sleep(delay).await;
            trace.note(name);
        }
    };
    let main = || {
        task::Builder::new().daemon(true).spawn_future(note_after(HOUR, "daemon")).unwrap();
        future::spawn(note_after(SECOND, "plain"));
    };
    Builder::new().virtual_time().run(main).unwrap();
    assert_eq!(trace.text(), "plain plain-dropped daemon-dropped");
}

#[test]
fn a_panic_in_a_poll_or_in_the_drop_goes_to_the_handle() {
    struct Bomb(Poll<()>);
    impl Future for Bomb {
        type Output = ();
        fn poll(self: std::pin::Pin<&mut Self>, _: &mut std::task::Context<'_>) -> Poll<()> {
            self.0
        }
    }
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("in the drop");
        }
    }
    on_virtual_time(|| {
        let held = Rc::new(());
        let theirs = held.clone();
        let polled = future::spawn(async move {
            let _held = theirs;
            yield_once().await;
            panic!("in a poll");
        });
        let [ready, cancelled] = [Poll::Ready(()), Poll::Pending].map(|it| future::spawn(Bomb(it)));
        settle();
        cancelled.cancel();
        assert_has(polled.join().map(drop).unwrap_err(), "in a poll");
        assert_has(ready.join().unwrap_err(), "in the drop");
        assert_has(cancelled.join().unwrap_err(), "in the drop");
        assert_eq!(Rc::strong_count(&held), 1);
        Ok(())
    });
}

#[test]
fn a_large_or_oddly_aligned_future_stays_where_it_was_first_polled() {
    #[repr(align(256))]
    struct Aligned([u8; 20_000]);
    on_virtual_time(|| {
        let task = future::spawn(async {
            let value = Aligned([7; 20_000]);
            let before = (&raw const value).addr();
            future::sleep(SECOND).await;
            assert_eq!(((&raw const value).addr(), before % 256), (before, 0));
            value
        });
        assert_eq!(task.join()??.0, [7; 20_000]);
        Ok(())
    });
}

#[test]
fn each_poll_has_the_stack_size_that_was_asked_for() {
    #[inline(never)]
    fn use_two_mebibytes() -> usize {
        std::hint::black_box(&[1_u8; 2 << 20].map(std::hint::black_box)).len()
    }
    on_virtual_time(|| {
        let deep = task::Builder::new().stack_size(32 << 20).spawn_future(async {
            let first = use_two_mebibytes();
            future::sleep(SECOND).await;
            first + use_two_mebibytes()
        })?;
        future::spawn(future::sleep(SECOND));
        assert_eq!(deep.join()??, 4 << 20);
        Ok(())
    });
}

#[test]
fn its_name_and_task_locals_last_from_poll_to_poll() {
    turnwise::task_local!(static NUMBER: Cell<u32> = Cell::new(0));
    on_virtual_time(|| {
        let start = |number: u32| {
            task::Builder::new().name(number.to_string()).spawn_future(async move {
                NUMBER.set(number);
                future::sleep(SECOND).await;
                (task::current().unwrap().name.unwrap().to_string(), NUMBER.get())
            })
        };
        let (first, second) = (start(1)?, start(2)?);
        assert_eq!([first.join()??, second.join()??], [("1".into(), 1), ("2".into(), 2)]);
        Ok(())
    });
}

#[test]
fn a_handle_of_either_kind_can_be_awaited() {
    on_virtual_time(|| {
        let (ended, panicked) = (spawn(|| 1), spawn(|| panic!("on purpose")));
        settle();
        let (plain, polled) = (spawn(|| sleep(SECOND)), future::spawn(future::sleep(HOUR)));
        let all = future::spawn(async {
            assert!(matches!(panicked.await, Err(JoinError::Panicked(_))));
            plain.await??;
            polled.await??;
            io::Result::Ok(ended.await?)
        });
        assert_eq!(block_on(all)????, 1);
        assert_eq!(scope(|scope| block_on(scope.spawn(|| 2)))??, 2);
        Ok(())
    });
}

#[test]
fn a_task_outlives_an_await_that_gave_up_and_can_still_be_cancelled() {
    on_virtual_time(|| {
        let mut join = spawn(|| sleep(HOUR)).into_future();
        assert_kind(timeout(SECOND, || block_on(&mut join)), ErrorKind::TimedOut);
        assert!(!join.is_finished());
        join.cancel();
        assert_cancelled(block_on(join)??);

        let (sender, receiver) = channel::bounded(1);
        let task = spawn(move || sleep(HOUR).map(|()| sender.send(1)));
        assert_kind(timeout(SECOND, || block_on(task)), ErrorKind::TimedOut);
        assert_eq!(receiver.recv()?, 1);
        Ok(())
    });
}

#[test]
fn a_dump_says_what_a_future_waits_for_and_where_it_was_spawned() {
    on_virtual_time(|| {
        let ((near, far), (_sender, receiver)) = (tcp_pair()?, oneshot::channel::<()>());
        scope(|scope| {
            let (timer, line) = (scope.spawn_future(future::sleep(HOUR)), line!());
            scope.spawn_future(async { future::Io::new(near).read(&mut [0]).await });
            scope.spawn_future(receiver);
            scope.spawn_future(timer);
            settle();
            assert_eq!(waits(), ["a timer", "data on a socket", "a future", "a task to end"]);
            let dump = inspect::dump_with_backtraces();
            let State::Waiting { at, .. } = dump.tasks[1].state else { panic!("{dump}") };
            assert_eq!((at.file(), at.line(), &dump.tasks[1].backtrace), (file!(), line, &None));
            assert_eq!(dump.tasks[4].blocked_by, [dump.tasks[1].identity.clone()]);
            scope.cancel();
        });
        drop(far);
        Ok(())
    });
}

#[track_caller]
fn deadlock_of(main: impl Fn()) -> String {
    let [polling, spinning] =
        [Idle::Poll, Idle::Spin].map(|idle| match Builder::new().idle(idle).run(&main) {
            Err(RunError::Deadlock(dump)) => {
                Vec::from_iter(dump.tasks.into_iter().map(|it| it.state))
            }
            other => panic!("{other:?}"),
        });
    assert_eq!(polling, spinning);
    let what = |state| if let State::Waiting { what, .. } = state { what } else { "nothing" };
    Vec::from_iter(polling.into_iter().map(what)).join(", ")
}

#[test]
fn a_future_that_nothing_can_wake_is_a_deadlock() {
    assert_eq!(deadlock_of(|| drop(future::spawn(pending::<()>()))), "a future");
    assert_eq!(deadlock_of(|| drop(block_on(pending::<()>()))), "a future");
    let forgetful = || async { (drop(own_waker().await), pending::<()>().await) };
    assert_eq!(deadlock_of(|| drop(future::spawn(forgetful()))), "a future");
}

#[test]
fn futures_that_wait_for_each_other_are_a_deadlock() {
    let through_handles = || {
        let place = Rc::new(Cell::new(None::<task::JoinHandle<io::Result<()>>>));
        let theirs = place.clone();
        let first = future::spawn(async move { drop(theirs.take().unwrap().await) });
        place.set(Some(future::spawn(async { drop(first.await) })));
    };
    assert_eq!(deadlock_of(through_handles), "a task to end, a task to end");
    let through_a_lock = || {
        let lock = Mutex::new(());
        scope(|scope| {
            let _held = lock.lock();
            drop(block_on(scope.spawn_future(async { lock.lock().map(drop) })));
        });
    };
    assert_eq!(deadlock_of(through_a_lock), "a task to end, a mutex");
}

#[test]
fn spawning_outside_a_run_says_so() {
    assert_has(panic_of(|| future::spawn(async {})), "turnwise::run");
}
