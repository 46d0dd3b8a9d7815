//! A self-signed certificate that a server and its client share. It lies beside the program.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use turnwise::tls::rustls::crypto::CryptoProvider;
use turnwise::tls::rustls::pki_types::pem::PemObject;
use turnwise::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use turnwise::tls::rustls::{ClientConfig, RootCertStore, ServerConfig};

pub const NAME: &str = "localhost";

fn path() -> PathBuf {
    env::current_exe().unwrap().with_file_name("peers.pem")
}

/// Call this before any contestant starts.
pub fn make() {
    let made = rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
    fs::write(path(), made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
}

fn pem() -> Vec<u8> {
    fs::read(path()).unwrap()
}

fn certificate() -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(&pem()).unwrap()
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
    Arc::new(turnwise::tls::rustls::crypto::ring::default_provider())
}

pub fn server_config() -> Arc<ServerConfig> {
    let key = PrivateKeyDer::from_pem_slice(&pem()).unwrap();
    let config =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    config.unwrap().with_no_client_auth().with_single_cert(vec![certificate()], key).unwrap().into()
}

pub fn client_config() -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate()).unwrap();
    let config =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    config.unwrap().with_root_certificates(roots).with_no_client_auth().into()
}
