//! What a benchmark will run.

use std::time::Duration;

use super::schedule::{BRISK_PING, Quota};
use crate::measure::verdict::Objective;

use crate::base::error::Invalid;
use crate::config::choice::Choice;
use crate::engine::kinds::Engine;
use crate::measure::ping::spec::{MAX_BURST, MAX_RUN, Op, Posting, Spec};
use crate::rdma::route::Path;

/// The longest paced burst. A signal ends a run without the pings of the burst under way.
const PACED_BURST: Duration = Duration::from_secs(2);
/// The most pings of one case. The blocks that `compare` reads count in 32 bits, and each holds a 16th of them at most.
const MAX_PINGS: u64 = 16 * u32::MAX as u64;

/// Every size with every batch, on every engine.
#[derive(Clone, Debug)]
pub struct Plan {
    pub op: Op,
    /// Bytes in a message.
    pub sizes: Vec<u32>,
    /// Requests for one doorbell.
    pub batches: Vec<u32>,
    /// The client's engines. `None` is the best that works.
    pub engines: Vec<Option<Engine>>,
    /// The server's engine. With `None` it follows the client's.
    pub server_engine: Option<Choice<Engine>>,
    /// How long each case is.
    pub quota: Quota,
    /// The period of the timetable, or `None` for pings back to back.
    pub pace: Option<Duration>,
    pub posting: Posting,
    /// How long a reply is waited for.
    pub timeout: Duration,
    /// The deadline of a round trip, if a verdict on it is wanted.
    pub deadline: Option<Duration>,
    pub objective: Objective,
    /// The settings of each queue pair.
    pub path: Path,
    /// Gb/s of other traffic between the two ends.
    pub load_gbps: Option<f64>,
}

/// Pings back to back, in bursts of up to `pings`, with no deadline but the timeout.
pub fn back_to_back(op: Op, size: u32, batch: u32, pings: u64, timeout: Duration) -> Spec {
    let burst = pings.min(MAX_BURST.into()) as u32;
    Spec { op, size, batch, burst, deadline: timeout, timeout, ..Spec::default() }
}

impl Plan {
    /// The cases that each engine runs.
    pub fn specs(&self) -> impl Iterator<Item = Spec> {
        let deadline = self.deadline.unwrap_or(self.timeout);
        let longest_burst = self.pace.map_or(u64::MAX, |pace| Quota::Lasting(PACED_BURST).pings(Some(pace)));
        let spec = move |size, batch| Spec {
            deadline,
            posting: self.posting,
            pace: self.pace,
            // Half of the interval must hold a paced burst. It has no other meaning here.
            interval: self.pace.map_or(Spec::default().interval, |_| MAX_RUN),
            ..back_to_back(self.op, size, batch, self.pings_per_case().min(longest_burst), self.timeout)
        };
        self.sizes.iter().flat_map(move |&size| self.batches.iter().map(move |&batch| spec(size, batch)))
    }

    pub fn pings_per_case(&self) -> u64 {
        self.quota.pings(self.pace)
    }

    /// Pings in the whole run.
    pub fn pings(&self) -> u64 {
        self.pings_per_case().saturating_mul((self.specs().count() * self.engines.len()) as u64)
    }

    /// Refuses what cannot work, before any device is touched.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.pace.is_some_and(|pace| pace > PACED_BURST) {
            return Err(Invalid(format!(
                "--pace may be {PACED_BURST:?} at most; a daemon's probe measures at any interval"
            )));
        }
        if !(1..=MAX_PINGS).contains(&self.pings_per_case()) {
            let longest = self.pace.unwrap_or(BRISK_PING).as_secs_f64() * MAX_PINGS as f64 / 3600.0;
            return Err(Invalid(format!(
                "--duration must be above zero, and at this pace {} hours at most",
                longest.floor()
            )));
        }
        self.path.check().and(self.specs().try_for_each(|spec| spec.check())).map_err(Invalid)
    }
}
