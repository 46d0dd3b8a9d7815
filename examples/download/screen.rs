//! The bars on a terminal, which may be narrow and may shrink at any time.
//!
//! After each drawing the cursor goes back to the first bar. So however the terminal has wrapped the lines since, erasing
//! from there down leaves nothing of them.

use std::io::{self, IsTerminal, Write};

use console::{Alignment, Term, measure_text_width, pad_str, truncate_str};

const ERASE_DOWN: &str = "\r\x1b[J";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// The narrowest bar that is worth drawing.
const LEAST_BAR: usize = 8;

pub struct Row {
    pub name: String,
    /// From 0 to 1, if it is known.
    pub share: Option<f64>,
    pub figures: String,
}

pub struct Screen(Term);

impl Screen {
    /// `None` unless standard error is a terminal that can draw.
    pub fn find() -> Option<Screen> {
        (io::stderr().is_terminal() && crate::system::can_draw()).then(|| Screen(Term::stderr()))
    }

    /// Draws as many of `rows` as fit, and then `last`.
    pub fn draw(&self, rows: impl Iterator<Item = Row>, last: Row) {
        let (height, width) = self.0.size();
        let rows = rows.take(usize::from(height).saturating_sub(2)).chain([last]);
        let lines =
            Vec::from_iter(rows.map(|row| row.to_line(usize::from(width).saturating_sub(1))));
        let up = "\x1b[A".repeat(lines.len() - 1);
        send(&format!("{ERASE_DOWN}{WRAP_OFF}{}{WRAP_ON}\r{up}", lines.join("\r\n")));
    }

    pub fn erase(&self) {
        send(ERASE_DOWN);
    }
}

fn send(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

impl Row {
    fn to_line(&self, width: usize) -> String {
        let name_width = (width / 3).min(22);
        let name = pad_str(&self.name, name_width, Alignment::Left, Some(""));
        let room = width.saturating_sub(name_width + measure_text_width(&self.figures) + 2);
        let bar = self.share.filter(|_| room >= LEAST_BAR).map(|share| {
            let full = (share.clamp(0.0, 1.0) * room as f64) as usize;
            format!("{}{} ", "█".repeat(full), "░".repeat(room - full))
        });
        let line = format!("{name} {}{}", bar.unwrap_or_default(), self.figures);
        truncate_str(&line, width, "").into_owned()
    }
}
