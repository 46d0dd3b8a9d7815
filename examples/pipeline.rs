//! A producer, four workers and a collector, under one deadline.
//!
//! The producer never runs out, so it is the deadline that ends the work. It cancels the whole scope,
//! and each task stops at its next wait.

use std::io::{self, ErrorKind};
use std::time::Duration;

use turnwise::{channel, scope, sleep, timeout};

fn main() -> io::Result<()> {
    let mut squares = Vec::new();
    match turnwise::run(|| timeout(Duration::from_millis(200), || pipeline(&mut squares))) {
        Err(error) if error.kind() == ErrorKind::TimedOut => println!("time is up"),
        other => other?,
    }
    println!("collected {} squares: {squares:?}", squares.len());
    Ok(())
}

fn pipeline(squares: &mut Vec<u64>) -> io::Result<()> {
    // The bound is back-pressure: the producer stays at most two jobs ahead.
    let (job_sender, jobs) = channel::bounded(2);
    let (result_sender, results) = channel::unbounded();
    scope(|scope| {
        scope.spawn(move || (1..).try_for_each(|number| job_sender.send(number)));
        for _ in 0..4 {
            let (jobs, result_sender) = (jobs.clone(), result_sender.clone());
            scope.spawn(move || -> io::Result<()> {
                loop {
                    let number: u64 = jobs.recv()?;
                    sleep(Duration::from_millis(10 * (1 + number % 5)))?;
                    result_sender.send(number * number)?;
                }
            });
        }
        loop {
            squares.push(results.recv()?);
        }
    })
}
