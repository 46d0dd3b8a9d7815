//! Samples a busy scheduler with `pprof` at 5 kHz, and checks where the time is said to go.

use std::error::Error;
use std::time::{Duration, Instant};
use std::{io, mem, ptr};

use pprof::{ProfilerGuard, Report};

const HERTZ: i32 = 5000;
const SPAN: Duration = Duration::from_secs(5);

/// Sends pprof's signal until it is dropped. pprof's own timer fires only at a tick of the kernel, which
/// may be as rare as 100 Hz.
struct FastTimer(libc::timer_t);

impl FastTimer {
    fn start() -> FastTimer {
        let period = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000_000 / i64::from(HERTZ) };
        let times = libc::itimerspec { it_interval: period, it_value: period };
        // SAFETY: zeros are a valid `sigevent`, and each pointer is to a live value of its type.
        unsafe {
            let (mut event, mut timer) = (mem::zeroed::<libc::sigevent>(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGPROF);
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
            assert_eq!(libc::timer_settime(timer, 0, &times, ptr::null_mut()), 0);
            FastTimer(timer)
        }
    }
}

impl Drop for FastTimer {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}

fn profile(work: impl FnOnce() -> io::Result<()>) -> Result<Report, Box<dyn Error>> {
    let profiler = ProfilerGuard::new(HERTZ)?;
    let timer = FastTimer::start();
    turnwise::run(work)?;
    drop(timer);
    Ok(profiler.report().build()?)
}

/// How many samples have all these functions on their stack.
fn samples_in(report: &Report, functions: &[&str]) -> isize {
    let count = |(stack, &count): (&pprof::Frames, &isize)| {
        let has = |name| stack.frames.iter().flatten().any(|symbol| symbol.name().contains(name));
        functions.iter().copied().all(has).then_some(count)
    };
    report.data.iter().filter_map(count).sum()
}

fn main() -> Result<(), Box<dyn Error>> {
    let switching = profile(|| {
        let start = Instant::now();
        while start.elapsed() < SPAN {
            beside::switch_in_every_way(1000)?;
        }
        Ok(())
    })?;
    println!("survived {} samples of switching", samples_in(&switching, &[]));
    assert!(samples_in(&switching, &[]) > 10_000);

    let computing = profile(|| beside::compute_for(SPAN))?;
    let all = samples_in(&computing, &[]);
    let long = samples_in(&computing, &["long_job"]);
    let short = samples_in(&computing, &["short_job", "resume_short_jobs"]);
    println!("of {all} samples, long_job has {long}, and short_job under its resumer has {short}");
    assert!(long > 2 * short && short > all / 8);
    Ok(())
}
