//! Dumps and statistics of a whole runtime.

use std::io;
use std::sync::{Arc, Barrier};

use turnwise::inspect::{self, State};
use turnwise::runtime::{JoinHandle, Runtime};
use turnwise::{Builder, sleep};

use super::{Hog, count_waiting};
use crate::support::*;

/// A runtime of two schedulers, and on each a task that does `work`.
fn on_both<T: Send + 'static>(work: fn() -> T) -> io::Result<(Runtime, [JoinHandle<T>; 2])> {
    let (runtime, both) = (Builder::new().start(2)?, Arc::new(Barrier::new(2)));
    let spawn = |both: Arc<Barrier>| runtime.handle().spawn(move || (both.wait(), work()).1);
    let tasks = [spawn(both.clone())?, spawn(both)?];
    Ok((runtime, tasks))
}

#[test]
fn they_cover_every_scheduler_from_inside_and_outside() -> io::Result<()> {
    let (runtime, _sleepers) = on_both(|| sleep(HOUR))?;
    let handle = runtime.handle();
    eventually(|| count_waiting(&handle, "a timer") == 2 && handle.stats().timers == 2);
    let (dump, stats) = (handle.dump(), handle.stats());
    assert_eq!(Vec::from_iter(dump.tasks.iter().map(|task| task.scheduler)), [0, 1]);
    assert_eq!((stats.schedulers, stats.tasks, stats.stacks, stats.queued), (2, 2, 2, 0));
    for part in ["2 tasks on 2 schedulers", "[on turnwise-0]", "[on turnwise-1]", file!()] {
        assert_has(&dump, part);
    }
    assert!(handle.dump_with_backtraces().tasks.iter().all(|task| task.backtrace.is_some()));

    let (dump, stats) = handle.spawn(|| (inspect::dump(), inspect::stats()))?.join()?;
    let running = dump.tasks.iter().filter(|task| task.state == State::Running).count();
    assert_eq!((dump.tasks.len(), running, stats.tasks, stats.timers), (3, 1, 3, 2));
    Ok(())
}

#[test]
fn two_schedulers_can_dump_each_other_at_once() -> io::Result<()> {
    let (_runtime, dumpers) =
        on_both(|| (0..100).all(|_| inspect::dump().schedulers.iter().all(|it| !it.is_silent)))?;
    assert_eq!(dumpers.map(|task| task.join().unwrap()), [true; 2]);
    Ok(())
}

#[test]
fn a_stuck_scheduler_is_named_and_the_work_behind_it_is_counted() -> io::Result<()> {
    let runtime = Builder::new().start(1)?;
    let (handle, _hog) = (runtime.handle(), Hog::stuck(&runtime.handle())?);
    (0..3).try_for_each(|_| handle.spawn(|| ()).map(drop))?;
    let (dump, stats) = (handle.dump(), handle.stats());
    assert_eq!((dump.schedulers[0].is_silent, stats.tasks, stats.queued), (true, 1, 3));
    assert_has(dump, "and 3 not started\n\nturnwise-0 did not answer");
    Ok(())
}

#[test]
fn a_drop_that_tasks_hold_up_names_them() {
    isolated(|| {
        let (log, runtime) =
            (Log::start(log::LevelFilter::Error), Builder::new().start(1).unwrap());
        let linger = move || turnwise::shield(|| eventually(|| log.text().contains("still waits")));
        runtime.handle().spawn(linger).unwrap();
        drop(runtime);
        assert_has(log.text(), file!());
    });
}
