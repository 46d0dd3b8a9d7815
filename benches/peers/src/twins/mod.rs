//! Each feature beside its twin in tokio. The two stand together, in a module with the functions `ours` and `theirs`.
//!
//! The figure is the CPU time of the whole process, so a helper thread's work counts, and so does the other end of a socket.

/// Times these statements, as one step, for as long as there are slices.
macro_rules! time_steps {
    ($($step:tt)*) => {
        loop {
            let slice = $crate::workload::Slice::next();
            for _ in 0..slice.steps {
                $($step)*
            }
            slice.report_cpu();
        }
    };
}

pub mod client;
pub mod files;
pub mod streams;
pub mod tasks;
pub mod threads;

use std::io;

use futures_util::future::BoxFuture;

pub struct Twins {
    /// It is called in a task.
    pub ours: fn() -> io::Result<()>,
    pub theirs: fn() -> BoxFuture<'static, io::Result<()>>,
}

/// The workload of a module of twins. The arguments go to both.
macro_rules! twins {
    ($group:ident::$name:ident $(, $argument:expr)*) => {
        $crate::twins::twins!($group::$name::ours $(, $argument)*)
    };
    ($group:ident::$name:ident::$ours:ident $(, $argument:expr)*) => {
        Workload::Twins(&$crate::twins::Twins {
            ours: || $crate::twins::$group::$name::$ours($($argument),*),
            theirs: || Box::pin($crate::twins::$group::$name::theirs($($argument),*)),
        })
    };
}

pub(crate) use twins;
