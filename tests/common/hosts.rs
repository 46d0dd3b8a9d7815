//! Loops that step a `Dispatcher`. Each waits for one sign of work and for nothing else, so a sign that is lost is a hang.

use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::time::Duration;
use std::{io, mem, panic};

use turnwise::{Builder, Dispatcher, JoinError, Next};

/// It only turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Waker,
    /// Where there is none, this is the same as `Waker`.
    Descriptor,
    /// It awaits `finish`. Only this one moves a virtual clock.
    Executor,
}

impl Host {
    pub const ALL: [Host; 3] = [Host::Waker, Host::Descriptor, Host::Executor];

    /// Steps until only daemons remain, and drops the dispatcher.
    pub fn finish(self, mut dispatcher: Dispatcher) -> io::Result<()> {
        if self == Host::Executor {
            futures_lite::future::block_on(dispatcher.finish());
            return Ok(());
        }
        let sign = Sign::new(self, &mut dispatcher)?;
        loop {
            assert!(sign.comes_within(&dispatcher, PATIENCE), "{}", turnwise::inspect::dump());
            if dispatcher.step() == Next::Done {
                return Ok(());
            }
        }
    }

    /// As `Builder::run`.
    pub fn run<T>(self, builder: Builder, main: impl FnOnce() -> T) -> io::Result<T> {
        let mut outcome = None;
        let body: Box<dyn FnOnce()> = Box::new(|| outcome = Some(main()));
        // SAFETY: the dispatcher is dropped in this function, even by a panic, and that runs the task to its end.
        let body =
            unsafe { mem::transmute::<Box<dyn FnOnce()>, Box<dyn FnOnce() + 'static>>(body) };
        let dispatcher = builder.build()?;
        let task = turnwise::task::Builder::new().name("main").spawn(body)?;
        self.finish(dispatcher)?;
        if let Err(JoinError::Panicked(panic)) = task.join() {
            panic::resume_unwind(panic.into_payload());
        }
        Ok(outcome.expect("the task has returned"))
    }
}

/// How a host that does its own stepping hears of work.
pub enum Sign {
    Waker(mpsc::Receiver<()>),
    #[cfg(all(unix, not(polling_test_poll_backend)))]
    Descriptor,
}

impl Sign {
    pub fn new(host: Host, dispatcher: &mut Dispatcher) -> io::Result<Sign> {
        match host {
            #[cfg(all(unix, not(polling_test_poll_backend)))]
            Host::Descriptor => Ok(Sign::Descriptor),
            _ => {
                let (waker, wakes) = waker_that_sends();
                dispatcher.set_waker(waker).map(|()| Sign::Waker(wakes))
            }
        }
    }

    pub fn comes_within(&self, _dispatcher: &Dispatcher, limit: Duration) -> bool {
        match self {
            Sign::Waker(wakes) => wakes.recv_timeout(limit).is_ok(),
            #[cfg(all(unix, not(polling_test_poll_backend)))]
            Sign::Descriptor => {
                use rustix::event::{PollFd, PollFlags, poll};
                let mut watched = [PollFd::new(_dispatcher, PollFlags::IN)];
                let limit = limit.try_into().unwrap();
                rustix::io::retry_on_intr(|| poll(&mut watched, Some(&limit))).unwrap() == 1
            }
        }
    }
}

pub fn waker_that_sends() -> (Waker, mpsc::Receiver<()>) {
    struct Sends(mpsc::Sender<()>);
    impl Wake for Sends {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    let (sender, wakes) = mpsc::channel();
    (Arc::new(Sends(sender)).into(), wakes)
}
