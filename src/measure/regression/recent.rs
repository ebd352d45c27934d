//! The recent samples of a pair, kept apart by their conditions.

use super::block::{Block, in_order};
use super::history::History;
use crate::measure::conditions::Conditions;

/// The samples of the conditions that were seen longest ago make room for those of new ones.
const MAX_CONDITIONS: usize = 8;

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
            self.0.drain(..(self.0.len() + 1).saturating_sub(MAX_CONDITIONS));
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
