//! The rest of the library, under each kind of host and each way of waiting.

use std::io::{self, Read, Write};

use turnwise::future::{self, Io};
use turnwise::{block_on, fs, inspect, scope, sleep, timeout, unblock, yield_now};

use crate::support::*;

/// Runs `test` alone, and beside a task that never pauses.
fn under_every_host(test: impl Fn() -> io::Result<()>) {
    for (builder, host) in
        super::builders().into_iter().flat_map(|it| Host::ALL.map(|host| (it.clone(), host)))
    {
        eprintln!("{host:?}, {builder:?}");
        check_stepped(host, builder, || {
            test()?;
            scope(|scope| {
                let busy = scope.spawn(|| while yield_now().is_ok() {});
                (test(), busy.cancel()).0
            })
        });
    }
}

#[test]
fn sockets_carry_more_than_their_buffers_hold_and_time_out() {
    let bytes = noise(1, 1 << 20);
    under_every_host(|| {
        let ((mut near, mut far), mut echoed) = (local_pair()?, vec![0; bytes.len()]);
        scope(|scope| {
            scope.spawn(|| far.write_all(&bytes));
            near.read_exact(&mut echoed)
        })?;
        assert!(echoed == bytes);
        assert_kind(timeout(MILLISECOND, || near.read(&mut [0])), io::ErrorKind::TimedOut);
        Ok(())
    });
}

#[test]
fn futures_threads_and_files_work() {
    let folder = tempfile::tempdir().unwrap();
    under_every_host(|| {
        let (near, far) = local_pair()?;
        let writer = future::spawn(async {
            future::sleep(MILLISECOND).await;
            Io::new(far).write_all(b"x").await
        });
        assert_eq!(block_on(async { Io::new(near).read(&mut [0]).await })??, 1);
        writer.join()???;
        assert_eq!(unblock(|| sleep(MILLISECOND).map(|()| 7))??, 7);
        let path = folder.path().join("file");
        fs::write(&path, "words")?;
        assert_eq!(fs::read_to_string(&path)?, "words");
        Ok(())
    });
}

#[test]
fn a_child_process_is_heard() {
    under_every_host(|| {
        let output = script("echo hello", "echo hello").output()?;
        assert!(output.status.success() && output.stdout.starts_with(b"hello"), "{output:?}");
        Ok(())
    });
}

#[cfg(feature = "http")]
#[test]
fn the_http_client_and_server_work() {
    use turnwise::http::{Client, Response, Server};
    use turnwise::sync::shared::Latch;

    under_every_host(|| {
        let (server, stop) = (Server::bind("127.0.0.1:0")?, Latch::new());
        let url = format!("http://{}/", server.local_addr()?);
        scope(|scope| {
            let server = server.threads(1).stop_on(stop.clone());
            let serving = scope.spawn(|| server.serve(|_| Ok(Response::new("hello".into()))));
            let client = Client::builder().no_proxy().build();
            for _ in 0..3 {
                assert_eq!(io::read_to_string(client.get(&url)?.into_body())?, "hello");
            }
            drop(client);
            stop.set();
            serving.join()?
        })?;
        eventually(|| inspect::stats().descriptor_waits + inspect::stats().timers == 0);
        Ok(())
    });
}

#[cfg(all(target_os = "linux", feature = "io-uring"))]
#[test]
fn it_has_the_ring_wherever_a_run_has() -> io::Result<()> {
    let (builder, has_ring) =
        (turnwise::Builder::new().prefer_io_uring(), || inspect::stats().io_uring);
    assert_eq!(Host::Waker.run(builder.clone(), has_ring)?, builder.run(has_ring)?);
    Ok(())
}
