//! Exchanges that must go the same in HTTP/1 and HTTP/2, with and without TLS, under a handler and under a service.

use std::io::ErrorKind;
use std::pin::Pin;
use std::task::{Context, Poll};

use turnwise::http::{Method, Upgraded, Version, header};
use turnwise::{sleep, time};

use super::*;

type Handler = Arc<dyn Fn(Request<Body>) -> io::Result<Response<Body>> + Send + Sync>;

#[derive(Clone)]
struct Service(Handler);

impl tower_service::Service<Request<Body>> for Service {
    type Response = Response<Body>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Response<Body>>>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let handler = self.0.clone();
        Box::pin(async move { handler(request) })
    }
}

struct Way {
    client: Client,
    base: String,
    version: Version,
}

impl Way {
    fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl Into<Body>,
    ) -> io::Result<Response<Body>> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.base));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let response = self.client.send(request.body(body).unwrap())?;
        assert_eq!(response.version(), self.version);
        Ok(response)
    }

    fn get(&self, path: &str) -> io::Result<Response<Body>> {
        self.send("GET", path, &[], ())
    }

    fn post(&self, path: &str, body: impl Into<Body>) -> io::Result<Response<Body>> {
        self.send("POST", path, &[], body)
    }
}

/// Runs `test` in all eight ways, on virtual time.
fn every_way(
    handler: impl Fn(Request<Body>) -> io::Result<Response<Body>> + Send + Sync + 'static,
    test: impl Fn(&Way) -> io::Result<()>,
) {
    let (handler, (config, roots)) = (Arc::new(handler) as Handler, credentials());
    for [is_http2, has_tls, is_service] in (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
        println!("HTTP/2: {is_http2}, TLS: {has_tls}, a service: {is_service}");
        let serve = |server| {
            let server =
                if has_tls { Server::new(server).tls(config.clone()) } else { Server::new(server) };
            if is_service {
                server.serve_service(Service(handler.clone()))
            } else {
                server.serve(&*handler)
            }
        };
        in_virtual_run(|| {
            beside(serve, |site| {
                let client = if is_http2 { builder().only_http2() } else { builder().only_http1() };
                let base = if has_tls {
                    format!("https://localhost:{}", site.address.port())
                } else {
                    site.url("")
                };
                let version = if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
                test(&Way { client: client.roots(roots.clone()).build(), base, version })
            })
        });
    }
}

fn count(request: Request<Body>) -> io::Result<Response<Body>> {
    ok(io::copy(&mut request.into_body(), &mut io::sink())?.to_string())
}

/// Gives one byte for each read.
struct Trickle(&'static [u8]);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

#[test]
fn a_handler_sees_the_same_request() {
    let describe = |request: Request<Body>| {
        let (head, body) = request.into_parts();
        let mut headers = Vec::from_iter(
            head.headers.iter().map(|(name, value)| format!("{name}={}", value.to_str().unwrap())),
        );
        headers.sort();
        headers.retain(|it| !it.starts_with("user-agent") && !it.starts_with("accept"));
        ok(format!(
            "{} {} {} {}",
            head.method,
            head.uri,
            headers.join(","),
            io::read_to_string(body)?
        ))
    };
    every_way(describe, |way| {
        let headers = [("host", "h.test:8"), ("cookie", "a=1"), ("cookie", "b=2")];
        let seen = text(way.send("PUT", "/p?q", &headers, Body::from_reader(Trickle(b"abc"))))?;
        assert_eq!(seen, "PUT /p?q cookie=a=1; b=2,host=h.test:8 abc");
        let own_host = way.base.split('/').next_back().unwrap();
        assert_eq!(text(way.post("", "x"))?, format!("POST / content-length=1,host={own_host} x"));
        Ok(())
    });
}

#[test]
fn one_response_is_right_whatever_the_method_and_the_status() {
    let handler = |request: Request<Body>| {
        let response = Response::builder()
            .status(&request.uri().path()[1..])
            .header("connection", "keep-alive");
        let body = if request.uri().query().is_some() {
            Body::from_reader(io::repeat(0))
        } else {
            "body".into()
        };
        Ok(response.header("x-peer", peer_of(&request)).body(body).unwrap())
    };
    every_way(handler, |way| {
        let peer = way.get("/204")?.headers()["x-peer"].clone();
        for (method, path, length, body) in [
            ("GET", "/200", Some("4"), "body"),
            ("HEAD", "/200", Some("4"), ""),
            ("HEAD", "/200?endless", None, ""),
            ("GET", "/204?endless", None, ""),
            ("GET", "/304", None, ""),
            ("GET", "/404", Some("4"), "body"),
        ] {
            let response = way.send(method, path, &[], ())?;
            let headers = response.headers();
            assert_eq!(
                headers.get(header::CONTENT_LENGTH).map(|it| it.to_str().unwrap()),
                length,
                "{method} {path}"
            );
            assert!(headers.contains_key(header::DATE) && headers["x-peer"] == peer);
            assert_eq!(text(Ok(response))?, body);
        }
        assert_eq!([way.get("/100")?.status(), way.get("/103")?.status()], [500; 2]);
        Ok(())
    });
}

#[test]
fn a_response_that_contradicts_its_length_never_looks_whole() {
    let handler = |request: Request<Body>| {
        let body = if request.uri().query().is_some() {
            Body::from_reader(&b"12345"[..])
        } else {
            "12345".into()
        };
        Ok(Response::builder()
            .header("content-length", &request.uri().path()[1..])
            .body(body)
            .unwrap())
    };
    every_way(handler, |way| {
        for length in ["/3", "/9"] {
            assert_eq!(way.get(length)?.status(), 500);
            assert!(text(way.get(&format!("{length}?stream"))).is_err());
        }
        assert_eq!(text(way.get("/5?stream"))?, "12345");
        Ok(())
    });
}

#[test]
fn a_request_that_contradicts_its_length_is_an_error_and_never_arrives_whole() {
    let wholes = Arc::new(AtomicU64::new(0));
    let counted = wholes.clone();
    let handler = move |request| count(request).inspect(|_| _ = counted.fetch_add(1, Relaxed));
    every_way(handler, |way| {
        for (length, step) in [("0", Step::Request), ("3", Step::Response), ("9", Step::Response)] {
            let stated = [("content-length", length)];
            assert_fails(way.send("POST", "/", &stated, "12345"), Step::Request, "it has 5 bytes");
            assert_fails(
                way.send("POST", "/", &stated, Body::from_reader(Trickle(b"12345"))),
                step,
                "its Content-Length",
            );
        }
        let sent =
            way.send("POST", "/", &[("content-length", "5")], Body::from_reader(Trickle(b"12345")));
        assert_eq!((&*text(sent)?, wholes.swap(0, Relaxed)), ("5", 1));
        Ok(())
    });
}

#[test]
fn reading_a_request_into_memory_has_a_limit_that_can_be_changed() {
    let handler = |request: Request<Body>| {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            "/whole" => ok(io::read_to_string(body)?.len().to_string()),
            "/line" => ok(body.lines().next().unwrap()?),
            "/more" => ok(io::read_to_string(body.limit(17 << 20))?.len().to_string()),
            "/little" => count(Request::new(body.limit(4))),
            _ => count(Request::new(body)),
        }
    };
    every_way(handler, |way| {
        let stream = |length| Body::from_reader(io::repeat(b'x').take(length));
        assert_eq!(text(way.post("/whole", stream(16 << 20)))?, "16777216");
        assert_eq!(text(way.post("/more", stream(17 << 20)))?, "17825792");
        assert_eq!(text(way.post("/stream", stream(17 << 20)))?, "17825792");
        assert_eq!(text(way.post("/little", stream(4)))?, "4");
        for (path, length) in [("/whole", u64::MAX), ("/line", u64::MAX), ("/little", 5)] {
            assert_eq!(way.post(path, stream(length))?.status(), 413, "{path}");
        }
        // A stated length fails before the client is told to go on.
        let read = Arc::new(AtomicU64::new(0));
        let body = Body::from_sized_reader(Endless(read.clone(), Latch::new()), 17 << 20);
        let status = way.send("POST", "/whole", &[("expect", "100-continue")], body)?.status();
        assert_eq!((status.as_u16(), read.load(Relaxed)), (413, 0));
        Ok(())
    });
}

#[test]
fn reading_a_response_into_memory_has_a_limit_too() {
    every_way(
        |_| ok(Body::from_sized_reader(io::repeat(0), (1 << 30) + 1)),
        |way| {
            assert_fails(text(way.get("/")), Step::ResponseBody, "limit of 1073741824 bytes");
            assert_kind(
                way.get("/")?.into_body().limit(10).read(&mut [0]),
                ErrorKind::FileTooLarge,
            );
            way.get("/")?.into_body().read_exact(&mut [0; 100])
        },
    );
}

#[test]
fn a_body_that_expects_a_word_gets_it_at_once() {
    every_way(count, |way| {
        text(way.get("/"))?;
        let start = time::now();
        assert_eq!(text(way.send("POST", "/", &[("expect", "100-continue")], "12345"))?, "5");
        assert_eq!(time::now(), start);
        Ok(())
    });
}

#[test]
fn an_upload_that_stalls_gets_a_408_and_one_that_is_slow_does_not() {
    struct Slow(u64, &'static [u8]);
    impl Read for Slow {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            sleep(seconds(self.0)).and_then(|()| self.1.read(&mut buffer[..1]))
        }
    }
    every_way(count, |way| {
        assert_eq!(text(way.post("/", Body::from_reader(Slow(70, b"12345"))))?, "5");
        let start = time::now();
        assert_eq!(way.post("/", Body::from_reader(Slow(3600, b"x")))?.status(), 408);
        assert_eq!((time::now() - start).as_secs(), 75);
        Ok(())
    });
}

#[test]
fn a_handler_may_take_as_long_as_it_likes_and_is_cancelled_when_its_client_gives_up() {
    let cancelled = Arc::new(AtomicU64::new(0));
    let counted = cancelled.clone();
    let handler = move |_| {
        sleep(HOUR).inspect_err(|_| _ = counted.fetch_add(1, Relaxed)).and_then(|()| ok("done"))
    };
    every_way(handler, |way| {
        for body in ["", "some"] {
            assert_eq!(text(way.post("/", body))?, "done");
            assert_kind(timeout(seconds(5), || way.post("/", body)), ErrorKind::TimedOut);
            sleep(seconds(2))?;
            assert_eq!(cancelled.swap(0, Relaxed), 1);
        }
        Ok(())
    });
}

#[test]
fn a_file_follows_a_redirect_that_comes_early_and_is_echoed_whole() {
    let handler = |request: Request<Body>| match request.uri().path() {
        "/old" => {
            Ok(Response::builder().status(307).header("location", "/new").body(().into()).unwrap())
        }
        _ => ok(request.into_body()),
    };
    every_way(handler, |way| {
        for length in [0, 10, 3 << 20] {
            let ((file, bytes), mut echoed) = (file_of(length)?, Vec::new());
            way.post("/old", file)?.into_body().read_to_end(&mut echoed)?;
            assert!(echoed == bytes);
        }
        Ok(())
    });
}

#[test]
fn a_tunnel_carries_bytes_both_ways_half_closes_and_has_no_idle_timeout() {
    let talk = |mut tunnel: Upgraded| {
        let count = io::copy(&mut &tunnel, &mut &tunnel)?;
        write!(tunnel, " {count}")
    };
    let handler = move |request: Request<Body>| {
        assert_eq!(
            (request.method(), request.uri().path(), request.body().length()),
            (&Method::CONNECT, "", Some(0))
        );
        ok(Body::upgrade(talk))
    };
    every_way(handler, |way| {
        let mut tunnel = Upgraded::from_response(way.send("CONNECT", "", &[], ())?)?;
        for _ in 0..2 {
            sleep(HOUR)?;
            tunnel.write_all(b"hi")?;
            tunnel.read_exact(&mut [0])?;
        }
        tunnel.shutdown()?;
        assert_eq!(io::read_to_string(tunnel)?, "hi 4");
        Ok(())
    });
}
