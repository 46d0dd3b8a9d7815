//! Finding bugs that depend on the order in which tasks run.

use std::env;

use crate::Builder;
use crate::scheduler::report::{self, catch};

const REPLAY_VARIABLE: &str = "TURNWISE_SEED";

/// Runs `test` as a main task once for each seed, on [virtual time](Builder::virtual_time) and in
/// the [order](Builder::seed) that the seed gives.
///
/// If the environment variable `TURNWISE_SEED` is set, only that seed runs. Tasks switch only where
/// they wait or yield, and a seed cannot fix the timing of real sockets, threads or processes. Another
/// task's panic fails the test only if it reaches `test`, so join tasks or use a scope.
///
/// ```
/// use turnwise::sync::Mutex;
///
/// turnwise::testing::explore(0..100, || {
///     let count = Mutex::new(0);
///     turnwise::scope(|scope| {
///         for _ in 0..3 {
///             scope.spawn(|| *count.lock().unwrap() += 1);
///         }
///     });
///     assert_eq!(count.into_inner(), 3);
/// });
/// ```
///
/// # Panics
///
/// At the first seed under which `test` panics or deadlocks. The message gives the seed and how to
/// replay it. Also if there is no seed, or `TURNWISE_SEED` is not a number.
#[track_caller]
pub fn explore(seeds: impl IntoIterator<Item = u64>, mut test: impl FnMut()) {
    let replay = env::var_os(REPLAY_VARIABLE).map(|text| {
        let seed = text.to_str().and_then(|text| text.trim().parse::<u64>().ok());
        seed.unwrap_or_else(|| panic!("{REPLAY_VARIABLE} must be a whole number, not {text:?}"))
    });
    let mut seeds =
        replay.into_iter().chain(seeds.into_iter().take_while(|_| replay.is_none())).peekable();
    assert!(seeds.peek().is_some(), "`explore` was given no seed, so it would test nothing");
    for seed in seeds {
        let cause = match Builder::new()
            .virtual_time()
            .seed(seed)
            .run(|| catch(&mut test).map_err(fail_fast))
        {
            Ok(Ok(())) => continue,
            Ok(Err(message)) => message,
            Err(error) => error.to_string(),
        };
        panic!("failed with seed {seed}; replay it with {REPLAY_VARIABLE}={seed}\n{cause}");
    }
}

/// Ends the run as a panic in `main` would, and keeps the message.
fn fail_fast(payload: report::Payload) -> String {
    crate::scheduler::current::with_scheduler(|scheduler| scheduler.shut_down());
    report::message(&payload).unwrap_or("a panic without a message").to_owned()
}
