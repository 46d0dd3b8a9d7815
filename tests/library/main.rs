//! The library's tests, one module for each feature. They share a binary to save linking time.

#[cfg(feature = "tls")]
#[path = "../common/certificates.rs"]
mod certificates;
#[path = "../common/hosts.rs"]
mod hosts;
#[path = "../common/local.rs"]
mod local;
#[cfg(target_os = "linux")]
#[path = "../common/seccomp.rs"]
mod seccomp;
mod support;
#[cfg_attr(unix, path = "system/unix.rs")]
#[cfg_attr(windows, path = "system/windows.rs")]
mod system;

mod background;
mod borrowing_jobs;
mod bridges;
mod broadcast;
mod cancellation;
mod cells_and_barriers;
mod channels;
#[cfg(windows)]
mod console;
mod contract;
mod cores;
mod coroutines;
mod cut_short;
mod deadlines;
mod descriptors;
mod error_groups;
mod fairness;
#[cfg(target_os = "linux")] // They set Linux's limits, and filter its calls.
mod faults;
mod files;
#[cfg(unix)] // Windows has no fork.
mod forks;
mod futures;
mod hangs;
#[cfg(feature = "https")]
mod http;
mod interrupts;
mod lines;
mod locks;
#[cfg(target_os = "linux")] // They read /proc.
mod memory;
mod model;
mod panics;
mod pool_rules;
mod process_groups;
mod process_pool;
mod processes;
mod real_peers;
mod relay;
#[cfg(all(unix, feature = "io-uring"))] // Only Linux has a ring.
mod ring;
mod scopes;
mod seeds;
mod select;
mod select_arms;
mod shares;
mod short_reads;
mod shutdowns;
#[cfg(unix)] // `console` has the tests of Windows's signals.
mod signals;
mod sockets;
#[cfg(feature = "tracing")]
mod spans;
#[cfg(unix)] // They come from `Fd`, Unix sockets, and the way that Unix treats urgent data.
mod spurious_wake_ups;
mod stacks;
mod standard_streams;
mod stepping;
mod stops;
mod streams;
mod tasks;
mod thread_pools;
mod timers;
#[cfg(feature = "tls")]
mod tls;
mod twins;
#[cfg(all(target_os = "linux", target_env = "gnu"))] // They read /proc, and ask glibc.
mod upkeep;
mod watchdog;
