//! Measures turnwise beside tokio, smol, monoio, may and Go. It needs Linux and `chrt`.
//!
//! Arguments choose the rows whose keys start with them; with none, all rows run and the chart in
//! `docs/` is drawn anew. With `--count`, it counts instructions and system calls instead of timing, which
//! needs valgrind and strace. `HEATS` and `ROUNDS` set how many heats a row has and how many turns a heat, and
//! `WITHOUT=smol,Go` leaves some out. The queries need `POSTGRES_URL`, with a host and a port.

mod certificate;
mod chart;
mod client;
mod contest;
mod contestants;
mod cores;
mod counts;
mod http2_client;
mod order;
mod rows;
mod runner;
mod twins;
mod workload;

use std::{env, fs, thread};

use contest::{HEATS, Outcome};
use rows::{COLUMNS, ROWS, Row, Workload};
use rustix::process::{Resource, getrlimit, setrlimit};

fn main() {
    let mut keys = Vec::from_iter(env::args().skip(1));
    if let Ok(contestant) = env::var("CONTESTANT") {
        let row = ROWS.iter().find(|row| row.key == keys[0]).expect("a row's key");
        return contestants::run(&contestant, row);
    }
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    certificate::make();

    let is_counting = keys.extract_if(.., |key| key == "--count").count() > 0;
    let is_chosen = |row: &&Row| keys.is_empty() || keys.iter().any(|it| row.key.starts_with(it));
    let mut rows = Vec::from_iter(ROWS.iter().filter(is_chosen));
    if env::var("POSTGRES_URL").is_err() {
        rows.retain(|row| !matches!(row.workload, Workload::Query { .. }));
        eprintln!("the queries are left out, as POSTGRES_URL is not set");
    }
    assert!(!rows.is_empty(), "the keys are {:?}", Vec::from_iter(ROWS.iter().map(|it| it.key)));
    let measure = thread::spawn(move || {
        cores::pin(cores::Core::Shared);
        if is_counting { count(&rows) } else { time(&rows) }
    });
    measure.join().unwrap();
}

fn contestants(row: &Row, has_go: bool) -> Vec<&'static str> {
    let all = ["turnwise"].iter().chain(row.rivals).chain(row.guests);
    let left_out = env::var("WITHOUT").unwrap_or_default();
    let takes_part = |name: &&str| !left_out.split(',').any(|it| it == *name);
    all.copied().filter(|&name| has_go || name != "Go").filter(takes_part).collect()
}

fn print_heading(unit: &str, columns: &[&str]) {
    println!("\n| {unit} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
}

fn cell(figure: Option<f64>, decimals: usize) -> String {
    figure.map_or(String::new(), |figure| format!("{figure:.decimals$}"))
}

fn time(rows: &[&'static Row]) {
    let setting = |name, default| env::var(name).map_or(default, |it| it.parse().expect(name));
    let (heats, rounds) = (setting("HEATS", HEATS), setting("ROUNDS", 5));
    let has_go = runner::build_go();
    let mut outcomes = Vec::from_iter(rows.iter().map(|row| Outcome::new(row)));
    for heat in 1..=heats {
        eprintln!("heat {heat} of {heats}");
        outcomes.iter_mut().for_each(|it| it.add_heat(&contestants(it.row, has_go), rounds));
    }
    let ratios = ["turnwise to its rival", "ring to tokio", "ring to monoio"];
    print_heading("Nanoseconds", &[&COLUMNS[..], &ratios].concat());
    for outcome in &outcomes {
        let figures = COLUMNS.map(|name| cell(outcome.figure(name), 0)).join(" | ");
        let (rival, ratio) = outcome.best_rival();
        let ring = ["tokio", "monoio"].map(|name| cell(outcome.ratio("ring", name), 3)).join(" | ");
        println!(
            "| `{}` {} | {figures} | {ratio:.3} × {rival} | {ring} |",
            outcome.row.key, outcome.row.title
        );
    }
    if env::args().len() == 1 {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/peers.svg");
        fs::write(path, chart::draw(&outcomes)).unwrap();
    }
}

/// Go is left out, as its signals and threads do not go well with either tool.
fn count(rows: &[&Row]) {
    let columns = &COLUMNS[..COLUMNS.len() - 1];
    let table = |unit, decimals, count: fn(&str, &Row) -> Option<f64>| {
        print_heading(unit, columns);
        for row in rows {
            let takes_part = |name: &&&str| contestants(row, false).contains(name);
            let counts = columns.iter().map(|name| count(Some(name).filter(takes_part)?, row));
            let cells = Vec::from_iter(counts.map(|count| cell(count, decimals)));
            if !cells[0].is_empty() {
                println!("| {} | {} |", row.title, cells.join(" | "));
            }
        }
    };
    table("Instructions", 0, counts::instructions);
    table("System calls", 2, counts::system_calls);
}
