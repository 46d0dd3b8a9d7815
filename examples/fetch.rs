//! One request with `http::Client`. The body goes to standard output, and the status to standard error.
//!
//! `cargo run --example fetch -- URL [FILE]` gets the URL, or puts FILE there. The proxy variables and `SSL_CERT_FILE` apply.

use std::io;
use std::time::Duration;

use turnwise::fs::File;
use turnwise::http::{Client, Method};

fn main() -> io::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let url = arguments.next().ok_or_else(|| io::Error::other("usage: fetch URL [FILE]"))?;
    let fetch = || {
        let client = Client::new();
        let mut response = match arguments.next() {
            None => client.get(&url)?,
            Some(path) => {
                let file = File::open(path)?;
                client.send(Client::request(Method::PUT, &url)?.map(|_| file))?
            }
        };
        eprintln!("{:?} {}", response.version(), response.status());
        io::copy(response.body_mut(), &mut turnwise::io::stdout()).map(drop)
    };
    turnwise::run(|| turnwise::timeout(Duration::from_secs(600), fetch))
}
