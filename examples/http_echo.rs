//! `http::Server` with a blocking handler: a PUT or a POST gets its own body back, and `GET /N` gets N zeros.
//!
//! `cargo run --example http_echo -- 127.0.0.1:8080 [CERTIFICATE.pem KEY.pem]`

use std::io;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use turnwise::http::{Body, Method, Request, Response, Server, StatusCode};
use turnwise::{net, signal};

fn main() -> io::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let listener = net::TcpListener::bind(arguments.first().map_or("127.0.0.1:8080", |it| it))?;
    let stop = signal::shutdown()?;
    println!("listening on {}", listener.local_addr()?);
    let mut server = Server::new(net::Server::new(listener).stop_on(stop));
    if let [_, certificate, key] = &arguments[..] {
        server = server.tls(tls_config(certificate, key).map_err(io::Error::other)?);
    }
    server.serve(answer)
}

fn answer(request: Request<Body>) -> io::Result<Response<Body>> {
    if [Method::PUT, Method::POST].contains(request.method()) {
        return Ok(Response::new(request.into_body()));
    }
    match request.uri().path().trim_start_matches('/').parse() {
        Ok(length) => Ok(Response::new(Body::from_sized_reader(io::repeat(0), length))),
        Err(_) => Response::builder()
            .status(StatusCode::NOT_FOUND)
            .body(Body::empty())
            .map_err(io::Error::other),
    }
}

fn tls_config(
    certificate: &str,
    key: &str,
) -> Result<rustls::ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
    let chain = CertificateDer::pem_file_iter(certificate)?.collect::<Result<_, _>>()?;
    #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider().into();
    let builder = rustls::ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    Ok(builder.with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?)
}
