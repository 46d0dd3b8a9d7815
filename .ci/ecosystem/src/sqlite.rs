use rusqlite::Connection;
use std::error::Error;
use turnwise::unblock_scoped;

pub fn count(database: &mut Connection, word: &str) -> Result<u32, Box<dyn Error>> {
    let sql = "SELECT count(*) FROM words WHERE word = ?";
    Ok(unblock_scoped(move || database.query_row(sql, [word], |row| row.get(0)))??)
}
