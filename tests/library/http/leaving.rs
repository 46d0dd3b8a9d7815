//! HTTP/1 clients that half-close, close, reset, or are merely slow.

use std::net::Shutdown;
use std::sync::Mutex;

use axum::Router;
use turnwise::{sleep, time};

use super::*;

const GET: &str = "GET / HTTP/1.1\nHost: h\n\n";

/// Runs `test` beside a blocking handler, and then beside axum, which both answer with what `work` gives.
fn under_both(
    work: impl Fn() -> String + Clone + Send + Sync + 'static,
    test: impl Fn(&Site) -> io::Result<()>,
) {
    in_virtual_run(|| with_handler(|_| ok(work()), &test));
    let router = Router::new().fallback(move || async move { work() });
    in_virtual_run(|| beside(|server| Server::new(server).serve_service(router), &test));
}

#[test]
fn a_client_that_half_closes_gets_every_answer() {
    let work = || format!("{:?}.", sleep(600 * MILLISECOND));
    under_both(work, |site| {
        for requests in [1, 3].repeat(50) {
            let stream = site.say(&GET.repeat(requests))?;
            stream.shutdown(Shutdown::Write)?;
            assert_eq!(io::read_to_string(stream)?.matches("Ok(()).").count(), requests);
        }
        Ok(())
    });
}

#[test]
fn a_handler_is_cancelled_a_second_after_a_half_close_and_what_it_returns_is_sent() {
    under_both(
        || format!("cancelled: {}", hang().is_err()),
        |site| {
            let stream = site.say(GET)?;
            sleep(seconds(5))?;
            let start = time::now();
            stream.shutdown(Shutdown::Write)?;
            assert_has(io::read_to_string(stream)?, "cancelled: true");
            assert_eq!(time::now() - start, SECOND);
            Ok(())
        },
    );
}

#[cfg_attr(windows, ignore = "under Wine 8, a read gives 0 for a connection that was reset")]
#[test]
fn a_hundred_blocked_handlers_are_cancelled_at_a_reset_or_a_second_after_a_close() {
    let ends = Arc::new(Mutex::new(Vec::new()));
    let noted = ends.clone();
    let work = move || (hang(), noted.lock().unwrap().push(time::now()), String::new()).2;
    under_both(work, |site| {
        // The last has the start of another request behind its first.
        for (resets, text, delay) in
            [(true, GET, 0), (false, GET, 1), (false, &format!("{GET}GET /"), 1)]
        {
            let streams = io::Result::<Vec<_>>::from_iter((0..100).map(|_| site.say(text)))?;
            sleep(seconds(5))?;
            let left = time::now();
            streams.into_iter().try_for_each(|it| if resets { reset(it) } else { Ok(()) })?;
            sleep(seconds(5))?;
            assert_eq!(std::mem::take(&mut *ends.lock().unwrap()), [left + seconds(delay); 100]);
        }
        Ok(())
    });
}

#[test]
fn a_body_whose_reader_waits_is_cancelled_after_a_close() {
    struct Silent(Latch);
    impl Read for Silent {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            hang().map(|()| 0).inspect_err(|_| self.0.set())
        }
    }
    let cancelled = Latch::new();
    in_virtual_run(|| {
        with_handler(
            |_| ok(Body::from_reader(Silent(cancelled.clone()))),
            |site| {
                assert_has(read_head(&mut BufReader::new(site.say(GET)?)), "200 OK");
                timeout(seconds(3), || cancelled.wait())
            },
        )
    });
}

#[cfg(target_os = "linux")] // Not every system tells what waits in a socket.
#[test]
fn a_client_that_reads_eight_kilobytes_a_second_gets_all() {
    const LENGTH: usize = 16_000_000;
    for is_in_memory in [true, false] {
        let body = || Body::from_sized_reader(io::repeat(0), LENGTH as u64);
        let handler = |_| ok(if is_in_memory { vec![0; LENGTH].into() } else { body() });
        in_virtual_run(|| {
            with_handler(handler, |site| {
                let mut stream = BufReader::new(site.say(GET)?);
                assert_has(read_head(&mut stream), "200 OK");
                for _ in 0..LENGTH / 8000 {
                    stream.read_exact(&mut [0; 8000])?;
                    sleep(SECOND)?;
                }
                Ok(())
            })
        });
    }
}

#[test]
fn a_slow_upload_may_go_on_after_its_response() {
    let count = Arc::new(AtomicU64::new(0));
    let handler = |request: Request<Body>| {
        let (mut body, count) = (request.into_body(), count.clone());
        turnwise::spawn(move || {
            io::copy(&mut body, &mut io::sink()).map(|it| count.store(it, Relaxed))
        });
        ok("")
    };
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let stream = site.say("POST / HTTP/1.1\nHost: h\nContent-Length: 20\n\n")?;
            (0..20).try_for_each(|_| sleep(seconds(30)).and_then(|()| say(&stream, "x")))?;
            sleep(SECOND)
        })
    });
    assert_eq!(count.load(Relaxed), 20);
}

#[test]
fn a_close_is_noticed_behind_a_body_that_is_dropped_or_unread() {
    for (length, drops) in [(4, true), (50_000, false)] {
        if !drops && !cfg!(target_os = "linux") {
            continue;
        }
        let cancelled = Latch::new();
        let handler = |request: Request<Body>| {
            let _kept = Some(request).filter(|_| !drops);
            hang().inspect_err(|_| cancelled.set()).and_then(|()| ok(""))
        };
        in_virtual_run(|| {
            with_handler(handler, |site| {
                let stream =
                    site.say(&format!("POST / HTTP/1.1\nHost: h\nContent-Length: {length}\n\n"))?;
                sleep(SECOND).and_then(|()| say(&stream, &"x".repeat(length)))?;
                drop(stream);
                timeout(seconds(20), || cancelled.wait())
            })
        });
    }
}

#[test]
fn a_client_that_waits_for_a_word_gets_it_before_a_response_that_needs_its_body() {
    in_run(|| {
        with_handler(
            |request| ok(request.into_body()),
            |site| {
                let stream = site
                    .say("POST / HTTP/1.1\nHost: h\nContent-Length: 4\nExpect: 100-continue\n\n")?;
                assert_eq!(read_head(&mut BufReader::new(stream)), "HTTP/1.1 100 Continue");
                Ok(())
            },
        )
    });
}

#[test]
fn a_response_of_another_version_is_framed_for_its_own_client() {
    let handler = |_| {
        let response = Response::builder().version(turnwise::http::Version::HTTP_10);
        Ok(response.body(Body::from_reader(&b"text"[..])).unwrap())
    };
    in_run(|| {
        with_handler(handler, |site| {
            assert_has(read_head(&mut BufReader::new(site.say(GET)?)), "chunked");
            Ok(())
        })
    });
}

#[test]
fn an_old_tunnel_delivers_its_last_bytes_to_a_client_that_reads_late() {
    const LENGTH: usize = 1 << 20;
    let work = |mut tunnel: turnwise::http::Upgraded| {
        sleep(HOUR).and_then(|()| tunnel.write_all(&vec![0; LENGTH]))
    };
    in_virtual_run(|| {
        with_handler(
            |_| ok(Body::upgrade(work)),
            |site| {
                let mut stream = BufReader::new(site.say("CONNECT h:1 HTTP/1.1\nHost: h:1\n\n")?);
                assert_has(read_head(&mut stream), "200 OK");
                sleep(HOUR + seconds(30))?;
                assert_eq!(io::copy(&mut stream, &mut io::sink())?, LENGTH as u64);
                Ok(())
            },
        )
    });
}
