//! A user's program, built with `panic = "abort"`. Every way of cancelling still runs destructors.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::time::Duration;

use turnwise::{Builder, Coroutine, RunError, channel, scope, sleep, task, timeout};

const _: () = assert!(cfg!(panic = "abort"));

thread_local!(static DROPPED: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) });

struct Witness(&'static str);

impl Drop for Witness {
    fn drop(&mut self) {
        DROPPED.with_borrow_mut(|dropped| dropped.push(self.0));
    }
}

fn linger(name: &'static str) -> io::Result<()> {
    let _witness = Witness(name);
    sleep(Duration::MAX)
}

fn main() -> io::Result<()> {
    turnwise::run(|| {
        task::Builder::new().daemon(true).spawn(|| linger("daemon"))?;
        let late = timeout(Duration::from_millis(1), || linger("timeout"));
        assert_eq!(late.unwrap_err().kind(), ErrorKind::TimedOut);
        scope(|scope| {
            scope.spawn(|| linger("child"));
            scope.cancel();
        });
        let mut coroutine = Coroutine::new(|yielder, ()| {
            let _witness = Witness("coroutine");
            yielder.suspend(())
        });
        coroutine.next().expect("it yields once")
    })?;

    let stuck = Builder::new().run(|| {
        let _witness = Witness("deadlock");
        let (_sender, receiver) = channel::unbounded::<()>();
        receiver.recv()
    });
    assert!(matches!(stuck, Err(RunError::Deadlock(_))));
    assert_eq!(DROPPED.take(), ["timeout", "child", "coroutine", "daemon", "deadlock"]);
    println!("cancelled and shut down cleanly");
    Ok(())
}
