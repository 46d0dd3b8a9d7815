use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;

use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SupportedProtocolVersion};
use turnwise::io::pipe;
use turnwise::tls::{TlsStream, Transport};
use turnwise::{scope, spawn, time, timeout};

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
        assert_carries_data(secure(secure(local_pair()?)?)?)?;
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
        let (client, server) = shake(configs(&TLS13), "other.test", local_pair()?);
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

#[cfg(unix)] // Only a Unix socket refuses the very first such write.
#[test]
fn a_write_to_a_peer_that_has_gone_gives_the_error() {
    on_real_time(|| {
        let (mut client, server) = secure(local_pair()?)?;
        drop(server);
        assert_kind(client.write(b"ping"), ErrorKind::BrokenPipe);
        Ok(())
    });
}

/// `client` has a write timeout of one second beneath it.
#[cfg(unix)]
fn assert_times_out_once<S: Transport>(
    (mut client, mut server): (TlsStream<S>, TlsStream<S>),
) -> io::Result<()> {
    let (bytes, mut count, start) = (noise(3, 4 << 20), 0, time::now());
    let failure = (0..).try_for_each(|_| client.write(&bytes[count..]).map(|more| count += more));
    assert_kind(failure, ErrorKind::TimedOut);
    assert_eq!(time::now() - start, SECOND);
    assert_kind(client.write_all(b"lost"), ErrorKind::TimedOut);
    assert_eq!(time::now() - start, 2 * SECOND);
    // Exactly what was counted arrives.
    let mut received = Vec::new();
    scope(|scope| {
        scope.spawn(|| client.shutdown().unwrap());
        server.read_to_end(&mut received)
    })?;
    assert!(received == bytes[..count]);
    Ok(())
}

#[cfg(unix)] // Only a Unix socket takes no byte after it has stopped polling writable.
#[test]
fn a_write_timeout_is_reported_after_its_own_length_and_loses_nothing() {
    on_virtual_time(|| {
        let timed = || {
            let pair = local_pair()?;
            pair.0.set_write_timeout(Some(SECOND)).and_then(|()| secure(pair))
        };
        assert_times_out_once(timed()?)?;
        assert_times_out_once(secure(timed()?)?)
    });
}

#[test]
fn a_timeout_is_forgotten_if_the_peer_reads_again_before_the_next_call() {
    on_virtual_time(|| {
        let ((mut client, mut server), start) = (secure(local_pair()?)?, time::now());
        client.get_ref().set_write_timeout(Some(SECOND))?;
        while time::now() == start {
            assert!(client.write(&[0; 1 << 16])? > 0);
        }
        assert_kind(timeout(HOUR, || io::copy(&mut server, &mut io::sink())), ErrorKind::TimedOut);
        client.flush()
    });
}

#[test]
fn accepted_early_data_is_read_first() {
    on_real_time(|| {
        let (mut client, mut server) = configs(&TLS13);
        (client.enable_early_data, server.max_early_data_size) = (true, 1000);
        let (client, server) = (Arc::new(client), Arc::new(server));
        for expected in ["late", "early late"] {
            let ((near, far), server) = (tcp_pair()?, server.clone());
            let heard = spawn(|| {
                let stream = TlsStream::accept(server, far)?;
                io::read_to_string(&stream).and_then(|text| stream.close().map(|()| text))
            });
            let name = "localhost".try_into().unwrap();
            let mut connection = rustls::ClientConnection::new(client.clone(), name).unwrap();
            connection.early_data().map(|mut early| early.write_all(b"early ")).transpose()?;
            let mut stream = rustls::StreamOwned::new(connection, near);
            stream.write_all(b"late")?;
            stream.conn.send_close_notify();
            // This also reads the ticket that allows early data next time.
            stream.read_to_end(&mut Vec::new())?;
            assert_eq!(heard.join()??, expected);
        }
        Ok(())
    });
}

/// The record with which a TLS 1.2 server asks to renegotiate. rustls never sends one, so it is sealed here.
fn hello_request(server: rustls::ServerConnection) -> Vec<u8> {
    use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
    let (sequence, secrets) = server.dangerous_extract_secrets().unwrap().tx;
    let rustls::ConnectionTrafficSecrets::Aes256Gcm { key, iv } = secrets else { panic!() };
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key.as_ref()).unwrap());
    let (nonce, mut body) = (Nonce::try_assume_unique_for_key(iv.as_ref()).unwrap(), vec![0; 4]);
    let header = [&sequence.to_be_bytes()[..], &[22, 3, 3, 0, 4]].concat();
    key.seal_in_place_append_tag(nonce, Aad::from(header), &mut body).unwrap();
    [&[22, 3, 3, 0, 28], &iv.as_ref()[4..], &body].concat()
}

#[test]
fn a_read_sends_the_refusal_to_renegotiate() {
    const ALERT: u8 = 21;
    on_virtual_time(|| {
        let ((client, mut server), (near, mut far)) = (configs(&TLS12), local_pair()?);
        server.enable_secret_extraction = true;
        let reader =
            spawn(|| TlsStream::connect(Arc::new(client), "localhost", near)?.read(&mut [0]));
        let mut server = rustls::ServerConnection::new(Arc::new(server)).unwrap();
        while server.is_handshaking() || server.wants_write() {
            server.complete_io(&mut far)?;
        }
        far.write_all(&hello_request(server))?;
        let mut answer = [0; 100];
        timeout(HOUR, || far.read(&mut answer))?;
        assert_eq!((answer[0], reader.is_finished()), (ALERT, false));
        drop(far);
        assert_kind(reader.join()?, ErrorKind::UnexpectedEof);
        Ok(())
    });
}

#[test]
fn a_read_that_meets_damage_tells_the_peer() {
    on_virtual_time(|| {
        let (mut client, mut server) = secure(local_pair()?)?;
        client.get_ref().write_all(&[[23, 3, 3, 0, 32].as_slice(), &[7; 32]].concat())?;
        assert_kind(server.read(&mut [0]), ErrorKind::InvalidData);
        assert_has(timeout(HOUR, || client.read(&mut [0])).unwrap_err(), "BadRecordMac");
        Ok(())
    });
}
