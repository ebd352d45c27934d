//! What is wrong with one loop, in words, and what to do next.

use super::snapshot::{LoopSnapshot, LoopState};
use crate::daemon::health::state::Health;
use crate::daemon::health::status::{Advice, Concern, Judgement, Status};
use crate::measure::ping::outcome::Unsent;

impl Advice for LoopSnapshot {
    const ROUND_TRIP: &str = "cycle";

    fn about_misses(&self) -> String {
        let (counts, rtt) = (&self.figures.counts, &self.figures.rtt_seconds);
        if rtt.median > self.deadline_seconds {
            format!(
                "Even its median, {}, is over the deadline. Check its `deadline`, and what changed.",
                rtt.show(rtt.median)
            )
        } else if 2 * counts.unsent(Unsent::Overrun) > counts.misses() {
            "Most of its misses are cycles that never ran. Check whether its program hung or was restarted, what shares \
             its GPU or core, and its period."
                .into()
        } else {
            "Look at the times of its slowest cycles. If the probes were slow then too, suspect the fabric, and \
             otherwise what shares the loop's GPU or core."
                .into()
        }
    }

    fn about_unjudged(&self) -> (&'static str, &'static str) {
        if 2 * self.backwards > self.cycles.unjudged {
            return ("cycles ended before they started", "Take both times from one clock, and start no cycle early.");
        }
        (
            "samples were overwritten",
            "Its ring filled before it was read. Open it with more slots, or give the daemon an idle core.",
        )
    }
}

pub(super) fn status_of(control_loop: &LoopSnapshot, judgement: Judgement) -> Status {
    let LoopSnapshot { state, problem, figures, baseline, .. } = control_loop;
    let (health, advice) = match state {
        LoopState::Running => return Status::of_measured(judgement, figures, baseline.as_ref(), control_loop),
        LoopState::Stopped => (
            Health::Stopped,
            if control_loop.configured {
                "Start its program. If the loop is gone for good, delete its ring and its table in the config."
            } else {
                "Start its program. If the loop is gone for good, delete its ring."
            },
        ),
        LoopState::Damaged => (Health::Damaged, "Restart its program, which makes a new ring."),
    };
    let what = format!("is {state}: {}", problem.as_deref().unwrap_or_default());
    Status::new(health, Some(Concern::new(what, advice)))
}
