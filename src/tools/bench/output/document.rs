//! Describes a benchmark's report for people.

use super::table::micros;
use super::{headline, plots, table};
use crate::export::report::Form;
use crate::export::report::document::{Block, Document, Layout, Table};
use crate::tools::bench::report::{Report, Row};

/// The columns that tell the rows apart, which both tables of a page start with.
const NAMING: [&str; 3] = ["bytes", "batch", "engines"];
/// All columns do not fit across a sheet of paper, so a page's first table has these, and its second the others.
const LEADING: [&str; 9] = ["verdict", "median", "p99", "p99.9", "max", "jitter", "in_time", "miss_run", "coverage"];
const BAR_WIDTH: u64 = 50;
/// How many of the worst cycles a terminal is shown.
const LISTED_IN_A_TERMINAL: usize = 3;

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

/// The runs of misses and the slowest cycles, with `most` rows of each.
fn worst_cycles(report: &Report, most: usize) -> [Block; 2] {
    let lists = [
        ("Runs of misses: the longest, and the latest", table::miss_runs(report)),
        ("Slowest cycles", table::slowest(report)),
    ];
    lists.map(|(title, lines)| {
        let table = Table::new(&lines[0], lines[1..].iter().take(most).cloned());
        Block::Table(Table { title: Some(title.into()), class: "cycles", layout: Layout::Right, ..table })
    })
}

fn histogram(report: &Report, row: &Row) -> Block {
    let tallest = row.histogram.iter().map(|bin| bin.count).max().unwrap_or(0).max(1);
    let bars = row.histogram.iter().map(|bin| {
        let bar = "#".repeat((bin.count * BAR_WIDTH).div_ceil(tallest) as usize);
        format!("<= {:>10} us {:>9}  {bar}", micros(bin.up_to_seconds), bin.count).trim_end().to_owned()
    });
    let title = format!(
        "Round trips of {}, {} fabric, from {} us",
        report.name_of(row),
        row.method.fabric,
        micros(row.rtt_seconds.min)
    );
    Block::list(&title, bars)
}

fn results_in_a_terminal(report: &Report, has_histograms: bool) -> Vec<Block> {
    let mut blocks = vec![Block::Legend(table::legend(report)), Block::Table(table::results(report))];
    if report.pace_seconds.is_some() || report.max_miss_run.is_some() {
        blocks.extend(worst_cycles(report, LISTED_IN_A_TERMINAL));
    }
    if has_histograms {
        blocks.extend(report.results.iter().map(|row| histogram(report, row)));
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
    blocks.extend(worst_cycles(report, usize::MAX));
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
