//! Bodies that a closure writes, and server-sent events.

use std::io::{self, ErrorKind};

use axum::Router;
use tower_service::Service;
use turnwise::{sleep, time};

use super::*;

/// Runs `test` on a server whose responses have `make`'s body: with a blocking handler and with axum's, in each version.
fn every_way(
    make: impl Fn() -> Body + Clone + Send + Sync + 'static,
    test: impl Fn(&Site, &Client) -> io::Result<()>,
) {
    for client in clients() {
        let make = make.clone();
        in_virtual_run(|| with_handler(|_| ok(make()), |site| test(site, &client)));
        let router = Router::new().fallback(async move || axum::body::Body::new(make()));
        in_virtual_run(|| {
            beside(|it| Server::new(it).serve_service(router), |site| test(site, &client))
        });
    }
}

#[test]
fn what_is_written_goes_out_as_soon_as_the_writer_waits() {
    let make = || {
        Body::from_writer(|out| {
            (0..3).try_for_each(|n| writeln!(out, "{n}").and(sleep(seconds(100))))
        })
    };
    every_way(make, |site, client| {
        let start = time::now();
        let lines = client.get(&site.url("/"))?.into_body().lines();
        let heard = Vec::from_iter(
            lines.map(|line| format!("{} {:?}", line.unwrap(), time::now() - start)),
        );
        assert_eq!(heard, ["0 0ns", "1 100s", "2 200s"]);
        Ok(())
    });
}

#[test]
fn a_writer_that_fails_or_panics_leaves_a_body_that_is_cut_short() {
    for panics in [false, true] {
        let write = move |out: &mut dyn Write| {
            write!(out, "half")?;
            sleep(SECOND)?;
            assert!(!panics, "boom");
            Err(io::Error::other("bang"))
        };
        every_way(
            move || Body::from_writer(write),
            |site, client| {
                let mut text = String::new();
                assert!(client.get(&site.url("/"))?.into_body().read_to_string(&mut text).is_err());
                assert_eq!(text, "half");
                Ok(())
            },
        );
        assert_has(
            Body::from_writer(write).text().unwrap_err(),
            if panics { "boom" } else { "bang" },
        );
    }
}

#[test]
fn a_slow_client_slows_the_writer_and_one_that_leaves_cancels_it() {
    let written = Arc::new(AtomicU64::new(0));
    let theirs = written.clone();
    let make = move || {
        let mut zeros = Endless(theirs.clone(), Latch::new());
        Body::from_writer(move |out| io::copy(&mut zeros, out).map(drop))
    };
    every_way(make, |site, client| {
        written.store(0, Relaxed);
        client.head(&site.url("/"))?;
        sleep(SECOND)?;
        assert_eq!(written.load(Relaxed), 0, "a HEAD has no body");
        let (holders, response) = (Arc::strong_count(&written), client.get(&site.url("/"))?);
        sleep(seconds(10))?;
        assert!((1..64 << 20).contains(&written.load(Relaxed)));
        drop(response);
        sleep(seconds(3))?;
        assert_eq!(Arc::strong_count(&written), holders);
        Ok(())
    });
}

#[test]
fn a_written_body_can_be_a_request_and_a_plain_threads_writer_blocks_no_other_request() {
    let echo = |request: Request<Body>| ok(request.into_body().bytes()?);
    in_run(|| {
        with_handler(echo, |site| {
            for client in clients() {
                let (url, bytes) = (site.url("/"), noise(1, 1 << 20));
                let copy = bytes.clone();
                let body = Body::from_writer(move |out| {
                    copy.chunks(7).try_for_each(|it| out.write_all(it))
                });
                assert!(client.post(&url, body)?.into_body().bytes()? == bytes);
                let from_thread = move || {
                    let (inner, inner_url) = (client.clone(), url.clone());
                    let write = move |out: &mut dyn Write| {
                        let other =
                            std::thread::spawn(move || text(inner.post(&inner_url, "inner")));
                        out.write_all(other.join().unwrap()?.as_bytes())
                    };
                    let call = client.clone().call(post(&url, Body::from_writer(write.clone())));
                    io::Result::Ok([
                        text(turnwise::block_on(call)?)?,
                        text(client.post(&url, Body::from_writer(write)))?,
                    ])
                };
                assert_eq!(turnwise::unblock(from_thread)??, ["inner"; 2]);
            }
            Ok(())
        })
    });
}

#[test]
fn any_text_stays_the_data_of_its_event() {
    let body = Body::events(|events| {
        assert_kind(events.send_named("a\ndata: b", ""), ErrorKind::InvalidInput);
        assert_kind(events.set_id("1\r"), ErrorKind::InvalidInput);
        events.set_id(7)?;
        events.send_named("note", " a\r\n\nevent: forged\rb\n")?;
        events.send("")
    });
    let first = "event: note\nid: 7\ndata:  a\ndata: \ndata: event: forged\ndata: b\ndata: \n\n";
    assert_eq!(body.text().unwrap(), format!("{first}data: \n\n"));
}

#[test]
fn an_event_stream_names_its_type_has_comments_while_quiet_and_ends_at_a_stop() {
    let make = || {
        Body::events(|events| {
            events.send(1)?;
            sleep(seconds(100))?;
            events.send(2)?;
            hang().or_else(|_| turnwise::shield(|| events.send("bye")))?;
            hang()
        })
    };
    every_way(make, |site, client| {
        let (start, response) = (time::now(), client.get(&site.url("/"))?);
        let headers = ["content-type", "cache-control"].map(|name| &response.headers()[name]);
        assert_eq!(headers, ["text/event-stream", "no-cache"]);
        let text = scope(|scope| {
            scope.spawn(|| sleep(seconds(120)).map(|()| site.stop.set()));
            response.into_body().text()
        })?;
        assert_eq!(text, format!("data: 1\n\n{}data: 2\n\n:\n\ndata: bye\n\n", ":\n\n".repeat(6)));
        assert_eq!(time::now() - start, seconds(120));
        Ok(())
    });
}

#[test]
fn any_other_written_body_gets_the_grace() {
    let make =
        || Body::from_writer(|out| write!(out, "a").and(sleep(seconds(4))).and(write!(out, "b")));
    every_way(make, |site, client| {
        let response = client.get(&site.url("/"));
        site.stop.set();
        assert_eq!(text(response)?, "ab");
        Ok(())
    });
}

#[test]
fn a_quiet_event_stream_is_cancelled_when_its_client_leaves() {
    every_way(
        || Body::events(|_| hang()),
        |site, client| {
            client.head(&site.url("/"))?;
            sleep(SECOND)?;
            let (before, response) = (tasks(), client.get(&site.url("/"))?);
            assert!(tasks() > before);
            drop(response);
            sleep(seconds(3))?;
            assert!(tasks() <= before, "{}", turnwise::inspect::dump());
            Ok(())
        },
    );
}

#[test]
fn a_writer_goes_on_after_the_last_byte_of_a_stated_length() {
    for client in clients() {
        let (sender, ends) = turnwise::channel::shared::unbounded();
        let body = || {
            let sender = sender.clone();
            Body::from_writer(move |out| {
                let outcome =
                    write!(out, "four").and_then(|()| out.flush()).and_then(|()| sleep(SECOND));
                sender.try_send(outcome).map_err(io::Error::other)
            })
        };
        let handler = |request: Request<Body>| {
            assert_eq!(request.into_body().text()?, "four");
            Ok(Response::builder().header("content-length", 4).body(body()).unwrap())
        };
        in_virtual_run(|| {
            with_handler(handler, |site| {
                let request = Request::post(site.url("/")).header("content-length", 4).body(body());
                assert_eq!(text(client.send(request.unwrap()))?, "four");
                ends.recv()?.and(ends.recv()?)
            })
        });
    }
}
