//! How `select!` is parsed, and what it expands to.

/// Parses one arm at a time. The state is `[biased] [arms so far] [default]`. Macro hygiene gives each
/// arm its own `source`, `value`, `arm` and `output`.
#[doc(hidden)]
#[macro_export]
macro_rules! __select_arms {
    // No expression may be followed by `->`, so a guard is gathered token by token. Two at a time halves the depth.
    (@guard $state:tt $head:tt [$($guard:tt)*] -> $($rest:tt)*) => {
        $crate::__select_arms!(@body $state $head [$($guard)*] -> $($rest)*)
    };
    (@guard $state:tt $head:tt [$($guard:tt)*] => $($rest:tt)*) => {
        $crate::__select_arms!(@body $state $head [$($guard)*] => $($rest)*)
    };
    (@guard $state:tt $head:tt [$($guard:tt)*] $last:tt -> $($rest:tt)*) => {
        $crate::__select_arms!(@body $state $head [$($guard)* $last] -> $($rest)*)
    };
    (@guard $state:tt $head:tt [$($guard:tt)*] $last:tt => $($rest:tt)*) => {
        $crate::__select_arms!(@body $state $head [$($guard)* $last] => $($rest)*)
    };
    (@guard $state:tt $head:tt [$($guard:tt)*] $one:tt $two:tt $($rest:tt)*) => {
        $crate::__select_arms!(@guard $state $head [$($guard)* $one $two] $($rest)*)
    };
    (@body [$biased:tt [$($arms:tt)*] $default:tt] $head:tt [$($guard:tt)+] $(-> $pattern:pat)? => $body:block $($rest:tt)*) => {
        $crate::__select_arms!($biased [$($arms)* (arm output $head [$($guard)+] [$($pattern)?] $body)] $default $($rest)*)
    };
    (@body [$biased:tt [$($arms:tt)*] $default:tt] $head:tt [$($guard:tt)+] $(-> $pattern:pat)? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select_arms!($biased [$($arms)* (arm output $head [$($guard)+] [$($pattern)?] $body)] $default $($($rest)*)?)
    };
    (@$step:ident $state:tt [$($head:tt)*] $($rest:tt)*) => {
        ::std::compile_error!(::std::concat!(
            "`select!` cannot read the arm that starts with `", $(::std::stringify!($head),)*
            "`. Write `kind(arguments), if guard -> pattern => body,` where the guard and the pattern may be left out",
        ))
    };

    ($biased:tt $arms:tt $default:tt , $($rest:tt)*) => {
        $crate::__select_arms!($biased $arms $default $($rest)*)
    };
    ($biased:tt $arms:tt [] default => $body:block $($rest:tt)*) => {
        $crate::__select_arms!($biased $arms [$body] $($rest)*)
    };
    ($biased:tt $arms:tt [] default => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select_arms!($biased $arms [$body] $($($rest)*)?)
    };
    ($biased:tt $arms:tt $default:tt default $($rest:tt)*) => {
        ::std::compile_error!("`select!` takes one `default => body,` with no arguments, guard or pattern")
    };
    ($biased:tt $arms:tt $default:tt $kind:ident ($($argument:tt)*) , if $($rest:tt)*) => {
        $crate::__select_arms!(@guard [$biased $arms $default] [$kind ($($argument)*)] [] $($rest)*)
    };
    ($biased:tt [$($arms:tt)*] $default:tt $kind:ident ($($argument:tt)*) $(-> $pattern:pat)? => $body:block $($rest:tt)*) => {
        $crate::__select_arms!($biased [$($arms)* (arm output [$kind ($($argument)*)] [] [$($pattern)?] $body)] $default $($rest)*)
    };
    ($biased:tt [$($arms:tt)*] $default:tt $kind:ident ($($argument:tt)*) $(-> $pattern:pat)? => $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select_arms!($biased [$($arms)* (arm output [$kind ($($argument)*)] [] [$($pattern)?] $body)] $default $($($rest)*)?)
    };
    ($biased:tt $arms:tt $default:tt $first:tt $($second:tt $($rest:tt)*)?) => {
        $crate::__select_arms!(@unreadable [] [$first $($second)?])
    };
    ($biased:tt [] $default:tt) => {
        ::std::compile_error!("`select!` needs at least one arm besides `default`")
    };
    ([$biased:tt] [$(($arm:ident $output:ident [$kind:ident $arguments:tt] $guard:tt [$($pattern:pat)?] $body:expr))+] [$($default:expr)?]) => {{
        $(let $output;)+
        // The arms' borrows end with this block, so that a body can move what its arm watched.
        let waited = {
            $($crate::__select_event!($arm $guard $biased $kind $arguments);)+
            let has_default = false $(|| { stringify!($default); true })?;
            $crate::__select::expect_an_arm(has_default $(|| $arm.is_on())+);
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

/// Declares `$arm` for one kind of arm. Its event is `None` if the guard is false.
#[doc(hidden)]
#[macro_export]
macro_rules! __select_event {
    (@otherwise) => { ::std::unreachable!("one arm has taken effect") };
    (@otherwise $default:expr) => { $default };
    (@if [] $value:expr) => { ::std::option::Option::Some($value) };
    (@if [$guard:expr] $value:expr) => {
        if $guard { ::std::option::Option::Some($value) } else { ::std::option::Option::None }
    };
    (@if [$($guard:tt)*] $value:expr) => {
        ::std::compile_error!(::std::concat!("the guard `", ::std::stringify!($($guard)*), "` is not one expression"))
    };
    // For an event that borrows `$source`, which may be a temporary value.
    (@on $arm:ident $guard:tt $source:expr, |$name:ident| $event:expr) => {
        let source = $crate::__select_event!(@if $guard &$source);
        let mut $arm = $crate::__select::Arm::new(match source {
            ::std::option::Option::Some($name) => ::std::option::Option::Some($event),
            ::std::option::Option::None => ::std::option::Option::None,
        });
    };
    (@of $arm:ident $guard:tt $event:expr) => {
        let mut $arm = $crate::__select::Arm::new($crate::__select_event!(@if $guard $event));
    };

    ($arm:ident $guard:tt $biased:tt recv($source:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::RecvArm::event(it));
    };
    ($arm:ident $guard:tt $biased:tt recv_any($source:expr $(,)?)) => {
        let source = $crate::__select_event!(@if $guard &$source);
        let event = source.and_then(|list| $crate::__select::recv_any(list.iter(), $biased));
        let mut $arm = $crate::__select::Arm::new(event);
    };
    ($arm:ident $guard:tt $biased:tt send_from($source:expr, $option:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::SendArm::event(it, $option));
    };
    ($arm:ident $guard:tt $biased:tt send($source:expr, $value:expr $(,)?)) => {
        let both = $crate::__select_event!(@if $guard (&$source, $value));
        let (source, mut value) = both.unzip();
        let event = source.zip(::std::option::Option::Some(&mut value));
        let mut $arm = $crate::__select::Arm::new(event.map(|(it, value)| $crate::__select::SendArm::event(it, value)));
    };
    ($arm:ident $guard:tt $biased:tt accept($source:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::AcceptArm::event(it));
    };
    ($arm:ident $guard:tt $biased:tt readable($source:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::ReadableArm::event(it));
    };
    ($arm:ident $guard:tt $biased:tt writable($source:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::WritableArm::event(it));
    };
    ($arm:ident $guard:tt $biased:tt read_line($source:expr, $line:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::ReadLineArm::event(it, $line));
    };
    ($arm:ident $guard:tt $biased:tt finished($source:expr $(,)?)) => {
        $crate::__select_event!(@on $arm $guard $source, |it| $crate::__select::FinishedArm::event(it));
    };
    ($arm:ident $guard:tt $biased:tt exited($source:expr $(,)?)) => {
        $crate::__select_event!(@of $arm $guard {
            use $crate::__select::Lend as _;
            $crate::__select::ExitedArm::event($source.__lend())
        });
    };
    ($arm:ident $guard:tt $biased:tt tick($source:expr $(,)?)) => {
        $crate::__select_event!(@of $arm $guard {
            use $crate::__select::Lend as _;
            $crate::__select::TickArm::event($source.__lend())
        });
    };
    ($arm:ident $guard:tt $biased:tt future($future:expr $(,)?)) => {
        let source = ::std::pin::pin!($crate::__select_event!(@if $guard ::std::future::IntoFuture::into_future($future)));
        let mut $arm = $crate::__select::Arm::new(source.as_pin_mut().map($crate::__select::future));
    };
    ($arm:ident $guard:tt $biased:tt sleep($duration:expr $(,)?)) => {
        $crate::__select_event!(@of $arm $guard $crate::__select::sleep($duration));
    };
    ($arm:ident $guard:tt $biased:tt sleep_until($deadline:expr $(,)?)) => {
        $crate::__select_event!(@of $arm $guard $crate::__select::sleep_until($deadline));
    };
    ($arm:ident $guard:tt $biased:tt $kind:ident $arguments:tt) => {
        let mut $arm = ::std::compile_error!(::std::concat!(
            "`select!` has no arm like `", ::std::stringify!($kind), ::std::stringify!($arguments), "`. It has ",
            "recv(receiver), recv_any(receivers), send(sender, value), send_from(sender, &mut option), ",
            "accept(listener), readable(stream), writable(stream), read_line(stdin, &mut line), exited(child), ",
            "finished(handle), future(&mut pinned), sleep(duration), sleep_until(instant), tick(interval) and default",
        ));
    };
}
