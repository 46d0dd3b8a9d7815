//! The current-thread runtime, with the work in a spawned task, which is its quicker place.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc;
use tokio::task::spawn;
use tokio::time::{sleep, timeout};

use crate::rows::Workload;
use crate::workload::*;

pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = runtime();
    runtime.block_on(runtime.spawn(work)).unwrap()
}

pub fn run(workload: Workload) {
    let result = match workload {
        Workload::Yield(tasks) => block_on(yields(tasks)),
        Workload::Spawn(batch) => block_on(spawns(batch)),
        Workload::RoundTrip { timeout: false } => block_on(round_trips::<false>()),
        Workload::RoundTrip { timeout: true } => block_on(round_trips::<true>()),
        Workload::Serve { timeout, keep_alive, .. } => block_on(serve(timeout, keep_alive)),
        Workload::Bulk => block_on(bulk()),
        Workload::TwoThreads(capacity) => block_on(two_threads(capacity)),
        Workload::SpawnFromThread(_) | Workload::UnevenBatch => unreachable!("see `two_cores`"),
        Workload::Query { .. } => unreachable!("see `queries`"),
        Workload::NewRuns { .. } => unreachable!("see `twins`"),
        Workload::Twins(twins) => block_on((twins.theirs)()),
        Workload::Naps => block_on(naps()),
        Workload::NewSleepers => block_on(new_sleepers()),
        Workload::Latency { .. } => block_on(latency()),
        Workload::TripFromTokio => block_on(answer_pings()),
        Workload::ReadFile => block_on(reads()),
        Workload::Memory(tasks) => block_on(memory(tasks)),
    };
    result.unwrap()
}

async fn yields(tasks: u32) -> io::Result<()> {
    for _ in 1..tasks {
        spawn(async {
            loop {
                self_wake().await;
                count_step();
            }
        });
    }
    loop {
        let slice = Slice::next();
        while slice.lasts() {
            self_wake().await;
            count_step();
        }
        slice.report_time();
    }
}

async fn spawns(batch: u32) -> io::Result<()> {
    let mut handles = Vec::new();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps / batch {
            handles.extend((0..batch).map(|number| spawn(async move { number })));
            for (number, handle) in (0..).zip(handles.drain(..)) {
                assert_eq!(handle.await?, number);
            }
        }
        slice.report_time();
    }
}

async fn round_trips<const TIMEOUT: bool>() -> io::Result<()> {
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
    loop {
        let slice = Slice::next();
        for number in 0..slice.steps {
            ping.send(number).await.unwrap();
            let reply =
                if TIMEOUT { timeout(PATIENCE, ponged.recv()).await? } else { ponged.recv().await };
            assert_eq!(reply, Some(number));
        }
        slice.report_time();
    }
}

async fn serve(with_timeout: bool, keep_alive: bool) -> io::Result<()> {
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

async fn bulk() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut near = TcpStream::connect(listener.local_addr()?).await?;
    let (mut far, _) = listener.accept().await?;
    let (block, mut buffer) = (vec![1; BLOCK], vec![0; BLOCK]);
    spawn(async move { while far.write_all(&block).await.is_ok() {} });
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps {
            near.read_exact(&mut buffer).await?;
        }
        slice.report_time();
    }
}

async fn two_threads(capacity: usize) -> io::Result<()> {
    let ((ping, mut pinged), (pong, mut ponged)) = (mpsc::channel(capacity), mpsc::channel(1));
    on_other_core(move || {
        block_on(async move {
            while let Some(asks) = pinged.recv().await {
                if asks {
                    pong.send(()).await.unwrap();
                }
            }
        })
    });
    loop {
        let slice = Slice::next();
        for number in 1..=slice.steps {
            let asks = capacity == 1 || number == slice.steps;
            ping.send(asks).await.unwrap();
            if asks {
                ponged.recv().await.unwrap();
            }
        }
        slice.report_time();
    }
}

async fn naps() -> io::Result<()> {
    for task in 0..NAPPERS {
        spawn(async move {
            for turn in 0.. {
                sleep(nap(task, turn)).await;
                count_step();
            }
        });
    }
    loop {
        let length = Duration::from_micros(Slice::next().steps.into());
        sleep(LONGEST_NAP).await;
        let slice = Slice::of(1);
        sleep(length).await;
        slice.report_cpu();
    }
}

async fn new_sleepers() -> io::Result<()> {
    Slice::next();
    let slice = Slice::of(NEW_SLEEPERS);
    let sleeper = |task| spawn(async move { sleep(nap(task, 0)).await });
    for task in Vec::from_iter((0..NEW_SLEEPERS).map(sleeper)) {
        task.await?;
    }
    slice.report_cpu();
    Ok(())
}

/// Here tokio's own yield is its best form, as it lets sockets go first.
/// Spawns the task that times the trips, and gives the other ends of its channels.
pub fn start_pinging() -> (mpsc::Receiver<u32>, mpsc::Sender<u32>) {
    let ((ping, pinged), (pong, mut ponged)) = (mpsc::channel(1), mpsc::channel(1));
    spawn(async move {
        loop {
            let slice = Slice::next();
            for number in 0..slice.steps {
                ping.send(number).await.unwrap();
                assert_eq!(ponged.recv().await, Some(number));
            }
            slice.report_cpu();
        }
    });
    (pinged, pong)
}

async fn answer_pings() -> io::Result<()> {
    let (mut pinged, pong) = start_pinging();
    while let Some(number) = pinged.recv().await {
        pong.send(number).await.unwrap();
    }
    Ok(())
}

async fn latency() -> io::Result<()> {
    for _ in 0..100 {
        spawn(async {
            loop {
                tokio::task::yield_now().await;
                compute();
            }
        });
    }
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    loop {
        let client = probe_latency(listener.local_addr()?, Slice::next().steps);
        let (mut stream, mut buffer) = (listener.accept().await?.0, [0; 64]);
        while stream.read(&mut buffer).await? > 0 {
            stream.write_all(b"x").await?;
        }
        report(client.join().unwrap());
    }
}

async fn memory(tasks: u32) -> io::Result<()> {
    Slice::next();
    let before = footprint();
    (0..tasks).for_each(|_| drop(spawn(sleep(PATIENCE))));
    sleep(SETTLING).await;
    report((footprint() - before) / f64::from(tasks));
    Ok(())
}

async fn reads() -> io::Result<()> {
    let path = cached_file();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps {
            assert_eq!(tokio::fs::read(&path).await?.len(), FILE_SIZE);
        }
        slice.report_time();
    }
}
