//! The threads behind `unblock` and name lookups. They belong to the process, so each test has its own.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::thread;

use turnwise::net::lookup_host;
use turnwise::{run, scope, set_unblock_limit, sleep, spawn, timeout, unblock};

use crate::support::*;

static STARTED: AtomicUsize = AtomicUsize::new(0);
static ENDED_THREADS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static WATCH: OnDrop<fn()> = const { OnDrop(|| _ = ENDED_THREADS.fetch_add(1, SeqCst)) });

/// Jobs wait here for as long as a test holds it for writing.
static GATE: RwLock<()> = RwLock::new(());

fn wait_at_gate() {
    WATCH.with(|_| STARTED.fetch_add(1, SeqCst));
    drop(GATE.read());
}

/// Leaves 128 of these calls stuck on their threads, and withdraws as many again from the queue.
fn fill_a_pool(call: fn() -> io::Result<()>) {
    scope(|scope| {
        for _ in 0..256 {
            scope.spawn(move || assert_cancelled(call()));
        }
        eventually(|| STARTED.load(SeqCst) == 128);
        scope.cancel();
    });
}

#[test]
fn the_pool_is_bounded_withdraws_queued_jobs_and_shrinks() {
    isolated(|| {
        let closed = GATE.write().unwrap();
        run(|| fill_a_pool(|| unblock(wait_at_gate)));
        drop(closed);
        eventually(|| ENDED_THREADS.load(SeqCst) == 128);
        assert_eq!(STARTED.load(SeqCst), 128);
        assert_ne!(run(|| unblock(|| thread::current().id())).unwrap(), thread::current().id());
    });
}

#[test]
fn a_trickle_of_jobs_after_a_burst_lets_the_other_threads_end() {
    isolated(|| {
        let closed = GATE.write().unwrap();
        on_real_time(|| {
            fill_a_pool(|| unblock(wait_at_gate));
            drop(closed);
            eventually(|| unblock(|| ENDED_THREADS.load(SeqCst)).unwrap() >= 126);
            Ok(())
        });
    });
}

#[test]
fn stuck_jobs_do_not_hold_up_a_lookup() {
    isolated(|| {
        let _closed = GATE.write().unwrap();
        on_real_time(|| {
            fill_a_pool(|| unblock(wait_at_gate));
            assert_kind(timeout(20 * MILLISECOND, || unblock(|| ())), ErrorKind::TimedOut);
            timeout(60 * SECOND, || lookup_host("localhost:80")).map(drop)
        });
    });
}

/// Stands in for the C library's resolver in this whole binary. One name gets stuck and never leaves it.
#[cfg(target_os = "linux")]
#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const libc::c_char,
    service: *const libc::c_char,
    hints: *const libc::addrinfo,
    found: *mut *mut libc::addrinfo,
) -> libc::c_int {
    type Real = unsafe extern "C" fn(
        *const libc::c_char,
        *const libc::c_char,
        *const libc::addrinfo,
        *mut *mut libc::addrinfo,
    ) -> libc::c_int;
    // SAFETY: the caller keeps the real function's contract, and `Real` is its signature.
    unsafe {
        if !name.is_null() && std::ffi::CStr::from_ptr(name) == c"stuck.invalid" {
            wait_at_gate();
            return libc::EAI_AGAIN;
        }
        let real = libc::dlsym(libc::RTLD_NEXT, c"getaddrinfo".as_ptr());
        std::mem::transmute::<*mut libc::c_void, Real>(real)(name, service, hints, found)
    }
}

#[cfg(target_os = "linux")] // It needs the stand-in above.
#[test]
fn stuck_lookups_do_not_hold_up_a_job() {
    isolated(|| {
        let _closed = GATE.write().unwrap();
        on_real_time(|| {
            fill_a_pool(|| lookup_host("stuck.invalid:80").map(drop));
            timeout(60 * SECOND, || unblock(|| ()))
        });
    });
}

#[test]
fn a_new_limit_takes_effect_on_jobs_that_are_queued_already() {
    isolated(|| {
        let closed = GATE.write().unwrap();
        set_unblock_limit(2);
        on_real_time(|| {
            let jobs = Vec::from_iter((0..200).map(|_| spawn(|| unblock(wait_at_gate))));
            for limit in [2, 150] {
                set_unblock_limit(limit);
                eventually(|| STARTED.load(SeqCst) >= limit);
                sleep(20 * MILLISECOND)?;
                assert_eq!(STARTED.load(SeqCst), limit);
            }
            set_unblock_limit(1);
            drop(closed);
            jobs.into_iter().try_for_each(|job| job.join()?)?;
            eventually(|| ENDED_THREADS.load(SeqCst) >= 149);

            let running = Arc::new(AtomicUsize::new(0));
            let alone = move || {
                assert_eq!(running.fetch_add(1, SeqCst), 0);
                thread::sleep(MILLISECOND);
                running.fetch_sub(1, SeqCst);
            };
            let jobs =
                Vec::from_iter((0..20).map(|_| alone.clone()).map(|it| spawn(|| unblock(it))));
            jobs.into_iter().try_for_each(|job| job.join()?)
        });
        assert_has(panic_of(|| set_unblock_limit(0)), "at least one thread");
    });
}
