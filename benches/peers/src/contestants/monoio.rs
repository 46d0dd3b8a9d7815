//! On io_uring where the kernel allows it.

use std::io;

use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{ListenerOpts, TcpListener};
use monoio::{FusionDriver, RuntimeBuilder, spawn};

use crate::rows::Workload;
use crate::workload::*;

pub fn run(workload: Workload) {
    let mut runtime = RuntimeBuilder::<FusionDriver>::new().with_entries(4096).build().unwrap();
    runtime.block_on(async {
        match workload {
            Workload::Spawn(batch) => spawn(spawns(batch)).await,
            Workload::Serve { .. } => spawn(serve()).await.unwrap(),
            _ => unreachable!("monoio is not in this row"),
        }
    })
}

async fn spawns(batch: u32) {
    let mut handles = Vec::new();
    loop {
        let slice = Slice::next();
        for _ in 0..slice.steps / batch {
            handles.extend((0..batch).map(|number| spawn(async move { number })));
            for (number, handle) in (0..).zip(handles.drain(..)) {
                assert_eq!(handle.await, number);
            }
        }
        slice.report_time();
    }
}

async fn serve() -> io::Result<()> {
    let listener =
        TcpListener::bind_with_config("127.0.0.1:0", &ListenerOpts::new().backlog(4096))?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (mut stream, _) = listener.accept().await?;
        spawn(async move {
            let mut buffer = Vec::with_capacity(1024);
            while let (Ok(1..), returned) = stream.read(buffer).await {
                buffer = returned;
                stream.write_all(RESPONSE).await.0?;
            }
            io::Result::Ok(())
        });
    }
}
