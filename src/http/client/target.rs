//! URLs, from text to what goes on the wire.
//!
//! The `url` crate knows hosts and relative references, but it rewrites paths and queries as browsers do, which breaks
//! signatures. So it gets text whose `%` and `\` are escaped. Unescaping its result once then undoes all its escaping too.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::{fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use hyper::http::uri::{Authority, Scheme, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use url::{Position, Url};

use crate::http::error::invalid;

const MASKED: &AsciiSet = &CONTROLS.add(b'%').add(b'\\');

/// What a `Uri` cannot hold. All that is not ASCII is escaped too.
const UNFIT: &AsciiSet = &CONTROLS.add(b' ').add(b'<').add(b'>');
const UNFIT_IN_PATH: &AsciiSet = &UNFIT.add(b'`');
const UNFIT_IN_QUERY: &AsciiSet = &UNFIT.add(b'"');
const UNFIT_IN_LOGIN: &AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'%');

pub(super) fn parse(text: &str) -> io::Result<Uri> {
    let as_it_is = Uri::try_from(text).ok().filter(|uri| text.is_ascii() && is_normal(uri));
    as_it_is.map_or_else(|| resolve(None, text.as_bytes()), Ok)
}

/// Whether resolving would change nothing. That is true of most URLs, and resolving would take a tenth of a request's
/// time.
fn is_normal(uri: &Uri) -> bool {
    let Some(authority) = uri.authority() else { return false };
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b".-".contains(&byte);
    let is_number = |label: &str| label.starts_with(|it: char| it.is_ascii_digit());
    let (host, port) = authority.as_str().split_once(':').unwrap_or((authority.as_str(), "1"));
    matches!(uri.scheme_str(), Some("http" | "https"))
        && host.bytes().all(is_plain)
        && (host.parse::<Ipv4Addr>().is_ok()
            || host.rsplit('.').next().is_some_and(|it| !it.is_empty() && !is_number(it)))
        && port.parse().is_ok_and(|port: u16| ![80, 443].contains(&port))
        && !uri.path().contains("/.")
}

fn mask(text: &[u8]) -> Cow<'_, str> {
    percent_encode(text.trim_ascii(), MASKED).into()
}

fn resolve(base: Option<&Uri>, text: &[u8]) -> io::Result<Uri> {
    let base = base.map(|base| Url::parse(&mask(base.to_string().as_bytes()))).transpose();
    let url = Url::options()
        .base_url(base.map_err(invalid)?.as_ref())
        .parse(&mask(text))
        .map_err(invalid)?;
    check_scheme(url.scheme())?;
    let unmask =
        |part, unfit| percent_encode(&Cow::from(percent_decode_str(part)), unfit).to_string();
    let mut text = format!("{}://", url.scheme());
    if !url.username().is_empty() || url.password().is_some() {
        let login = [url.username(), url.password().unwrap_or_default()];
        text += &(login.map(|part| unmask(part, UNFIT_IN_LOGIN)).join(":") + "@");
    }
    text += &url[Position::BeforeHost..Position::AfterPort];
    text += &unmask(url.path(), UNFIT_IN_PATH);
    text += &unmask(&url[Position::AfterPath..Position::AfterQuery], UNFIT_IN_QUERY);
    Uri::try_from(text).map_err(invalid)
}

fn check_scheme(scheme: &str) -> io::Result<()> {
    match scheme {
        "http" | "https" => Ok(()),
        _ => Err(invalid(format!("the scheme `{scheme}` is not supported, only http and https"))),
    }
}

/// Where a request goes.
#[derive(Clone)]
pub(super) struct Target {
    /// The URI is absolute, and has no login.
    pub uri: Uri,
    pub origin: Origin,
    /// The value for `Authorization`.
    pub login: Option<HeaderValue>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub is_https: bool,
    /// In lower case, and with brackets round an IPv6 address.
    pub host: String,
    pub port: u16,
}

impl Target {
    pub fn new(uri: &Uri) -> io::Result<Target> {
        let (Some(scheme), Some(authority)) = (uri.scheme(), uri.authority()) else {
            return Err(invalid("it needs a scheme and a host"));
        };
        check_scheme(scheme.as_str())?;
        let is_https = *scheme == Scheme::HTTPS;
        let (login, address) = authority.as_str().rsplit_once('@').unzip();
        // `Uri` treats a port that is not a number as if there were no port.
        let port = match address.unwrap_or(authority.as_str())[authority.host().len()..]
            .strip_prefix(':')
        {
            None | Some("") => [80, 443][usize::from(is_https)],
            Some(digits) => digits.parse().map_err(|_| invalid("invalid port number"))?,
        };
        let origin = Origin { is_https, host: authority.host().to_ascii_lowercase(), port };
        let uri = match address {
            Some(address) => with_authority(uri, address.parse().map_err(invalid)?),
            None => uri.clone(),
        };
        Ok(Target { uri, origin, login: login.map(basic_login) })
    }

    /// Where a `Location` header points.
    pub fn join(&self, location: &HeaderValue) -> io::Result<Target> {
        let next = Target::new(&resolve(Some(&self.uri), location.as_bytes())?)?;
        let kept = self.login.clone().filter(|_| next.origin == self.origin);
        Ok(Target { login: next.login.or(kept), ..next })
    }

    /// The value for `Host`, which leaves out the scheme's own port.
    pub fn host_header(&self) -> HeaderValue {
        let has_usual_port = self.origin.port == [80, 443][usize::from(self.origin.is_https)];
        let authority = self.uri.authority().expect("the URI is absolute");
        let host = if has_usual_port { authority.host() } else { authority.as_str() };
        host.try_into().expect("it is part of a URI")
    }

    pub fn with_host(&self, host: &HeaderValue) -> Option<Uri> {
        Some(with_authority(&self.uri, host.as_bytes().try_into().ok()?))
    }
}

fn with_authority(uri: &Uri, authority: Authority) -> Uri {
    let mut parts = uri.clone().into_parts();
    parts.authority = Some(authority);
    Uri::from_parts(parts).expect("it has a scheme and a path")
}

fn basic_login(login: &str) -> HeaderValue {
    let mut bytes = Vec::from_iter(percent_decode_str(login));
    bytes.extend((!login.contains(':')).then_some(b':'));
    let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(bytes)))
        .expect("it is ASCII");
    value.set_sensitive(true);
    value
}

impl Origin {
    /// The host as a lookup or a handshake takes it.
    pub fn name(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// It leaves out the path and the query, which may hold secrets.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_must_be_escaped_is_changed() {
        let base = parse("http://h/a/b%2Fc/d?q=%25").unwrap();
        for (given, sent) in [
            ("/f?name=it's.pdf&sig=a%2bb", "http://h/f?name=it's.pdf&sig=a%2bb"),
            ("{x}|^\\\"%zz%?{y}`\\", "http://h/a/b%2Fc/{x}|^\\\"%zz%?{y}`\\"),
            (" e f/é<`?g h\"\t> ", "http://h/a/b%2Fc/e%20f/%C3%A9%3C%60?g%20h%22%09%3E"),
            ("../%2e%2e/./x#part", "http://h/a/%2e%2e/x"),
            ("", "http://h/a/b%2Fc/d?q=%25"),
            ("?", "http://h/a/b%2Fc/d?"),
            ("//Bücher.example:80", "http://xn--bcher-kva.example/"),
            ("HTTPS://m e:p%40@[::1]:8/", "https://m%20e:p%40@[::1]:8/"),
        ] {
            assert_eq!(resolve(Some(&base), given.as_bytes()).unwrap().to_string(), sent);
        }
        assert_eq!(resolve(Some(&base), b"/caf\xe9").unwrap().path(), "/caf%E9");
    }

    #[test]
    fn the_short_way_gives_what_the_long_way_gives() {
        let hosts = [
            "h", "H.x", "h:80", "h:8", "h:", "h:x", "u@h", "u:1@h", "127.1", "1.2.3.4", "[::1]", "",
        ];
        for rest in ["", "?q", "/a/../b", "/a#b", "/é", "/{x}?'", "/%zz"] {
            for text in hosts
                .iter()
                .flat_map(|host| ["http", "HTTPS", "ftp"].map(|it| format!("{it}://{host}{rest}")))
            {
                let [short, long] = [parse(&text), resolve(None, text.as_bytes())]
                    .map(|it| Some(it.ok()?.to_string()));
                assert_eq!(short, long, "{text}");
            }
        }
    }

    #[test]
    fn a_port_that_is_no_number_is_refused() {
        let port = |text: &str| Target::new(&text.parse().unwrap()).map(|it| it.origin.port).ok();
        let texts = ["https://h/", "http://u:1@h:/", "http://[::1]:8/", "http://h:99999/", "/"];
        assert_eq!(texts.map(port), [Some(443), Some(80), Some(8), None, None]);
    }
}
