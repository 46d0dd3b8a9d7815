use postgres::{Client, Config, NoTls};
use std::{io, time::Duration};
use turnwise::sync::shared::BlockingPool;

pub fn pool(config: Config) -> BlockingPool<Client> {
    BlockingPool::new(4, move || config.connect(NoTls).map_err(io::Error::other))
        .check(|client| client.is_valid(Duration::from_secs(1)).is_ok())
        .interrupter(|client| {
            let token = client.cancel_token();
            move || drop(token.cancel_query(NoTls))
        })
}
