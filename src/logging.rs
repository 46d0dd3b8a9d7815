//! Writing to the log. A back end is user code: it may panic, wait, or use the scheduler.

use std::fmt;

use crate::panics::ignore_panic;

/// Whether a message of this level would go anywhere.
#[inline]
pub(crate) fn is_enabled(level: log::Level) -> bool {
    level <= log::STATIC_MAX_LEVEL && level <= log::max_level()
}

/// Logs under the target `turnwise`, and survives a back end that panics.
macro_rules! write_log {
    ($level:ident, $($message:tt)+) => {
        if $crate::logging::is_enabled(log::Level::$level) {
            $crate::panics::ignore_panic(|| {
                log::log!(target: "turnwise", log::Level::$level, $($message)+)
            });
        }
    };
}
pub(crate) use write_log;

/// Says something that must be seen: through `log` if it listens, and on standard error if not.
pub(crate) fn log_or_print(message: fmt::Arguments<'_>) {
    ignore_panic(|| match log::log_enabled!(target: "turnwise", log::Level::Error) {
        true => log::error!(target: "turnwise", "{message}"),
        false => eprintln!("turnwise: {message}"),
    });
}
