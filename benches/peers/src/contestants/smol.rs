//! smol's parts: a local executor on async-io, with the work in a spawned task.

use std::io;
use std::net::TcpListener;

use async_channel::Receiver;
use async_executor::LocalExecutor;
use async_io::{Async, Timer};
use futures_lite::{AsyncReadExt, AsyncWriteExt, FutureExt};

use crate::rows::Workload;
use crate::workload::*;

type Executor = &'static LocalExecutor<'static>;

pub fn run(workload: Workload) {
    let executor: Executor = Box::leak(Box::default());
    let work = executor.spawn(async move {
        match workload {
            Workload::Yield(tasks) => yields(executor, tasks).await,
            Workload::Spawn(batch) => spawns(executor, batch).await,
            Workload::RoundTrip { timeout } => round_trips(executor, timeout).await,
            Workload::Serve { .. } => serve(executor).await.unwrap(),
            Workload::Memory(tasks) => memory(executor, tasks).await,
            _ => unreachable!("smol is not in this row"),
        }
    });
    async_io::block_on(executor.run(work))
}

async fn yields(executor: Executor, tasks: u32) {
    for _ in 1..tasks {
        executor
            .spawn(async {
                loop {
                    self_wake().await;
                    count_step();
                }
            })
            .detach();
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

async fn spawns(executor: Executor, batch: u32) {
    let mut handles = Vec::new();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps / batch {
            executor.spawn_many((0..batch).map(|number| async move { number }), &mut handles);
            for (number, handle) in (0..).zip(handles.drain(..)) {
                assert_eq!(handle.await, number);
            }
        }
        slice.report_time();
    }
}

async fn receive(receiver: &Receiver<u32>, timeout: bool) -> Option<u32> {
    let received = async { receiver.recv().await.ok() };
    let late = async {
        Timer::after(PATIENCE).await;
        None
    };
    if timeout { received.or(late).await } else { received.await }
}

async fn round_trips(executor: Executor, timeout: bool) {
    let ((ping, pinged), (pong, ponged)) = (async_channel::bounded(1), async_channel::bounded(1));
    let _echo = executor.spawn(async move {
        while let Some(number) = receive(&pinged, timeout).await {
            pong.send(number).await.unwrap();
        }
    });
    loop {
        let slice = Slice::next();
        for number in 0..slice.steps {
            ping.send(number).await.unwrap();
            assert_eq!(receive(&ponged, timeout).await, Some(number));
        }
        slice.report_time();
    }
}

async fn serve(executor: Executor) -> io::Result<()> {
    let listener = Async::new(TcpListener::bind("127.0.0.1:0")?)?;
    rustix::net::listen(&listener, 4096)?;
    println!("{}", listener.get_ref().local_addr()?.port());
    loop {
        let (mut stream, _) = listener.accept().await?;
        let connection = async move {
            let mut buffer = [0; 1024];
            while stream.read(&mut buffer).await? > 0 {
                stream.write_all(RESPONSE).await?;
            }
            io::Result::Ok(())
        };
        executor.spawn(connection).detach();
    }
}

async fn memory(executor: Executor, tasks: u32) {
    Slice::next();
    let before = footprint();
    (0..tasks).for_each(|_| executor.spawn(Timer::after(PATIENCE)).detach());
    Timer::after(SETTLING).await;
    report((footprint() - before) / f64::from(tasks));
}
