//! The plots of a report.

use std::collections::BTreeSet;

use crate::base::units::Seconds;
use crate::export::report::axis::percentile_ticks;
use crate::export::report::plot::{COLOURS, FLATTENING_TAIL, Line, Plot};
use crate::export::report::provenance::date;
use crate::measure::stats::timeline::Point;
use crate::tools::bench::report::{Report, Row};

/// A row that is brief and has no pace is plotted over time only in a report of this few rows.
const FEW_ROWS: usize = 2;

/// The name of a figure to plot, and how to get it from a row.
type Figure = (&'static str, fn(&Row) -> f64);

/// A timeout is no round trip, so it is left out of every line. A bin of a histogram is up to 2% wide.
fn measured(row: &Row, seconds: f64) -> f64 {
    if row.rtt_seconds.is_lower_bound(1.02 * seconds) { f64::NAN } else { seconds }
}

/// The curves of `rows`, as far into the tail as one ping in `one_in`.
fn percentile_plot(report: &Report, rows: &[Row], title: &str, one_in: f64) -> Plot {
    let line = |(colour, row): (usize, &Row)| {
        let points = row.percentiles.iter().filter(|point| point.0 <= one_in).map(|&(x, it)| (x, measured(row, it)));
        Line { name: report.name_of(row), colour, dashed: false, points: points.collect() }
    };
    Plot {
        title: title.into(),
        x_label: "Percentile".into(),
        x_ticks: percentile_ticks(one_in).collect(),
        deadline: report.deadline_seconds,
        lines: rows.iter().enumerate().map(line).collect(),
        ..Plot::default()
    }
}

fn percentile_plots(report: &Report) -> impl Iterator<Item = Plot> {
    report.results.chunks(COLOURS).flat_map(|rows| {
        let greatest = |figure: fn(&Row) -> f64| rows.iter().map(figure).fold(f64::NAN, f64::max);
        let is_flat = greatest(|row| row.rtt_seconds.max) > FLATTENING_TAIL * greatest(|row| row.rtt_seconds.p99);
        let bulk = is_flat.then(|| percentile_plot(report, rows, "Round trip by percentile, up to p99", 100.001));
        let title = "Round trip by percentile, up to the maximum";
        bulk.into_iter().chain([percentile_plot(report, rows, title, greatest(|row| row.iterations as f64))])
    })
}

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
        deadline: report.deadline_seconds,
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
        deadline: report.deadline_seconds,
        lines: lines(report, |row| row.batch, group, figures),
        ..Plot::default()
    })
}

fn time_plot(report: &Report, row: &Row) -> Plot {
    let length = row.to - row.from;
    let (unit, name) = [(3600.0, "Hours"), (60.0, "Minutes"), (1.0, "Seconds")]
        .into_iter()
        .find(|(unit, _)| length >= 3.0 * unit)
        .unwrap_or((1e-3, "Milliseconds"));
    let since_start = |point: &Point| (point.time - row.from) / unit;
    let steps = (0..5).flat_map(|power| [1, 2, 5].map(|step| step * 10_u32.pow(power)));
    let step = steps.into_iter().find(|&step| f64::from(step) * 8.0 >= length / unit).unwrap_or(u32::MAX);
    let ticks = (0..=8).map(|index| f64::from(index) * f64::from(step)).take_while(|&tick| tick <= length / unit);
    let line = |colour, name: &str, figure: &dyn Fn(&Point) -> f64| Line {
        name: name.into(),
        colour,
        dashed: false,
        points: row.over_time.iter().map(|point| (since_start(point), figure(point))).collect(),
    };
    let width = row.over_time.get(1).map_or(length, |second| second.time - row.from);
    Plot {
        title: format!("Round trip over time, {}", report.name_of(row)),
        x_label: format!("{name} since {}, in steps of {}", date(row.from), Seconds(width)),
        x_is_linear: true,
        x_ticks: ticks.map(|tick| (tick, tick.to_string())).collect(),
        dots: false,
        deadline: report.deadline_seconds,
        lines: vec![
            line(0, "median", &|point| measured(row, point.median)),
            line(2, "p99", &|point| measured(row, point.p99)),
            line(1, "slowest", &|point| measured(row, point.max)),
        ],
        misses: row.over_time.iter().filter(|point| point.missed > 0).map(since_start).collect(),
    }
}

/// Every plot that says something of `report`, in the order shown.
pub(super) fn all(report: &Report) -> Vec<Plot> {
    let is_wanted =
        |row: &&Row| report.results.len() <= FEW_ROWS || row.spec.pace.is_some() || row.to - row.from >= 1.0;
    let over_time = report.results.iter().filter(is_wanted).map(|row| time_plot(report, row));
    size_plot(report).into_iter().chain(batch_plot(report)).chain(over_time).chain(percentile_plots(report)).collect()
}
