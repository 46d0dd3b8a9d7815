//! Fibres: functions on stacks of their own, which can stop half way and go on later.
//!
//! A fibre that has not ended is never unwound and its stack is never freed: dropping one
//! leaks it. A body catches its own panics; one that escapes aborts.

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
        // SAFETY: the stack is ours.
        unsafe { stack.header().set(owner) };
        let body = AfterZero::new((stack.span(), Box::new(body)));
        let coroutine = Coroutine::with_stack(stack, move |yielder: &Yielder<In, Out>, first| {
            let ((span, body), lease) = (body.into_inner(), Rc::new(()));
            let suspender = Suspender { yielder, span, _lease: lease.clone() };
            let mut value = ManuallyDrop::new(body(suspender, first));
            // The next fibre on this stack could otherwise use the suspender, and pass for this fibre.
            if Rc::into_inner(lease).is_none() {
                abort("a fibre's suspender has outlived it");
            }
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
    #[inline]
    pub fn into_stack(self) -> Stack {
        assert!(self.0.done(), "a fibre's stack is in use until it ends");
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is never used or dropped again.
        let stack = unsafe { ManuallyDrop::take(&mut this.0) }.into_stack();
        // SAFETY: the stack is ours.
        unsafe { stack.header().clear() };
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
    #[inline]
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

thread_local! {
    /// Where the result of the fibre that has just ended lies, on its stack.
    static RETURNED: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
}

#[cfg(test)]
mod tests;
