//! What is wrong with one pair, in words, and what to do next.

use strum::IntoEnumIterator;

use super::labels::{Absence, PairState};
use super::snapshot::PairSnapshot;
use super::unjoined::is_sign_of_no_link;
use crate::base::error::{ErrorKind, Fault, Refusal};
use crate::daemon::health::state::Health;
use crate::daemon::health::status::{Advice, Concern, Judgement, Status, of_baseline};
use crate::measure::ping::outcome::{Outcome, Unsent};
use crate::measure::verdict::Reason;

/// Whether an error is one of the TCP channel to the peer's daemon, and so says nothing of the fabric.
pub fn is_of_control_channel(fault: &Fault) -> bool {
    matches!(fault.kind, ErrorKind::Connect | ErrorKind::Control | ErrorKind::Handshake)
}

/// What to do about pairs to `peers` that are down with errors like `fault`.
pub fn advice_when_down(fault: &Fault, peers: &str) -> String {
    match fault.kind {
        _ if fault.refusal == Some(Refusal::MissingPort) => format!(
            "Look for the NIC with lspci and dmesg on {peers}. If it was taken out on purpose, run `rdmapulse baseline accept` \
             there and on its peers."
        ),
        _ if fault.refusal == Some(Refusal::NoSuchPort) => {
            format!(
                "Compare rdma.rails here and on {peers}. If the port is meant to have no peer, leave it out of rdma.devices."
            )
        }
        ErrorKind::Handshake => {
            format!("Compare the config, the key and the release of this node with those of {peers}.")
        }
        _ if is_of_control_channel(fault) => {
            format!("Check that rdmapulse runs on {peers}, and that its control port can be reached from here.")
        }
        _ => format!("Run `rdmapulse doctor` here and on {peers}, and check the links between them."),
    }
}

impl Advice for PairSnapshot {
    const ROUND_TRIP: &str = "ping";

    fn about_misses(&self) -> String {
        let (counts, rtt) = (&self.figures.counts, &self.figures.rtt_seconds);
        let lost = counts.sent(Outcome::Timeout)
            + counts.sent(Outcome::Error)
            + counts.unsent(Unsent::Timeout)
            + counts.unsent(Unsent::Error);
        if self.peer_was_away {
            format!("Most misses are from when rdmapulse on {} was away. Read its log for the cause.", self.labels.peer)
        } else if self.was_mostly_down() {
            "Most misses are from when the pair was down. Read its errors for the cause.".into()
        } else if 2 * lost > counts.misses() {
            format!(
                "Pings are being lost. Check the NIC counters here and on {}, and the links between them.",
                self.labels.peer
            )
        } else if self.is_background() {
            "Its READs stall or queue. The slowest pings say when, so look at what ran on the path then.".into()
        } else if rtt.median > self.deadline_seconds {
            format!(
                "Even the median, {}, is over the deadline. Run `rdmapulse doctor` at both ends, or give the probe a \
                 `deadline` that this path can meet.",
                rtt.show(rtt.median)
            )
        } else {
            "The tail is slow. The stages of the slowest pings say where: transit is congestion or retransmission in \
             the fabric, and post or turnaround is a busy CPU or GPU at that end."
                .into()
        }
    }

    fn about_unjudged(&self) -> (&'static str, &'static str) {
        let counts = &self.figures.counts;
        let count = |reason| match reason {
            Unsent::Preempted => counts.unsent(reason) + counts.sent(Outcome::Preempted),
            _ => counts.unsent(reason),
        };
        let causes = Unsent::iter().filter(|&reason| !reason.is_miss() && reason != Unsent::Paused);
        let commonest = causes.max_by_key(|&reason| count(reason)).unwrap_or(Unsent::Preempted);
        // With enough coverage, only interrupted pings can stand in the way of a pass.
        let is_mostly_unsent = self.figures.tally.unwatched > self.figures.tally.judged();
        let cause = if is_mostly_unsent { commonest } else { Unsent::Preempted };
        let is_on_cpus = self.method.as_ref().is_some_and(|it| it.engine == "cpu" && it.peer_engine == "cpu");
        match cause {
            Unsent::Budget if is_on_cpus => {
                ("the peer declined bursts", "The peer takes no more bursts than were agreed, so check its clock.")
            }
            Unsent::Budget => ("a GPU had used up its budget", "Lengthen the interval, or raise gpu.budget."),
            Unsent::LaunchLimit => ("a kernel reached its time limit", "Lower the burst, or raise gpu.launch_limit."),
            Unsent::Blocked => {
                ("slow or lost pings ended bursts early", "Look at its slowest pings and at its timeouts.")
            }
            Unsent::Rearm => (
                "time passed between two launches",
                "Lengthen the interval, so that less of it passes between two launches.",
            ),
            Unsent::Meeting => (
                "the two ends were not running at the same time",
                "Give each end an idle core, and keep the clocks of the two hosts within 0.5 ms of each other.",
            ),
            _ => ("an end was interrupted", "Give each end an idle core."),
        }
    }
}

fn of_pair_that_is_not_up(pair: &PairSnapshot, absence: Option<Absence>) -> Status {
    let (peer, fault) = (&pair.labels.peer, pair.last_error.as_ref());
    match (pair.state, absence) {
        (PairState::Down, _) => {
            let concern = fault.map(|fault| Concern::new(format!("is down: {fault}"), advice_when_down(fault, peer)));
            Status::new(Health::Down, concern)
        }
        (PairState::Unsupported, _) if fault.is_some_and(is_sign_of_no_link) => {
            let advice = "That is no fault, unless a cable or a switch is meant to join them.";
            Status::new(Health::Unsupported, fault.map(|fault| Concern::new(format!("is no pair: {fault}"), advice)))
        }
        (PairState::Unsupported, _) => {
            let advice = if pair.is_background() {
                "It starts by itself once the peer is upgraded."
            } else {
                "Remove the probe, or give it an operation that both NICs have."
            };
            Status::new(
                Health::Unsupported,
                fault.map(|fault| Concern::new(format!("is unsupported: {fault}"), advice)),
            )
        }
        (PairState::Paused, Some(absence @ Absence::Stopped)) => {
            let advice = format!("Start rdmapulse on {peer} again, or take it out of the peers.");
            let what = format!("is not probed: {absence}, and counts as down unless it is back within 30 s");
            Status::new(Health::Away, Some(Concern::new(what, advice)))
        }
        (PairState::Paused, Some(absence @ Absence::Paused)) => {
            let advice = format!("`rdmapulse resume` on {peer} ends the pause.");
            Status::new(Health::Paused, Some(Concern::new(format!("is not probed: {absence}"), advice)))
        }
        (PairState::Paused, None) => Status::new(Health::Paused, None),
        _ => Status::new(Health::Starting, Some(Concern::new("has not connected yet", "Wait a few seconds."))),
    }
}

/// The status of a pair of `node`. `absence` says why its peer is away, if it is.
pub(super) fn status_of(pair: &PairSnapshot, judgement: Judgement, absence: Option<Absence>, node: &str) -> Status {
    let mut status;
    if pair.state == PairState::Up {
        status = Status::of_measured(judgement, &pair.figures, pair.baseline.as_ref(), pair);
    } else {
        status = of_pair_that_is_not_up(pair, absence);
        // What is known against the baseline outlasts an outage.
        status.concerns.extend(of_baseline(pair.baseline.as_ref()).map(|(_, concern)| concern));
    }
    let is_told_already = pair.state == PairState::Up && matches!(judgement.reason, Reason::Corrupt { .. });
    if pair.findings.corrupt > 0 && !is_told_already {
        let what = "has seen corruption: a payload was not what had been sent";
        status.concerns.push(Concern::new(what, "Check PCIe and memory errors at both ends."));
    }
    if pair.labels.peer == node && pair.method.is_some() {
        let advice = "Give each node its own `node`, or their figures cannot be told apart.";
        status.concerns.push(Concern::new("has a peer with this node's own name", advice));
    }
    status
}
