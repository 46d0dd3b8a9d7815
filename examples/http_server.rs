//! An HTTP/1.1 server with keep-alive and a scheduler on each core, written straight on sockets. For a real one, see `http_echo`.
//!
//! `http_server [ADDRESS]`, or with `--features tls`: `http_server ADDRESS CERT.pem KEY.pem`.
//! It answers GET and HEAD. A request's head may be 8 KiB and 64 headers, and may take 30 s. Ctrl-C or
//! SIGTERM stops it: each connection gets five seconds for one more request.

use std::error::Error;
use std::io::{self, Read, Write};
use std::time::Duration;
use std::{env, net::Shutdown, thread};

use httparse::Status;
use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::{signal, sync::shared::Latch, timeout};

const HEAD_LIMIT: usize = 8 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

type Handler = Box<dyn Fn(TcpStream, &Latch) -> io::Result<()> + Sync>;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let handler: Handler = match &arguments[..] {
        [] | [_] => Box::new(|stream, stop| converse(&stream, stop).and_then(|()| close(&stream))),
        #[cfg(feature = "tls")]
        [_, chain, key] => tls_handler(chain, key)?,
        _ => return Err("usage: http_server [ADDRESS [CERT KEY]]; TLS needs --features tls".into()),
    };
    let listener = TcpListener::bind(arguments.first().map_or("127.0.0.1:8080", |text| text))?;
    let (stop, cores) = (signal::shutdown()?, thread::available_parallelism()?.get());
    println!("listening on {}", listener.local_addr()?);
    Ok(Server::new(listener).threads(cores).stop_on(stop.clone()).serve(|stream| {
        stream.set_nodelay(true)?;
        stream.set_write_timeout(Some(PATIENCE))?;
        handler(stream, &stop)
    })?)
}

/// Dropping a stream with unread input would reset it, and the client could lose its answer.
fn close(mut stream: &TcpStream) -> io::Result<()> {
    stream.shutdown(Shutdown::Write)?;
    timeout(PATIENCE, || io::copy(&mut stream, &mut io::sink())).map(drop)
}

#[cfg(feature = "tls")]
fn tls_handler(chain: &str, key: &str) -> Result<Handler, Box<dyn Error>> {
    use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
    use turnwise::tls::TlsStream;

    let chain = CertificateDer::pem_file_iter(chain)?.collect::<Result<_, _>>()?;
    #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = config.with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    config.alpn_protocols = vec![b"http/1.1".into()];
    let config = std::sync::Arc::new(config);
    Ok(Box::new(move |stream, stop| {
        let stream = timeout(PATIENCE, || TlsStream::accept(config.clone(), stream))?;
        converse(&stream, stop)?;
        timeout(PATIENCE, || stream.close())
    }))
}

fn converse(mut stream: impl Read + Write, stop: &Latch) -> io::Result<()> {
    let (mut buffer, mut filled) = ([0; HEAD_LIMIT], 0);
    loop {
        // One deadline for the whole head, so that a client cannot trickle it for ever.
        let next = timeout(PATIENCE, || {
            loop {
                if let Some(reply) = answer(&buffer[..filled], stop.is_set()) {
                    return io::Result::Ok(Some(reply));
                }
                match stream.read(&mut buffer[filled..])? {
                    0 => return Ok(None),
                    count => filled += count,
                }
            }
        });
        let Some(reply) = next? else { return Ok(()) };
        stream.write_all(reply.text.as_bytes())?;
        let Some(used) = reply.keep_alive_after else { return Ok(()) };
        buffer.copy_within(used..filled, 0);
        filled -= used;
    }
}

struct Reply {
    text: String,
    /// The length of the request, if the connection goes on after it.
    keep_alive_after: Option<usize>,
}

/// The reply to the request at the start of `input`, once its head is whole.
fn answer(input: &[u8], is_stopping: bool) -> Option<Reply> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    let (status, used) = match request.parse(input) {
        Ok(Status::Partial) if input.len() < HEAD_LIMIT => return None,
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            ("431 Request Header Fields Too Large", None)
        }
        Err(_) => ("400 Bad Request", None),
        Ok(Status::Complete(used)) => match (request.method, request.path) {
            (Some("GET" | "HEAD"), Some("/")) => ("200 OK", Some(used)),
            (Some("GET" | "HEAD"), _) => ("404 Not Found", Some(used)),
            _ => ("501 Not Implemented", None),
        },
    };
    // A body is never read, so it must not be taken for the next request.
    let ends_connection = |header: &httparse::Header| {
        let is = |name: &str| header.name.eq_ignore_ascii_case(name);
        is("transfer-encoding")
            || is("content-length") && header.value != b"0"
            || is("connection") && header.value.eq_ignore_ascii_case(b"close")
    };
    let goes_on = request.version == Some(1) && !request.headers.iter().any(ends_connection);
    let keep_alive_after = used.filter(|_| goes_on && !is_stopping);

    let body = if status == "200 OK" { "Hello from turnwise\n" } else { "" };
    let connection = if keep_alive_after.is_some() { "keep-alive" } else { "close" };
    let text = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: {connection}\r\n\r\n{}",
        body.len(),
        if request.method == Some("HEAD") { "" } else { body },
    );
    Some(Reply { text, keep_alive_after })
}
