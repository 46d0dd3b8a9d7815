//! The library's tests, one module for each feature. They share a binary to save linking time.

#[cfg(feature = "tls")]
#[path = "../common/certificates.rs"]
mod certificates;
#[cfg(target_os = "linux")]
#[path = "../common/seccomp.rs"]
mod seccomp;
mod support;

mod borrowing_jobs;
mod bridges;
mod cancellation;
mod cells_and_barriers;
mod channels;
mod contract;
mod cores;
mod coroutines;
mod deadlines;
mod descriptors;
mod error_groups;
mod fairness;
mod false_alarms;
#[cfg(target_os = "linux")]
mod faults;
mod files;
mod forks;
mod futures;
mod hangs;
#[cfg(feature = "https")]
mod http;
mod lines;
mod locks;
#[cfg(target_os = "linux")]
mod memory;
mod model;
mod panics;
mod process_groups;
mod process_pool;
mod processes;
mod relay;
#[cfg(feature = "io-uring")]
mod ring;
mod scopes;
mod seeds;
mod select;
mod select_arms;
mod shares;
mod short_reads;
mod signals;
mod sockets;
#[cfg(feature = "tracing")]
mod spans;
mod stacks;
mod standard_streams;
mod streams;
mod tasks;
mod thread_pools;
mod timers;
#[cfg(feature = "tls")]
mod tls;
mod twins;
#[cfg(target_os = "linux")]
mod upkeep;
