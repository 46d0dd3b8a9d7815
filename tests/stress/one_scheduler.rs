//! The tasks of one scheduler, with every kind of wait.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{panic, thread};

use fastrand::Rng;
use futures_channel::oneshot;
use turnwise::channel::{self, shared};
use turnwise::coroutine::{Coroutine, Yielder};
use turnwise::future::{self, Io};
use turnwise::net::{TcpListener, TcpStream};
use turnwise::sync::{Mutex, Semaphore};
use turnwise::{
    Builder, Idle, block_on, inspect, scope, select, shield, sleep, spawn, task, timeout, unblock,
    yield_now,
};

use crate::hosts::Host;
use crate::local::local_pair;
use crate::{ALIVE, Parcel, Planned};

struct World {
    random: RefCell<Rng>,
    /// For each parcel, how often it was sent and how often received.
    ledger: RefCell<Vec<[u8; 2]>>,
    local: [(channel::Sender<Parcel>, channel::Receiver<Parcel>); 3],
    /// A plain thread passes each parcel from the one to the other.
    relay: (shared::Sender<Parcel>, shared::Receiver<Parcel>),
    wire: (TcpStream, TcpStream),
    /// Bytes written and read. The byte at position `n` is `n % 251`.
    traffic: [Cell<usize>; 2],
    /// One reader and one writer at a time, so that positions are known.
    turns: [Mutex<()>; 2],
    permits: Semaphore,
    holders: Cell<usize>,
    /// Those of futures that may have ended.
    wakers: [Cell<Waker>; 4],
    steps: Cell<u64>,
}

impl World {
    fn below(&self, end: usize) -> usize {
        self.random.borrow_mut().usize(..end)
    }

    fn moment(&self) -> Duration {
        Duration::from_micros(self.below(300) as u64)
    }

    fn parcel(&self) -> (usize, Parcel) {
        let mut ledger = self.ledger.borrow_mut();
        ledger.push([0, 0]);
        (ledger.len() - 1, Parcel::new(ledger.len() - 1))
    }

    fn sent(&self, number: usize) {
        self.ledger.borrow_mut()[number][0] += 1;
    }

    fn received(&self, parcel: Parcel) {
        self.ledger.borrow_mut()[parcel.0][1] += 1;
    }

    fn step(&self, depth: usize) -> io::Result<()> {
        self.steps.update(|steps| steps + 1);
        match self.below(if depth < 3 { 12 } else { 7 }) {
            0..3 => timeout(self.moment(), || self.exchange()),
            3 => self.nap(),
            4 => self.lock(),
            5 => self.converse(),
            6 => self.converse_by_polling(),
            7 => timeout(self.moment(), || self.step(depth + 1)),
            8 => shield(|| self.step(depth + 1)),
            9 => self.generate(),
            10 => self.poll_steps(depth),
            _ => self.branch(depth),
        }
    }

    /// One call that may wait for ever.
    fn exchange(&self) -> io::Result<()> {
        let ((number, parcel), (sender, receiver)) = (self.parcel(), &self.local[self.below(3)]);
        match self.below(7) {
            0 => sender.send(parcel).map(|()| self.sent(number))?,
            1 => self.received(receiver.recv()?),
            2 => self.relay.0.send(parcel).map(|()| self.sent(number))?,
            3 => self.received(self.relay.1.recv()?),
            4 => select! {
                send(sender, parcel) -> sent => sent.map(|()| self.sent(number))?,
                recv(self.local[0].1) -> parcel => self.received(parcel?),
                recv(self.relay.1) -> parcel => self.received(parcel?),
                readable(self.wire.1) => {}
                future(self.future_nap()) => {}
                sleep(self.moment()) => {}
            }?,
            5 => {
                let (_turn, start) = (self.turns[0].lock()?, self.traffic[0].get());
                let bytes =
                    Vec::from_iter((start..=start + self.below(2000)).map(|n| (n % 251) as u8));
                self.traffic[0].set(start + (&self.wire.0).write(&bytes)?);
            }
            _ => self.turns[1].lock().and_then(|_turn| self.read_wire())?,
        }
        Ok(())
    }

    fn read_wire(&self) -> io::Result<()> {
        let (mut buffer, start) = ([0; 3000], self.traffic[1].get());
        let count = (&self.wire.1).read(&mut buffer)?;
        assert!((start..).zip(&buffer[..count]).all(|(n, &byte)| byte == (n % 251) as u8));
        self.traffic[1].set(start + count);
        Ok(())
    }

    /// A stale wake-up would cut it short.
    fn nap(&self) -> io::Result<()> {
        let (start, length) = (Instant::now(), self.moment());
        sleep(length).map(|()| assert!(start.elapsed() >= length, "a sleep ended early"))
    }

    async fn future_nap(&self) {
        let (_held, start, length) = (Parcel::new(0), Instant::now(), self.moment());
        future::sleep(length).await;
        assert!(start.elapsed() >= length, "a future's sleep ended early");
    }

    fn lock(&self) -> io::Result<()> {
        let count = 1 + self.below(3);
        let _permits = self.permits.acquire_many(count)?;
        self.holders.update(|holders| holders + count);
        assert!(self.holders.get() <= 3);
        let result = yield_now();
        self.holders.update(|holders| holders - count);
        result
    }

    /// Waits with no timeout of their own, so that a lost wake-up hangs.
    fn converse(&self) -> io::Result<()> {
        let (sender, receiver) = channel::bounded(self.below(3));
        let (mut near, mut far) = local_pair()?;
        let task = spawn(move || {
            (0..4).try_for_each(|number| sender.send(Parcel::new(number)))?;
            unblock(move || far.write_all(b"done"))?
        });
        (0..4).try_for_each(|number| receiver.recv().map(|parcel| assert_eq!(parcel.0, number)))?;
        near.read_exact(&mut [0; 4])?;
        task.join()?
    }

    /// As `converse`, through `Io`, a waker on a pool thread and an awaited handle.
    fn converse_by_polling(&self) -> io::Result<()> {
        let ((near, far), (sender, receiver)) = (local_pair()?, oneshot::channel());
        let task = future::spawn(async move {
            let (mut far, mut word) = (Io::new(far), [0]);
            far.read(&mut word).await?;
            unblock(|| drop(sender.send(Parcel::new(0))))?;
            far.write_all(&word).await
        });
        block_on(async {
            let (mut near, mut word) = (Io::new(near), [0]);
            near.write_all(b"x").await?;
            receiver.await.unwrap();
            near.read(&mut word).await.map(|_| assert_eq!(&word, b"x"))?;
            task.await??
        })?
    }

    /// A future that takes steps in the middle of its polls, while old wakers go off.
    fn poll_steps(&self, depth: usize) -> io::Result<()> {
        scope(|scope| {
            let task = scope.spawn_future(async {
                for _ in 0..3 {
                    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
                    let place = self.below(self.wakers.len());
                    self.wakers[place].replace(waker).wake();
                    self.work(1, depth + 1);
                    self.future_nap().await;
                }
            });
            let (moment, impatient) = (self.moment(), self.below(2) == 0);
            if impatient && timeout(moment, || task.wait()).is_err() {
                task.cancel();
            }
            task.join()?
        })
    }

    fn generate(&self) -> io::Result<()> {
        let pause = self.moment();
        let parcels = Coroutine::new(move |yielder: &Yielder<(), Parcel>, ()| {
            let _held = Parcel::new(0);
            (0..3).try_for_each(|n| sleep(pause).and_then(|()| yielder.suspend(Parcel::new(n))))
        });
        let mut numbered = parcels.take(self.below(5)).enumerate();
        numbered.try_for_each(|(number, parcel)| parcel.map(|parcel| assert_eq!(parcel.0, number)))
    }

    fn branch(&self, depth: usize) -> io::Result<()> {
        let child = || {
            let _held = Parcel::new(0);
            self.work(3, depth + 1);
            if self.below(8) == 0 {
                panic::resume_unwind(Box::new(Planned));
            }
        };
        let family = panic::AssertUnwindSafe(|| {
            scope(|scope| {
                let children = [(); 3].map(|()| scope.spawn(child));
                self.work(1, depth + 1);
                match self.below(4) {
                    0 => scope.cancel(),
                    1 => children[0].cancel(),
                    _ => {}
                }
            })
        });
        match panic::catch_unwind(family) {
            Err(payload) if !payload.is::<Planned>() => panic::resume_unwind(payload),
            _ => Ok(()),
        }
    }

    fn work(&self, steps: usize, depth: usize) {
        for error in (0..steps).filter_map(|_| self.step(depth).err()) {
            assert!(
                turnwise::is_cancelled(&error) || error.kind() == io::ErrorKind::TimedOut,
                "{error}"
            );
        }
    }
}

/// Returns the steps, tasks, messages and bytes of one run. With a `host`, that steps it.
pub fn round(seed: u64, host: Option<Host>) -> io::Result<[u64; 4]> {
    let ((out, outbound), (inbound, back)) =
        (shared::bounded(seed as usize % 3), shared::unbounded());
    let relay = thread::spawn(move || {
        outbound.iter().try_for_each(|parcel| inbound.send(parcel.unwrap())).is_ok()
    });
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let world = World {
        random: Rng::with_seed(seed).into(),
        ledger: RefCell::default(),
        local: [channel::bounded(0), channel::bounded(2), channel::unbounded()],
        relay: (out, back),
        wire: (TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0),
        traffic: Default::default(),
        turns: Default::default(),
        permits: Semaphore::new(3),
        holders: Cell::new(0),
        wakers: std::array::from_fn(|_| Waker::noop().clone().into()),
        steps: Cell::new(0),
    };
    let builder = Builder::new().idle([Idle::Poll, Idle::Spin][seed as usize % 2]);
    let builder = if seed % 4 < 2 { builder } else { builder.seed(seed) };
    let main = || {
        scope(|scope| {
            for worker in 0..20 {
                let task = task::Builder::new().background(seed.is_multiple_of(5) && worker < 8);
                task.spawn_scoped(scope, || world.work(30, 0)).unwrap();
            }
        });
        while inspect::stats().tasks > 1 {
            yield_now().unwrap();
        }
        inspect::stats()
    };
    let stats = match host {
        Some(host) => host.run(builder, main)?,
        None => builder.run(main)?,
    };
    assert_eq!((stats.timers, stats.descriptor_waits, stats.stacks), (0, 0, 1));
    assert_eq!(world.permits.available_permits(), 3);

    while world.traffic[1].get() < world.traffic[0].get() {
        world.read_wire()?;
    }
    let World { ledger, local, relay: (out, back), traffic, steps, .. } = world;
    drop(out);
    assert!(relay.join().unwrap());
    let mut ledger = ledger.into_inner();
    for parcel in local.iter().flat_map(|(_, receiver)| receiver.try_iter()).chain(back.try_iter())
    {
        ledger[parcel.0][1] += 1;
    }
    assert!(
        ledger.iter().all(|counts| matches!(counts, [0, 0] | [1, 1])),
        "a parcel was lost or doubled"
    );
    assert_eq!((ALIVE.load(Relaxed), traffic[1].get()), (0, traffic[0].get()));
    let messages = ledger.iter().filter(|counts| counts[0] == 1).count();
    Ok([steps.get(), stats.spawned, messages as u64, traffic[0].get() as u64])
}
