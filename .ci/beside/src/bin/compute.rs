//! Something for `perf` to record.

fn main() -> std::io::Result<()> {
    turnwise::run(|| beside::compute_for(std::time::Duration::from_secs(1)))
}
