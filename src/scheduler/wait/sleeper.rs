//! A parked task or a blocked thread that any thread can wake.

use std::sync::Arc;
use std::time::Instant;

use crate::scheduler::task::{Address, Token, claim_from_anywhere, with_task};
use crate::sys::sync::{self, Thread};

pub struct Sleeper(Who);

enum Who {
    Task(Token, Arc<Address>),
    Thread(Thread),
}

impl Sleeper {
    /// The running task, which has just opened the wait that `token` ends. As another thread could now
    /// wake it, there is no deadlock while that wait lasts.
    #[inline]
    pub fn task(token: Token) -> Sleeper {
        let address = with_task(|tasks, task| {
            let address = task.address(&tasks.inbox);
            tasks.open_gate(task, address);
            address.clone()
        });
        Sleeper(Who::Task(token, address.expect("only a task has a token")))
    }

    pub fn this_thread() -> Sleeper {
        Sleeper(Who::Thread(sync::current_thread()))
    }

    /// Blocks a thread that has left [`Sleeper::this_thread`] somewhere. It may return early. False if
    /// `until` has passed already.
    pub fn block_thread(until: Option<Instant>) -> bool {
        match until.map(|until| until.saturating_duration_since(Instant::now())) {
            Some(left) if left.is_zero() => return false,
            Some(left) => sync::park_timeout(left),
            None => sync::park(),
        }
        true
    }

    /// Makes sure that nothing else ends the wait. After a success, [`Sleeper::wake`] must follow. It
    /// fails if the task has been cancelled, has timed out, or has chosen another arm.
    #[inline]
    pub fn reserve(&mut self) -> bool {
        match &mut self.0 {
            Who::Task(token, address) => token.pass(address.gate()).map(|it| *token = it).is_some(),
            Who::Thread(_) => true,
        }
    }

    /// Ends the wait, unless something else has.
    #[inline]
    pub fn wake(self) {
        match self.0 {
            Who::Thread(thread) => thread.unpark(),
            Who::Task(token, address) => claim_from_anywhere(token, address.inbox()),
        }
    }

    /// Whether both stand for one task, as two arms of a select do.
    pub fn is_same_task(&self, other: &Sleeper) -> bool {
        matches!((&self.0, &other.0), (Who::Task(_, one), Who::Task(_, other)) if Arc::ptr_eq(one, other))
    }
}

#[cfg(all(test, turnwise_loom))]
impl Sleeper {
    /// For models, which have no scheduler: one parked task, as each arm of its select stands for it.
    pub fn arms_of_a_parked_task<const N: usize>() -> [Sleeper; N] {
        use crate::scheduler::task::{Inbox, Slot, WaitState};

        let (site, poller) = (std::panic::Location::caller(), std::sync::Weak::new());
        let (wait, address) = (WaitState::new(site), Address::new(Inbox::new(poller)));
        let (token, address) = (wait.open(1, Slot::new(0), "", site), Arc::new(address));
        wait.require_gate(address.gate());
        [(); N].map(|()| Sleeper(Who::Task(token, address.clone())))
    }

    /// How many times the task has been woken.
    pub fn count_mail(&self) -> usize {
        let Who::Task(_, address) = &self.0 else { panic!("a thread has no inbox") };
        std::iter::from_fn(|| address.inbox().take()).count()
    }
}
