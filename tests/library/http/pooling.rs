use std::collections::HashSet;
use std::sync::Mutex;
use std::thread;

use turnwise::sync::shared::Semaphore;
use turnwise::{inspect, sleep, try_map, yield_now};

use super::*;

fn peer(request: Request<Body>) -> io::Result<Response<Body>> {
    ok(peer_of(&request))
}

#[test]
fn requests_in_turn_share_a_connection_however_long_their_bodies() {
    let peers = Mutex::new(HashSet::new());
    let handler = |request: Request<Body>| {
        peers.lock().unwrap().insert(peer_of(&request));
        let length = request.uri().path()[1..].parse().unwrap();
        ok(if length % 2 == 0 {
            vec![0; length].into()
        } else {
            Body::from_reader(io::Cursor::new(vec![0; length]))
        })
    };
    in_run(|| {
        with_handler(handler, |site| {
            for client in clients() {
                for length in [0, 10, 11, 1 << 20, 1_000_001, 10] {
                    assert_eq!(text(client.get(&site.url(&format!("/{length}"))))?.len(), length);
                }
            }
            Ok(())
        })
    });
    assert_eq!(peers.lock().unwrap().len(), 2);
}

#[test]
fn a_dead_or_soiled_connection_costs_an_idempotent_request_nothing() {
    in_virtual_run(|| {
        let soiled = format!("surplus{FINE}");
        let heads = scripted(&[FINE, ".", FINE, &soiled, FINE, ".", "."], |site| {
            let (client, start) = (builder().build(), turnwise::time::now());
            for _ in 0..3 {
                assert_eq!(text(client.get(&site.url("/")))?, "fine");
            }
            assert_eq!(turnwise::time::now(), start);
            assert_fails(
                client.send(post(&site.url("/"), "")),
                Step::Response,
                "connection closed",
            );
            // A new connection that dies is no stale one.
            assert_fails(client.get(&site.url("/")), Step::Response, "connection closed");
            Ok(())
        })?;
        assert_eq!(connections(&heads), "0011223");
        Ok(())
    });
}

#[test]
fn an_idle_connection_is_closed_in_time() {
    in_virtual_run(|| {
        let heads = scripted(&[FINE; 3], |site| {
            let client = builder().idle_timeout(seconds(10)).build();
            for pause in [9, 11, 20] {
                text(client.get(&site.url("/")))?;
                sleep(seconds(pause))?;
            }
            sleep(SECOND)?;
            assert_eq!(inspect::stats().descriptor_waits, 1, "{}", inspect::dump());
            Ok(())
        })?;
        assert_eq!(connections(&heads), "001");
        Ok(())
    });
}

#[test]
fn idle_connections_are_bounded_over_all_hosts_and_the_latest_stay() {
    in_run(|| {
        scope(|scope| {
            let (client, mut urls) = (builder().max_idle_connections(4).build(), Vec::new());
            for _ in 0..30 {
                let listener = TcpListener::bind("127.0.0.1:0")?;
                urls.push(format!("http://{}/", listener.local_addr()?));
                scope.spawn(|| Server::new(net::Server::new(listener)).serve(peer));
            }
            let peers = try_map(&urls, 1, |url| text(client.get(url)))?;
            // Each listener, and both ends of each connection.
            eventually(|| inspect::stats().descriptor_waits == 30 + 2 * 4);
            assert_eq!(try_map(&urls[26..], 1, |url| text(client.get(url)))?, peers[26..]);
            scope.cancel();
            Ok(())
        })
    });
}

#[test]
fn a_thousand_requests_are_open_at_once_beside_a_task_that_never_pauses() {
    const MANY: usize = 1000;
    allow_many_descriptors();
    for (client, connections) in clients().into_iter().zip([MANY, MANY / 100]) {
        let (arrived, all_are_in) = (Semaphore::new(MANY - 1), Latch::new());
        let handler = |request| {
            arrived.try_acquire().map_or_else(|| all_are_in.set(), std::mem::forget);
            all_are_in.wait().and_then(|()| peer(request))
        };
        in_run(|| {
            beside(
                |server| Server::new(server).header_timeout(HOUR).serve(handler),
                |site| {
                    scope(|scope| {
                        scope.spawn(|| while yield_now().is_ok() {});
                        let peers = try_map(0..MANY, MANY, |_| text(client.get(&site.url("/"))));
                        scope.cancel();
                        assert_eq!(HashSet::<_>::from_iter(peers?).len(), connections);
                        Ok(())
                    })
                },
            )
        });
    }
}

#[test]
fn more_requests_than_the_server_takes_on_a_connection_get_further_ones() {
    let (arrived, all_are_in) = (Semaphore::new(49), Latch::new());
    let handler = |request| {
        arrived.try_acquire().map_or_else(|| all_are_in.set(), std::mem::forget);
        all_are_in.wait().and_then(|()| peer(request))
    };
    in_run(|| {
        beside(
            |server| Server::new(server).max_streams(3).serve(handler),
            |site| {
                let client = builder().only_http2().build();
                let peers = try_map(0..50, 50, |_| text(client.send(post(&site.url("/"), "x"))))?;
                assert_eq!(HashSet::<_>::from_iter(peers).len(), 17);
                Ok(())
            },
        )
    });
}

#[test]
fn a_client_serves_runs_in_turn_and_at_once_and_plain_threads_and_keeps_none_from_ending() {
    in_run(|| {
        with_handler(peer, |site| {
            for client in clients() {
                let url = site.url("/");
                let twice = || [(); 2].map(|()| text(client.get(&url)).unwrap());
                let peers = turnwise::unblock_scoped(|| {
                    let mut peers = vec![turnwise::run(twice), turnwise::run(twice), twice()];
                    thread::scope(|scope| {
                        peers.extend(
                            [(); 2]
                                .map(|()| scope.spawn(|| turnwise::run(twice)))
                                .map(|it| it.join().unwrap()),
                        )
                    });
                    peers
                })?;
                assert!(peers.iter().all(|[first, second]| first == second), "{peers:?}");
                assert_eq!(HashSet::<_>::from_iter(peers).len(), 5);
            }
            Ok(())
        })
    });
}

#[test]
fn an_http2_connection_that_answers_pings_outlives_timeouts_and_unwanted_bodies() {
    let handler = |request: Request<Body>| match request.uri().path() {
        "/head" => sleep(HOUR).and_then(|()| ok("")),
        "/body" => ok(Body::from_async(Pending)),
        _ => peer(request),
    };
    in_virtual_run(|| {
        with_handler(handler, |site| {
            let client = builder().only_http2().build();
            let mut peers = vec![text(client.get(&site.url("/")))?];
            drop(client.get(&site.url("/body"))?);
            assert_eq!(text(client.get(&site.url("/")))?, peers[0]);
            for path in ["/head", "/body"].repeat(25) {
                assert_kind(
                    timeout(SECOND, || text(client.get(&site.url(path)))),
                    io::ErrorKind::TimedOut,
                );
                peers.push(text(client.get(&site.url("/")))?);
            }
            assert_eq!(HashSet::<_>::from_iter(peers).len(), 1);
            Ok(())
        })
    });
}

struct Pending;

impl axum::body::HttpBody for Pending {
    type Data = turnwise::http::Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: std::pin::Pin<&mut Self>,
        _: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<io::Result<hyper::body::Frame<Self::Data>>>> {
        std::task::Poll::Pending
    }
}
