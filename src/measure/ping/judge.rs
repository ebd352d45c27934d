//! Gives every scheduled ping of a burst exactly one outcome, or one reason for not being sent.

use super::bounds::Bounds;
use super::outcome::{Burst, Outcome, Ping, Timing, Unsent};
use super::plan::Plan;
use super::round_trip;
use super::trace::{Delivery, End, Report, Trace};

/// Judges a burst from the initiator's trace and the responder's report, if one came.
pub fn judge(plan: &Plan, own: &Trace, peer: Option<&Report>) -> Burst {
    // The peer's NIC answers reads and atomics alone, so whatever was delivered was answered.
    let passive = Report { end: End::Done, answered: plan.count, ..Report::default() };
    let peer = if plan.op().is_ping_pong() { peer } else { Some(&passive) };
    let evidence = Evidence { plan, own, peer };

    let (mut pings, mut overslept) = (Vec::new(), own.summary.overslept);
    let mut slots_left = plan.count.saturating_sub(overslept);
    for (index, time) in round_trip::bounds(plan, own, peer).into_iter().enumerate() {
        let mut ping = evidence.ping(index, time);
        slots_left = slots_left.saturating_sub(1);
        let (skipped, overrun) = evidence.slots_taken(index, &ping, time, slots_left);
        (ping.overrun, overslept) = (overrun, overslept + (skipped - overrun));
        slots_left = slots_left.saturating_sub(skipped);
        pings.push(ping);
    }
    if let Some(ping) = evidence.slow_signal().filter(|_| pings.is_empty() && slots_left > 0) {
        slots_left -= 1;
        pings.push(ping);
    }

    let mut findings = own.summary.findings;
    findings += peer.map(|peer| peer.findings).unwrap_or_default();
    Burst { rest: (evidence.reason_for_stopping(&pings), slots_left), pings, overslept, findings }
}

struct Evidence<'a> {
    plan: &'a Plan,
    own: &'a Trace,
    peer: Option<&'a Report>,
}

impl Evidence<'_> {
    fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        [&self.own.delivery].into_iter().chain(self.peer.map(|peer| &peer.delivery))
    }

    /// Whether a NIC reported a failure before the timeout had passed.
    fn failed_before_timeout(&self) -> bool {
        self.deliveries().any(|delivery| delivery.fault.is_some() && !delivery.slow)
    }

    /// Whether the request or the reply of the open ping was still on its way at the timeout.
    fn was_lost(&self, index: usize) -> bool {
        // A responder's last request may be the signal that it has left, so the reply's own completion decides.
        let reply_was_lost = |peer: &Report| {
            peer.answered as usize > index && peer.delivery.slow && peer.completion.most_ns >= self.plan.timeout_ns
        };
        self.own.delivery.slow || self.peer.is_none_or(reply_was_lost)
    }

    fn ping(&self, index: usize, time: Bounds) -> Ping {
        let is_open = index >= self.own.answered();
        let is_corrupt = self.own.records[index].corrupt != 0
            || self.peer.is_some_and(|peer| peer.corrupt.binary_search(&(index as u32)).is_ok());
        match () {
            () if is_corrupt || is_open && self.failed_before_timeout() => {
                Ping::measured(Outcome::Error, self.plan.timeout_ns)
            }
            () if is_open && self.was_lost(index) => Ping::measured(Outcome::Timeout, self.plan.timeout_ns),
            () if is_open => self.by_time(time, time.estimate()),
            // Any time before the reply was seen could be shorter than the path allows.
            () => self.by_time(time, time.close_upper_bound()),
        }
    }

    fn by_time(&self, time: Bounds, rtt_ns: Option<u64>) -> Ping {
        let Plan { deadline_ns, timeout_ns, .. } = *self.plan;
        let outcome = match time {
            Bounds { most_ns, .. } if most_ns <= deadline_ns => Outcome::Ok,
            Bounds { least_ns, .. } if least_ns >= timeout_ns => return Ping::measured(Outcome::Timeout, timeout_ns),
            Bounds { least_ns, .. } if least_ns > deadline_ns => Outcome::Late,
            _ => Outcome::Preempted,
        };
        match rtt_ns {
            Some(rtt_ns) => Ping::measured(outcome, rtt_ns),
            None => Ping { outcome, rtt_ns: time.least_ns, timing: Timing::AtLeast(time), overrun: 0 },
        }
    }

    /// How many slots of the pace began before a ping was over, and how many of those count as its overruns.
    /// The others passed because an end was not running.
    fn slots_taken(&self, index: usize, ping: &Ping, time: Bounds, slots_left: u32) -> (u32, u32) {
        let slots_in = |ns: u64| ns.checked_div(self.plan.pace_ns).unwrap_or(0).min(slots_left.into()) as u32;
        if index < self.own.answered() {
            let skipped = self.own.records[index].overrun;
            // A ping that was posted late takes up more slots than its round trip does, through no fault of the path.
            let overrun = if ping.is_judged() { skipped.min(slots_in(time.least_ns)) } else { skipped };
            return (skipped, overrun);
        }
        // After a failure, all the rest is missed under that reason.
        let has_failed = self.peer.is_none() || self.deliveries().any(|delivery| delivery.fault.is_some());
        let overrun = if has_failed { 0 } else { slots_in(ping.rtt_ns.max(time.least_ns)) };
        (overrun, overrun)
    }

    /// The ping that stands for a path so slow that no kernel waits for the burst to begin. Only the responder has
    /// timed such a path, by its signal.
    fn slow_signal(&self) -> Option<Ping> {
        let ns = self.peer.filter(|peer| peer.delivery.fault.is_none())?.unacknowledged_ns;
        (ns > self.plan.deadline_ns).then(|| self.by_time(Bounds { least_ns: ns, most_ns: ns }, Some(ns)))
    }

    fn reason_for_stopping(&self, pings: &[Ping]) -> Unsent {
        if self.failed_before_timeout() {
            return Unsent::Error;
        }
        let Some(peer) = self.peer else { return Unsent::Down };
        if self.deliveries().any(|delivery| delivery.fault.is_some()) {
            return Unsent::Timeout;
        }
        let ended_it = |last: &Ping| {
            last.outcome == Outcome::Timeout || last.outcome == Outcome::Late && pings.len() > self.own.answered()
        };
        match (self.own.summary.end(), peer.end) {
            _ if pings.last().is_some_and(ended_it) || self.deliveries().any(|it| it.slow) => Unsent::Blocked,
            (End::NoMeeting, _) | (_, End::NoMeeting) if pings.is_empty() => Unsent::Meeting,
            (End::Limit, _) | (_, End::Limit) => Unsent::LaunchLimit,
            (_, End::NoMeeting) => Unsent::Meeting,
            _ => Unsent::Preempted,
        }
    }
}

#[cfg(test)]
mod tests;
