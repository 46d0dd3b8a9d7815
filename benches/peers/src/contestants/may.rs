//! One worker, with a pool of stacks that holds a whole batch.

use std::io::{self, Read, Write};
use std::time::Instant;

use may::coroutine::{sleep, yield_now};
use may::go;
use may::net::TcpListener;
use may::sync::mpsc;

use crate::workload::*;

pub fn run(workload: Workload) -> f64 {
    may::config().set_workers(1).set_worker_pin(false);
    if let Workload::Spawn(batch) = workload {
        may::config().set_pool_capacity(batch.max(1000) as usize + 1);
    }
    let work = go!(move || match workload {
        Workload::Yield(tasks) => yields(tasks),
        Workload::Spawn(batch) => spawns(batch),
        Workload::RoundTrip { timeout } => round_trips(timeout),
        Workload::Serve { .. } => serve().unwrap(),
        Workload::Memory(tasks) => memory(tasks),
        _ => unreachable!("may is not in this row"),
    });
    work.join().unwrap()
}

fn yields(tasks: u32) -> f64 {
    let task = move || {
        started();
        (0..YIELDS / tasks).for_each(|_| yield_now());
    };
    Vec::from_iter((0..tasks).map(|_| go!(task))).into_iter().for_each(|task| task.join().unwrap());
    nanos_per_yield()
}

fn spawns(batch: u32) -> f64 {
    let (start, mut handles) = (Instant::now(), Vec::new());
    for _ in 0..SPAWNS / batch {
        handles.extend((0..batch).map(|number| go!(move || number)));
        for (number, handle) in (0..).zip(handles.drain(..)) {
            assert_eq!(handle.join().unwrap(), number);
        }
    }
    nanos_each(start, SPAWNS)
}

/// may has no bounded channel. An unbounded one does less work, which is to its advantage.
fn round_trips(timeout: bool) -> f64 {
    let ((ping, pinged), (pong, ponged)) = (mpsc::channel(), mpsc::channel());
    let receive = move |from: &mpsc::Receiver<u32>| match timeout {
        true => from.recv_timeout(PATIENCE).ok(),
        false => from.recv().ok(),
    };
    go!(move || while let Some(number) = receive(&pinged) {
        pong.send(number).unwrap();
    });
    let start = Instant::now();
    for number in 0..TRIPS {
        ping.send(number).unwrap();
        assert_eq!(receive(&ponged), Some(number));
    }
    nanos_each(start, TRIPS)
}

fn serve() -> io::Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    rustix::net::listen(listener.inner(), 4096)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (mut stream, _) = listener.accept()?;
        go!(move || {
            let mut buffer = [0; 1024];
            while stream.read(&mut buffer)? > 0 {
                stream.write_all(RESPONSE)?;
            }
            io::Result::Ok(())
        });
    }
}

fn memory(tasks: u32) -> f64 {
    let before = footprint();
    (0..tasks).for_each(|_| drop(go!(|| sleep(PATIENCE))));
    sleep(PATIENCE / 50);
    (footprint() - before) / f64::from(tasks)
}
