//! Memory follows what tasks use now. These need a real Linux kernel.

use std::hint::black_box;
use std::time::Instant;
use std::{fs, io};

use turnwise::{Coroutine, channel, inspect, scope, sleep, spawn, task, yield_now};

use crate::seccomp;
use crate::support::*;

/// Small enough for a kernel on which each guard takes two mappings.
const CROWD: u32 = 25_000;

/// Resident data and page tables, in KiB. Freed heap does not count, as it is the allocator's to give back.
fn footprint() -> u64 {
    // SAFETY: it only reads the allocator's counters.
    let freed_heap = unsafe { libc::mallinfo2() }.fordblks as u64 >> 10;
    (status("RssAnon") + status("VmPTE")).saturating_sub(freed_heap)
}

fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

fn stay(work: impl FnOnce() -> io::Result<()> + 'static) {
    task::Builder::new().daemon(true).spawn(work).unwrap();
}

/// `burst` returns the footprint at its peak. All but a `fraction` of the growth must then go back.
fn assert_comes_back(fraction: u64, burst: impl FnOnce() -> u64) {
    turnwise::run(|| {
        let before = footprint();
        let peak = burst();
        eventually(|| footprint().saturating_sub(before) < (peak - before) / fraction);
    });
}

/// One sleeper in 500 stays.
fn burst_with_survivors() -> u64 {
    scope(|scope| {
        for number in 0..CROWD {
            match number % 500 {
                0 => stay(|| sleep(HOUR)),
                _ => drop(scope.spawn(|| sleep(HOUR))),
            }
        }
        yield_now().unwrap();
        (footprint(), scope.cancel()).0
    })
}

#[inline(never)]
fn touch_stack() {
    black_box(&mut [0_u8; 300 << 10]);
}

#[test]
fn a_scope_of_empty_tasks_leaves_nothing_behind() {
    isolated(|| {
        turnwise::run(|| {
            let (before, crowd) = (footprint(), u64::from(CROWD));
            let peak = scope(|it| ((0..CROWD).for_each(|_| drop(it.spawn(|| ()))), footprint()).1);
            // A late allocation keeps the top of the heap in use.
            Box::leak(Box::new([1_u8; 2000]));
            assert!((peak - before) << 10 > 500 * crowd);
            eventually(|| footprint().saturating_sub(before) << 10 < 100 * crowd);
        });
    });
}

#[test]
fn survivors_keep_only_their_own_memory_and_page_tables() {
    isolated(|| {
        let before = mappings();
        assert_comes_back(10, burst_with_survivors);
        assert!(mappings() < before + 200);
    });
}

#[test]
fn on_an_old_kernel_the_mappings_come_back_too() {
    isolated(|| {
        seccomp::fail(libc::SYS_madvise, Some(crate::memory::GUARD_ADVICE), libc::EINVAL);
        turnwise::run(|| {
            // Two such bursts at once would pass the usual limit.
            for _ in 0..2 {
                burst_with_survivors();
                eventually(|| mappings() < 2000);
            }
        });
    });
}

#[test]
fn a_stack_that_was_freed_has_a_guard_again_when_it_is_reused() {
    let errors = aborting(|| {
        turnwise::run(|| {
            burst_with_survivors();
            let peak = status("VmPTE");
            eventually(|| status("VmPTE") < peak / 10);
            (0..1000).for_each(|_| stay(|| sleep(HOUR)));
            task::Builder::new().name("deep").spawn(|| crate::stacks::recurse(0)).unwrap();
        });
    });
    assert_has(errors, "\"deep\"");
}

#[test]
fn dead_stack_pages_go_back_whether_their_task_sleeps_or_ticks() {
    isolated(|| {
        assert_comes_back(8, || {
            for nap in [HOUR, 200 * MILLISECOND].repeat(150) {
                stay(move || (touch_stack(), std::iter::repeat(nap).try_for_each(sleep)).1);
            }
            yield_now().unwrap();
            footprint()
        });
    });
}

#[test]
fn pages_that_were_live_at_first_go_back_once_their_call_has_returned() {
    #[inline(never)]
    fn wait_on_a_deep_stack(signal: &channel::Receiver<()>) {
        let frame = black_box([0_u8; 300 << 10]);
        black_box((signal.recv().is_ok(), &frame));
    }
    isolated(|| {
        let log = Log::start(log::LevelFilter::Debug);
        assert_comes_back(8, || {
            let (_go_on_drop, signal) = channel::unbounded();
            for signal in vec![signal; 300] {
                stay(move || (wait_on_a_deep_stack(&signal), sleep(HOUR)).1);
            }
            eventually(|| log.text().contains("gave back"));
            footprint()
        });
    });
}

#[test]
fn the_one_stack_that_is_kept_for_reuse_loses_its_deep_pages() {
    #[inline(never)]
    fn touch_much() {
        black_box(&mut [0_u8; 50 << 20]);
    }
    isolated(|| {
        assert_comes_back(10, || {
            task::Builder::new().stack_size(128 << 20).spawn(touch_much).unwrap().join().unwrap();
            footprint()
        });
    });
}

#[test]
fn live_frames_and_a_peak_that_is_being_measured_are_left_alone() {
    /// Waits at the bottom of many frames, and checks each on the way up.
    #[inline(never)]
    fn wait_deep_down(depth: u8, wait: &dyn Fn()) {
        let frame = black_box([depth; 1000]);
        if depth == 0 {
            (touch_stack(), wait()).1
        } else {
            wait_deep_down(depth - 1, wait)
        }
        assert_eq!(black_box(&frame), &[depth; 1000]);
    }
    isolated(|| {
        let log = Log::start(log::LevelFilter::Debug);
        let wait = move || eventually(|| log.text().contains("gave back"));
        on_real_time(|| {
            let nested = move || {
                let mut inner =
                    Coroutine::<(), (), ()>::new(move |_, ()| wait_deep_down(50, &wait));
                _ = inner.resume(());
            };
            let tasks = [(); 4].map(|()| spawn(move || wait_deep_down(50, &wait)));
            let nested = spawn(move || wait_deep_down(50, &nested));
            #[inline(never)]
            fn deep() {
                black_box(&mut [1_u8; 300_000]);
            }
            assert!(inspect::peak_stack(|| (deep(), wait())).1 >= 300_000);
            tasks.into_iter().chain([nested]).try_for_each(|task| Ok(task.join()?))
        });
    });
}

#[test]
fn a_channel_shrinks_as_it_is_drained() {
    isolated(|| {
        let (before, (sender, receiver)) = (footprint(), channel::unbounded());
        (0..5_000_000_u64).for_each(|value| sender.try_send(value).unwrap());
        let peak = footprint();
        assert!(receiver.try_iter().take(4_999_990).eq(0..4_999_990));
        assert!(footprint() - before < (peak - before) / 10);
        assert!(receiver.try_iter().eq(4_999_990..5_000_000));
    });
}

#[test]
fn a_busy_task_gets_turns_all_through_the_freeing() {
    isolated(|| {
        on_real_time(|| {
            scope(|scope| (0..CROWD).for_each(|_| drop(scope.spawn(yield_now))));
            let (mut sizes_seen, start) = (vec![status("VmPTE")], Instant::now());
            while sizes_seen.last() > Some(&(sizes_seen[0] / 10)) {
                assert!(start.elapsed() < 60 * SECOND, "it never happened");
                yield_now()?;
                sizes_seen.push(status("VmPTE"));
                sizes_seen.dedup();
            }
            assert!(sizes_seen.len() > 10, "{sizes_seen:?}");
            Ok(())
        });
    });
}
