//! The proxy variables, read as curl reads them.

use std::env;

use ipnet::IpNet;
use url::{Host, Url};

/// The first of the variables that is set and not empty, with its name.
fn variable<'a>(names: &[&'a str]) -> Option<(&'a str, String)> {
    let set = names.iter().filter_map(|&name| Some((name, env::var(name).ok()?)));
    set.into_iter().find(|(_, value)| !value.trim().is_empty())
}

/// The proxy for a scheme.
pub fn for_scheme(is_https: bool) -> Result<Option<Url>, String> {
    let own = if is_https { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let Some((name, value)) = variable(&[own[0], own[1], "all_proxy", "ALL_PROXY"]) else {
        return Ok(None);
    };
    let prefix = if value.contains("://") { "" } else { "http://" };
    match Url::parse(&[prefix, value.trim()].concat()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
        Ok(url) => Err(format!("{name}: {} proxies are not supported", url.scheme())),
        Err(error) => Err(format!("{name} is not a URL: {error}")),
    }
}

/// The hosts that `no_proxy` lists: `*`, domains with their subdomains, addresses and networks.
pub struct Exemptions(Vec<String>);

impl Exemptions {
    pub fn from_environment() -> Exemptions {
        let list = variable(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1.to_ascii_lowercase();
        Exemptions(list.split([',', ' ']).filter(|rule| !rule.is_empty()).map(Into::into).collect())
    }

    pub fn everything() -> Exemptions {
        Exemptions(vec!["*".into()])
    }

    pub fn cover(&self, url: &Url) -> bool {
        let is_in = |rule: &str, address| {
            let single = || rule.trim_matches(['[', ']']).parse() == Ok(address);
            rule.parse().map_or_else(|_| single(), |network: IpNet| network.contains(&address))
        };
        self.0.iter().any(|rule| match url.host() {
            _ if rule == "*" => true,
            Some(Host::Domain(name)) => name
                .strip_suffix(rule.trim_start_matches(['*', '.']))
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            Some(Host::Ipv4(address)) => is_in(rule, std::net::IpAddr::V4(address)),
            Some(Host::Ipv6(address)) => is_in(rule, std::net::IpAddr::V6(address)),
            None => false,
        })
    }
}
