//! Many stacks, with each kind of guard, and what becomes of them. These need a real Linux kernel.

use std::rc::Rc;
use std::{fs, io, ptr};

use turnwise::{channel, inspect, run, sleep, task};

use crate::seccomp;
use crate::support::*;

pub const GUARD_ADVICE: u32 = 102;

/// Parks up to `count` tasks, lets them go, and returns how many there were and what stopped it.
fn park(count: usize) -> (usize, Option<io::Error>) {
    let (sender, receiver) = channel::unbounded::<()>();
    let (receiver, mut tasks) = (Rc::new(receiver), Vec::with_capacity(count));
    let failure = (0..count).find_map(|_| {
        let receiver = receiver.clone();
        let task =
            task::Builder::new().stack_size(64 << 10).spawn(move || receiver.recv().is_err());
        task.map(|task| tasks.push(task)).err()
    });
    turnwise::yield_now().unwrap();
    assert_eq!(inspect::stats().stacks, tasks.len() + 1);
    drop(sender);
    (tasks.into_iter().map(|task| usize::from(task.join().unwrap())).sum(), failure)
}

fn has_light_guards() -> bool {
    // SAFETY: advice on no bytes changes nothing.
    unsafe { libc::madvise(ptr::null_mut(), 0, GUARD_ADVICE as _) == 0 }
}

fn assert_all_start_or_the_limit_is_named(count: usize) {
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    let room =
        if has_light_guards() { usize::MAX } else { limit.trim().parse::<usize>().unwrap() / 2 };
    match run(|| park(count)) {
        (parked, None) => assert_eq!(parked, count),
        (parked, Some(error)) => {
            assert_has(error, "vm.max_map_count");
            // An eighth of the mappings is left for the allocator.
            assert!(parked.abs_diff(room - room / 8) <= 2, "{parked} of {room}");
        }
    }
}

#[test]
fn a_hundred_thousand_tasks_park() {
    isolated(|| assert_all_start_or_the_limit_is_named(100_000));
}

#[test]
fn on_an_old_kernel_spawn_names_the_limit_and_the_others_live_on() {
    isolated(|| {
        seccomp::fail(libc::SYS_madvise, Some(GUARD_ADVICE), libc::EINVAL);
        assert_all_start_or_the_limit_is_named(100_000);
    });
}

#[test]
fn advice_that_only_feigns_success_leaves_no_stack_unguarded() {
    let errors = aborting(|| {
        seccomp::fail(libc::SYS_madvise, Some(GUARD_ADVICE), 0);
        run(|| drop(task::Builder::new().name("deep").spawn(|| crate::stacks::recurse(0))));
    });
    assert_has(errors, "\"deep\"");
}

#[test]
fn a_stack_that_was_reserved_without_a_guard_gets_one_even_if_the_advice_fails_by_then() {
    let errors = aborting(|| {
        run(|| {
            (0..20).for_each(|_| drop(turnwise::spawn(turnwise::yield_now)));
            task::Builder::new().name("deep").spawn(|| crate::stacks::recurse(0)).unwrap();
            seccomp::fail(libc::SYS_madvise, Some(GUARD_ADVICE), libc::EINVAL);
        });
    });
    assert_has(errors, "\"deep\"");
}

#[test]
fn running_out_of_address_space_is_an_error_and_the_others_live_on() {
    isolated(|| {
        set_limit(rustix::process::Resource::As, Some((status("VmSize") << 10) + (500 << 20)));
        let (parked, failure) = run(|| park(100_000));
        assert_has(failure.unwrap(), "out of address space");
        assert!(parked > 1000, "{parked}");
    });
}

#[test]
fn memory_goes_back_after_a_burst_with_few_wake_ups() {
    isolated(|| {
        on_real_time(|| {
            let before = status("VmRSS") + status("VmPTE");
            assert_eq!(park(20_000).0, 20_000);
            let (peak, waits) = (status("VmRSS") + status("VmPTE"), inspect::stats().poller_waits);
            sleep(9 * SECOND)?;
            let (after, stats) = (status("VmRSS") + status("VmPTE"), inspect::stats());
            assert!(stats.idle_stacks <= 4 && stats.poller_waits - waits <= 4, "{stats:?}");
            assert!(after - before < (peak - before) / 5, "{before} {peak} {after} KiB");
            Ok(())
        });
    });
}

#[test]
fn a_run_leaves_at_most_the_top_of_one_stack() {
    isolated(|| {
        // The watchdog's thread would map memory of its own, at any time.
        let run = |main: &dyn Fn()| turnwise::Builder::new().no_watchdog().run(main).unwrap();
        run(&|| ());
        let (resident, mapped) = (status("RssAnon"), status("VmSize"));
        run(&|| _ = std::hint::black_box(&mut [1_u8; 400 << 10]));
        assert!(status("RssAnon") < resident + 200, "{resident} KiB before");

        run(&|| _ = turnwise::try_map(0..1000, 1000, |_| turnwise::yield_now()).unwrap());
        assert!(status("VmSize") < mapped, "{mapped} KiB before");
    });
}

#[test]
fn an_unbounded_shared_channel_gives_its_memory_back_as_it_drains() {
    isolated(|| {
        let (before, (sender, receiver)) = (status("VmRSS"), channel::shared::unbounded());
        (0..2_000_000).try_for_each(|number| sender.try_send([number; 8])).unwrap();
        assert!(status("VmRSS") > before + (100 << 10) && receiver.len() == 2_000_000);
        assert!(receiver.try_iter().map(|value: [u64; 8]| value[7]).eq(0..2_000_000));
        assert!(status("VmRSS") < before + (16 << 10), "{} KiB from {before}", status("VmRSS"));
    });
}
