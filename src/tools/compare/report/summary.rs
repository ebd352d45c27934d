//! The top of a report, in every format: the verdict, the size of the change, what changed, and what was compared.

use strum::IntoEnumIterator;

use super::wording::{MAX_NAMED, changes, first_few, group, size_of_change};
use crate::base::text::capitalised;
use crate::export::report::provenance::period;
use crate::measure::regression::identity::{PairId, listed};
use crate::measure::verdict::Verdict;
use crate::tools::compare::comparison::{Comparison, Input};
use crate::tools::compare::conclusion::Conclusion;
use crate::tools::compare::pair::Pair;

/// What one series of a comparison is called, and what several are called.
fn nouns(comparison: &Comparison) -> [&'static str; 2] {
    let ids = || comparison.pairs.iter().map(|pair| &pair.id).chain(&comparison.missing).chain(&comparison.new);
    match (ids().any(PairId::is_loop), ids().all(PairId::is_loop)) {
        (false, _) => ["pair", "pairs"],
        (true, false) => ["pair or loop", "pairs and loops"],
        (true, true) => ["loop", "loops"],
    }
}

/// A number of the series of a comparison, such as `3 pairs`.
fn count_of(count: usize, comparison: &Comparison) -> String {
    let [one, several] = nouns(comparison);
    format!("{count} {}", if count == 1 { one } else { several })
}

/// The parts of the fleet that the regressed pairs point to, and a change that they all have. One pair shares nothing.
fn what_the_regressed_share(Comparison { pairs, suspects, changes, .. }: &Comparison) -> Option<String> {
    let regressed = pairs.iter().filter(|pair| pair.verdict == Conclusion::Regressed).count();
    let mut text = String::new();
    if !suspects.is_empty() {
        text += &format!(" The regressed pairs point to {}.", first_few(suspects.iter().map(|it| &it.name)));
    }
    // Of several changes that they all have, the one that the fewest other pairs have is the best lead.
    let shared = changes.iter().filter(|it| regressed > 1 && it.regressed == regressed).min_by_key(|it| it.pairs);
    if let Some(it) = shared {
        text += &format!(" All that regressed share one change: {}.", it.change);
    }
    (!text.is_empty()).then_some(text)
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
        text += &format!(" {}: {}.", capitalised(nouns(comparison)[1]), listed(&counts));
    }
    if !comparison.unreachable.is_empty() {
        text += &format!(" Unreachable hosts: {}.", comparison.unreachable.len());
    }
    let worst: Vec<_> = with(Conclusion::Regressed).take(MAX_NAMED).map(|pair| &pair.id).collect();
    if !worst.is_empty() {
        text += &what_the_regressed_share(comparison).unwrap_or_else(|| format!(" Worst: {}.", listed(&worst)));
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

fn input(Input { source, pairs, from, to }: &Input, comparison: &Comparison) -> String {
    let samples = from.zip(*to).map_or("no samples to compare".into(), |(from, to)| period(from, to));
    format!("{source}, {}, {samples}", count_of(*pairs, comparison))
}

/// What stands under the conclusion, each with its name.
pub fn facts(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let change = largest_change(comparison).map(|change| ("Largest change", change));
    let mut causes = changes(comparison);
    if causes.is_empty() && !comparison.pairs.is_empty() {
        causes.push("nothing that the hosts can see, which leaves out the switches".into());
    }
    let causes = causes.into_iter().take(MAX_NAMED).map(|cause| ("Changed", cause));
    let inputs = [("Before", input(&comparison.before, comparison)), ("After", input(&comparison.after, comparison))];
    change.into_iter().chain(causes).chain(comparison.provenance.facts(inputs)).collect()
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
        _ => Some(format!("{} are no worse. --all shows their figures.", count_of(healthy.len(), comparison))),
    };
    (shown, line)
}
