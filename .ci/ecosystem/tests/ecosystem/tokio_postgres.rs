use std::io::{self, Write};
use std::time::Duration;

use tokio_postgres::{Client, error::SqlState};
use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::sync::shared::Latch;
use turnwise::{Builder, block_on, future, scope, spawn, time, timeout, yield_now};

use crate::{eventually, setting, without_tokio};

fn connect() -> Client {
    let config = "user=turnwise password=loopback dbname=postgres".parse().unwrap();
    ecosystem::tokio_postgres::connect(setting("POSTGRES").parse().unwrap(), &config).unwrap()
}

fn process_of(client: &Client) -> i32 {
    block_on(client.query_one("select pg_backend_pid()", &[])).unwrap().unwrap().get(0)
}

fn is_asleep(watcher: &Client, process: i32) -> bool {
    let sql = "select from pg_stat_activity where pid = $1 and wait_event = 'PgSleep'";
    block_on(watcher.query_opt(sql, &[&process])).unwrap().unwrap().is_some()
}

#[test]
fn two_thousand_tasks_of_both_kinds_share_a_client_beside_one_that_never_pauses() {
    without_tokio(|| {
        let (client, busy) = (connect(), spawn(|| while yield_now().is_ok() {}));
        let statement = block_on(client.prepare("select $1::int * 2"))??;
        let double =
            async |n: i32| client.query_one(&statement, &[&n]).await.unwrap().get::<_, i32>(0);
        scope(|scope| {
            let start = |n| match n % 2 {
                0 => scope.spawn_future(double(n)),
                _ => scope.spawn(move || block_on(double(n))),
            };
            let tasks = Vec::from_iter((0..2000).map(start));
            assert!(
                tasks.into_iter().map(|it| it.join().unwrap().unwrap()).eq((0..4000).step_by(2))
            );
        });
        busy.cancel();
        Ok(())
    });
}

#[test]
fn more_than_the_sockets_hold_goes_both_ways_and_a_rollback_undoes_it() {
    without_tokio(|| {
        let mut client = connect();
        let work = async move {
            let bytes = Vec::from_iter((0..12 << 20).map(|n: u32| (n % 251) as u8));
            client.batch_execute("create temporary table blobs (bytes bytea)").await?;
            let transaction = client.transaction().await?;
            transaction.execute("insert into blobs values ($1)", &[&bytes]).await?;
            let row = transaction.query_one("select bytes from blobs", &[]).await?;
            assert!(row.get::<_, &[u8]>(0) == bytes);
            drop(transaction);
            client.query("select from blobs", &[]).await.map(|rows| assert!(rows.is_empty()))
        };
        Ok(future::spawn(work).join()???)
    });
}

#[test]
fn a_connection_that_the_server_ends_fails_the_query_that_waits() {
    without_tokio(|| {
        let (client, watcher) = (connect(), connect());
        let process = process_of(&client);
        let slow = future::spawn(async move { client.query("select pg_sleep(3600)", &[]).await });
        eventually(|| is_asleep(&watcher, process));
        block_on(watcher.execute("select pg_terminate_backend($1)", &[&process]))??;
        assert_eq!(slow.join()??.unwrap_err().code(), Some(&SqlState::ADMIN_SHUTDOWN));
        Ok(())
    });
}

#[test]
fn on_virtual_time_a_handler_gets_its_answers_from_the_real_server_before_its_deadline() {
    let ask = |mut stream: TcpStream| {
        let slow_and_large =
            "select repeat('x', 1000), pg_sleep(0.001) from generate_series(1, 200)";
        let rows = timeout(Duration::from_secs(2), || {
            let client = connect();
            block_on(client.batch_execute("select pg_sleep(0.3)"))?.map_err(io::Error::other)?;
            block_on(client.query(slow_and_large, &[]))?.map_err(io::Error::other)
        })?;
        write!(stream, "{}", rows.len())
    };
    let test = || {
        let (listener, stop, start) =
            (TcpListener::bind("127.0.0.1:0")?, Latch::new(), time::now());
        let address = listener.local_addr()?;
        scope(|scope| {
            let server =
                scope.spawn(|| Server::new(listener).threads(2).stop_on(stop.clone()).serve(ask));
            let answers = (0..10).map(|_| io::read_to_string(TcpStream::connect(address)?));
            let answers = answers.collect::<io::Result<Vec<_>>>();
            stop.set();
            assert_eq!((answers?, time::now()), (vec!["200".to_owned(); 10], start));
            server.join()?
        })
    };
    Builder::new().virtual_time().hold_limit(Duration::from_secs(60)).run(test).unwrap().unwrap();
}
