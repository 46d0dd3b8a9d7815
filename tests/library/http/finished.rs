//! `Server::on_finished`.

use std::io;

use turnwise::channel::shared::{Receiver, unbounded};
use turnwise::http::{self, Finished, StatusCode};
use turnwise::sleep;

use super::*;

const LARGE: usize = 32 << 20;

fn handler(request: Request<Body>) -> io::Result<Response<Body>> {
    match request.uri().path() {
        "/panic" => panic!("boom"),
        "/missing" => Err(http::error(StatusCode::NOT_FOUND, "no")),
        "/stream" => ok(Body::from_writer(|out| sleep(seconds(2)).and(write!(out, "late")))),
        "/broken" => ok(Body::from_writer(|out| write!(out, "half").and(timeout(SECOND, hang)))),
        "/large" => ok(vec![0; LARGE]),
        "/hang" => hang().and(ok("")),
        _ => ok("hello"),
    }
}

fn observed(test: impl Fn(&Site, &Client, &Receiver<Finished>) -> io::Result<()>) {
    for client in clients() {
        let (sender, log) = unbounded();
        // The observer may wait, and its panic harms nothing.
        let observer = move |finished: &Finished| {
            sender.send(finished.clone()).unwrap();
            assert_ne!(finished.status, 404);
        };
        let serve = |server| Server::new(server).on_finished(observer).serve(handler);
        in_virtual_run(|| beside(serve, |site| test(site, &client, &log)));
        assert!(log.is_empty(), "{:?}", log.try_recv());
    }
}

#[test]
fn each_request_is_reported_once_with_how_it_ended() {
    observed(|site, client, log| {
        for (path, line) in [
            ("/?a=1", "GET /?a=1 200 5 B 0.0ns"),
            ("/panic", "GET /panic 500 0 B 0.0ns"),
            ("/missing", "GET /missing 404 2 B 0.0ns"),
            ("/stream", "GET /stream 200 4 B 2.0s"),
            ("/broken", "GET /broken 200 4 B 1.0s, cut short"),
        ] {
            let _ = text(client.get(&site.url(path)));
            assert_eq!(log.recv()?.to_string(), line);
        }
        client.head(&site.url("/"))?;
        let Finished { bytes, is_whole, peer, .. } = log.recv()?;
        assert_eq!((bytes, is_whole, peer.map(|it| it.ip())), (0, true, Some(site.address.ip())));
        Ok(())
    });
}

#[test]
fn a_request_whose_client_has_left_is_no_failure_of_the_servers() {
    observed(|site, client, log| {
        assert!(timeout(SECOND, || client.get(&site.url("/hang"))).is_err());
        let finished = log.recv()?;
        assert_eq!((finished.status.as_u16(), finished.is_whole), (499, false));
        Ok(())
    });
}

#[test]
fn a_body_from_memory_is_over_only_when_it_has_been_written() {
    observed(|site, client, log| {
        for is_read in [true, false] {
            let response = client.get(&site.url("/large"))?;
            sleep(seconds(5))?;
            assert!(log.is_empty());
            if is_read {
                io::copy(&mut response.into_body(), &mut io::sink())?;
            } else {
                drop(response);
            }
            let finished = log.recv()?;
            assert!(finished.elapsed >= seconds(5) && finished.is_whole == is_read, "{finished}");
        }
        Ok(())
    });
}

#[test]
fn pipelined_and_refused_requests_are_reported_in_order_and_their_text_is_escaped() {
    observed(|site, _, log| {
        let _stream = site.say(
            "GET /1 HTTP/1.1\nHost: a\n\nGET /\u{9b}2 HTTP/1.1\n\nGET /3 HTTP/1.1\nHost: a\n\n",
        )?;
        let lines = [(); 3].map(|()| log.recv().unwrap().to_string());
        assert_eq!(
            lines,
            ["GET /1 200 5 B 0.0ns", "GET /\\u{9b}2 400 0 B 0.0ns", "GET /3 200 5 B 0.0ns"]
        );
        Ok(())
    });
}
