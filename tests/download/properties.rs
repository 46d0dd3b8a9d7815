//! Seeded tests of all that the downloader parses itself. A failure names its seed.
//!
//! They reach into the program, so they are a module of it, and not of `main.rs` here.

use std::fmt::Write;

use fastrand::Rng;
use url::Url;

use crate::hash::{UrlHash, sha256};
use crate::journal;
use crate::list::{Entry, add_list};
use crate::naming::plain_name;
use crate::range::ContentRange;
use crate::resume::Version;
use crate::text::is_hazard;

fn for_each_seed(test: impl Fn(&mut Rng)) {
    for seed in 0..2000 {
        let test = std::panic::AssertUnwindSafe(|| test(&mut Rng::with_seed(seed)));
        assert!(std::panic::catch_unwind(test).is_ok(), "seed {seed}");
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn word(random: &mut Rng) -> String {
    (0..random.usize(1..8)).map(|_| random.alphanumeric()).collect()
}

/// Small numbers and those at the limit are as likely as any.
fn number(random: &mut Rng) -> u64 {
    [random.u64(..4), random.u64(..), u64::MAX - random.u64(..2)][random.usize(..3)]
}

/// Puts in, takes out or replaces a few characters.
fn damage(random: &mut Rng, text: &str) -> String {
    let odd = [
        " ", "\n", "\r", "\0", "-", "/", "*", "0", "9", "#", "%", "\\", "@", ":", "\"", "é",
        "\u{202e}", "..", "%2f", "",
    ];
    let mut text = text.to_owned();
    for _ in 0..random.usize(1..4) {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.ceil_char_boundary((start + random.usize(..3)).min(text.len()));
        text.replace_range(start..end, pick(random, &odd));
    }
    text
}

fn url(random: &mut Rng) -> String {
    let (scheme, port) = (pick(random, &["http", "https"]), pick(random, &["", ":8080"]));
    let query = pick(random, &["", "?id=1", "?a=b&c=%20"]);
    format!("{scheme}://h{}.test{port}/{}/{}{query}", random.u8(..), word(random), word(random))
}

fn entries_of(bytes: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    add_list(bytes, &mut entries).unwrap();
    entries
}

#[test]
fn a_list_gives_its_urls_however_it_is_saved() {
    for_each_seed(|random| {
        let urls = Vec::from_iter((0..random.usize(..6)).map(|_| url(random)));
        let (mut text, ending) = (String::new(), pick(random, &["\n", "\r\n", "\r"]));
        for url in &urls {
            let (open, close) = [("", ""), ("\"", "\""), ("'", "'"), ("<", ">")][random.usize(..4)];
            let (before, indent) = (
                pick(random, &["", "# a title", " \t"]),
                pick(random, &["", " ", "\t", "\u{feff}"]),
            );
            let url = if random.bool() { url } else { url.trim_start_matches("http://") };
            let after = pick(random, &["", " ", "\u{a0}", " # why"]);
            write!(text, "{before}{ending}{indent}{open}{url}{close}{after}{ending}").unwrap();
        }
        let text = if random.bool() { text.trim_end() } else { &text };
        let units = || format!("\u{feff}{text}").encode_utf16().collect::<Vec<_>>().into_iter();
        let bytes = match random.u8(..3) {
            0 => text.as_bytes().into(),
            1 => Vec::from_iter(units().flat_map(u16::to_le_bytes)),
            _ => Vec::from_iter(units().flat_map(u16::to_be_bytes)),
        };
        assert_eq!(
            Vec::from_iter(entries_of(&bytes).into_iter().map(|it| it.unwrap().url.to_string())),
            urls
        );
    });
}

#[test]
fn a_damaged_line_spares_its_neighbours_and_is_refused_by_number_or_safe_to_fetch() {
    for_each_seed(|random| {
        let [first, middle, last] = [(); 3].map(|()| url(random));
        let entries =
            entries_of(format!("{first}\n{}\n{last}", damage(random, &middle)).as_bytes());
        let [Ok(start), between @ .., Ok(end)] = &entries[..] else {
            panic!("a good line is lost")
        };
        assert_eq!([start.url.as_str(), end.url.as_str()], [first, last]);
        for entry in between {
            match entry {
                Err(complaint) => {
                    assert!(complaint.starts_with("line ") && !complaint.starts_with("line 1:"))
                }
                Ok(link) => {
                    let name = plain_name(&link.url);
                    assert!(
                        ["http", "https"].contains(&link.url.scheme())
                            && !link.as_given().contains(is_hazard)
                    );
                    assert_eq!(Url::parse(link.as_given()).unwrap().host(), link.url.host());
                    assert!(
                        !["", ".", ".."].contains(&&*name)
                            && !name.contains(['/', '\\'])
                            && !name.contains(is_hazard)
                    );
                }
            }
        }
    });
}

#[test]
fn a_record_is_read_as_it_was_written_and_never_from_a_part() {
    for_each_seed(|random| {
        let url = Url::parse(&url(random)).unwrap();
        let validator = pick(random, &["\"tag\"", "\"a b\"", "Mon, 01 Jan 2024 00:00:00 GMT"]);
        let length = if random.bool() { number(random).to_string() } else { "unknown".into() };
        let lines =
            format!("url-sha256 {}\nvalidator {validator}\nlength {length}\n", UrlHash::of(&url));
        let third = format!(
            "turnwise-resume 3\n{lines}source-sha256 {}\n",
            sha256(word(random).as_bytes())
        );
        assert_eq!(Version::from_record(&third).unwrap().1.to_record(&url), third);
        let second = third.replace("resume 3", "resume 2");
        for record in [format!("turnwise-resume 1\n{lines}"), second, third] {
            let (hash, version) = Version::from_record(&record).unwrap();
            assert_eq!((hash, version.length), (UrlHash::of(&url), length.parse().ok()));
            assert_eq!(version.range_from(1)["if-range"], validator);
            assert!(Version::from_record(&record[..random.usize(..record.len())]).is_none());

            // Whatever is still taken for a record can be sent and stored again.
            if let Some((_, version)) = Version::from_record(&damage(random, &record)) {
                let (_, again) = Version::from_record(&version.to_record(&url)).unwrap();
                assert_eq!(
                    (again.range_from(1), again.length),
                    (version.range_from(1), version.length)
                );
            }
        }
    });
}

#[test]
fn a_line_of_the_journal_is_read_as_it_was_written_and_never_from_a_part() {
    for_each_seed(|random| {
        let name =
            [word(random), pick(random, &["", " ", " 1 2", "é"]).into(), word(random)].concat();
        let line =
            format!("{} {} {} {name}\n", sha256(name.as_bytes()), number(random), random.u128(..));
        assert_eq!(journal::Entry::parse(&line).unwrap().to_string(), line);
        assert_eq!(
            journal::Entry::parse(&line[..line.floor_char_boundary(random.usize(..line.len()))]),
            None
        );
        if let Some(entry) = journal::Entry::parse(&damage(random, &line)) {
            assert_eq!(journal::Entry::parse(&entry.to_string()), Some(entry));
        }
    });
}

#[test]
fn a_range_has_a_span_exactly_when_that_lies_within_the_file() {
    for_each_seed(|random| {
        let (first, last, length) =
            (number(random), number(random), random.bool().then(|| number(random)));
        let total = length.map_or("*".into(), |length| length.to_string());
        let text =
            format!("{}{first}-{last}/{total}", pick(random, &["bytes ", "Bytes ", "bytes="]));
        let is_valid = first <= last && last < length.unwrap_or(u64::MAX);
        let range = ContentRange::parse(&text).unwrap();
        assert_eq!(range, ContentRange { span: is_valid.then(|| first..last + 1), length });
        assert_eq!(
            range.is_only_a_part(),
            is_valid && (first > 0 || length.is_some_and(|it| last + 1 < it))
        );
        assert_eq!(
            ContentRange::parse(&format!("bytes */{total}")),
            Some(ContentRange { span: None, length })
        );

        if let Some(ContentRange { span: Some(span), length }) =
            ContentRange::parse(&damage(random, &text))
        {
            assert!(!span.is_empty() && span.end <= length.unwrap_or(u64::MAX));
        }
    });
}
