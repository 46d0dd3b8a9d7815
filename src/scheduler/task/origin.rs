//! A task's number and spawn site, kept so that the watchdog's thread can read them while the task runs.

#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use super::identity::Site;
use crate::sys::shared_count::SharedCount;

pub(in crate::scheduler) struct Origin {
    /// Zero while the record has no task.
    id: SharedCount,
    site: AtomicPtr<Location<'static>>,
}

impl Origin {
    pub(super) fn new(site: Site) -> Origin {
        Origin { id: SharedCount::default(), site: AtomicPtr::new(ptr::from_ref(site).cast_mut()) }
    }

    #[inline(always)]
    pub(super) fn set(&self, id: u64, site: Site) {
        self.id.set(id);
        self.site.store(ptr::from_ref(site).cast_mut(), Relaxed);
    }

    #[inline(always)]
    pub(super) fn clear(&self) {
        self.id.set(0);
    }

    #[inline(always)]
    pub fn id(&self) -> u64 {
        self.id.get()
    }

    #[inline(always)]
    pub fn site(&self) -> Site {
        // SAFETY: only a `Site` is ever stored, and the compiler makes those as constants.
        unsafe { &*self.site.load(Relaxed) }
    }
}
