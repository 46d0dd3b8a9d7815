//! The settings for a client's TLS, with the system's roots by default.

use std::io;
use std::sync::Arc;

use rustls::ClientConfig;

use super::builder::Versions;
use crate::http::alpn::{HTTP1, HTTP2};

#[derive(Default)]
pub(super) enum Trust {
    #[default]
    System,
    Given(Arc<ClientConfig>),
}

impl Trust {
    /// Copies of one config share its cache of sessions.
    pub fn config(&self, versions: Versions) -> io::Result<Arc<ClientConfig>> {
        let mut config = match self {
            Trust::System => system()?.clone(),
            Trust::Given(config) => ClientConfig::clone(config),
        };
        config.alpn_protocols = match versions {
            Versions::Either => vec![HTTP2.into(), HTTP1.into()],
            Versions::Http1 => vec![HTTP1.into()],
            Versions::Http2 => vec![HTTP2.into()],
        };
        Ok(Arc::new(config))
    }
}

#[cfg(not(feature = "https"))]
fn system() -> io::Result<&'static ClientConfig> {
    let cause = "it needs `ClientBuilder::tls`, or turnwise's feature `https`";
    Err(io::Error::new(io::ErrorKind::Unsupported, cause))
}

#[cfg(feature = "https")]
fn system() -> io::Result<&'static ClientConfig> {
    use crate::sync::shared::OnceCell;
    use crate::sys::fork::PerProcess;

    static SYSTEM: PerProcess<OnceCell<ClientConfig>> = PerProcess::new();
    SYSTEM.get(OnceCell::new).get_or_try_init(|| {
        let found = crate::unblock(rustls_native_certs::load_native_certs)?;
        let mut roots = rustls::RootCertStore::empty();
        if roots.add_parsable_certificates(found.certs).0 == 0 {
            let why = found.errors.first().map(|it| format!(" ({it})")).unwrap_or_default();
            let cause = format!("the system has no root certificates{why}");
            return Err(io::Error::new(io::ErrorKind::NotFound, cause));
        }
        Ok(trusting(roots.into()))
    })
}

/// A config that trusts `roots`. It uses the crypto provider that the program has installed, or else ring.
#[cfg(feature = "https")]
pub(super) fn trusting(roots: Arc<rustls::RootCertStore>) -> ClientConfig {
    use rustls::crypto::{CryptoProvider, ring};

    #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
    let provider =
        CryptoProvider::get_default().cloned().unwrap_or_else(|| ring::default_provider().into());
    ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("a provider has a version of TLS")
        .with_root_certificates(roots)
        .with_no_client_auth()
}
