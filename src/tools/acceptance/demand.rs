//! What a run is held to, and the words for whether it has met that.

use std::time::Duration;

use serde::Serialize;

use super::measured::Measured;
use super::tables::percent;
use crate::base::text::{grouped, plural};
use crate::base::units::Seconds;
use crate::measure::verdict::{Objective, Reason};

/// The share of a run's slots that must have been judged for a pass.
pub const LEAST_COVERAGE: f64 = 0.8;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Demand {
    pub deadline_seconds: Option<f64>,
    pub objective: Option<f64>,
    pub max_miss_run: Option<u64>,
    pub pace_seconds: Option<f64>,
}

/// With no deadline, nothing is asked for.
pub fn objective(deadline: Option<Duration>, share: f64, max_miss_run: Option<u64>) -> Objective {
    match deadline {
        Some(_) => Objective { share: Some(share), max_miss_run, least_coverage: LEAST_COVERAGE },
        None => Objective::default(),
    }
}

impl Demand {
    pub fn new(deadline: Option<Duration>, objective: Objective, pace: Option<Duration>) -> Self {
        Self {
            deadline_seconds: deadline.map(|deadline| deadline.as_secs_f64()),
            objective: objective.share,
            max_miss_run: objective.max_miss_run,
            pace_seconds: pace.map(|pace| pace.as_secs_f64()),
        }
    }

    /// The reason for a pass, if anything was asked for.
    pub fn as_met(&self) -> Option<String> {
        let (share, deadline) = (self.objective?, Seconds(self.deadline_seconds?));
        let part = if share == 1.0 { "all".into() } else { format!("at least {} of", percent(share)) };
        let runs =
            self.max_miss_run.map_or(String::new(), |limit| format!(", with no more than {limit} missed in a row"));
        Some(format!("{part} round trips met the deadline of {deadline}{runs}"))
    }

    /// Why `run` has not passed. `run_of` says how to get a run with so many round trips.
    pub fn shortfall(&self, run: &Measured, run_of: fn(u64) -> String) -> Option<String> {
        let missed = || {
            let deadline = Seconds(self.deadline_seconds?);
            let (missed, judged) = (grouped(run.missed), plural(run.tally.judged(), "cycle"));
            Some(format!("{missed} of {judged} missed the deadline of {deadline}"))
        };
        let longer = |more: u64| run_of(run.tally.judged().saturating_add(more));
        Some(match run.reason {
            Reason::Met | Reason::Corrupt { .. } => return None,
            Reason::TooManyMisses => {
                format!("{}, so {} met it and {} must", missed()?, percent(run.attainment?), percent(self.objective?))
            }
            Reason::RunTooLong { longest, limit } => {
                format!("up to {} in a row missed, and the limit is {limit}", plural(longest, "cycle"))
            }
            Reason::TooFew { more } => format!("too few round trips were judged, and a pass takes {}", longer(more)),
            Reason::MaybeChance { more } => {
                format!(
                    "{}, which is too many but could be chance, and a pass takes at least {}",
                    missed()?,
                    longer(more)
                )
            }
            Reason::Unseen { unseen } => {
                format!(
                    "{} could not be judged, and a pass must hold even if every such cycle missed",
                    plural(unseen, "cycle")
                )
            }
            Reason::LowCoverage => format!(
                "only {} of the cycles were judged, which is too small a share for a pass",
                percent(run.coverage)
            ),
        })
    }
}
