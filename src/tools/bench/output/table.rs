//! The cells and sentences that the text and the HTML share.

use crate::base::units::Seconds;
use crate::export::report::document::{Cell, Layout, Table};
use crate::measure::ping::spec::Posting;
use crate::measure::verdict::Verdict;
use crate::tools::acceptance::tables::{bounded, micros, percent};
use crate::tools::bench::report::{Report, Row};

/// A column's heading, whether it is shown, and how to get its cell from a row.
type Column = (&'static str, bool, fn(&Row) -> String);

/// Every column that the report has. Engines are side by side within each size and batch.
pub(super) fn results(report: &Report) -> Table {
    let (compares_engines, has_verdict) = (report.varies(|row| &row.method.engine), report.verdict.is_some());
    let has_batches = report.results.iter().any(|row| row.batch > 1);
    let is_paced = report.demand.pace_seconds.is_some();
    let columns: [Column; 21] = [
        ("bytes", true, |row| row.size_bytes.to_string()),
        ("batch", has_batches, |row| row.batch.to_string()),
        ("engines", compares_engines, |row| format!("{}/{}", row.method.engine, row.method.server_engine)),
        ("median", true, |row| bounded(row, row.rtt_seconds.median)),
        ("p99", true, |row| bounded(row, row.rtt_seconds.p99)),
        ("p99.9", true, |row| bounded(row, row.rtt_seconds.p999)),
        ("max", true, |row| bounded(row, row.rtt_seconds.max)),
        ("min", true, |row| bounded(row, row.rtt_seconds.min)),
        ("jitter", true, |row| micros(row.jitter_seconds.ipdv)),
        ("iterations", true, |row| row.iterations.to_string()),
        ("t_half_iter", true, |row| micros(row.one_way_mean_seconds)),
        ("t_full_iter", true, |row| micros(row.rtt_seconds.mean)),
        ("t_cuda", true, |row| micros(row.kernel_seconds)),
        ("timeouts", true, |row| row.timeouts.to_string()),
        ("preempted", true, |row| row.preempted.to_string()),
        ("per_request", has_batches, |row| micros(row.per_request_seconds)),
        ("ratio", compares_engines, |row| row.median_ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"))),
        ("in_time", has_verdict, |row| row.attainment.map_or("-".into(), percent)),
        ("verdict", has_verdict, |row| row.verdict.map_or("-".into(), |verdict| verdict.to_string())),
        ("miss_run", is_paced || report.demand.max_miss_run.is_some(), |row| row.longest_miss_run.to_string()),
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
    text.extend(report.demand.pace_seconds.map(|pace| format!(", a ping every {}", Seconds(pace))));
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

/// Why some engines have no rows.
pub(super) fn skipped_engines(report: &Report) -> impl Iterator<Item = String> {
    report.skipped.iter().map(|it| format!("{} on engine {} is {}: {}", report.op, it.engine, it.reason, it.cause))
}
