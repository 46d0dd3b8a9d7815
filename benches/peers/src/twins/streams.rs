//! Two tasks at the ends of a stream. A step is a round trip of a small message, or a block that goes one way.

use std::io::{self, Read, Write};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use turnwise::future::Io;
use turnwise::net::TcpStream;
use turnwise::spawn;

use crate::workload::BLOCK;

#[derive(Clone, Copy)]
pub enum Traffic {
    Trips,
    Bulk,
}

const MESSAGE: [u8; 64] = [1; 64];

fn time(
    traffic: Traffic,
    mut near: impl Read + Write,
    mut far: impl Read + Write + 'static,
) -> io::Result<()> {
    let (mut buffer, mut other) = (vec![0; BLOCK], vec![1; BLOCK]);
    if let Traffic::Bulk = traffic {
        spawn(move || while far.write_all(&other).is_ok() {});
        time_steps!(near.read_exact(&mut buffer)?)
    }
    spawn(
        move || {
            while far.read(&mut other).and_then(|count| far.write_all(&other[..count])).is_ok() {}
        },
    );
    time_steps! {
        near.write_all(&MESSAGE)?;
        assert_eq!(near.read(&mut buffer)?, MESSAGE.len());
    }
}

trait Async: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Async for S {}

async fn far_end(traffic: Traffic, mut far: impl Async) -> io::Result<()> {
    let mut buffer = vec![1; BLOCK];
    loop {
        let count = if let Traffic::Bulk = traffic { BLOCK } else { far.read(&mut buffer).await? };
        far.write_all(&buffer[..count]).await?;
        far.flush().await?;
    }
}

async fn near_end(traffic: Traffic, mut near: impl Async) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK];
    if let Traffic::Bulk = traffic {
        time_steps!(near.read_exact(&mut buffer).await?;)
    }
    time_steps! {
        near.write_all(&MESSAGE).await?;
        near.flush().await?;
        assert_eq!(near.read(&mut buffer).await?, MESSAGE.len());
    }
}

fn time_as_futures(traffic: Traffic, near: impl Async, far: impl Async) -> io::Result<()> {
    turnwise::future::spawn(far_end(traffic, far));
    turnwise::future::spawn(near_end(traffic, near)).join()??
}

async fn time_on_tokio(traffic: Traffic, near: impl Async, far: impl Async) -> io::Result<()> {
    tokio::spawn(far_end(traffic, far));
    near_end(traffic, near).await
}

fn tcp_pair<S>(adopt: fn(std::net::TcpStream) -> io::Result<S>) -> io::Result<(S, S)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let (near, far) = (std::net::TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
    let prepare = |it: std::net::TcpStream| it.set_nodelay(true).and_then(|()| adopt(it));
    Ok((prepare(near)?, prepare(far)?))
}

fn for_tokio(stream: std::net::TcpStream) -> io::Result<tokio::net::TcpStream> {
    stream.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(stream))
}

/// Round trips, perhaps beside a task that wakes each second.
pub mod tcp {
    use super::*;

    const TICK: Duration = Duration::from_secs(1);

    fn pair(has_timer: bool) -> io::Result<(TcpStream, TcpStream)> {
        spawn(move || while has_timer && turnwise::sleep(TICK).is_ok() {});
        tcp_pair(TcpStream::from_std)
    }

    pub fn ours(has_timer: bool) -> io::Result<()> {
        let (near, far) = pair(has_timer)?;
        time(Traffic::Trips, near, far)
    }

    pub fn as_futures(has_timer: bool) -> io::Result<()> {
        let (near, far) = pair(has_timer)?;
        time_as_futures(Traffic::Trips, Io::new(near), Io::new(far))
    }

    pub async fn theirs(has_timer: bool) -> io::Result<()> {
        if has_timer {
            tokio::spawn(async {
                loop {
                    tokio::time::sleep(TICK).await;
                }
            });
        }
        let (near, far) = tcp_pair(for_tokio)?;
        time_on_tokio(Traffic::Trips, near, far).await
    }
}

pub mod unix {
    use super::*;

    pub fn ours(traffic: Traffic) -> io::Result<()> {
        let (near, far) = turnwise::net::UnixStream::pair()?;
        time(traffic, near, far)
    }

    pub fn as_futures(traffic: Traffic) -> io::Result<()> {
        let (near, far) = turnwise::net::UnixStream::pair()?;
        time_as_futures(traffic, Io::new(near), Io::new(far))
    }

    pub async fn theirs(traffic: Traffic) -> io::Result<()> {
        let (near, far) = tokio::net::UnixStream::pair()?;
        time_on_tokio(traffic, near, far).await
    }
}

pub mod pipe {
    use tokio::io::join;

    use super::*;

    pub fn ours() -> io::Result<()> {
        let ((mut reader, mut writer), mut buffer) = (turnwise::io::pipe()?, vec![0; BLOCK]);
        let block = buffer.clone();
        spawn(move || while writer.write_all(&block).is_ok() {});
        time_steps!(reader.read_exact(&mut buffer)?)
    }

    pub async fn theirs() -> io::Result<()> {
        let (writer, reader) = tokio::net::unix::pipe::pipe()?;
        time_on_tokio(
            Traffic::Bulk,
            join(reader, tokio::io::sink()),
            join(tokio::io::empty(), writer),
        )
        .await
    }
}

pub mod tls {
    use turnwise::tls::TlsStream;

    use super::*;
    use crate::certificate::{NAME, client_config, server_config};

    fn pair() -> io::Result<(TlsStream<TcpStream>, TlsStream<TcpStream>)> {
        let (near, far) = tcp_pair(TcpStream::from_std)?;
        let far = spawn(|| TlsStream::accept(server_config(), far));
        Ok((TlsStream::connect(client_config(), NAME, near)?, far.join()??))
    }

    pub fn ours(traffic: Traffic) -> io::Result<()> {
        let (near, far) = pair()?;
        time(traffic, near, far)
    }

    pub fn as_futures(traffic: Traffic) -> io::Result<()> {
        let (near, far) = pair()?;
        time_as_futures(traffic, Io::new(near), Io::new(far))
    }

    pub async fn theirs(traffic: Traffic) -> io::Result<()> {
        let (near, far) = tcp_pair(for_tokio)?;
        let far = tokio::spawn(tokio_rustls::TlsAcceptor::from(server_config()).accept(far));
        let connector = tokio_rustls::TlsConnector::from(client_config());
        let near = connector.connect(NAME.try_into().unwrap(), near).await?;
        time_on_tokio(traffic, near, far.await??).await
    }
}

/// A third task copies both ways between the two.
pub mod relay {
    use super::*;

    pub fn ours(traffic: Traffic) -> io::Result<()> {
        let ((near, a), (b, far)) =
            (tcp_pair(TcpStream::from_std)?, tcp_pair(TcpStream::from_std)?);
        spawn(move || turnwise::io::copy_bidirectional(&a, &b, None));
        time(traffic, near, far)
    }

    pub async fn theirs(traffic: Traffic) -> io::Result<()> {
        let ((near, mut a), (mut b, far)) = (tcp_pair(for_tokio)?, tcp_pair(for_tokio)?);
        tokio::spawn(async move {
            tokio::io::copy_bidirectional_with_sizes(&mut a, &mut b, BLOCK, BLOCK).await
        });
        time_on_tokio(traffic, near, far).await
    }
}

/// The same for bulk, with the two ends on plain threads. Only the relay's thread is timed.
pub mod relay_alone {
    use std::sync::mpsc;
    use std::thread;

    use turnwise::channel::shared;

    use super::*;
    use crate::workload::Slice;

    /// Returns the relay's two streams, and a call that has so many blocks sent. The far end calls `done` once it has them.
    fn start_ends(
        done: impl Fn() + Send + 'static,
    ) -> io::Result<([std::net::TcpStream; 2], impl Fn(u32))> {
        let ((mut near, a), (b, mut far)) = (tcp_pair(Ok)?, tcp_pair(Ok)?);
        let ((send, to_send), (read, to_read)) = (mpsc::channel(), mpsc::channel());
        let (block, mut buffer) = (vec![1; BLOCK], vec![0; BLOCK]);
        thread::spawn(move || {
            to_send.iter().flat_map(|it| 0..it).try_for_each(|_| near.write_all(&block))
        });
        thread::spawn(move || {
            for blocks in to_read {
                (0..blocks).for_each(|_| far.read_exact(&mut buffer).unwrap());
                done();
            }
        });
        Ok(([a, b], move |blocks| send.send(blocks).and(read.send(blocks)).unwrap()))
    }

    pub fn ours() -> io::Result<()> {
        let (done, is_done) = shared::unbounded();
        let (streams, order) = start_ends(move || done.send(()).unwrap())?;
        let [a, b] = streams.map(|it| TcpStream::from_std(it).unwrap());
        spawn(move || turnwise::io::copy_bidirectional(&a, &b, None));
        loop {
            let slice = Slice::next();
            order(slice.steps);
            is_done.recv()?;
            slice.report_thread_cpu(1);
        }
    }

    pub async fn theirs() -> io::Result<()> {
        let (done, mut is_done) = tokio::sync::mpsc::unbounded_channel();
        let (streams, order) = start_ends(move || done.send(()).unwrap())?;
        let [mut a, mut b] = streams.map(|it| for_tokio(it).unwrap());
        tokio::spawn(async move {
            tokio::io::copy_bidirectional_with_sizes(&mut a, &mut b, BLOCK, BLOCK).await
        });
        loop {
            let slice = Slice::next();
            order(slice.steps);
            is_done.recv().await;
            slice.report_thread_cpu(1);
        }
    }
}

pub mod udp {
    use super::*;

    pub fn ours() -> io::Result<()> {
        let bind = || turnwise::net::UdpSocket::bind("127.0.0.1:0");
        let (near, far, mut buffer) = (bind()?, bind()?, [0; 2048]);
        let address = far.local_addr()?;
        spawn(move || {
            while let Ok((count, peer)) = far.recv_from(&mut buffer) {
                far.send_to(&buffer[..count], peer).unwrap();
            }
        });
        time_steps! {
            near.send_to(&MESSAGE, address)?;
            assert_eq!(near.recv_from(&mut buffer)?.0, MESSAGE.len());
        }
    }

    pub async fn theirs() -> io::Result<()> {
        let bind = || tokio::net::UdpSocket::bind("127.0.0.1:0");
        let (near, far, mut buffer) = (bind().await?, bind().await?, [0; 2048]);
        let address = far.local_addr()?;
        tokio::spawn(async move {
            while let Ok((count, peer)) = far.recv_from(&mut buffer).await {
                far.send_to(&buffer[..count], peer).await.unwrap();
            }
        });
        time_steps! {
            near.send_to(&MESSAGE, address).await?;
            assert_eq!(near.recv_from(&mut buffer).await?.0, MESSAGE.len());
        }
    }
}
