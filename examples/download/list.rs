//! URLs from the command line and from a list.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use turnwise::http::Uri;
use turnwise::{fs, task};
use url::Url;

use crate::text::{cut, is_hazard};

const MOST_BYTES: usize = 128 << 20;
const MOST_URLS: usize = 1_000_000;

/// Few servers take a request line above 8 KiB.
const LONGEST_URL: usize = 12 << 10;

pub struct Link {
    /// In its normal form, which names the file and its record.
    pub url: Url,
    /// Where that differs. A server may have signed the very bytes.
    given: Option<Box<str>>,
}

impl Link {
    pub fn as_given(&self) -> &str {
        self.given.as_deref().unwrap_or(self.url.as_str())
    }
}

/// A URL, or the complaint about the place where one should have been.
pub type Entry = Result<Link, String>;

/// The entries are never freed, since a million of them would hold up the exit after Ctrl-C.
pub fn read(arguments: &[String], list: Option<&Path>) -> io::Result<&'static [Entry]> {
    let from_argument = |text: &String| parse(trim(text)).map_err(|cause| complaint(text, &cause));
    let entries = Box::leak(Box::new(Vec::from_iter(arguments.iter().map(from_argument))));
    if let Some(path) = list {
        let added = bytes_of(path).and_then(|bytes| add_list(&bytes, entries));
        added.map_err(|error| io::Error::other(format!("-i {}: {error}", path.display())))?;
    }
    Ok(entries)
}

fn bytes_of(path: &Path) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(turnwise::io::stdin()),
        false => Box::new(fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    match input.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)? {
        ..=MOST_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!("the limit is {} MiB", MOST_BYTES >> 20))),
    }
}

pub fn add_list(bytes: &[u8], entries: &mut Vec<Entry>) -> io::Result<()> {
    // UTF-8, or UTF-16 if a byte-order mark says so.
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        task::checkpoint()?;
        lines.extend(Some((number, without_comment(line))).filter(|(_, line)| !line.is_empty()));
        if lines.len() > MOST_URLS {
            return Err(io::Error::other(format!("the limit is {MOST_URLS} URLs")));
        }
    }
    for (number, line) in lines {
        task::checkpoint()?;
        entries.push(
            parse(line).map_err(|cause| format!("line {number}: {}", complaint(line, &cause))),
        );
    }
    Ok(())
}

fn without_comment(line: &str) -> &str {
    let mut marks = line.match_indices('#').map(|(index, _)| index);
    let comment = marks.find(|&index| line[..index].chars().next_back().is_none_or(is_blank));
    trim(&line[..comment.unwrap_or(line.len())])
}

/// A byte-order mark turns up inside a list that was joined from several.
fn is_blank(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}')
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

fn complaint(text: &str, cause: &str) -> String {
    format!("{}: {cause}", cut(text, 200))
}

/// Spreadsheets put quotes around a URL, and mail puts angle brackets.
fn unwrap(text: &str) -> &str {
    let mut pairs = [('"', '"'), ('\'', '\''), ('<', '>')].into_iter();
    pairs.find_map(|(open, close)| text.strip_prefix(open)?.strip_suffix(close)).map_or(text, trim)
}

fn parse(text: &str) -> Result<Link, String> {
    let text = unwrap(text);
    if text.len() > LONGEST_URL {
        return Err(format!("longer than {LONGEST_URL} bytes"));
    } else if text.contains(char::REPLACEMENT_CHARACTER) {
        return Err("not valid UTF-8".into());
    } else if text.contains(is_hazard) {
        return Err("holds a control character".into());
    } else if text.starts_with(['/', '.']) && !text.starts_with("//") {
        return Err("has no host; a list is read with -i".into());
    } else if text.split(is_blank).skip(1).any(|word| word.contains("://")) {
        return Err("holds more than one URL".into());
    }
    let text = if has_scheme(text) { text.into() } else { format!("http://{text}") };
    let url = fetchable(Url::parse(&text).map_err(|error| format!("not a URL: {error}"))?)?;
    // Only the normal form makes sense of a host that is escaped, or set off by backslashes.
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    let is_plain = authority.is_some_and(|it| {
        !it.is_empty() && !it.contains('\\') && !it.rsplit('@').next().unwrap_or(it).contains('%')
    });
    Ok(Link { given: (is_plain && text != url.as_str()).then(|| text.into()), url })
}

/// In `host:8080/path`, what stands before the colon is no scheme.
fn has_scheme(text: &str) -> bool {
    text.split_once(':').is_some_and(|(before, after)| {
        before.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-".contains(letter))
            && !after.starts_with(|letter: char| letter.is_ascii_digit())
    })
}

/// Checks the scheme, and drops the fragment, which is never sent.
fn fetchable(mut url: Url) -> Result<Url, String> {
    url.set_fragment(None);
    match url.scheme() {
        "http" | "https" if url.as_str().len() > LONGEST_URL => {
            Err(format!("longer than {LONGEST_URL} bytes"))
        }
        // `url` allows characters in a host that a request cannot hold.
        "http" | "https" => match Uri::try_from(url.host_str().unwrap_or_default()) {
            Ok(_) => Ok(url),
            Err(_) => Err("not a URL: invalid character in the host".into()),
        },
        other => Err(format!("the scheme `{other}` is not supported, only http and https")),
    }
}

/// `url` without its user name and password, fit to send or to show.
pub fn anonymous(url: &Url) -> Cow<'_, Url> {
    if url.username().is_empty() && url.password().is_none() {
        return Cow::Borrowed(url);
    }
    let mut url = url.clone();
    let _ = (url.set_username(""), url.set_password(None));
    Cow::Owned(url)
}

pub fn host_and_port(url: &Url) -> String {
    let port = url.port_or_known_default().unwrap_or_default();
    format!("{}:{port}", url.host_str().unwrap_or_default())
}
