//! Gives every scheduled ping of a burst exactly one outcome, or one reason for not being sent.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, IntoStaticStr};

use super::plan::Plan;
use super::trace::{End, Findings, Record, Report, Trace};

/// What became of a ping that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Answered within the deadline.
    Ok,
    /// Answered after it.
    Late,
    /// Not answered within the timeout.
    Timeout,
    /// A NIC reported a failure, or a payload was corrupt.
    Error,
    /// The probe itself was not running, so the time says nothing of the fabric.
    Preempted,
}

/// Why a scheduled ping was not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumCount, EnumIter, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Unsent {
    /// An earlier request was not delivered in time.
    Timeout,
    /// An earlier request failed.
    Error,
    /// The pair was not connected.
    Down,
    /// A slow ping before it took its slot.
    Overrun,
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

/// A ping that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ping {
    /// What became of it.
    pub outcome: Outcome,
    /// Its round trip, or a lower bound if no reply was seen.
    pub rtt_ns: u64,
    /// The slots right after it that it overran.
    pub overrun: u32,
}

/// A judged burst. Its pings, their overruns, `overslept` and `rest` add up to the plan's count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Burst {
    /// In the order sent.
    pub pings: Vec<Ping>,
    /// Slots that passed while the initiator was not running.
    pub overslept: u32,
    /// The slots left when the burst stopped, and why it did.
    pub rest: (Unsent, u32),
    /// What both ends saw of arrivals.
    pub findings: Findings,
}

impl Ping {
    /// How the slots that it overran are counted.
    pub fn overrun_reason(&self) -> Unsent {
        if self.outcome == Outcome::Preempted { Unsent::Preempted } else { Unsent::Overrun }
    }
}

impl Burst {
    /// One in which nothing was sent.
    pub fn unsent(reason: Unsent, count: u32) -> Self {
        Self { pings: Vec::new(), overslept: 0, rest: (reason, count), findings: Findings::default() }
    }

    /// Why the ticks were lost that came before this burst was over.
    pub fn reason_for_overrunning(&self, interval: Duration) -> Unsent {
        let late = self.pings.iter().filter(|ping| ping.outcome == Outcome::Late);
        match self.rest.0 {
            reason if reason.is_miss() => reason,
            _ if Duration::from_nanos(late.map(|ping| ping.rtt_ns).sum()) >= interval / 2 => Unsent::Overrun,
            _ => Unsent::Preempted,
        }
    }
}

/// Judges a burst from the initiator's trace and the responder's report, if one came.
pub fn judge(plan: &Plan, own: &Trace, peer: Option<&Report>) -> Burst {
    // The peer's NIC answers these alone, so whatever was delivered was answered.
    let passive = Report { end: End::Done, answered: plan.count, ..Report::default() };
    let peer = if plan.op().is_ping_pong() { peer } else { Some(&passive) };
    let mut held = vec![0_u64; own.records.len()];
    let stalls = own.stalls.iter().map(|stall| (stall.request, stall.ns));
    for (ping, ns) in stalls.chain(peer.iter().flat_map(|peer| peer.jumps.iter().copied())) {
        if let Some(total) = held.get_mut(ping as usize) {
            *total = total.saturating_add(ns);
        }
    }

    let evidence = Evidence { plan, own, peer };
    let pings: Vec<Ping> = (0..)
        .zip(own.records.iter().zip(held))
        .map(|(index, (record, held_ns))| evidence.ping(index, record, held_ns))
        .collect();
    let used: u32 = pings.iter().map(|ping| 1 + ping.overrun).sum::<u32>() + own.summary.overslept;
    let rest = (evidence.reason_for_stopping(&pings), plan.count.saturating_sub(used));
    let mut findings = own.summary.findings;
    findings += peer.map(|peer| peer.findings).unwrap_or_default();
    Burst { pings, overslept: own.summary.overslept, rest, findings }
}

struct Evidence<'a> {
    plan: &'a Plan,
    own: &'a Trace,
    peer: Option<&'a Report>,
}

impl Evidence<'_> {
    /// A NIC reported a failure before the timeout had passed.
    fn failed_promptly(&self) -> bool {
        let deliveries = [Some(&self.own.delivery), self.peer.map(|peer| &peer.delivery)];
        deliveries.into_iter().flatten().any(|delivery| delivery.fault.is_some() && !delivery.slow)
    }

    fn ping(&self, index: u32, record: &Record, held_ns: u64) -> Ping {
        let (deadline, timeout) = (self.plan.deadline_ns, self.plan.timeout_ns);
        let time = self.own.summary.time_of(record);
        // Others cannot say when they stopped, only for how long. It was before the
        // deadline if the ping would have met it otherwise, or would still have been open
        // within it when this end stopped too.
        let interrupted = (record.jump_ns > 0 && record.jump_at_ns.saturating_sub(held_ns) <= deadline)
            || (held_ns > 0 && time.saturating_sub(held_ns) <= deadline);
        let by_time = match time {
            _ if interrupted => Outcome::Preempted,
            time if time <= deadline => Outcome::Ok,
            time if time < timeout => Outcome::Late,
            _ => Outcome::Timeout,
        };
        let open = self.own.summary.open != 0 && index + 1 == self.own.summary.pings;
        let corrupt = record.corrupt != 0 || self.peer.is_some_and(|peer| peer.corrupt.binary_search(&index).is_ok());
        let outcome = match () {
            () if corrupt => Outcome::Error,
            () if open => self.settle(index, by_time),
            () => by_time,
        };
        let rtt_ns = if matches!(outcome, Outcome::Timeout | Outcome::Error) { timeout } else { time };
        Ping { outcome, rtt_ns, overrun: record.overrun }
    }

    /// The outcome of a ping whose reply the loop did not stay to see.
    /// `so_far` is what it would be had the reply come just as the loop left.
    fn settle(&self, index: u32, so_far: Outcome) -> Outcome {
        if self.failed_promptly() {
            return Outcome::Error;
        }
        let Some(peer) = self.peer.filter(|_| !self.own.delivery.slow) else {
            return Outcome::Timeout;
        };
        let answered = peer.answered > index;
        match so_far {
            _ if answered && peer.delivery.slow => Outcome::Timeout,
            // It was delivered, and only one end's leaving kept it from being timed. A responder
            // that has left says so, which ends the wait within a round trip.
            Outcome::Ok => Outcome::Preempted,
            so_far => so_far,
        }
    }

    fn reason_for_stopping(&self, pings: &[Ping]) -> Unsent {
        let last = pings.last().map(|ping| ping.outcome);
        if self.failed_promptly() {
            return Unsent::Error;
        }
        let Some(peer) = self.peer else { return Unsent::Down };
        let signal_was_slow = pings.is_empty() && peer.unacknowledged_ns > self.plan.deadline_ns;
        if last == Some(Outcome::Timeout) || self.own.delivery.slow || peer.delivery.slow || signal_was_slow {
            return Unsent::Timeout;
        }
        match (self.own.summary.end(), peer.end) {
            _ if self.own.summary.open != 0 && last == Some(Outcome::Late) => Unsent::Overrun,
            (End::NoMeeting, _) | (_, End::NoMeeting) => Unsent::Meeting,
            (End::Limit, _) | (_, End::Limit) => Unsent::LaunchLimit,
            _ => Unsent::Preempted,
        }
    }
}

#[cfg(test)]
mod tests;
