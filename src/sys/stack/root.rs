//! Root fibres: those that the thread itself resumes. Each runs one [`Job`] after another.
//!
//! [`pause`] stops a root from any depth, also from a fibre nested in it:
//!
//! ```text
//!   thread's stack        root's stack        nested fibre's stack
//!   Root::resume  ----->  Fibre::resume ----> pause
//!         ^                                     |
//!         '-------------------------------------'
//! ```
//!
//! A root that is in the middle of a job is never unwound and its stack is never freed: dropping one leaks
//! it. Between jobs, nothing on its stack needs a drop.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::convert::Infallible;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use corosensei::{Coroutine, CoroutineResult};

use super::frame_pointer::{AfterZero, keep_frame_pointer};
use super::pointer::stack_pointer;
use super::pool::{Reservation, StackPool};
use super::slab::{ClassIndex, HeaderPointer, Owner, Stack};
use crate::sys::prefetch;

/// A root's work: a function that catches its own panics, and its argument. One that never runs is leaked.
pub(crate) struct Job {
    run: unsafe fn(NonNull<()>),
    argument: NonNull<()>,
}

impl Job {
    /// # Safety
    ///
    /// It is sound to call `run` with `argument` once, on this thread, whenever the job is started.
    #[inline]
    pub unsafe fn new(run: unsafe fn(NonNull<()>), argument: NonNull<()>) -> Job {
        Job { run, argument }
    }

    /// Begins to load so many `bytes` of its argument.
    #[inline]
    pub fn prefetch(&self, bytes: usize) {
        prefetch::bytes(self.argument.addr().get(), bytes);
    }
}

/// Why a job has paused. This layer only passes it on.
#[derive(Clone, Copy)]
pub(crate) enum Pause {
    Yielded,
    Parked,
}

/// Why a root has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    Yielded,
    Parked,
    /// The job has returned, and the root can take another.
    Ended,
}

/// What a root says as it stops, in one register: zero if its job has ended, and else the stack pointer, with
/// the lowest bit set if the job has parked.
#[derive(Clone, Copy)]
struct Report(usize);

impl Report {
    const ENDED: Report = Report(0);

    #[inline(always)]
    fn paused(why: Pause) -> Report {
        Report(stack_pointer() + usize::from(matches!(why, Pause::Parked)))
    }

    #[inline]
    fn stop(self) -> Stop {
        match self.0 {
            0 => Stop::Ended,
            word if word & 1 == 0 => Stop::Yielded,
            _ => Stop::Parked,
        }
    }

    /// About where the deepest live frame ends.
    #[inline]
    fn paused_at(self) -> Option<usize> {
        Some(self.0).filter(|&word| word != 0)
    }
}

/// What a root is resumed for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Run,
    /// Put a backtrace in `BACKTRACE`, and pause again.
    Backtrace,
}

type Yielder = corosensei::Yielder<Request, Report>;

thread_local! {
    /// The yielder of the root that is running, or null.
    static RUNNING: Cell<*const Yielder> = const { Cell::new(ptr::null()) };
    static NEXT_JOB: Cell<Option<Job>> = const { Cell::new(None) };
    /// It needs no destructor, as its value is taken at once.
    static BACKTRACE: ManuallyDrop<Cell<Option<Backtrace>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// A root may resume other fibres, but never another root.
pub(crate) struct Root {
    coroutine: ManuallyDrop<Coroutine<Request, Report, Infallible, Stack>>,
    last_report: Report,
    header: HeaderPointer,
    class: ClassIndex,
    /// The pause in which dead pages were last given back, and how many bytes were live then.
    last_trim: (u64, usize),
}

impl Root {
    pub fn new(stack: Stack) -> Root {
        let (header, class) = (stack.header(), stack.class());
        let captured = AfterZero::new(header);
        let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder, _| {
            let header = captured.into_inner();
            keep_frame_pointer();
            // It never returns. That would switch from a function of corosensei's with no frame pointer.
            loop {
                if let Some(job) = NEXT_JOB.take() {
                    RUNNING.set(yielder);
                    // SAFETY: the job's maker has vouched for this one call, and we run on that stack.
                    unsafe {
                        (job.run)(job.argument);
                        header.clear();
                    }
                }
                yielder.suspend(Report::ENDED);
            }
        });
        Root {
            coroutine: ManuallyDrop::new(coroutine),
            last_report: Report::ENDED,
            header,
            class,
            last_trim: (0, 0),
        }
    }

    /// Whether its stack would do for that reservation.
    #[inline]
    pub fn fits(&self, reservation: &Reservation) -> bool {
        self.class == reservation.class()
    }

    /// Gives the root a job, and runs that until it stops.
    #[inline(always)]
    pub fn start(&mut self, job: Job, owner: impl FnOnce() -> Owner) -> Stop {
        assert!(!self.has_job(), "a root has one job at a time");
        let owner = owner();
        // SAFETY: the stack is ours.
        unsafe { self.header.set(owner) };
        NEXT_JOB.set(Some(job));
        self.resume()
    }

    /// Goes on with the job until it stops again.
    #[inline(always)]
    pub fn resume(&mut self) -> Stop {
        let CoroutineResult::Yield(report) = self.coroutine.resume(Request::Run);
        RUNNING.set(ptr::null());
        self.last_report = report;
        report.stop()
    }

    pub fn has_yielded(&self) -> bool {
        self.last_report.stop() == Stop::Yielded
    }

    #[inline]
    fn has_job(&self) -> bool {
        self.last_report.paused_at().is_some()
    }

    /// Begins to load a paused job's stack: so many bytes `below` the place where it has paused, so many `above`, and
    /// its very top.
    #[inline]
    pub fn prefetch(&self, below: usize, above: usize) {
        if let Some(address) = self.last_report.paused_at() {
            prefetch::bytes(address - below, below + above);
            // corosensei's `resume` writes the caller's stack pointer there.
            prefetch::bytes(self.header.top() - size_of::<[usize; 2]>(), 1);
        }
    }

    /// The backtrace of a paused job. None of its code runs.
    pub fn backtrace(&mut self) -> Option<Backtrace> {
        if self.has_job() {
            self.coroutine.resume(Request::Backtrace);
        }
        BACKTRACE.with(|backtrace| backtrace.take())
    }

    /// Gives back the pages that a paused job has touched in calls that have since returned. None of its
    /// code runs. Returns how many bytes of its stack are live.
    ///
    /// `pause` may give this pause a number of its own, above zero. The work is then done only once.
    pub fn discard_dead_pages(&mut self, pool: &StackPool, pause: Option<u64>) -> usize {
        if let Some(address) = self.last_report.paused_at()
            && pause != Some(self.last_trim.0)
        {
            // SAFETY: the root is paused just below that address, on its own stack or on that of a fibre
            // nested in it. Only the small frames of the switch lie deeper.
            self.last_trim = (pause.unwrap_or(0), unsafe { pool.discard_below(address) });
        }
        self.last_trim.1
    }

    /// The stack of a root that has no job.
    #[inline]
    pub fn into_stack(self) -> Stack {
        assert!(!self.has_job(), "a root's stack is in use until its job ends");
        let mut coroutine = ManuallyDrop::into_inner(self.coroutine);
        // SAFETY: between jobs, nothing on the stack is borrowed or needs a drop.
        unsafe { coroutine.force_reset() };
        coroutine.into_stack()
    }
}

/// Stops the running root until it is resumed.
///
/// This and all its callers on a hot path are inlined: a function that returns after a stack switch
/// misleads the processor's return predictor, which costs more than the switch.
#[inline(always)]
pub(crate) fn pause(why: Pause) {
    // SAFETY: the pointer is set only while its root runs, so we are on that root's stack or on one
    // nested in it, and the yielder outlives this call. Nested fibres stay borrowed by their
    // `resume` frames meanwhile, so nobody else can enter them.
    let yielder = unsafe { RUNNING.get().as_ref() }.expect("a root fibre is running");
    if yielder.suspend(Report::paused(why)) != Request::Run {
        keep_frame_pointer();
        answer_requests(yielder);
    }
    RUNNING.set(yielder);
}

#[cold]
#[inline(never)]
fn answer_requests(yielder: &Yielder) {
    keep_frame_pointer();
    loop {
        // The unwinder runs on the asker's stack, as this one may be nearly full.
        let captured = yielder.on_parent_stack(Backtrace::force_capture);
        BACKTRACE.with(|backtrace| backtrace.set(Some(captured)));
        if yielder.suspend(Report::paused(Pause::Parked)) == Request::Run {
            return;
        }
    }
}
