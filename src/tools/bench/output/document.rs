//! Describes a benchmark's report for people.

use super::{headline, plots, table};
use crate::export::report::Form;
use crate::export::report::document::{Block, Document, Table};
use crate::tools::acceptance::measured::Axis;
use crate::tools::acceptance::tables::{LISTED_IN_A_TERMINAL, LISTED_ON_A_PAGE, histogram, worst_cycles};
use crate::tools::bench::report::{Report, Row};

/// The columns that tell the rows apart, which both tables of a page start with.
const NAMING: [&str; 3] = ["bytes", "batch", "engines"];
/// All columns do not fit across a sheet of paper, so a page's first table has these, and its second the others.
const LEADING: [&str; 9] = ["verdict", "median", "p99", "p99.9", "max", "jitter", "in_time", "miss_run", "coverage"];

/// The columns of `all` that have these names.
fn columns(title: &str, all: &Table, names: &[&str]) -> Table {
    let places = Vec::from_iter(names.iter().filter_map(|name| all.header.iter().position(|own| own == name)));
    Table {
        title: Some(title.into()),
        header: places.iter().map(|&place| all.header[place].clone()).collect(),
        rows: all.rows.iter().map(|row| places.iter().map(|&place| row[place].clone()).collect()).collect(),
        ..*all
    }
}

fn results_in_a_terminal(report: &Report, has_histograms: bool) -> Vec<Block> {
    let mut blocks = vec![Block::Legend(table::legend(report)), Block::Table(table::results(report))];
    if report.demand.pace_seconds.is_some() || report.demand.max_miss_run.is_some() {
        blocks.extend(worst_cycles(&report.cases(), Axis::UnixSeconds, LISTED_IN_A_TERMINAL));
    }
    if has_histograms {
        let subject = |row: &Row| format!("{}, {} fabric", report.name_of(row), row.method.fabric);
        blocks.extend(report.results.iter().map(|row| histogram(&subject(row), row)));
    }
    blocks
}

fn results_on_a_page(report: &Report) -> Vec<Block> {
    let all = table::results(report);
    let others = all.header.iter().map(String::as_str).filter(|name| !NAMING.contains(name) && !LEADING.contains(name));
    let others = Vec::from_iter(NAMING.into_iter().chain(others));
    let subject = report.ends.as_ref().map_or(String::new(), |ends| format!("{}, {} fabric", report.op, ends.fabric));
    let mut blocks = vec![
        Block::Table(columns("Round trips, in microseconds", &all, &[&NAMING[..], &LEADING].concat())),
        Block::Plots(plots::all(report), subject),
    ];
    blocks.extend(worst_cycles(&report.cases(), Axis::UnixSeconds, LISTED_ON_A_PAGE));
    blocks.push(Block::Table(columns("Other figures", &all, &others)));
    blocks.push(Block::Legend(table::legend(report)));
    blocks
}

/// With `has_histograms`, a terminal gets a histogram of each row.
pub fn draw(report: &Report, form: Form, has_histograms: bool) -> String {
    let mut blocks = vec![Block::Verdict(report.result, headline::reason(report))];
    blocks.extend(headline::reach(report).map(Block::Paragraph));
    blocks.extend(report.ends.as_ref().and_then(|ends| ends.notice.clone()).map(Block::Notice));
    blocks.push(Block::Facts(headline::facts(report)));
    let mut warnings = Vec::from_iter(table::skipped_engines(report).chain(report.warnings.iter().cloned()));
    if report.error.is_some() && !report.results.is_empty() {
        warnings.push("The run broke off. These are the samples so far.".into());
    }
    blocks.push(Block::list("Warnings", warnings));
    if !report.results.is_empty() {
        blocks.extend(if form == Form::Html {
            results_on_a_page(report)
        } else {
            results_in_a_terminal(report, has_histograms)
        });
    }
    let between = report.ends.as_ref().map(|ends| format!(": {} to {}", ends.client.node, ends.server.node));
    Document { title: format!("RDMA {} latency{}", report.op, between.unwrap_or_default()), blocks }.draw(form)
}
