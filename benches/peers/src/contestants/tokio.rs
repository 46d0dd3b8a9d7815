//! The current-thread runtime, with the work in a spawned task, which is its quicker place.

use std::time::Instant;
use std::{io, thread};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn};
use tokio::time::{sleep, timeout};

use crate::workload::*;

fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(work)).unwrap()
}

pub fn run(workload: Workload) -> f64 {
    let result = match workload {
        Workload::Yield(tasks) => block_on(yields(tasks)),
        Workload::Spawn(batch) => block_on(spawns(batch)),
        Workload::RoundTrip { timeout: false } => block_on(round_trips::<false>()),
        Workload::RoundTrip { timeout: true } => block_on(round_trips::<true>()),
        Workload::Serve { timeout, keep_alive, .. } => block_on(serve(timeout, keep_alive)),
        Workload::Bulk => block_on(bulk()),
        Workload::TwoThreads(capacity) => block_on(two_threads(capacity)),
        Workload::Timers { tasks } => block_on(timers(tasks)),
        Workload::Latency => block_on(latency()),
        Workload::Memory(tasks) => block_on(memory(tasks)),
    };
    result.unwrap()
}

async fn join_all(tasks: impl Iterator<Item = JoinHandle<()>>) -> io::Result<()> {
    for task in Vec::from_iter(tasks) {
        task.await?;
    }
    Ok(())
}

async fn yields(tasks: u32) -> io::Result<f64> {
    let task = move || async move {
        started();
        for _ in 0..YIELDS / tasks {
            self_wake().await;
        }
    };
    join_all((0..tasks).map(|_| spawn(task()))).await?;
    Ok(nanos_per_yield())
}

async fn spawns(batch: u32) -> io::Result<f64> {
    let (start, mut handles) = (Instant::now(), Vec::new());
    for _ in 0..SPAWNS / batch {
        handles.extend((0..batch).map(|number| spawn(async move { number })));
        for (number, handle) in (0..).zip(handles.drain(..)) {
            assert_eq!(handle.await?, number);
        }
    }
    Ok(nanos_each(start, SPAWNS))
}

async fn round_trips<const TIMEOUT: bool>() -> io::Result<f64> {
    let ((ping, mut pinged), (pong, mut ponged)) = (mpsc::channel(1), mpsc::channel(1));
    spawn(async move {
        while let Some(number) = if TIMEOUT {
            timeout(PATIENCE, pinged.recv()).await.unwrap()
        } else {
            pinged.recv().await
        } {
            pong.send(number).await.unwrap();
        }
    });
    let start = Instant::now();
    for number in 0..TRIPS {
        ping.send(number).await.unwrap();
        let reply =
            if TIMEOUT { timeout(PATIENCE, ponged.recv()).await? } else { ponged.recv().await };
        assert_eq!(reply, Some(number));
    }
    Ok(nanos_each(start, TRIPS))
}

async fn serve(with_timeout: bool, keep_alive: bool) -> io::Result<f64> {
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (mut stream, _) = listener.accept().await?;
        spawn(async move {
            let mut buffer = [0; 1024];
            loop {
                let count = match with_timeout {
                    true => timeout(PATIENCE, stream.read(&mut buffer)).await??,
                    false => stream.read(&mut buffer).await?,
                };
                match count {
                    0 => return Ok(()),
                    _ if keep_alive => stream.write_all(RESPONSE).await?,
                    _ => return stream.write_all(LAST_RESPONSE).await,
                }
            }
        });
    }
}

async fn bulk() -> io::Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut near = TcpStream::connect(listener.local_addr()?).await?;
    let (mut far, _) = listener.accept().await?;
    let (start, block, mut buffer) = (Instant::now(), vec![1; BLOCK], vec![0; BLOCK]);
    spawn(async move {
        for _ in 0..BLOCKS {
            far.write_all(&block).await.unwrap();
        }
    });
    while near.read(&mut buffer).await? > 0 {}
    Ok(nanos_each(start, BLOCKS))
}

async fn two_threads(capacity: usize) -> io::Result<f64> {
    let ((ping, mut pinged), (pong, mut ponged)) = (mpsc::channel(capacity), mpsc::channel(1));
    let (start, count) = (Instant::now(), messages_between_threads(capacity));
    let is_answered = move |number| capacity == 1 || number == count - 1;
    thread::spawn(move || {
        block_on(async move {
            while let Some(number) = pinged.recv().await {
                if is_answered(number) {
                    pong.send(number).await.unwrap();
                }
            }
        })
    });
    for number in 0..count {
        ping.send(number).await.unwrap();
        if is_answered(number) {
            assert_eq!(ponged.recv().await, Some(number));
        }
    }
    Ok(nanos_each(start, count))
}

async fn timers(tasks: u32) -> io::Result<f64> {
    let before = cpu();
    let sleeper = move |task| async move {
        for turn in 0..TIMERS / tasks {
            sleep(nap(task, turn)).await;
        }
    };
    join_all((0..tasks).map(|task| spawn(sleeper(task)))).await?;
    Ok((cpu() - before) / f64::from(TIMERS))
}

/// Here tokio's own yield is its best form, as it lets sockets go first.
async fn latency() -> io::Result<f64> {
    for _ in 0..100 {
        spawn(async {
            loop {
                tokio::task::yield_now().await;
                compute();
            }
        });
    }
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = probe_latency(listener.local_addr()?);
    let (mut stream, mut buffer) = (listener.accept().await?.0, [0; 64]);
    while stream.read(&mut buffer).await? > 0 {
        stream.write_all(b"x").await?;
    }
    Ok(client.join().unwrap())
}

async fn memory(tasks: u32) -> io::Result<f64> {
    let before = footprint();
    for _ in 0..tasks {
        spawn(sleep(PATIENCE));
    }
    sleep(PATIENCE / 50).await;
    Ok((footprint() - before) / f64::from(tasks))
}
