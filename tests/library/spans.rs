//! `tracing` under its stock subscriber. A subscriber is noticed by the whole process, so each test has its own.

use std::io::{self, Write};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tracing::{Span, Subscriber, info, info_span, instrument, span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use turnwise::{Builder, Coroutine, channel, scope, sleep, spawn, task, timeout, yield_now};

use crate::support::*;

#[derive(Clone, Default)]
struct Lines(Arc<Mutex<Vec<u8>>>);

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

static OPEN: AtomicIsize = AtomicIsize::new(0);
static ENTERED: AtomicIsize = AtomicIsize::new(0);

struct Counting;

impl<S: Subscriber> Layer<S> for Counting {
    fn on_new_span(&self, _: &span::Attributes<'_>, _: &span::Id, _: Context<'_, S>) {
        OPEN.fetch_add(1, Relaxed);
    }

    fn on_enter(&self, _: &span::Id, _: Context<'_, S>) {
        ENTERED.fetch_add(1, Relaxed);
    }

    fn on_exit(&self, _: &span::Id, _: Context<'_, S>) {
        ENTERED.fetch_sub(1, Relaxed);
    }

    fn on_close(&self, _: span::Id, _: Context<'_, S>) {
        OPEN.fetch_sub(1, Relaxed);
    }
}

impl Lines {
    fn subscriber(&self) -> impl Subscriber + Send + Sync {
        let lines = self.clone();
        let plain = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        plain.with_ansi(false).with_writer(move || lines.clone()).finish().with(Counting)
    }

    fn start() -> Lines {
        let lines = Lines::default();
        lines.subscriber().init();
        lines
    }

    /// The lines so far. It also checks that every span has been left and closed.
    #[track_caller]
    fn finish(self) -> Vec<String> {
        assert_eq!((OPEN.load(Relaxed), ENTERED.load(Relaxed)), (0, 0));
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        text.lines().map(|line| line.trim().to_string()).collect()
    }
}

#[test]
fn spans_that_are_held_across_yields_do_not_nest() {
    isolated(|| {
        let lines = Lines::start();
        let work = |name: &'static str| {
            (0..5000).try_for_each(|n| {
                let _guard = info_span!("turn", name, n).entered();
                yield_now().map(|()| info!("{name} {n}"))
            })
        };
        on_real_time(|| {
            let other = spawn(move || work("b"));
            work("a").and(other.join()?)
        });
        let line = |n, name| format!("turn{{name=\"{name}\" n={n}}}: {name} {n}");
        assert!(
            lines.finish().into_iter().eq((0..5000).flat_map(|n| [line(n, "a"), line(n, "b")]))
        );
    });
}

#[instrument(skip(wait))]
fn request(id: u32, wait: &dyn Fn() -> io::Result<()>) {
    let is_ok = info_span!("inner").in_scope(|| {
        let is_ok = wait().is_ok();
        info!("in");
        is_ok
    });
    info!(is_ok);
}

#[test]
fn an_instrumented_function_keeps_its_spans_across_any_wait_and_when_cancelled() {
    isolated(|| {
        let lines = Lines::start();
        on_virtual_time(|| {
            let ((sender, receiver), (near, mut far)) = (channel::bounded(0), tcp_pair()?);
            scope(|scope| {
                scope.spawn(|| request(1, &|| Ok(receiver.recv()?)));
                scope.spawn(|| request(2, &|| near.readable()));
                scope.spawn(|| request(3, &|| timeout(HOUR, || sleep(2 * HOUR))));
                let cancelled = scope.spawn(|| request(4, &|| sleep(HOUR)));
                sleep(SECOND).and_then(|()| Ok(sender.send(())?))?;
                sleep(SECOND).and_then(|()| far.write_all(b"x"))?;
                sleep(SECOND).map(|()| (cancelled.cancel(), info!("main")).1)
            })
        });
        let request = |(id, is_ok)| {
            [format!("request{{id={id}}}:inner: in"), format!("request{{id={id}}}: is_ok={is_ok}")]
        };
        let mut expected = [(1, true), (2, true), (4, false), (3, false)].map(request).concat();
        expected.insert(4, "main".into());
        assert_eq!(lines.finish(), expected);
    });
}

#[test]
fn a_new_task_begins_in_the_spans_from_outside_the_run_and_may_enter_its_parents() {
    isolated(|| {
        let lines = Lines::start();
        info_span!("service").in_scope(|| {
            let outcome = Builder::new().seed(1).run(|| {
                let _guard = info_span!("parent").entered();
                spawn(|| info!("plain")).join().unwrap();
                let parent = Span::current();
                spawn(move || parent.in_scope(|| yield_now().map(|()| info!("adopted"))))
                    .join()
                    .unwrap()
                    .map(|()| info!("itself"))
            });
            outcome.unwrap().map(|()| info!("after")).unwrap();
        });
        let expected = [
            "service: plain",
            "service:parent: adopted",
            "service:parent: itself",
            "service: after",
        ];
        assert_eq!(lines.finish(), expected);
    });
}

#[test]
fn a_subscriber_may_be_set_inside_the_run_and_for_one_thread() {
    isolated(|| {
        let lines = Lines::default();
        on_real_time(|| {
            let early = spawn(|| yield_now().map(|()| info!("early")));
            yield_now()?;
            let _default = lines.subscriber().set_default();
            let _guard = info_span!("main").entered();
            early.join()?.map(|()| info!("late"))
        });
        assert_eq!(lines.finish(), ["early", "main: late"]);
    });
}

#[test]
fn a_panic_or_a_forgotten_guard_leaves_no_span_to_the_next_task() {
    isolated(|| {
        let lines = Lines::start();
        on_real_time(|| {
            let doomed = || info_span!("doomed").in_scope(|| yield_now().map(|()| panic!("boom")));
            assert!(spawn(doomed).join().is_err());
            let span = info_span!("forgotten");
            scope(|scope| drop(scope.spawn(|| std::mem::forget(span.enter()))));
            task::Builder::new().spawn(|| info!("next"))?.join().map_err(Into::into)
        });
        assert_eq!(lines.finish(), ["next"]);
    });
}

fn coroutines_keep_their_own() -> io::Result<()> {
    let make = |name: &'static str| {
        Coroutine::new(move |yielder, ()| {
            let _guard = info_span!("co", name).entered();
            loop {
                yield_now().map(|()| info!("inside"))?;
                yielder.suspend(()).inspect_err(|_| info!("dropped"))?;
            }
        })
    };
    let (mut a, mut b) = (make("a"), make("b"));
    info_span!("first").in_scope(|| a.next().unwrap().map(|()| info!("back")))?;
    b.next().unwrap()?;
    info_span!("second").in_scope(|| a.next().unwrap().map(|()| info!("back")))
}

#[test]
fn a_coroutine_keeps_its_own_spans_on_top_of_its_resumers_in_a_task_or_outside() {
    isolated(|| {
        let lines = Lines::start();
        coroutines_keep_their_own().unwrap();
        on_real_time(|| {
            let other =
                spawn(|| info_span!("other").in_scope(|| (0..9).try_for_each(|_| yield_now())));
            coroutines_keep_their_own().and(other.join()?)
        });
        let (a, b) = ("first:co{name=\"a\"}", "co{name=\"b\"}");
        let once = [
            format!("{a}: inside"),
            "first: back".into(),
            format!("{b}: inside"),
            format!("{a}: inside"),
            "second: back".into(),
            format!("{b}: dropped"),
            format!("{a}: dropped"),
        ];
        assert_eq!(lines.finish(), [once.clone(), once].concat());
    });
}

#[test]
fn a_coroutine_that_enters_its_resumers_span_takes_it_along() {
    isolated(|| {
        let lines = Lines::start();
        on_real_time(|| {
            let guard = info_span!("shared").entered();
            let span = Span::current();
            let mut coroutine = Coroutine::new(move |yielder, ()| {
                span.in_scope(|| yielder.suspend(()).map(|()| info!("coroutine")))
            });
            coroutine.next().unwrap().map(|()| info!("still in"))?;
            drop(guard);
            info!("out");
            assert!(coroutine.next().is_none());
            Ok(())
        });
        assert_eq!(lines.finish(), ["shared: still in", "out", "shared: coroutine"]);
    });
}

#[test]
fn a_subscriber_that_panics_between_turns_does_not_end_the_run() {
    struct Grumpy;
    impl<S: Subscriber> Layer<S> for Grumpy {
        fn on_enter(&self, _: &span::Id, _: Context<'_, S>) {
            assert!(task::current().is_some(), "entered by the dispatcher");
        }

        fn on_exit(&self, _: &span::Id, _: Context<'_, S>) {
            assert!(task::current().is_some(), "left by the dispatcher");
        }
    }
    let errors = isolated(|| {
        let lines = Lines::default();
        lines.subscriber().with(Grumpy).init();
        on_real_time(|| {
            let other = spawn(|| info!("other"));
            let _guards = (info_span!("a").entered(), info_span!("b").entered());
            other.join().map(|()| info!("main")).map_err(Into::into)
        });
        assert_eq!(lines.finish(), ["other", "a:b: main"]);
    });
    assert_has(&errors, "left by the dispatcher");
    assert_has(&errors, "entered by the dispatcher");
}

#[test]
fn a_future_keeps_its_spans_whether_it_is_instrumented_or_holds_a_guard() {
    #[instrument]
    async fn instrumented(id: u32) {
        turnwise::future::sleep(SECOND).await;
        sleep(SECOND).unwrap();
        info!("done");
    }
    isolated(|| {
        let lines = Lines::start();
        on_virtual_time(|| {
            scope(|scope| {
                scope.spawn_future(instrumented(1));
                scope.spawn_future(async {
                    let _guard = info_span!("held").entered();
                    instrumented(2).await;
                });
                sleep(HOUR).map(|()| info!("main"))
            })
        });
        let expected = ["instrumented{id=1}: done", "held:instrumented{id=2}: done", "main"];
        assert_eq!(lines.finish(), expected);
    });
}
