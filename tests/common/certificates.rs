//! A fresh self-signed certificate for `localhost`.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;

pub fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn server() -> (ServerConfig, rcgen::Certificate) {
    let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(provider());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    (config.with_single_cert(vec![made.cert.der().clone()], key).unwrap(), made.cert)
}
