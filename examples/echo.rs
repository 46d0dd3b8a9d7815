//! An echo server with a task for each connection: `echo [ADDRESS] [IDLE_SECONDS]`.
//!
//! Ctrl-C closes the listener and gives open connections five seconds. A second Ctrl-C ends them.

use std::env;
use std::io::{self, Read, Write};
use std::time::Duration;

use turnwise::net::{TcpListener, TcpStream};
use turnwise::signal::{Signal, Signals};
use turnwise::{Scope, channel, scope, select, sleep, task};

const GRACE: Duration = Duration::from_secs(5);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let address = env::args().nth(1).unwrap_or("127.0.0.1:7000".into());
    let idle = Duration::try_from_secs_f64(env::args().nth(2).map_or(Ok(60.0), |s| s.parse())?)?;
    let signals = Signals::new([Signal::Interrupt, Signal::Terminate])?;
    let listener = TcpListener::bind(address)?;
    println!("listening on {}", listener.local_addr()?);

    // Nothing is sent: every connection holds a sender, so the channel closes after the last.
    let (open, all_closed) = channel::bounded::<()>(0);
    turnwise::run(|| {
        scope(|scope| {
            let acceptor = scope.spawn(move || accept(&listener, scope, idle, &open));
            signals.recv()?;
            acceptor.cancel();
            println!("stopping");
            select! {
                recv(all_closed) => {}
                recv(signals) => scope.cancel(),
                sleep(GRACE) => scope.cancel(),
            }
        })
    })?;
    Ok(())
}

fn accept<'scope>(
    listener: &TcpListener,
    scope: &'scope Scope<'scope, '_>,
    idle: Duration,
    open: &channel::Sender<()>,
) -> io::Result<()> {
    loop {
        let served = listener.accept().and_then(|(stream, _)| {
            let open = open.clone();
            task::Builder::new().stack_size(64 << 10).spawn_scoped(scope, move || {
                let _open = open;
                echo(&stream, idle)
            })
        });
        // Most likely out of descriptors. Connections stay queued until some others have closed.
        if let Err(error) = served {
            sleep(Duration::from_millis(100))?;
            eprintln!("cannot accept: {error}");
        }
    }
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
