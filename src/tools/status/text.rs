//! A fleet's report for a terminal, and the cells that the page shares with it.

use super::report::{Report, Verdict, WorstPair};
use super::suspect::Suspect;
use crate::base::text::{columns, escaped};
use crate::base::units::Seconds;

/// A terminal gets this many of each list. The JSON and the page have them all.
const MAX_LISTED: usize = 10;
pub(super) const HEADER: [&str; 7] = ["WORST PAIRS", "PROBE", "STATE", "MEDIAN", "P99", "DEADLINE", "MISSED"];

pub(super) fn cells(it: &WorstPair) -> [String; 7] {
    let times = [it.median_seconds, it.p99_seconds, Some(it.deadline_seconds)];
    let [median, p99, deadline] = times.map(|seconds| Seconds(seconds.unwrap_or(f64::NAN)).to_string());
    // Rounded up, so that a miss never reads as none.
    let missed = if it.miss_ratio.is_nan() {
        "-".into()
    } else {
        format!("{:.2}%", (it.miss_ratio * 1e4 - 1e-6).ceil().abs() / 100.0)
    };
    let name = format!("{} {}:{} > {}", it.node, it.device, it.port, it.peer);
    [name, it.probe.clone(), it.state.into(), median, p99, deadline, missed].map(|cell| escaped(&cell))
}

/// What is known of a suspect, each line with its label.
pub(super) fn details(it: &Suspect) -> Vec<(&'static str, String)> {
    if it.is_tied {
        return vec![("evidence", "the same as for the link above".into())];
    }
    let mut lines = Vec::from_iter(it.evidence.iter().map(|line| ("evidence", line.clone())));
    lines.push(("since", it.since.clone().unwrap_or("not known".into())));
    lines.extend(it.changes.iter().map(|line| ("changed", line.clone())));
    lines.extend(it.changes.is_empty().then(|| ("changed", "nothing that the daemons have seen".into())));
    lines.push(("next", it.next.clone()));
    lines.into_iter().map(|(label, line)| (label, escaped(&line))).collect()
}

/// The hosts that failed, the gaps and the notes, under their titles.
pub(super) fn lists(report: &Report) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let unreachable = report.unreachable.iter().map(|it| format!("{}: {}", it.host, it.cause)).collect();
    let lists =
        [("Not reached", unreachable), ("Too little data", report.gaps.clone()), ("Notes", report.notes.clone())];
    lists
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(title, items)| (title, items.iter().map(|it| escaped(it)).collect()))
}

fn more(count: usize) -> Option<String> {
    (count > MAX_LISTED).then(|| format!("  and {} more, which --json lists\n", count - MAX_LISTED))
}

/// The verdict, then the suspects, then the worst pairs.
pub fn text(report: &Report) -> String {
    let mut text = escaped(&report.headline()) + "\n";
    text.extend(report.notices().map(|notice| format!("{notice}\n")));
    for (number, suspect) in (1..).zip(&report.suspects).take(MAX_LISTED) {
        text += &format!("\n{number}. {}\n", escaped(&suspect.summary));
        text.extend(details(suspect).iter().map(|(label, line)| format!("   {label:9} {line}\n")));
    }
    text.extend(more(report.suspects.len()));
    let shown = if report.verdict == Verdict::Healthy { 3 } else { MAX_LISTED };
    let rows =
        Vec::from_iter([HEADER.map(String::from)].into_iter().chain(report.worst_pairs.iter().take(shown).map(cells)));
    text.extend((rows.len() > 1).then(|| format!("\n{}", columns(&rows))));
    for (title, items) in lists(report) {
        text += &format!("\n{title}:\n");
        text.extend(items.iter().take(MAX_LISTED).map(|item| format!("  {item}\n")).chain(more(items.len())));
    }
    text
}
