use std::io::ErrorKind;
use std::time::Duration;

use redis::AsyncTypedCommands;
use redis::aio::MultiplexedConnection;
use turnwise::{block_on, future, timeout};

use crate::{setting, without_tokio};

fn connect() -> MultiplexedConnection {
    ecosystem::async_redis::connect(&setting("REDIS"), &Default::default()).unwrap()
}

#[test]
fn thousands_of_futures_share_a_connection_and_each_gets_its_own_answer() {
    without_tokio(|| {
        let mut redis = connect();
        block_on(redis.del("count"))??;
        let count = |mut redis: MultiplexedConnection| async move { redis.incr("count", 1).await };
        let tasks = Vec::from_iter((0..5000).map(|_| future::spawn(count(redis.clone()))));
        let mut counts =
            Vec::from_iter(tasks.into_iter().map(|it| it.join().unwrap().unwrap().unwrap()));
        counts.sort();
        assert!(counts.into_iter().eq(1..=5000));
        Ok(())
    });
}

#[test]
fn a_large_value_comes_back_whole() {
    without_tokio(|| {
        let (mut redis, text) = (connect(), "0123456789".repeat(1 << 20));
        block_on(redis.set("large", &text))??;
        assert!(block_on(redis.get("large"))?? == Some(text));
        Ok(())
    });
}

#[test]
fn the_answer_to_a_command_that_timed_out_goes_to_nobody_else() {
    without_tokio(|| {
        let (mut redis, mut other) = (connect(), connect());
        let popped = timeout(Duration::from_millis(20), || block_on(redis.blpop("queue", 0.0)));
        assert_eq!(popped.unwrap_err().kind(), ErrorKind::TimedOut);
        block_on(other.rpush("queue", "late"))??;
        assert_eq!(block_on(redis.ping())??, "PONG");
        Ok(())
    });
}
