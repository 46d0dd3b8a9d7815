use std::{error::Error, time::Duration};
use tokio_postgres::{Client, NoTls, Row};
use turnwise::{block_on, future::Io, net::TcpStream, timeout};

pub fn query(address: &str, client: &Client, sql: &str) -> Result<Vec<Row>, Box<dyn Error>> {
    let rows = timeout(Duration::from_secs(2), || block_on(client.query(sql, &[])));
    if rows.is_err() {
        let stream = Io::new(TcpStream::connect(address)?);
        block_on(client.cancel_token().cancel_query_raw(stream, NoTls))??;
    }
    Ok(rows??)
}
