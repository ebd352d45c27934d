//! An incident as the round trips alone show it.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::base::error::Fault;

/// From the mildest to the gravest. An incident that is of several kinds has the gravest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr, strum::Display, TS,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IncidentKind {
    Regression,
    /// Scattered misses, which together are more than the objective allows.
    UnderObjective,
    MissRun,
    /// A round trip was lost, or took many times its deadline.
    Stall,
    Outage,
}

/// Whether an incident is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Ended,
    /// It was still going on when the daemon stopped watching.
    Unseen,
    Ongoing,
}

/// The slowest round trip of an incident.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct WorstRoundTrip {
    pub seconds: f64,
    /// Whether that is only a lower bound, as when no reply came.
    pub at_least: bool,
}

impl WorstRoundTrip {
    pub fn of_both(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        first.into_iter().chain(second).max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }
}

/// Times are in seconds since the Unix epoch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Finding {
    pub kind: IncidentKind,
    pub start: f64,
    /// The last time at which it is known to have gone on.
    pub end: f64,
    pub ending: Ending,
    /// How many round trips missed.
    pub missed: u64,
    /// How many separate stalls, runs or outages it joins.
    pub occurrences: u64,
    pub worst: Option<WorstRoundTrip>,
    /// The first error that came with it.
    pub error: Option<Fault>,
}

impl Finding {
    /// One that has just begun.
    pub fn new(kind: IncidentKind, start: f64) -> Self {
        Self { kind, start, end: start, ending: Ending::Ongoing, missed: 0, occurrences: 1, worst: None, error: None }
    }

    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }

    /// Adds what came later in the same occurrence.
    pub(super) fn extend(&mut self, later: Self) {
        self.kind = self.kind.max(later.kind);
        self.end = self.end.max(later.end);
        self.missed += later.missed;
        self.worst = WorstRoundTrip::of_both(self.worst, later.worst);
        self.error = self.error.take().or(later.error);
    }

    /// Adds a later occurrence to what `earlier` holds, if it holds anything.
    pub(super) fn add_to(self, earlier: &mut Option<Self>) {
        match earlier {
            Some(earlier) => {
                earlier.occurrences += self.occurrences;
                earlier.ending = self.ending;
                earlier.extend(self);
            }
            None => *earlier = Some(self),
        }
    }

    /// The same, once nothing more will be seen of it.
    pub fn cut_short(self) -> Self {
        Self { ending: self.ending.min(Ending::Unseen), ..self }
    }
}
