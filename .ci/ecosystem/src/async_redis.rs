use redis::{AsyncConnectionConfig, RedisConnectionInfo, RedisResult, aio::MultiplexedConnection};
use turnwise::{block_on, future::Io, net::TcpStream, task};

pub fn connect(address: &str, info: &RedisConnectionInfo) -> RedisResult<MultiplexedConnection> {
    // Its own timeout would need tokio's timers. Use `turnwise::timeout`.
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let stream = Io::new(TcpStream::connect(address)?);
    let (redis, driver) = block_on(MultiplexedConnection::new_with_config(info, stream, config))??;
    task::Builder::new().daemon(true).spawn_future(driver)?;
    Ok(redis)
}
