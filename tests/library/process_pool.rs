use std::collections::HashSet;
use std::io::{self, BufRead, ErrorKind, Read, Write};

use turnwise::process::{Command, Pool, Worker};
use turnwise::{scope, sleep, timeout, yield_now};

use crate::support::*;

fn cats(size: usize) -> Pool {
    Pool::new(size, || tool("cat"))
}

fn ask(worker: &mut Worker, question: &str) -> io::Result<u32> {
    writeln!(worker, "{question}")?;
    assert_eq!(worker.lines().next().unwrap()?, question);
    Ok(worker.id())
}

#[test]
fn workers_start_on_demand_and_tasks_queue_in_order() {
    on_real_time(|| {
        let (pool, trace) = (&cats(3), &Trace::default());
        assert_eq!(pool.with(|worker| ask(worker, "a"))?, pool.with(|worker| ask(worker, "b"))?);
        // A worker may answer before its task has had to wait, so it is the yield that makes the leases overlap.
        let talk = |number, worker: &mut Worker| {
            trace.note(number);
            yield_now().and_then(|()| ask(worker, "c"))
        };
        let ids = scope(|scope| {
            let lease = |number| scope.spawn(move || pool.with(|worker| talk(number, worker)));
            Vec::from_iter((0..9).map(lease))
                .into_iter()
                .map(|task| task.join()?)
                .collect::<io::Result<HashSet<_>>>()
        })?;
        assert_eq!((ids.len(), &*trace.text()), (3, "0 1 2 3 4 5 6 7 8"));
        Ok(())
    });
}

#[test]
fn nobody_reads_a_stale_reply() {
    type Mishap = fn(&mut Worker) -> io::Result<()>;
    let mishaps: [Mishap; 5] = [
        |_| timeout(MILLISECOND, || sleep(HOUR)).or(Ok(())),
        |_| Err(ErrorKind::InvalidData.into()),
        |_| sleep(HOUR),
        |_| panic!("in a lease"),
        |worker| worker.read_exact(&mut [0; 2]),
    ];
    on_real_time(|| {
        let pool = cats(1);
        for mishap in mishaps {
            let before = pool.with(|worker| ask(worker, "fresh"))?;
            let lease =
                || pool.with(|worker| writeln!(worker, "stale").and_then(|()| mishap(worker)));
            let _ = scope(|scope| scope.spawn(|| timeout(100 * MILLISECOND, lease)).join());
            assert_ne!(pool.with(|worker| ask(worker, "fresh"))?, before);
            eventually(|| !exists(before));
        }
        Ok(())
    });
}

#[test]
fn a_worker_that_died_while_idle_is_replaced() {
    on_real_time(|| {
        let pool = Pool::new(1, || script("read line; echo $line", "line"));
        let first = pool.with(|worker| {
            ask(worker, "one").and_then(|id| worker.read_to_end(&mut Vec::new()).map(|_| id))
        })?;
        assert_ne!(pool.with(|worker| ask(worker, "two"))?, first);
        assert!(!exists(first));
        Ok(())
    });
}

#[test]
fn a_command_that_cannot_start_costs_no_place() {
    on_real_time(|| {
        let pool = Pool::new(1, || Command::new("/no/such/program"));
        (0..2).for_each(|_| assert_kind(pool.with(|_| Ok(())), ErrorKind::NotFound));
        Ok(())
    });
}

#[test]
fn a_large_request_is_written_while_its_reply_is_read() {
    on_real_time(|| {
        let (request, mut reply) = (noise(1, 1 << 20), vec![0; 1 << 20]);
        cats(1).with(|worker| {
            let (mut output, mut input) = worker.split();
            scope(|scope| {
                (scope.spawn(|| input.write_all(&request)), output.read_exact(&mut reply)).1
            })
        })?;
        assert!(reply == request);
        Ok(())
    });
}

#[test]
fn shutdown_lets_a_polite_worker_finish_and_kills_a_stubborn_one() {
    on_real_time(|| {
        let farewell = tempfile::NamedTempFile::new()?;
        let polite = ("cat; sleep 0.05; echo bye > \"$FILE\"", "cat sleep 0.05 save FILE");
        let stubborn = ("cat; exec sleep 600", "cat sleep 600");
        for ((text, steps), grace) in [(polite, HOUR), (stubborn, 20 * MILLISECOND)] {
            let path = farewell.path().to_owned();
            let pool = Pool::new(2, move || {
                let mut command = script(text, steps);
                command.env("FILE", &path);
                command
            });
            let id = pool.with(|worker| ask(worker, "hello"))?;
            pool.shutdown(grace);
            assert!(!exists(id));
        }
        assert_eq!(io::read_to_string(farewell)?, "bye\n");
        Ok(())
    });
}

#[cfg(unix)] // Only Unix can stop a process.
#[test]
fn a_worker_that_is_stopped_gets_to_end_by_itself_even_outside_a_task() {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
    let folder = tempfile::tempdir().unwrap();
    let text = format!("kill -STOP $$; cat; echo bye >{}/words", folder.path().display());
    let pool = Pool::new(1, move || shell(&text));
    let id = Pid::from_raw(pool.with(|worker| Ok(worker.id())).unwrap() as i32).unwrap();
    waitid(WaitId::Pid(id), WaitIdOptions::STOPPED).unwrap();
    pool.shutdown(60 * SECOND);
    assert_eq!(std::fs::read_to_string(folder.path().join("words")).unwrap(), "bye\n");
}
