//! The cells, the lists and the histogram of an acceptance report.

use super::measured::{Axis, Case, Measured};
use crate::base::units;
use crate::export::report::document::{Block, Layout, Table};
use crate::export::report::provenance::exact_date;

/// How many of the slowest cycles and of the runs of misses a page lists, and how many a terminal does.
pub const LISTED_ON_A_PAGE: usize = 10;
pub const LISTED_IN_A_TERMINAL: usize = 3;
const BAR_WIDTH: u64 = 50;

/// Formats seconds as microseconds, or as a dash if they are unknown.
pub fn micros(seconds: impl Into<Option<f64>>) -> String {
    seconds.into().filter(|seconds| seconds.is_finite()).map_or("-".into(), |seconds| format!("{:.2}", seconds * 1e6))
}

/// Like [`micros`], with `>` before a figure that is only a lower bound.
pub fn bounded(run: &Measured, seconds: f64) -> String {
    format!("{}{}", if run.rtt_seconds.is_lower_bound(seconds) { ">" } else { "" }, micros(seconds))
}

pub fn percent(share: f64) -> String {
    units::percent(share, 4)
}

/// The runs of misses and the slowest cycles of all `cases`, worst first, with `most` rows of each.
pub fn worst_cycles(cases: &[Case], axis: Axis, most: usize) -> [Block; 2] {
    let place = |time: f64| match axis {
        Axis::UnixSeconds => exact_date(time),
        Axis::Lines => format!("line {time}"),
    };
    let list = |title: &str, header: &[&str], lines: Vec<(&str, Vec<String>)>| {
        let named = |(name, mut cells): (&str, Vec<String>)| {
            cells.extend((cases.len() > 1).then(|| name.into()));
            cells
        };
        let header = named(("case", header.iter().map(|heading| heading.to_string()).collect()));
        let table = Table::new(header, lines.into_iter().take(most).map(named));
        Block::Table(Table { title: Some(title.into()), class: "cycles", layout: Layout::Right, ..table })
    };

    let mut runs =
        Vec::from_iter(cases.iter().flat_map(|(name, it)| it.miss_runs.iter().map(move |run| (&**name, run))));
    runs.sort_by_key(|(_, run)| std::cmp::Reverse(run.length));
    let runs = runs.into_iter().map(|(name, run)| (name, vec![place(run.time), run.length.to_string()]));

    let mut slowest =
        Vec::from_iter(cases.iter().flat_map(|(name, it)| it.slowest.iter().map(move |slow| (&**name, slow))));
    slowest.sort_by(|(_, a), (_, b)| b.rtt_seconds.total_cmp(&a.rtt_seconds));
    let slowest = slowest.into_iter().map(|(name, cycle)| {
        let certainty = match (cycle.at_least, cycle.estimated) {
            (true, _) => "at least ",
            (_, true) => "about ",
            _ => "",
        };
        let time = format!("{certainty}{} us", micros(cycle.rtt_seconds));
        (name, vec![place(cycle.time), time, <&str>::from(cycle.outcome).into()])
    });
    let when = if axis == Axis::Lines { "at" } else { "sent at" };
    [
        list("Runs of misses: the longest, and the latest", &["began at", "misses in a row"], runs.collect()),
        list("Slowest cycles", &[when, "round trip", "outcome"], slowest.collect()),
    ]
}

/// A histogram for a terminal, of the round trips of `subject`.
pub fn histogram(subject: &str, run: &Measured) -> Block {
    let tallest = run.histogram.iter().map(|bin| bin.count).max().unwrap_or(0).max(1);
    let bars = run.histogram.iter().map(|bin| {
        let bar = "#".repeat((bin.count * BAR_WIDTH).div_ceil(tallest) as usize);
        format!("<= {:>10} us {:>9}  {bar}", micros(bin.up_to_seconds), bin.count).trim_end().to_owned()
    });
    Block::list(&format!("Round trips of {subject}, from {} us", micros(run.rtt_seconds.min)), bars)
}
