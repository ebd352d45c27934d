//! A pair or a loop, as the verdict on a node sees either.

use super::snapshot::Snapshot;
use crate::daemon::health::status::Status;
use crate::daemon::loops::snapshot::LoopSnapshot;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::measure::about::About;
use crate::measure::regression::status::BaselineStatus;
use crate::measure::stats::figures::Figures;

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) id: &'a str,
    /// The name of the peer, or of the loop.
    pub(super) name: &'a str,
    pub(super) pair: Option<&'a PairSnapshot>,
    pub(super) status: &'a Status,
    pub(super) figures: &'a Figures,
    pub(super) deadline_seconds: f64,
    pub(super) baseline: Option<&'a BaselineStatus>,
}

impl<'a> Subject<'a> {
    fn of_pair(pair: &'a PairSnapshot) -> Self {
        let PairSnapshot { id, labels, status, figures, .. } = pair;
        Self {
            id,
            name: &labels.peer,
            pair: Some(pair),
            status,
            figures,
            deadline_seconds: pair.deadline_seconds,
            baseline: pair.baseline.as_ref(),
        }
    }

    fn of_loop(control_loop: &'a LoopSnapshot) -> Self {
        let LoopSnapshot { id, name, status, figures, deadline_seconds, baseline, .. } = control_loop;
        Self { id, name, pair: None, status, figures, deadline_seconds: *deadline_seconds, baseline: baseline.as_ref() }
    }

    /// The pairs and the listed loops of a node, worst first. A node that has none of those speaks of its other loops.
    pub(super) fn all_of(node: &'a Snapshot) -> Vec<Self> {
        let mut all =
            Vec::from_iter(node.listed_loops().map(Self::of_loop).chain(node.pairs.iter().map(Self::of_pair)));
        if all.is_empty() {
            all.extend(node.loops.iter().map(Self::of_loop));
        }
        // A NaN becomes 0.
        let missed = |subject: &Self| subject.figures.window.miss_ratio().max(0.0);
        all.sort_by(|a, b| a.status.health.cmp(&b.status.health).then(missed(b).total_cmp(&missed(a))));
        all
    }

    pub(super) fn about(&self) -> About {
        self.pair.map_or_else(|| About::Loop(self.name.into()), PairSnapshot::about)
    }

    /// Its worst concern as a sentence.
    pub(super) fn sentence(&self) -> Option<String> {
        let kind = if self.pair.is_some() { "The pair to" } else { "Loop" };
        Some(format!("{kind} {} {}.", self.name, self.status.concerns.first()?.what))
    }
}
