//! Describes the report on a loop's cycles for people.

use super::report::Report;
use crate::base::text::plural;
use crate::base::units::Seconds;
use crate::export::report::Form;
use crate::export::report::document::{Block, Document, Layout, Table};
use crate::export::report::provenance::period;
use crate::measure::verdict::Verdict;
use crate::tools::acceptance::measured::{Axis, Measured};
use crate::tools::acceptance::plots::{by_percentile, over_time};
use crate::tools::acceptance::tables::{
    LISTED_IN_A_TERMINAL, LISTED_ON_A_PAGE, bounded, histogram, micros, percent, worst_cycles,
};

/// The reason for the verdict, in a sentence or two.
fn reason(report: &Report) -> String {
    let broke_off = report.error.as_ref().map(|error| format!("the run broke off: {error}"));
    let Some(run) = report.results.first() else {
        let advice = if report.times == Axis::Lines {
            "the file has no row below its heading"
        } else {
            "check that its program runs"
        };
        return broke_off.unwrap_or(format!("no cycle was timed; {advice}")) + ".";
    };
    if report.result != Verdict::Pass {
        let shortfall = report.demand.shortfall(run, |count| plural(count, "cycle"));
        return Vec::from_iter(broke_off.into_iter().chain(shortfall)).join("; ") + ".";
    }
    let without_deadline = || {
        format!(
            "no --deadline was given, so nothing is judged. The median round trip is {}",
            Seconds(run.rtt_seconds.median)
        )
    };
    report.demand.as_met().unwrap_or_else(without_deadline) + "."
}

fn figures(run: &Measured) -> Table {
    let rtt = &run.rtt_seconds;
    let mut columns = vec![("cycles", run.iterations.to_string())];
    let times = [("min", rtt.min), ("median", rtt.median), ("p99", rtt.p99), ("p99.9", rtt.p999), ("max", rtt.max)];
    columns.extend(times.map(|(name, seconds)| (name, bounded(run, seconds))));
    columns.push(("jitter", micros(run.jitter_seconds.ipdv)));
    if let Some(attainment) = run.attainment {
        columns.push(("missed", run.missed.to_string()));
        columns.push(("in_time", percent(attainment)));
        columns.push(("miss_run", run.longest_miss_run.to_string()));
        columns.push(("coverage", percent(run.coverage)));
    }
    let (header, cells): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    Table {
        title: Some("Round trips, in microseconds".into()),
        class: "cards",
        layout: Layout::Right,
        ..Table::new(header, [cells])
    }
}

fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let mut inputs = vec![("Source", report.source.clone())];
    inputs.extend(report.column.clone().map(|column| ("Column", column)));
    inputs.extend(report.results.first().map(|run| match report.times {
        Axis::UnixSeconds => ("Measured", period(run.from, run.to)),
        Axis::Lines => ("Lines", format!("{} to {}", run.from, run.to)),
    }));
    inputs.extend(report.demand.pace_seconds.map(|pace| ("Period", Seconds(pace).to_string())));
    report.provenance.facts(inputs)
}

/// With `has_histogram`, a terminal gets a histogram.
pub fn draw(report: &Report, form: Form, has_histogram: bool) -> String {
    let mut blocks = vec![
        Block::Verdict(report.result, reason(report)),
        Block::Facts(facts(report)),
        Block::list("Warnings", report.warnings.iter().cloned()),
    ];
    if let Some(run) = report.results.first() {
        let (cases, deadline) = ([(report.source.clone(), run)], report.demand.deadline_seconds);
        blocks.push(Block::Table(figures(run)));
        if form == Form::Html {
            let plots =
                [over_time(&cases[0], report.times, deadline)].into_iter().chain(by_percentile(&cases, deadline));
            blocks.push(Block::Plots(plots.collect(), report.source.clone()));
        }
        blocks.extend(worst_cycles(
            &cases,
            report.times,
            if form == Form::Html { LISTED_ON_A_PAGE } else { LISTED_IN_A_TERMINAL },
        ));
        if has_histogram && form != Form::Html {
            blocks.push(histogram(&report.source, run));
        }
    }
    Document { title: format!("Cycles of {}", report.source), blocks }.draw(form)
}
