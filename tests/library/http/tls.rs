use rustls::ServerConfig;
use turnwise::http::{Upgraded, Version};
use turnwise::try_map;

use super::*;

fn secure_url(site: &Site) -> String {
    format!("https://localhost:{}/", site.address.port())
}

fn peer(request: Request<Body>) -> io::Result<Response<Body>> {
    ok(peer_of(&request))
}

#[test]
fn alpn_chooses_the_version_and_a_burst_shares_one_handshake() {
    for (offered, only_http1, version) in [
        (&[][..], false, Version::HTTP_2),
        (&[], true, Version::HTTP_11),
        (&["http/1.1"], false, Version::HTTP_11),
    ] {
        let (mut config, roots) = credentials();
        config.alpn_protocols = offered.iter().map(|&name| name.into()).collect();
        let client =
            if only_http1 { builder().only_http1() } else { builder() }.roots(roots).build();
        // A second connection would not get in until the first had been idle for long.
        let places = if version == Version::HTTP_2 { 1 } else { 20 };
        in_run(|| {
            beside(
                |server| {
                    Server::new(server.max_connections(places))
                        .idle_timeout(HOUR)
                        .tls(config)
                        .serve(peer)
                },
                |site| {
                    let versions = try_map(0..10, 10, |_| {
                        client.get(&secure_url(site)).map(|it| it.version())
                    })?;
                    assert_eq!(versions, [version; 10]);
                    Ok(())
                },
            )
        });
    }
}

#[test]
fn a_stranger_or_a_wrong_name_fails_the_handshake_and_a_timeout_covers_it() {
    let (config, roots) = credentials();
    in_run(|| {
        beside(
            |server| Server::new(server).tls(config).serve(peer),
            |site| {
                assert_fails(
                    builder().roots(credentials().1).build().get(&secure_url(site)),
                    Step::Handshake,
                    "certificate",
                );
                let client = builder().roots(roots).build();
                assert_fails(
                    client.get(&format!("https://{}/", site.address)),
                    Step::Handshake,
                    "not valid for name",
                );
                let silent = TcpListener::bind("127.0.0.1:0")?;
                let url = format!("https://{}/", silent.local_addr()?);
                let all = try_map(0..3, 3, |_| {
                    io::Result::Ok(timeout(20 * MILLISECOND, || client.get(&url)))
                })?;
                all.into_iter().for_each(|result| assert_kind(result, io::ErrorKind::TimedOut));
                Ok(())
            },
        )
    });
}

#[test]
fn a_handshake_that_stalls_counts_against_the_time_for_the_head() {
    in_virtual_run(|| {
        beside(
            |server| Server::new(server).tls(credentials().0).serve(peer),
            |site| {
                let start = turnwise::time::now();
                assert_eq!(site.say("\x16\x03")?.read(&mut [0])?, 0);
                assert_eq!(turnwise::time::now() - start, seconds(10));
                Ok(())
            },
        )
    });
}

/// A proxy that forwards nothing, and tunnels to wherever it is asked.
fn tunnel(request: Request<Body>) -> io::Result<Response<Body>> {
    if request.method() != "CONNECT" {
        return ok(format!("{} for {:?}", request.uri(), request.headers()["proxy-authorization"]));
    }
    let far = TcpStream::connect(request.uri().to_string())?;
    ok(Body::upgrade(move |near: Upgraded| {
        turnwise::io::copy_bidirectional(&near, &far, None).map(drop)
    }))
}

#[test]
fn an_https_proxy_is_sent_plain_requests_whole_and_tunnels_the_others() {
    let (config, roots) = credentials();
    let heard = |request: Request<Body>| {
        ok(format!(
            "{:?} {}",
            request.version(),
            request.headers().contains_key("proxy-authorization")
        ))
    };
    in_run(|| {
        beside(
            |server| Server::new(server).tls(config.clone()).serve(tunnel),
            |proxy| {
                beside(
                    |server| Server::new(server).tls(config.clone()).serve(heard),
                    |site| {
                        let client = builder()
                            .roots(roots)
                            .proxy(&secure_url(proxy).replace("//", "//a:b@"))
                            .build();
                        assert_eq!(
                            text(client.get("http://127.0.0.1:1/x"))?,
                            "http://127.0.0.1:1/x for \"Basic YTpi\""
                        );
                        assert_eq!(text(client.get(&secure_url(site)))?, "HTTP/2.0 false");
                        Ok(())
                    },
                )
            },
        )
    });
}

#[test]
fn requests_that_wait_for_one_handshake_keep_their_own_time_limit() {
    in_virtual_run(|| {
        let (silent, start) = (TcpListener::bind("127.0.0.1:0")?, turnwise::time::now());
        let client = builder().roots(credentials().1).connect_timeout(seconds(2)).build();
        let url = format!("https://{}/", silent.local_addr()?);
        for result in try_map(0..3, 3, |_| io::Result::Ok(client.get(&url)))? {
            assert_has(result.unwrap_err(), "no connection in 2s");
        }
        assert_eq!(turnwise::time::now() - start, seconds(2));
        Ok(())
    });
}

#[test]
fn a_server_that_requires_http1_gets_it() {
    let (mut config, roots) = credentials();
    in_run(|| {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let url = format!("https://localhost:{}/", listener.local_addr()?.port());
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let accept = |config: &ServerConfig| {
            turnwise::tls::TlsStream::accept(Arc::new(config.clone()), listener.accept()?.0)
        };
        scope(|scope| {
            let response = scope.spawn(|| text(builder().roots(roots).build().get(&url)));
            let mut first = accept(&config)?;
            // Settings, and a GOAWAY with that reason.
            first.write_all(&[0, 0, 0, 4, 0, 0, 0, 0, 0])?;
            first.read_exact(&mut [0; 90])?;
            first.write_all(&[0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 13])?;
            let mut second = BufReader::new(accept(&config)?);
            assert_has(read_head(&mut second), "GET / HTTP/1.1");
            second.get_mut().write_all(FINE.replace('\n', "\r\n").as_bytes())?;
            response.join()?.map(|text| assert_eq!(text, "fine"))
        })
    });
}

#[test]
fn a_handshake_that_never_ends_harms_only_its_own_request() {
    let (config, roots) = credentials();
    let config = Arc::new(config);
    let talk = |number, stream| {
        if number == 0 {
            return hang();
        }
        let mut stream = BufReader::new(turnwise::tls::TlsStream::accept(config.clone(), stream)?);
        read_head(&mut stream);
        stream.get_mut().write_all(FINE.replace('\n', "\r\n").as_bytes()).and_then(|()| hang())
    };
    in_virtual_run(|| {
        with_raw_server(talk, |site| {
            let (client, start) = (builder().roots(roots).build(), turnwise::time::now());
            scope(|scope| {
                let stuck = scope.spawn(|| client.get(&secure_url(site)));
                turnwise::sleep(MILLISECOND)?;
                let later =
                    timeout(SECOND, || try_map(0..5, 5, |_| text(client.get(&secure_url(site)))));
                assert_eq!(later?, ["fine"; 5]);
                assert_fails(stuck.join()?, Step::Handshake, "no connection in 30s");
                assert_eq!(turnwise::time::now() - start, seconds(30));
                Ok(())
            })
        })
    });
}

#[test]
fn a_client_that_offers_only_http_1_0_is_served() {
    let (config, roots) = credentials();
    let builder = rustls::ClientConfig::builder_with_provider(crate::certificates::provider());
    let mut client = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    client.alpn_protocols = vec!["http/1.0".into()];
    in_run(|| {
        beside(
            |server| Server::new(server).tls(config).serve(|_| ok("hello")),
            |site| {
                let mut stream =
                    turnwise::tls::TlsStream::connect(client.into(), "localhost", site.say("")?)?;
                stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
                assert!(io::read_to_string(stream)?.ends_with("hello"));
                Ok(())
            },
        )
    });
}
