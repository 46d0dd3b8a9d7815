//! A blocking client that stays with its owner.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use ecosystem::sqlite::count;
use rusqlite::Connection;
use turnwise::sync::Mutex;
use turnwise::sync::shared::BlockingPool;
use turnwise::{timeout, try_map};

use crate::Outcome;

const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";

#[test]
fn tasks_share_one_connection() -> Outcome {
    let database = Mutex::new(Connection::open_in_memory()?);
    let ask = |sql| -> Result<u32, Box<dyn Error>> { count(&mut *database.lock()?, sql) };
    assert_eq!(turnwise::run(|| try_map(["SELECT 1", "SELECT 2"], 3, ask))?, [1, 2]);
    Ok(())
}

#[test]
fn a_timeout_ends_an_endless_query_and_the_connection_goes_on() -> Outcome {
    let database = &mut Connection::open_in_memory()?;
    turnwise::run(|| {
        let error = timeout(Duration::from_millis(200), || count(database, ENDLESS)).unwrap_err();
        assert_eq!(error.downcast::<io::Error>()?.kind(), ErrorKind::TimedOut);
        assert_eq!(count(database, "SELECT 7")?, 7);
        Ok(())
    })
}

#[test]
fn in_a_pool_it_is_stopped_however_early_the_deadline_strikes() -> Outcome {
    let pool = BlockingPool::new(2, || Connection::open_in_memory().map_err(io::Error::other));
    let pool = pool.interrupter(|database| {
        let handle = database.get_interrupt_handle();
        move || handle.interrupt()
    });
    let query = || pool.with(|database| database.execute_batch(ENDLESS).map_err(io::Error::other));
    let ask =
        |micros| io::Result::Ok(timeout(Duration::from_micros(micros), query).unwrap_err().kind());
    let kinds = turnwise::run(|| try_map((0..200).map(|number| number * 5), 1, ask))?;
    assert_eq!(kinds, [ErrorKind::TimedOut; 200]);
    Ok(())
}
