use std::io::{self, Read, Write};
use std::thread;
use std::time::Instant;

use turnwise::channel::{self, shared};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{JoinHandle, sleep, spawn, task, timeout, yield_now};

use crate::workload::*;

pub fn run(workload: Workload) -> f64 {
    let result = turnwise::run(|| match workload {
        Workload::Yield(tasks) => yields(tasks),
        Workload::Spawn(batch) => spawns(batch),
        Workload::RoundTrip { timeout: false } => round_trips::<false>(),
        Workload::RoundTrip { timeout: true } => round_trips::<true>(),
        Workload::Serve { timeout, keep_alive, .. } => serve(timeout, keep_alive),
        Workload::Bulk => bulk(),
        Workload::TwoThreads(capacity) => two_threads(capacity),
        Workload::Timers { tasks } => timers(tasks),
        Workload::Latency => latency(),
        Workload::Memory(tasks) => memory(tasks),
    });
    result.unwrap()
}

fn join_all(tasks: impl Iterator<Item = JoinHandle<io::Result<()>>>) -> io::Result<()> {
    Vec::from_iter(tasks).into_iter().try_for_each(|task| task.join()?)
}

fn yields(tasks: u32) -> io::Result<f64> {
    join_all((0..tasks).map(|_| {
        spawn(move || {
            started();
            for _ in 0..YIELDS / tasks {
                yield_now()?;
            }
            Ok(())
        })
    }))?;
    Ok(nanos_per_yield())
}

fn spawns(batch: u32) -> io::Result<f64> {
    let (start, mut handles) = (Instant::now(), Vec::new());
    for _ in 0..SPAWNS / batch {
        handles.extend((0..batch).map(|number| spawn(move || number)));
        for (number, handle) in (0..).zip(handles.drain(..)) {
            assert_eq!(handle.join()?, number);
        }
    }
    Ok(nanos_each(start, SPAWNS))
}

fn round_trips<const TIMEOUT: bool>() -> io::Result<f64> {
    let ((ping, pinged), (pong, ponged)) = (channel::bounded(1), channel::bounded(1));
    spawn(move || {
        while let Ok(number) =
            if TIMEOUT { timeout(PATIENCE, || pinged.recv()) } else { pinged.recv() }
        {
            pong.send(number).unwrap();
        }
    });
    let start = Instant::now();
    for number in 0..TRIPS {
        ping.send(number)?;
        assert_eq!(
            if TIMEOUT { timeout(PATIENCE, || ponged.recv()) } else { ponged.recv() }?,
            number
        );
    }
    Ok(nanos_each(start, TRIPS))
}

fn serve(with_timeout: bool, keep_alive: bool) -> io::Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (mut stream, _) = listener.accept()?;
        spawn(move || {
            let mut buffer = [0; 1024];
            loop {
                let count = match with_timeout {
                    true => timeout(PATIENCE, || stream.read(&mut buffer))?,
                    false => stream.read(&mut buffer)?,
                };
                match count {
                    0 => return Ok(()),
                    _ if keep_alive => stream.write_all(RESPONSE)?,
                    _ => return stream.write_all(LAST_RESPONSE),
                }
            }
        });
    }
}

fn bulk() -> io::Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (mut near, mut far) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
    let (start, block, mut buffer) = (Instant::now(), vec![1; BLOCK], vec![0; BLOCK]);
    spawn(move || (0..BLOCKS).try_for_each(|_| far.write_all(&block)));
    while near.read(&mut buffer)? > 0 {}
    Ok(nanos_each(start, BLOCKS))
}

fn two_threads(capacity: usize) -> io::Result<f64> {
    let ((ping, pinged), (pong, ponged)) = (shared::bounded(capacity), shared::bounded(1));
    let (start, count) = (Instant::now(), messages_between_threads(capacity));
    let is_answered = move |number| capacity == 1 || number == count - 1;
    thread::spawn(move || {
        turnwise::run(|| pinged.iter().filter(|&n| is_answered(n)).try_for_each(|n| pong.send(n)))
    });
    for number in 0..count {
        ping.send(number)?;
        if is_answered(number) {
            assert_eq!(ponged.recv()?, number);
        }
    }
    Ok(nanos_each(start, count))
}

fn timers(tasks: u32) -> io::Result<f64> {
    let before = cpu();
    join_all((0..tasks).map(|task| {
        spawn(move || (0..TIMERS / tasks).try_for_each(|turn| sleep(nap(task, turn))))
    }))?;
    Ok((cpu() - before) / f64::from(TIMERS))
}

fn latency() -> io::Result<f64> {
    for _ in 0..100 {
        task::Builder::new().daemon(true).spawn(|| {
            while yield_now().is_ok() {
                compute();
            }
        })?;
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client = probe_latency(listener.local_addr()?);
    let (mut stream, mut buffer) = (listener.accept()?.0, [0; 64]);
    while stream.read(&mut buffer)? > 0 {
        stream.write_all(b"x")?;
    }
    Ok(client.join().unwrap())
}

fn memory(tasks: u32) -> io::Result<f64> {
    let before = footprint();
    for _ in 0..tasks {
        task::Builder::new().daemon(true).spawn(|| sleep(PATIENCE))?;
    }
    sleep(PATIENCE / 50)?;
    Ok((footprint() - before) / f64::from(tasks))
}
