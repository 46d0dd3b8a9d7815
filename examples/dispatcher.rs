//! The classic dispatcher, written by hand on `Coroutine`: the idea that the rest of the crate hides.
//!
//! Each download is a coroutine over a non-blocking std socket. When a read would block, it yields
//! that socket. The dispatcher resumes them round robin, and when a whole round has yielded nothing
//! but blocked sockets, it waits in `polling`. No turnwise scheduler is involved.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use polling::{Event, Events, Poller};
use turnwise::coroutine::{Coroutine, Step};

/// It yields `Some(socket)` when blocked and `None` after progress, and returns its byte count.
type Download = Coroutine<(), Option<Rc<TcpStream>>, io::Result<usize>>;

fn download(server: SocketAddr) -> Download {
    Coroutine::new(move |yielder, ()| {
        let socket = Rc::new(TcpStream::connect(server)?);
        socket.set_nonblocking(true)?;
        let mut total = 0;
        loop {
            match (&*socket).read(&mut [0; 4096]) {
                Ok(0) => return Ok(total),
                Ok(count) => yielder.suspend(None).map(|()| total += count)?,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                Err(_) => yielder.suspend(Some(socket.clone()))?,
            }
        }
    })
}

fn dispatch(mut run_list: Vec<Download>) -> io::Result<()> {
    while !run_list.is_empty() {
        let mut blocked = Vec::new();
        run_list.retain_mut(|task| match task.resume(()) {
            Step::Yield(socket) => {
                blocked.extend(socket);
                true
            }
            Step::Return(bytes) => {
                println!("a download ended: {bytes:?}");
                false
            }
        });
        if !blocked.is_empty() && blocked.len() == run_list.len() {
            wait_for_any(&blocked)?;
        }
    }
    Ok(())
}

/// Leave this call out, and the dispatcher still works, but burns a core.
fn wait_for_any(sockets: &[Rc<TcpStream>]) -> io::Result<()> {
    let poller = Poller::new()?;
    for socket in sockets {
        // SAFETY: the poller is dropped on return, while the caller still holds the sockets.
        unsafe { poller.add(&**socket, Event::readable(0))? };
    }
    poller.wait(&mut Events::new(), None).map(drop)
}

fn main() -> io::Result<()> {
    let (server, start) = (slow_server()?, Instant::now());
    dispatch((0..9).map(|_| download(server)).collect())?;
    println!("nine downloads of half a second each took {:.1?}", start.elapsed());
    Ok(())
}

fn slow_server() -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let trickle = |mut client: TcpStream| {
        (0..5).try_for_each(|_| {
            thread::sleep(Duration::from_millis(100));
            client.write_all(&[b'x'; 1000])
        })
    };
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            thread::spawn(move || trickle(client));
        }
    });
    Ok(address)
}
