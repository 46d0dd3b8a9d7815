//! One worker, with a pool of stacks that holds a whole batch.

use std::io::{self, Read, Write};

use may::coroutine::{sleep, yield_now};
use may::go;
use may::net::TcpListener;
use may::sync::mpsc;

use crate::rows::Workload;
use crate::workload::*;

pub fn run(workload: Workload) {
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

fn yields(tasks: u32) {
    for _ in 1..tasks {
        go!(|| {
            loop {
                yield_now();
                count_step();
            }
        });
    }
    loop {
        let slice = Slice::next();
        while slice.lasts() {
            yield_now();
            count_step();
        }
        slice.report_time();
    }
}

fn spawns(batch: u32) {
    let mut handles = Vec::new();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps / batch {
            handles.extend((0..batch).map(|number| go!(move || number)));
            for (number, handle) in (0..).zip(handles.drain(..)) {
                assert_eq!(handle.join().unwrap(), number);
            }
        }
        slice.report_time();
    }
}

/// may has no bounded channel. An unbounded one does less work, which is to its advantage.
fn round_trips(timeout: bool) {
    let ((ping, pinged), (pong, ponged)) = (mpsc::channel(), mpsc::channel());
    let receive = move |from: &mpsc::Receiver<u32>| match timeout {
        true => from.recv_timeout(PATIENCE).ok(),
        false => from.recv().ok(),
    };
    go!(move || while let Some(number) = receive(&pinged) {
        pong.send(number).unwrap();
    });
    loop {
        let slice = Slice::next();
        for number in 0..slice.steps {
            ping.send(number).unwrap();
            assert_eq!(receive(&ponged), Some(number));
        }
        slice.report_time();
    }
}

fn serve() -> io::Result<()> {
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

fn memory(tasks: u32) {
    Slice::next();
    let before = footprint();
    (0..tasks).for_each(|_| drop(go!(|| sleep(PATIENCE))));
    sleep(SETTLING);
    report((footprint() - before) / f64::from(tasks));
}
