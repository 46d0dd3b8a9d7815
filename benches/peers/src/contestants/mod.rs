//! Each workload, written for each runtime on one thread. Go's are in `go/main.go`.

mod may;
mod monoio;
mod smol;
mod tokio;
mod turnwise;

use crate::workload::Workload;

/// Runs one workload in this process. A server prints its port and never returns.
pub fn run(contestant: &str, workload: Workload) -> f64 {
    match contestant {
        "turnwise" => turnwise::run(workload),
        "tokio" => tokio::run(workload),
        "smol" => smol::run(workload),
        "monoio" => monoio::run(workload),
        "may" => may::run(workload),
        _ => panic!("there is no contestant called {contestant}"),
    }
}
