//! Draws the ratios as an SVG.

use crate::contest::Outcome;
use crate::rows::{Style, Workload};

const LEFT: f64 = 250.0;
const PER_UNIT: f64 = 280.0;
const LONGEST: f64 = 1.4;

/// Memory is no time. On two cores and for files, the rival is not a runtime on one thread. The rows of
/// HTTP, of queries and of a `Dispatcher` have a table of their own.
fn is_drawn(workload: Workload) -> bool {
    use Workload::*;
    !matches!(
        workload,
        Memory(_)
            | SpawnFromThread(_)
            | UnevenBatch
            | ReadFile
            | Query { .. }
            | Twins(_)
            | NewRuns { .. }
    )
}

pub fn draw(outcomes: &[Outcome]) -> String {
    let mut timed = Vec::new();
    for outcome in outcomes.iter().filter(|it| {
        is_drawn(it.row.workload) && matches!(it.row.style, Style::Plain | Style::Futures)
    }) {
        timed.push((outcome.row.title, outcome.best_rival()));
        timed.extend(outcome.ratio("ring", "tokio").map(|it| ("with io_uring", ("tokio", it))));
    }
    let (height, level) = (24 * timed.len() + 64, LEFT + PER_UNIT);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='10' y='22' font-weight='bold'>turnwise's time as a multiple of its rival's (shorter is better)</text>\n"
    );
    for (index, &(title, (rival, ratio))) in timed.iter().enumerate() {
        let y = 24 * index + 52;
        let (width, colour) =
            (PER_UNIT * ratio.min(LONGEST), if ratio <= 1.0 { "#2a7ab0" } else { "#c8553d" });
        svg += &format!(
            "<text x='{}' y='{y}' text-anchor='end'>{title}</text>\
             <rect x='{LEFT}' y='{}' width='{width:.0}' height='16' fill='{colour}'/>\
             <text x='{:.0}' y='{y}'>{ratio:.2} × {rival}</text>\n",
            LEFT - 8.0,
            y - 13,
            LEFT + width.max(if ratio > 0.6 { PER_UNIT } else { 0.0 }) + 6.0,
        );
    }
    svg + &format!(
        "<path d='M{level} 34V{}' stroke='black' stroke-dasharray='3'/>\
         <text x='{level}' y='{}' text-anchor='middle'>level</text>\n</svg>\n",
        height - 24,
        height - 8,
    )
}
