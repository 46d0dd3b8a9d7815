//! One round: a few hundred requests on virtual time, and a ledger of what the server has seen.

use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use turnwise::http::{Body, Client, Request, Response, Server};
use turnwise::net::{self, TcpListener};
use turnwise::sync::shared::Latch;
use turnwise::{Builder, fs, inspect, scope, sleep, timeout, try_map};

use crate::{certificates, network};

const REQUESTS: u64 = 150;

/// For each request: how often it has arrived, and the length of its body if that was read to a clean end.
type Ledger = Arc<Mutex<HashMap<u64, (u64, Option<usize>)>>>;

/// All about a request follows from its number.
struct Plan {
    is_post: bool,
    upload: usize,
    download: usize,
    conduct: Conduct,
}

#[derive(Clone, Copy, PartialEq)]
enum Conduct {
    Answers,
    Echoes,
    Refuses,
    Dawdles,
    Hangs,
    BreaksOff,
}

impl Plan {
    fn of(number: u64) -> Plan {
        use Conduct::*;
        let mut random = Rng::with_seed(number);
        let mut size = || {
            random
                .choice([0, 20, 20, 3_000, 70_000, 400_000])
                .map(|it| random.usize(..=it))
                .unwrap()
        };
        let (upload, download) = (size(), size());
        let conduct = random.choice([
            Answers, Answers, Answers, Echoes, Echoes, Refuses, Dawdles, Hangs, BreaksOff,
        ]);
        Plan { is_post: random.bool(), upload, download, conduct: conduct.unwrap() }
    }
}

fn bytes_of(number: u64, length: usize) -> Vec<u8> {
    let mut word = [0; 251];
    Rng::with_seed(number).fill(&mut word);
    let mut bytes = word.repeat(length / word.len() + 1);
    bytes.truncate(length);
    bytes
}

/// Pauses before each read.
struct Dawdling<R>(R);

impl<R: Read> Read for Dawdling<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        sleep(Duration::from_millis(200)).and_then(|()| self.0.read(buffer))
    }
}

fn answer(ledger: &Ledger, request: Request<Body>) -> io::Result<Response<Body>> {
    let number = request.uri().path()[1..].parse().unwrap();
    let (plan, mut body, mut upload) = (Plan::of(number), request.into_body(), Vec::new());
    ledger.lock().unwrap().entry(number).or_default().0 += 1;
    match plan.conduct {
        Conduct::Echoes => return Ok(Response::new(body)),
        Conduct::Refuses => return Ok(Response::builder().status(403).body("no".into()).unwrap()),
        Conduct::Hangs => sleep(Duration::MAX)?,
        _ => {}
    }
    body.read_to_end(&mut upload)?;
    let is_right = upload == bytes_of(number, upload.len());
    ledger.lock().unwrap().get_mut(&number).unwrap().1 =
        Some(if is_right { upload.len() } else { usize::MAX });
    let download = io::Cursor::new(bytes_of(number, plan.download));
    Ok(Response::new(match plan.conduct {
        Conduct::Dawdles => Body::from_reader(Dawdling(download)),
        Conduct::BreaksOff => {
            Body::from_reader(Body::from_sized_reader(download, plan.download as u64 + 1))
        }
        _ => download.into_inner().into(),
    }))
}

fn body_for(number: u64, length: usize, random: &mut Rng) -> io::Result<Body> {
    let bytes = bytes_of(number, length);
    Ok(match random.u8(..8) {
        0 => {
            let mut file = tempfile::tempfile()?;
            file.write_all(&bytes).and_then(|()| file.rewind())?;
            fs::File::from_std(file).into()
        }
        1 => Body::from_reader(Dawdling(io::Cursor::new(bytes))),
        2 => Body::from_reader(io::Cursor::new(bytes)),
        3 => Body::from_sized_reader(io::Cursor::new(bytes), length as u64),
        _ => bytes.into(),
    })
}

/// Makes one request, and checks whatever looks like a success. Returns its status.
fn ask(client: &Client, base: &str, number: u64) -> io::Result<u16> {
    let (plan, mut random) = (Plan::of(number), Rng::with_seed(!number));
    let request = Request::builder().method(if plan.is_post { "POST" } else { "PUT" });
    let request =
        if random.u8(..6) == 0 { request.header("expect", "100-continue") } else { request };
    let body = body_for(number, plan.upload, &mut random)?;
    let limit = Duration::from_millis(random.choice([1, 500, 3_000, 20_000, 200_000]).unwrap());
    timeout(limit, || {
        let response = client.send(request.uri(format!("{base}/{number}")).body(body).unwrap())?;
        let (status, mut received) = (response.status().as_u16(), Vec::new());
        if random.u8(..10) == 0 {
            return Err(io::Error::other("the response is not wanted"));
        }
        response.into_body().read_to_end(&mut received)?;
        let expected = match (status, plan.conduct) {
            (200, Conduct::Echoes) => bytes_of(number, plan.upload),
            (200, Conduct::Answers | Conduct::Dawdles) => bytes_of(number, plan.download),
            (403, Conduct::Refuses) => b"no".into(),
            (400 | 408 | 500, _) => Vec::new(),
            _ => panic!("request {number} got a whole {status}"),
        };
        assert!(
            received == expected,
            "request {number} got {} bytes of {}",
            received.len(),
            expected.len()
        );
        Ok(status)
    })
}

/// Counts rounds, whole responses, refusals, failures, and requests that arrived again.
pub fn play(seed: u64) -> io::Result<[u64; 5]> {
    let (ledger, mut random) = (Ledger::default(), Rng::with_seed(seed));
    let [is_http2, has_tls, is_service] = [1, 2, 4].map(|bit| seed & bit != 0);
    let ((config, certificate), mut roots) =
        (certificates::server(), rustls::RootCertStore::empty());
    roots.add(certificate.der().clone()).unwrap();
    let client = Client::builder().no_proxy().roots(roots).max_idle_connections(random.usize(..20));
    let client = if is_http2 { client.only_http2() } else { client.only_http1() };

    let play = || {
        let [front, back] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let (port, address, stop) = (front.local_addr()?.port(), back.local_addr()?, Latch::new());
        let base = if has_tls {
            format!("https://localhost:{port}")
        } else {
            format!("http://127.0.0.1:{port}")
        };
        let server = net::Server::new(back)
            .stop_on(stop.clone())
            .grace(Duration::from_secs(random.u64(..30)));
        let server = Server::new(server)
            .max_streams(random.u32(1..20))
            .idle_timeout(Duration::from_secs(random.u64(2..100)));
        let server = if has_tls { server.tls(config) } else { server };
        let (client, relay_random, last) =
            (client.build(), random.fork(), random.u64(REQUESTS / 2..2 * REQUESTS));
        let served = ledger.clone();
        let serve = move || {
            let handler = move |request| answer(&served, request);
            if !is_service {
                return server.serve(handler);
            }
            let route = move |request: axum::extract::Request| async move {
                let response = handler(request.map(Body::from_async));
                response
                    .map(|it| it.map(axum::body::Body::new))
                    .map_err(|_| axum::http::StatusCode::BAD_REQUEST)
            };
            server.serve_service(axum::Router::new().fallback(route))
        };
        let statuses = scope(|scope| {
            let (server, relay) =
                (scope.spawn(serve), scope.spawn(|| network::relay(&front, address, relay_random)));
            let statuses = try_map(0..REQUESTS, random.usize(1..40), |index| {
                if index == last {
                    stop.set();
                }
                let number = seed * REQUESTS + index;
                io::Result::Ok((number, ask(&client, &base, number).ok()))
            });
            // With the relay still there, nothing but the client's drop and the server's stop can end their tasks.
            stop.set();
            server.join()??;
            drop(client);
            sleep(Duration::from_millis(1))?;
            let dump = inspect::dump().to_string().replace('\\', "/");
            assert!(!dump.contains("src/http/"), "{dump}");
            relay.cancel();
            statuses
        })?;
        let stats = inspect::stats();
        assert_eq!((inspect::dump().tasks.len(), stats.timers, stats.descriptor_waits), (1, 0, 0));
        io::Result::Ok(statuses)
    };
    let statuses = Builder::new().virtual_time().seed(seed).run(play)??;

    let (mut counts, ledger) = ([1, 0, 0, 0, 0], ledger.lock().unwrap());
    for (number, status) in statuses {
        let (plan, (arrivals, length)) =
            (Plan::of(number), ledger.get(&number).copied().unwrap_or_default());
        assert!(
            arrivals <= if plan.is_post { 1 } else { 2 },
            "request {number} arrived {arrivals} times"
        );
        assert!(
            length.is_none_or(|it| it == plan.upload),
            "request {number} looked whole at {length:?}"
        );
        counts[match status {
            Some(200) => 1,
            Some(_) => 2,
            None => 3,
        }] += 1;
        counts[4] += u64::from(arrivals > 1);
    }
    Ok(counts)
}
