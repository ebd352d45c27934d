//! The cells and sentences that the text and the HTML share.

use crate::base::units::{self, Seconds};
use crate::export::report::document::{Cell, Layout, Table};
use crate::export::report::provenance::exact_date;
use crate::measure::ping::spec::Posting;
use crate::measure::verdict::Verdict;
use crate::tools::bench::report::{Report, Row};

/// How many of the slowest cycles and of the runs of misses are listed.
const LISTED: usize = 10;

/// A column's heading, whether it is shown, and how to get its cell from a row.
type Column = (&'static str, bool, fn(&Row) -> String);

/// Formats seconds as microseconds, or as a dash if they are unknown.
pub(super) fn micros(seconds: impl Into<Option<f64>>) -> String {
    seconds.into().filter(|seconds| seconds.is_finite()).map_or("-".into(), |seconds| format!("{:.2}", seconds * 1e6))
}

/// Like [`micros`], with `>` before a figure that is only a lower bound.
fn bounded(row: &Row, seconds: f64) -> String {
    format!("{}{}", if row.rtt_seconds.is_lower_bound(seconds) { ">" } else { "" }, micros(seconds))
}

pub(super) fn percent(share: f64) -> String {
    units::percent(share, 4)
}

/// Every column that the report has. Engines are side by side within each size and batch.
pub(super) fn results(report: &Report) -> Table {
    let (compares_engines, has_verdict) = (report.varies(|row| &row.method.engine), report.verdict.is_some());
    let has_batches = report.results.iter().any(|row| row.batch > 1);
    let is_paced = report.pace_seconds.is_some();
    let columns: [Column; 21] = [
        ("bytes", true, |row| row.size_bytes.to_string()),
        ("iterations", true, |row| row.iterations.to_string()),
        ("t_half_iter", true, |row| micros(row.one_way_mean_seconds)),
        ("t_full_iter", true, |row| micros(row.rtt_seconds.mean)),
        ("t_cuda", true, |row| micros(row.kernel_seconds)),
        ("min", true, |row| bounded(row, row.rtt_seconds.min)),
        ("median", true, |row| bounded(row, row.rtt_seconds.median)),
        ("p99", true, |row| bounded(row, row.rtt_seconds.p99)),
        ("p99.9", true, |row| bounded(row, row.rtt_seconds.p999)),
        ("max", true, |row| bounded(row, row.rtt_seconds.max)),
        ("jitter", true, |row| micros(row.jitter_seconds.ipdv)),
        ("timeouts", true, |row| row.timeouts.to_string()),
        ("preempted", true, |row| row.preempted.to_string()),
        ("batch", has_batches, |row| row.batch.to_string()),
        ("per_request", has_batches, |row| micros(row.per_request_seconds)),
        ("engines", compares_engines, |row| format!("{}/{}", row.method.engine, row.method.server_engine)),
        ("ratio", compares_engines, |row| row.median_ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"))),
        ("in_time", has_verdict, |row| row.attainment.map_or("-".into(), percent)),
        ("verdict", has_verdict, |row| row.verdict.map_or("-".into(), |verdict| verdict.to_string())),
        ("miss_run", is_paced || report.max_miss_run.is_some(), |row| row.longest_miss_run.to_string()),
        ("coverage", is_paced, |row| percent(row.coverage)),
    ];
    let shown = || columns.iter().filter(|(_, shown, _)| *shown);
    let mut rows: Vec<_> = report.results.iter().collect();
    rows.sort_by_key(|row| (row.size_bytes, row.batch));
    let cells = |row: &Row| {
        let is_failed = row.verdict == Some(Verdict::Fail);
        Vec::from_iter(
            shown().map(|(name, _, text)| Cell { is_bad: is_failed && *name == "verdict", ..text(row).into() }),
        )
    };
    let table = Table::new(shown().map(|(name, ..)| name), rows.into_iter().map(cells));
    Table { class: "cards", layout: Layout::Right, ..table }
}

/// The settings of the run, on one line.
pub(super) fn settings(report: &Report) -> String {
    let Report { op, path, .. } = report;
    let posting = if report.posting == Posting::Built { "built" } else { "staged" };
    let mut text = format!("{op}, {posting} posting, SL {}, traffic class {}", path.service_level, path.traffic_class);
    if let Some(row) = report.results.first().filter(|_| !report.varies(|row| &row.method.engine)) {
        text += &format!(", {} engine against {}", row.method.engine, row.method.server_engine);
    }
    text.extend(report.pace_seconds.map(|pace| format!(", a ping every {}", Seconds(pace))));
    text.extend(path.out_of_order.then_some(", out-of-order placement"));
    text.extend(report.load.iter().map(|load| format!(", load {load}")));
    text
}

/// How to read the cells.
pub(super) fn legend(report: &Report) -> String {
    let mut text = String::from(if report.op.is_ping_pong() {
        "Times are in us. t_half_iter is one way, t_cuda is all kernel time, and the rest are round trips."
    } else {
        "Times are in us, from the post to its completion, and are never halved. t_cuda is all kernel time."
    });
    if let Some(baseline) = report.baseline().filter(|_| report.varies(|row| &row.method.engine)) {
        text += &format!(" ratio is the median over that of {baseline}.");
    }
    if report.results.iter().any(|row| row.rtt_seconds.is_lower_bound(row.rtt_seconds.max)) {
        text += " A time after > means at least that long, because a ping was given up or could not be timed.";
    }
    text
}

/// The slowest cycles of the whole run, worst first, under a header.
pub(super) fn slowest(report: &Report) -> Vec<Vec<String>> {
    let mut all: Vec<_> = report.results.iter().flat_map(|row| row.slowest.iter().map(move |it| (row, it))).collect();
    all.sort_by(|(_, a), (_, b)| b.rtt_seconds.total_cmp(&a.rtt_seconds));
    let lines = all.into_iter().map(|(row, cycle)| {
        let time = format!("{}{} us", if cycle.at_least { "at least " } else { "" }, micros(cycle.rtt_seconds));
        (row, [exact_date(cycle.time), time, <&str>::from(cycle.outcome).into()])
    });
    listing(report, ["sent at", "round trip", "outcome"], lines)
}

/// The longest run of misses and the latest others over the limit, longest first, under a header.
pub(super) fn miss_runs(report: &Report) -> Vec<Vec<String>> {
    let mut all: Vec<_> = report.results.iter().flat_map(|row| row.miss_runs.iter().map(move |it| (row, it))).collect();
    all.sort_by_key(|(_, run)| std::cmp::Reverse(run.length));
    let lines = all.into_iter().map(|(row, run)| (row, [exact_date(run.time), run.length.to_string()]));
    listing(report, ["began at", "misses in a row"], lines)
}

/// A header and the first of `lines`, each with the name of its row if the report has several.
fn listing<'a, const N: usize>(
    report: &Report,
    header: [&str; N],
    lines: impl Iterator<Item = (&'a Row, [String; N])>,
) -> Vec<Vec<String>> {
    let named = |cells: [String; N], name: String| {
        cells.into_iter().chain((report.results.len() > 1).then_some(name)).collect()
    };
    let lines = lines.take(LISTED).map(|(row, cells)| named(cells, report.name_of(row)));
    [named(header.map(String::from), "case".into())].into_iter().chain(lines).collect()
}

/// Why some engines have no rows.
pub(super) fn skipped_engines(report: &Report) -> impl Iterator<Item = String> {
    report.skipped.iter().map(|it| format!("{} on engine {} is {}: {}", report.op, it.engine, it.reason, it.cause))
}
