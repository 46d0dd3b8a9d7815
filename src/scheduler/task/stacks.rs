//! Where tasks get their stacks: from the pool, or from what the last task has left.
//!
//! Every job begins on the spare root. Only if it pauses does that root become its task's own, so a batch of
//! short tasks, or of polls, runs on one fibre.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use crate::sys::stack::root::{Job, Root, Stop};
use crate::sys::stack::{Owner, Reservation, SpareReservations, StackPool};

pub struct Stacks {
    pub pool: Rc<StackPool>,
    default_size: usize,
    /// It is borrowed while a job starts on it.
    spare_root: RefCell<Option<Root>>,
    spare_reservations: SpareReservations,
    has_been_short: Cell<bool>,
}

impl Stacks {
    pub fn new(default_size: usize) -> Stacks {
        Stacks {
            pool: StackPool::current(),
            default_size,
            spare_root: RefCell::default(),
            spare_reservations: SpareReservations::default(),
            has_been_short: Cell::new(false),
        }
    }

    #[inline]
    pub fn reserve(&self, size: Option<usize>) -> io::Result<Reservation> {
        match size {
            None => self.spare_reservations.reserve(&self.pool, self.default_size),
            Some(size) => self.pool.reserve(size),
        }
    }

    /// Ends a reservation that is not needed after all.
    #[inline]
    pub fn release(&self, stack: Reservation) {
        self.spare_reservations.put(&self.pool, stack);
    }

    /// Starts `job`. If it pauses, its root is put in `home`.
    #[inline(always)]
    pub fn start<'a>(
        &self,
        job: Job,
        stack: Reservation,
        owner: impl FnOnce() -> Owner,
        home: impl FnOnce() -> &'a RefCell<Option<Root>>,
    ) -> Stop {
        let spare = &mut *self.spare_root.borrow_mut();
        let root = match spare {
            Some(root) if root.fits(&stack) => {
                self.release(stack);
                root
            }
            _ => self.renew(spare, stack),
        };
        let stop = root.start(job, owner);
        if stop != Stop::Ended {
            *home().borrow_mut() = spare.take();
        }
        stop
    }

    #[inline(never)]
    fn renew<'a>(&self, spare: &'a mut Option<Root>, stack: Reservation) -> &'a mut Root {
        self.to_pool(spare.take());
        spare.insert(Root::new(self.pool.take(stack)))
    }

    /// Takes a root whose job has ended.
    #[inline]
    pub fn keep(&self, root: Option<Root>) {
        self.to_pool(self.spare_root.replace(root));
    }

    #[inline]
    fn to_pool(&self, root: Option<Root>) {
        if let Some(root) = root {
            self.pool.give_back(root.into_stack());
        }
    }

    /// Whether there is a spare root, and no job is starting on it.
    pub fn has_idle_root(&self) -> bool {
        self.spare_root.try_borrow().is_ok_and(|root| root.is_some())
    }

    /// Notes that no stack could be had, and returns whether this is the first time.
    pub fn is_first_shortage(&self) -> bool {
        !self.has_been_short.replace(true)
    }

    /// Whether enough stacks lie idle to be worth freeing.
    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.spare_reservations.has_surplus() || self.pool.has_surplus()
    }

    /// Leaves all that is spare to the pool, which alone can trim or free it. No task may be running.
    pub fn give_back_spares(&self) {
        self.to_pool(self.spare_root.take());
        self.spare_reservations.give_back(&self.pool);
    }
}
