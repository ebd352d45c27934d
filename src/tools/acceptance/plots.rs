//! The plots of a run: by percentile, and over time.

use super::measured::{Axis, Case, Measured};
use crate::base::units::Seconds;
use crate::export::report::axis::percentile_ticks;
use crate::export::report::plot::{COLOURS, FLATTENING_TAIL, Line, Plot};
use crate::export::report::provenance::date;
use crate::measure::stats::timeline::Point;

/// A timeout is no round trip, so it is left out of every line. A bin of a histogram is up to 2% wide.
pub fn measured(run: &Measured, seconds: f64) -> f64 {
    if run.rtt_seconds.is_lower_bound(1.02 * seconds) { f64::NAN } else { seconds }
}

/// The curves of `cases`, as far into the tail as one ping in `one_in`.
fn percentile_plot(cases: &[Case], deadline: Option<f64>, title: &str, one_in: f64) -> Plot {
    let line = |(colour, (name, run)): (usize, &Case)| {
        let points = run.percentiles.iter().filter(|point| point.0 <= one_in).map(|&(x, it)| (x, measured(run, it)));
        Line { name: name.clone(), colour, dashed: false, points: points.collect() }
    };
    Plot {
        title: title.into(),
        x_label: "Percentile".into(),
        x_ticks: percentile_ticks(one_in).collect(),
        deadline,
        lines: cases.iter().enumerate().map(line).collect(),
        ..Plot::default()
    }
}

pub fn by_percentile(cases: &[Case], deadline: Option<f64>) -> Vec<Plot> {
    let mut plots = Vec::new();
    for cases in cases.chunks(COLOURS) {
        let greatest = |figure: fn(&Measured) -> f64| cases.iter().map(|(_, run)| figure(run)).fold(f64::NAN, f64::max);
        if greatest(|run| run.rtt_seconds.max) > FLATTENING_TAIL * greatest(|run| run.rtt_seconds.p99) {
            plots.push(percentile_plot(cases, deadline, "Round trip by percentile, up to p99", 100.001));
        }
        let title = "Round trip by percentile, up to the maximum";
        plots.push(percentile_plot(cases, deadline, title, greatest(|run| run.iterations as f64)));
    }
    plots
}

/// The unit of the x axis, and its label.
fn x_axis(run: &Measured, axis: Axis) -> (f64, String) {
    let length = run.to - run.from;
    let width = run.over_time.get(1).map_or(length, |second| second.time - run.from);
    if axis == Axis::Lines {
        return (1.0, format!("Lines after line {}, in steps of about {}", run.from, width.ceil()));
    }
    let (unit, name) = [(3600.0, "Hours"), (60.0, "Minutes"), (1.0, "Seconds")]
        .into_iter()
        .find(|(unit, _)| length >= 3.0 * unit)
        .unwrap_or((1e-3, "Milliseconds"));
    (unit, format!("{name} since {}, in steps of {}", date(run.from), Seconds(width)))
}

pub fn over_time((name, run): &Case, axis: Axis, deadline: Option<f64>) -> Plot {
    let (unit, x_label) = x_axis(run, axis);
    let length = (run.to - run.from) / unit;
    let since_start = |point: &Point| (point.time - run.from) / unit;
    let mut steps = (0..9).flat_map(|power| [1, 2, 5].map(|step| step * 10_u32.pow(power)));
    let step = steps.find(|&step| f64::from(step) * 8.0 >= length).unwrap_or(u32::MAX);
    let ticks = (0..=8).map(|index| f64::from(index) * f64::from(step)).take_while(|&tick| tick <= length);
    let line = |colour, name: &str, figure: fn(&Point) -> f64| Line {
        name: name.into(),
        colour,
        dashed: false,
        points: run.over_time.iter().map(|point| (since_start(point), measured(run, figure(point)))).collect(),
    };
    Plot {
        title: format!("Round trip over time, {name}"),
        x_label,
        x_is_linear: true,
        x_ticks: ticks.map(|tick| (tick, tick.to_string())).collect(),
        dots: false,
        deadline,
        lines: vec![
            line(0, "median", |point| point.median),
            line(2, "p99", |point| point.p99),
            line(1, "slowest", |point| point.max),
        ],
        misses: run.over_time.iter().filter(|point| point.missed > 0).map(since_start).collect(),
    }
}
