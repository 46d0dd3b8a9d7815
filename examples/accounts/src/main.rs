//! A small bank on PostgreSQL: `accounts ADDRESS POSTGRES_URL RATES_URL`.
//!
//! `RATES_URL` must answer with exchange rates, such as `{"EUR": 0.9}`. [`Bank::answer`] has the routes.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use postgres::{Config, NoTls, Row};
use serde::{Deserialize, Serialize};
use turnwise::channel::broadcast::{self, Sender};
use turnwise::http::{self, Body, Client, Message, Request, Response, Server, StatusCode};
use turnwise::http::{RequestExt, ResponseExt, WebSocket};
use turnwise::sync::shared::BlockingPool;
use turnwise::{select, signal, timeout};

#[cfg(test)]
mod tests;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const DEADLINE: Duration = Duration::from_secs(2);
const SCHEMA: &str =
    "CREATE TABLE IF NOT EXISTS accounts (name text PRIMARY KEY, cents bigint NOT NULL)";

#[derive(Deserialize, Serialize)]
struct Account {
    name: String,
    cents: i64,
}

#[derive(Clone, Deserialize, Serialize)]
struct Transfer {
    from: String,
    to: String,
    cents: u32,
}

#[derive(Deserialize)]
struct View {
    currency: Option<String>,
}

struct Bank {
    database: BlockingPool<postgres::Client>,
    client: Client,
    rates_url: String,
    transfers: Sender<Transfer>,
    room: Sender<Message>,
}

fn main() -> Result<()> {
    let [_, address, database, rates_url] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: accounts ADDRESS POSTGRES_URL RATES_URL".into());
    };
    let (bank, server) = (Bank::open(database.parse()?, rates_url)?, Server::bind(address)?);
    let server = server.threads(std::thread::available_parallelism()?.get());
    let server = server.stop_on(signal::shutdown()?).on_finished(|it| eprintln!("{it}"));
    println!("listening on {}", server.local_addr()?);
    Ok(bank.serve(server)?)
}

impl Bank {
    fn open(config: Config, rates_url: &str) -> Result<Bank> {
        let database =
            BlockingPool::new(8, move || config.connect(NoTls).map_err(io::Error::other))
                .max_wait(DEADLINE / 2)
                .check(|database| database.is_valid(DEADLINE).is_ok())
                .interrupter(|database| {
                    let token = database.cancel_token();
                    move || drop(token.cancel_query(NoTls))
                });
        database.with(|database| Result::Ok(database.batch_execute(SCHEMA)?))?;
        let (transfers, room) = (broadcast::channel(10_000).0, broadcast::channel(10_000).0);
        Ok(Bank { database, client: Client::new(), rates_url: rates_url.into(), transfers, room })
    }

    fn serve(&self, server: Server) -> io::Result<()> {
        server.serve(|request| timeout(DEADLINE, || self.answer(request)).map_err(io::Error::other))
    }

    fn answer(&self, request: Request<Body>) -> Result<Response<Body>> {
        let segments = request.segments();
        let path = Vec::from_iter(segments.iter().map(String::as_str));
        let body = match (request.method().as_str(), &path[..]) {
            ("POST", ["accounts"]) => Body::json(&self.create(request.into_body().read_json()?)?)?,
            ("GET", ["accounts", name]) => Body::json(&self.show(name, request.query()?)?)?,
            ("POST", ["transfers"]) => {
                Body::json(&self.transfer(request.into_body().read_json()?)?)?
            }
            ("GET", ["transfers"]) => self.stream_transfers(),
            ("GET", ["room"]) => return Ok(self.enter_room(request)?),
            _ => Err(http::error(StatusCode::NOT_FOUND, "no such route"))?,
        };
        Ok(Response::new(body))
    }

    fn create(&self, Account { name, cents }: Account) -> Result<Account> {
        let sql = "INSERT INTO accounts VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING *";
        let row = self
            .database
            .with(|database| Result::Ok(database.query_opt(sql, &[&name, &cents])?))?;
        Ok(row.map(account).ok_or(http::error(StatusCode::CONFLICT, "the name is taken"))?)
    }

    fn show(&self, name: &str, View { currency }: View) -> Result<Account> {
        let sql = "SELECT * FROM accounts WHERE name = $1";
        let row = self.database.with(|database| Result::Ok(database.query_opt(sql, &[&name])?))?;
        let mut account =
            row.map(account).ok_or(http::error(StatusCode::NOT_FOUND, "no such account"))?;
        if let Some(currency) = currency {
            let response = self.client.get(&self.rates_url)?.error_for_status()?;
            let rates: HashMap<String, f64> = response.into_body().read_json()?;
            let rate = rates
                .get(&currency)
                .ok_or(http::error(StatusCode::BAD_REQUEST, "no such currency"))?;
            account.cents = (account.cents as f64 * rate).round() as i64;
        }
        Ok(account)
    }

    fn transfer(&self, transfer: Transfer) -> Result<Transfer> {
        let sql = "UPDATE accounts SET cents = cents + $2 WHERE name = $1 AND cents + $2 >= 0";
        let cents = i64::from(transfer.cents);
        // All transfers lock their rows in one order, so no two wait for each other.
        let mut changes = [(&transfer.from, -cents), (&transfer.to, cents)];
        changes.sort();
        self.database.with(|database| {
            let mut transaction = database.transaction()?;
            for (name, change) in changes {
                if transaction.execute(sql, &[name, &change])? == 0 {
                    let why = format!("{name} is unknown, or cannot pay");
                    Err(http::error(StatusCode::CONFLICT, why))?;
                }
            }
            Result::Ok(transaction.commit()?)
        })?;
        self.transfers.send(transfer.clone());
        Ok(transfer)
    }

    fn stream_transfers(&self) -> Body {
        let transfers = self.transfers.subscribe();
        Body::events(move |events| {
            loop {
                events.send_named("transfer", serde_json::to_string(&transfers.recv()?)?)?;
            }
        })
    }

    fn enter_room(&self, request: Request<Body>) -> io::Result<Response<Body>> {
        let (room, news) = (self.room.clone(), self.room.subscribe());
        WebSocket::accept(request, move |socket| {
            socket.set_max_message_size(4096);
            loop {
                select! {
                    biased;
                    recv(news) -> message => socket.send(message?)?,
                    recv(socket) -> message => match message? {
                        Some(message) => _ = room.send(message),
                        None => return Ok(()),
                    },
                }?;
            }
        })
    }
}

fn account(row: Row) -> Account {
    Account { name: row.get("name"), cents: row.get("cents") }
}
