//! The cells and sentences that every format shares. None is escaped yet.

use crate::base::units::Seconds;
use crate::export::report::document::{Block, Cell};
use crate::measure::method::Fabric;
use crate::measure::regression::contrast::Finding;
use crate::measure::regression::estimate::{Interval, Statistic};
use crate::measure::regression::identity::listed;
use crate::measure::regression::settings::{Rise, Thresholds};
use crate::tools::compare::comparison::{Comparison, Difference};
use crate::tools::compare::group::Group;
use crate::tools::compare::pair::Pair;

/// The most pairs that the conclusion names, and the most nodes that are named for one change.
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
    let changed = if pair.changes.is_empty() { String::new() } else { format!("; changed: {}", listed(&pair.changes)) };
    let unit = if pair.id.is_loop() { "blocks of cycles" } else { "bursts" };
    format!("{} {unit} before, {} after{changed}", pair.bursts_before, pair.bursts_after)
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
             25 points. A pass rules out twice that."
        ),
    ]
}

/// A notice for each fabric in the comparison that is not real hardware.
pub fn notices(comparison: &Comparison) -> impl Iterator<Item = &'static str> {
    comparison.fabrics.iter().filter_map(|name| Fabric::notice(serde_json::from_value(name.as_str().into()).ok()?))
}

fn difference(Difference { change, pairs, regressed, nodes }: &Difference) -> String {
    let named = listed(&Vec::from_iter(nodes.iter().take(MAX_NAMED)));
    let more = if nodes.len() > MAX_NAMED { format!(" and {} more", nodes.len() - MAX_NAMED) } else { String::new() };
    format!("{change} (pairs: {pairs}, regressed: {regressed}) at {named}{more}")
}

/// The lists that come before the pairs, under their titles.
pub fn lists(comparison: &Comparison) -> [Block; 7] {
    [
        Block::list("Why there is no pass", &comparison.flaws),
        Block::list("Pairs judged together", comparison.groups.iter().map(group)),
        Block::list("What changed", comparison.changes.iter().map(difference)),
        Block::list("Missing after", &comparison.missing),
        Block::list("New after", &comparison.new),
        Block::list("Unreachable", comparison.unreachable.iter().map(|it| format!("{}: {}", it.host, it.cause))),
        Block::list("Warnings", &comparison.warnings),
    ]
}

pub(super) fn group(Group { change, pairs, verdict, worse }: &Group) -> String {
    let shared = change.as_ref().map_or("no change".into(), ToString::to_string);
    let statistics = if worse.is_empty() { String::new() } else { format!(" in {}", listed(worse)) };
    format!("{pairs} pairs with {shared}: {verdict}{statistics}")
}
