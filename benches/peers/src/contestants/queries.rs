//! A pooled query, against deadpool-postgres on tokio. Each pool asks only whether a connection has been closed, which is deadpool's
//! default. The figure is the CPU time of the client's whole process.

use std::io;

use tokio_postgres::{Config, NoTls};
use turnwise::sync::shared::{BlockingPool, Pool};
use turnwise::{block_on, future::Io, net::TcpStream, task, try_map};

use crate::workload::{Slice, count_step};

const TASKS: u32 = 32;
const CONNECTIONS: usize = 4;
const SQL: &str = "select 1";

pub fn run(contestant: &str, is_blocking: bool) {
    let config: Config = std::env::var("POSTGRES_URL").unwrap().parse().unwrap();
    match contestant {
        "tokio" => super::tokio::block_on(deadpool(config)),
        _ if is_blocking => turnwise::run(|| blocking_pool(config.into())).unwrap(),
        _ => turnwise::run(|| pool(config)).unwrap(),
    }
}

async fn deadpool(config: Config) {
    let manager = deadpool_postgres::Manager::new(config, NoTls);
    let pool = deadpool_postgres::Pool::builder(manager).max_size(CONNECTIONS).build().unwrap();
    loop {
        let (slice, mut tasks) = (Slice::next(), tokio::task::JoinSet::new());
        for _ in 0..TASKS {
            let (pool, steps) = (pool.clone(), slice.steps);
            tasks.spawn(async move {
                for _ in 0..steps.div_ceil(TASKS) {
                    assert_eq!(pool.get().await.unwrap().simple_query(SQL).await.unwrap().len(), 3);
                    count_step();
                }
            });
        }
        tasks.join_all().await;
        slice.report_cpu();
    }
}

/// `query` returns how many messages the server has sent.
fn time_queries(query: impl Fn() -> io::Result<usize>) -> io::Result<()> {
    loop {
        let slice = Slice::next();
        try_map(0..TASKS, TASKS as usize, |_| {
            for _ in 0..slice.steps.div_ceil(TASKS) {
                assert_eq!(query()?, 3);
                count_step();
            }
            io::Result::Ok(())
        })?;
        slice.report_cpu();
    }
}

fn pool(config: Config) -> io::Result<()> {
    let open = move || {
        let tokio_postgres::config::Host::Tcp(host) = &config.get_hosts()[0] else {
            panic!("not TCP")
        };
        let stream = TcpStream::connect((&host[..], config.get_ports()[0]))?;
        stream.set_nodelay(true)?;
        let connected = block_on(config.connect_raw(Io::new(stream), NoTls))?;
        let (client, driver) = connected.map_err(io::Error::other)?;
        task::Builder::new().daemon(true).spawn_future(driver).map(|_| client)
    };
    let pool = Pool::new(CONNECTIONS, open).check(|client| !client.is_closed());
    time_queries(|| pool.with(|client| Ok(block_on(client.simple_query(SQL))?.unwrap().len())))
}

fn blocking_pool(config: postgres::Config) -> io::Result<()> {
    let open = move || config.connect(NoTls).map_err(io::Error::other);
    let pool = BlockingPool::new(CONNECTIONS, open).check(|client| !client.is_closed());
    let pool = pool.interrupter(|client| {
        let token = client.cancel_token();
        move || drop(token.cancel_query(NoTls))
    });
    time_queries(|| pool.with(|client| Ok(client.simple_query(SQL).unwrap().len())))
}
