use std::io::ErrorKind;

use turnwise::http::{StatusCode, Uri, header};
use turnwise::{inspect, time};

use super::*;

/// A port that is bound but does not listen refuses, and no other test can take it.
fn dead_port() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn a_request_goes_out_as_given_and_a_status_is_no_error() {
    in_run(|| {
        let heads = scripted(&["HTTP/1.1 404 Nope\nContent-Length: 4\n\ngone"], |site| {
            let response = builder()
                .build()
                .get(&format!("http://me:p%40ss@{}/a b?it's#part", site.address))?;
            assert_eq!(response.status(), StatusCode::NOT_FOUND);
            assert_eq!(response.extensions().get::<Uri>().unwrap(), &*site.url("/a%20b?it's"));
            text(Ok(response)).map(|text| assert_eq!(text, "gone"))
        })?;
        for part in [
            "GET /a%20b?it's HTTP/1.1|",
            "Authorization: Basic bWU6cEBzcw==",
            "Host: 127",
            "Accept: */*",
        ] {
            assert_has(&heads[0], part);
        }
        Ok(())
    });
}

#[test]
fn a_host_header_names_the_server_in_both_versions() {
    let name = |request: Request<Body>| ok(request.headers()[header::HOST].as_bytes());
    in_run(|| {
        with_handler(name, |site| {
            for client in clients() {
                let request =
                    Request::get(site.url("/")).header(header::HOST, "other.test:8").body(());
                assert_eq!(text(client.send(request.unwrap()))?, "other.test:8");
            }
            Ok(())
        })
    });
}

#[test]
fn odd_heads_are_taken() {
    let many = format!(
        "HTTP/1.1 200 OK\n{}Content-Length: 4\n\nfine",
        format!("X-Pad: {}\n", "x".repeat(90)).repeat(1000)
    );
    let extension = format!(
        "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n4;{}\nfine\n0\n\n",
        "e".repeat(5000)
    );
    let odd = "HTTP/1.1 200\nScript Notice: x\nSpaced : y\nFolded: a\n b\nstray\nContent-Length: 4\n\nfine";
    let replies = [&many, &extension, odd, "HTTP/1.1 103 Early Hints\n\nHTTP/1.0 200 OK\n\nfine."];
    in_run(|| {
        let client = builder().build();
        let fetch = |site: &Site| {
            replies
                .iter()
                .try_for_each(|_| text(client.get(&site.url("/"))).map(|it| assert_eq!(it, "fine")))
        };
        scripted(&replies, fetch).map(|heads| assert_eq!(connections(&heads), "0000"))
    });
}

#[test]
fn an_error_says_which_step_failed() {
    let replies = [
        "nonsense\n\n.",
        ".",
        "HTTP/1.1 200 OK\nContent-Length: 9\n\nshort.",
        "HTTP/1.1 503 Busy\n\n.",
    ];
    in_run(|| {
        let ((_socket, dead), client) = (dead_port(), builder().build());
        assert_fails(client.get("ftp://localhost/"), Step::Request, "`ftp` is not supported");
        assert_fails(client.send(Request::new(())), Step::Request, "a scheme and a host");
        // The resolver refuses a label of this length by itself, and asks no server.
        assert_fails(
            client.get(&format!("http://{}.invalid/", "x".repeat(300))),
            Step::Lookup,
            "cannot look up x",
        );
        assert_fails(
            client.get(&format!("http://{dead}/")),
            Step::Connect,
            &format!("connect to {dead}: Connection refused"),
        );
        assert_kind(client.get(&format!("http://{dead}/")), ErrorKind::ConnectionRefused);
        assert_fails(
            builder().proxy("ftp://u:secret@p").build().get("http://localhost/"),
            Step::Proxy,
            "not supported",
        );
        scripted(&replies, |site| {
            assert_fails(client.get(&site.url("/")), Step::Response, "invalid HTTP version");
            assert_kind(client.get(&site.url("/")), ErrorKind::UnexpectedEof);
            assert_fails(text(client.get(&site.url("/"))), Step::ResponseBody, "end of file");
            let error =
                builder().proxy(&site.url("")).build().get("https://localhost:1/").unwrap_err();
            assert_eq!(
                Error::inside(&error).unwrap().proxy_status(),
                Some(StatusCode::SERVICE_UNAVAILABLE)
            );
            assert_fails(Err::<(), _>(error), Step::Proxy, "no tunnel to localhost:1: HTTP 503");
            Ok(())
        })
        .map(|heads| assert_has(&heads[3], "CONNECT localhost:1 HTTP/1.1"))
    });
}

#[test]
fn one_timeout_covers_the_tunnel_the_head_and_the_body_and_no_late_reply_is_read() {
    in_virtual_run(|| {
        let heads =
            scripted(&["", "HTTP/1.1 200 OK\nContent-Length: 9\n\nshort", FINE, ""], |site| {
                let (client, start) = (builder().build(), time::now());
                for _ in 0..2 {
                    assert_kind(
                        timeout(SECOND, || text(client.get(&site.url("/")))),
                        ErrorKind::TimedOut,
                    );
                }
                assert_eq!(text(client.get(&site.url("/")))?, "fine");
                let client = builder().proxy(&site.url("")).build();
                assert_kind(
                    timeout(SECOND, || client.get("https://localhost:1/")),
                    ErrorKind::TimedOut,
                );
                assert_eq!(time::now() - start, seconds(3));
                Ok(())
            })?;
        assert_eq!(connections(&heads), "0123");
        Ok(())
    });
}

#[test]
fn its_own_timeouts_name_their_step() {
    in_virtual_run(|| {
        scripted(&["", ""], |site| {
            let limited = || builder().connect_timeout(seconds(2)).response_timeout(seconds(5));
            let start = time::now();
            assert_fails(limited().build().get(&site.url("/")), Step::Response, "stalled for 5s");
            let client = limited().proxy(&site.url("")).build();
            assert_fails(client.get("https://localhost:1/"), Step::Proxy, "no connection in 2s");
            assert_eq!(time::now() - start, seconds(7));
            Ok(())
        })
        .map(drop)
    });
}

#[test]
fn a_waiting_request_has_its_line_in_a_dump_and_can_be_cancelled() {
    in_virtual_run(|| {
        scripted(&[""], |site| {
            let client = builder().build();
            scope(|scope| {
                let (request, line) = (scope.spawn(|| client.get(&site.url("/"))), line!());
                turnwise::sleep(SECOND)?;
                assert_has(inspect::dump(), "waits for an HTTP response");
                assert_has(inspect::dump(), &format!("client.rs:{line}"));
                request.cancel();
                assert_cancelled(request.join()?);
                Ok(())
            })
        })
        .map(drop)
    });
}

#[test]
fn an_empty_post_states_its_length() {
    in_run(|| {
        let heads =
            scripted(&[FINE], |site| builder().build().send(post(&site.url("/"), "")).map(drop))?;
        assert_has(&heads[0], "Content-Length: 0");
        Ok(())
    });
}

#[test]
fn a_socks4_proxy_is_told_the_address_and_a_socks4a_one_the_name() {
    const GRANTED: u8 = 90;
    let by_address = &b"\x04\x01\0\x50\x7f\0\0\x09\0"[..];
    for (scheme, host, verdict) in [
        ("socks4", "127.0.0.9", GRANTED),
        ("socks4a", "far.invalid", GRANTED),
        ("socks4", "127.0.0.9", GRANTED + 1),
    ] {
        in_run(|| {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            let client = builder().proxy(&format!("{scheme}://{}", listener.local_addr()?)).build();
            scope(|scope| {
                let answer = scope.spawn(|| text(client.get(&format!("http://{host}/path"))));
                let (mut stream, mut asked) = (listener.accept()?.0, [0; 64]);
                let length = stream.read(&mut asked)?;
                match (scheme, &asked[..length]) {
                    ("socks4", asked) => assert_eq!(asked, by_address),
                    // An address of 0.0.0.x says that a name follows.
                    (_, [4, 1, 0, 80, 0, 0, 0, 1..=255, 0, name @ ..]) => {
                        assert_eq!(name, b"far.invalid\0")
                    }
                    (_, asked) => panic!("{asked:?}"),
                }
                stream.write_all(&[0, verdict, 0, 0, 0, 0, 0, 0])?;
                if verdict != GRANTED {
                    assert_fails(answer.join()?, Step::Proxy, "gave no tunnel to 127.0.0.9:80");
                    return Ok(());
                }
                assert_has(read_head(&mut BufReader::new(&stream)), "GET /path HTTP/1.1");
                stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")?;
                answer.join()?.map(|text| assert_eq!(text, "hi"))
            })
        });
    }
}

#[test]
fn the_servers_first_bytes_may_come_with_a_proxys_answer() {
    use super::frames::{HEADERS, PREFACE, Peer, SETTINGS, frame, response};

    for scheme in ["http", "socks4a", "socks5h"] {
        let talk = |_, mut stream: TcpStream| {
            assert_ne!(stream.read(&mut [0; 500])?, 0);
            let answer = match scheme {
                "http" => &b"HTTP/1.1 200 OK\r\n\r\n"[..],
                "socks4a" => &[0, 90, 0, 0, 0, 0, 0, 0],
                _ => {
                    stream.write_all(&[5, 0])?;
                    assert_ne!(stream.read(&mut [0; 500])?, 0);
                    &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]
                }
            };
            // Without its first bytes, the rest of this frame would be nonsense.
            let settings = frame(SETTINGS, 0, 0, &[]);
            stream.write_all(&[answer, &settings[..5]].concat())?;
            stream.read_exact(&mut [0; PREFACE.len()])?;
            let peer = Peer(stream);
            peer.send(&settings[5..]).and_then(|()| peer.next_of(HEADERS))?;
            peer.send(&response(1, true, "200")).and_then(|()| hang())
        };
        in_run(|| {
            with_raw_server(talk, |site| {
                let client =
                    builder().only_http2().proxy(&format!("{scheme}://{}", site.address)).build();
                assert_eq!(client.get("http://far.invalid/")?.status(), 200);
                Ok(())
            })
        });
    }
}
