//! Work that a cancellation has cut short never looks finished, and work that it has not keeps its result.

use std::future::pending;
use std::io::{self, ErrorKind, Write};

use turnwise::channel::{self, RecvError, SendError, shared};
use turnwise::fs::{self, File};
use turnwise::runtime::Handle;
use turnwise::sync::shared::{Latch, Pool};
use turnwise::time::within;
use turnwise::{
    JoinError, inspect, scope, shield, sleep, spawn, task, timeout, try_scope, unblock, yield_now,
};

use crate::support::*;

#[test]
fn a_draft_that_is_cut_short_does_not_replace_the_good_file() {
    let folder = tempfile::tempdir().unwrap();
    let (draft, good) = (folder.path().join("draft"), folder.path().join("good"));
    on_virtual_time(|| {
        fs::write(&good, "whole")?;
        let (sender, values) = channel::unbounded();
        (0..3).try_for_each(|value| sender.send(value))?;
        let save = || {
            let mut file = File::create(&draft)?;
            for value in values {
                file.write_all(&[value?])?;
            }
            fs::rename(&draft, &good)
        };
        assert_kind(timeout(SECOND, save), ErrorKind::TimedOut);
        assert_eq!((fs::read(&good)?, fs::read(&draft)?), (b"whole".into(), vec![0, 1, 2]));
        Ok(())
    });
}

macro_rules! iterates {
    ($name:ident, $unbounded:path) => {
        #[test]
        fn $name() {
            on_virtual_time(|| {
                let (sender, receiver) = $unbounded();
                let mut values = receiver.clone().into_iter();
                sender.send(1)?;
                let mut seen = Vec::new();
                assert!(within(SECOND, || seen.extend(&mut values)).is_err());
                assert_cancelled(seen.pop().unwrap());
                assert!(matches!(seen[..], [Ok(1)]));

                // Another cancellation has an error of its own, even if it strikes between two calls.
                let mut count = None;
                let late =
                    || shield(|| sleep(HOUR)).map(|()| count = Some(values.by_ref().count()));
                assert!(within(SECOND, late).is_err() && count == Some(1));
                let task = spawn({
                    let receiver = receiver.clone();
                    move || receiver.iter().count()
                });
                task.cancel();
                assert_eq!(task.join()?, 1);

                let mut count = None;
                panic_of(|| {
                    let _unwinding = OnDrop(|| count = Some(receiver.iter().count()));
                    panic!("planned");
                });
                assert_eq!(count, Some(1));

                sender.send(2).map(|()| drop(sender))?;
                assert_eq!(values.collect::<io::Result<Vec<_>>>()?, [2]);
                Ok(())
            });
        }
    };
}

iterates!(a_local_iterator_gives_one_error_and_misses_nothing, channel::unbounded);
iterates!(a_shared_iterator_gives_one_error_and_misses_nothing, shared::unbounded);

#[test]
fn a_listing_that_a_deadline_ends_is_timed_out() {
    on_virtual_time(|| {
        let mut entries = fs::read_dir(".")?;
        for _ in 0..2 {
            let mut count = 0;
            let late = || shield(|| sleep(HOUR)).map(|()| count = entries.by_ref().count());
            assert_kind(timeout(SECOND, late), ErrorKind::TimedOut);
            assert_eq!(count, 1);
        }
        assert_eq!(entries.count(), std::fs::read_dir(".")?.count());
        Ok(())
    });
}

#[test]
fn children_that_nobody_joins_time_their_scope_out() {
    on_virtual_time(|| {
        let (_sender, values) = channel::unbounded::<u8>();
        let times_out = |work: &dyn Fn() -> io::Result<()>| {
            assert_kind(timeout(SECOND, work), ErrorKind::TimedOut)
        };
        times_out(&|| {
            scope(|scope| task::Builder::new().spawn_scoped(scope, || sleep(HOUR)).map(drop))
        });
        times_out(&|| {
            scope(|scope| {
                task::Builder::new().spawn_scoped_future(scope, pending::<()>()).map(drop)
            })
        });
        let passes_on = || values.iter().try_for_each(|value| value.map(drop));
        let hides = || values.iter().flatten().try_for_each(|_| Ok(()));
        for child in [&passes_on as &dyn Fn() -> io::Result<()>, &hides] {
            times_out(&|| {
                try_scope(|scope| {
                    scope.spawn(child);
                    Ok(())
                })
            });
        }
        Ok(())
    });
}

#[test]
fn every_kind_of_error_can_stand_in_for_an_ok() {
    fn hide<E: turnwise::time::TimeoutError>() -> E {
        timeout(SECOND, || Ok(sleep(HOUR))).unwrap_err()
    }
    on_virtual_time(|| {
        assert_eq!(
            (hide::<RecvError>(), hide::<SendError<u8>>()),
            (RecvError::TimedOut, SendError::Elapsed)
        );
        assert!(matches!(hide(), JoinError::TimedOut));
        assert_eq!(io::Error::from(hide::<SendError<u8>>()).kind(), ErrorKind::TimedOut);
        let boxed = hide::<Box<dyn std::error::Error>>();
        assert_eq!(boxed.downcast::<io::Error>().unwrap().kind(), ErrorKind::TimedOut);

        let (sender, _receiver) = channel::bounded(0);
        assert_eq!(timeout(SECOND, || sender.send(7)), Err(SendError::TimedOut(7)));
        let nested = timeout(SECOND, || sleep(HOUR).or(Err(SendError::<u8>::Elapsed)));
        assert_eq!(nested, Err(SendError::Elapsed));
        Ok(())
    });
}

#[test]
fn work_that_ends_as_its_waiter_is_cancelled_keeps_its_result() {
    on_virtual_time(|| {
        let strike = || shield(|| sleep(2 * SECOND));
        // A cancelled call yields before it fails, and the task ends in that moment.
        assert_eq!(timeout(SECOND, || strike().and_then(|()| Ok(spawn(|| 7).join()?)))?, 7);
        let sent = || {
            strike()?;
            let release = Latch::new();
            let task = Handle::current().spawn({
                let release = release.clone();
                move || release.wait().map(|()| 8)
            })?;
            shield(|| sleep(SECOND))?;
            release.set();
            task.join()?
        };
        assert_eq!(timeout(SECOND, sent)?, 8);
        Ok(())
    });
    on_real_time(|| {
        let (stop, (release, released)) = (Latch::new(), std::sync::mpsc::channel());
        scope(|scope| {
            let waiter =
                scope.spawn(|| stop.until_set(|| unblock(move || released.recv().map(|()| 9))));
            settle();
            stop.set();
            // Its turn comes after the cancel, and before the waiter's.
            scope.spawn(move || release.send(()).map(|()| std::thread::sleep(SECOND / 2)));
            assert_eq!(waiter.join()???, Ok(9));
            Ok(())
        })
    });
}

#[cfg(feature = "tls")]
#[test]
fn a_tls_write_that_counts_its_bytes_is_not_timed_out_but_write_all_is() {
    on_virtual_time(|| {
        let ((mut near, mut far), mut written) = (crate::tls::secure(local_pair()?)?, 0);
        while let Ok(count) = timeout(SECOND, || near.write(&[1; 10_000])) {
            written += count as u64;
        }
        assert_kind(timeout(SECOND, || near.write_all(&[])), ErrorKind::TimedOut);
        let reader = spawn(move || io::copy(&mut far, &mut io::sink()));
        near.shutdown()?;
        assert_eq!(reader.join()??, written);
        Ok(())
    });
}

#[test]
fn until_set_fails_exactly_when_its_latch_has_made_a_call_fail() {
    assert_has(panic_of(|| Latch::new().until_set(|| ())), "until_set");
    on_virtual_time(|| {
        let after_a_second = || {
            let latch = Latch::new();
            let theirs = latch.clone();
            spawn(move || sleep(SECOND).map(|()| theirs.set()));
            latch
        };
        assert_eq!(Latch::new().until_set(|| sleep(HOUR).map(|()| 7))??, 7);
        assert_cancelled(after_a_second().until_set(|| sleep(HOUR).is_ok()));
        assert_cancelled(after_a_second().until_set(|| scope(|it| drop(it.spawn(|| sleep(HOUR))))));
        after_a_second().until_set(|| shield(|| sleep(HOUR)))??;

        let set = Latch::new();
        set.set();
        assert_eq!(set.until_set(|| 7)?, 7);
        assert_cancelled(set.until_set(yield_now));
        sleep(SECOND)?;

        // What strikes from further out is not the latch's doing, and the reverse.
        let mut inner = None;
        assert!(within(SECOND, || inner = Some(Latch::new().until_set(|| sleep(HOUR)))).is_err());
        assert_cancelled(inner.unwrap()?);
        assert_cancelled(within(HOUR, || set.until_set(|| sleep(HOUR)))?);
        within(SECOND, || Latch::new().until_set(|| shield(|| sleep(HOUR))))???;
        assert_eq!(inspect::stats().tasks, 1);
        Ok(())
    });
}

#[test]
fn until_set_spoils_no_lease_and_passes_a_panic_on() {
    in_both_idle_modes(|| {
        let (pool, latch) = (Pool::new(1, || Ok(0)), Latch::new());
        for expected in 1..=2 {
            let uses = pool.with(|uses| latch.until_set(|| (*uses += 1, yield_now(), *uses).2))?;
            assert_eq!(uses, expected);
        }
        assert_eq!(panic_of(|| latch.until_set(|| panic!("planned"))), "planned");
        assert_eq!(inspect::stats().tasks, 1);
        Ok(())
    });
}

#[test]
fn one_latch_ends_thousands_from_another_thread_beside_a_task_that_never_pauses() {
    in_both_idle_modes(|| {
        let stop = Latch::new();
        scope(|scope| {
            let mut tasks =
                Vec::from_iter((0..3000).map(|_| scope.spawn(|| stop.until_set(|| sleep(HOUR)))));
            settle();
            tasks.push(scope.spawn(|| stop.until_set(|| (0..).try_for_each(|_: u64| yield_now()))));
            let theirs = stop.clone();
            std::thread::spawn(move || theirs.set());
            tasks.into_iter().try_for_each(|task| task.join().map(assert_cancelled))
        })?;
        Ok(())
    });
}
