//! The plots of a report.

use std::collections::BTreeSet;

use crate::export::report::plot::{Line, Plot};
use crate::tools::acceptance::measured::Axis;
use crate::tools::acceptance::plots::{by_percentile, measured, over_time};
use crate::tools::bench::report::{Report, Row};

/// A row that is brief and has no pace is plotted over time only in a report of this few rows.
const FEW_ROWS: usize = 2;

/// The name of a figure to plot, and how to get it from a row.
type Figure = (&'static str, fn(&Row) -> f64);

/// Plots both `figures` against `x` for each group of rows: the first as a solid line, the second dashed.
fn lines(report: &Report, x: fn(&Row) -> u32, group: impl Fn(&Row) -> String, figures: [Figure; 2]) -> Vec<Line> {
    let mut groups: Vec<(String, Vec<&Row>)> = Vec::new();
    for row in &report.results {
        match groups.iter_mut().find(|(name, _)| *name == group(row)) {
            Some((_, rows)) => rows.push(row),
            None => groups.push((group(row), vec![row])),
        }
    }
    let mut lines = Vec::new();
    for (colour, (group, rows)) in groups.iter().enumerate() {
        for ((name, figure), dashed) in figures.into_iter().zip([false, true]) {
            let points = rows.iter().map(|row| (x(row).into(), measured(row, figure(row)))).collect();
            lines.push(Line { name: format!("{group}, {name}"), colour, dashed, points });
        }
    }
    lines
}

fn ticks(report: &Report, x: fn(&Row) -> u32) -> Vec<(f64, String)> {
    let label = |value: u32| match value.trailing_zeros() {
        20.. => format!("{}Mi", value >> 20),
        10.. => format!("{}Ki", value >> 10),
        _ => value.to_string(),
    };
    let values: BTreeSet<_> = report.results.iter().map(x).collect();
    values.into_iter().map(|value| (value.into(), label(value))).collect()
}

fn size_plot(report: &Report) -> Option<Plot> {
    let batches = report.varies(|row| row.batch);
    let group =
        |row: &Row| row.method.engine.clone() + &if batches { format!(", batch {}", row.batch) } else { "".into() };
    let figures: [Figure; 2] = [("median", |row| row.rtt_seconds.median), ("p99", |row| row.rtt_seconds.p99)];
    report.varies(|row| row.size_bytes).then(|| Plot {
        title: "Round trip by size".into(),
        x_label: "Bytes in a message".into(),
        x_ticks: ticks(report, |row| row.size_bytes),
        dots: true,
        deadline: report.demand.deadline_seconds,
        lines: lines(report, |row| row.size_bytes, group, figures),
        ..Plot::default()
    })
}

fn batch_plot(report: &Report) -> Option<Plot> {
    let group = |row: &Row| format!("{}, {} B", row.method.engine, row.size_bytes);
    let figures: [Figure; 2] = [
        ("median per request", |row| measured(row, row.rtt_seconds.median) / f64::from(row.batch)),
        ("p99 of the batch", |row| row.rtt_seconds.p99),
    ];
    report.varies(|row| row.batch).then(|| Plot {
        title: "Cost per request against the tail of the batch".into(),
        x_label: "Requests for one doorbell".into(),
        x_ticks: ticks(report, |row| row.batch),
        dots: true,
        deadline: report.demand.deadline_seconds,
        lines: lines(report, |row| row.batch, group, figures),
        ..Plot::default()
    })
}

/// Every plot that says something of `report`, in the order shown.
pub(super) fn all(report: &Report) -> Vec<Plot> {
    let is_wanted =
        |row: &&Row| report.results.len() <= FEW_ROWS || row.spec.pace.is_some() || row.to - row.from >= 1.0;
    let deadline = report.demand.deadline_seconds;
    let wanted = report.results.iter().filter(is_wanted);
    let in_time = wanted.map(|row| over_time(&(report.name_of(row), row), Axis::UnixSeconds, deadline));
    size_plot(report)
        .into_iter()
        .chain(batch_plot(report))
        .chain(in_time)
        .chain(by_percentile(&report.cases(), deadline))
        .collect()
}
