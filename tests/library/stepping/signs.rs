//! The waker and the descriptor: they tell of all work, and of nothing else.

use std::io::{self, Read, Write};
use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;

use turnwise::channel::{self, shared};
use turnwise::runtime::Handle;
use turnwise::{Builder, Dispatcher, JoinHandle, Next, future, sleep, yield_now};

use crate::hosts::{PATIENCE, Sign, waker_that_sends};
use crate::support::*;

struct Listener {
    dispatcher: Dispatcher,
    sign: Sign,
}

impl Listener {
    /// Steps until there is no sign for a while. A sign that never stops is a failure.
    #[track_caller]
    fn step_until_quiet(&mut self) {
        let is_quiet = |_| {
            (self.dispatcher.step(), !self.sign.comes_within(&self.dispatcher, 20 * MILLISECOND)).1
        };
        assert!((0..5).any(is_quiet));
    }

    /// Steps at each sign and at no other time.
    #[track_caller]
    fn until(&mut self, is_done: impl Fn() -> bool) {
        while !is_done() {
            assert!(self.sign.comes_within(&self.dispatcher, PATIENCE));
            self.dispatcher.step();
        }
    }

    /// Checks that `cause`, which comes when all is quiet, gets `task` to its end.
    #[track_caller]
    fn hears<T>(
        &mut self,
        task: JoinHandle<T>,
        cause: impl FnOnce(&mut Dispatcher, &JoinHandle<T>),
    ) -> T {
        self.step_until_quiet();
        assert!(!task.is_finished());
        cause(&mut self.dispatcher, &task);
        self.until(|| task.is_finished());
        self.step_until_quiet();
        task.join().unwrap()
    }
}

fn with_each_sign(builder: Builder, test: impl Fn(&mut Listener) -> io::Result<()>) {
    #[cfg(feature = "io-uring")]
    let builders = [builder.clone().prefer_io_uring(), builder];
    #[cfg(not(feature = "io-uring"))]
    let builders = [builder];
    for builder in builders {
        for host in [Host::Waker, Host::Descriptor] {
            eprintln!("{host:?}, {builder:?}");
            let mut dispatcher = builder.clone().build().unwrap();
            let sign = Sign::new(host, &mut dispatcher).unwrap();
            test(&mut Listener { dispatcher, sign }).unwrap();
        }
    }
}

#[test]
fn they_tell_of_sockets_pipes_and_other_threads() {
    with_each_sign(Builder::new(), |it| {
        let (mut near, mut far) = tcp_pair()?;
        it.hears(turnwise::spawn(move || near.read_exact(&mut [0])), |_, _| {
            far.write_all(b"x").unwrap()
        })?;
        let (mut reader, mut writer) = turnwise::io::pipe()?;
        it.hears(turnwise::spawn(move || reader.read_exact(&mut [0])), |_, _| {
            writer.write_all(b"x").unwrap()
        })?;
        let (sender, receiver) = shared::bounded(1);
        let send = move || sender.send(()).unwrap();
        Ok(it.hears(turnwise::spawn(move || receiver.recv()), |_, _| {
            thread::spawn(send).join().unwrap()
        })?)
    });
}

#[cfg(all(unix, not(polling_test_poll_backend)))]
#[test]
fn the_descriptor_is_readable_as_soon_as_a_socket_is_also_on_the_ring() -> io::Result<()> {
    for builder in super::builders() {
        let (mut dispatcher, (mut near, mut far)) = (builder.build()?, local_pair()?);
        let sign = Sign::new(Host::Descriptor, &mut dispatcher)?;
        dispatcher.spawn(move || while near.read(&mut [0; 8]).is_ok() {})?;
        for _ in 0..40 {
            dispatcher.step();
            far.write_all(b"x")?;
            assert!(sign.comes_within(&dispatcher, std::time::Duration::ZERO));
        }
    }
    Ok(())
}

#[test]
fn they_tell_of_what_the_host_does_between_steps() {
    with_each_sign(Builder::new(), |it| {
        let (sender, receiver) = channel::bounded(0);
        it.hears(turnwise::spawn(move || receiver.recv()), |_, _| sender.try_send(()).unwrap())?;
        let (mut near, _far) = tcp_pair()?;
        assert_cancelled(
            it.hears(turnwise::spawn(move || near.read(&mut [0])), |_, task| task.cancel()),
        );
        for is_background in [false, true] {
            let task = turnwise::task::Builder::new().background(is_background).spawn(yield_now)?;
            it.until(|| task.is_finished());
            it.step_until_quiet();
        }
        Ok(())
    });
}

#[test]
fn they_tell_of_each_timer_also_one_that_is_sooner_than_the_one_awaited() {
    with_each_sign(Builder::new(), |it| {
        turnwise::spawn(|| sleep(1000 * HOUR));
        it.step_until_quiet();
        let task = turnwise::spawn(|| (0..20).try_for_each(|n| sleep(n * MILLISECOND / 10)));
        it.until(|| task.is_finished());
        it.step_until_quiet();

        let ((waker, wakes), mut nap) = (waker_that_sends(), pin!(future::sleep(HOUR)));
        assert!(nap.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        it.step_until_quiet();
        nap.reset(turnwise::time::now() + MILLISECOND);
        it.until(|| wakes.try_recv().is_ok());
        Ok(())
    });
}

#[test]
fn on_virtual_time_they_tell_of_an_advance_that_reaches_a_timer() {
    with_each_sign(Builder::new().virtual_time(), |it| {
        let task = turnwise::spawn(|| sleep(2 * MILLISECOND));
        it.step_until_quiet();
        it.dispatcher.advance(MILLISECOND);
        assert!(!it.sign.comes_within(&it.dispatcher, 20 * MILLISECOND));
        it.hears(task, |dispatcher, _| dispatcher.advance(MILLISECOND))
    });
}

#[test]
fn they_tell_of_tasks_that_other_threads_send() {
    with_each_sign(Builder::new(), |it| {
        it.step_until_quiet();
        let handle = Handle::current();
        for number in 0..3 {
            let handle = handle.clone();
            let task = thread::spawn(move || handle.spawn(move || number)).join().unwrap()?;
            it.until(|| task.is_finished());
            assert_eq!(task.join()?, number);
            it.step_until_quiet();
        }
        Ok(())
    });
}

#[test]
fn data_that_no_task_wants_does_not_keep_them_going() {
    with_each_sign(Builder::new(), |it| {
        let (near, mut far) = tcp_pair()?;
        let read = move || (&near).read(&mut [0]).map(|_| near);
        let _near =
            it.hears(turnwise::spawn(read), |_, _| far.write_all(b"more than it reads").unwrap())?;
        far.write_all(b"and more")?;
        it.step_until_quiet();
        Ok(())
    });
}

#[test]
fn a_new_waker_takes_over_even_work_that_the_old_one_was_told_of() -> io::Result<()> {
    let (mut dispatcher, [(old, old_wakes), (new, new_wakes)]) =
        (Builder::new().build()?, [(); 2].map(|()| waker_that_sends()));
    let (mut near, mut far) = tcp_pair()?;
    dispatcher.spawn(move || near.read(&mut [0]))?;
    assert_eq!(dispatcher.step(), Next::Waiting(None));
    dispatcher.set_waker(old)?;
    far.write_all(b"x")?;
    old_wakes.recv_timeout(PATIENCE).unwrap();
    dispatcher.set_waker(new)?;
    new_wakes.recv_timeout(PATIENCE).unwrap();
    assert_eq!(dispatcher.step(), Next::Done);
    drop(dispatcher);
    // Both have been dropped, and neither was woken again.
    assert!(old_wakes.recv().is_err() && new_wakes.recv().is_err());
    Ok(())
}

#[test]
fn a_waker_that_panics_harms_nothing() -> io::Result<()> {
    struct Panics(std::sync::mpsc::Sender<()>);
    impl std::task::Wake for Panics {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.send(()).unwrap();
            panic!("in a waker");
        }
    }
    let (mut dispatcher, (sender, wakes)) = (Builder::new().build()?, std::sync::mpsc::channel());
    dispatcher.set_waker(Waker::from(std::sync::Arc::new(Panics(sender))))?;
    let task = dispatcher.spawn(|| yield_now().and_then(|()| sleep(MILLISECOND)))?;
    while (wakes.recv_timeout(PATIENCE).unwrap(), dispatcher.step()).1 != Next::Done {}
    task.join()?
}

#[cfg(all(target_os = "linux", not(polling_test_poll_backend)))]
#[test]
fn memory_comes_back_while_the_host_only_listens() {
    let mut dispatcher = Builder::new().build().unwrap();
    let mut listener =
        Listener { sign: Sign::new(Host::Descriptor, &mut dispatcher).unwrap(), dispatcher };
    (0..1000).for_each(|_| drop(turnwise::spawn(yield_now)));
    listener.dispatcher.step_for(HOUR);
    let idle_stacks = || turnwise::inspect::stats().idle_stacks;
    assert_eq!(idle_stacks(), 1000);
    listener.until(|| idle_stacks() < 100);
}

/// Each case lies between two marks, which are looks for files that are not there.
#[test]
#[ignore = "`.ci/stepped` counts its system calls"]
fn a_thousand_steps_with_nothing_to_do() {
    let idle_steps = |dispatcher: &mut Dispatcher| {
        let (listener, (near, _far)) =
            (turnwise::net::TcpListener::bind("127.0.0.1:0")?, tcp_pair()?);
        dispatcher.spawn(move || listener.accept().map(drop))?;
        dispatcher.spawn(move || turnwise::timeout(5 * SECOND, || (&near).read(&mut [0])))?;
        dispatcher.step();
        // The other threads go to sleep meanwhile.
        thread::sleep(400 * MILLISECOND);
        std::fs::exists("/mark/begin")?;
        (0..1000).for_each(|_| assert!(matches!(dispatcher.step(), Next::Waiting(Some(_)))));
        std::fs::exists("/mark/end").map(drop)
    };
    idle_steps(&mut Builder::new().build().unwrap()).unwrap();
    with_each_sign(Builder::new(), |it| idle_steps(&mut it.dispatcher));
}
