//! Windows has no `cat`, `sleep` or shell to match Unix's, so this binary stands in for them. Its arguments are steps.

use std::io::{self, Read, Write};
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs, thread};

pub const FLAG: &str = "--stand-in";

/// The C runtime calls it before `main`, so the test harness prints nothing.
#[used]
#[unsafe(link_section = ".CRT$XCU")]
static BEFORE_MAIN: extern "C" fn() = stand_in_if_asked;

extern "C" fn stand_in_if_asked() {
    let mut words = env::args().skip(1);
    if words.next().as_deref() == Some(FLAG) {
        process::exit(take_steps(words).unwrap_or(100));
    }
}

/// Returns the exit code.
fn take_steps(mut words: impl Iterator<Item = String>) -> io::Result<i32> {
    let (mut output, mut errors) = (io::stdout(), io::stderr());
    let zeros = |count: String| vec![0; count.parse().unwrap()];
    while let Some(step) = words.next() {
        let mut next = || words.next().unwrap();
        match &*step {
            "cat" => {
                let mut buffer = vec![0; 64 << 10];
                while let count @ 1.. = io::stdin().read(&mut buffer)? {
                    output.write_all(&buffer[..count]).and_then(|()| output.flush())?;
                }
            }
            "upper" => write!(output, "{}", io::read_to_string(io::stdin())?.to_uppercase())?,
            "line" => writeln!(output, "{}", io::stdin().lines().next().unwrap()?)?,
            "echo" => writeln!(output, "{}", next())?,
            "warn" => writeln!(errors, "{}", next())?,
            "echo-variable" => writeln!(output, "{}", env::var(next()).unwrap())?,
            "echo-folder" => writeln!(output, "{}", env::current_dir()?.display())?,
            "echo-id" => write!(output, "{:10}", process::id())?,
            "echo-zeros" => output.write_all(&zeros(next()))?,
            "warn-zeros" => errors.write_all(&zeros(next()))?,
            "sleep" => thread::sleep(Duration::from_secs_f64(next().parse().unwrap())),
            "save" => fs::write(env::var(next()).unwrap(), "bye\n")?,
            "exit" => return Ok(next().parse().unwrap()),
            // The steps up to the closing bracket are a child's, which is not waited for.
            "(" => {
                let steps = words.by_ref().take_while(|word| word != ")");
                Command::new(env::current_exe()?).arg(FLAG).args(steps).spawn()?;
            }
            _ => panic!("no step is called {step:?}"),
        }
        output.flush()?;
    }
    Ok(0)
}
