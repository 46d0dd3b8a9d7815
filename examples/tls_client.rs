//! Joins standard input and output to a TLS server: `tls_client HOST:PORT ROOTS.pem`.
//!
//! One task writes while another reads, on the same stream. The end of the input half-closes it.

use std::error::Error;
use std::io::{self, Write};
use std::time::Duration;

use rustls::pki_types::{CertificateDer, pem::PemObject};
use turnwise::net::TcpStream;
use turnwise::tls::TlsStream;
use turnwise::{scope, timeout};

fn main() -> Result<(), Box<dyn Error>> {
    let usage = "usage: tls_client HOST:PORT ROOTS.pem";
    let [address, roots] = &Vec::from_iter(std::env::args().skip(1))[..] else { Err(usage)? };
    let host = address.rsplit_once(':').ok_or(usage)?.0.trim_matches(['[', ']']);

    let mut store = rustls::RootCertStore::empty();
    for root in CertificateDer::pem_file_iter(roots)? {
        store.add(root?)?;
    }
    #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(store);
    let config = config.with_no_client_auth().into();

    Ok(turnwise::run(|| {
        let stream = timeout(Duration::from_secs(10), || {
            TlsStream::connect(config, host, TcpStream::connect(address)?)
        })?;
        scope(|scope| {
            scope.spawn(|| {
                io::copy(&mut turnwise::io::stdin(), &mut &stream)?;
                stream.shutdown()
            });
            let mut output = turnwise::io::stdout();
            let received = io::copy(&mut &stream, &mut output).and_then(|_| output.flush());
            scope.cancel();
            received
        })
    })?)
}
