//! An incident with its evidence and its cause. It is a stored format, so a field may only be added, with a default.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::cause::Cause;
use super::evidence::Evidence;
use super::finding::{Finding, IncidentKind};
use crate::measure::about::About;
use crate::measure::schedule::timetable::stable_hash;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Incident {
    /// It names the incident among those of its node.
    pub id: String,
    pub about: About,
    #[serde(flatten)]
    pub finding: Finding,
    pub cause: Cause,
    pub evidence: Evidence,
}

/// The id of an incident of the pair, port or loop whose own id is `series`. It stays the same while the incident goes on.
pub fn incident_id(series: &str, finding: &Finding) -> String {
    // A run may still turn into a stall or an outage.
    let kind = finding.kind.min(IncidentKind::MissRun);
    format!("{:016x}", stable_hash(&[series, kind.into(), &finding.start.to_string()]))
}

impl Incident {
    pub fn is_of_loop(&self) -> bool {
        matches!(self.about, About::Loop(_))
    }
}
