//! The names that Windows refuses, or takes for something else.

use std::path::Path;

/// Whether it names a device or a named pipe.
pub fn is_stream(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.to_string_lossy().starts_with(r"\\.\") || is_device(&name)
}

/// Changes the characters that no name may have, and the names of devices.
pub fn make_fit(name: &str) -> String {
    let name = name.replace(['<', '>', ':', '"', '|', '?', '*'], "_");
    let stem = name.split('.').next().unwrap_or_default();
    let name = if is_device(stem) {
        format!("_{name}")
    } else if is_short_alias(stem) {
        name.replace('~', "_")
    } else {
        name
    };
    with_fit_end(name)
}

/// Windows would drop a last dot or space.
pub fn with_fit_end(name: String) -> String {
    name.strip_suffix(['.', ' ']).map(|rest| format!("{rest}_")).unwrap_or(name)
}

/// An extension makes no difference, nor do spaces before it.
fn is_device(stem: &str) -> bool {
    let stem = stem.trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_suffix(|last: char| last.is_ascii_digit() || "¹²³".contains(last));
    matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || matches!(port, Some("COM" | "LPT"))
}

/// A file with a long name may have a second one, such as `REPORT~1.TXT`.
fn is_short_alias(stem: &str) -> bool {
    stem.len() <= 8
        && stem.rsplit_once('~').is_some_and(|(_, number)| number.parse::<u32>().is_ok())
}
