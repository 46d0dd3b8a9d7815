//! Calling user code from places that must not unwind.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};

/// What a panic carries.
pub(crate) type Payload = Box<dyn Any + Send>;

/// Logs under the target `turnwise`, and survives a back end that panics.
macro_rules! report {
    ($level:ident, $($message:tt)+) => {
        if log::Level::$level <= log::STATIC_MAX_LEVEL && log::Level::$level <= log::max_level() {
            $crate::scheduler::report::contain(|| {
                log::log!(target: "turnwise", log::Level::$level, $($message)+)
            });
        }
    };
}
pub(crate) use report;

#[inline(always)]
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Payload> {
    panic::catch_unwind(AssertUnwindSafe(work))
}

/// Runs `work` and drops its panic, which the panic hook has already shown.
#[cold]
#[inline(never)]
pub(crate) fn contain(work: impl FnOnce()) {
    if let Err(payload) = catch(work) {
        // A payload's destructor can panic in turn, without end.
        let _ = catch(|| drop(payload)).map_err(std::mem::forget);
    }
}

/// Says something that must be seen: through `log` if it listens, and on standard error if not.
pub(crate) fn announce(message: std::fmt::Arguments<'_>) {
    contain(|| match log::log_enabled!(target: "turnwise", log::Level::Error) {
        true => log::error!(target: "turnwise", "{message}"),
        false => eprintln!("turnwise: {message}"),
    });
}

/// The text of a panic, if it has one.
pub(crate) fn message(payload: &Payload) -> Option<&str> {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
}

/// Aborts if it is dropped. Forget it at the end of code that others borrow from.
pub(crate) struct AbortOnUnwind(pub &'static str);

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        contain(|| eprintln!("turnwise: {}; aborting", self.0));
        std::process::abort();
    }
}
