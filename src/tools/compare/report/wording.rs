//! The cells and sentences that every format shares. None is escaped yet.

use crate::base::text::plural;
use crate::base::units::Seconds;
use crate::export::report::document::{Block, Cell};
use crate::measure::fields::{Change, with_their_ends};
use crate::measure::method::Fabric;
use crate::measure::regression::contrast::Finding;
use crate::measure::regression::estimate::{Interval, Statistic};
use crate::measure::regression::identity::listed;
use crate::measure::regression::settings::{Rise, Thresholds};
use crate::tools::compare::comparison::{Comparison, Difference};
use crate::tools::compare::group::Group;
use crate::tools::compare::pair::Pair;

/// The most pairs, suspects or changes at the top of a report, and the most nodes that are named for one change.
pub(super) const MAX_NAMED: usize = 3;

pub const HEADER: [&str; 5] = ["statistic", "before", "after", "change", ""];

fn cell(Interval { value, low, high }: Interval, show: impl Fn(f64) -> String) -> Cell {
    if value.is_nan() {
        return String::from("-").into();
    }
    let detail = (!low.is_nan() && !high.is_nan()).then(|| format!("({} to {})", show(low), show(high)));
    Cell { text: show(value), detail, is_bad: false }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.0} ns", seconds * 1e9),
        ..1e4 => Seconds(seconds).to_string(),
        _ => "any".into(),
    }
}

fn rise(share: f64) -> String {
    match share {
        ..9.0 => format!("{:+.1}%", share * 100.0),
        ..1e6 => format!("x{:.0}", share + 1.0),
        _ => "any".into(),
    }
}

/// The threshold that the user has set. A finding's own may be higher, because of a floor.
fn setting(statistic: Statistic, thresholds: &Thresholds) -> Rise {
    match statistic {
        Statistic::Median | Statistic::FirstMedian => thresholds.median,
        Statistic::P99 => thresholds.p99,
        Statistic::Jitter => thresholds.jitter,
        Statistic::MissRate => thresholds.miss_rate,
        Statistic::Stalled => thresholds.stalled,
    }
}

/// How to write a statistic's level, and its change.
fn writers(statistic: Statistic) -> [fn(f64) -> String; 2] {
    match statistic {
        Statistic::MissRate | Statistic::Stalled => {
            [|share| format!("{:.2}%", share * 100.0), |share| format!("{:+.2} pt", share * 100.0)]
        }
        _ => [time, rise],
    }
}

/// A change in a few words, such as `p99 +152.5%, from 7.20 us to 18.2 us`.
pub fn size_of_change(statistic: Statistic, finding: &Finding) -> String {
    let [level, change] = writers(statistic);
    let Finding { before, after, .. } = finding;
    format!("{statistic} {}, from {} to {}", change(finding.change.value), level(before.value), level(after.value))
}

fn row(statistic: Statistic, finding: &Finding, thresholds: &Thresholds) -> [Cell; 5] {
    let [level, change] = writers(statistic);
    let is_past_its_setting = finding.change.value > setting(statistic, thresholds).0;
    let mark = match statistic {
        _ if finding.regressed => "worse".into(),
        _ if finding.improved => "better".into(),
        _ if finding.looks_worse() => "not proven".into(),
        Statistic::Jitter if is_past_its_setting => "under the floor".into(),
        Statistic::MissRate | Statistic::Stalled if is_past_its_setting => "not doubled".into(),
        _ => String::new(),
    };
    let [before, after] = [finding.before, finding.after].map(|interval| cell(interval, level));
    let cells = [statistic.to_string().into(), before, after, cell(finding.change, change), mark.into()];
    cells.map(|cell| Cell { is_bad: finding.regressed, ..cell })
}

/// A row under [`HEADER`] for each statistic that either side has.
pub fn rows(pair: &Pair, thresholds: Thresholds) -> impl Iterator<Item = [Cell; 5]> {
    let known = pair.statistics.iter().filter(|(_, it)| !it.before.value.is_nan() || !it.after.value.is_nan());
    known.map(move |(&statistic, finding)| row(statistic, finding, &thresholds))
}

/// What was concluded of a pair, and why.
pub fn conclusion(pair: &Pair) -> String {
    pair.reason.as_ref().map_or(pair.verdict.to_string(), |reason| format!("{} ({reason})", pair.verdict))
}

/// How many bursts a pair's figures rest on, and what changed in its method or environment.
pub fn background(pair: &Pair) -> String {
    let changes = with_their_ends(&pair.changes);
    let changed = if changes.is_empty() { String::new() } else { format!("; changed: {}", listed(&changes)) };
    let before = match pair.id.is_loop() {
        true => plural(pair.bursts_before, "block") + " of cycles",
        false => plural(pair.bursts_before, "burst"),
    };
    format!("{before} before, {} after{changed}", pair.bursts_after)
}

/// How to read the figures.
pub fn legend(comparison: &Comparison) -> [String; 2] {
    let (Thresholds { median, p99, jitter, miss_rate, stalled }, confidence) =
        (comparison.rules.thresholds, Rise(comparison.rules.confidence));
    [
        format!("Times are round trips. The intervals in brackets all hold together with {confidence} confidence."),
        format!(
            "Worse means all of an interval above: medians +{median}, p99 +{p99}, jitter +{jitter}, misses +{miss_rate} of pings, \
             stalled +{stalled} of the time. \
             There is a floor too: jitter must also rise by 1% of the median, and misses and stalls must also double or rise by \
             25 points. A pair passes only if a rise of twice each threshold is ruled out."
        ),
    ]
}

/// A notice for each fabric in the comparison that is not real hardware.
pub fn notices(comparison: &Comparison) -> impl Iterator<Item = &'static str> {
    comparison.fabrics.iter().filter_map(|name| Fabric::notice(serde_json::from_value(name.as_str().into()).ok()?))
}

/// The first few of `names`, and how many more there are.
pub(super) fn first_few(names: impl ExactSizeIterator<Item: ToString>) -> String {
    let more = names.len().saturating_sub(MAX_NAMED);
    let named = listed(&Vec::from_iter(names.take(MAX_NAMED)));
    if more > 0 { format!("{named} and {more} more") } else { named }
}

/// What was found of the pairs that share `change`, when they were judged together. The pairs that have it at the initiator
/// and those that have it at the peer are two groups, and the worse one speaks for both.
fn judged_together(groups: &[Group], change: Option<&Change>) -> Option<String> {
    let shares_it = |group: &&Group| group.change.as_ref().map(|own| own.at_its_own_end().0).as_ref() == change;
    let Group { verdict, worse, .. } = groups.iter().filter(shares_it).max_by_key(|group| group.verdict)?;
    Some(if worse.is_empty() { verdict.to_string() } else { format!("{verdict} in {}", listed(worse)) })
}

/// Each change once, with its nodes and with what became of its pairs.
pub(super) fn changes(Comparison { changes, groups, .. }: &Comparison) -> Vec<String> {
    let line = |Difference { change, pairs, regressed, nodes }: &Difference| {
        let (nodes, pairs) = (first_few(nodes.iter()), plural(*pairs as u64, "pair"));
        let together = judged_together(groups, Some(change)).map(|found| format!(" Judged together: {found}."));
        format!("{change}, on {nodes}. Of its {pairs}, {regressed} regressed.{}", together.unwrap_or_default())
    };
    changes.iter().map(line).collect()
}

/// The lists that come before the pairs, under their titles.
pub fn lists(comparison: &Comparison) -> [Block; 8] {
    let suspects = comparison.suspects.iter();
    [
        Block::list("Why there is no pass", &comparison.flaws),
        Block::list("Suspects", suspects.map(|it| format!("{}, with {} regressed pairs", it.name, it.regressed))),
        Block::list("Further changes", changes(comparison).into_iter().skip(MAX_NAMED)),
        Block::list("The pairs with no change, judged together", judged_together(&comparison.groups, None)),
        Block::list("Missing after", &comparison.missing),
        Block::list("New after", &comparison.new),
        Block::list("Unreachable", comparison.unreachable.iter().map(|it| format!("{}: {}", it.host, it.cause))),
        Block::list("Warnings", &comparison.warnings),
    ]
}

pub(super) fn group(Group { change, pairs, verdict, worse }: &Group) -> String {
    let shared = change.as_ref().map_or("no change".into(), |change| change.at_its_own_end().0.to_string());
    let statistics = if worse.is_empty() { String::new() } else { format!(" in {}", listed(worse)) };
    format!("{pairs} pairs with {shared}: {verdict}{statistics}")
}
