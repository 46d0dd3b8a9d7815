//! Which proxy serves a URL.
//!
//! hyper-util's matcher does the work. The variables are read here, because the matcher would prefer those in upper
//! case, unlike curl, and would bypass a proxy whose URL it cannot use.

use std::{env, io};

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::target::Origin;
use crate::http::error::{Step, invalid};

#[derive(Clone)]
pub(super) struct Proxy {
    pub kind: Kind,
    pub origin: Origin,
    /// The value for `Proxy-Authorization`.
    pub http_login: Option<HeaderValue>,
    pub socks_login: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Http,
    Socks4 { takes_names: bool },
    Socks5 { takes_names: bool },
}

/// A proxy, or the name of its setting and what is wrong with that.
type Setting = Result<Proxy, (&'static str, String)>;

#[derive(Default)]
pub(super) struct Proxies {
    http: Option<Setting>,
    https: Option<Setting>,
    /// A matcher that intercepts every URL that `no_proxy` does not list.
    unlisted: Option<Matcher>,
}

impl Proxies {
    pub fn one_for_all(url: &str) -> Proxies {
        let setting = Some(parse(url).map_err(|cause| ("the proxy's URL", cause)));
        Proxies { http: setting.clone(), https: setting, unlisted: None }
    }

    pub fn from_environment() -> Proxies {
        Proxies::from_variables(|name| env::var(name).ok(), cfg!(windows))
    }

    /// `ignores_case` says that `get` finds a variable under any spelling of its name.
    fn from_variables(get: impl Fn(&str) -> Option<String>, ignores_case: bool) -> Proxies {
        // Under CGI, a client's `Proxy` header becomes this variable.
        let is_forged = |name| {
            (name == "HTTP_PROXY" || name == "http_proxy" && ignores_case)
                && get("REQUEST_METHOD").is_some()
        };
        let first = |names: &[&'static str]| {
            let set = names
                .iter()
                .filter(|&&name| !is_forged(name))
                .filter_map(|&name| Some((name, get(name)?)));
            set.into_iter().find(|(_, value)| !value.trim().is_empty())
        };
        let setting = |lower, upper| {
            let (name, url) = first(&[lower, upper, "all_proxy", "ALL_PROXY"])?;
            Some(parse(&url).map_err(|cause| (name, cause)))
        };
        let list = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        let rules = Vec::from_iter(list.split([',', ' ']).filter(|rule| !rule.is_empty()));
        if rules.contains(&"*") {
            return Proxies::default();
        }
        let rules = Vec::from_iter(rules.iter().map(|rule| rule.trim_matches(['*', '[', ']'])));
        Proxies {
            http: setting("http_proxy", "HTTP_PROXY"),
            https: setting("https_proxy", "HTTPS_PROXY"),
            unlisted: Some(Matcher::builder().all("proxy").no(rules.join(",")).build_lossy()),
        }
    }

    pub fn for_uri(&self, uri: &Uri) -> io::Result<Option<Proxy>> {
        let setting = if uri.scheme_str() == Some("https") { &self.https } else { &self.http };
        let is_listed = || self.unlisted.as_ref().is_some_and(|it| it.intercept(uri).is_none());
        let setting = setting.as_ref().filter(|_| !is_listed()).cloned().transpose();
        setting.map_err(|(name, cause)| Step::Proxy.failed(name, invalid(cause)))
    }
}

/// The error does not quote `text`, which may hold a password.
fn parse(text: &str) -> Result<Proxy, String> {
    let prefix = if text.contains("://") { "" } else { "http://" };
    let text = [prefix, text.trim()].concat();
    let (scheme, rest) = text.split_once("://").expect("it has been given a scheme");
    let scheme = scheme.to_ascii_lowercase();
    let kind = match &*scheme {
        "http" | "https" => Kind::Http,
        "socks4" | "socks4a" => Kind::Socks4 { takes_names: scheme == "socks4a" },
        "socks5" | "socks5h" => Kind::Socks5 { takes_names: scheme == "socks5h" },
        _ => return Err(format!("{scheme:?} proxies are not supported")),
    };
    // `Url` escapes the login. Under a scheme that it does not know, it keeps a port of 80.
    let url =
        Url::parse(&format!("proxy://{rest}")).map_err(|error| format!("not a URL: {error}"))?;
    let matcher = Matcher::builder().all(format!("{scheme}://{}", url.authority())).build_lossy();
    let found = matcher.intercept(&Uri::from_static("http://any/")).ok_or("not a URL")?;
    let is_https = scheme == "https";
    let port = url.port().unwrap_or(if is_https { 443 } else { 1080 });
    Ok(Proxy {
        kind,
        origin: Origin { is_https, host: url.host_str().unwrap_or_default().into(), port },
        http_login: found.basic_auth().cloned(),
        socks_login: found.raw_auth().map(|(user, password)| (user.into(), password.into())),
    })
}

#[cfg(test)]
mod tests;
