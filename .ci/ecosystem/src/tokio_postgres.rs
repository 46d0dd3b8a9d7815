use std::{io, net::SocketAddr};
use tokio_postgres::{Client, Config, NoTls};
use turnwise::{block_on, future::Io, net::TcpStream, sync::shared::Pool, task};

pub fn connect(address: SocketAddr, config: &Config) -> io::Result<Client> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let connected = block_on(config.connect_raw(Io::new(stream), NoTls))?;
    let (client, driver) = connected.map_err(io::Error::other)?;
    task::Builder::new().daemon(true).spawn_future(driver)?;
    Ok(client)
}

pub fn pool(address: SocketAddr, config: Config) -> Pool<Client> {
    Pool::new(4, move || connect(address, &config))
        .check(|client| matches!(block_on(client.check_connection()), Ok(Ok(()))))
        .interrupter(move |client| {
            let token = client.cancel_token();
            let cancel = move |stream| block_on(token.cancel_query_raw(Io::new(stream), NoTls));
            move || drop(TcpStream::connect(address).and_then(cancel))
        })
}
