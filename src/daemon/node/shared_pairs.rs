//! Lets requests for a probe on demand share the pairs that one of them has just started. The checks of a whole fleet at once then cost a daemon
//! one pair for each peer, and not one for each request.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crate::base::sync::lock;
use crate::config::probe::Probe;
use crate::daemon::members::member::Member;
use crate::daemon::node::running_probes::RunningPair;
use crate::daemon::state::store::NodeRecords;

/// How long after their start pairs may be joined.
const SHARED_FOR: Duration = Duration::from_secs(4);

/// The pairs of one probe from every port to one member.
pub(super) struct ToMember {
    pub(super) pairs: Vec<RunningPair>,
    pub(super) records: NodeRecords,
}

struct Started {
    member: Member,
    probe: Probe,
    at: Instant,
    pairs: Weak<ToMember>,
}

#[derive(Default)]
pub(super) struct SharedPairs(Mutex<Vec<Started>>);

impl SharedPairs {
    /// The pairs of `probe` to `member` that have just started, or else those that `start` gives.
    pub(super) fn join_or(
        &self,
        member: &Member,
        probe: &Probe,
        start: impl FnOnce() -> anyhow::Result<Arc<ToMember>>,
    ) -> anyhow::Result<Arc<ToMember>> {
        let mut recent = lock(&self.0);
        recent.retain(|started| started.at.elapsed() < SHARED_FOR);
        let mut same = recent.iter().filter(|started| started.member == *member && started.probe == *probe);
        if let Some(running) = same.find_map(|started| started.pairs.upgrade()) {
            return Ok(running);
        }
        let new = start()?;
        let (member, probe) = (member.clone(), probe.clone());
        recent.push(Started { member, probe, at: Instant::now(), pairs: Arc::downgrade(&new) });
        Ok(new)
    }
}
