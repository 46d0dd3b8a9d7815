use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion};
use turnwise::io::pipe;
use turnwise::net::UnixStream;
use turnwise::tls::{TlsStream, Transport};
use turnwise::{scope, spawn, timeout};

use crate::certificates;
use crate::support::*;

fn configs(version: &'static SupportedProtocolVersion) -> (ClientConfig, ServerConfig) {
    let ((server, certificate), mut roots) = (certificates::server(), RootCertStore::empty());
    roots.add(certificate.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(certificates::provider());
    let client = client.with_protocol_versions(&[version]).unwrap();
    (client.with_root_certificates(roots).with_no_client_auth(), server)
}

fn shake<S: Transport>(
    (client, server): (ClientConfig, ServerConfig),
    name: &str,
    (near, far): (S, S),
) -> (io::Result<TlsStream<S>>, io::Result<TlsStream<S>>) {
    scope(|scope| {
        let accepted = scope.spawn(|| TlsStream::accept(Arc::new(server), far));
        (TlsStream::connect(Arc::new(client), name, near), accepted.join().unwrap())
    })
}

/// The client and the server.
pub fn secure<S: Transport>(pair: (S, S)) -> io::Result<(TlsStream<S>, TlsStream<S>)> {
    let (client, server) = shake(configs(&TLS13), "localhost", pair);
    Ok((client?, server?))
}

fn assert_carries_data<S: Transport>(
    (mut near, far): (TlsStream<S>, TlsStream<S>),
) -> io::Result<()> {
    let (sent, mut received) = (noise(1, 1 << 20), Vec::new());
    scope(|scope| {
        let writer = scope.spawn(|| near.write_all(&sent).and_then(|()| near.close()));
        (&far).read_to_end(&mut received)?;
        far.close()?;
        writer.join()?
    })?;
    assert!(received == sent);
    Ok(())
}

#[test]
fn write_and_close_gives_all_bytes_and_a_clean_end_over_any_stream() {
    on_real_time(|| {
        assert_carries_data(secure(tcp_pair()?)?)?;
        assert_carries_data(secure(secure(UnixStream::pair()?)?)?)?;
        let (there, back) = (pipe()?, pipe()?);
        assert_carries_data(secure(((back.0, there.1), (there.0, back.1)))?)
    });
}

#[test]
fn a_cut_stream_is_an_unexpected_end() {
    on_real_time(|| {
        let ((mut client, mut server), mut received) = (secure(tcp_pair()?)?, Vec::new());
        client.write_all(b"some")?;
        client.get_ref().shutdown(Shutdown::Write)?;
        assert_kind(server.read_to_end(&mut received), ErrorKind::UnexpectedEof);
        assert_eq!(received, b"some");
        Ok(())
    });
}

#[test]
fn the_handshake_agrees_on_version_protocol_and_name() {
    for version in [&TLS12, &TLS13] {
        on_real_time(|| {
            let (mut client, mut server) = configs(version);
            client.alpn_protocols = vec![b"h2".into(), b"chat".into()];
            server.alpn_protocols = vec![b"chat".into()];
            let (client, server) = shake((client, server), "localhost", tcp_pair()?);
            let (client, server) = (client?, server?);
            assert_eq!([client.alpn_protocol(), server.alpn_protocol()], [Some(&b"chat"[..]); 2]);
            assert_eq!(client.protocol_version(), Some(version.version));
            assert_eq!(server.server_name().as_deref(), Some("localhost"));
            assert_eq!(
                (client.peer_certificates().len(), server.peer_certificates().len()),
                (1, 0)
            );
            assert_carries_data((client, server))
        });
    }
}

#[test]
fn a_wrong_name_is_refused_and_the_server_hears_why() {
    on_real_time(|| {
        let (client, server) = shake(configs(&TLS13), "other.test", UnixStream::pair()?);
        assert_has(client.unwrap_err(), "not valid for name");
        assert_has(server.unwrap_err(), "alert");
        assert_kind(shake(configs(&TLS13), "not a name", tcp_pair()?).0, ErrorKind::InvalidInput);
        Ok(())
    });
}

#[test]
fn a_handshake_times_out_or_names_a_peer_that_left_or_speaks_no_tls() {
    on_virtual_time(|| {
        let accept = |stream| TlsStream::accept(Arc::new(configs(&TLS13).1), stream);
        let (near, _silent) = tcp_pair()?;
        assert_kind(timeout(HOUR, || accept(near)), ErrorKind::TimedOut);
        let near = tcp_pair()?.0;
        assert_has(accept(near).unwrap_err(), "during the TLS handshake");
        let (near, mut far) = tcp_pair()?;
        far.write_all(b"GET / HTTP/1.1\r\n\r\n")?;
        assert_kind(accept(near), ErrorKind::InvalidData);
        Ok(())
    });
}

#[test]
fn damage_is_a_lasting_error_and_writing_after_shutdown_fails() {
    on_real_time(|| {
        let (mut client, mut server) = secure(tcp_pair()?)?;
        client.get_ref().write_all(&[[23, 3, 3, 0, 32].as_slice(), &[7; 32]].concat())?;
        for _ in 0..2 {
            assert_kind(server.read(&mut [0]), ErrorKind::InvalidData);
        }
        client.shutdown()?;
        assert_kind(client.write(b"x"), ErrorKind::BrokenPipe);
        Ok(())
    });
}

#[test]
fn one_thread_reads_while_a_task_on_another_writes() {
    let (client, server) = turnwise::run(|| secure(tcp_pair()?)).unwrap();
    let sent = noise(2, 4 << 20);
    std::thread::scope(|threads| {
        let reader = threads.spawn(|| {
            let mut received = Vec::new();
            (&client).read_to_end(&mut received).map(|_| received)
        });
        on_real_time(|| {
            let echo = spawn(move || {
                io::copy(&mut &server, &mut &server)
                    .and_then(|_| server.shutdown())
                    .map(|()| server)
            });
            (&client).write_all(&sent)?;
            client.shutdown()?;
            echo.join()?.map(drop)
        });
        assert!(reader.join().unwrap().unwrap() == sent);
    });
}
