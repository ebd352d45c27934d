//! What is wrong with one pair or loop, in words, and what to do next.

use strum::IntoEnumIterator;

use super::health::{Health, Standing, USUAL_OBJECTIVE};
use super::status::{Concern, Status};
use crate::base::error::{ErrorKind, Fault};
use crate::base::units::Seconds;
use crate::daemon::loops::snapshot::{LoopSnapshot, LoopState};
use crate::daemon::pair::labels::{Absence, PairState};
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::measure::ping::outcome::{Outcome, Unsent};
use crate::measure::regression::identity::listed;
use crate::measure::regression::status::BaselineState;

fn concern(what: impl Into<String>, advice: impl Into<String>) -> Concern {
    Concern { what: what.into(), advice: advice.into() }
}

/// Whether an error is one of the TCP channel to the peer's daemon, and so says nothing of the fabric.
pub(super) fn is_of_control_channel(fault: &Fault) -> bool {
    matches!(fault.kind, ErrorKind::Connect | ErrorKind::Control | ErrorKind::Handshake)
}

/// What to do about pairs to `peers` that are down with errors like `fault`.
pub(super) fn advice_when_down(fault: &Fault, peers: &str) -> String {
    match fault.kind {
        ErrorKind::Handshake => {
            format!("Compare the config, the key and the release of this node with those of {peers}.")
        }
        _ if is_of_control_channel(fault) => {
            format!("Check that rdmapulse runs on {peers}, and that its control port can be reached from here.")
        }
        _ => format!("Run `rdmapulse doctor` here and on {peers}, and check the links between them."),
    }
}

/// The concern for a state that pairs and loops share. `about_misses` and `about_coverage` give the advice that differs.
fn shared(
    health: Health,
    standing: &Standing,
    about_misses: impl Fn() -> String,
    about_coverage: impl Fn() -> Concern,
) -> Option<Concern> {
    let objective = (standing.objective.unwrap_or(USUAL_OBJECTIVE) * 1e9).round() / 1e7;
    let reason = || standing.baseline.and_then(|it| it.reason.as_deref()).unwrap_or("it is slower than its baseline");
    let suspects = standing.baseline.map_or(&[][..], |it| &it.suspects);
    Some(match health {
        Health::Missing => concern(format!("is under its objective of {objective}% in time"), about_misses()),
        Health::Misses => concern(format!("has no objective, and is under {objective}% in time"), about_misses()),
        Health::Runs => {
            let (longest, limit) = standing.miss_runs.and_then(|runs| Some((runs.longest_length(), runs.limit?)))?;
            concern(
                format!("missed {longest} in a row, and its limit is {limit}"),
                "Look at the times of its runs of misses, and at what else ran on the host or the fabric then.",
            )
        }
        Health::Regressed if suspects.is_empty() => concern(
            format!("has regressed: {}", reason()),
            "Nothing that this node can see has changed, so look at the load, the switches and the routes. \
             If this is the new normal, run `rdmapulse baseline accept`.",
        ),
        Health::Regressed => concern(
            format!("has regressed: {}; {}", reason(), listed(suspects)),
            "Undo what changed, or run `rdmapulse baseline accept` if this is the new normal.",
        ),
        Health::Unproven => concern(
            format!("may have regressed: {}", reason()),
            match standing.baseline.map(|it| it.state) {
                Some(BaselineState::Unknown) => "Once you trust its latency, run `rdmapulse baseline accept`.",
                _ => {
                    "Wait for the next window. If it stays undecided, look for what varies, or lengthen `baseline.window`."
                }
            },
        ),
        Health::Recovering => concern(
            format!("is on time again, and still under {objective}% over the window"),
            "This clears by itself as the misses leave the window. To keep them from coming back, see what changed then.",
        ),
        Health::Uncovered => about_coverage(),
        _ => return None,
    })
}

fn about_missed_pings(pair: &PairSnapshot) -> String {
    let PairSnapshot { recent, labels, deadline_seconds, .. } = pair;
    let lost = recent.sent(Outcome::Timeout) + recent.sent(Outcome::Error);
    let lost = lost + recent.unsent(Unsent::Timeout) + recent.unsent(Unsent::Error);
    let median = pair.latency.as_ref().map_or(f64::NAN, |it| it.rtt_seconds.median);
    match () {
        () if 2 * recent.unsent(Unsent::Down) > recent.misses() => {
            "Most misses are from when the pair was down. Read its errors for the cause.".into()
        }
        () if 2 * lost > recent.misses() => format!(
            "Pings are being lost. Check the NIC counters here and on {}, and the links between them.",
            labels.peer
        ),
        () if median > *deadline_seconds => format!(
            "Even the median, {}, is over the deadline. Run `rdmapulse doctor` at both ends, or give the probe a \
             `deadline` that this path can meet.",
            Seconds(median)
        ),
        () => {
            "The tail is slow. The stages of the slowest pings say where: transit is congestion or retransmission in \
               the fabric, and post or turnaround is a busy CPU or GPU at that end."
                .into()
        }
    }
}

fn about_unjudged_pings(pair: &PairSnapshot) -> Concern {
    let preempted = |reason| if reason == Unsent::Preempted { pair.recent.sent(Outcome::Preempted) } else { 0 };
    let unjudged = Unsent::iter().filter(|it| !it.is_miss());
    let reason = unjudged.max_by_key(|&it| pair.recent.unsent(it) + preempted(it)).unwrap_or(Unsent::Preempted);
    let is_on_cpus = pair.method.as_ref().is_some_and(|it| it.engine == "cpu" && it.peer_engine == "cpu");
    let advice = match reason {
        Unsent::Budget if is_on_cpus => "The peer takes no more bursts than were agreed, so check its clock.",
        Unsent::Budget => "Lengthen the interval, or raise gpu.budget.",
        Unsent::LaunchLimit => "Lower the burst, or raise gpu.launch_limit.",
        Unsent::Blocked => "Slow or lost pings end its bursts early, so look at its tail and its timeouts.",
        Unsent::Paused => "An end was paused. This clears by itself as the pause leaves the window.",
        Unsent::Rearm => "Lengthen the interval, so that less of it passes between two launches.",
        _ => "An end was not running, so give each an idle core.",
    };
    concern(format!("had under half of its pings judged ({})", <&str>::from(reason)), advice)
}

impl Status {
    fn only(health: Health, concern: Option<Concern>) -> Self {
        Self { health, concerns: concern.into_iter().collect() }
    }

    fn measured(standing: Standing, about_misses: impl Fn() -> String, about_coverage: impl Fn() -> Concern) -> Self {
        let healths = standing.healths();
        let concerns = healths.iter().filter_map(|&health| shared(health, &standing, &about_misses, &about_coverage));
        Self { health: healths[0], concerns: concerns.collect() }
    }

    pub(super) fn of_pair(pair: &PairSnapshot, node: &str) -> Self {
        let PairSnapshot { window, objective, has_recovered, .. } = *pair;
        let (miss_runs, baseline) = (pair.miss_runs.as_ref(), pair.baseline.as_ref());
        let standing = Standing { window, objective, has_recovered, miss_runs, baseline };
        let (peer, fault) = (&pair.labels.peer, pair.last_error.as_ref());
        let (about_misses, about_coverage) = (|| about_missed_pings(pair), || about_unjudged_pings(pair));
        let mut status = match (pair.state, pair.peer_absence) {
            (PairState::Up, _) => Self::measured(standing, about_misses, about_coverage),
            (PairState::Down, _) => {
                Self::only(Health::Down, fault.map(|it| concern(format!("is down: {it}"), advice_when_down(it, peer))))
            }
            (PairState::Unsupported, _) => {
                let advice = "Remove the probe, or give it an operation that both NICs have.";
                Self::only(Health::Unsupported, fault.map(|it| concern(format!("is unsupported: {it}"), advice)))
            }
            (PairState::Paused, Some(Absence::Stopped)) => {
                let advice = format!("Start rdmapulse on {peer} again, or take it out of the peers.");
                Self::only(Health::Away, Some(concern(format!("is not probed: {}", Absence::Stopped), advice)))
            }
            (PairState::Paused, Some(Absence::Paused)) => {
                let advice = format!("`rdmapulse resume` on {peer} ends the pause.");
                Self::only(Health::Paused, Some(concern(format!("is not probed: {}", Absence::Paused), advice)))
            }
            (PairState::Paused, None) => Self::only(Health::Paused, None),
            (PairState::Connecting | PairState::Myself, _) => Self::default(),
        };
        if pair.state != PairState::Up {
            // What is known against the baseline outlasts an outage.
            let lasting =
                standing.healths().into_iter().filter(|it| matches!(it, Health::Regressed | Health::Unproven));
            status.concerns.extend(lasting.filter_map(|it| shared(it, &standing, about_misses, about_coverage)));
        }
        if pair.totals.errors.get(&ErrorKind::Corruption).is_some_and(|&count| count > 0) {
            let what = "has seen corruption: a payload was not what had been sent";
            status.concerns.push(concern(what, "Check PCIe and memory errors at both ends."));
        }
        if peer == node && pair.method.is_some() {
            let advice = "Give each node its own `node`, or their figures cannot be told apart.";
            status.concerns.push(concern("has a peer with this node's own name", advice));
        }
        status
    }

    pub(super) fn of_loop(it: &LoopSnapshot) -> Self {
        let LoopSnapshot { window, objective, has_recovered, .. } = *it;
        let (miss_runs, baseline) = (Some(&it.miss_runs), it.baseline.as_ref());
        let what = || format!("is {}: {}", it.state, it.problem.as_deref().unwrap_or_default());
        let about_misses = || {
            match it.rtt_seconds.median {
            median if median > it.deadline_seconds => {
                format!(
                    "Even its median, {}, is over the deadline. Check its `deadline`, and what changed.",
                    Seconds(median)
                )
            }
            _ if 2 * it.skipped > it.cycles.missed => {
                "Most of its misses are cycles that never ran. Check what shares the loop's GPU or core, and its period.".into()
            }
            _ => "Look at the times of its slowest cycles. If the probes were slow then too, suspect the fabric, and \
                  otherwise what shares the loop's GPU or core."
                .into(),
        }
        };
        let about_coverage = || {
            let advice =
                "Its ring filled before it was read. Open it with more slots, or give the daemon an idle core.";
            concern("lost over half of its samples", advice)
        };
        match it.state {
            LoopState::Stopped => {
                let advice =
                    "Start its program. If the loop is gone for good, delete its ring and its table in the config.";
                Self::only(Health::Stopped, Some(concern(what(), advice)))
            }
            LoopState::Damaged => {
                Self::only(Health::Damaged, Some(concern(what(), "Restart its program, which makes a new ring.")))
            }
            LoopState::Running => {
                let standing = Standing { window, objective: Some(objective), has_recovered, miss_runs, baseline };
                Self::measured(standing, about_misses, about_coverage)
            }
        }
    }
}
