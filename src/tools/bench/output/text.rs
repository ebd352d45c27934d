//! A report for a terminal.

use std::fmt;

use super::headline;
use super::table::{self, micros};
use crate::base::text::{columns, escaped};
use crate::tools::bench::report::{Report, Row};

const BAR_WIDTH: u64 = 50;
/// How many of the worst cycles a terminal is shown.
const LISTED: usize = 3;

pub struct Text<'a> {
    pub report: &'a Report,
    /// Whether each row also gets a histogram.
    pub histograms: bool,
}

/// Lines up cells on the right, two spaces apart.
fn aligned(f: &mut fmt::Formatter<'_>, lines: &[Vec<String>]) -> fmt::Result {
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    lines.iter().try_for_each(|line| {
        let cells: Vec<_> =
            line.iter().enumerate().map(|(at, cell)| format!("{:>1$}", escaped(cell), width(at))).collect();
        writeln!(f, "{}", cells.join("  "))
    })
}

fn histogram(f: &mut fmt::Formatter<'_>, name: &str, row: &Row) -> fmt::Result {
    writeln!(f, "\nRound trips of {name}, {} fabric, from {} us:", row.method.fabric, micros(row.rtt_seconds.min))?;
    let tallest = row.histogram.iter().map(|bin| bin.count).max().unwrap_or(0).max(1);
    row.histogram.iter().try_for_each(|bin| {
        let bar = "#".repeat((bin.count * BAR_WIDTH).div_ceil(tallest) as usize);
        writeln!(f, "{}", format!("  <= {:>10} us {:>9}  {bar}", micros(bin.up_to_seconds), bin.count).trim_end())
    })
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.report;
        writeln!(f, "{}", escaped(&headline::verdict(report).1))?;
        headline::reach(report).iter().try_for_each(|reach| writeln!(f, "{reach}"))?;
        let facts = headline::facts(report).into_iter().map(|(name, text)| [name.to_lowercase(), escaped(&text)]);
        write!(f, "\n{}", columns(&Vec::from_iter(facts)))?;
        report.ends.iter().filter_map(|ends| ends.notice).try_for_each(|notice| writeln!(f, "{notice}"))?;
        if !report.results.is_empty() {
            writeln!(f, "\n{}\n", table::legend(report))?;
            aligned(f, &table::cells(report))?;
        }
        let worst = [
            ("Runs of misses: the longest, and the latest", table::miss_runs(report)),
            ("Slowest cycles", table::slowest(report)),
        ];
        let is_of_a_loop = report.pace_seconds.is_some() || report.max_miss_run.is_some();
        for (title, lines) in worst.iter().filter(|(_, lines)| is_of_a_loop && lines.len() > 1) {
            writeln!(f, "\n{title}:")?;
            aligned(f, &lines[..lines.len().min(1 + LISTED)])?;
        }
        for row in report.results.iter().filter(|_| self.histograms) {
            histogram(f, &report.name_of(row), row)?;
        }
        let mut notes: Vec<_> = table::skipped_engines(report).collect();
        notes.extend(report.warnings.iter().map(|warning| format!("warning: {warning}")));
        if report.error.is_some() && !report.results.is_empty() {
            notes.push("The run broke off. These are the samples so far.".into());
        }
        notes.iter_mut().for_each(|note| *note = escaped(note));
        if notes.is_empty() { Ok(()) } else { writeln!(f, "\n{}", notes.join("\n")) }
    }
}
