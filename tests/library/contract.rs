//! What every kind of wait promises, tried on each kind.

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;

use turnwise::channel::{self, Receiver, shared};
use turnwise::net::{UdpSocket, UnixListener, UnixStream};
use turnwise::process::{Command, Stdio};
use turnwise::sync::{Condvar, Mutex, RwLock, Semaphore};
use turnwise::{Builder, block_on, scope, select, sleep, spawn, time, timeout};

use crate::support::*;

type Race<'a> = &'a dyn Fn(&Receiver<()>) -> io::Result<bool>;

/// One wait that is not ready at first.
struct Wait<'a> {
    wait: &'a dyn Fn() -> io::Result<()>,
    /// Makes it ready for one call, without switching tasks. It is called once.
    fire: &'a dyn Fn(),
    style: Style,
    /// A select against a rival, which says whether this wait won.
    race: Option<Race<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// `fire` claims the waiter at once.
    Claims,
    /// The dispatcher has to notice `fire`.
    Hints,
    /// It stays ready, however many wait.
    Lasts,
}

impl Wait<'_> {
    /// Checks that what was fired is still there, once.
    fn assert_pending(&self) -> io::Result<()> {
        timeout(HOUR, self.wait)?;
        self.assert_spent()
    }

    fn assert_spent(&self) -> io::Result<()> {
        if self.style != Style::Lasts {
            assert_kind(timeout(HOUR, self.wait), ErrorKind::TimedOut);
        }
        Ok(())
    }

    fn parked(&self, then: impl FnOnce(&dyn Fn())) -> io::Result<()> {
        scope(|scope| {
            let waiter = scope.spawn(self.wait);
            settle();
            assert!(!waiter.is_finished());
            then(&|| waiter.cancel());
            waiter.join().unwrap()
        })
    }
}

type Case = fn(&Wait) -> io::Result<()>;

const CASES: [(&str, Case); 8] = [
    ("woken", |it| it.parked(|_| (it.fire)()).and_then(|()| it.assert_spent())),
    ("cancelled before", |it| {
        scope(|scope| {
            let waiter = scope.spawn(it.wait);
            waiter.cancel();
            if it.style != Style::Lasts {
                (it.fire)();
            }
            assert_cancelled(waiter.join().unwrap());
        });
        if it.style == Style::Lasts {
            (it.fire)();
        }
        it.assert_pending()
    }),
    ("cancelled while parked", |it| {
        assert_cancelled(it.parked(|cancel| cancel()));
        (it.fire)();
        it.assert_pending()
    }),
    ("cancelled, then fired in the same round", |it| {
        assert_cancelled(it.parked(|cancel| (cancel(), (it.fire)()).0));
        it.assert_pending()
    }),
    ("fired, then cancelled in the same round", |it| {
        match it.parked(|cancel| ((it.fire)(), cancel()).0) {
            Ok(()) => it.assert_spent(),
            Err(error) if it.style == Style::Claims => Err(error),
            Err(_) => it.assert_pending(),
        }
    }),
    ("timed out, and a later wait is not disturbed", |it| {
        assert_kind(timeout(SECOND, it.wait), ErrorKind::TimedOut);
        let start = time::now();
        scope(|scope| {
            scope.spawn(it.fire);
            sleep(HOUR)
        })?;
        assert_eq!(time::now() - start, HOUR);
        it.assert_pending()
    }),
    ("the loser of a select", |it| {
        let (Some(race), (sender, rival)) = (it.race, channel::unbounded()) else { return Ok(()) };
        scope(|scope| {
            scope.spawn(|| (sender.try_send(()).unwrap(), (it.fire)()));
            race(&rival).map(|won| assert!(!won))
        })?;
        it.assert_pending()
    }),
    ("the winner of a select", |it| {
        let (Some(race), (_sender, rival)) = (it.race, channel::unbounded()) else { return Ok(()) };
        scope(|scope| {
            scope.spawn(it.fire);
            race(&rival).map(|won| assert!(won))
        })?;
        it.assert_spent()
    }),
];

/// Calls `set_up` afresh for each case. It hands its wait to the case.
fn keeps_the_contract(set_up: impl Fn(Case) -> io::Result<()>) {
    for (name, case) in CASES {
        println!("case: {name}");
        check(Builder::new().virtual_time().hold_limit(200 * MILLISECOND), || set_up(case));
    }
}

macro_rules! channel_tests {
    ($receive:ident, $send:ident, $make:path) => {
        #[test]
        fn $receive() {
            for capacity in [1, 4] {
                keeps_the_contract(|case| {
                    let (sender, receiver) = $make(capacity);
                    case(&Wait {
                        wait: &|| Ok(receiver.recv()?),
                        fire: &|| sender.try_send(()).unwrap(),
                        style: Style::Claims,
                        race: Some(
                            &|rival| select! { recv(receiver) => true, recv(rival) => false },
                        ),
                    })
                });
            }
        }

        #[test]
        fn $send() {
            keeps_the_contract(|case| {
                let (sender, receiver) = $make(1);
                sender.send(())?;
                case(&Wait {
                    wait: &|| Ok(sender.send(())?),
                    fire: &|| receiver.try_recv().unwrap(),
                    style: Style::Claims,
                    race: Some(&|rival| select! { send(sender, ()) => true, recv(rival) => false }),
                })
            });
        }
    };
}

channel_tests!(local_receive, local_send, channel::bounded);
channel_tests!(shared_receive, shared_send, shared::bounded);

/// A wait on a lock that `guard` holds. Whoever gets the lock keeps it.
fn lock_case<G, H>(case: Case, guard: G, acquire: impl Fn() -> io::Result<H>) -> io::Result<()> {
    let (guard, won) = (RefCell::new(Some(guard)), RefCell::new(Vec::new()));
    let wait = &|| acquire().map(|guard| won.borrow_mut().push(guard));
    case(&Wait { wait, fire: &|| drop(guard.take()), style: Style::Claims, race: None })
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
        case(&Wait {
            wait: &|| changed.wait_while(ready.lock()?, |ready| !mem::take(ready)).map(drop),
            fire: &|| (*ready.try_lock().unwrap() = true, changed.notify_one()).1,
            style: Style::Hints,
            race: None,
        })
    });
}

#[test]
fn join() {
    keeps_the_contract(|case| {
        let (sender, receiver) = channel::unbounded();
        let task = spawn(move || receiver.recv());
        case(&Wait {
            wait: &|| task.wait(),
            fire: &|| sender.try_send(()).unwrap(),
            style: Style::Lasts,
            race: Some(&|rival| select! { finished(task) => true, recv(rival) => false }),
        })
    });
}

#[test]
fn future() {
    keeps_the_contract(|case| {
        let (sender, receiver) = futures_channel::mpsc::unbounded();
        let receiver = RefCell::new(receiver);
        case(&Wait {
            wait: &|| block_on(receiver.borrow_mut().recv()).map(Result::unwrap),
            fire: &|| sender.unbounded_send(()).unwrap(),
            style: Style::Hints,
            race: None,
        })
    });
}

#[test]
fn socket_read() {
    keeps_the_contract(|case| {
        let (near, far) = tcp_pair()?;
        case(&Wait {
            wait: &|| (&near).read(&mut [0; 8]).map(|count| assert_eq!(count, 1)),
            fire: &|| assert_eq!(far.try_write(b"x").unwrap(), 1),
            style: Style::Hints,
            race: Some(&|rival| {
                select! { readable(near) => near.try_read(&mut [0]).is_ok(), recv(rival) => false }
            }),
        })
    });
}

#[test]
fn socket_write() {
    keeps_the_contract(|case| {
        let (near, far) = UnixStream::pair()?;
        while near.try_write(&[0; 4096]).is_ok() {}
        case(&Wait {
            wait: &|| (&near).write(b"x").map(drop),
            fire: &|| while far.try_read(&mut [0; 4096]).is_ok() {},
            style: Style::Lasts,
            race: Some(&|rival| select! { writable(near) => true, recv(rival) => false }),
        })
    });
}

#[test]
fn accept() {
    keeps_the_contract(|case| {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        case(&Wait {
            wait: &|| listener.accept().map(drop),
            fire: &|| drop(std::os::unix::net::UnixStream::connect(&path).unwrap()),
            style: Style::Hints,
            race: Some(&|rival| {
                select! { readable(listener) => listener.accept().is_ok(), recv(rival) => false }
            }),
        })
    });
}

#[test]
fn datagram() {
    keeps_the_contract(|case| {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.connect(socket.local_addr()?)?;
        case(&Wait {
            wait: &|| socket.recv(&mut [0]).map(drop),
            fire: &|| assert_eq!(socket.try_send(b"x").unwrap(), 1),
            style: Style::Hints,
            race: None,
        })
    });
}

#[test]
fn child_exit() {
    keeps_the_contract(|case| {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn()?;
        let (input, id) = (RefCell::new(child.stdin.take()), child.id());
        let child = RefCell::new(child);
        let fire = &|| {
            use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
            input.take().unwrap().flush().unwrap();
            let id = WaitId::Pid(Pid::from_raw(id as i32).unwrap());
            waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        };
        let wait = &|| child.borrow_mut().wait().map(|status| assert!(status.success()));
        case(&Wait { wait, fire, style: Style::Lasts, race: None })
    });
}
