//! What the host can do between two steps.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Instant;

use turnwise::channel::{self, shared};
use turnwise::future::{self, Io};
use turnwise::inspect::{self, State};
use turnwise::runtime::Handle;
use turnwise::sync::shared::Latch;
use turnwise::{Builder, Next, block_on, scope, sleep, time};

use crate::support::*;

#[test]
fn it_sends_receives_cancels_and_sets_latches_and_the_tasks_run_at_the_next_step() -> io::Result<()>
{
    let (mut dispatcher, latch) = (Builder::new().build()?, Latch::new());
    let ((orders, ordered), (report, reports)) = (channel::bounded(0), channel::bounded(0));
    let theirs = latch.clone();
    let tasks = [
        dispatcher.spawn(move || ordered.recv().map_err(io::Error::from))?,
        dispatcher.spawn(move || report.send(2).map(|()| 2).map_err(io::Error::from))?,
        dispatcher.spawn(move || theirs.wait().map(|()| 3))?,
        dispatcher
            .spawn(|| scope(|scope| scope.spawn(|| sleep(HOUR)).join()).map_or(Ok(4), |_| Ok(0)))?,
    ];
    assert!(matches!(dispatcher.step_for(HOUR), Next::Waiting(Some(_))));
    orders.try_send(1).unwrap();
    assert_eq!(reports.try_recv(), Ok(2));
    latch.set();
    tasks[3].cancel();
    assert!(!tasks.iter().any(|task| task.is_finished()));
    assert_eq!(dispatcher.step_for(HOUR), Next::Done);
    assert_eq!(tasks.map(|task| task.join().unwrap().unwrap()), [1, 2, 3, 4]);
    Ok(())
}

#[test]
fn it_takes_dumps_with_backtraces() -> io::Result<()> {
    let mut dispatcher = Builder::new().build()?;
    let line = line!() + 1;
    dispatcher.spawn(|| sleep(HOUR))?;
    assert_eq!(inspect::dump().tasks[0].state, State::Ready);
    dispatcher.step();
    let dump = inspect::dump_with_backtraces();
    assert_eq!((dump.tasks[0].identity.spawned_at.line(), inspect::stats().tasks), (line, 1));
    assert!(dump.tasks[0].backtrace.is_some() && turnwise::task::current().is_none());
    assert_has(dump, "waits for a timer");
    Ok(())
}

#[test]
fn a_wait_that_only_a_step_could_end_panics_and_says_so() -> io::Result<()> {
    let (mut dispatcher, (_sender, receiver)) =
        (Builder::new().build()?, channel::bounded::<()>(0));
    let [joined, awaited] = [(); 2].map(|()| dispatcher.spawn(|| sleep(HOUR)).unwrap());
    let (near, _far) = local_pair()?;
    dispatcher.step();
    let messages = [
        panic_of(|| joined.join()),
        panic_of(|| receiver.recv()),
        panic_of(|| Handle::current().spawn(|| ()).unwrap().join()),
        panic_of(|| block_on(Handle::current().spawn(|| ()).unwrap())),
        panic_of(|| block_on(awaited)),
        panic_of(|| block_on(future::sleep(MILLISECOND))),
        panic_of(|| block_on(async { Io::new(near).read(&mut [0]).await })),
        panic_of(|| turnwise::timeout(HOUR, || sleep(MILLISECOND))),
        panic_of(|| scope(|_| ())),
    ];
    messages.iter().for_each(|it| {
        assert_has(it, "needs a task, and the code between a `Dispatcher`'s steps is in none")
    });
    assert_eq!((inspect::stats().timers, inspect::stats().descriptor_waits), (2, 0));
    Ok(())
}

#[test]
fn calls_that_block_the_thread_go_by_real_time_while_a_virtual_clock_stands_still() -> io::Result<()>
{
    let (_dispatcher, (_sender, receiver)) =
        (Builder::new().virtual_time().build()?, shared::bounded::<()>(1));
    let (limit, (mut near, _far)) = (10 * MILLISECOND, local_pair()?);
    let (start, virtual_start) = (Instant::now(), time::now());
    sleep(limit)?;
    assert_kind(receiver.recv_timeout(limit).map_err(io::Error::from), ErrorKind::TimedOut);
    near.set_read_timeout(Some(limit))?;
    assert_kind(near.read(&mut [0]), ErrorKind::TimedOut);
    assert!(start.elapsed() >= 3 * limit && time::now() == virtual_start);
    Ok(())
}

#[test]
fn its_writes_wait_for_another_threads_lock_on_a_standard_stream() {
    let errors = isolated(|| {
        let (_dispatcher, (is_held, held)) =
            (Builder::new().build().unwrap(), std::sync::mpsc::channel());
        let other = std::thread::spawn(move || {
            let mut lock = turnwise::io::stderr().lock();
            lock.write_all(b"[theirs")?;
            is_held.send(()).unwrap();
            std::thread::sleep(100 * MILLISECOND);
            lock.write_all(b"]")
        });
        held.recv().unwrap();
        turnwise::io::stderr().write_all(b"the host's").unwrap();
        other.join().unwrap().unwrap();
    });
    assert_has(errors, "[theirs]the host's");
}

#[cfg(feature = "http")]
#[test]
fn its_own_http_requests_need_no_step() -> io::Result<()> {
    use tower_service::Service;
    use turnwise::http::{Client, Method, Response, Server};

    let (server, stop) = (Server::bind("127.0.0.1:0")?, Latch::new());
    let (url, server) =
        (format!("http://{}/", server.local_addr()?), server.threads(1).stop_on(stop.clone()));
    let serving = std::thread::spawn(|| server.serve(|_| Ok(Response::new("hello".into()))));
    let (_dispatcher, mut client) = (Builder::new().build()?, Client::builder().no_proxy().build());
    assert_eq!(client.get(&url)?.into_body().text()?, "hello");
    let request = Client::request(Method::GET, &url)?.map(|_| turnwise::http::Body::from(""));
    assert_eq!(block_on(client.call(request))??.into_body().text()?, "hello");
    stop.set();
    serving.join().unwrap()
}

#[cfg(feature = "tracing")]
#[test]
fn a_task_keeps_its_spans_whatever_span_the_host_is_in_at_each_step() {
    use tracing::{Span, info_span};

    isolated(|| {
        tracing_subscriber::fmt().init();
        let current = || Span::current().metadata().map_or("none", |it| it.name());
        let (mut dispatcher, trace) =
            (info_span!("built").in_scope(|| Builder::new().build()).unwrap(), Trace::default());
        let [inside, outside] = [(); 2].map(|()| trace.clone());
        let turns = move |trace: Trace| {
            (0..3).try_for_each(|_| (trace.note(current()), turnwise::yield_now()).1)
        };
        dispatcher.spawn(move || info_span!("actor").in_scope(|| turns(inside))).unwrap();
        dispatcher.spawn(move || turns(outside)).unwrap();
        for span in [info_span!("first"), Span::none(), info_span!("third")] {
            span.in_scope(|| (dispatcher.step(), trace.note(current())));
        }
        drop(dispatcher);
        assert_eq!(
            (&*trace.text(), current()),
            ("actor first first actor none none actor third third", "none")
        );
    });
}

#[test]
fn the_watchdog_names_a_long_turn_but_not_the_hosts_own_time() {
    isolated(|| {
        let log = Log::with_stalls(log::LevelFilter::Warn);
        for host in Host::ALL {
            let mut dispatcher = Builder::new().watchdog(20 * MILLISECOND).build().unwrap();
            turnwise::task::Builder::new().daemon(true).spawn(|| sleep(HOUR)).unwrap();
            // Meanwhile the watchdog forgets the dispatcher, and the next turn must remind it.
            for _ in 0..2 {
                dispatcher.step();
                std::thread::sleep(150 * MILLISECOND);
            }
            assert!(!log.text().contains("outside any task"), "{}", log.text());
            let name = format!("stuck under {host:?}");
            let task = turnwise::task::Builder::new().name(&name).spawn(move || {
                let start = Instant::now();
                while !log.text().contains(&name) {
                    assert!(start.elapsed() < 60 * SECOND);
                    std::thread::sleep(MILLISECOND);
                }
            });
            host.finish(dispatcher).unwrap();
            task.unwrap().join().unwrap();
        }
    });
}
