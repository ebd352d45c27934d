//! A report as one page that needs no other file, no script and no network.

use maud::{Markup, html};

use super::{headline, plots, table};
use crate::base::text::escaped;
use crate::tools::bench::report::Report;
use crate::tools::html::{facts, frame};

/// The columns that tell the rows apart, which both tables start with.
const NAMING: [&str; 3] = ["bytes", "batch", "engines"];
/// All columns do not fit across a sheet of paper, so the first table has these, and the second the others.
const LEADING: [&str; 9] = ["verdict", "median", "p99", "p99.9", "max", "jitter", "in_time", "miss_run", "coverage"];

/// The `columns` of `cells`, whose first line is the header.
fn table_html(class: &str, cells: &[Vec<String>], columns: &[usize]) -> Markup {
    html! {
        table class=(class) {
            thead { tr { @for &column in columns { th { (cells[0][column]) } } } }
            tbody {
                @for line in &cells[1..] {
                    tr {
                        @for &column in columns {
                            td.fail[line[column] == "fail"] data-title=(cells[0][column]) { (escaped(&line[column])) }
                        }
                    }
                }
            }
        }
    }
}

fn results(report: &Report) -> Markup {
    let cells = table::cells(report);
    let columns = |names: &[&str]| -> Vec<usize> {
        NAMING.iter().chain(names).filter_map(|name| cells[0].iter().position(|own| own == name)).collect()
    };
    let others = cells[0].iter().map(String::as_str).filter(|name| !NAMING.contains(name) && !LEADING.contains(name));
    let worst = [
        ("Runs of misses: the longest, and the latest", table::miss_runs(report)),
        ("Slowest cycles", table::slowest(report)),
    ];
    let watermark = report.ends.as_ref().map_or(String::new(), |ends| format!("{}, {} fabric", report.op, ends.fabric));
    html! {
        h2 { "Round trips, in microseconds" }
        (table_html("cards", &cells, &columns(&LEADING)))
        div.plots { @for plot in plots::all(report) { (plot.render(&watermark)) } }
        @for (title, lines) in worst.iter().filter(|(_, lines)| lines.len() > 1) {
            h2 { (title) }
            (table_html("cycles", lines, &Vec::from_iter(0..lines[0].len())))
        }
        h2 { "Other figures" }
        (table_html("cards", &cells, &columns(&Vec::from_iter(others))))
        p.legend { (table::legend(report)) }
    }
}

/// The page. Every name in it is escaped.
pub fn page(report: &Report) -> String {
    let between = report.ends.as_ref().map(|ends| format!(": {} to {}", ends.client.node, ends.server.node));
    let title = format!("RDMA {} latency{}", report.op, between.unwrap_or_default());
    let (verdict, sentence) = headline::verdict(report);
    let warnings: Vec<_> = table::skipped_engines(report).chain(report.warnings.iter().cloned()).collect();
    let body = html! {
        p.banner.(verdict) { (escaped(&sentence)) }
        @if let Some(reach) = headline::reach(report) { p { (reach) } }
        @if let Some(notice) = report.ends.as_ref().and_then(|ends| ends.notice) { p.banner { (notice) } }
        (facts(&headline::facts(report)))
        @if !warnings.is_empty() {
            h2 { "Warnings" }
            ul.list { @for warning in &warnings { li { (escaped(warning)) } } }
        }
        @if !report.results.is_empty() { (results(report)) }
    };
    frame(&title, body)
}
