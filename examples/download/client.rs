//! The HTTP client, as the command line sets it up.

use std::io;
use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use turnwise::fs;
use turnwise::http::header::{self, HeaderName, HeaderValue};
use turnwise::http::{Client, Response};

use crate::options::Options;

const USER_AGENT: &str = concat!("turnwise-download/", env!("CARGO_PKG_VERSION"));

pub fn build(options: &Options, max_idle_connections: usize) -> Result<Client, String> {
    let mut builder = Client::builder()
        .header(header::USER_AGENT, HeaderValue::from_static(USER_AGENT))
        .header(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"))
        .connect_timeout(options.connect_timeout)
        .response_timeout(options.stall_timeout)
        .max_idle_connections(max_idle_connections);
    if options.ignore_proxies {
        builder = builder.no_proxy();
    }
    if let Some(path) = &options.cacert {
        let roots = roots_in(path).map_err(|cause| format!("--cacert {}: {cause}", path.display()));
        builder = builder.roots(roots?);
    }
    Ok(builder.build())
}

fn roots_in(path: &Path) -> io::Result<RootCertStore> {
    let found =
        CertificateDer::pem_reader_iter(fs::File::open(path)?).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(found.map_err(io::Error::other)?) {
        (0, _) => Err(io::Error::other("it holds no PEM certificate")),
        _ => Ok(roots),
    }
}

pub fn text_of<B>(response: &Response<B>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
