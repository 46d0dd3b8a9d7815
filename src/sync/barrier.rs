//! A meeting point for a fixed number of tasks.

use std::cell::{Cell, RefCell};
use std::{fmt, io};

use crate::scheduler::{Event, Key, Queue, Reason, Token, claim, is_open, wait};

/// Holds tasks back until enough have come. It can be used again and again, as std's can.
///
/// ```
/// use turnwise::{sync::Barrier, try_map};
///
/// let barrier = Barrier::new(3);
/// let meet = |_| barrier.wait().map(|result| result.is_leader());
/// assert_eq!(turnwise::run(|| try_map(0..3, 3, meet))?, [false, false, true]);
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Barrier {
    size: usize,
    line: RefCell<Queue<Token>>,
    /// How many are in line, including any who are cancelled but have yet to run.
    in_line: Cell<usize>,
    /// How often the barrier has opened.
    round: Cell<u64>,
}

/// What [`Barrier::wait`] returns.
#[derive(Clone, Copy, Debug)]
pub struct BarrierWaitResult {
    is_leader: bool,
}

impl BarrierWaitResult {
    /// True for one task in each round: the last to come.
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }
}

impl Barrier {
    /// A barrier that opens for `size` tasks at a time. With 0 or 1 it is always open.
    pub const fn new(size: usize) -> Barrier {
        let (in_line, round) = (Cell::new(0), Cell::new(0));
        Barrier { size, line: RefCell::new(Queue::new()), in_line, round }
    }

    /// Waits until enough tasks are waiting. The last goes on at once, and the others follow in order of arrival.
    ///
    /// # Errors
    ///
    /// Only [cancellation](crate#cancellation). The caller then no longer counts, and the others wait for one more.
    #[track_caller]
    pub fn wait(&self) -> io::Result<BarrierWaitResult> {
        let is_leader = wait(&mut Meeting { barrier: self, key: Key::default(), round: 0 })?;
        Ok(BarrierWaitResult { is_leader })
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").field("size", &self.size).finish_non_exhaustive()
    }
}

struct Meeting<'a> {
    barrier: &'a Barrier,
    key: Key,
    round: u64,
}

impl Event for Meeting<'_> {
    /// Whether the task is the leader.
    type Output = bool;

    fn label(&self) -> &'static str {
        "others at a barrier"
    }

    fn attempt(&mut self) -> Option<bool> {
        let Barrier { size, line, in_line, round } = self.barrier;
        let (mut line, others) = (line.borrow_mut(), size.saturating_sub(1));
        if in_line.get() < others || line.iter().filter(|&&token| is_open(token)).count() < others {
            return None;
        }
        while let Some(token) = line.serve() {
            claim(*token);
        }
        in_line.set(0);
        round.update(|round| round + 1);
        Some(true)
    }

    fn enlist(&mut self, token: Token) {
        let Barrier { line, in_line, round, .. } = self.barrier;
        (self.key, self.round) = (line.borrow_mut().push(token), round.get());
        in_line.update(|count| count + 1);
    }

    fn delist(&mut self, reason: Reason) -> Option<bool> {
        let Barrier { line, in_line, round, .. } = self.barrier;
        line.borrow_mut().remove(self.key);
        in_line.update(|count| count - usize::from(round.get() == self.round));
        (reason == Reason::EVENT).then_some(false)
    }
}
