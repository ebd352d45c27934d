//! Why a pair that has not regressed cannot be passed either, and what it would take to decide.

use crate::measure::regression::block::{Block, bursts};
use crate::measure::regression::contrast::Finding;
use crate::measure::regression::detector::HISTORY_LENGTH;
use crate::measure::regression::document::{MIN_BURSTS, Series};
use crate::measure::regression::estimate::{MIN_P99_SAMPLES, Statistic};

/// Samples describe the present if the last is younger than this, or than a few of their own gaps.
const STALE_MS: f64 = 60_000.0;
const STALE_GAPS: f64 = 5.0;
/// A quarter of an hour at the default rate.
const USUAL_BURSTS: u64 = 900;
/// Past this many pings, a longer benchmark is no useful advice.
const MAX_BENCH_PINGS: f64 = 1e8;

/// The samples of a pair before the change, or after it.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub(super) name: &'static str,
    pub(super) series: &'a Series,
    pub(super) blocks: &'a [Block],
}

impl Side<'_> {
    /// The end of the last burst, and the usual time from one burst to the next.
    fn last_burst_and_gap_ms(&self) -> Option<(u64, f64)> {
        let end_ms = self.blocks.iter().rfind(|block| block.bursts > 0)?.end_ms;
        Some((end_ms, end_ms.saturating_sub(self.blocks[0].start_ms) as f64 / bursts(self.blocks) as f64))
    }

    /// What its bursts and its pings are called, and what goes on while it is measured.
    fn words(&self) -> [&'static str; 3] {
        if self.series.id.is_loop() { ["block", "cycle", "running"] } else { ["burst", "ping", "probing"] }
    }

    /// What the user must do for this side to have `wanted` bursts, if that can be done.
    fn advice(&self, wanted: f64) -> Option<String> {
        let (name, present) = (self.name, bursts(self.blocks) as f64);
        let Some(interval) = self.series.method.get("interval") else {
            let each = self.blocks.iter().map(Block::weight).sum::<f64>() / present;
            let pings = (wanted * each / 1e3).ceil() * 1e3;
            return (pings <= MAX_BENCH_PINGS).then(|| format!("bench -n {pings} {name}"));
        };
        let interval_s = humantime::parse_duration(interval).ok()?.as_secs_f64();
        let gap_s = self.last_burst_and_gap_ms().map_or(interval_s, |(_, gap_ms)| interval_s.max(gap_ms / 1e3));
        let is_kept = wanted <= MIN_BURSTS as f64 || wanted * interval_s <= HISTORY_LENGTH.as_secs_f64();
        is_kept
            .then(|| format!("{} min more of {} {name}", ((wanted - present) * gap_s / 60.0).ceil(), self.words()[2]))
    }
}

/// Why there can be no pass, whatever the figures are.
pub(super) fn shortage(sides: [Side; 2]) -> Option<String> {
    let ([burst, ping, _], is_loop) = (sides[1].words(), sides[1].series.id.is_loop());
    for side in sides {
        let present = bursts(side.blocks);
        let timed: f64 = side.blocks.iter().map(|block| block.later.count()).sum();
        let for_p99 = if timed > 0.0 { (present as f64 * MIN_P99_SAMPLES / timed).ceil() } else { 0.0 };
        let advice = side.advice(for_p99.max(MIN_BURSTS as f64));
        let advice = advice
            .map_or(if is_loop { "" } else { "; raise its burst" }.into(), |advice| format!("; it takes {advice}"));
        if present < MIN_BURSTS {
            return Some(format!("{present} {burst}s {}, and {MIN_BURSTS} are needed{advice}", side.name));
        }
        if timed < MIN_P99_SAMPLES {
            return Some(format!("too few {ping}s {} for the p99{advice}", side.name));
        }
    }
    let (end_ms, gap_ms) = sides[1].last_burst_and_gap_ms()?;
    let idle_ms = sides[1].series.saved_ms.saturating_sub(end_ms);
    (idle_ms as f64 > STALE_MS.max(STALE_GAPS * gap_ms)).then(|| {
        format!(
            "no {burst} in the last {} s; is it {}?",
            idle_ms / 1000,
            if is_loop { "stopped" } else { "paused or down" }
        )
    })
}

/// Whether a finding neither proves a rise nor rules one out. A probe need not have first pings or a jitter.
pub(super) fn is_open(statistic: Statistic, finding: &Finding) -> bool {
    let is_absent = matches!(statistic, Statistic::FirstMedian | Statistic::Jitter) && finding.change.value.is_nan();
    !is_absent && (finding.looks_worse() || !finding.is_bounded())
}

/// Names an open finding that looks worse, or else the one that takes the most samples to decide, and says how many
/// that is.
pub(super) fn uncertainty(sides: [Side; 2], open: &[(Statistic, Finding)]) -> Option<String> {
    let needs = open.iter().map(|(statistic, it)| (statistic, it, it.samples_needed(*statistic)));
    let rank = |(_, finding, [before, after]): &(_, &Finding, [f64; 2])| (finding.looks_worse(), before.max(*after));
    let (statistic, finding, factors) =
        needs.max_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)))?;
    let doubt = if finding.looks_worse() {
        format!("the {statistic} is up, but within what chance could do")
    } else {
        format!("the {statistic} varies too much to rule out a rise of twice its threshold")
    };
    let short = sides.into_iter().zip(factors).filter(|&(_, factor)| factor > 1.0);
    let advice: Option<Vec<_>> = short.map(|(side, factor)| side.advice(factor * bursts(side.blocks) as f64)).collect();
    // So few samples are a poor guide to how many it takes.
    let brief = sides.into_iter().filter(|side| bursts(side.blocks) < USUAL_BURSTS);
    let advice = advice.or_else(|| brief.map(|side| side.advice(USUAL_BURSTS as f64)).collect());
    Some(match advice.filter(|advice| !advice.is_empty()) {
        Some(advice) => format!("{doubt}; it takes about {}", advice.join(" and ")),
        None => {
            format!("{doubt}; more samples are unlikely to settle that, so find what varies or raise the threshold")
        }
    })
}
