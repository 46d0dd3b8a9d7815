//! What the manual says of r2d2, and of a lease that leaves its server busy.

use std::convert::Infallible;
use std::time::Duration;

use turnwise::sync::Semaphore;
use turnwise::{run, scope, yield_now};

struct Nothing;

impl r2d2::ManageConnection for Nothing {
    type Connection = ();
    type Error = Infallible;

    fn connect(&self) -> Result<(), Infallible> {
        Ok(())
    }

    fn is_valid(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, (): &mut ()) -> bool {
        false
    }
}

/// Two tasks want the pool's one connection, and so many `permits` stand before it. Who got it?
fn contend(permits: usize) -> [bool; 2] {
    let (pool, permits) =
        (r2d2::Pool::builder().max_size(1).build(Nothing).unwrap(), Semaphore::new(permits));
    let work = || {
        let _permit = permits.acquire().unwrap();
        pool.get_timeout(Duration::from_millis(100)).map(|_connection| yield_now()).is_ok()
    };
    run(|| scope(|scope| [(); 2].map(|()| scope.spawn(work)).map(|task| task.join().unwrap())))
}

#[test]
fn a_task_that_waits_for_the_pool_freezes_the_one_that_would_refill_it() {
    assert_eq!(contend(2), [true, false]);
}

#[test]
fn a_semaphore_of_the_pools_size_prevents_that() {
    assert_eq!(contend(1), [true, true]);
}

#[test]
fn rows_that_a_failed_lease_has_left_unread_delay_no_later_one() -> crate::Outcome {
    type Failure = Box<dyn std::error::Error + Send + Sync>;
    let pool = ecosystem::postgres::pool(crate::setting("POSTGRES_URL").parse()?);
    let process = |client: &mut postgres::Client| {
        Ok::<i32, Failure>(client.query_one("select pg_backend_pid()", &[])?.get(0))
    };
    let leave_rows = |client: &mut postgres::Client| {
        let endless = "with recursive n as (select 1 union all select * from n) select * from n";
        postgres::fallible_iterator::FallibleIterator::next(
            &mut client.query_raw(endless, [0; 0])?,
        )?;
        Err::<(), Failure>("the reader has left".into())
    };
    run(|| {
        let first = pool.with(process).unwrap();
        assert_eq!(pool.with(leave_rows).unwrap_err().to_string(), "the reader has left");
        let sql = "select from pg_stat_activity where pid = $1";
        crate::eventually(|| {
            pool.with(|it| Ok::<_, Failure>(it.query_opt(sql, &[&first])?)).unwrap().is_none()
        });
    });
    Ok(())
}
