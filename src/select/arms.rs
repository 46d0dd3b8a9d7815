//! What `select!` calls: a trait for each kind of arm, and the wait itself. Not part of the API.

#![allow(missing_docs, missing_debug_implementations)]

use std::io;
use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use crate::channel::SendError;
use crate::future::Completion;
use crate::scheduler::{self, Alarm, AnyOf, Event, Select, checkpoint, wait};

/// Declares the trait of one kind of arm, with what to say when a type lacks it. A pointer has the arms of its target.
macro_rules! arm {
    ($name:ident $(: $own:ident)?, $pointer:ident, $message:literal,
        fn event$(<$life:lifetime>)?($this:ident: $type:ty $(, $argument:ident: $argument_type:ty)?) -> $output:ty) => {
        #[doc(hidden)]
        #[diagnostic::on_unimplemented(message = $message, label = "not for this arm")]
        pub trait $name {
            $(type $own;)?

            fn event$(<$life>)?($this: $type $(, $argument: $argument_type)?) -> impl Event<Output = $output>;
        }

        #[diagnostic::do_not_recommend]
        impl<P: $pointer<Target: $name>> $name for P {
            $(type $own = <P::Target as $name>::$own;)?

            #[inline]
            #[track_caller]
            fn event$(<$life>)?($this: $type $(, $argument: $argument_type)?) -> impl Event<Output = $output> {
                <P::Target as $name>::event($this $(, $argument)?)
            }
        }
    };
}

arm!(RecvArm: Output, Deref, "`recv` takes a channel's receiver, `Signals` or a `Latch`, not `{Self}`",
    fn event(self: &Self) -> Self::Output);
arm!(SendArm: Value, Deref, "`send` and `send_from` take a channel's sender, not `{Self}`",
    fn event<'a>(self: &'a Self, value: &'a mut Option<Self::Value>) -> Result<(), SendError<Self::Value>>);
arm!(AcceptArm: Client, Deref, "`accept` takes one of turnwise's listeners, not `{Self}`",
    fn event(self: &Self) -> io::Result<Self::Client>);
arm!(ReadableArm, Deref, "`readable` takes turnwise's sockets, pipes, `Fd`, `TlsStream` or `Stdin`, not `{Self}`",
    fn event(self: &Self) -> io::Result<()>);
arm!(WritableArm, Deref, "`writable` takes turnwise's sockets, pipes, `Fd` or `TlsStream`, not `{Self}`",
    fn event(self: &Self) -> io::Result<()>);
arm!(ReadLineArm, Deref, "`read_line` takes turnwise's `Stdin`, not `{Self}`",
    fn event<'a>(self: &'a Self, line: &'a mut String) -> io::Result<usize>);
arm!(FinishedArm, Deref, "`finished` takes a task's handle, not `{Self}`; for a process, use `exited`",
    fn event(self: &Self) -> ());
arm!(ExitedArm, DerefMut, "`exited` takes turnwise's `Child`, not `{Self}`; for a task, use `finished`",
    fn event(self: &mut Self) -> io::Result<ExitStatus>);
arm!(TickArm, DerefMut, "`tick` takes turnwise's `Interval`, not `{Self}`",
    fn event(self: &mut Self) -> Instant);

/// A method call borrows a value and reborrows a reference alike, which `&mut` in a macro cannot.
pub trait Lend {
    #[inline]
    fn __lend(&mut self) -> &mut Self {
        self
    }
}

impl<T: ?Sized> Lend for T {}

pub struct Arm<E: Event> {
    arm: scheduler::Arm<Option<E>>,
    is_on: bool,
}

impl<E: Event> Arm<E> {
    #[inline]
    pub fn new(event: Option<E>) -> Self {
        Arm { is_on: event.is_some(), arm: scheduler::Arm::new(event) }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    #[inline]
    pub fn erased(&mut self) -> &mut dyn Event<Output = ()> {
        &mut self.arm
    }

    #[inline]
    pub fn into_output(self) -> Option<E::Output> {
        self.arm.into_output()
    }
}

/// `None` for an empty list.
#[track_caller]
pub fn recv_any<'a, R: RecvArm + 'a>(
    receivers: impl Iterator<Item = &'a R>,
    biased: bool,
) -> Option<impl Event<Output = (usize, R::Output)>> {
    AnyOf::new(receivers.map(R::event), biased)
}

#[inline]
pub fn future<F: Future>(future: Pin<&mut F>) -> impl Event<Output = F::Output> {
    scheduler::keep_budget_for_poll();
    Completion::new(future)
}

#[inline]
pub fn sleep(duration: Duration) -> impl Event<Output = ()> {
    Alarm::after(duration).ready_if_due()
}

#[inline]
pub fn sleep_until(deadline: Instant) -> impl Event<Output = ()> {
    Alarm::at(deadline).ready_if_due()
}

#[inline]
#[track_caller]
pub fn expect_an_arm(is_any_on: bool) {
    assert!(is_any_on, "every arm of this `select!` is turned off, and it has no `default`");
}

#[inline(always)]
#[track_caller]
pub fn choose<'a>(
    arms: &mut [&'a mut (dyn Event<Output = ()> + 'a)],
    biased: bool,
    has_default: bool,
) -> io::Result<()> {
    if !biased {
        scheduler::shuffle(arms);
    }
    let mut select = Select::new("an arm of a select", arms);
    if has_default {
        checkpoint(select.cost())?;
        select.attempt();
    } else {
        wait(&mut select)?;
    }
    Ok(())
}
