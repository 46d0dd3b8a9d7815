//! Turns the exception of a stack that has overflowed into a message and an abort.
//!
//! Any other exception goes on to the next handler.

use std::io;
use std::sync::Once;

use windows_sys::Win32::Foundation::STATUS_STACK_OVERFLOW;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, EXCEPTION_CONTINUE_SEARCH, EXCEPTION_POINTERS,
};

use super::standard::write_error;
use crate::sys::stack::overflow::abort_if_overflowed;

/// The handler needs no stack of its own. It runs on the stack that has overflowed, in the pages that its guard has
/// kept.
pub(crate) struct HandlerStack;

/// Installs the handler, once for the process. It comes before std's, which would blame the thread.
pub(crate) fn watch_this_thread() -> io::Result<HandlerStack> {
    static INSTALL: Once = Once::new();
    // SAFETY: `handle` has the signature of a handler, and lives as long as the code that asks for it.
    INSTALL.call_once(|| _ = unsafe { AddVectoredExceptionHandler(1, Some(handle)) });
    Ok(HandlerStack)
}

unsafe extern "system" fn handle(exception: *mut EXCEPTION_POINTERS) -> i32 {
    // SAFETY: Windows passes a valid record, and this thread is stopped in a handler.
    unsafe {
        let record = &*(*exception).ExceptionRecord;
        if record.ExceptionCode == STATUS_STACK_OVERFLOW {
            // The second parameter is the address that was touched.
            abort_if_overflowed(record.ExceptionInformation[1], true, write_error);
        }
    }
    EXCEPTION_CONTINUE_SEARCH
}
