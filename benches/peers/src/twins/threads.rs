//! Work that takes another thread or another process, and whole runs.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::contestants::tokio::{block_on, runtime};
use crate::workload::{on_other_core, self_wake};

pub mod unblock {
    use super::*;

    pub fn ours() -> io::Result<()> {
        time_steps!(assert_eq!(turnwise::unblock(|| 1)?, 1))
    }

    pub async fn theirs() -> io::Result<()> {
        time_steps!(assert_eq!(tokio::task::spawn_blocking(|| 1).await?, 1))
    }
}

/// On each of two cores, 8 tasks count under one mutex, and yield after each count. A step is 100 counts for each task.
pub mod mutex {
    use super::*;

    const TASKS: usize = 8;
    const COUNTS: usize = 100;

    pub fn ours() -> io::Result<()> {
        use turnwise::channel::shared::bounded;
        use turnwise::sync::shared::Mutex;

        fn count(mutex: &Mutex<usize>) {
            let work = || {
                (0..COUNTS).try_for_each(|_| {
                    mutex.lock().map(|mut it| *it += 1).and(turnwise::yield_now())
                })
            };
            turnwise::scope(|scope| (0..TASKS).for_each(|_| drop(scope.spawn(work))));
        }
        let (mutex, (start, started), (end, ended)) =
            (Arc::new(Mutex::new(0)), bounded(1), bounded(1));
        let theirs = mutex.clone();
        on_other_core(move || {
            turnwise::run(|| {
                started.iter().flatten().try_for_each(|()| {
                    count(&theirs);
                    end.send(())
                })
            })
        });
        time_steps! {
            start.send(())?;
            count(&mutex);
            ended.recv()?;
            assert_eq!(std::mem::take(&mut *mutex.lock()?), 2 * TASKS * COUNTS);
        }
    }

    pub async fn theirs() -> io::Result<()> {
        use tokio::sync::Mutex;
        use tokio::sync::mpsc::channel;

        async fn count(mutex: &Arc<Mutex<usize>>) {
            let work = |mutex: Arc<Mutex<usize>>| async move {
                for _ in 0..COUNTS {
                    *mutex.lock().await += 1;
                    self_wake().await;
                }
            };
            tokio::task::JoinSet::from_iter((0..TASKS).map(|_| work(mutex.clone())))
                .join_all()
                .await;
        }
        let (mutex, (start, mut started), (end, mut ended)) =
            (Arc::new(Mutex::new(0)), channel(1), channel(1));
        let theirs = mutex.clone();
        on_other_core(move || {
            block_on(async move {
                while let Some(()) = started.recv().await {
                    count(&theirs).await;
                    end.send(()).await.unwrap();
                }
            })
        });
        time_steps! {
            start.send(()).await.unwrap();
            count(&mutex).await;
            ended.recv().await.unwrap();
            assert_eq!(std::mem::take(&mut *mutex.lock().await), 2 * TASKS * COUNTS);
        }
    }
}

/// The child's own time is not counted.
pub mod output {
    use super::*;

    pub fn ours() -> io::Result<()> {
        time_steps!(assert_eq!(
            turnwise::process::Command::new("/bin/echo").output()?.stdout,
            b"\n"
        ))
    }

    pub async fn theirs() -> io::Result<()> {
        time_steps!(assert_eq!(
            tokio::process::Command::new("/bin/echo").output().await?.stdout,
            b"\n"
        ))
    }
}

pub mod lookup {
    use super::*;

    pub fn ours() -> io::Result<()> {
        time_steps!(assert!(turnwise::net::lookup_host("localhost:80")?.count() > 0))
    }

    pub async fn theirs() -> io::Result<()> {
        time_steps!(assert!(tokio::net::lookup_host("localhost:80").await?.count() > 0))
    }
}

/// A step is a new run, in which so many tasks each sleep once.
pub fn time_runs(contestant: &str, sleepers: u32) -> ! {
    const NAP: Duration = Duration::from_millis(1);
    let ours = || {
        let tasks = Vec::from_iter((0..sleepers).map(|_| turnwise::spawn(|| turnwise::sleep(NAP))));
        tasks.into_iter().try_for_each(|task| task.join()?).unwrap()
    };
    let theirs = async || {
        for task in Vec::from_iter((0..sleepers).map(|_| tokio::spawn(tokio::time::sleep(NAP)))) {
            task.await.unwrap();
        }
    };
    time_steps!(if contestant == "tokio" {
        runtime().block_on(theirs())
    } else {
        turnwise::run(ours)
    })
}
