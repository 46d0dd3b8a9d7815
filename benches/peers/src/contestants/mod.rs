//! Each workload, written for each runtime on one thread, except in `two_cores`. Go's are in `go/main.go`.

mod futures;
mod http;
mod may;
mod monoio;
mod queries;
mod smol;
pub mod tokio;
mod turnwise;
mod two_cores;

use ::turnwise::Builder;

use crate::rows::{Row, Style, Workload};

/// Runs one workload in this process. A server first prints its port.
pub fn run(contestant: &str, row: &Row) {
    let workload = row.workload;
    let ours = |builder, workload| match row.style {
        Style::Plain => turnwise::run(builder, workload),
        Style::Futures => futures::run(builder, workload),
        Style::InsideTokio => turnwise::run_inside_tokio(builder, workload),
        Style::Stepped { has_limit } => turnwise::run_stepped(builder, workload, has_limit),
        style => http::run(builder, style),
    };
    if let Workload::Query { is_blocking } = workload {
        return queries::run(contestant, is_blocking);
    }
    if let Workload::NewRuns { sleepers } = workload {
        crate::twins::threads::time_runs(contestant, sleepers);
    }
    match contestant {
        _ if matches!(workload, Workload::SpawnFromThread(_) | Workload::UnevenBatch) => {
            two_cores::run(contestant, workload)
        }
        "turnwise" => ours(Builder::new(), workload),
        "ring" => {
            let builder = Builder::new().prefer_io_uring();
            let has_ring = builder.clone().run(|| ::turnwise::inspect::stats().io_uring);
            assert!(has_ring.unwrap(), "this kernel refuses io_uring");
            ours(builder, workload)
        }
        "std" => crate::workload::time_reads(|path| std::fs::read(path)).unwrap(),
        "tokio" if row.style.is_http() => http::axum_on_tokio(row.style),
        "tokio" => tokio::run(workload),
        "smol" => smol::run(workload),
        "monoio" => monoio::run(workload),
        "may" => may::run(workload),
        _ => panic!("there is no contestant called {contestant}"),
    }
}
