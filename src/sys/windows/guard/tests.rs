use std::hint::black_box;
use std::panic::{self, Location};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::sys::stack::root::{self, Job, Pause, Root, Stop};
use crate::sys::stack::{Owner, StackPool};

static DEEPEST: AtomicUsize = AtomicUsize::new(0);

/// Fills 400 KiB of stack with ones, and unwinds from there.
fn go_deep() {
    fn level(left: usize) {
        let mut frame = [1_u8; 2 * PAGE];
        DEEPEST.store(black_box(&mut frame).as_ptr().expose_provenance(), Relaxed);
        if left == 0 {
            panic::resume_unwind(Box::new(()))
        } else {
            level(left - 1)
        }
        black_box(&frame);
    }
    assert!(panic::catch_unwind(|| level(50)).is_err());
}

fn deep_twice(_: NonNull<()>) {
    go_deep();
    root::pause(Pause::Parked);
    go_deep();
}

#[test]
fn a_stack_grows_gives_its_pages_back_while_paused_and_is_used_again() {
    let pool = StackPool::current();
    let mut stack = pool.take(pool.reserve(1 << 20).unwrap());
    let teb = corosensei::stack::Stack::teb_fields;
    assert_eq!(teb(&stack).StackBase - teb(&stack).StackLimit, AT_FIRST);
    for _ in 0..2 {
        let mut root = Root::new(stack);
        let owner = || Owner { kind: &"", name: None, site: Location::caller() };
        // SAFETY: the function ignores its argument.
        let job = unsafe { Job::new(deep_twice, NonNull::dangling()) };
        assert!(root.start(job, owner) == Stop::Parked);
        // SAFETY: the address lies in the part of the stack that is committed, and nothing runs there.
        let deepest_byte =
            || unsafe { (DEEPEST.load(Relaxed) as *const u8).add(PAGE).read_volatile() };
        assert_eq!(deepest_byte(), 1);
        root.discard_dead_pages(&pool, None);
        assert_eq!(deepest_byte(), 0);
        assert!(root.resume() == Stop::Ended);
        stack = root.into_stack();
        assert!(teb(&stack).StackLimit < DEEPEST.load(Relaxed));
    }
}
