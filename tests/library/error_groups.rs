//! `try_scope` and `try_map`.

use std::cell::Cell;
use std::io::{self, ErrorKind};

use turnwise::{
    channel, inspect, scope, shield, sleep, time, timeout, try_map, try_scope, yield_now,
};

use crate::support::*;

fn fail_after(seconds: u32, text: &str) -> io::Result<()> {
    sleep(seconds * SECOND).and(Err(io::Error::other(text)))
}

#[test]
fn a_childs_error_stops_the_body_and_the_others_and_is_the_result() {
    on_virtual_time(|| {
        let (start, trace) = (time::now(), Trace::default());
        let outcome = try_scope(|scope| {
            scope.spawn(|| fail_after(9, "too late").inspect_err(|_| trace.note("sibling")));
            scope.spawn(|| {
                let _ = sleep(HOUR);
                shield(|| fail_after(2, "in clean-up")).inspect_err(|_| trace.note("cleaned"))
            });
            scope.spawn(|| fail_after(1, "first"));
            sleep(HOUR).inspect_err(|_| trace.note("body"))
        });
        assert_eq!(outcome.unwrap_err().to_string(), "first");
        assert_eq!((&*trace.text(), time::now() - start), ("body sibling cleaned", 3 * SECOND));
        sleep(SECOND)
    });
}

#[test]
fn the_bodys_error_stops_the_children_and_a_late_error_beats_its_ok() {
    on_virtual_time(|| {
        let start = time::now();
        let early = try_scope(|scope| {
            scope.spawn(|| sleep(HOUR).map_err(|_| "cancelled"));
            Err::<(), _>("body")
        });
        let late = try_scope(|scope| {
            scope.spawn(|| {
                scope.spawn(|| Err("sibling"));
                Ok(())
            });
            Ok(1)
        });
        assert_eq!((early, late, time::now()), (Err("body"), Err("sibling"), start));
        Ok(())
    });
}

#[test]
fn success_waits_for_all_unless_the_children_are_dismissed() {
    on_virtual_time(|| {
        let (start, value) = (time::now(), Cell::new(0));
        try_scope(|scope| {
            scope.spawn(|| sleep(SECOND).map(|()| value.set(7)));
            io::Result::Ok(())
        })?;
        let answer = try_scope(|scope| {
            scope.spawn(|| sleep(HOUR));
            scope.cancel();
            sleep(SECOND).map(|()| 6 * value.get())
        })?;
        assert_eq!((answer, time::now() - start), (42, 2 * SECOND));
        Ok(())
    });
}

#[test]
fn a_childs_panic_stops_the_body_and_goes_on() {
    on_virtual_time(|| {
        let start = time::now();
        let group = || {
            try_scope(|scope| {
                scope.spawn(|| panic!("in a child"));
                sleep(HOUR)
            })
        };
        assert_eq!((&*panic_of(group), time::now()), ("in a child", start));
        sleep(SECOND)
    });
}

#[test]
fn timeouts_outside_and_inside_keep_their_meaning() {
    on_virtual_time(|| {
        assert_kind(timeout(SECOND, || try_map(0..9, 3, |_| sleep(HOUR))), ErrorKind::TimedOut);
        let outcome = try_scope(|scope| {
            scope.spawn(|| timeout(SECOND, || sleep(HOUR)));
            assert_cancelled(timeout(2 * SECOND, || sleep(HOUR)));
            Ok(())
        });
        assert_kind(outcome, ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn a_map_keeps_order_and_its_limit_and_takes_items_only_as_places_come_free() {
    on_virtual_time(|| {
        let (taken, ended, most) = (Cell::new(0), Cell::new(0), Cell::new(0));
        let items = (0..5000_u32).inspect(|_| {
            taken.update(|taken| taken + 1);
            most.update(|most| most.max(taken.get() - ended.get()));
        });
        let results = try_map(items, 70, |number| {
            sleep(number * 7919 % 100 * MILLISECOND)?;
            ended.update(|ended| ended + 1);
            io::Result::Ok(number)
        })?;
        assert!(results.into_iter().eq(0..5000));
        assert_eq!(most.get(), 70);
        Ok(())
    });
}

#[test]
fn after_an_error_a_map_takes_and_starts_nothing() {
    on_virtual_time(|| {
        let (mut items, trace) = (0.., Trace::default());
        let outcome = try_map(&mut items, 4, |number| {
            trace.note(number);
            if number == 1 { Err(io::Error::other("bad item")) } else { sleep(HOUR) }
        });
        assert_eq!(outcome.unwrap_err().to_string(), "bad item");
        assert_eq!((&*trace.text(), items.next()), ("0 1", Some(4)));
        Ok(())
    });
}

#[test]
fn a_map_over_a_channel_that_is_cut_off_is_no_short_success() {
    on_virtual_time(|| {
        let (sender, receiver) = channel::unbounded();
        sender.send(1)?;
        assert_kind(timeout(SECOND, || try_map(&receiver, 2, io::Result::Ok)), ErrorKind::TimedOut);
        assert_kind(try_map([1], 0, io::Result::Ok), ErrorKind::InvalidInput);
        assert_eq!(try_map([0; 0], usize::MAX, io::Result::Ok)?, [0; 0]);
        Ok(())
    });
}

#[test]
fn a_dump_shows_the_callers_line_for_a_map_and_its_tasks() {
    on_virtual_time(|| {
        scope(|scope| {
            scope.spawn(|| try_map(0..2, 1, |_| sleep(HOUR)));
            (0..3).try_for_each(|_| yield_now())?;
            let dump = inspect::dump().to_string();
            assert_has(&dump, "a free place in `try_map` at tests/library/error_groups.rs");
            assert!(!dump.contains("src/"), "{dump}");
            scope.cancel();
            Ok(())
        })
    });
}

#[test]
fn a_map_of_endless_items_with_no_limit_lets_its_calls_run() {
    on_virtual_time(|| {
        let items = (0..).inspect(|&item| assert!(item < 100_000, "the calls have had no turn"));
        let fail = |item| if item < 5 { Ok(()) } else { Err(io::Error::other("the sixth")) };
        assert_has(try_map(items, usize::MAX, fail).unwrap_err(), "the sixth");
        Ok(())
    });
}
