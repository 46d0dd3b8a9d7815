//! Catching the console's events, which stand for signals.

use std::ffi::c_int;
pub(crate) use std::net::TcpStream as Stream;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{io, thread};

use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_CLOSE_EVENT, CTRL_SHUTDOWN_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

use super::check;
use crate::sys::lock;

pub(crate) const SIGINT: c_int = CTRL_C_EVENT as c_int;
pub(crate) const SIGQUIT: c_int = CTRL_BREAK_EVENT as c_int;
pub(crate) const SIGTERM: c_int = CTRL_CLOSE_EVENT as c_int;

/// Two sockets that are connected to each other. Any other program that connects in the meantime is turned away.
pub(crate) fn stream_pair() -> io::Result<(Stream, Stream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = Stream::connect(listener.local_addr()?)?;
    loop {
        let (far, caller) = listener.accept()?;
        if caller == near.local_addr()? {
            return far
                .set_nodelay(true)
                .and_then(|()| near.set_nodelay(true))
                .map(|()| (near, far));
        }
    }
}

type Action = dyn Fn() + Send + Sync;

struct Catchers {
    has_handler: bool,
    /// By signal. `None` until it is first asked for.
    actions: [Option<Vec<Weak<Action>>>; 3],
}

static CATCHERS: Mutex<Catchers> =
    Mutex::new(Catchers { has_handler: false, actions: [None, None, None] });

/// Windows calls it on a new thread.
extern "system" fn handle(event: u32) -> BOOL {
    let signal = if event == CTRL_SHUTDOWN_EVENT { SIGTERM } else { event as c_int };
    let Some(Some(actions)) = lock(&CATCHERS).actions.get(signal as usize).cloned() else {
        return false.into();
    };
    actions.iter().filter_map(Weak::upgrade).for_each(|action| action());
    // After a close or a shutdown, the process ends as soon as the handler returns, or else some seconds later.
    if signal == SIGTERM {
        thread::sleep(Duration::MAX);
    }
    true.into()
}

/// Makes a call in the handler of its signal, until it is dropped.
pub(crate) struct Catcher {
    _action: Arc<Action>,
}

impl Catcher {
    /// # Safety
    ///
    /// Only Unix asks anything of `action`.
    pub unsafe fn new(
        signal: c_int,
        action: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Catcher> {
        let action: Arc<Action> = Arc::new(action);
        let mut catchers = lock(&CATCHERS);
        if !catchers.has_handler {
            // SAFETY: `handle` has the signature of a handler, and lives as long as the code that asks for it.
            check(unsafe { SetConsoleCtrlHandler(Some(handle), true.into()) })?;
            catchers.has_handler = true;
        }
        let actions = catchers.actions[signal as usize].get_or_insert_default();
        actions.retain(|action| action.strong_count() > 0);
        actions.push(Arc::downgrade(&action));
        Ok(Catcher { _action: action })
    }
}

/// Ends the process as a Ctrl-C that nobody catches does.
pub(crate) fn end_as_interrupted() -> ! {
    std::process::exit(STATUS_CONTROL_C_EXIT)
}
