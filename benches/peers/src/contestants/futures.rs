//! turnwise with futures for its tasks. The code is tokio's, but for the imports.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use turnwise::Builder;
use turnwise::future::{Io, sleep, spawn};
use turnwise::net::TcpListener;

use crate::rows::Workload;
use crate::workload::*;

pub fn run(builder: Builder, workload: Workload) {
    let result = builder.run(|| match workload {
        Workload::Yield(tasks) => spawn(yields(tasks)).join()??,
        Workload::Serve { .. } => serve(),
        Workload::Naps => spawn(naps()).join()??,
        Workload::NewSleepers => spawn(new_sleepers()).join()??,
        Workload::Memory(tasks) => spawn(memory(tasks)).join()??,
        _ => unreachable!("no row has this workload as futures"),
    });
    result.unwrap().unwrap()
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

fn serve() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let mut stream = Io::new(listener.accept()?.0);
        spawn(async move {
            let mut buffer = [0; 1024];
            while AsyncReadExt::read(&mut stream, &mut buffer).await? > 0 {
                AsyncWriteExt::write_all(&mut stream, RESPONSE).await?;
            }
            io::Result::Ok(())
        });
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
        task.await??;
    }
    slice.report_cpu();
    Ok(())
}

async fn memory(tasks: u32) -> io::Result<()> {
    Slice::next();
    let before = footprint();
    (0..tasks).for_each(|_| drop(spawn(sleep(PATIENCE))));
    sleep(SETTLING).await;
    report((footprint() - before) / f64::from(tasks));
    Ok(())
}
