//! A blocking client that stays with its owner.

use std::error::Error;
use std::time::Duration;

use ecosystem::sqlite::count;
use rusqlite::Connection;
use turnwise::sync::Mutex;
use turnwise::{scope, sleep, try_map, unblock_scoped};

use crate::Outcome;

#[test]
fn tasks_share_one_connection() -> Outcome {
    let database = Connection::open_in_memory()?;
    database
        .execute_batch("CREATE TABLE words (word); INSERT INTO words VALUES ('a'), ('b'), ('b')")?;
    let database = Mutex::new(database);
    let ask = |word| -> Result<u32, Box<dyn Error>> { count(&mut *database.lock()?, word) };
    assert_eq!(turnwise::run(|| try_map(["a", "b", "c"], 3, ask))?, [1, 2, 0]);
    Ok(())
}

#[test]
fn other_tasks_run_during_a_query_and_can_interrupt_it() -> Outcome {
    let endless =
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n";
    let database = &mut Connection::open_in_memory()?;
    let (handle, lent) = (database.get_interrupt_handle(), &mut *database);
    let outcome = turnwise::run(|| {
        scope(|scope| {
            scope.spawn(|| {
                while sleep(Duration::from_millis(10)).is_ok() {
                    handle.interrupt();
                }
            });
            let outcome = unblock_scoped(move || lent.execute_batch(endless));
            scope.cancel();
            outcome
        })
    })?;
    assert_eq!(
        outcome.unwrap_err().sqlite_error_code(),
        Some(rusqlite::ErrorCode::OperationInterrupted)
    );
    Ok(database.execute_batch("CREATE TABLE still_usable (x)")?)
}
