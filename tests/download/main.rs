//! The downloader, run as a program against a scripted server on loopback.

#[path = "../common/certificates.rs"]
mod certificates;
#[path = "../common/examples.rs"]
mod examples;
#[cfg(unix)]
#[path = "../common/terminal.rs"]
mod pseudo_terminal;
#[cfg(target_os = "linux")]
#[path = "../common/seccomp.rs"]
mod seccomp;
mod server;
mod support;

mod command_line;
mod continuing;
mod http;
mod lists;
mod names;
mod resuming;
mod routes;
mod streams;
#[cfg(unix)] // It needs a pseudo-terminal.
mod terminal;
