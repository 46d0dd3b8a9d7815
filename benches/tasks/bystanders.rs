//! What an operation costs beside tasks and descriptors that have nothing to do with it.

use std::io::{self, Read, Write};
use std::os::unix::net;
use std::time::Duration;

use turnwise::net::{UdpSocket, UnixStream};
use turnwise::{Builder, Idle, sleep, spawn, task, timeout, yield_now};

use crate::measure::{
    HOUR, IS_COUNTING, allow_descriptors, among_sleepers, best_of, let_crowd_settle, time,
};

pub fn bystanders() {
    println!("| ns, among | Spawn and join | Spawn, cancel and join | A timeout that fires |");
    println!("|---|--:|--:|--:|");
    // valgrind keeps stacks in a list, and cannot manage the larger crowds.
    for count in [10_000, 100_000, 1_000_000].into_iter().take(if *IS_COUNTING { 1 } else { 3 }) {
        let cancel = || {
            let task = spawn(|| sleep(HOUR / 2));
            (yield_now(), task.cancel(), task.join())
        };
        let time_out = || timeout(Duration::ZERO, || sleep(HOUR / 2));
        let [spawned, cancelled, timed_out] = among_sleepers(count, 64 << 10, || {
            [
                best_of(5, || time("spawn among sleepers", 50_000, 1, || spawn(|| ()).join())),
                best_of(5, || time("cancel among sleepers", 50_000, 1, cancel)),
                best_of(5, || time("time out among sleepers", 50_000, 1, time_out)),
            ]
        });
        println!("| {count} sleeping tasks | {spawned:.0} | {cancelled:.0} | {timed_out:.0} |");
    }

    let most = allow_descriptors(19_100) - 100;
    println!("\n| A socket's round trip | ns |\n|---|--:|");
    for (idle, sockets, number) in [
        (Idle::Poll, 0, 10),
        (Idle::Poll, most.min(10_000), 10),
        (Idle::Spin, 0, 10),
        (Idle::Spin, 0, most),
    ] {
        let name = match idle {
            Idle::Poll => format!("polling, beside {sockets} idle sockets"),
            Idle::Spin => format!("spinning, on descriptor {number}"),
        };
        let measure = || round_trip(&name, sockets, number as i32);
        println!("| {name} | {:.0} |", Builder::new().idle(idle).run(measure).unwrap());
    }
}

/// One end of the connection has a descriptor of at least `number`.
fn round_trip(name: &str, idle_sockets: u64, number: i32) -> f64 {
    for socket in (0..idle_sockets).map(|_| UdpSocket::bind("127.0.0.1:0").unwrap()) {
        task::Builder::new().daemon(true).spawn(move || socket.recv(&mut [0])).unwrap();
    }
    if idle_sockets > 0 {
        let_crowd_settle();
    }
    let (near, far) = net::UnixStream::pair().unwrap();
    let renumbered = rustix::io::fcntl_dupfd_cloexec(near, number).unwrap().into();
    let [mut near, far] = [renumbered, far].map(|end| UnixStream::from_std(end).unwrap());
    spawn(move || io::copy(&mut &far, &mut &far));
    let mut trip = || (near.write(b"x").unwrap(), near.read(&mut [0; 8]).unwrap());
    best_of(5, || time(name, 20_000, 1, &mut trip))
}
