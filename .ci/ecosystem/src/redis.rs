use redis::{Client, Connection, ConnectionLike, TypedCommands};
use std::io;
use turnwise::sync::shared::BlockingPool;

pub fn pool(client: Client) -> BlockingPool<(Connection, isize)> {
    let killer = client.clone();
    let open = move || client.get_connection().and_then(|mut it| it.client_id().map(|id| (it, id)));
    BlockingPool::new(4, move || open().map_err(io::Error::other))
        .check(|(connection, _)| connection.check_connection())
        .interrupter(move |&(_, id)| {
            let mut killer = killer.clone();
            move || drop(redis::cmd("CLIENT").arg("KILL").arg("ID").arg(id).exec(&mut killer))
        })
}
