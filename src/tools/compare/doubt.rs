//! Why a pair that has not regressed cannot be passed either, and what it would take to decide.

use crate::base::text::plural;
use crate::measure::conditions::Conditions;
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
/// A short benchmark is a poor guide to the pings that it takes. So the advice is for several times the estimate, and
/// for no fewer pings than decide a usual path. Those take about a second.
const BENCH_MARGIN: f64 = 4.0;
const LEAST_BENCH_PINGS: f64 = 1e5;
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

    fn is_bench(&self) -> bool {
        !self.series.method.contains_key("interval")
    }

    fn pings(&self) -> f64 {
        self.blocks.iter().map(Block::weight).sum()
    }

    /// How long a daemon must go on for this side to have `wanted` bursts, if it keeps that many.
    fn time_to_wait(&self, wanted: f64) -> Option<String> {
        let interval_s = humantime::parse_duration(self.series.method.get("interval")?).ok()?.as_secs_f64();
        let gap_s = self.last_burst_and_gap_ms().map_or(interval_s, |(_, gap_ms)| interval_s.max(gap_ms / 1e3));
        let is_kept = wanted <= MIN_BURSTS as f64 || wanted * interval_s <= HISTORY_LENGTH.as_secs_f64();
        let minutes = ((wanted - bursts(self.blocks) as f64) * gap_s / 60.0).ceil();
        is_kept.then(|| format!("{minutes} min more of {} {}", self.words()[2], self.name))
    }
}

/// What the user must do for each side to have the bursts that are `wanted` of it, if that can be done.
fn advice(sides: [Side; 2], wanted: [f64; 2]) -> Option<String> {
    let short = sides.into_iter().zip(wanted).filter(|(side, wanted)| *wanted > bursts(side.blocks) as f64);
    if !sides.iter().all(Side::is_bench) {
        let waits: Vec<_> = short.map(|(side, wanted)| side.time_to_wait(wanted)).collect::<Option<_>>()?;
        return (!waits.is_empty()).then(|| waits.join(" and "));
    }
    // What long runs leave open is drift, which longer ones do not average out. A few of their pings may be unjudged.
    if sides.iter().all(|side| side.pings() > LEAST_BENCH_PINGS / 2.0) {
        return None;
    }
    let estimate = short.map(|(side, wanted)| wanted * side.pings() / bursts(side.blocks) as f64).reduce(f64::max)?;
    let pings = (BENCH_MARGIN * estimate / LEAST_BENCH_PINGS).ceil().max(1.0) * LEAST_BENCH_PINGS;
    let names = Vec::from_iter(sides.iter().filter(|side| side.pings() < pings).map(|side| side.name));
    (pings <= MAX_BENCH_PINGS).then(|| format!("bench -n {pings} {}", names.join(" and ")))
}

/// Why there can be no pass, whatever the figures are.
pub(super) fn shortage(sides: [Side; 2]) -> Option<String> {
    let ([burst, ping, _], is_loop) = (sides[1].words(), sides[1].series.id.is_loop());
    let timed = |side: Side| side.blocks.iter().map(|block| block.later.count()).sum::<f64>();
    let wanted = |side: Side| {
        let for_p99 = if timed(side) > 0.0 { bursts(side.blocks) as f64 * MIN_P99_SAMPLES / timed(side) } else { 0.0 };
        for_p99.ceil().max(MIN_BURSTS as f64)
    };
    let advice = match advice(sides, sides.map(wanted)) {
        Some(advice) => format!("; it takes {advice}"),
        None if is_loop => String::new(),
        None => "; raise its burst".into(),
    };
    for side in sides {
        let present = bursts(side.blocks);
        if present < MIN_BURSTS {
            return Some(format!("{} {}, and {MIN_BURSTS} are needed{advice}", plural(present, burst), side.name));
        }
        if timed(side) < MIN_P99_SAMPLES {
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

/// Why the times of two samples say nothing of each other.
pub(super) fn unlike(conditions: [Conditions; 2]) -> String {
    let [before, after] = conditions.map(|it| if it.is_unrecorded() { "not recorded".into() } else { it.to_string() });
    format!("the conditions differ: {before} before, and {after} after; compare again under those of before")
}

/// Says so if the load of a test carried under half as much on the side `name` as on the other. A lighter load before
/// could feign a regression, and a lighter one after could hide it.
pub(super) fn lighter_load(name: &str, side: &Series, other: &Series) -> Option<String> {
    let (gbps, other_gbps) = side.carried_gbps.zip(other.carried_gbps)?;
    (gbps < other_gbps / 2.0).then(|| {
        format!("its load carried only {gbps:.3} Gb/s {name}, against {other_gbps:.3}; find what held it back, or ask for less")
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
    let wanted = [0, 1].map(|side| factors[side] * bursts(sides[side].blocks) as f64);
    // So few samples are a poor guide to how many it takes.
    let advice = advice(sides, wanted).or_else(|| advice(sides, [USUAL_BURSTS as f64; 2]));
    Some(match advice {
        Some(advice) => format!("{doubt}; it takes about {advice}"),
        None => {
            format!("{doubt}; more samples are unlikely to settle that, so find what varies or raise the threshold")
        }
    })
}
