//! A relay between the client and the server that mistreats some connections.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::time::Duration;

use fastrand::Rng;
use turnwise::net::{TcpListener, TcpStream};
use turnwise::{scope, sleep};

/// What happens to one direction once so many bytes have passed.
#[derive(Clone, Copy)]
enum Mishap {
    Slow,
    /// Nothing more passes, and nobody is told.
    Stuck,
    HalfClose,
    Close,
    Reset,
}

/// It runs until it is cancelled.
pub fn relay(listener: &TcpListener, server: SocketAddr, mut random: Rng) {
    scope(|scope| {
        for near in listener.incoming().map_while(Result::ok) {
            let random = random.fork();
            scope.spawn(move || carry_both_ways(near, server, random));
        }
    })
}

fn carry_both_ways(near: TcpStream, server: SocketAddr, mut random: Rng) -> io::Result<()> {
    use Mishap::*;
    let far = TcpStream::connect(server)?;
    near.set_nodelay(true).and_then(|()| far.set_nodelay(true))?;
    scope(|scope| {
        for (from, to) in [(&near, &far), (&far, &near)] {
            let mishap = random.choice([Slow, Stuck, HalfClose, Close, Reset]).unwrap();
            let scale =
                random.choice([0, 300, 30_000, 1_000_000, 1 << 40, 1 << 40, 1 << 40]).unwrap();
            let after = random.u64(..=scale);
            scope.spawn(move || carry(from, to, after, mishap).inspect_err(|_| scope.cancel()));
        }
    });
    Ok(())
}

/// An error ends both directions.
fn carry(mut from: &TcpStream, mut to: &TcpStream, after: u64, mishap: Mishap) -> io::Result<()> {
    if io::copy(&mut from.take(after), &mut to)? == after {
        match mishap {
            Mishap::Slow => {
                let mut buffer = vec![0; 20_000];
                while let count @ 1.. = from.read(&mut buffer)? {
                    to.write_all(&buffer[..count])?;
                    sleep(Duration::from_millis(300))?;
                }
            }
            Mishap::Stuck => return sleep(Duration::MAX),
            Mishap::HalfClose => {}
            Mishap::Close => return Err(io::ErrorKind::ConnectionAborted.into()),
            Mishap::Reset => {
                for stream in [from, to] {
                    socket2::SockRef::from(stream).set_linger(Some(Duration::ZERO))?;
                }
                return Err(io::ErrorKind::ConnectionReset.into());
            }
        }
    }
    to.shutdown(Shutdown::Write)
}
