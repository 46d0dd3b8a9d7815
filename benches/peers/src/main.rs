//! Measures turnwise beside tokio, smol, monoio, may and Go. It needs Linux, taskset and wrk.
//!
//! Arguments choose the rows whose keys start with them; with none, all rows run and the chart in
//! `docs/` is drawn anew. `ROUNDS` sets how often the contestants take turns.

mod chart;
mod contestants;
mod measure;
mod workload;

use std::path::PathBuf;
use std::{env, fs};

use rustix::process::{Resource, getrlimit, setrlimit};
use workload::{ROWS, Row};

const COLUMNS: [&str; 6] = ["turnwise", "tokio", "smol", "monoio", "may", "Go"];

struct Outcome {
    row: &'static Row,
    /// By column.
    medians: [Option<f64>; 6],
    rival: &'static str,
    /// The least, median and greatest ratio to the rival within a round.
    ratios: [f64; 3],
}

fn spread(values: impl Iterator<Item = f64>) -> Option<[f64; 3]> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    Some([*values.first()?, values[values.len() / 2], *values.last()?])
}

fn contest(row: &'static Row, rounds: usize, go: Option<&PathBuf>) -> Outcome {
    let mut figures: [Vec<f64>; 6] = Default::default();
    for round in 0..rounds {
        let mut order = Vec::from_iter(COLUMNS.iter().enumerate().filter(|&(column, name)| {
            (column == 0 || row.rivals.contains(name) || row.guests.contains(name))
                && (*name != "Go" || go.is_some())
        }));
        if round % 2 == 1 {
            order.reverse();
        }
        order
            .into_iter()
            .for_each(|(column, name)| figures[column].push(measure::figure(name, row, go)));
    }
    let medians =
        figures.each_ref().map(|figures| spread(figures.iter().copied()).map(|spread| spread[1]));
    let rivals =
        (1..6).filter(|&column| row.rivals.contains(&COLUMNS[column]) && medians[column].is_some());
    let best = rivals.min_by(|&a, &b| medians[a].partial_cmp(&medians[b]).unwrap()).unwrap();
    let ratios =
        spread(figures[0].iter().zip(&figures[best]).map(|(ours, theirs)| ours / theirs)).unwrap();
    Outcome { row, medians, rival: COLUMNS[best], ratios }
}

fn print(Outcome { row, medians, ratios: [least, median, most], .. }: &Outcome) {
    let figures =
        medians.map(|median| median.map_or(String::new(), |median| format!("{median:.0}")));
    let verdict = row.target.map_or(String::new(), |target| {
        format!("{target:.2}{}", if *median <= target { "" } else { ", missed" })
    });
    println!(
        "| {} | {} | {median:.2} ({least:.2} to {most:.2}) | {verdict} |",
        row.title,
        figures.join(" | ")
    );
}

fn main() {
    let chosen = Vec::from_iter(env::args().skip(1));
    if let Ok(contestant) = env::var("CONTESTANT") {
        let row = ROWS.iter().find(|row| row.key == chosen[0]).expect("a row's key");
        return println!("{}", contestants::run(&contestant, row.workload));
    }
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    let rounds = env::var("ROUNDS").map_or(7, |text| text.parse().expect("ROUNDS is a number"));
    let go = measure::build_go();

    println!("| Workload (ns) | {} | Ratio (range) | Target |", COLUMNS.join(" | "));
    println!("|---|{}", "--:|".repeat(8));
    let is_chosen =
        |row: &&Row| chosen.is_empty() || chosen.iter().any(|key| row.key.starts_with(key));
    let rows = ROWS.iter().filter(is_chosen);
    let outcomes =
        Vec::from_iter(rows.clone().map(|row| contest(row, rounds, go.as_ref())).inspect(print));

    for row in rows {
        if let [Some(ours), Some(theirs)] =
            ["turnwise", "tokio"].map(|name| measure::system_calls(name, row))
        {
            println!("\nSystem calls for a {}: {ours:.2}, against tokio's {theirs:.2}", row.title);
        }
    }
    if chosen.is_empty() {
        fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/peers.svg"),
            chart::draw(&outcomes),
        )
        .unwrap();
    }
}
