//! What became of each scheduled ping of a burst.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, IntoStaticStr};
use ts_rs::TS;

use super::bounds::Bounds;
use super::trace::Findings;

/// What became of a ping that was sent.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumCount, EnumIter, IntoStaticStr, TS, PartialOrd, Ord,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Answered within the deadline.
    Ok,
    /// Answered after the deadline.
    Late,
    /// Not answered within the timeout.
    Timeout,
    /// A NIC reported a failure, or a payload was corrupt.
    Error,
    /// The probe stopped looking before the deadline and next looked after it, so it cannot tell.
    Preempted,
}

/// Why a scheduled ping was not sent.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumCount, EnumIter, IntoStaticStr, PartialOrd, Ord,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unsent {
    /// An earlier request was never delivered.
    Timeout,
    /// An earlier request failed.
    Error,
    /// The pair was not connected.
    Down,
    /// A slow ping before it took its slot of the pace.
    Overrun,
    /// A slow or lost ping ended the burst, and either was over before this one was due or this one had no set time.
    Blocked,
    /// A GPU at either end had used up its budget.
    Budget,
    /// The two ends were not running at the same time.
    Meeting,
    /// Either end reached its launch limit.
    LaunchLimit,
    /// Either end was paused or restarting.
    Paused,
    /// It fell between two launches of a continuous probe.
    Rearm,
    /// The probe itself was not running when its slot came.
    #[serde(other)]
    Preempted,
}

impl Unsent {
    /// Whether it misses the SLO. Otherwise it lowers coverage.
    pub fn is_miss(self) -> bool {
        matches!(self, Self::Timeout | Self::Error | Self::Down | Self::Overrun)
    }
}

/// How a ping's time is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Timing {
    /// It was timed, within 10% at worst. A timeout or an error counts as timed at the timeout.
    Measured,
    /// It was interrupted, and has the time of a recent ping that lies within its bounds.
    Estimated,
    /// It was interrupted and no recent ping lies within its bounds, so it has the lower one.
    AtLeast(Bounds),
    /// It was interrupted before any recent ping would have ended, so it says nothing of the path.
    Unknown,
}

/// A ping that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ping {
    pub outcome: Outcome,
    pub rtt_ns: u64,
    pub timing: Timing,
    /// How many of the following slots of the pace it overran.
    pub overrun: u32,
}

/// A judged burst. Its pings, their overruns, `overslept` and `rest` add up to the plan's count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Burst {
    /// In the order sent.
    pub pings: Vec<Ping>,
    /// Slots that passed while the initiator was not running.
    pub overslept: u32,
    /// Why the burst stopped, and how many slots were left then.
    pub rest: (Unsent, u32),
    /// What both ends saw of arrivals.
    pub findings: Findings,
}

impl Ping {
    /// A ping that was timed, and overran no slot.
    pub fn measured(outcome: Outcome, rtt_ns: u64) -> Self {
        Self { outcome, rtt_ns, timing: Timing::Measured, overrun: 0 }
    }

    /// A cycle of a loop whose reply had not come after `ns`.
    pub fn unanswered(ns: u64) -> Self {
        Self { timing: Timing::AtLeast(Bounds::at_least(ns)), ..Self::measured(Outcome::Timeout, ns) }
    }

    /// What it adds to a distribution of round trips, if anything.
    pub fn sample_ns(&self) -> Option<u64> {
        (self.timing != Timing::Unknown).then_some(self.rtt_ns)
    }

    /// Whether its round trip may have been much longer than `rtt_ns`.
    pub fn is_lower_bound(&self) -> bool {
        matches!(self.timing, Timing::AtLeast(_))
    }

    /// Whether its reply came, and was timed.
    pub fn has_timed_reply(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::Late) && self.timing == Timing::Measured
    }

    /// Whether it is known to have met the deadline or to have missed it.
    pub fn is_judged(&self) -> bool {
        self.outcome != Outcome::Preempted
    }

    /// The misses that are known of it: its own, and the slots that it overran.
    pub fn misses(&self) -> u64 {
        if self.is_judged() { u64::from(self.outcome != Outcome::Ok) + u64::from(self.overrun) } else { 0 }
    }

    /// Whether the wait for its reply was ended by a timeout or an error.
    pub fn was_given_up(&self) -> bool {
        matches!(self.outcome, Outcome::Timeout | Outcome::Error)
    }

    /// How the slots that it overran are counted.
    pub fn overrun_reason(&self) -> Unsent {
        if self.is_judged() { Unsent::Overrun } else { Unsent::Preempted }
    }
}

/// The differences between consecutive pings of a burst whose replies were both timed.
pub fn differences(pings: &[Ping]) -> impl Iterator<Item = u64> {
    let answered = pings.windows(2).filter(|two| two.iter().all(Ping::has_timed_reply));
    answered.map(|two| two[0].rtt_ns.abs_diff(two[1].rtt_ns))
}

impl Burst {
    /// A burst in which nothing was sent.
    pub fn unsent(reason: Unsent, count: u32) -> Self {
        Self { pings: Vec::new(), overslept: 0, rest: (reason, count), findings: Findings::default() }
    }

    /// The reason to give for ticks that came before this burst was over. Only paced pings had a time of their own to
    /// miss.
    pub fn reason_for_overrunning(&self, interval: Duration, is_paced: bool) -> Unsent {
        let slow = self.pings.iter().filter(|ping| ping.outcome == Outcome::Late);
        let timed_out = self.pings.last().is_some_and(|ping| ping.outcome == Outcome::Timeout);
        let was_slow = timed_out || Duration::from_nanos(slow.map(|ping| ping.rtt_ns).sum()) >= interval / 2;
        match self.rest.0 {
            reason if reason.is_miss() => reason,
            _ if was_slow && is_paced => Unsent::Overrun,
            reason if was_slow || reason == Unsent::Blocked => Unsent::Blocked,
            _ => Unsent::Preempted,
        }
    }
}
