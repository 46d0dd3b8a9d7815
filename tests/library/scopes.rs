use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::mem;

use turnwise::{scope, shield, sleep, spawn, task, time, timeout, yield_now};

use crate::support::*;

#[test]
fn a_forgotten_handle_is_waited_for() {
    on_virtual_time(|| {
        let mut value = 0;
        scope(|scope| mem::forget(scope.spawn(|| sleep(HOUR).map(|()| value = 1))));
        assert_eq!(value, 1);
        Ok(())
    });
}

#[test]
fn the_borrow_outlasts_the_children_of_a_cancelled_parent() {
    on_virtual_time(|| {
        let parent = spawn(|| {
            let mut parts = vec![0; 4];
            scope(|scope| {
                for part in &mut parts {
                    scope.spawn(move || {
                        assert_cancelled(sleep(HOUR));
                        shield(|| sleep(SECOND)).map(|()| *part = 1)
                    });
                }
            });
            parts
        });
        settle();
        parent.cancel();
        assert_eq!(parent.join()?, [1; 4]);
        Ok(())
    });
}

#[test]
fn a_panic_in_the_body_cancels_the_children_and_waits_for_them() {
    on_virtual_time(|| {
        let trace = Trace::default();
        let message = panic_of(|| {
            scope(|scope| {
                scope.spawn(|| trace.note(sleep(HOUR).is_err() && shield(yield_now).is_ok()));
                panic!("the body")
            })
        });
        assert_eq!((&*message, &*trace.text()), ("the body", "true"));
        Ok(())
    });
}

#[test]
fn the_first_panic_that_no_join_took_is_resumed() {
    on_virtual_time(|| {
        let message = panic_of(|| {
            scope(|scope| {
                let joined = scope.spawn(|| panic!("first"));
                scope.spawn(|| panic!("second"));
                scope.spawn(|| panic!("third"));
                scope.spawn(|| assert_cancelled(sleep(HOUR)));
                assert_has(joined.join().unwrap_err(), "first");
            })
        });
        assert_eq!(message, "second");
        assert!(scope(|scope| scope.spawn(|| panic!("taken")).join().is_err()));
        Ok(())
    });
}

#[test]
fn a_results_destructor_runs_inside_the_scope_and_its_panic_is_resumed() {
    on_virtual_time(|| {
        let trace = Trace::default();
        scope(|scope| drop(scope.spawn(|| OnDrop(|| trace.note(sleep(HOUR).is_ok())))));
        assert_eq!(trace.text(), "true");
        let doomed = || scope(|scope| drop(scope.spawn(|| OnDrop(|| panic!("a destructor")))));
        assert_eq!(panic_of(doomed), "a destructor");
        Ok(())
    });
}

#[test]
fn cancel_strikes_the_children_old_and_new_but_not_the_body() {
    on_virtual_time(|| {
        scope(|scope| {
            let old = scope.spawn(|| sleep(HOUR));
            settle();
            scope.cancel();
            assert_cancelled(scope.spawn(yield_now).join()?);
            assert_cancelled(old.join()?);
            sleep(SECOND)
        })
    });
}

#[test]
fn a_deadline_reaches_nested_scopes() {
    on_virtual_time(|| {
        let start = time::now();
        let nest = || {
            scope(|outer| {
                outer.spawn(|| scope(|inner| inner.spawn(|| sleep(HOUR)).join()?)).join()?
            })
        };
        assert_kind(timeout(SECOND, nest), ErrorKind::TimedOut);
        assert_eq!(time::now() - start, SECOND);
        Ok(())
    });
}

#[test]
fn children_spawn_siblings() {
    fn chain<'scope>(scope: &'scope turnwise::Scope<'scope, '_>, count: &'scope Cell<u32>) {
        count.update(|count| count + 1);
        if count.get() < 1000 {
            scope.spawn(move || sleep(SECOND).map(|()| chain(scope, count)));
        }
    }
    on_virtual_time(|| {
        let count = Cell::new(0);
        scope(|scope| chain(scope, &count));
        assert_eq!(count.get(), 1000);
        io::Result::Ok(())
    });
}

#[test]
fn a_daemon_child_is_cancelled_once_the_body_and_the_other_children_have_ended() {
    on_virtual_time(|| {
        let (start, trace) = (time::now(), &Trace::default());
        scope(|scope| {
            let heartbeat = || {
                while sleep(2 * SECOND).is_ok() {
                    trace.note("beat");
                }
                // What it starts on its way out is waited for too.
                scope.spawn(|| trace.note(shield(|| sleep(SECOND)).map_or("", |()| "farewell")));
            };
            task::Builder::new().daemon(true).spawn_scoped(scope, heartbeat)?;
            sleep(3 * SECOND)?;
            scope.spawn(|| sleep(2 * SECOND).map(|()| trace.note("done")));
            io::Result::Ok(())
        })?;
        assert_eq!((&*trace.text(), time::now() - start), ("beat beat done farewell", 6 * SECOND));
        yield_now()
    });
}

#[test]
fn a_daemon_still_waits_for_its_plain_children() {
    on_virtual_time(|| {
        let daemon = || scope(|scope| drop(scope.spawn(|| sleep(HOUR).unwrap())));
        let start = time::now();
        task::Builder::new().daemon(true).spawn(daemon)?.join()?;
        assert_eq!(time::now() - start, HOUR);
        Ok(())
    });
}

#[test]
fn only_the_deadline_that_struck_a_deep_chain_of_scopes_is_blamed() {
    fn chain(depth: u32, timeouts: &Cell<u32>) -> io::Result<()> {
        let limit = if depth == 1500 { SECOND } else { HOUR };
        let rest = || match depth {
            0 => sleep(2 * HOUR),
            _ => scope(|scope| scope.spawn(|| chain(depth - 1, timeouts)).join()?),
        };
        timeout(limit, rest).inspect_err(|error| {
            timeouts.update(|count| count + u32::from(error.kind() == ErrorKind::TimedOut));
        })
    }
    on_virtual_time(|| {
        let timeouts = Cell::new(0);
        assert_kind(chain(2000, &timeouts), ErrorKind::TimedOut);
        assert_eq!(timeouts.get(), 501);
        Ok(())
    });
}
