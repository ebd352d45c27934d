//! Consecutive bursts, summed up. A burst is never split, so blocks can stand in for independent samples.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::measure::conditions::Conditions;
use crate::measure::ping::outcome::differences;
use crate::measure::ping::outcome::{Burst, Ping, Unsent};
use crate::measure::stats::histogram::Histogram;

/// The most blocks that a baseline keeps for a pair.
pub const SAVED_BLOCKS: usize = 32;

/// Milliseconds since the Unix epoch.
pub fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// One or more bursts. `docs/reference/files.md` describes each field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub start_ms: u64,
    pub end_ms: u64,
    pub bursts: u32,
    pub first: Histogram,
    pub later: Histogram,
    pub steps: u64,
    pub steps_ns: u64,
    pub judged: u64,
    pub missed: u64,
    pub down: u64,
    /// Only pings that were sent count, since a ping that never left cannot have been lost to its own slowness.
    /// Files of release 0.1.0 lack this.
    #[serde(default)]
    pub unjudged: Option<u64>,
    /// The runs of misses that were longer than `max_miss_run`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub long_runs: u64,
    /// Blocks that differ in this are never joined.
    #[serde(default, skip_serializing_if = "Conditions::is_unrecorded")]
    pub conditions: Conditions,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn timed(pings: &[Ping]) -> impl Iterator<Item = u64> {
    pings.iter().filter_map(Ping::sample_ns)
}

impl Block {
    /// A block of pings that were not sent because the pair was down.
    pub fn of_outage(pings: u64, time: SystemTime) -> Self {
        Self { start_ms: unix_ms(time), end_ms: unix_ms(time), down: pings, ..Self::default() }
    }

    /// A block of consecutive pings. The first is kept apart if it `was_cold`.
    pub fn of_pings(pings: &[Ping], was_cold: bool, time: SystemTime) -> Self {
        let (first, later) = pings.split_at(usize::from(was_cold).min(pings.len()));
        let mut block = Self::of_outage(0, time);
        (block.first, block.later) = (Histogram::of(timed(first)), Histogram::of(timed(later)));
        for ns in differences(later) {
            (block.steps, block.steps_ns) = (block.steps + 1, block.steps_ns.saturating_add(ns));
        }
        for ping in pings.iter().filter(|ping| ping.is_judged()) {
            block.judged += 1 + u64::from(ping.overrun);
            block.missed += ping.misses();
        }
        let unjudged = Some(pings.iter().filter(|ping| !ping.is_judged()).count() as u64);
        Self { bursts: (block.judged > 0).into(), unjudged, ..block }
    }

    pub(super) fn add_unjudged(&mut self, other: &Self) {
        self.unjudged = self.unjudged.into_iter().chain(other.unjudged).reduce(u64::saturating_add);
    }

    /// A block of a whole burst, with the pings that it left unsent.
    pub fn of_burst(burst: &Burst, was_cold: bool, time: SystemTime) -> Self {
        let block = Self::of_pings(&burst.pings, was_cold, time);
        match (burst.rest.0, u64::from(burst.rest.1)) {
            (Unsent::Down, down) => Self { down, ..block },
            (reason, lost @ 1..) if reason.is_miss() => {
                // A tick that a slow burst overran is a part of that burst.
                let bursts = block.bursts.max((reason != Unsent::Overrun).into());
                Self { bursts, judged: block.judged + lost, missed: block.missed + lost, ..block }
            }
            _ => block,
        }
    }

    /// The pings that it stands for.
    pub fn weight(&self) -> f64 {
        self.judged as f64 + self.down as f64
    }

    /// Joins the block that follows it.
    pub fn absorb(&mut self, next: &Self) {
        (self.start_ms, self.end_ms) = (self.start_ms.min(next.start_ms), self.end_ms.max(next.end_ms));
        self.bursts = self.bursts.saturating_add(next.bursts);
        self.long_runs = self.long_runs.saturating_add(next.long_runs);
        self.add_unjudged(next);
        self.first.merge(&next.first);
        self.later.merge(&next.later);
        let sums = [&mut self.steps, &mut self.steps_ns, &mut self.judged, &mut self.missed, &mut self.down];
        for (sum, more) in sums.into_iter().zip([next.steps, next.steps_ns, next.judged, next.missed, next.down]) {
            *sum = sum.saturating_add(more);
        }
    }
}

/// The bursts in all of `blocks`.
pub fn bursts(blocks: &[Block]) -> u64 {
    blocks.iter().map(|block| u64::from(block.bursts)).sum()
}

/// The blocks of each of the conditions, in the order that they had.
pub fn by_conditions(blocks: &[Block]) -> BTreeMap<Conditions, Vec<Block>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for block in blocks {
        groups.entry(block.conditions).or_default().push(block.clone());
    }
    groups
}

/// The blocks of several conditions in one list, in the order in which they began.
pub fn in_order<'a>(groups: impl IntoIterator<Item = &'a [Block]>) -> Vec<Block> {
    let mut blocks = Vec::from_iter(groups.into_iter().flatten().cloned());
    blocks.sort_by_key(|block| block.start_ms);
    blocks
}

/// Joins the neighbours of least `cost` until `max_blocks` are left. `cost` is given the weight of two neighbours, and
/// that of all newer blocks.
pub(super) fn thin(blocks: &mut Vec<Block>, max_blocks: usize, cost: impl Fn(f64, f64) -> f64) {
    while blocks.len() > max_blocks {
        let (mut cheapest, mut newer) = ((f64::INFINITY, 0), 0.0);
        for (index, two) in blocks.windows(2).enumerate().rev() {
            let cost = cost(two[0].weight() + two[1].weight(), newer);
            if cost <= cheapest.0 {
                cheapest = (cost, index);
            }
            newer += two[1].weight();
        }
        let next = blocks.remove(cheapest.1 + 1);
        blocks[cheapest.1].absorb(&next);
    }
}

/// Joins neighbours until there are `max_blocks` at most, of about equal weight.
pub fn even_out(blocks: &mut Vec<Block>, max_blocks: usize) {
    // One coarse pass comes first, since a file from elsewhere may hold any number of blocks.
    let run = blocks.len() / (4 * max_blocks);
    if run > 1 {
        let joined = |run: &[Block]| {
            let mut block = run[0].clone();
            run[1..].iter().for_each(|next| block.absorb(next));
            block
        };
        *blocks = blocks.chunks(run).map(joined).collect();
    }
    thin(blocks, max_blocks, |weight, _| weight);
    blocks.shrink_to_fit();
}
