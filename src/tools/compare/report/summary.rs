//! The top of a report, in every format: the verdict, the size of the change, what changed, and what was compared.

use strum::IntoEnumIterator;

use super::wording::{MAX_NAMED, group, size_of_change};
use crate::export::report::provenance::period;
use crate::measure::regression::identity::{PairId, listed};
use crate::measure::verdict::Verdict;
use crate::tools::compare::comparison::{Comparison, Input};
use crate::tools::compare::conclusion::Conclusion;
use crate::tools::compare::pair::Pair;

/// What the series of a comparison are called together.
fn kinds(comparison: &Comparison) -> &'static str {
    let ids = || comparison.pairs.iter().map(|pair| &pair.id).chain(&comparison.missing).chain(&comparison.new);
    match (ids().any(PairId::is_loop), ids().all(PairId::is_loop)) {
        (false, _) => "Pairs",
        (true, false) => "Pairs and loops",
        (true, true) => "Loops",
    }
}

/// The reason for the verdict, in a sentence or two.
pub fn reason(comparison: &Comparison) -> String {
    let with = |verdict| comparison.pairs.iter().filter(move |pair| pair.verdict == verdict);
    let judged = Conclusion::iter().rev().map(|verdict| (with(verdict).count(), verdict.to_string()));
    let others = [(comparison.missing.len(), "missing".into()), (comparison.new.len(), "new".into())];
    let counts: Vec<_> =
        judged.chain(others).filter(|it| it.0 > 0).map(|(count, what)| format!("{count} {what}")).collect();
    let verdict = comparison.verdict.verdict();
    let mut text = String::from(match verdict {
        Verdict::Pass => "there is no regression.",
        Verdict::Fail => "there is a regression.",
        Verdict::Undecided if comparison.pairs.is_empty() => "the two have no pair in common.",
        Verdict::Undecided => "a regression is neither shown nor ruled out.",
    });
    if !counts.is_empty() {
        text += &format!(" {}: {}.", kinds(comparison), listed(&counts));
    }
    if !comparison.unreachable.is_empty() {
        text += &format!(" Unreachable hosts: {}.", comparison.unreachable.len());
    }
    let worst: Vec<_> = with(Conclusion::Regressed).take(MAX_NAMED).map(|pair| &pair.id).collect();
    if !worst.is_empty() {
        text += &format!(" Worst: {}.", listed(&worst));
    } else if let Some(worse) = comparison.groups.iter().find(|it| it.verdict == Conclusion::Regressed) {
        text += &format!(" Judged together, {}.", group(worse));
    } else if let Some(flaw) = comparison.flaws.first() {
        text += &format!(" {flaw}.");
    } else if verdict == Verdict::Pass && with(Conclusion::TooLittleData).next().is_some() {
        text += " Those with too little data pass with the pairs that share their changes.";
    } else if let Some(Pair { id, reason: Some(reason), .. }) = with(Conclusion::TooLittleData).next() {
        text += &format!(" For {id}: {}.", reason.trim_end_matches('?'));
    } else if verdict != Verdict::Pass
        && comparison.pairs.first().is_some_and(|it| it.verdict.verdict() == Verdict::Pass)
    {
        text += " To pass without what is absent, give --allow-missing.";
    }
    text
}

/// The change that is furthest past its threshold. One that is proven goes before any that is not.
fn largest_change(comparison: &Comparison) -> Option<String> {
    let findings = comparison.pairs.iter().flat_map(|pair| pair.statistics.iter().map(move |it| (pair, it)));
    let known = findings.filter(|(_, (_, it))| !(it.before.value + it.after.value + it.change.value).is_nan());
    let changed = known.filter(|(_, (_, it))| it.change.value != 0.0);
    let ranked = changed.map(|(pair, (&statistic, it))| {
        ((it.regressed, it.improved, (it.change.value / it.threshold).abs()), pair, statistic, it)
    });
    let (_, pair, statistic, finding) =
        ranked.max_by(|(a, ..), (b, ..)| (a.0, a.1).cmp(&(b.0, b.1)).then(a.2.total_cmp(&b.2)))?;
    Some(format!("{}, on {}", size_of_change(statistic, finding), pair.id))
}

fn what_changed(comparison: &Comparison) -> String {
    let named: Vec<_> = comparison.changes.iter().take(MAX_NAMED).map(|it| &it.change).collect();
    match comparison.changes.len() - named.len() {
        _ if named.is_empty() => "nothing that the hosts can see, which leaves out the switches".into(),
        0 => listed(&named),
        more => format!("{}, and {more} more", listed(&named)),
    }
}

fn input(Input { source, pairs, from, to }: &Input) -> String {
    let samples = from.zip(*to).map_or("no samples to compare".into(), |(from, to)| period(from, to));
    format!("{source}, {pairs} series, {samples}")
}

/// What stands under the conclusion, each with its name.
pub fn facts(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let change = largest_change(comparison).map(|change| ("Largest change", change));
    let cause = (!comparison.pairs.is_empty()).then(|| ("Changed", what_changed(comparison)));
    let inputs = [("Before", input(&comparison.before)), ("After", input(&comparison.after))];
    change.into_iter().chain(cause).chain(comparison.provenance.facts(inputs)).collect()
}

/// The pairs that are shown one by one, worst first, and a line for all the others.
pub fn shown_pairs(comparison: &Comparison) -> (Vec<&Pair>, Option<String>) {
    let (shown, healthy): (Vec<_>, Vec<_>) = comparison
        .pairs
        .iter()
        .partition(|pair| comparison.shows_healthy_pairs || pair.verdict.verdict() != Verdict::Pass);
    let line = match healthy[..] {
        [] => None,
        [only] => Some(format!("{} is no worse. --all shows its figures.", only.id)),
        _ => Some(format!(
            "{} {} are no worse. --all shows their figures.",
            healthy.len(),
            if healthy.iter().any(|it| it.id.is_loop()) { "series" } else { "pairs" }
        )),
    };
    (shown, line)
}
