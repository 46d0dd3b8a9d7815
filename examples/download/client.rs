//! GET requests: their route, their headers and their redirects.

use std::cell::OnceCell;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use ureq::http::{HeaderName, Response, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};
use url::Url;

use crate::failure::Failure;
use crate::list::{LONGEST_URL, anonymous, fetchable};
use crate::options::Options;
use crate::proxy::{self, Exemptions};
use crate::transport::{self, Tcp};

const MOST_REDIRECTS: usize = 10;

/// The only `-H` headers that follow a redirect to another origin. Any other may be a credential.
const HARMLESS: [HeaderName; 4] =
    [header::USER_AGENT, header::ACCEPT, header::ACCEPT_LANGUAGE, header::ACCEPT_ENCODING];

pub struct Client<'a> {
    options: &'a Options,
    /// The most downloads at once.
    width: usize,
    exemptions: Exemptions,
    roots: OnceCell<Result<RootCerts, String>>,
    /// By whether the URL is https, then by whether it is exempt from proxies. Made on demand.
    routes: [[OnceCell<Result<Route, String>>; 2]; 2],
}

struct Route {
    agent: Agent,
    proxy_authorization: Option<String>,
}

impl<'a> Client<'a> {
    pub fn new(options: &'a Options, width: usize) -> Result<Client<'a>, String> {
        let roots = match &options.cacert {
            Some(path) => OnceCell::from(Ok(roots_in(path)?)),
            None => OnceCell::new(),
        };
        let exemptions = match options.ignore_proxies {
            true => Exemptions::everything(),
            false => Exemptions::from_environment(),
        };
        Ok(Client { options, width, exemptions, roots, routes: Default::default() })
    }

    /// Large buffers save system calls, and many downloads at once need small ones.
    pub fn buffer_size(&self) -> usize {
        ((2 << 20) / self.width).clamp(32 << 10, 256 << 10)
    }

    /// Follows redirects, and returns the last response whatever its status.
    pub fn get(
        &self,
        first: &Url,
        extra: &[(HeaderName, &str)],
    ) -> Result<Response<Body>, Failure> {
        let mut url = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.get_once(&url, first, extra)?;
            let location = response.headers().get(header::LOCATION);
            let (Some(location), 301 | 302 | 303 | 307 | 308) =
                (location, response.status().as_u16())
            else {
                return Ok(response);
            };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
            url = (next.map_err(|error| error.to_string()).and_then(fetchable))
                .map_err(|cause| Failure::Lasting(format!("a bad redirect: {cause}")))?;
            discard(response);
        }
        Err(Failure::Lasting(format!("more than {MOST_REDIRECTS} redirects")))
    }

    fn get_once(
        &self,
        url: &Url,
        first: &Url,
        extra: &[(HeaderName, &str)],
    ) -> Result<Response<Body>, Failure> {
        let (is_https, is_exempt) = (url.scheme() == "https", self.exemptions.cover(url));
        let route = &self.routes[usize::from(is_https)][usize::from(is_exempt)];
        let route = route.get_or_init(|| self.route(is_https, is_exempt));
        let route = route.as_ref().map_err(|cause| Failure::Lasting(cause.clone()))?;

        let mut request = route.agent.get(anonymous(url).as_str());
        let is_trusted = url.origin() == first.origin();
        let mut login = basic_login(url).or_else(|| basic_login(first).filter(|_| is_trusted));
        for (name, value) in &self.options.headers {
            if is_trusted || HARMLESS.contains(name) {
                login.take_if(|_| name == header::AUTHORIZATION);
                request = request.header(name, value);
            }
        }
        let logins = [
            login.as_deref().map(|login| (header::AUTHORIZATION, login)),
            route.proxy_authorization.as_deref().map(|login| (header::PROXY_AUTHORIZATION, login)),
        ];
        for (name, value) in logins.iter().flatten().chain(extra) {
            request = request.header(name, *value);
        }
        Ok(request.call()?)
    }

    fn route(&self, is_https: bool, is_exempt: bool) -> Result<Route, String> {
        let proxy = if is_exempt { None } else { proxy::for_scheme(is_https)? };
        let needs_tls = is_https || proxy.as_ref().is_some_and(|proxy| proxy.scheme() == "https");
        let is_proxied = proxy.is_some();
        let (tunnel, forwarder) = if needs_tls { (proxy, None) } else { (None, proxy) };
        let tunnel = tunnel.map(|proxy| Proxy::new(proxy.as_str())).transpose();

        let mut config = Agent::config_builder()
            .proxy(tunnel.map_err(|error| error.to_string())?)
            .user_agent(concat!("turnwise-download/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .max_redirects_will_error(false)
            .max_idle_connections(self.width)
            .max_idle_connections_per_host(self.width)
            .max_response_header_size(30 << 10)
            .input_buffer_size(self.buffer_size())
            .output_buffer_size(LONGEST_URL + 1024);
        if needs_tls {
            #[allow(deprecated, reason = "ring has no post-quantum keys, but builds in seconds")]
            let provider = Arc::new(rustls::crypto::ring::default_provider());
            let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
            config = config
                .tls_config(tls.root_certs(self.roots.get_or_init(system_roots).clone()?).build());
        }
        let tcp = Tcp {
            stall_timeout: self.options.stall_timeout,
            forwarder: forwarder.as_ref().map(host_and_port),
            is_proxied,
        };
        Ok(Route {
            agent: transport::agent(config.build(), self.options.connect_timeout, tcp),
            proxy_authorization: forwarder.as_ref().and_then(basic_login),
        })
    }
}

pub fn host_and_port(url: &Url) -> String {
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}:{port}", url.host_str().unwrap_or_default())
}

fn basic_login(url: &Url) -> Option<String> {
    let (user, password) = (url.username(), url.password().unwrap_or_default());
    (!user.is_empty() || !password.is_empty()).then(|| {
        let login = Vec::from_iter(percent_decode_str(&format!("{user}:{password}")));
        format!("Basic {}", BASE64_STANDARD.encode(login))
    })
}

fn roots_in(path: &Path) -> Result<RootCerts, String> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let roots = found
        .map_err(|error| error.to_string())
        .and_then(|found| roots(&found).ok_or_else(|| "it holds no PEM certificate".into()));
    roots.map_err(|cause| format!("--cacert {}: {cause}", path.display()))
}

fn system_roots() -> Result<RootCerts, String> {
    roots(&rustls_native_certs::load_native_certs().certs)
        .ok_or_else(|| "the system has no root certificates: use --cacert".into())
}

fn roots(found: &[CertificateDer]) -> Option<RootCerts> {
    let certificates = found.iter().map(|der| Certificate::from_der(der).to_owned());
    (!found.is_empty()).then(|| RootCerts::from(certificates))
}

pub fn text_of<B>(response: &Response<B>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads an unwanted body if it is short, so that its connection can be used again.
pub fn discard(response: Response<Body>) {
    if response.body().content_length().is_some_and(|length| length <= 8 << 10) {
        let _ = io::copy(&mut response.into_body().into_reader().take(16 << 10), &mut io::sink());
    }
}
