//! An HTTP server on two threads whose handlers panic now and then: `panicky ADDRESS`.
//!
//! Once it has been told to stop, it closes each connection with its next answer. At the end it prints its counts.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{env, thread};

use turnwise::net::{Server, TcpListener};

fn main() -> io::Result<()> {
    let listener = TcpListener::bind(env::args().nth(1).expect("an address"))?;
    let stop = turnwise::signal::shutdown()?;
    let [requests, answered, panicked, failed] = [(); 4].map(|()| AtomicU64::new(0));
    let by_thread = Mutex::new(BTreeMap::<String, u64>::new());
    let converse = |mut stream: &turnwise::net::TcpStream| {
        for line in BufReader::new(stream).lines() {
            if !line?.is_empty() {
                continue;
            }
            let number = requests.fetch_add(1, Relaxed);
            if number % 1000 == 999 {
                panicked.fetch_add(1, Relaxed);
                panic!("request {number} is unlucky");
            } else if number % 100 == 0 {
                // So that some are half way when the signal comes.
                turnwise::sleep(Duration::from_millis(50))?;
            }
            let is_last = stop.is_set();
            let connection = if is_last { "close" } else { "keep-alive" };
            let reply =
                format!("HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: {connection}\r\n\r\n");
            stream.write_all(reply.as_bytes())?;
            answered.fetch_add(1, Relaxed);
            if is_last {
                break;
            }
        }
        Ok(())
    };
    Server::new(listener).threads(2).stop_on(stop.clone()).serve(|stream| {
        let name = thread::current().name().unwrap_or_default().to_owned();
        *by_thread.lock().unwrap().entry(name).or_default() += 1;
        converse(&stream).inspect_err(|_| _ = failed.fetch_add(1, Relaxed))
    })?;
    println!("{requests:?} {answered:?} {panicked:?} {failed:?}");
    println!("connections by thread: {:?}", by_thread.into_inner().unwrap());
    Ok(())
}
