//! The top of a report: its verdict in words, what a pass proves, and the facts of the run.

use super::table;
use crate::base::text::{grouped, plural};
use crate::base::units::Seconds;
use crate::export::report::provenance::period;
use crate::measure::verdict::Verdict;
use crate::tools::acceptance::tables::percent;
use crate::tools::bench::ends::Ends;
use crate::tools::bench::report::{Report, Row};

/// Why a row has not passed.
fn reason_of(report: &Report, row: &Row) -> Option<String> {
    let reason = report.demand.shortfall(row, |count| format!("-n {count}, or a --duration that holds as many"))?;
    Some(if report.results.len() > 1 { format!("at {}, {reason}", report.name_of(row)) } else { reason })
}

/// Each reason why the run has not passed. Of the rows that decide its verdict, the one with the most misses speaks.
fn reasons(report: &Report) -> Vec<String> {
    let mut reasons = Vec::from_iter(report.error.iter().map(|error| format!("the run broke off: {error}")));
    let lost = [
        (report.total(|row| row.findings.corrupt), "message", "arrived corrupt"),
        (report.total(|row| row.errors), "ping", "failed"),
        (report.total(|row| row.timeouts), "ping", "timed out"),
    ];
    for (count, noun, what) in lost {
        if count > 0 {
            reasons.push(format!("{} {what}", plural(count, noun)));
        }
    }
    let deciding = report.results.iter().filter(|row| row.reason.verdict() == report.result);
    reasons.extend(deciding.max_by_key(|row| row.missed).and_then(|row| reason_of(report, row)));
    if reasons.is_empty() {
        reasons.push("no ping was timed".into());
    }
    reasons
}

/// One figure of every row: its value, or the range of its values.
fn range(report: &Report, figure: fn(&Row) -> f64) -> Option<String> {
    let values = || report.results.iter().map(figure).filter(|seconds| !seconds.is_nan());
    let [low, high] = [f64::min, f64::max].map(|pick| values().reduce(pick).map(|it| Seconds(it).to_string()));
    if low == high { low } else { Some(format!("{} to {}", low?, high?)) }
}

/// The reason for the verdict, in a sentence or two.
pub(super) fn reason(report: &Report) -> String {
    if report.result != Verdict::Pass {
        return reasons(report).join("; ") + ".";
    }
    if let Some(demand) = report.demand.as_met() {
        return demand + ".";
    }
    if report.results.is_empty() {
        return "nothing was measured, since a NIC lacks the operation.".into();
    }
    let mut text = String::from("no ping was lost or corrupt.");
    text.extend(
        range(report, |row| row.rtt_seconds.median).map(|median| format!(" The median round trip is {median}.")),
    );
    text.extend(range(report, |row| row.rtt_seconds.p99).map(|p99| format!(" The p99 is {p99}.")));
    text
}

/// How far the verdict of a paced run reaches.
pub(super) fn reach(report: &Report) -> Option<String> {
    let pace = Seconds(report.demand.pace_seconds.filter(|_| !report.results.is_empty())?);
    let (slots, judged) = (report.total(|row| row.tally.scheduled()), report.total(|row| row.met + row.missed));
    let (unwatched, unjudged) = (report.total(|row| row.unwatched), report.total(|row| row.tally.unseen));
    let share = percent(judged as f64 / slots as f64);
    let mut text = format!("The verdict covers {} of {} of {pace} ({share}).", grouped(judged), plural(slots, "slot"));
    if unwatched > 0 {
        text += &format!(
            " No ping was sent in {}, which passed between two bursts or while the client was not running.",
            plural(unwatched, "slot")
        );
    }
    if unjudged > 0 {
        text += &format!(" An end was interrupted during {}.", plural(unjudged, "slot"));
        if report.verdict == Some(Verdict::Pass) {
            text += " The pass holds even if every such slot missed.";
        }
    }
    Some(text)
}

/// When and how the run was made, each with its name.
pub(super) fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let measured = report.results.first().zip(report.results.last()).map(|(first, last)| period(first.from, last.to));
    let ends = report.ends.iter().flat_map(Ends::facts);
    let inputs = measured.map(|period| ("Measured", period)).into_iter().chain(ends);
    report.provenance.facts(inputs.chain([("Run", table::settings(report))]))
}
