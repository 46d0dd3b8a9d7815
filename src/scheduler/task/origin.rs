//! A task's number and spawn site, kept so that the watchdog's thread can read them while the task runs.

#![allow(unsafe_code)]

use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::identity::Site;

pub struct Origin {
    /// Zero while the record has no task.
    id: AtomicU64,
    site: AtomicPtr<Location<'static>>,
}

impl Origin {
    pub(super) fn new(site: Site) -> Origin {
        Origin { id: AtomicU64::new(0), site: AtomicPtr::new(ptr::from_ref(site).cast_mut()) }
    }

    #[inline]
    pub(super) fn set(&self, id: u64, site: Site) {
        self.id.store(id, Relaxed);
        self.site.store(ptr::from_ref(site).cast_mut(), Relaxed);
    }

    #[inline]
    pub(super) fn clear(&self) {
        self.id.store(0, Relaxed);
    }

    #[inline]
    pub fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    #[inline]
    pub fn site(&self) -> Site {
        // SAFETY: only a `Site` is ever stored, and the compiler makes those as constants.
        unsafe { &*self.site.load(Relaxed) }
    }
}
