//! The whole service, its client and a stand-in for the rates share one run, on virtual time. The database is real:
//! `POSTGRES_URL` names it, and each test has a schema of its own there.

use std::io::{self, BufRead};
use std::time::Duration;

use postgres::{Config, NoTls};
use serde_json::{Value, json};
use turnwise::http::{Body, Client, Response, Server};
use turnwise::sync::shared::Latch;
use turnwise::{Builder, scope, sleep, time, try_map};

use crate::{Bank, DEADLINE, Result};

struct Site {
    client: Client,
    url: String,
    stop: Latch,
}

impl Site {
    fn get(&self, path: &str) -> Result<(u16, String)> {
        summary(self.client.get(&format!("{}{path}", self.url))?)
    }

    fn post(&self, path: &str, value: Value) -> Result<(u16, String)> {
        summary(self.client.post(&format!("{}{path}", self.url), Body::json(&value)?)?)
    }

    fn transfer(&self, from: &str, to: &str, cents: i32) -> Result<u16> {
        Ok(self.post("/transfers", json!({ "from": from, "to": to, "cents": cents }))?.0)
    }

    fn cents(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.get(path)?.1)?["cents"].take())
    }
}

fn summary(response: Response<Body>) -> Result<(u16, String)> {
    Ok((response.status().as_u16(), response.into_body().text()?))
}

/// A new schema, in which Ann and Bo have 100 cents each.
fn database(schema: &str) -> Result<Config> {
    let mut config: Config = std::env::var("POSTGRES_URL").or(Err("set POSTGRES_URL"))?.parse()?;
    config.options(&format!("-c search_path={schema}")).connect(NoTls)?.batch_execute(&format!(
        "DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}; {};
         INSERT INTO accounts VALUES ('ann', 100), ('bo', 100)",
        crate::SCHEMA
    ))?;
    Ok(config)
}

/// The clock stands still for up to `patience` while the database works, and the rates take `delay` to come.
fn with_bank(
    database: Config,
    patience: Duration,
    delay: Duration,
    test: impl FnOnce(&Site) -> Result<()>,
) -> Result<()> {
    let (rates, server, stop) =
        (Server::bind("127.0.0.1:0")?, Server::bind("127.0.0.1:0")?, Latch::new());
    let mut bank = Bank::open(database, &format!("http://{}/", rates.local_addr()?))?;
    bank.client = Client::builder().no_proxy().build();
    let url = format!("http://{}", server.local_addr()?);
    let site = Site { client: bank.client.clone(), url, stop: stop.clone() };
    let answer =
        |_| sleep(delay).and_then(|()| Body::json(&json!({ "EUR": 0.9 }))).map(Response::new);
    Builder::new().virtual_time().hold_limit(patience).run(|| {
        scope(|scope| {
            scope.spawn(|| rates.stop_on(stop.clone()).serve(answer));
            scope.spawn(|| bank.serve(server.stop_on(stop.clone())));
            let outcome = test(&site);
            stop.set();
            outcome
        })
    })?
}

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn accounts_are_made_and_shown_and_bad_requests_are_explained() -> Result<()> {
    with_bank(database("routes")?, MINUTE, Duration::ZERO, |site| {
        let new = json!({ "name": "Zoë/2", "cents": 50 });
        assert_eq!(
            [site.post("/accounts", new.clone())?.0, site.post("/accounts", new)?.0],
            [200, 409]
        );
        assert_eq!(site.cents("/accounts/Zo%C3%AB%2F2")?, 50);
        assert_eq!(site.cents("/accounts/ann?currency=EUR")?, 90);
        assert_eq!(site.get("/accounts/ann?currency=X")?, (400, "no such currency".into()));
        assert_eq!(site.get("/accounts/cy")?, (404, "no such account".into()));
        let (status, text) = site.post("/accounts", json!({ "name": "cy" }))?;
        assert!(status == 400 && text.contains("missing field `cents`"), "{text}");
        Ok(())
    })
}

#[test]
fn transfers_are_all_or_nothing_however_many_cross() -> Result<()> {
    with_bank(database("transfers")?, MINUTE, Duration::ZERO, |site| {
        assert_eq!([site.transfer("bo", "ann", 101)?, site.transfer("ann", "bo", -1)?], [409, 400]);
        let cross = |n| {
            if n % 2 == 0 { site.transfer("ann", "bo", 2) } else { site.transfer("bo", "ann", 1) }
        };
        assert_eq!(try_map(0..100, 50, cross)?, [200; 100]);
        assert_eq!([site.cents("/accounts/ann")?, site.cents("/accounts/bo")?], [50, 150]);
        Ok(())
    })
}

#[test]
fn a_rates_server_that_hangs_costs_exactly_the_deadline() -> Result<()> {
    with_bank(database("rates")?, MINUTE, 60 * MINUTE, |site| {
        let start = time::now();
        assert_eq!(site.get("/accounts/ann?currency=EUR")?.0, 504);
        assert_eq!(time::now() - start, DEADLINE);
        Ok(())
    })
}

#[test]
fn the_deadline_stops_a_query_that_waits_for_a_lock() -> Result<()> {
    let config = database("locks")?;
    let mut other = config.connect(NoTls)?;
    other.batch_execute("BEGIN; SELECT FROM accounts WHERE name = 'bo' FOR UPDATE")?;
    with_bank(config, Duration::from_secs(1), Duration::ZERO, |site| {
        assert_eq!(site.transfer("ann", "bo", 10)?, 504);
        Ok(())
    })?;
    // This would fail if the transfer still held Ann's row.
    let ann =
        other.query_one("SELECT cents FROM accounts WHERE name = 'ann' FOR UPDATE NOWAIT", &[])?;
    assert_eq!(ann.get::<_, i64>(0), 100);
    Ok(())
}

#[test]
fn streams_outlive_the_deadline_and_end_at_once_at_a_stop() -> Result<()> {
    with_bank(database("streams")?, MINUTE, Duration::ZERO, |site| {
        let events = site.client.get(&format!("{}/transfers", site.url))?.into_body();
        let room = format!("{}/room", site.url);
        let members = [site.client.websocket(&room)?, site.client.websocket(&room)?];
        sleep(10 * MINUTE)?;
        site.transfer("ann", "bo", 5)?;
        members[0].send("hello")?;
        assert_eq!(
            [members[0].recv()?, members[1].recv()?],
            [Some("hello".into()), Some("hello".into())]
        );

        let stopped_at = time::now();
        site.stop.set();
        let mut lines = events.lines().collect::<io::Result<Vec<_>>>()?;
        lines.retain(|line| line.len() > 1);
        assert_eq!(lines, ["event: transfer", r#"data: {"from":"ann","to":"bo","cents":5}"#]);
        assert_eq!(
            (members[1].recv()?, members[1].close_reason()),
            (None, Some((1001, "".into())))
        );
        assert_eq!(time::now(), stopped_at);
        Ok(())
    })
}
