//! Fibres: functions on stacks of their own, which can stop half way and go on later.
//!
//! A fibre that has not ended is never unwound and its stack is never freed: dropping one
//! leaks it. A body catches its own panics; one that escapes aborts.
//!
//! A [`Root`] is a fibre that [`pause`] can stop from any depth, also from a fibre nested in it:
//!
//! ```text
//!   thread's stack        root's stack        nested fibre's stack
//!   Root::resume  ----->  Fibre::resume ----> pause
//!         ^                                     |
//!         '-------------------------------------'
//! ```

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

use corosensei::{Coroutine, CoroutineResult};

use super::frame_pointer::{AfterZero, keep_frame_pointer};
use super::pointer::stack_pointer;
use super::pool::StackPool;
use super::slab::{Owner, Stack};
use crate::panics::abort;

/// What a resumed fibre did next.
pub(crate) enum Switch<Out, Ret> {
    Suspended(Out),
    Ended(Ret),
}

/// It gives `None` when the body has returned.
type Yielder<In, Out> = corosensei::Yielder<In, Option<Out>>;

pub(crate) struct Fibre<In, Out, Ret>(
    ManuallyDrop<Coroutine<In, Option<Out>, Infallible, Stack>>,
    PhantomData<fn() -> Ret>,
);

impl<In: 'static, Out: 'static, Ret: 'static> Fibre<In, Out, Ret> {
    /// Prepares `body`. It is boxed because corosensei takes only small, modestly aligned closures.
    pub fn new(
        stack: Stack,
        owner: Owner,
        body: impl FnOnce(Suspender<In, Out>, In) -> Ret + 'static,
    ) -> Self {
        let span = stack.span();
        let body = Box::new(body);
        Fibre::with_small_body(stack, owner, move |yielder, first| {
            let lease = Rc::new(());
            let value = body(Suspender { yielder, span, _lease: lease.clone() }, first);
            // The next fibre on this stack could otherwise use it, and pass for this one.
            if Rc::strong_count(&lease) > 1 {
                abort("a fibre's suspender has outlived it");
            }
            value
        })
    }

    #[inline(always)]
    fn with_small_body<F>(mut stack: Stack, owner: Owner, body: F) -> Self
    where
        F: FnOnce(&Yielder<In, Out>, In) -> Ret + 'static,
    {
        const { assert!(size_of::<AfterZero<F>>() <= 1024 && align_of::<F>() <= 16) };
        stack.set_owner(owner);
        let body = AfterZero::new(body);
        let coroutine = Coroutine::with_stack(stack, move |yielder, first| {
            let mut value = ManuallyDrop::new(body.into_inner()(yielder, first));
            RETURNED.set((&raw mut value).cast());
            // A return would switch from a function of corosensei's that has no frame pointer.
            keep_frame_pointer();
            loop {
                yielder.suspend(None);
            }
        });
        Fibre(ManuallyDrop::new(coroutine), PhantomData)
    }
}

impl<In, Out, Ret> Fibre<In, Out, Ret> {
    #[inline(always)]
    pub fn resume(&mut self, input: In) -> Switch<Out, Ret> {
        let CoroutineResult::Yield(suspended) = self.0.resume(input);
        match suspended {
            Some(value) => Switch::Suspended(value),
            // SAFETY: only the fibre's last switch gives `None`, and it has just pointed `RETURNED` at a
            // `Ret` that it never drops. Nothing else on its stack is borrowed or needs a drop.
            None => unsafe {
                self.0.force_reset();
                Switch::Ended(RETURNED.get().cast::<Ret>().read())
            },
        }
    }

    /// The stack of a fibre that has ended.
    #[inline(always)]
    pub fn into_stack(self) -> Stack {
        assert!(self.0.done(), "a fibre's stack is in use until it ends");
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is never used or dropped again.
        let mut stack = unsafe { ManuallyDrop::take(&mut this.0) }.into_stack();
        stack.clear_owner();
        stack
    }
}

/// Lets a fibre's body return to whoever resumed it.
///
/// It cannot outlive the body: the fibre aborts the process rather than end while this exists. A
/// lifetime would say the same, but the public `Yielder` that holds this has none.
pub(crate) struct Suspender<In, Out> {
    /// Lives at the top of the fibre's stack.
    yielder: *const Yielder<In, Out>,
    span: Range<usize>,
    _lease: Rc<()>,
}

impl<In, Out> Suspender<In, Out> {
    /// Whether the caller runs on this fibre itself, not on one that it resumed or spawned.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        self.span.contains(&stack_pointer())
    }

    #[inline(always)]
    pub fn suspend(&self, value: Out) -> In {
        assert!(self.is_current(), "a fibre can only suspend itself");
        keep_frame_pointer();
        // SAFETY: the fibre has not ended while `self` exists, so its yielder is alive. We are on its
        // stack, so it is the one that is running.
        unsafe { (*self.yielder).suspend(Some(value)) }
    }
}

/// Why a root fibre stopped. This layer only passes it on. It fills a register, so the switch need not
/// widen it.
#[derive(Clone, Copy)]
#[repr(usize)]
pub(crate) enum Pause {
    Yielded,
    Parked,
}

/// What a root fibre is resumed for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Run,
    /// Put a backtrace in `BACKTRACE`, and pause again.
    Backtrace,
    /// Put the stack pointer in `PAUSED_AT`, and pause again.
    StackPointer,
}

thread_local! {
    /// The yielder of the root fibre that is running, or null.
    static RUNNING: Cell<*const Yielder<Request, Pause>> = const { Cell::new(ptr::null()) };
    /// It needs no destructor, as its value is taken at once.
    static BACKTRACE: ManuallyDrop<Cell<Option<Backtrace>>> = const { ManuallyDrop::new(Cell::new(None)) };
    /// Where the result of the fibre that has just ended lies, on its stack.
    static RETURNED: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
    static PAUSED_AT: Cell<usize> = const { Cell::new(0) };
}

/// A fibre that the thread itself resumes. It may resume other fibres, but never another root.
pub(crate) struct Root(Fibre<Request, Pause, ()>);

impl Root {
    #[inline(always)]
    pub fn new(stack: Stack, owner: Owner, body: impl FnOnce() + 'static) -> Root {
        Root(Fibre::with_small_body(stack, owner, move |yielder, _| {
            RUNNING.set(yielder);
            body();
        }))
    }

    #[inline(always)]
    pub fn resume(&mut self) -> Switch<Pause, ()> {
        let switch = self.0.resume(Request::Run);
        RUNNING.set(ptr::null());
        switch
    }

    fn is_paused(&self) -> bool {
        self.0.0.started() && !self.0.0.done()
    }

    /// The backtrace of a paused root. None of its body's code runs.
    pub fn backtrace(&mut self) -> Option<Backtrace> {
        if self.is_paused() {
            self.0.resume(Request::Backtrace);
        }
        BACKTRACE.with(|backtrace| backtrace.take())
    }

    /// Gives back the pages that a paused root has touched in calls that have since returned. None of
    /// its body's code runs. Returns how many bytes of its stack are live.
    pub fn discard_dead_pages(&mut self, pool: &StackPool) -> usize {
        if !self.is_paused() {
            return 0;
        }
        self.0.resume(Request::StackPointer);
        // SAFETY: the root is paused just below that address, on its own stack or on that of a fibre
        // nested in it. Only the small frames of the switch lie deeper.
        unsafe { pool.discard_below(PAUSED_AT.get()) }
    }

    #[inline(always)]
    pub fn into_stack(self) -> Stack {
        self.0.into_stack()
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
    let request = yielder.suspend(Some(why));
    if request != Request::Run {
        keep_frame_pointer();
        answer_requests(yielder, request);
    }
    RUNNING.set(yielder);
}

#[cold]
#[inline(never)]
fn answer_requests(yielder: &Yielder<Request, Pause>, mut request: Request) {
    keep_frame_pointer();
    loop {
        match request {
            Request::Run => return,
            Request::Backtrace => {
                // The unwinder runs on the asker's stack, as this one may be nearly full.
                let captured = yielder.on_parent_stack(Backtrace::force_capture);
                BACKTRACE.with(|backtrace| backtrace.set(Some(captured)));
            }
            Request::StackPointer => PAUSED_AT.set(stack_pointer()),
        }
        request = yielder.suspend(Some(Pause::Parked));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::{env, panic::Location, process::Command};

    use super::*;

    #[test]
    fn a_suspender_cannot_outlive_its_fibre() {
        const NAME: &str = "sys::stack::fibre::tests::a_suspender_cannot_outlive_its_fibre";
        if env::var_os(NAME).is_some() {
            let (pool, site) = (StackPool::current(), Location::caller());
            let (stack, owner) =
                (pool.take(pool.reserve(1).unwrap()), Owner { kind: &"", name: None, site });
            Fibre::<(), (), _>::new(stack, owner, |suspender, ()| suspender).resume(());
        } else {
            let child = Command::new(env::current_exe().unwrap())
                .args([NAME, "--exact"])
                .env(NAME, "")
                .output();
            assert_eq!(child.unwrap().status.signal(), Some(libc::SIGABRT));
        }
    }
}
