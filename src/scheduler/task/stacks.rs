//! Where tasks get their stacks: from the pool, or from what the last task has left.
//!
//! Every job begins on the spare root. Only if it pauses does that root become its task's own, so a batch of
//! short tasks, or of polls, runs on one fibre.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use crate::sys::stack::root::Root;
use crate::sys::stack::{Reservation, SpareReservations, StackPool};

pub(in crate::scheduler) struct Stacks {
    pub pool: Rc<StackPool>,
    default_size: usize,
    spare_root: RefCell<Option<Box<Root>>>,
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

    #[inline(always)]
    pub fn reserve(&self, size: Option<usize>) -> io::Result<Reservation> {
        match size {
            None => self.spare_reservations.reserve(&self.pool, self.default_size),
            Some(size) => self.pool.reserve(size),
        }
    }

    /// Ends a reservation that is not needed after all.
    #[inline(always)]
    pub fn release(&self, stack: Reservation) {
        self.spare_reservations.put(&self.pool, stack);
    }

    /// A root for a job to start on.
    #[inline(always)]
    pub fn lend(&self, stack: Reservation) -> Box<Root> {
        match self.spare_root.take() {
            Some(root) if root.fits(&stack) => {
                self.release(stack);
                root
            }
            unfit => self.renew(unfit, stack),
        }
    }

    #[inline(never)]
    fn renew(&self, unfit: Option<Box<Root>>, stack: Reservation) -> Box<Root> {
        unfit.into_iter().for_each(|root| self.to_pool(root));
        Root::new(self.pool.take(stack))
    }

    /// Takes a root whose job has ended.
    #[inline(always)]
    pub fn keep(&self, root: Box<Root>) {
        if let Some(other) = self.spare_root.replace(Some(root)) {
            self.to_pool(other);
        }
    }

    #[inline(never)]
    #[expect(clippy::boxed_local, reason = "the box is freed here, out of line")]
    fn to_pool(&self, root: Box<Root>) {
        self.pool.give_back(root.into_stack());
    }

    pub fn has_idle_root(&self) -> bool {
        self.spare_root.borrow().is_some()
    }

    /// Notes that no stack could be had, and returns whether that is news.
    pub fn is_first_shortage(&self) -> bool {
        !self.has_been_short.replace(true)
    }

    /// Whether enough stacks lie idle to be worth freeing.
    #[inline]
    pub fn has_surplus(&self) -> bool {
        self.spare_reservations.has_surplus() || self.pool.has_surplus()
    }

    /// Leaves all that is spare to the pool, which alone can trim or free it.
    pub fn give_back_spares(&self) {
        self.spare_root.take().into_iter().for_each(|root| self.to_pool(root));
        self.spare_reservations.give_back(&self.pool);
    }
}
