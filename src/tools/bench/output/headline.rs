//! The top of a report: its verdict in words, what a pass proves, and the facts of the run.

use super::table::{self, percent};
use crate::base::units::Seconds;
use crate::tools::bench::provenance::period;
use crate::tools::bench::report::{Report, Row};
use crate::tools::bench::verdict::{Objective, Verdict};

/// Each reason why the run has failed.
fn failures(report: &Report) -> Vec<String> {
    let mut failures = Vec::from_iter(report.error.iter().map(|error| format!("the run broke off: {error}")));
    let lost = [
        (report.total(|row| row.findings.corrupt), "messages arrived corrupt"),
        (report.total(|row| row.errors), "pings failed"),
        (report.total(|row| row.timeouts), "pings timed out"),
    ];
    failures.extend(lost.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    let Some((share, deadline)) = report.objective.zip(report.deadline_seconds) else { return failures };
    let place = |row| if report.results.len() > 1 { format!(" at {}", report.name_of(row)) } else { String::new() };
    let objective = |row: &Row| Objective { deadline: row.spec.deadline, share, max_miss_run: None };
    let short = report.results.iter().filter(|row| objective(row).judge_share(row.tally.slo) == Verdict::Fail);
    failures.extend(short.max_by_key(|row| row.missed).map(|row| {
        let (missed, judged, attained) =
            (row.missed, row.met + row.missed, percent(row.attainment.unwrap_or_default()));
        format!(
            "{missed} of {judged} cycles missed the deadline of {}{}, so {attained} met it and {} must",
            Seconds(deadline),
            place(row),
            percent(share)
        )
    }));
    let longest = report.results.iter().max_by_key(|row| row.longest_miss_run).zip(report.max_miss_run);
    failures.extend(longest.filter(|(row, limit)| row.longest_miss_run > *limit).map(|(row, limit)| {
        let (longest, runs) = (row.longest_miss_run, report.total(|row| row.miss_runs_over_limit.unwrap_or(0)));
        format!(
            "up to {longest} cycles in a row missed{}, and {runs} such runs were over the limit of {limit}",
            place(row)
        )
    }));
    failures
}

/// What was asked for, in words, if anything was.
fn demand(report: &Report) -> Option<String> {
    let (share, deadline) = (report.objective?, Seconds(report.deadline_seconds?));
    let part = if share == 1.0 { "all".into() } else { format!("at least {} of", percent(share)) };
    let runs =
        report.max_miss_run.map_or(String::new(), |limit| format!(", with no more than {limit} missed in a row"));
    Some(format!("{part} round trips met the deadline of {deadline}{runs}"))
}

/// One figure of every row: its value, or the range of its values.
fn range(report: &Report, figure: fn(&Row) -> f64) -> Option<String> {
    let values = || report.results.iter().map(figure).filter(|seconds| !seconds.is_nan());
    let [low, high] = [f64::min, f64::max].map(|pick| values().reduce(pick).map(|it| Seconds(it).to_string()));
    if low == high { low } else { Some(format!("{} to {}", low?, high?)) }
}

/// The verdict in a sentence, and its kind. A run with no deadline has one too, since it can lose pings.
pub(super) fn verdict(report: &Report) -> (Verdict, String) {
    match (report.status(), demand(report)) {
        (1, _) => (Verdict::Fail, format!("FAIL: {}.", failures(report).join("; "))),
        (0, Some(demand)) => (Verdict::Pass, format!("PASS: {demand}.")),
        (_, Some(demand)) => (Verdict::Undecided, format!("UNDECIDED: too little data to tell if {demand}.")),
        (_, None) if report.results.is_empty() => (Verdict::Undecided, "Nothing was measured.".into()),
        (_, None) => {
            let median =
                range(report, |row| row.rtt_seconds.median).map(|it| format!(" The median round trip is {it}."));
            let p99 = range(report, |row| row.rtt_seconds.p99).map(|it| format!(" The p99 is {it}."));
            (Verdict::Pass, ["No ping was lost or corrupt.".into()].into_iter().chain(median).chain(p99).collect())
        }
    }
}

/// How far the verdict of a paced run reaches.
pub(super) fn reach(report: &Report) -> Option<String> {
    let pace = Seconds(report.pace_seconds.filter(|_| !report.results.is_empty())?);
    let (slots, judged) = (report.total(|row| row.tally.cycles()), report.total(|row| row.met + row.missed));
    let (unwatched, unjudged) = (report.total(|row| row.unwatched), report.total(|row| row.tally.slo.unjudged));
    let mut text =
        format!("{judged} of {slots} slots of {pace} were judged ({}).", percent(judged as f64 / slots as f64));
    if unwatched > 0 {
        text += &format!(
            " Nothing is known of {unwatched}, which passed between two bursts or while the probe was not running."
        );
    }
    if unjudged > 0 {
        text += &format!(" {unjudged} were taken up by pings that were interrupted.");
        text.extend((report.verdict == Some(Verdict::Pass)).then_some(" The pass holds even if all of those missed."));
    }
    Some(text)
}

/// When and how the run was made, each with its name.
pub(super) fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let measured = report.results.first().zip(report.results.last()).map(|(first, last)| period(first.from, last.to));
    let ends = report.ends.iter().flat_map(|ends| {
        let fabric = format!("{}, MTU {}", ends.fabric, ends.mtu_bytes);
        [("Client", ends.client.description()), ("Server", ends.server.description()), ("Fabric", fabric)]
    });
    let inputs = measured.map(|period| ("Measured", period)).into_iter().chain(ends);
    report.provenance.facts(inputs.chain([("Run", table::settings(report))]))
}
