//! The tasks of a runtime, and a plain thread, with all that spans threads. Half of the rounds are shut down half way.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{io, panic, thread};

use fastrand::Rng;
use turnwise::channel::shared::{self, Receiver, Sender};
use turnwise::runtime::Handle;
use turnwise::sync::shared::{Latch, Mutex, Pool, Semaphore};
use turnwise::{Builder, Idle, JoinError, block_on, select, sleep, timeout, yield_now};

use crate::{ALIVE, Parcel, Planned};

struct World {
    handle: Handle,
    /// For each parcel, how often it was sent and how often received.
    ledger: std::sync::Mutex<Vec<[u8; 2]>>,
    channels: [(Sender<Parcel>, Receiver<Parcel>); 3],
    /// Its holder reads it, waits and writes it back, so two at once would lose a count.
    counter: Mutex<u64>,
    permits: Arc<Semaphore>,
    holders: AtomicUsize,
    /// Each value says whether it is in the middle of an exchange.
    pool: Pool<(bool, Parcel)>,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    steps: AtomicU64,
    accepted: AtomicU64,
    started: AtomicU64,
    locked: AtomicU64,
    leases: AtomicU64,
}

fn moment(random: &mut Rng) -> Duration {
    Duration::from_micros(random.u64(..300))
}

impl World {
    fn parcel(&self) -> (usize, Parcel) {
        let mut ledger = self.ledger.lock().unwrap();
        ledger.push([0, 0]);
        (ledger.len() - 1, Parcel::new(ledger.len() - 1))
    }

    fn sent(&self, number: usize) {
        self.ledger.lock().unwrap()[number][0] += 1;
    }

    fn received(&self, parcel: Parcel) {
        self.ledger.lock().unwrap()[parcel.0][1] += 1;
    }

    /// Only the exchanges need a timeout. In the other steps, a lost wake-up may hang.
    fn work(self: &Arc<Self>, random: &mut Rng, steps: usize, depth: usize) {
        for _ in 0..steps {
            self.counts.steps.fetch_add(1, Relaxed);
            let (limit, kind) = (moment(random), random.u8(..if depth < 2 { 8 } else { 6 }));
            let is_impatient = kind < 3 || random.bool();
            let mut step = || match kind {
                0..3 => self.exchange(random),
                3 => self.lock(),
                4 => self.hold_permits(random.usize(1..=3)),
                5 => self.lease(random),
                _ => self.delegate(random, depth),
            };
            if let Err(error) = if is_impatient { timeout(limit, step) } else { step() } {
                let has_timed_out = error.kind() == io::ErrorKind::TimedOut;
                assert!(turnwise::is_cancelled(&error) || has_timed_out, "{error}");
            }
        }
    }

    fn exchange(&self, random: &mut Rng) -> io::Result<()> {
        let ((number, parcel), (sender, receiver)) =
            (self.parcel(), &self.channels[random.usize(..3)]);
        match random.u8(..3) {
            0 => sender.send(parcel).map(|()| self.sent(number))?,
            1 => self.received(receiver.recv()?),
            _ => select! {
                send(sender, parcel) -> sent => sent.map(|()| self.sent(number))?,
                recv(self.channels[0].1) -> parcel => self.received(parcel?),
                sleep(moment(random)) => {}
            }?,
        }
        Ok(())
    }

    fn lock(&self) -> io::Result<()> {
        let mut counter = self.counter.lock()?;
        let before = *counter;
        yield_now()?;
        *counter = before + 1;
        self.counts.locked.fetch_add(1, Relaxed);
        Ok(())
    }

    fn hold_permits(&self, count: usize) -> io::Result<()> {
        let _permits = self.permits.clone().acquire_many_owned(count)?;
        assert!(self.holders.fetch_add(count, SeqCst) + count <= 3);
        let result = yield_now();
        self.holders.fetch_sub(count, SeqCst);
        result
    }

    /// It hides its failure from the pool.
    fn lease(&self, random: &mut Rng) -> io::Result<()> {
        self.pool.with(|(is_half_way, _)| {
            assert!(!*is_half_way, "a value was used again after it had been cut short");
            self.counts.leases.fetch_add(1, Relaxed);
            *is_half_way = sleep(moment(random) / 4).is_err();
            Ok(())
        })
    }

    /// Sends a parcel to a task on any core, which gives it back as its result or is cancelled or panics.
    fn delegate(self: &Arc<Self>, random: &mut Rng, depth: usize) -> io::Result<()> {
        let (world, mut theirs, started) = (self.clone(), random.fork(), Latch::new());
        let ((number, parcel), has_started) = (self.parcel(), started.clone());
        let Ok(task) = self.handle.spawn(move || {
            world.counts.started.fetch_add(1, Relaxed);
            world.received(parcel);
            has_started.set();
            world.work(&mut theirs, 3, depth + 1);
            if theirs.u8(..8) == 0 {
                panic::resume_unwind(Box::new(Planned));
            }
            Parcel::new(number)
        }) else {
            return Ok(());
        };
        self.counts.accepted.fetch_add(1, Relaxed);
        self.sent(number);
        match random.u8(..4) {
            0 => task.cancel(),
            1 => started.wait().map(|()| task.cancel())?,
            2 => select! { recv(started) => {}, finished(task) => {} }?,
            _ => block_on(started)?,
        }
        match if random.bool() { task.join() } else { block_on(task)? } {
            Ok(parcel) => assert_eq!(parcel.0, number),
            Err(JoinError::Panicked(panic)) => assert!(panic.into_payload().is::<Planned>()),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// A failed assertion in a task that nobody joins would otherwise go unseen.
fn count_failures() -> &'static AtomicU64 {
    static FAILURES: AtomicU64 = AtomicU64::new(0);
    static HOOKED: std::sync::Once = std::sync::Once::new();
    HOOKED.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| (FAILURES.fetch_add(1, SeqCst), usual(panic)).1));
    });
    &FAILURES
}

/// Returns the steps, tasks, messages and leases of one runtime.
pub fn round(seed: u64) -> io::Result<[u64; 4]> {
    let (failures, mut random) = (count_failures(), Rng::with_seed(seed));
    let builder = Builder::new().idle(if seed % 8 == 7 { Idle::Spin } else { Idle::Poll });
    let runtime =
        if seed % 4 < 2 { builder } else { builder.seed(seed) }.start(2 + seed as usize % 3)?;
    let world = Arc::new(World {
        handle: runtime.handle(),
        ledger: Default::default(),
        channels: [shared::bounded(0), shared::bounded(2), shared::unbounded()],
        counter: Mutex::new(0),
        permits: Arc::new(Semaphore::new(3)),
        holders: AtomicUsize::new(0),
        pool: Pool::new(3, || yield_now().map(|()| (false, Parcel::new(0)))),
        counts: Counts::default(),
    });
    let spawn = |_| {
        let (world, mut random) = (world.clone(), random.fork());
        runtime.handle().spawn(move || world.work(&mut random, 30, 0))
    };
    let tasks = (0..20).map(spawn).collect::<io::Result<Vec<_>>>()?;
    thread::scope(|threads| {
        let (world, mut theirs) = (&world, random.fork());
        let thread = threads.spawn(move || {
            (0..10).try_for_each(|_| {
                world.lock().and(world.hold_permits(2)).and(world.lease(&mut theirs))
            })
        });
        if random.bool() {
            tasks.iter().try_for_each(|task| task.wait())?;
        } else {
            thread::sleep(10 * moment(&mut random));
        }
        runtime.shutdown(if random.bool() { Duration::MAX } else { moment(&mut random) });
        thread.join().unwrap()
    })?;
    tasks.into_iter().try_for_each(|task| task.join())?;

    let stats = world.handle.stats();
    assert_eq!((stats.tasks, stats.timers, stats.stacks, stats.queued), (0, 0, 0, 0));
    for parcel in world.channels.iter().flat_map(|(_, receiver)| receiver.try_iter()) {
        world.received(parcel);
    }
    let World { ledger, counter, permits, pool, counts, .. } =
        Arc::into_inner(world).expect("no task is left");
    drop(pool);
    let ledger = ledger.into_inner().unwrap();
    assert!(
        ledger.iter().all(|counts| matches!(counts, [0, 0] | [1, 1])),
        "a parcel was lost or doubled"
    );
    assert_eq!(counts.accepted.into_inner(), counts.started.into_inner());
    assert_eq!(
        (counter.into_inner(), permits.available_permits()),
        (counts.locked.into_inner(), 3)
    );
    assert_eq!((ALIVE.load(Relaxed), failures.load(SeqCst)), (0, 0));
    let messages = ledger.iter().filter(|counts| counts[0] == 1).count();
    Ok([counts.steps.into_inner(), stats.spawned, messages as u64, counts.leases.into_inner()])
}
