//! Tasks of one thread that work together.

use std::io;
use std::sync::Arc;

use turnwise::{spawn, yield_now};

use crate::workload::{PATIENCE, Slice, count_step, self_wake};

/// How many tasks share a lock or a channel, or belong to a scope.
const TASKS: usize = 8;

/// A step maps so many items, 16 at once. Each yields once, or never waits.
pub mod map {
    use futures_util::{StreamExt, TryStreamExt, stream};

    use super::*;

    const ITEMS: usize = 100;

    pub fn ours(yields: bool) -> io::Result<()> {
        let work = |item| if yields { yield_now().map(|()| item) } else { Ok(item) };
        time_steps!(assert_eq!(turnwise::try_map(0..ITEMS, 16, work)?.len(), ITEMS))
    }

    pub async fn theirs(yields: bool) -> io::Result<()> {
        let work = |item| async move {
            if yields {
                self_wake().await;
            }
            io::Result::Ok(item)
        };
        time_steps! {
            let results: Vec<_> = stream::iter(0..ITEMS).map(work).buffered(16).try_collect().await?;
            assert_eq!(results.len(), ITEMS);
        }
    }
}

pub mod scope {
    use super::*;

    pub fn ours() -> io::Result<()> {
        time_steps!(turnwise::scope(|scope| (0..TASKS).for_each(|_| drop(scope.spawn(yield_now)))))
    }

    pub async fn theirs() -> io::Result<()> {
        time_steps! {
            tokio::task::JoinSet::from_iter((0..TASKS).map(|_| self_wake())).join_all().await;
        }
    }
}

/// A task goes to sleep, and is cancelled and joined.
pub mod cancel {
    use super::*;

    pub fn ours() -> io::Result<()> {
        time_steps! {
            let task = spawn(|| turnwise::sleep(PATIENCE));
            yield_now()?;
            task.cancel();
            assert!(task.join()?.is_err());
        }
    }

    pub async fn theirs() -> io::Result<()> {
        time_steps! {
            let task = tokio::spawn(tokio::time::sleep(PATIENCE));
            self_wake().await;
            task.abort();
            assert!(task.await.is_err());
        }
    }
}

/// A round trip in which the answer races another channel and a timer.
pub mod select {
    use super::*;

    pub fn ours() -> io::Result<()> {
        let channel = || turnwise::channel::bounded::<()>(1);
        let ((ping, pinged), (pong, ponged), (_other, quiet)) = (channel(), channel(), channel());
        spawn(move || while pinged.recv().is_ok() && pong.send(()).is_ok() {});
        time_steps! {
            ping.send(())?;
            turnwise::select! {
                recv(ponged) -> answer => answer?,
                recv(quiet) -> _ => unreachable!(),
                sleep(PATIENCE) => unreachable!(),
            }?;
        }
    }

    pub async fn theirs() -> io::Result<()> {
        let channel = || tokio::sync::mpsc::channel::<()>(1);
        let ((ping, mut pinged), (pong, mut ponged)) = (channel(), channel());
        let (_other, mut quiet) = channel();
        tokio::spawn(async move {
            while pinged.recv().await.is_some() && pong.send(()).await.is_ok() {}
        });
        time_steps! {
            ping.send(()).await.unwrap();
            tokio::select! {
                answer = ponged.recv() => answer.unwrap(),
                _ = quiet.recv() => unreachable!(),
                () = tokio::time::sleep(PATIENCE) => unreachable!(),
            }
        }
    }
}

/// Each task takes something, yields and gives it back, again and again. A step is one such turn.
macro_rules! contended {
    ($name:ident, |$it:ident| $ours:expr => $take:expr, $theirs:expr => $await:expr) => {
        pub mod $name {
            use super::*;

            pub fn ours() -> io::Result<()> {
                let shared = std::rc::Rc::new($ours);
                for $it in [(); TASKS].map(|()| shared.clone()) {
                    spawn(move || -> io::Result<()> {
                        loop {
                            $take?;
                            count_step();
                        }
                    });
                }
                loop {
                    let (slice, $it) = (Slice::next(), &shared);
                    while slice.lasts() {
                        $take?;
                        count_step();
                    }
                    slice.report_cpu();
                }
            }

            pub async fn theirs() -> io::Result<()> {
                let shared = Arc::new($theirs);
                for $it in [(); TASKS].map(|()| shared.clone()) {
                    tokio::spawn(async move {
                        loop {
                            let _held = $await.await;
                            self_wake().await;
                            count_step();
                        }
                    });
                }
                loop {
                    let (slice, $it) = (Slice::next(), &shared);
                    while slice.lasts() {
                        let _held = $await.await;
                        self_wake().await;
                        count_step();
                    }
                    slice.report_cpu();
                }
            }
        }
    };
}

fn hold<T>(taken: io::Result<T>) -> io::Result<()> {
    taken.and_then(|_held| yield_now())
}

contended!(mutex, |it| turnwise::sync::Mutex::new(()) => hold(it.lock()), tokio::sync::Mutex::new(()) => it.lock());
contended!(rwlock, |it| turnwise::sync::RwLock::new(()) => hold(it.write()), tokio::sync::RwLock::new(()) => it.write());
contended!(semaphore, |it| turnwise::sync::Semaphore::new(3) => hold(it.acquire()), tokio::sync::Semaphore::new(3) => it.acquire());

/// A step sends a value to every task, and lets them take it.
pub mod broadcast {
    use super::*;

    pub fn ours() -> io::Result<()> {
        let sender = turnwise::channel::broadcast::channel(16).0;
        for receiver in [(); TASKS].map(|()| sender.subscribe()) {
            spawn(move || while receiver.recv().unwrap() {});
        }
        time_steps! {
            assert_eq!(sender.send(true), TASKS);
            yield_now()?;
        }
    }

    pub async fn theirs() -> io::Result<()> {
        let sender = tokio::sync::broadcast::channel(16).0;
        for mut receiver in [(); TASKS].map(|()| sender.subscribe()) {
            tokio::spawn(async move { while receiver.recv().await.unwrap() {} });
        }
        time_steps! {
            assert_eq!(sender.send(true).unwrap(), TASKS);
            self_wake().await;
        }
    }
}

/// One task sends to another through a channel of 64.
pub mod stream {
    use super::*;

    pub fn ours() -> io::Result<()> {
        let (sender, receiver) = turnwise::channel::bounded(64);
        spawn(move || while sender.send(1).is_ok() {});
        time_steps!(assert_eq!(receiver.recv()?, 1))
    }

    pub fn ours_shared() -> io::Result<()> {
        let (sender, receiver) = turnwise::channel::shared::bounded(64);
        spawn(move || while sender.send(1).is_ok() {});
        time_steps!(assert_eq!(receiver.recv()?, 1))
    }

    pub async fn theirs() -> io::Result<()> {
        let (sender, mut receiver) = tokio::sync::mpsc::channel(64);
        tokio::spawn(async move { while sender.send(1).await.is_ok() {} });
        time_steps!(assert_eq!(receiver.recv().await, Some(1)))
    }
}
