use rusqlite::Connection;
use std::error::Error;
use turnwise::unblock_interruptible;

pub fn count(database: &mut Connection, sql: &str) -> Result<u32, Box<dyn Error>> {
    let handle = database.get_interrupt_handle();
    let query = move || database.query_row(sql, [], |row| row.get(0));
    Ok(unblock_interruptible(|| handle.interrupt(), query)??)
}
