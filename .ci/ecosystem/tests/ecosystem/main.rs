//! `.ci/libraries` starts the servers, and names them in the environment.

mod async_redis;
mod manual;
mod pools;
mod reqwest;
mod sqlite;
mod tokio_postgres;
mod tonic;

use std::error::Error;
use std::time::{Duration, Instant};

use turnwise::{Builder, Idle, inspect, sleep};

type Outcome = Result<(), Box<dyn Error>>;

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run .ci/libraries"))
}

/// Runs `test` with each way of waiting, and with no tokio runtime. Its drivers must end by themselves.
fn without_tokio(test: impl Fn() -> Outcome) {
    for builder in
        [Builder::new(), Builder::new().idle(Idle::Spin), Builder::new().prefer_io_uring()]
    {
        let main = || {
            assert!(tokio::runtime::Handle::try_current().is_err());
            test().unwrap();
            eventually(|| inspect::stats().tasks == 1);
            assert_eq!(inspect::stats().notifications, 0, "no other thread takes part");
        };
        builder.run(main).unwrap();
    }
}

/// The limit only turns a hang into a failure.
#[track_caller]
fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        sleep(Duration::from_millis(5)).unwrap();
    }
}
