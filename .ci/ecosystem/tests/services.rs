//! A service on each recipe for a pool, in a process of its own. These restart the databases, so no other test may run meanwhile.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, thread};

use turnwise::http::Client;
use turnwise::try_map;

const LONG_QUERY: u32 = 10_000;

struct Service(Child, String);

impl Service {
    fn start(kind: &str, address: &str) -> Service {
        let mut command = Command::new(env!("CARGO_BIN_EXE_service"));
        command.args([kind, address]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Service(child, address)
    }

    /// Makes a request for each deadline, `at_once` at a time, and returns the statuses.
    fn ask(
        &self,
        deadlines: impl IntoIterator<Item = u32>,
        at_once: usize,
        query: u32,
    ) -> Vec<u16> {
        let client = Client::builder().no_proxy().build();
        let ask = |deadline| {
            io::Result::Ok(
                client.get(&format!("http://{}/{deadline}/{query}", self.1))?.status().as_u16(),
            )
        };
        turnwise::run(|| try_map(deadlines, at_once, ask)).unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run .ci/libraries"))
}

/// `watch` makes what asks the server how many of the service's queries it is running.
fn try_service<W: FnMut() -> i64 + Send>(kind: &str, server: &str, watch: impl Fn() -> W) {
    let (mut service, mut running) = (Service::start(kind, &setting(server)), watch());
    let long = Duration::from_millis(LONG_QUERY.into());
    assert_eq!(service.ask([60_000; 20], 20, 50), [200; 20]);

    let start = Instant::now();
    assert_eq!(service.ask([200], 1, LONG_QUERY), [504]);
    println!("{kind}: a deadline of 200 ms was answered after {:?}", start.elapsed());
    assert!(running() == 0 && start.elapsed() < long, "the query was not stopped");

    // The deadlines strike in every part of a lease: the queue, the opening, the check and the query.
    let is_over = AtomicBool::new(false);
    let most = thread::scope(|scope| {
        let most =
            scope.spawn(|| (0..).take_while(|_| !is_over.load(Relaxed)).map(|_| running()).max());
        let statuses = service.ask((0..600).map(|number| 20 + number * 37 % 280), 12, LONG_QUERY);
        is_over.store(true, Relaxed);
        assert_eq!(statuses, [504; 600]);
        most.join().unwrap()
    });
    assert_eq!((most, running()), (Some(4), 0));
    drop(running);

    assert_eq!(service.ask([60_000; 20], 20, 50), [200; 20]);
    assert!(Command::new(setting("RESTART")).arg(server).status().unwrap().success());
    assert_eq!(service.ask([60_000; 100], 20, 1), [200; 100]);

    let start = Instant::now();
    assert!(Command::new("kill").arg(service.0.id().to_string()).status().unwrap().success());
    assert!(service.0.wait().unwrap().success());
    println!("{kind}: SIGTERM ended it after {:?}", start.elapsed());
}

#[test]
fn both_clients_of_postgres() {
    for kind in ["postgres", "tokio-postgres"] {
        try_service(kind, "POSTGRES", || {
            let login = format!("postgres://turnwise:loopback@{}/postgres", setting("POSTGRES"));
            let mut watcher = postgres::Client::connect(&login, postgres::NoTls).unwrap();
            let sql = "select count(*) from pg_stat_activity
                where application_name = $1 and wait_event = 'PgSleep'";
            move || watcher.query_one(sql, &[&kind]).unwrap().get(0)
        });
    }
}

#[test]
fn the_blocking_client_of_redis() {
    try_service("redis", "REDIS", || {
        let client = redis::Client::open(format!("redis://{}", setting("REDIS"))).unwrap();
        let mut watcher = client.get_connection().unwrap();
        move || {
            let info: redis::InfoDict =
                redis::cmd("INFO").arg("clients").query(&mut watcher).unwrap();
            info.get("blocked_clients").unwrap()
        }
    });
}
