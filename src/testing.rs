//! Finding bugs that depend on the order in which tasks run.

use std::env;

use crate::Builder;
use crate::panics::{self, catch};
use crate::scheduler::{self, Watching};
use crate::task::unjoined;

const REPLAY_VARIABLE: &str = "TURNWISE_SEED";

/// Runs `test` as a main task once for each seed, on [virtual time](Builder::virtual_time) and in
/// the [order](Builder::seed) that the seed gives.
///
/// If the environment variable `TURNWISE_SEED` is set, only that seed runs. Tasks switch only in calls that can wait,
/// and a seed cannot fix the timing of real sockets, threads or processes.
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
/// A panic in any task fails the test unless a `join` or a scope takes it. That holds to the end of the run, so a daemon
/// must not unwrap the error that cancels it.
///
/// ```should_panic
/// turnwise::testing::explore(0..10, || {
///     turnwise::spawn(|| assert_eq!(1 + 1, 3)); // Nobody joins it.
/// });
/// ```
///
/// # Panics
///
/// At the first seed under which a task panics in that way, or the tasks deadlock. The message gives the seed and how to
/// replay it. Also if there is no seed, or `TURNWISE_SEED` is not a number.
///
/// A task that blocks the whole thread, as on a std lock that another task holds, cannot be made to panic. The
/// [watchdog](Builder::watchdog) names it and the seed after 1 s, and aborts the process after 5 s.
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
        let (failure, mut causes) = unjoined::collect(|| failure_under(seed, &mut test));
        causes.extend(failure);
        assert!(causes.is_empty(), "failed with {}\n{}", replay_hint(seed), causes.join("\n"));
    }
}

fn replay_hint(seed: u64) -> String {
    format!("seed {seed}; replay it with {REPLAY_VARIABLE}={seed}")
}

/// Runs `test` once, and says why it failed if it did.
#[track_caller]
fn failure_under(seed: u64, test: impl FnOnce()) -> Option<String> {
    let mut builder = Builder::new().virtual_time().seed(seed);
    builder.0.watchdog = Watching::Test(replay_hint(seed).into());
    let outcome = builder.run(|| catch(test).map_err(fail_fast));
    outcome.map_or_else(|error| Some(error.to_string()), Result::err)
}

/// Ends the run as a panic in `main` would, and keeps the message.
fn fail_fast(payload: panics::Payload) -> String {
    scheduler::shut_down();
    panics::message(&payload).unwrap_or("a panic without a message").to_owned()
}
