//! Timing the rows. The machine's speed drifts, so contestants take turns in short slices, and each slice
//! is compared only with the others of its round.

use std::time::{Duration, Instant};

use crate::rows::{COLUMNS, Row, Workload};
use crate::runner::Runner;
use crate::workload::UNEVEN_BATCH;

const SLICE: Duration = Duration::from_millis(20);

/// Where a process happens to lie in memory moves its figure by a few per cent, and the host's other work moves
/// some ratios for minutes on end. So a row is run in several heats, each with new processes, and its heats are
/// spread over the whole run.
pub const HEATS: usize = 15;

pub struct Outcome {
    pub row: &'static Row,
    /// By column, the figure of each round.
    figures: [Vec<f64>; COLUMNS.len()],
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Outcome {
    pub fn new(row: &'static Row) -> Outcome {
        Outcome { row, figures: Default::default() }
    }

    fn of(&self, contestant: &str) -> &[f64] {
        &self.figures[COLUMNS.iter().position(|&name| name == contestant).unwrap()]
    }

    /// `None` if it took no part.
    pub fn figure(&self, contestant: &str) -> Option<f64> {
        median(self.of(contestant).iter().copied())
    }

    /// The median of the rounds' ratios.
    pub fn ratio(&self, ours: &str, theirs: &str) -> Option<f64> {
        median(self.of(ours).iter().zip(self.of(theirs)).map(|(ours, theirs)| ours / theirs))
    }

    /// The rival that turnwise does worst against, and the ratio to it.
    pub fn best_rival(&self) -> (&'static str, f64) {
        let ratios =
            self.row.rivals.iter().filter_map(|&it| Some((it, self.ratio("turnwise", it)?)));
        ratios.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a row has a rival")
    }

    /// Runs one heat.
    pub fn add_heat(&mut self, contestants: &[&str], rounds: usize) {
        let Outcome { row, figures } = self;
        let rounds = if row.workload.runs_once() { 1 } else { rounds };
        for _ in 0..starts_per_heat(row.workload) {
            let mut runners = Vec::from_iter(contestants.iter().map(|name| {
                let mut runner = Runner::start(name, row, &[]);
                let steps = warm_up(&mut runner, row.workload);
                (COLUMNS.iter().position(|column| column == name).unwrap(), runner, steps)
            }));
            for _ in 0..rounds {
                // Each leaves the caches in another state, so none may always follow the same one.
                fastrand::shuffle(&mut runners);
                for (column, runner, steps) in &mut runners {
                    figures[*column].push(runner.slice(*steps));
                }
            }
        }
    }
}

/// The rows that vary the most from one process to the next, or that are decided by a few per cent, get more.
fn starts_per_heat(workload: Workload) -> usize {
    match workload {
        Workload::TwoThreads(2..) => 6,
        Workload::Serve { connections: ..=1500, timeout: false, keep_alive: true } => 2,
        Workload::Bulk | Workload::NewSleepers | Workload::Memory(_) => 2,
        _ => 1,
    }
}

/// Returns how many steps make a slice.
fn warm_up(runner: &mut Runner, workload: Workload) -> u32 {
    let batch = match workload {
        Workload::NewSleepers | Workload::Memory(_) => return 1,
        // These two go by the clock: the first counts microseconds, and the second pings.
        Workload::Naps => return after_one_slice(runner, SLICE.as_micros() as u32),
        Workload::Latency { .. } => return after_one_slice(runner, 101),
        Workload::Yield(batch) | Workload::Spawn(batch) | Workload::SpawnFromThread(batch) => batch,
        Workload::UnevenBatch => UNEVEN_BATCH,
        Workload::Serve { connections, .. } => connections as u32,
        _ => 1,
    };
    let mut steps = after_one_slice(runner, batch);
    loop {
        let start = Instant::now();
        runner.slice(steps);
        let share = start.elapsed().div_duration_f64(SLICE);
        if share > 0.4 {
            return ((f64::from(steps) / share) as u32).max(1).next_multiple_of(batch);
        }
        steps *= 2;
    }
}

fn after_one_slice(runner: &mut Runner, steps: u32) -> u32 {
    runner.slice(steps);
    steps
}
