//! The simplest stream that each system has between two tasks.

use std::io;

#[cfg(unix)]
pub type Local = turnwise::net::UnixStream;
#[cfg(windows)]
pub type Local = turnwise::net::TcpStream;

#[cfg(unix)]
pub fn local_pair() -> io::Result<(Local, Local)> {
    Local::pair()
}

/// Like a Unix socket, it holds nothing back and has little room.
#[cfg(windows)]
pub fn local_pair() -> io::Result<(Local, Local)> {
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let near = std::net::TcpStream::connect(listener.local_addr()?)?;
    let adopt = |stream: std::net::TcpStream| {
        let options = socket2::SockRef::from(&stream);
        options.set_send_buffer_size(64 << 10).and(options.set_recv_buffer_size(64 << 10))?;
        stream.set_nodelay(true).and_then(|()| Local::from_std(stream))
    };
    Ok((adopt(near)?, adopt(listener.accept()?.0)?))
}
