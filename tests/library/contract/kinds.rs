//! Each kind of wait, set up for the cases.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};

use futures_lite::StreamExt;
use turnwise::channel::{self, shared};
use turnwise::future::{self, Io};
use turnwise::io::{pipe, stdin};
use turnwise::net::UdpSocket;
use turnwise::process::Stdio;
#[cfg(unix)]
use turnwise::signal::{Signal, Signals};
use turnwise::sync::{self, Barrier, Condvar, Mutex, RwLock, Semaphore};
use turnwise::{block_on, scope, select, spawn, time, unblock, unblock_scoped, yield_now};

use super::{Case, Race, Style, Wait, Winner, keeps_the_contract, keeps_the_contract_holding};
use crate::support::*;

impl<'a> Wait<'a> {
    pub(super) fn new(
        style: Style,
        wait: &'a dyn Fn() -> io::Result<()>,
        fire: &'a dyn Fn(),
    ) -> Wait<'a> {
        Wait { wait, fire, style, race: None, other: None }
    }
}

macro_rules! channel_tests {
    ($kind:ident, $make:path) => {
        mod $kind {
            use super::*;

            #[test]
            fn receive() {
                for capacity in [1, 4] {
                    keeps_the_contract(|case| {
                        let (sender, receiver) = $make(capacity);
                        let fire = || _ = sender.try_send(());
                        case(&Wait {
                            race: race!(recv(receiver)),
                            ..Wait::new(Style::Claims, &|| Ok(receiver.recv()?), &fire)
                        })
                    });
                }
            }

            #[test]
            fn receive_from_a_list() {
                keeps_the_contract(|case| {
                    let (senders, list): (Vec<_>, Vec<_>) = (0..3).map(|_| $make(1)).unzip();
                    let wait = || Ok(select! { recv_any(list) -> (_, value) => value }??);
                    case(&Wait {
                        race: race!(recv_any(list)),
                        ..Wait::new(Style::Claims, &wait, &|| _ = senders[1].try_send(()))
                    })
                });
            }

            #[test]
            fn send() {
                keeps_the_contract(|case| {
                    let (sender, receiver) = $make(1);
                    sender.send(())?;
                    let fire = || _ = receiver.try_recv();
                    case(&Wait {
                        race: race!(send(sender, ())),
                        ..Wait::new(Style::Claims, &|| Ok(sender.send(())?), &fire)
                    })
                });
            }

            /// If nobody waits yet, a new task waits for whoever comes.
            #[test]
            fn rendezvous_receive() {
                keeps_the_contract(|case| {
                    let (sender, receiver) = $make(0);
                    let fire = || {
                        if let (Err(_), sender) = (sender.try_send(()), sender.clone()) {
                            spawn(move || sender.send(()));
                        }
                    };
                    case(&Wait {
                        race: race!(recv(receiver)),
                        ..Wait::new(Style::Claims, &|| Ok(receiver.recv()?), &fire)
                    })
                });
            }

            #[test]
            fn rendezvous_send() {
                keeps_the_contract(|case| {
                    let (sender, receiver) = $make(0);
                    let fire = || {
                        if let (Err(_), receiver) = (receiver.try_recv(), receiver.clone()) {
                            spawn(move || receiver.recv());
                        }
                    };
                    case(&Wait {
                        race: race!(send(sender, ())),
                        ..Wait::new(Style::Claims, &|| Ok(sender.send(())?), &fire)
                    })
                });
            }
        }
    };
}

channel_tests!(local_channel, channel::bounded);
channel_tests!(shared_channel, shared::bounded);

/// A wait on a lock that `guard` holds. Whoever gets the lock keeps it until the next `fire`.
pub(super) fn lock_case<G, H>(
    case: Case,
    guard: G,
    acquire: impl Fn() -> io::Result<H>,
) -> io::Result<()> {
    let (guard, won) = (RefCell::new(Some(guard)), RefCell::new(None));
    let wait = || acquire().map(|guard| assert!(won.replace(Some(guard)).is_none()));
    case(&Wait::new(Style::Claims, &wait, &|| drop((guard.take(), won.take()))))
}

#[test]
fn mutex() {
    let lock = Mutex::new(());
    keeps_the_contract(|case| lock_case(case, lock.lock()?, || lock.lock()));
}

#[test]
fn rwlock() {
    let lock = RwLock::new(());
    keeps_the_contract(|case| lock_case(case, lock.read()?, || lock.write()));
}

#[test]
fn semaphore() {
    let semaphore = Semaphore::new(3);
    keeps_the_contract(|case| {
        lock_case(case, semaphore.acquire_many(2)?, || semaphore.acquire_many(2))
    });
    assert_eq!(semaphore.available_permits(), 3);
}

#[test]
fn condvar() {
    keeps_the_contract(|case| {
        let (ready, changed) = (Mutex::new(false), Condvar::new());
        let wait = || changed.wait_while(ready.lock()?, |ready| !mem::take(ready)).map(drop);
        let fire = || (*ready.try_lock().unwrap() = true, changed.notify_one()).1;
        // It is notifications that go in order. The data goes to whoever has the lock.
        let other = || changed.wait(ready.lock()?).map(drop);
        case(&Wait { other: Some(&other), ..Wait::new(Style::Hints, &wait, &fire) })
    });
}

macro_rules! cell_test {
    ($name:ident, $cell:ty) => {
        #[test]
        fn $name() {
            keeps_the_contract(|case| {
                let (cell, (sender, receiver)) = (<$cell>::new(), channel::unbounded());
                scope(|scope| {
                    scope.spawn(|| cell.get_or_try_init(|| io::Result::Ok(receiver.recv()?)));
                    settle();
                    let wait = || cell.get_or_init(|| panic!("a second initialiser")).map(drop);
                    let fire = || _ = sender.try_send(());
                    let wait = Wait::new(Style::Lasts, &wait, &fire);
                    case(&Wait { other: Some(&yield_now), ..wait }).map(|()| fire())
                })
            });
        }
    };
}

cell_test!(local_cell, sync::OnceCell<()>);
cell_test!(shared_cell, sync::shared::OnceCell<()>);

/// To fire is to send a second task, which waits for whoever comes.
#[test]
fn barrier() {
    keeps_the_contract(|case| {
        let (barrier, is_partner_due) = (Barrier::new(2), Cell::new(false));
        scope(|scope| {
            let fire = || {
                if !is_partner_due.replace(true) {
                    scope.spawn(|| barrier.wait());
                }
            };
            let wait = || barrier.wait().map(|_| is_partner_due.set(false));
            let outcome =
                case(&Wait { other: Some(&yield_now), ..Wait::new(Style::Hints, &wait, &fire) });
            scope.cancel();
            outcome
        })
    });
}

#[test]
fn tick() {
    keeps_the_contract(|case| {
        let first = time::Interval::new(1100 * MILLISECOND);
        let race: Option<Race> = race!({ let mut interval = first.clone(); } tick(interval));
        case(&Wait {
            race,
            other: Some(&yield_now),
            ..Wait::new(Style::Lasts, &|| first.clone().tick().map(drop), &|| ())
        })
    });
}

#[test]
fn join() {
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::unbounded();
        let task = spawn(move || receiver.recv());
        let fire = || _ = sender.try_send(());
        case(&Wait {
            race: race!(finished(task)),
            ..Wait::new(Style::Lasts, &|| task.wait(), &fire)
        })
    });
}

/// Nothing has to fire it, as its time comes by itself.
#[test]
fn timer() {
    keeps_the_contract(|case| {
        let deadline = time::now() + 1100 * MILLISECOND;
        case(&Wait {
            race: race!(sleep_until(deadline)),
            other: Some(&yield_now),
            ..Wait::new(Style::Lasts, &|| time::sleep_until(deadline), &|| ())
        })
    });
}

#[test]
fn future() {
    keeps_the_contract(|case| {
        let (sender, receiver) = futures_channel::mpsc::unbounded();
        let receiver = RefCell::new(receiver);
        let wait = || block_on(receiver.borrow_mut().recv()).map(Result::unwrap);
        let fire = || sender.unbounded_send(()).unwrap();
        case(&Wait {
            race: race!(future(poll_fn(|context| receiver.borrow_mut().poll_next(context)))),
            other: Some(&|| block_on(async {})),
            ..Wait::new(Style::Hints, &wait, &fire)
        })
    });
}

/// The wait is a future's own, with no stack. Cancelling the caller reaches it through the scope.
#[test]
fn spawned_future() {
    keeps_the_contract(|case| {
        let (sender, receiver) = futures_channel::mpsc::unbounded();
        let receiver = RefCell::new(receiver);
        let wait = || in_own_task(receiver.borrow_mut().recv()).map(Result::unwrap);
        let fire = || sender.unbounded_send(()).unwrap();
        case(&Wait { other: Some(&yield_now), ..Wait::new(Style::Claims, &wait, &fire) })
    });
}

#[test]
fn awaited_join() {
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::unbounded();
        let join = RefCell::new(spawn(move || receiver.recv()).into_future());
        let is_taken = Cell::new(false);
        let ended = async || {
            if !is_taken.get() {
                poll_fn(|context| Pin::new(&mut *join.borrow_mut()).poll(context).map(drop)).await;
                is_taken.set(true);
            }
        };
        let fire = || _ = sender.try_send(());
        case(&Wait {
            race: race!(future(ended())),
            other: Some(&yield_now),
            ..Wait::new(Style::Lasts, &|| block_on(ended()), &fire)
        })
    });
}

#[test]
fn future_timer() {
    keeps_the_contract(|case| {
        let deadline = time::now() + 1100 * MILLISECOND;
        case(&Wait {
            race: race!(future(future::sleep_until(deadline))),
            other: Some(&yield_now),
            ..Wait::new(Style::Lasts, &|| in_own_task(future::sleep_until(deadline)), &|| ())
        })
    });
}

#[test]
fn polled_read() {
    keeps_the_contract(|case| {
        let (near, far) = tcp_pair()?;
        far.set_nodelay(true)?;
        let near = RefCell::new(Io::new(near));
        let read = || poll_fn(|context| near.borrow_mut().poll_read(context, &mut [0; 8]));
        let wait = || block_on(read())?.map(|count| assert_ne!(count, 0));
        case(&Wait {
            race: race!(future(read())),
            other: Some(&yield_now),
            ..Wait::new(Style::Hints, &wait, &|| assert_eq!(far.try_write(b"x").unwrap(), 1))
        })
    });
}

#[test]
fn polled_write() {
    keeps_the_contract(|case| {
        let (near, far) = local_pair()?;
        while near.try_write(&[0; 4096]).is_ok() {}
        let near = RefCell::new(Io::new(near));
        let write = || poll_fn(|context| near.borrow_mut().poll_write(context, b"x"));
        let fire = || while far.try_read(&mut [0; 4096]).is_ok() {};
        case(&Wait {
            race: race!(future(write())),
            other: Some(&yield_now),
            ..Wait::new(Style::Lasts, &|| in_own_task(write())?.map(drop), &fire)
        })
    });
}

#[test]
fn unblock_job() {
    keeps_the_contract_holding(5 * SECOND, |case| {
        let latch = Arc::new(OnceLock::new());
        let wait = || {
            let latch = latch.clone();
            unblock(move || *latch.wait())
        };
        // The job ends only after the caller's next turn. If it ended sooner, its result would stand even
        // for a caller that had been cancelled.
        let fire = || {
            let latch = latch.clone();
            spawn(move || latch.set(()));
        };
        case(&Wait::new(Style::Lasts, &wait, &fire))
    });
}

/// Only a job that has not started can be cancelled, so another holds the only thread.
#[test]
fn borrowing_job() {
    isolated(|| {
        turnwise::set_unblock_limit(1);
        keeps_the_contract_holding(5 * SECOND, |case| {
            let latch = Arc::new(OnceLock::new());
            let fire = || {
                let latch = latch.clone();
                spawn(move || latch.set(()));
            };
            scope(|scope| {
                scope.spawn(|| unblock_scoped(|| *latch.wait()));
                settle();
                let outcome = case(&Wait::new(Style::Lasts, &|| unblock_scoped(|| ()), &fire));
                fire();
                outcome
            })
        });
    });
}

#[cfg(unix)] // SIGUSR1 is Unix-only.
#[test]
fn signal() {
    isolated(|| {
        keeps_the_contract(|case| {
            let signals = Signals::new([Signal::User1])?;
            // SAFETY: the signal is handled.
            let fire = || assert_eq!(unsafe { libc::raise(libc::SIGUSR1) }, 0);
            case(&Wait {
                race: race!(recv(signals)),
                ..Wait::new(Style::Hints, &|| signals.recv().map(drop), &fire)
            })
        });
    });
}

#[test]
fn socket_read() {
    keeps_the_contract(|case| {
        let (near, far) = tcp_pair()?;
        far.set_nodelay(true)?;
        let wait = || (&near).read(&mut [0; 8]).map(|count| assert_ne!(count, 0));
        case(&Wait {
            race: race!(readable(near) => near.try_read(&mut [0]).unwrap()),
            ..Wait::new(Style::Hints, &wait, &|| assert_eq!(far.try_write(b"x").unwrap(), 1))
        })
    });
}

#[test]
fn socket_write() {
    keeps_the_contract(|case| {
        let (near, far) = local_pair()?;
        while near.try_write(&[0; 4096]).is_ok() {}
        let fire = || while far.try_read(&mut [0; 4096]).is_ok() {};
        case(&Wait {
            race: race!(writable(near)),
            ..Wait::new(Style::Lasts, &|| (&near).write(b"x").map(drop), &fire)
        })
    });
}

/// A listener, and a call that connects to it at once.
#[cfg(unix)]
fn local_listener() -> io::Result<(turnwise::net::UnixListener, impl Fn())> {
    let folder = tempfile::tempdir()?;
    let listener = turnwise::net::UnixListener::bind(folder.path().join("socket"))?;
    let connect = move || std::os::unix::net::UnixStream::connect(folder.path().join("socket"));
    Ok((listener, move || drop(connect().unwrap())))
}

#[cfg(windows)]
fn local_listener() -> io::Result<(turnwise::net::TcpListener, impl Fn())> {
    let listener = turnwise::net::TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    Ok((listener, move || drop(std::net::TcpStream::connect(address).unwrap())))
}

#[test]
fn accept() {
    keeps_the_contract(|case| {
        let (listener, fire) = local_listener()?;
        case(&Wait {
            race: race!(readable(listener) => listener.accept().unwrap()),
            ..Wait::new(Style::Hints, &|| listener.accept().map(drop), &fire)
        })
    });
}

#[test]
fn accept_arm() {
    keeps_the_contract(|case| {
        let (listener, fire) = local_listener()?;
        let wait = || select! { accept(listener) -> client => client.map(drop) }?;
        case(&Wait { race: race!(accept(listener)), ..Wait::new(Style::Hints, &wait, &fire) })
    });
}

#[test]
fn datagram() {
    keeps_the_contract(|case| {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(socket.local_addr()?)?;
        let fire = || assert_eq!(socket.try_send(b"x").unwrap(), 1);
        case(&Wait {
            race: race!(readable(socket) => socket.recv(&mut [0]).unwrap()),
            ..Wait::new(Style::Hints, &|| socket.recv(&mut [0]).map(drop), &fire)
        })
    });
}

#[cfg(unix)] // `Fd` is Unix-only.
#[test]
fn users_own_call() {
    keeps_the_contract(|case| {
        let (near, far) = std::os::unix::net::UnixDatagram::pair()?;
        let near = turnwise::io::Fd::new(near)?;
        let wait = || near.read_with(|socket| socket.recv(&mut [0])).map(drop);
        case(&Wait::new(Style::Hints, &wait, &|| assert_eq!(far.send(b"x").unwrap(), 1)))
    });
}

#[cfg(feature = "tls")]
mod tls {
    use super::*;

    #[test]
    fn read() {
        keeps_the_contract(|case| {
            let (near, far) = crate::tls::secure(local_pair()?)?;
            // Windows may still have an event of the handshake to report.
            #[cfg(windows)]
            assert_kind(turnwise::timeout(SECOND, || near.readable()), io::ErrorKind::TimedOut);
            let fire = || turnwise::shield(|| (&far).write_all(b"x")).unwrap();
            case(&Wait {
                race: race!(readable(near) => near.try_read(&mut [0]).unwrap()),
                ..Wait::new(Style::Hints, &|| (&near).read_exact(&mut [0]), &fire)
            })
        });
    }

    #[test]
    fn readable() {
        keeps_the_contract(|case| {
            let (near, far) = crate::tls::secure(local_pair()?)?;
            let fire = || turnwise::shield(|| (&far).write_all(b"x")).unwrap();
            case(&Wait::new(Style::Lasts, &|| near.readable(), &fire))
        });
    }

    #[test]
    fn writable() {
        keeps_the_contract(|case| {
            let (near, far) = crate::tls::secure(local_pair()?)?;
            while near.get_ref().try_write(&[0; 4096]).is_ok() {}
            let fire = || while far.get_ref().try_read(&mut [0; 4096]).is_ok() {};
            case(&Wait {
                race: race!(writable(near)),
                ..Wait::new(Style::Lasts, &|| near.writable(), &fire)
            })
        });
    }
}

#[test]
fn standard_input() {
    isolated(|| {
        let (reader, writer) = pipe().unwrap();
        set_stdin(&reader);
        keeps_the_contract(|case| {
            while reader.try_read(&mut [0; 64]).is_ok() {}
            let wait = || stdin().read(&mut [0; 4096]).map(|count| assert_ne!(count, 0));
            let fire = || assert_eq!(writer.try_write(b"x").unwrap(), 1);
            case(&Wait {
                race: race!(readable(stdin()) => wait().unwrap()),
                ..Wait::new(Style::Hints, &wait, &fire)
            })
        });
    });
}

#[test]
fn line_of_standard_input() {
    isolated(|| {
        let (reader, writer) = pipe().unwrap();
        set_stdin(&reader);
        keeps_the_contract(|case| {
            let race: Option<Race> =
                race!({ let mut line = String::new(); } read_line(stdin(), &mut line));
            let mut left_over = String::new();
            while select! { read_line(stdin(), &mut left_over) => true, default => false }? {}
            let wait = || {
                let mut line = String::new();
                select! { read_line(stdin(), &mut line) -> count => assert_eq!(count?, 2) }
            };
            let fire = || assert_eq!(writer.try_write(b"x\n").unwrap(), 2);
            case(&Wait { race, ..Wait::new(Style::Hints, &wait, &fire) })
        });
    });
}

#[cfg(unix)] // On Windows, the first write to a full pipe cannot be taken back. `standard_streams` tests that.
#[test]
fn standard_output() {
    isolated(|| {
        let (reader, writer) = pipe().unwrap();
        set_stdout(&writer);
        let drain = || while reader.try_read(&mut [0; 4096]).is_ok() {};
        keeps_the_contract(|case| {
            while writer.try_write(&[0; 4096]).is_ok() {}
            case(&Wait::new(Style::Lasts, &|| turnwise::io::stdout().write_all(b"x"), &drain))
        });
        drain();
    });
}

#[test]
fn child_exit() {
    // On Windows a thread reports the exit, so the clock must wait for it as it does for a job.
    let hold_limit = if cfg!(windows) { 5 * SECOND } else { 200 * MILLISECOND };
    keeps_the_contract_holding(hold_limit, |case| {
        let mut child = tool("cat").stdin(Stdio::piped()).spawn()?;
        let (input, id) = (RefCell::new(child.stdin.take()), child.id());
        let child = RefCell::new(child);
        let fire = || {
            if input.take().map(drop).is_some() {
                block_until_exit(id);
            }
        };
        let wait = || child.borrow_mut().wait().map(|status| assert!(status.success()));
        let race: Option<Race> = race!({ let mut child = child.borrow_mut(); } exited(child));
        case(&Wait { race, other: Some(&yield_now), ..Wait::new(Style::Lasts, &wait, &fire) })
    });
}
