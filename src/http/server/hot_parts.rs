//! The memory that each request of a connection touches.
//!
//! Among many connections it has left the caches by the next request. A poll would find its allocations one after another, and miss on
//! each. Loading them together is for the benchmark row `http-1500`.

use std::ptr;

use crate::sys::prefetch;

/// The address and the size of something. It is only a hint, so it may be out of date.
#[derive(Clone, Copy, Default)]
pub(super) struct Part(usize, usize);

impl Part {
    #[inline]
    pub fn of<T: ?Sized>(value: &T) -> Part {
        Part(ptr::from_ref(value).addr(), size_of_val(value))
    }

    /// The start of a buffer, where a head lies.
    #[inline]
    pub fn start_of<T>(buffer: *const T) -> Part {
        Part(buffer.addr(), 192)
    }
}

/// The parts whose places are known from the start, and then those of hyper's, which only a request shows.
#[derive(Default)]
pub(super) struct HotParts {
    own: [Part; 9],
    hypers: [Part; 3],
    /// How often the latter have been set.
    updates: u8,
}

impl HotParts {
    pub fn new(own: [Part; 9]) -> HotParts {
        HotParts { own, ..HotParts::default() }
    }

    #[inline]
    pub fn load(&self) {
        for &Part(address, size) in self.own.iter().chain(&self.hypers) {
            prefetch::bytes(address, size);
        }
    }

    #[inline]
    pub fn update(&mut self, hypers: impl FnOnce() -> [Part; 3]) {
        self.updates = self.updates.wrapping_add(1);
        if self.updates.is_power_of_two() {
            self.hypers = hypers();
        }
    }
}
