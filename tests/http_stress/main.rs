//! The HTTP client and server at random, through a network that is slow, stuck, or gone, with timeouts and stops.
//!
//! `STRESS_SECONDS` keeps it going for that long, and `STRESS_SEED` sets the first seed.

#[path = "../common/certificates.rs"]
mod certificates;
#[path = "../common/descriptors.rs"]
mod descriptors;
mod network;
mod round;
#[path = "../common/silence.rs"]
mod silence;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use descriptors::open_descriptors;

/// Counts the bytes that are allocated.
struct Counting(AtomicUsize);

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting(AtomicUsize::new(0));

/// What the pools of threads may have come to hold since the first round.
const HEAP_SLACK: usize = 64 << 10;

#[test]
fn nothing_is_lost_doubled_or_left_behind() {
    silence::silence_the_log();
    let setting = |name| env::var(name).map_or(0, |text| text.parse().unwrap());
    let (first, length) = (setting("STRESS_SEED"), Duration::from_secs(setting("STRESS_SECONDS")));
    let (start, mut baseline, mut totals) = (Instant::now(), None, [0; 5]);
    for seed in (first..).take_while(|seed| seed - first < 16 || start.elapsed() < length) {
        let (done, result) = mpsc::channel();
        let thread = thread::spawn(move || done.send(round::play(seed)));
        let counts = result.recv_timeout(Duration::from_secs(120));
        let counts = counts.unwrap_or_else(|error| panic!("seed {seed} hung or failed: {error}"));
        let counts = counts.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        thread.join().unwrap().unwrap();
        let (descriptors, heap) =
            *baseline.get_or_insert((open_descriptors(), HEAP.0.load(Relaxed)));
        assert_eq!(open_descriptors(), descriptors, "seed {seed}");
        assert!(
            HEAP.0.load(Relaxed) < heap + HEAP_SLACK,
            "seed {seed}: {heap} grew to {:?}",
            HEAP.0
        );
        totals = std::array::from_fn(|index| totals[index] + counts[index]);
    }
    let heap = baseline.map(|(_, heap)| (heap, HEAP.0.load(Relaxed)));
    println!(
        "[rounds, whole, refused, failed, sent again] = {totals:?}, heap before and after: {heap:?}"
    );
    assert!(totals[1..4].iter().all(|&total| total > 50), "{totals:?}");
}
