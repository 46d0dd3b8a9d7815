//! What every kind of wait promises. The cases are here, and the modules try them on each kind, in a run and on a
//! `Dispatcher`.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use turnwise::channel::{self, Receiver};
use turnwise::sync::Mutex;
use turnwise::{Builder, Idle, is_cancelled, scope, sleep, time, timeout, yield_now};

use crate::support::*;

/// A select on one wait, a rival channel and a deadline.
type Race<'a> = &'a dyn Fn(&Receiver<()>, Instant) -> io::Result<Winner>;

#[derive(Debug, PartialEq)]
enum Winner {
    Wait,
    Rival,
    Deadline,
}

/// Makes a [`Race`] from the wait's own arm. A block before it declares what the arm borrows.
macro_rules! race {
    ($({ $($first:tt)* })? $kind:ident($($arguments:tt)*) $(=> $then:expr)?) => {
        Some(&|rival, deadline| {
            $($($first)*)?
            turnwise::select! {
                $kind($($arguments)*) => { $($then;)? Winner::Wait }
                recv(rival) => Winner::Rival,
                sleep_until(deadline) => Winner::Deadline,
            }
        })
    };
}

mod between_threads;
mod files;
#[cfg(feature = "http")]
mod http;
mod kinds;
#[cfg(unix)] // `mkfifo` is Unix-only.
mod named_pipes;

/// One wait that is not ready at first.
struct Wait<'a> {
    wait: &'a dyn Fn() -> io::Result<()>,
    /// Makes it ready for one call, without switching tasks.
    fire: &'a dyn Fn(),
    style: Style,
    /// `None` if a select has no arm for it.
    race: Option<Race<'a>>,
    /// What a greedy task repeats, if two tasks cannot wait for the same thing.
    other: Option<&'a dyn Fn() -> io::Result<()>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `fire` claims the waiter at once.
    Claims,
    /// The dispatcher has to notice `fire`.
    Hints,
    /// It stays ready, however many wait.
    Lasts,
}

impl Wait<'_> {
    /// Checks that what was fired is still there, once.
    fn assert_pending(&self) -> io::Result<()> {
        timeout(HOUR, self.wait)?;
        self.assert_spent()
    }

    fn assert_spent(&self) -> io::Result<()> {
        if self.style != Style::Lasts {
            assert_kind(timeout(HOUR, self.wait), ErrorKind::TimedOut);
        }
        Ok(())
    }

    fn parked(&self, then: impl FnOnce(&dyn Fn())) -> io::Result<()> {
        scope(|scope| {
            let waiter = scope.spawn(self.wait);
            settle();
            assert!(!waiter.is_finished());
            then(&|| waiter.cancel());
            waiter.join().unwrap()
        })
    }
}

type Case = fn(&Wait) -> io::Result<()>;

const CASES: [(&str, Case); 9] = [
    ("woken", |it| it.parked(|_| (it.fire)()).and_then(|()| it.assert_spent())),
    ("cancelled before", |it| {
        scope(|scope| {
            let waiter = scope.spawn(it.wait);
            waiter.cancel();
            if it.style != Style::Lasts {
                (it.fire)();
            }
            assert_cancelled(waiter.join().unwrap());
        });
        if it.style == Style::Lasts {
            (it.fire)();
        }
        it.assert_pending()
    }),
    ("cancelled while parked", |it| {
        assert_cancelled(it.parked(|cancel| cancel()));
        (it.fire)();
        it.assert_pending()
    }),
    ("cancelled, then fired in the same round", |it| {
        assert_cancelled(it.parked(|cancel| (cancel(), (it.fire)()).0));
        it.assert_pending()
    }),
    ("fired, then cancelled in the same round", |it| {
        match it.parked(|cancel| ((it.fire)(), cancel()).0) {
            Ok(()) => it.assert_spent(),
            Err(error) if it.style == Style::Claims => Err(error),
            Err(_) => it.assert_pending(),
        }
    }),
    ("timed out, and a later wait is not disturbed", |it| {
        assert_kind(timeout(SECOND, it.wait), ErrorKind::TimedOut);
        let start = time::now();
        scope(|scope| {
            scope.spawn(it.fire);
            sleep(HOUR)
        })?;
        assert_eq!(time::now() - start, HOUR);
        it.assert_pending()
    }),
    ("the loser of a select", |it| {
        let (Some(race), (sender, rival)) = (it.race, channel::unbounded()) else { return Ok(()) };
        scope(|scope| {
            scope.spawn(|| (sender.try_send(()).unwrap(), (it.fire)()));
            race(&rival, time::now() + HOUR).map(|winner| assert_eq!(winner, Winner::Rival))
        })?;
        it.assert_pending()
    }),
    ("the winner of a select", |it| {
        let (Some(race), (_sender, rival)) = (it.race, channel::unbounded()) else { return Ok(()) };
        scope(|scope| {
            scope.spawn(it.fire);
            race(&rival, time::now() + HOUR).map(|winner| assert_eq!(winner, Winner::Wait))
        })?;
        it.assert_spent()
    }),
    ("a due arm wins beside a busy one", |it| {
        let (_sender, rival) = channel::unbounded();
        if let Some(race) = it.race {
            let try_once = |_| ((it.fire)(), settle(), race(&rival, time::now()).unwrap()).2;
            assert!((0..100).map(try_once).any(|winner| winner == Winner::Deadline));
        }
        // The deadline of a timeout must strike too. For a wait that is no arm, it is the only kind.
        let lock = Mutex::new(());
        // Joining a task that has ended succeeds even when cancelled, so the lock is what notices.
        let busy = |_| ((it.fire)(), (it.wait)().and_then(|()| lock.lock().map(drop))).1;
        let outcome = timeout(Duration::ZERO, || (0..1000).try_for_each(busy));
        assert_kind(outcome, ErrorKind::TimedOut);
        Ok(())
    }),
];

/// The greedy task makes the wait ready and at once tries to take that for itself, over and over. It runs on
/// real time, because a virtual clock would stand still beside it.
fn a_waiter_is_served_beside_a_greedy_one(it: &Wait) -> io::Result<()> {
    let (taken, is_served, start) = (Cell::new(0), Cell::new(false), Instant::now());
    scope(|scope| {
        let waiter = scope.spawn(|| (it.wait)().map(|()| is_served.set(true)));
        (0..3).try_for_each(|_| yield_now())?;
        let greedy = scope.spawn(|| {
            while !is_served.get() && start.elapsed() < 60 * SECOND {
                (it.fire)();
                it.other.unwrap_or(it.wait)()?;
                taken.update(|taken| taken + 1);
            }
            assert!(is_served.get(), "the waiter starved");
            io::Result::Ok(())
        });
        waiter.join()??;
        if it.style != Style::Lasts && it.other.is_none() {
            assert_eq!(taken.get(), 0, "the waiter was overtaken");
        }
        greedy.cancel();
        greedy.join()?.or_else(|error| if is_cancelled(&error) { Ok(()) } else { Err(error) })
    })
}

/// Calls `set_up` afresh for each case. It hands its wait to the case.
fn keeps_the_contract(set_up: impl Fn(Case) -> io::Result<()>) {
    keeps_the_contract_holding(200 * MILLISECOND, set_up);
}

/// `hold_limit` is how long the virtual clock waits for real work.
fn keeps_the_contract_holding(hold_limit: Duration, set_up: impl Fn(Case) -> io::Result<()>) {
    for (name, case) in CASES {
        eprintln!("case: {name}");
        let builder = Builder::new().virtual_time().hold_limit(hold_limit);
        check(builder.clone(), || set_up(case));
        eprintln!("the same, stepped");
        check_stepped(Host::Executor, builder, || set_up(case));
    }
    eprintln!("case: a waiter is served beside a greedy one");
    in_both_idle_modes(|| set_up(a_waiter_is_served_beside_a_greedy_one));
    for (host, idle) in
        [(Host::Waker, Idle::Poll), (Host::Descriptor, Idle::Poll), (Host::Waker, Idle::Spin)]
    {
        eprintln!("the same, stepped: {host:?}, {idle:?}");
        check_stepped(host, Builder::new().idle(idle), || {
            set_up(a_waiter_is_served_beside_a_greedy_one)
        });
    }
}
