//! Judges a single READ of the background probe, of which only two looks at its completion queue are known.

use std::time::Duration;

use super::bounds::Bounds;
use super::outcome::{Outcome, Ping, Timing};
use crate::base::clock::nanos;

/// `time` runs from the last look that found no completion to the first that found it. Looks that are at most `jump`
/// apart are those of a thread that was polling all the while.
pub fn judge_read(time: Bounds, deadline: Duration, jump: Duration) -> Ping {
    let deadline_ns = nanos(deadline);
    if time.most_ns.saturating_sub(time.least_ns) <= nanos(jump) {
        return Ping::measured(if time.most_ns > deadline_ns { Outcome::Late } else { Outcome::Ok }, time.most_ns);
    }
    let outcome = if time.least_ns > deadline_ns {
        Outcome::Late
    } else if time.most_ns <= deadline_ns {
        Outcome::Ok
    } else {
        Outcome::Preempted
    };
    match time.estimate() {
        Some(rtt_ns) => Ping::measured(outcome, rtt_ns),
        None => Ping { timing: Timing::AtLeast(time), ..Ping::measured(outcome, time.least_ns) },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(least_us: u64, most_us: u64) -> (Outcome, u64, bool) {
        let time = Bounds { least_ns: least_us * 1000, most_ns: most_us * 1000 };
        let ping = judge_read(time, Duration::from_millis(1), Duration::from_micros(20));
        (ping.outcome, ping.rtt_ns / 1000, ping.is_lower_bound())
    }

    #[test]
    fn a_read_is_timed_as_closely_as_its_looks_allow() {
        assert_eq!(judged(4, 5), (Outcome::Ok, 5, false));
        assert_eq!(judged(48_000, 52_000), (Outcome::Late, 50_000, false));
        assert_eq!(judged(4, 900), (Outcome::Ok, 4, true));
        assert_eq!(judged(2000, 9000), (Outcome::Late, 2000, true));
    }

    #[test]
    fn a_read_whose_looks_lie_on_both_sides_of_the_deadline_is_not_judged() {
        assert_eq!(judged(4, 40_000).0, Outcome::Preempted);
        assert_eq!(judged(970, 1030).0, Outcome::Preempted);
    }
}
