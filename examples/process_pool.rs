//! Twelve tasks share three worker processes. One job hangs and one kills its worker; the pool
//! replaces both, and the other jobs never notice.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use turnwise::process::{Command, Pool};
use turnwise::{scope, timeout};

/// A worker squares the numbers that it reads, but has trouble with 4 and 7.
const WORKER: &str = "while read n; do
    case $n in 4) read never;; 7) exit 1;; esac
    echo $((n * n))
done";

fn main() {
    let pool = Pool::new(3, || {
        let mut command = Command::new("sh");
        command.args(["-c", WORKER]);
        command
    });
    turnwise::run(|| {
        scope(|scope| {
            for number in 1..=12 {
                let pool = &pool;
                scope.spawn(move || match square(pool, number) {
                    Ok((square, worker)) => println!("{number}² = {square}, says process {worker}"),
                    Err(error) => println!("{number}² failed: {error}"),
                });
            }
        });
        pool.shutdown(Duration::from_secs(1));
    });
}

fn square(pool: &Pool, number: u32) -> io::Result<(u32, u32)> {
    pool.with(|worker| {
        timeout(Duration::from_secs(2), || {
            writeln!(worker, "{number}")?;
            let reply = worker.lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
            Ok((reply.parse().map_err(io::Error::other)?, worker.id()))
        })
    })
}
