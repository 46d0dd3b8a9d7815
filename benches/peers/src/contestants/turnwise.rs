use std::io::{self, Read, Write};
use std::time::Duration;

use turnwise::channel::{self, shared};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{Builder, Next, block_on, sleep, spawn, task, timeout, yield_now};

use crate::rows::Workload;
use crate::workload::*;

pub fn run(builder: Builder, workload: Workload) {
    builder.run(|| perform(workload)).unwrap().unwrap()
}

pub fn run_inside_tokio(builder: Builder, workload: Workload) {
    let dispatcher = builder.build().unwrap();
    dispatcher.spawn(move || perform(workload).unwrap()).unwrap();
    super::tokio::runtime().block_on(dispatcher.finish())
}

pub fn run_stepped(builder: Builder, workload: Workload, has_limit: bool) {
    let mut dispatcher = builder.build().unwrap();
    dispatcher.spawn(move || perform(workload).unwrap()).unwrap();
    let mut step = || {
        if has_limit { dispatcher.step_for(Duration::from_millis(1)) } else { dispatcher.step() }
    };
    while step() != Next::Done {}
}

fn perform(workload: Workload) -> io::Result<()> {
    match workload {
        Workload::Yield(tasks) => yields(tasks),
        Workload::Spawn(batch) => spawns(batch),
        Workload::RoundTrip { timeout: false } => round_trips::<false>(),
        Workload::RoundTrip { timeout: true } => round_trips::<true>(),
        Workload::Serve { timeout, keep_alive, .. } => serve(timeout, keep_alive),
        Workload::Bulk => bulk(),
        Workload::TwoThreads(capacity) => two_threads(capacity),
        Workload::SpawnFromThread(_) | Workload::UnevenBatch => unreachable!("see `two_cores`"),
        Workload::Query { .. } => unreachable!("see `queries`"),
        Workload::NewRuns { .. } => unreachable!("see `twins`"),
        Workload::Twins(twins) => (twins.ours)(),
        Workload::Naps => naps(),
        Workload::NewSleepers => new_sleepers(),
        Workload::Latency { background } => latency(background),
        Workload::TripFromTokio => answer_tokio(),
        Workload::ReadFile => time_reads(|path| turnwise::fs::read(path)),
        Workload::Memory(tasks) => memory(tasks),
    }
}

fn yields(tasks: u32) -> io::Result<()> {
    for _ in 1..tasks {
        spawn(|| {
            while yield_now().is_ok() {
                count_step();
            }
        });
    }
    loop {
        let slice = Slice::next();
        while slice.lasts() {
            yield_now()?;
            count_step();
        }
        slice.report_time();
    }
}

fn spawns(batch: u32) -> io::Result<()> {
    let mut handles = Vec::new();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps / batch {
            handles.extend((0..batch).map(|number| spawn(move || number)));
            for (number, handle) in (0..).zip(handles.drain(..)) {
                assert_eq!(handle.join()?, number);
            }
        }
        slice.report_time();
    }
}

fn round_trips<const TIMEOUT: bool>() -> io::Result<()> {
    let ((ping, pinged), (pong, ponged)) = (channel::bounded(1), channel::bounded(1));
    spawn(move || {
        while let Ok(number) =
            if TIMEOUT { timeout(PATIENCE, || pinged.recv()) } else { pinged.recv() }
        {
            pong.send(number).unwrap();
        }
    });
    loop {
        let slice = Slice::next();
        for number in 0..slice.steps {
            ping.send(number)?;
            let reply = if TIMEOUT { timeout(PATIENCE, || ponged.recv()) } else { ponged.recv() };
            assert_eq!(reply?, number);
        }
        slice.report_time();
    }
}

fn serve(with_timeout: bool, keep_alive: bool) -> io::Result<()> {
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

fn bulk() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (mut near, mut far) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0);
    let (block, mut buffer) = (vec![1; BLOCK], vec![0; BLOCK]);
    spawn(move || while far.write_all(&block).is_ok() {});
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps {
            near.read_exact(&mut buffer)?;
        }
        slice.report_time();
    }
}

/// Each message says whether it wants an answer.
fn two_threads(capacity: usize) -> io::Result<()> {
    let ((ping, pinged), (pong, ponged)) = (shared::bounded(capacity), shared::bounded(1));
    on_other_core(move || {
        turnwise::run(|| {
            pinged.iter().flatten().filter(|&asks| asks).try_for_each(|_| pong.send(()))
        })
    });
    loop {
        let slice = Slice::next();
        for number in 1..=slice.steps {
            let asks = capacity == 1 || number == slice.steps;
            ping.send(asks)?;
            if asks {
                ponged.recv()?;
            }
        }
        slice.report_time();
    }
}

fn naps() -> io::Result<()> {
    for task in 0..NAPPERS {
        spawn(move || (0..).try_for_each(|turn| sleep(nap(task, turn)).map(|()| count_step())));
    }
    loop {
        let length = Duration::from_micros(Slice::next().steps.into());
        sleep(LONGEST_NAP)?;
        let slice = Slice::of(1);
        sleep(length)?;
        slice.report_cpu();
    }
}

fn new_sleepers() -> io::Result<()> {
    Slice::next();
    let slice = Slice::of(NEW_SLEEPERS);
    for task in Vec::from_iter((0..NEW_SLEEPERS).map(|task| spawn(move || sleep(nap(task, 0))))) {
        task.join()??;
    }
    slice.report_cpu();
    Ok(())
}

fn answer_tokio() -> io::Result<()> {
    let (mut pinged, pong) = super::tokio::start_pinging();
    while let Some(number) = block_on(pinged.recv())? {
        block_on(pong.send(number))?.unwrap();
    }
    Ok(())
}

fn latency(background: bool) -> io::Result<()> {
    for _ in 0..100 {
        task::Builder::new().background(background).spawn(|| {
            while yield_now().is_ok() {
                compute();
            }
        })?;
    }
    let listener = TcpListener::bind("127.0.0.1:0")?;
    loop {
        let client = probe_latency(listener.local_addr()?, Slice::next().steps);
        let (mut stream, mut buffer) = (listener.accept()?.0, [0; 64]);
        while stream.read(&mut buffer)? > 0 {
            stream.write_all(b"x")?;
        }
        report(client.join().unwrap());
    }
}

fn memory(tasks: u32) -> io::Result<()> {
    Slice::next();
    let before = footprint();
    (0..tasks).for_each(|_| drop(spawn(|| sleep(PATIENCE))));
    sleep(SETTLING)?;
    report((footprint() - before) / f64::from(tasks));
    Ok(())
}
