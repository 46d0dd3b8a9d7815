use std::error::Error;
use tokio_postgres::{Client, Config, NoTls};
use turnwise::{block_on, future, future::Io, net::TcpStream};

pub fn connect(address: &str, config: &Config) -> Result<Client, Box<dyn Error>> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let (client, connection) = block_on(config.connect_raw(Io::new(stream), NoTls))??;
    future::spawn(connection); // It ends when the client is dropped.
    Ok(client)
}
