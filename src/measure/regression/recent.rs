//! The recent samples of a pair, kept apart by their conditions.

use super::block::{Block, in_order};
use super::history::History;
use crate::measure::conditions::Conditions;

const MAX_CONDITIONS: usize = 12;
/// Conditions that have not been seen for this long are the first to make room for new ones.
const FORGOTTEN_AFTER_MS: u64 = 3_600_000;

/// The recent samples under one set of conditions.
#[derive(Default)]
pub struct Samples {
    pub conditions: Conditions,
    pub history: History,
    /// Bursts since the method or the environment changed, or since `accept`. They count towards a baseline.
    pub fresh: u64,
    /// Those of them that came after the last long spell under other conditions. Only they describe the present.
    pub current: u64,
    last_ms: u64,
}

/// The conditions in force come last.
#[derive(Default)]
pub struct Recent(Vec<Samples>);

impl Recent {
    pub fn latest(&self) -> Option<&Samples> {
        self.0.last()
    }

    /// Adds a block to the samples of its conditions, and returns those. They keep about `keep` pings. A spell under
    /// other conditions is long from `long_ms` on.
    pub fn add(&mut self, block: Block, keep: f64, long_ms: u64) -> &Samples {
        if self.latest().is_none_or(|latest| latest.conditions != block.conditions) {
            let known = self.0.iter().position(|samples| samples.conditions == block.conditions);
            let mut samples = known.map(|index| self.0.remove(index)).unwrap_or_default();
            samples.conditions = block.conditions;
            if block.start_ms.saturating_sub(samples.last_ms) >= long_ms {
                samples.current = 0;
            }
            self.make_room(block.start_ms);
            self.0.push(samples);
        }
        let last = self.0.len() - 1;
        let samples = &mut self.0[last];
        samples.fresh += u64::from(block.bursts);
        samples.current += u64::from(block.bursts);
        samples.last_ms = block.end_ms;
        samples.history.push(block, keep);
        samples
    }

    /// Of the conditions that still recur, those with the fewest bursts go, so that the others can reach a baseline.
    fn make_room(&mut self, now_ms: u64) {
        let worth = |samples: &Samples| (now_ms.saturating_sub(samples.last_ms) < FORGOTTEN_AFTER_MS, samples.fresh);
        let least = (0..self.0.len()).min_by_key(|&index| worth(&self.0[index]));
        if let Some(index) = least.filter(|_| self.0.len() >= MAX_CONDITIONS) {
            self.0.remove(index);
        }
    }

    /// Keeps the samples, and lets none of them count towards a baseline or a verdict.
    pub fn outdate(&mut self) {
        for samples in &mut self.0 {
            samples.fresh = 0;
            samples.current = 0;
        }
    }

    pub fn blocks(&self) -> Vec<Block> {
        in_order(self.0.iter().map(|samples| samples.history.blocks()))
    }
}
