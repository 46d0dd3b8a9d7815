//! TLS and proxies.

use std::fs;

use crate::certificates;
use crate::server::*;
use crate::support::*;

/// An https server with the start of its URLs. Its certificate is saved as `ca`.
fn secure(folder: &Folder) -> (Server, String) {
    let (config, certificate) = certificates::server();
    fs::write(folder.path("ca"), certificate.pem()).unwrap();
    let server = Server::with_tls(config, |request| match &*request.path {
        "/cut" => raw("200 OK", "no length, and no closing alert").then(Then::Close),
        _ => reply("200 OK", noise(1, 300_000)),
    });
    let url = format!("https://localhost:{}", server.address.port());
    (server, url)
}

#[test]
fn https_trusts_the_system_or_cacert_and_nothing_else() {
    let (folder, stranger) = (Folder::new(), Folder::new());
    let ((server, url), _) = (secure(&folder), secure(&stranger));
    folder.download(&format!("-j 1 --cacert ca {url}/a {url}/b")).exits(0);
    assert!(server.requests().iter().all(|request| request.connection == 0));
    run(folder.command(&format!("{url}/c")).env("SSL_CERT_FILE", "ca")).exits(0);
    folder.holds("a", noise(1, 300_000)).holds("c", noise(1, 300_000));
    stranger.download(&format!("--cacert ca {url}/d")).exits(1).says("certificate");
    folder
        .download(&format!("--cacert ca https://{}/e", server.address))
        .exits(1)
        .says("not valid for name");
}

#[test]
fn the_systems_roots_are_not_needed_for_http() {
    let (folder, plain) = (Folder::new(), Server::of_paths());
    let (_server, url) = secure(&folder);
    let mut command = folder.command(&format!("{} {url}/b", plain.url("a")));
    run(command.env("SSL_CERT_FILE", EMPTY_FILE))
        .exits(1)
        .says("1 of 2")
        .says("no root certificates");
}

#[test]
fn tls_that_stops_short_is_not_the_end_of_a_body() {
    let folder = Folder::new();
    let (_server, url) = secure(&folder);
    folder.download(&format!("--retry 0 --cacert ca {url}/cut")).exits(1);
    assert!(!folder.path("cut").exists());
}

#[test]
fn http_is_forwarded_and_https_is_tunnelled_with_the_proxys_login() {
    let folder = Folder::new();
    let (server, url) = secure(&folder);
    let target = server.address;
    let proxy = Server::new(move |request| match request.path.starts_with("http://") {
        true => reply("200 OK", &request.path),
        false => raw("200 OK", "").then(Then::Tunnel(target)),
    });
    let mut command = folder.command(&format!("--cacert ca http://127.0.0.1:1/a?b {url}/c"));
    command.env("http_proxy", format!("me:s%40cret@{}", proxy.address));
    run(command.env("HTTPS_PROXY", format!("http://me:s%40cret@{}/", proxy.address))).exits(0);
    folder.holds("a", "http://127.0.0.1:1/a?b").holds("c", noise(1, 300_000));
    assert_eq!(proxy.seen("proxy-authorization"), "Basic bWU6c0BjcmV0 Basic bWU6c0BjcmV0");
    assert_eq!(server.seen("proxy-authorization"), "-");
}

#[test]
fn the_proxy_depends_on_the_scheme_and_on_no_proxy() {
    let (server, proxy) = (Server::of_paths(), Server::new(|_| reply("200 OK", "proxied")));
    for (variable, exempt, host, content) in [
        ("https_proxy", "", "127.0.0.1", "/f"),
        ("ALL_PROXY", "", "127.0.0.1", "proxied"),
        ("http_proxy", "*", "127.0.0.1", "/f"),
        ("http_proxy", "example.test, 127.0.0.1", "127.0.0.1", "/f"),
        ("http_proxy", "127.0.0.0/8", "127.0.0.1", "/f"),
        ("http_proxy", ".LOCALHOST", "localhost", "/f"),
        ("http_proxy", "host,10.0.0.0/8", "localhost", "proxied"),
    ] {
        let folder = Folder::new();
        let mut command = folder.command(&format!("{host}:{}/f", server.address.port()));
        run(command.env(variable, proxy.url("")).env("no_proxy", exempt)).exits(0);
        folder.holds("f", content);
    }
    let unknown = format!("ftp://{}", proxy.address);
    run(Folder::new().command(&server.url("f")).env("all_proxy", unknown))
        .exits(1)
        .says("not supported");
}

#[test]
fn a_dead_proxy_and_a_broken_handshake_are_named() {
    let (folder, listener) = (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ((_server, url), address) = (secure(&folder), listener.local_addr().unwrap());
    let child = folder.command(&format!("--retry 0 --cacert ca https://{address}/f")).spawn();
    let (socket, _) = listener.accept().unwrap();
    socket.shutdown(std::net::Shutdown::Write).unwrap();
    finish(child.unwrap()).exits(1).says("during the handshake for TLS");

    // A port that is bound but does not listen refuses, and no other test can take it.
    let dead = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    dead.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let proxy = dead.local_addr().unwrap().as_socket().unwrap().to_string();
    for url in [url.clone(), url.replace("https", "http")] {
        let mut command = folder.command(&format!("--retry 0 --cacert ca {url}/f"));
        run(command.env("all_proxy", &proxy)).exits(1).says(&format!("to the proxy {proxy}"));
    }
}

#[test]
fn a_proxy_that_is_busy_is_tried_again_and_one_that_forbids_is_not() {
    let folder = Folder::new();
    let (server, url) = secure(&folder);
    let target = server.address;
    let proxy = Server::new(move |request| match request.number {
        0 => reply("503 Service Unavailable", "busy"),
        1 => raw("200 OK", "").then(Then::Tunnel(target)),
        _ => reply("403 Forbidden", "no"),
    });
    let fetch = |name| {
        run(folder.command(&format!("--cacert ca {url}/{name}")).env("https_proxy", proxy.url("")))
    };
    fetch("a").exits(0);
    fetch("b").exits(1).says("HTTP 403");
    assert_eq!(proxy.requests().len(), 3);
}

#[test]
fn an_https_proxy_is_sent_an_http_url_whole() {
    let folder = Folder::new();
    let (proxy, url) = secure(&folder);
    run(folder.command("--cacert ca http://127.0.0.1:1/a").env("http_proxy", url)).exits(0);
    assert_eq!(proxy.requests()[0].path, "http://127.0.0.1:1/a");
}
