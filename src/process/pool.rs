//! Long-lived worker processes, leased to one task at a time.
//!
//! A permit stands for one worker, started or not. Only a worker whose lease ended well is kept.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::Stdio;
use std::time::Duration;

use super::{Child, ChildStdin, ChildStdout, Command};
use crate::io::methods::compound_calls;
use crate::scheduler;
use crate::sync::Semaphore;
use crate::sync::shelf::{Attempt, Rules, Shelf};

/// Up to a fixed number of worker processes, which tasks talk to over their stdin and stdout.
///
/// Workers start on demand. Dropping the pool kills them; [`shutdown`](Pool::shutdown) first gives them time to exit.
///
/// ```ignore-windows
/// use std::io::{BufRead, Write};
/// use turnwise::process::{Command, Pool};
///
/// let reply = turnwise::run(|| {
///     Pool::new(4, || Command::new("cat")).with(|worker| {
///         writeln!(worker, "hello")?;
///         let mut reply = String::new();
///         worker.read_line(&mut reply)?;
///         Ok(reply)
///     })
/// })?;
/// assert_eq!(reply, "hello\n");
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct Pool {
    command: Box<dyn Fn() -> Command>,
    permits: Semaphore,
    idle: Shelf<Worker>,
}

impl Pool {
    /// A pool of up to `size` workers, each started from `command()` with stdin and stdout piped.
    ///
    /// # Panics
    ///
    /// If `size` is zero.
    #[track_caller]
    pub fn new(size: usize, command: impl Fn() -> Command + 'static) -> Pool {
        assert!(size > 0, "a process pool needs room for at least one worker");
        let idle = Shelf::new(|mut worker: Worker| drop(worker.child.kill_and_wait()));
        Pool { command: Box::new(command), permits: Semaphore::new(size), idle }
    }

    /// Leases a worker to `talk`. While all are leased, tasks queue in order.
    ///
    /// So that nobody reads a stale reply, a worker is killed and later replaced if `talk` fails or panics, or if a
    /// cancellation or a timeout cuts any call in it short. It is also replaced if it has exited or has unread output
    /// when its next lease would begin.
    ///
    /// # Errors
    ///
    /// That of `talk`, of starting a worker, or [cancellation](crate#cancellation).
    #[track_caller]
    pub fn with<T>(&self, talk: impl FnOnce(&mut Worker) -> io::Result<T>) -> io::Result<T> {
        let _permit = self.permits.acquire()?;
        let mut talk = Some(talk);
        let attempt = |worker: &mut Worker, is_new| {
            let talk = talk.take_if(|_| is_new || worker.is_fit());
            talk.map_or(Attempt::Unfit, |talk| Attempt::Used(talk(worker)))
        };
        self.idle.lend(Rules::default(), || self.start_worker(), attempt, |_| false, |_| {})
    }

    fn start_worker(&self) -> io::Result<Worker> {
        let mut command = (self.command)();
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Worker { child, input, output: BufReader::new(output) })
    }

    /// Closes every worker's input, gives them `grace` to exit, and kills the rest. All have been
    /// reaped when it returns. [Cancellation](crate#cancellation) cuts the grace short.
    pub fn shutdown(self, grace: Duration) {
        let deadline = scheduler::later(scheduler::now_for_waits(), grace);
        let workers = self.idle.take_all().into_iter();
        // The outputs stay open, so that a worker's final write does not raise SIGPIPE.
        let mut closed = Vec::from_iter(workers.map(|worker| (worker.child, worker.output)));
        for (child, _) in &mut closed {
            let _ = child.resume();
        }
        for (mut child, _output) in closed {
            if child.wait_out(deadline).is_err() {
                let _ = child.kill_and_wait();
            }
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("idle", &self.idle).finish_non_exhaustive()
    }
}

/// A leased worker. Writes go straight to its stdin, and reads come buffered from its stdout.
#[derive(Debug)]
pub struct Worker {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Both streams at once, for a request so large that the reply must be read meanwhile.
    pub fn split(&mut self) -> (impl BufRead, impl Write) {
        (&mut self.output, &self.input)
    }

    fn is_fit(&mut self) -> bool {
        let unread = self.output.get_ref().try_read(&mut [0]);
        unread.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            && self.output.buffer().is_empty()
            && matches!(self.child.try_wait(), Ok(None))
    }
}

impl Read for Worker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.output.read(buffer)
    }

    compound_calls!(Read);
}

impl BufRead for Worker {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.output.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        self.output.consume(count);
    }
}

impl Write for Worker {
    #[track_caller]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.input.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    compound_calls!(Write);
}
