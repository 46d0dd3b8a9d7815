//! Cooperative green threads: write plain blocking code, and thousands of tasks share one thread.
//!
//! ```
//! use std::time::Duration;
//!
//! let total = turnwise::run(|| {
//!     let tasks: Vec<_> = (1..=1000_u32)
//!         .map(|n| turnwise::spawn(move || turnwise::sleep(Duration::from_millis(10)).map(|()| n)))
//!         .collect();
//!     tasks.into_iter().map(|task| task.join()?).sum::<std::io::Result<u32>>()
//! })?;
//! assert_eq!(total, 500_500);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! What has a twin in `std` has its name and behaviour, so porting a threaded program is mostly a
//! change of imports. Start with [`run`], [`spawn`] and [`scope`]. Async code runs in the same
//! run list: see [`future`]. For every core, see [`runtime`] and [`net::Server`]. In a program that has a loop of its own, use a
//! [`Dispatcher`]. The feature `http` adds a client and a server, and `json` and `websocket` add to those.
//!
//! # Order
//!
//! The run list is first in, first out. Spawning or waking a task appends it and does not switch. A
//! task runs until it waits, yields or ends, and never changes thread. A call that could wait but
//! succeeds at once spends some of the task's budget, and a spent budget yields. [Background](task::Builder::background) tasks
//! have a list of their own, and give way.
//!
//! Those who wait for the same thing are served in order of arrival, and a newcomer queues behind them.
//!
//! # Cancellation
//!
//! Cancellation is an error, never an unwind. It comes from [`JoinHandle::cancel`],
//! [`Scope::cancel`], an error in a [`try_scope`], a [`timeout`], a [latch](sync::shared::Latch::until_set) or
//! the end of the run, and it is sticky: from then on, each call
//! that could wait yields and then fails. [`is_cancelled`] recognises the error, and [`shield`] holds
//! it off for clean-up.
//!
//! Nothing is lost. A single read, write, accept, send or receive either happens and says so, or
//! fails and did not happen. Nothing that was cut short looks finished: an iterator gives an error before it ends, and a
//! `timeout` fails even if its closure has hidden the error.
//!
//! A [spawned future](future::spawn) that is cancelled is dropped where it waits.
//!
//! While a task unwinds from a panic it never switches, so a call that would have to park fails as
//! if it were cancelled.
//!
//! Calls that change a file [go through](fs#cancellation) in both cases.
//!
//! # Outside a task
//!
//! Sockets, pipes, files, [`sleep`], [`block_on`], [shared channels](channel::shared) and [shared locks](sync::shared)
//! block a plain thread as std's would. A call that needs a scheduler panics and says so.
//!
//! # Spans
//!
//! With the default feature `tracing`, each task and each [`Coroutine`] keeps its own entered spans, so a
//! guard may be held across any wait. A new task begins in the spans that were entered outside [`run`], not
//! in its parent's. Give the subscriber a writer from std, since ours may wait and fail when cancelled.
//!
//! # Forking
//!
//! A child that is forked outside [`run`] can start a fresh run, even if other threads were inside one.
//! Nothing that this crate does in the child reaches the parent. The child gets its own thread pools, its
//! own signals and its own locks on the standard streams. It leaves the parent's child processes
//! alone, and the parent's runtimes refuse its work. As with std, both have a copy of any standard input that was buffered.
//!
//! Sockets and pipes are shared with the parent, as the system shares them. A value that another thread was
//! using at the moment of the fork may be locked for ever, as a std mutex would be. That includes
//! signal-hook-registry's table if another thread was in a signal handler, and the child then cannot make
//! or drop a [`Signals`](signal::Signals).
//!
//! A child that is forked inside `run`, or beside a [`Dispatcher`], shares the parent's poller, and has lost the pools' threads. It
//! should `exec` or `_exit`, and call nothing in this crate. [`process::Command`] is safe anywhere.
//!
//! # Limits
//!
//! - Scheduling is cooperative. A long loop or a blocking call stalls every task: use [`task::checkpoint`],
//!   [`unblock`] or [`fs`]. The [watchdog](Builder::watchdog) names such a task.
//! - A std lock or `OnceLock` held across a wait can deadlock the thread: use [`sync`].
//! - A thread's tasks share its thread-locals: use [`task_local!`]. Do not wait, or suspend a
//!   [`Coroutine`], inside a std thread-local's initialiser or `with`, or inside a crate that keeps
//!   state in one for the length of a call (`scoped-tls`, `stacker`). These assume that a thread's
//!   calls nest, so memory safety is at stake, and the compiler cannot check it. Any call that can wait
//!   may switch tasks, even one that succeeds at once.

#![deny(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

cfg_if::cfg_if! {
    if #[cfg(any(
        all(any(target_os = "linux", target_os = "macos"), any(target_arch = "x86_64", target_arch = "aarch64")),
        all(windows, target_arch = "x86_64"),
    ))] {
        // The layers, lowest first. Imports only point to earlier ones. So the lower ones cannot know whether
        // HTTP is there to use what they offer, and only a build with it tells which of their items are unused.
        mod back_off;
        mod logging;
        mod panics;
        mod spans;
        mod steps;

        #[cfg_attr(not(feature = "http"), allow(dead_code, unused_imports))]
        mod sys;

        #[cfg_attr(not(feature = "websocket"), allow(dead_code, unused_imports))]
        mod scheduler;

        mod cancel;
        pub mod channel;
        pub mod coroutine;
        mod dispatcher;
        #[cfg_attr(not(feature = "http"), allow(dead_code, unused_imports, unused_macros))]
        pub mod future;
        pub mod inspect;
        #[cfg_attr(not(feature = "http"), allow(dead_code))]
        pub mod io;
        mod retry;
        mod runner;
        pub mod runtime;
        mod select;
        pub mod sync;
        pub mod task;
        pub mod time;
        #[cfg(feature = "tokio")]
        mod tokio_host;
        #[cfg(any(feature = "tokio", feature = "http"))]
        mod tokio_io;

        pub mod fs;
        #[cfg(feature = "http")]
        pub mod http;
        #[cfg_attr(not(feature = "http"), allow(dead_code, unused_imports))]
        pub mod net;
        pub mod process;
        pub mod signal;
        pub mod testing;
        #[cfg(feature = "tls")]
        pub mod tls;
        mod unblock;

        pub use cancel::{is_cancelled, shield};
        #[doc(inline)]
        pub use coroutine::Coroutine;
        pub use dispatcher::Dispatcher;
        #[doc(inline)]
        pub use future::block_on;
        pub use runner::{Builder, RunError, run};
        pub use scheduler::{Idle, Next};
        #[doc(hidden)]
        pub use select::arms as __select;
        #[doc(inline)]
        pub use task::{JoinError, JoinHandle, Scope, ScopedJoinHandle, TryScope, scope, spawn, try_map, try_scope, yield_now};
        #[doc(inline)]
        pub use time::{sleep, timeout};
        pub use unblock::{set_unblock_limit, unblock, unblock_interruptible, unblock_scoped};

        #[cfg(all(doctest, turnwise_manual))]
        mod manual;
    } else {
        compile_error!("turnwise supports only Linux and macOS on x86-64 and AArch64, and Windows on x86-64");
    }
}
