//! An echo server with a task for each connection: `echo [ADDRESS] [IDLE_SECONDS]`.
//!
//! Ctrl-C closes the listener and gives open connections five seconds. A second Ctrl-C ends them.

use std::env;
use std::io::{self, Read, Write};
use std::time::Duration;

use turnwise::net::{Server, TcpListener, TcpStream};
use turnwise::signal::{self, Signal, Signals};
use turnwise::{Builder, select, spawn};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = env::args().nth(1).unwrap_or("127.0.0.1:7000".into());
    let idle = Duration::try_from_secs_f64(env::args().nth(2).map_or(Ok(60.0), |s| s.parse())?)?;
    let (listener, stop) = (TcpListener::bind(address)?, signal::shutdown()?);
    let signals = Signals::new([Signal::Interrupt, Signal::Terminate])?;
    println!("listening on {}", listener.local_addr()?);

    let server = Server::new(listener).stop_on(stop);
    Builder::new().stack_size(64 << 10).run(|| {
        let serving = spawn(move || server.serve(|stream| echo(&stream, idle)));
        select! { biased; recv(signals) => println!("stopping"), finished(serving) => {} }?;
        select! { recv(signals) => serving.cancel(), finished(serving) => {} }?;
        match serving.join()? {
            Err(error) if !turnwise::is_cancelled(&error) => Err(error.into()),
            _ => Ok(()),
        }
    })?
}

fn echo(mut stream: &TcpStream, idle: Duration) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(idle))?;
    stream.set_write_timeout(Some(idle))?;
    let mut buffer = [0; 2048];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            count => stream.write_all(&buffer[..count])?,
        }
    }
}
