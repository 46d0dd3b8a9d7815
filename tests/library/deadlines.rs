//! `within`, `remaining` and `checkpoint`.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use turnwise::coroutine::{Step, Yielder};
use turnwise::time::{remaining, within};
use turnwise::{Coroutine, scope, shield, sleep, spawn, task, timeout, try_scope, yield_now};

use crate::support::*;

#[derive(Debug, PartialEq)]
struct LibraryError;

#[test]
fn within_gives_elapsed_exactly_when_its_deadline_has_struck_a_call() {
    on_virtual_time(|| {
        let ask = |time| sleep(time).map_err(|_| LibraryError);
        assert_eq!(within(HOUR, || ask(SECOND)), Ok(Ok(())));
        assert_eq!(within(HOUR, || Err::<(), _>(LibraryError)), Ok(Err(LibraryError)));
        assert_eq!(within(SECOND, || shield(|| ask(HOUR))), Ok(Ok(())));
        assert_kind(within(SECOND, || ask(HOUR)).map_err(io::Error::from), ErrorKind::TimedOut);
        assert!(within(SECOND, || ask(HOUR).is_ok()).is_err());
        assert!(within(SECOND, || scope(|scope| drop(scope.spawn(|| ask(HOUR))))).is_err());

        let mut inner = None;
        assert!(within(SECOND, || inner = Some(within(HOUR, || ask(HOUR)))).is_err());
        assert_eq!(inner, Some(Ok(Err(LibraryError))));
        Ok(())
    });
}

#[test]
fn remaining_counts_to_the_nearest_deadline_that_can_strike() {
    assert_eq!(remaining(), None);
    on_virtual_time(|| {
        let seconds = || remaining().map(|left| left.as_secs());
        assert_eq!(seconds(), None);
        within(10 * SECOND, || {
            sleep(SECOND)?;
            assert_eq!(seconds(), Some(9));
            assert_eq!((within(2 * SECOND, seconds)?, within(HOUR, seconds)?), (Some(2), Some(9)));
            assert_eq!((shield(seconds), shield(|| within(HOUR, seconds))?), (None, Some(3600)));
            assert_eq!(scope(|scope| scope.spawn(seconds).join())?, Some(9));
            assert_eq!(spawn(seconds).join()?, None);
            let step = Coroutine::new(move |_: &Yielder<(), ()>, ()| seconds()).resume(());
            assert!(matches!(step, Step::Return(Some(9))));
            shield(|| sleep(HOUR))?;
            assert_eq!(within(HOUR, remaining)?, Some(Duration::ZERO));
            io::Result::Ok(())
        })??;
        let _ = try_scope(|scope| {
            scope.spawn(|| Err(()));
            assert_cancelled(sleep(HOUR));
            assert_eq!(remaining(), None);
            Ok(())
        });
        Ok(())
    });
}

#[test]
fn a_loop_of_checkpoints_yields_now_and_then_and_can_be_cancelled() {
    task::checkpoint().unwrap();
    on_virtual_time(|| {
        let steps = Cell::new(0);
        let step = |_| task::checkpoint().map(|()| steps.update(|steps| steps + 1));
        scope(|scope| {
            let worker = scope.spawn(|| (0..).try_for_each(step));
            (0..10).try_for_each(|_| yield_now())?;
            assert!((1270..1300).contains(&steps.get()), "{steps:?}");
            worker.cancel();
            assert_cancelled(worker.join()?);
            Ok(())
        })
    });
}

#[test]
fn a_timeout_strikes_a_loop_of_long_steps_within_a_few_of_them() {
    on_real_time(|| {
        let mut steps = 0;
        let step = |_| {
            std::thread::sleep(5 * MILLISECOND);
            steps += 1;
            task::checkpoint()
        };
        assert_kind(timeout(MILLISECOND, || (0..100).try_for_each(step)), ErrorKind::TimedOut);
        assert!(steps <= 3, "{steps}");
        Ok(())
    });
}
