//! Deadlocks on purpose: two tasks take two locks in opposite orders. The run ends with an error
//! that says who waits for whom, and where.

use std::io;
use std::process::ExitCode;

use turnwise::sync::Mutex;
use turnwise::{Builder, scope, task, yield_now};

fn transfer(from: &Mutex<u32>, to: &Mutex<u32>) -> io::Result<()> {
    let mut from = from.lock()?;
    yield_now()?;
    let mut to = to.lock()?;
    (*from, *to) = (*from - 10, *to + 10);
    Ok(())
}

fn main() -> ExitCode {
    let (savings, checking) = (Mutex::new(100), Mutex::new(100));
    let outcome = Builder::new().run(|| {
        scope(|scope| {
            let named = |name| task::Builder::new().name(name);
            named("save").spawn_scoped(scope, || transfer(&checking, &savings))?;
            named("spend").spawn_scoped(scope, || transfer(&savings, &checking))?;
            io::Result::Ok(())
        })
    });
    match outcome {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
