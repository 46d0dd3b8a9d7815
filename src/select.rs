//! `select!`: the one wait primitive, on several events.

/// Waits for the first of several events, and runs its arm. Exactly one arm takes effect.
///
/// | Arm | Ready when | The pattern gets |
/// |---|---|---|
/// | `recv(receiver) -> p` | a value or disconnection comes | `Result<T, RecvError>` |
/// | `recv(signals) -> p` | a signal comes | `io::Result<Signal>` |
/// | `recv(latch) -> p` | the latch is set | `io::Result<()>` |
/// | `send(sender, value) -> p` | the value is sent, or cannot ever be | `Result<(), SendError<T>>` |
/// | `send_from(sender, &mut option) -> p` | the same | the same |
/// | `readable(socket) -> p`, `writable(socket) -> p` | a call would not wait | `io::Result<()>` |
/// | `finished(handle)` | the task has ended | |
/// | `future(&mut pinned) -> p` | the future is ready | its output |
/// | `sleep(duration)`, `sleep_until(instant)` | the time has come | |
/// | `default` | no other arm is ready at once | |
///
/// Every arm's arguments are evaluated first, once. So `send` drops its value if another arm wins;
/// `send_from` leaves it in the `Option`, which must not be empty. A body runs after the wait is over,
/// and may wait, `break` or `return`.
///
/// In the same way, a future that loses is dropped if the arm was given it, and kept if it was only lent. Polling it
/// may have had effects. Once it has won, do not lend it again.
///
/// An arm queues behind tasks that already wait for the same thing, so it is not ready while they do.
///
/// A `sleep` arm counts from each `select!` anew, so beside a busy arm it may never be ready. For a
/// deadline or a steady beat in a loop, use `sleep_until`.
///
/// Among arms that are ready together the choice is random, but the same in each run of the program.
/// Start with `biased;` to prefer them in the order written. No task is spawned.
///
/// ```
/// use std::time::Duration;
/// use turnwise::{channel, select};
///
/// let heard = turnwise::run(|| {
///     let (sender, receiver) = channel::unbounded();
///     turnwise::spawn(move || sender.send("hello"));
///     select! {
///         recv(receiver) -> message => message.ok(),
///         sleep(Duration::from_secs(60)) => None,
///     }
/// })?;
/// assert_eq!(heard, Some("hello"));
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// The whole is an `io::Result` of the arms' type. It fails only on
/// [cancellation](crate#cancellation), and then no arm has taken effect.
///
/// # Panics
///
/// If it has to wait outside a task.
#[macro_export]
macro_rules! select {
    (biased; $($arms:tt)+) => { $crate::__select_arms!([true] [] [] $($arms)+) };
    ($($arms:tt)+) => { $crate::__select_arms!([false] [] [] $($arms)+) };
}

/// Parses one arm at a time. The state is `[biased] [arms so far] [default]`. Macro hygiene gives each
/// arm its own `source`, `value`, `arm` and `output`.
#[doc(hidden)]
#[macro_export]
macro_rules! __select_arms {
    ($biased:tt $arms:tt $default:tt , $($rest:tt)*) => {
        $crate::__select_arms!($biased $arms $default $($rest)*)
    };
    ($biased:tt $arms:tt [] default => $body:block $($rest:tt)*) => {
        $crate::__select_arms!($biased $arms [$body] $($rest)*)
    };
    ($biased:tt $arms:tt [] default => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select_arms!($biased $arms [$body] $($($rest)*)?)
    };
    ($biased:tt [$($arms:tt)*] $default:tt $kind:ident ($($argument:tt)*) $(-> $pattern:pat)? => $body:block $($rest:tt)*) => {
        $crate::__select_arms!($biased [$($arms)* (arm output $kind ($($argument)*) [$($pattern)?] $body)] $default $($rest)*)
    };
    ($biased:tt [$($arms:tt)*] $default:tt $kind:ident ($($argument:tt)*) $(-> $pattern:pat)? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select_arms!($biased [$($arms)* (arm output $kind ($($argument)*) [$($pattern)?] $body)] $default $($($rest)*)?)
    };
    ([$biased:tt] [$(($arm:ident $output:ident $kind:ident $arguments:tt [$($pattern:pat)?] $body:expr))+] [$($default:expr)?]) => {{
        $(let $output;)+
        // The arms' borrows end with this block, so that a body can move what its arm watched.
        let waited = {
            $($crate::__select_event!($arm $kind $arguments);)+
            let has_default = false $(|| { stringify!($default); true })?;
            let waited = $crate::__select::choose(&mut [$($arm.erased()),+], $biased, has_default);
            $($output = $arm.into_output();)+
            waited
        };
        #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::unit_arg)]
        let result = match waited {
            ::std::result::Result::Err(error) => ::std::io::Result::Err(error),
            ::std::result::Result::Ok(()) => ::std::io::Result::Ok(
                $(if let ::std::option::Option::Some(_output) = $output {
                    $(let $pattern = _output;)?
                    $body
                } else)+ {
                    $crate::__select_event!(@otherwise $($default)?)
                },
            ),
        };
        result
    }};
}

/// Declares `$arm` for one kind of arm.
#[doc(hidden)]
#[macro_export]
macro_rules! __select_event {
    (@otherwise) => { ::std::unreachable!("one arm has taken effect") };
    (@otherwise $default:expr) => { $default };
    (@call $arm:ident $source:expr, $method:ident $(, $argument:expr)?) => {
        let source = &$source;
        let mut $arm = $crate::__select::Arm::new(source.$method($($argument)?));
    };
    ($arm:ident recv($source:expr $(,)?)) => { $crate::__select_event!(@call $arm $source, __recv); };
    ($arm:ident readable($source:expr $(,)?)) => { $crate::__select_event!(@call $arm $source, __readable); };
    ($arm:ident writable($source:expr $(,)?)) => { $crate::__select_event!(@call $arm $source, __writable); };
    ($arm:ident finished($source:expr $(,)?)) => { $crate::__select_event!(@call $arm $source, __finished); };
    ($arm:ident send_from($source:expr, $option:expr $(,)?)) => {
        $crate::__select_event!(@call $arm $source, __send, $option);
    };
    ($arm:ident send($source:expr, $value:expr $(,)?)) => {
        let source = &$source;
        let mut value = ::std::option::Option::Some($value);
        $crate::__select_event!(@call $arm source, __send, &mut value);
    };
    ($arm:ident future($future:expr $(,)?)) => {
        let source = ::std::pin::pin!(::std::future::IntoFuture::into_future($future));
        let mut $arm = $crate::__select::Arm::new($crate::__select::future(source));
    };
    ($arm:ident sleep($duration:expr $(,)?)) => {
        let mut $arm = $crate::__select::Arm::new($crate::__select::sleep($duration));
    };
    ($arm:ident sleep_until($deadline:expr $(,)?)) => {
        let mut $arm = $crate::__select::Arm::new($crate::__select::sleep_until($deadline));
    };
    ($arm:ident $kind:ident $arguments:tt) => {
        ::std::compile_error!(::std::concat!("`select!` has no arm like `", ::std::stringify!($kind $arguments), "`"));
    };
}

/// What the macro expands to. Not part of the API.
#[allow(missing_docs, missing_debug_implementations)]
pub mod __select {
    use std::io;
    use std::pin::Pin;
    use std::time::{Duration, Instant};

    use crate::future::Completion;
    use crate::scheduler::time::alarm::Alarm;
    use crate::scheduler::wait::{self, Event, Select, checkpoint, wait};

    pub struct Arm<E: Event>(wait::Arm<E>);

    impl<E: Event> Arm<E> {
        #[inline]
        pub fn new(event: E) -> Self {
            Arm(wait::Arm::new(event))
        }

        #[inline]
        pub fn erased(&mut self) -> &mut dyn Event<Output = ()> {
            &mut self.0
        }

        #[inline]
        pub fn into_output(self) -> Option<E::Output> {
            self.0.into_output()
        }
    }

    #[inline]
    pub fn future<F: Future>(future: Pin<&mut F>) -> impl Event<Output = F::Output> {
        wait::keep_budget_for_poll();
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

    #[inline(always)]
    #[track_caller]
    pub fn choose<'a>(
        arms: &mut [&'a mut (dyn Event<Output = ()> + 'a)],
        biased: bool,
        has_default: bool,
    ) -> io::Result<()> {
        if !biased {
            wait::shuffle(arms);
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
}
