//! A service on the manual's recipes: `service KIND ADDRESS`.
//!
//! `/DEADLINE/QUERY` makes a query that takes `QUERY` ms, under a deadline of `DEADLINE` ms. Its grace is an hour, so a stop that
//! waits for anything never ends.

use std::error::Error;
use std::io;
use std::time::Duration;

use redis::TypedCommands;
use turnwise::http::{Body, RequestExt, Response, Server};
use turnwise::{block_on, signal, timeout};

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

const SLEEP: &str = "select pg_sleep($1)";

fn main() -> Outcome {
    let [_, kind, address] = &Vec::from_iter(std::env::args())[..] else { panic!("two arguments") };
    let login = format!("postgres://turnwise:loopback@{address}/postgres?application_name={kind}");
    match &kind[..] {
        "postgres" => {
            let pool = ecosystem::postgres::pool(login.parse()?);
            serve(|seconds| pool.with(|client| Ok(client.execute(SLEEP, &[&seconds]).map(drop)?)))
        }
        "tokio-postgres" => {
            let pool = ecosystem::tokio_postgres::pool(address.parse()?, login.parse()?);
            serve(|seconds| {
                pool.with(|client| Ok(block_on(client.execute(SLEEP, &[&seconds]))?.map(drop)?))
            })
        }
        _ => {
            let pool = ecosystem::redis::pool(redis::Client::open(format!("redis://{address}"))?);
            serve(|seconds| pool.with(|(it, _)| Ok(it.blpop("nothing", seconds).map(drop)?)))
        }
    }
}

fn serve(query: impl Fn(f64) -> Outcome + Sync) -> Outcome {
    let server = Server::bind("127.0.0.1:0")?.threads(2).grace(Duration::from_secs(3600));
    let server = server.stop_on(signal::shutdown()?);
    println!("{}", server.local_addr()?);
    Ok(server.serve(|request| {
        let [deadline, length] =
            [0, 1].map(|index| Duration::from_millis(request.segments()[index].parse().unwrap()));
        timeout(deadline, || query(length.as_secs_f64())).map_err(io::Error::other)?;
        Ok(Response::new(Body::empty()))
    })?)
}
