//! Coroutines that pass values both ways, with or without a scheduler.
//!
//! A [`Coroutine`] is not a task: it runs only when it is resumed, as part of whoever resumes it.
//! When it waits for I/O, that whole task waits, and it shares that task's
//! [cancellation](crate#cancellation) while it runs.

use std::cell::Cell;
use std::panic::{self, Location};
use std::rc::Rc;
use std::{fmt, io, mem, thread};

use crate::logging::write_log;
use crate::panics::{self, Payload, catch, ignore_panic};
use crate::scheduler::{self, GaveUp, Region, is_panic_foreign, span_floor};
use crate::spans::CoroutineSpans;
use crate::sys::stack::fibre::{Fibre, Suspender, Switch};
use crate::sys::stack::{DEFAULT_STACK_SIZE, Owner, StackPool};

/// How often a dropped coroutine may ignore the failure of `suspend` before it is made to panic.
const IGNORED_FAILURES: u32 = 1000;

/// What a resumed coroutine did next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step<Out, Ret> {
    /// It called [`Yielder::suspend`] with this value.
    Yield(Out),
    /// It returned this value.
    Return(Ret),
}

/// How far a coroutine has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// It has never been resumed.
    New,
    /// It is inside [`Yielder::suspend`].
    Suspended,
    /// It has returned or panicked.
    Finished,
}

/// A function on a stack of its own, which can suspend from any call depth.
///
/// ```
/// use turnwise::coroutine::{Coroutine, Step};
///
/// let mut total = Coroutine::new(|yielder, first: u32| {
///     let second = yielder.suspend("more")?;
///     std::io::Result::Ok(first + second)
/// });
/// assert!(matches!(total.resume(1), Step::Yield("more")));
/// assert!(matches!(total.resume(2), Step::Return(Ok(3))));
/// ```
///
/// One that takes no input and returns `io::Result<()>` is an iterator, whose last item is its error
/// if it has one:
///
/// ```
/// let squares = turnwise::Coroutine::new(|yielder, ()| (1..4).try_for_each(|n| yielder.suspend(n * n)));
/// assert_eq!(squares.collect::<std::io::Result<Vec<_>>>()?, [1, 4, 9]);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// Dropped half way, it is cancelled and run to its end, so its destructors run; a panic on that way
/// is logged and goes no further.
///
/// It cannot borrow, since forgetting it would outlast the borrow, and it cannot change thread:
///
/// ```compile_fail,E0373
/// let local = 1;
/// let coroutine = turnwise::Coroutine::<(), (), _>::new(|_, ()| println!("{local}"));
/// ```
///
/// ```compile_fail,E0277
/// let mut coroutine = turnwise::Coroutine::<(), (), ()>::new(|_, ()| ());
/// std::thread::spawn(move || coroutine.resume(()));
/// ```
pub struct Coroutine<In, Out, Ret> {
    /// `None` once it has finished. Its input is `None` when it is being dropped.
    fibre: Option<Fibre<Option<In>, Out, Ending<Ret>>>,
    started: bool,
    /// Whether the body is running. It is on the heap because the compiler may drop a store to `self`
    /// that the same call undoes.
    running: Rc<Cell<bool>>,
    region: Region,
    spans: CoroutineSpans,
    pool: Rc<StackPool>,
}

impl<In: 'static, Out: 'static, Ret: 'static> Coroutine<In, Out, Ret> {
    /// Makes a coroutine with a stack of 1 MiB. The first `resume` calls `body` with its value.
    ///
    /// # Panics
    ///
    /// If no stack can be had.
    #[track_caller]
    pub fn new(body: impl FnOnce(&Yielder<In, Out>, In) -> Ret + 'static) -> Self {
        match Coroutine::with_stack_size(DEFAULT_STACK_SIZE, body) {
            Ok(coroutine) => coroutine,
            Err(error) => panic!("failed to make a coroutine: {error}"),
        }
    }

    /// As [`Coroutine::new`], with a stack of `bytes`, rounded up to a multiple of 64 KiB.
    ///
    /// # Errors
    ///
    /// If no stack can be had. The message names the limit.
    #[track_caller]
    pub fn with_stack_size(
        bytes: usize,
        body: impl FnOnce(&Yielder<In, Out>, In) -> Ret + 'static,
    ) -> io::Result<Self> {
        let pool = StackPool::current();
        let stack = pool.take(pool.reserve(bytes)?);
        let owner = Owner { kind: &"coroutine", name: None, site: Location::caller() };
        let fibre = Fibre::new(stack, owner, move |suspender, first: Option<In>| {
            let resumed_in_panic = Cell::new(thread::panicking());
            let yielder = Yielder { suspender, failures: Cell::new(0), resumed_in_panic };
            catch(|| first.map(|first| body(&yielder, first)))
        });
        Ok(Coroutine {
            fibre: Some(fibre),
            started: false,
            running: Rc::default(),
            region: Region::for_coroutine(),
            spans: CoroutineSpans::default(),
            pool,
        })
    }
}

impl<In, Out, Ret> Coroutine<In, Out, Ret> {
    /// Runs the coroutine until it suspends or returns. `value` is what its `suspend` returns.
    ///
    /// # Panics
    ///
    /// With the body's panic, and if the coroutine has finished.
    #[inline(always)]
    #[track_caller]
    pub fn resume(&mut self, value: In) -> Step<Out, Ret> {
        assert!(self.fibre.is_some(), "a coroutine was resumed after it had finished");
        match self.switch(Some(value)) {
            Switch::Suspended(value) => Step::Yield(value),
            Switch::Ended(Ok(value)) => Step::Return(value.expect("the body got a value")),
            Switch::Ended(Err(payload)) => panic::resume_unwind(payload),
        }
    }

    /// How far the coroutine has come.
    pub fn status(&self) -> Status {
        match self.fibre {
            None => Status::Finished,
            Some(_) if self.started => Status::Suspended,
            Some(_) => Status::New,
        }
    }

    #[inline(always)]
    fn switch(&mut self, input: Option<In>) -> Switch<Out, Result<Option<Ret>, Payload>> {
        self.started = true;
        let fibre = self.fibre.as_mut().expect("it has not finished");
        self.running.set(true);
        let switch = self.spans.resume_inside(
            span_floor,
            #[inline(always)]
            || {
                self.region.resume_inside(
                    #[inline(always)]
                    || fibre.resume(input),
                )
            },
        );
        self.running.set(false);
        if let Some(fibre) = self.fibre.take_if(|_| matches!(switch, Switch::Ended(_))) {
            self.pool.give_back(fibre.into_stack());
            self.spans = CoroutineSpans::default();
        }
        switch
    }
}

impl<In, Out, Ret> Drop for Coroutine<In, Out, Ret> {
    fn drop(&mut self) {
        // `process::exit` in the body runs the destructor of a thread-local that owns the coroutine.
        // Whatever the body uses is then leaked, as a fibre always is.
        if self.running.get() {
            mem::forget(mem::take(&mut self.spans));
            return mem::forget(mem::replace(&mut self.region, Region::for_coroutine()));
        }
        if self.fibre.is_none() {
            return;
        }
        self.region.cancel();
        // From here on `suspend` does not switch, so one resume reaches the end.
        let Switch::Ended(ending) = self.switch(None) else { return };
        if let Err(payload) = ending.and_then(|value| catch(|| drop(value))) {
            let message = panics::message(&payload).unwrap_or("(no message)");
            write_log!(Error, "a coroutine panicked while it was dropped: {message}");
            ignore_panic(|| drop(payload));
        }
    }
}

impl<Out> Iterator for Coroutine<(), Out, io::Result<()>> {
    type Item = io::Result<Out>;

    #[inline]
    fn next(&mut self) -> Option<io::Result<Out>> {
        self.fibre.as_ref()?;
        match self.resume(()) {
            Step::Yield(value) => Some(Ok(value)),
            Step::Return(result) => result.err().map(Err),
        }
    }
}

impl<Out> std::iter::FusedIterator for Coroutine<(), Out, io::Result<()>> {}

impl<In, Out, Ret> fmt::Debug for Coroutine<In, Out, Ret> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coroutine").field("status", &self.status()).finish_non_exhaustive()
    }
}

/// Lets a coroutine's body hand a value to whoever resumed it.
pub struct Yielder<In, Out> {
    suspender: Suspender<Option<In>, Out>,
    /// How often `suspend` has reported that the coroutine was dropped.
    failures: Cell<u32>,
    /// Whether the resumer was already panicking. If so, `thread::panicking()` says nothing about the body.
    resumed_in_panic: Cell<bool>,
}

impl<In, Out> Yielder<In, Out> {
    /// Makes the current `resume` return `value`, and returns the value of the next.
    ///
    /// # Errors
    ///
    /// [Cancellation](crate#cancellation) once the coroutine has been dropped, even in a shield, and
    /// while the body unwinds. If the coroutine was resumed during another panic, a panic of its own cannot be told
    /// from that one. It then suspends, and the thread counts as panicking until it has unwound.
    ///
    /// # Panics
    ///
    /// If called from another task or coroutine, or if its failure is ignored a thousand times.
    #[inline(always)]
    #[track_caller]
    pub fn suspend(&self, value: Out) -> io::Result<In> {
        assert!(
            self.suspender.is_current(),
            "a yielder was used from another task or coroutine than its own"
        );
        if thread::panicking() && !self.resumed_in_panic.get() && !is_panic_foreign() {
            return Err(scheduler::cut_short(GaveUp::Cancelled).into());
        }
        if self.failures.get() == 0 {
            let input = self.suspender.suspend(value);
            self.resumed_in_panic.set(thread::panicking());
            if let Some(input) = input {
                return Ok(input);
            }
        }
        Err(self.fail())
    }

    #[cold]
    #[track_caller]
    fn fail(&self) -> io::Error {
        self.failures.update(|failures| failures.saturating_add(1));
        // It panics only once, since the next call could come from a destructor that this panic runs.
        assert!(
            self.failures.get() != IGNORED_FAILURES,
            "a coroutine keeps suspending although it was dropped; return when `suspend` fails"
        );
        scheduler::cut_short(GaveUp::Cancelled).into()
    }
}

impl<In, Out> fmt::Debug for Yielder<In, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Yielder").finish_non_exhaustive()
    }
}

/// What the body returned, `None` if it never started, or its panic.
type Ending<Ret> = Result<Option<Ret>, Payload>;
