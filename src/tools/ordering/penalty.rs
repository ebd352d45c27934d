//! What an atomic pays for following a WRITE, in round trips.

use serde::{Deserialize, Serialize};

use super::answers::Answer;
use crate::daemon::pair::atomic_penalty::penalty;
use crate::measure::ping::bounds::Bounds;
use crate::measure::stats::distribution::seconds;
use crate::measure::stats::figures::null_as_nan;
use crate::measure::stats::student::mean_and_margin;

/// Fewer rounds tell too little of how much they vary.
pub const MIN_ROUNDS: u32 = 10;
/// The penalty is the mean of the two directions. It is 0 if neither waits, 0.5 if one does, and 1 if both do.
const ONE_DIRECTION_FROM: f64 = 0.25;
const BOTH_DIRECTIONS_FROM: f64 = 0.75;

/// The direction in which atomics wait for the WRITEs before them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[strum(to_string = "in both directions")]
    Both,
    #[strum(to_string = "from the client to the server only")]
    ClientToServer,
    #[strum(to_string = "from the server to the client only")]
    ServerToClient,
}

/// How long some of the server's replies took from their doorbells to their completions.
#[derive(Clone, Debug, Default)]
pub struct ReplyCompletions {
    pub write_fetch_add: Vec<Bounds>,
    pub two_writes: Vec<Bounds>,
}

impl ReplyCompletions {
    /// The least and the most seconds by which the server's atomics complete later than its WRITEs.
    fn extra_seconds(&self) -> [f64; 2] {
        let median = |times: &[Bounds], bound: fn(&Bounds) -> u64| {
            let mut times = Vec::from_iter(times.iter().map(bound));
            times.sort_unstable();
            times.get(times.len() / 2).map_or(f64::NAN, |&ns| seconds(ns as f64))
        };
        let least = |times| median(times, |bounds| bounds.least_ns);
        let most = |times| median(times, |bounds| bounds.most_ns);
        [least(&self.write_fetch_add) - most(&self.two_writes), most(&self.write_fetch_add) - least(&self.two_writes)]
    }
}

/// The median round trips of one round, in seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Medians {
    /// A ping-pong of a WRITE with an atomic behind it.
    #[serde(deserialize_with = "null_as_nan")]
    pub write_fetch_add: f64,
    /// A ping-pong of two WRITEs: as many requests, and no atomic.
    #[serde(deserialize_with = "null_as_nan")]
    pub two_writes: f64,
    /// An atomic alone: one round trip between the NICs.
    #[serde(deserialize_with = "null_as_nan")]
    pub fetch_add: f64,
}

/// Whether an atomic behind a WRITE costs an extra round trip, with the evidence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Penalty {
    pub answer: Answer,
    /// The penalty in round trips, as the mean over the rounds.
    #[serde(deserialize_with = "null_as_nan")]
    pub round_trips: f64,
    /// The 95% confidence interval of `round_trips`.
    pub interval: [Option<f64>; 2],
    /// Whose atomics wait, if any do and that can be told.
    pub direction: Option<Direction>,
    pub rounds_seconds: Vec<Medians>,
}

impl Medians {
    fn penalty(&self) -> f64 {
        penalty(self.write_fetch_add, self.two_writes, self.fetch_add)
    }
}

impl Penalty {
    /// Estimates the penalty from at least [`MIN_ROUNDS`] rounds.
    pub fn of(rounds: Vec<Medians>, replies: &ReplyCompletions) -> Self {
        let (mean, margin) = mean_and_margin(&rounds.iter().map(Medians::penalty).collect::<Vec<_>>(), 0.025);
        let interval = [mean - margin, mean + margin];
        let answer = match interval {
            [low, _] if low > ONE_DIRECTION_FROM => Answer::Yes,
            [_, high] if high < ONE_DIRECTION_FROM => Answer::No,
            _ => Answer::Unclear,
        };
        let interval = interval.map(|bound| bound.is_finite().then_some(bound));
        let mut penalty = Self { answer, round_trips: mean, interval, direction: None, rounds_seconds: rounds };
        if answer == Answer::Yes {
            penalty.direction = penalty.find_direction(replies);
        }
        penalty
    }

    /// A ping-pong gives only the sum of the two directions. The server's own completions tell whether it is one.
    fn find_direction(&self, replies: &ReplyCompletions) -> Option<Direction> {
        let half_a_round_trip = self.mean_of(|round| round.fetch_add) / 2.0;
        let [least, most] = replies.extra_seconds();
        if self.round_trips > BOTH_DIRECTIONS_FROM {
            Some(Direction::Both)
        } else if least > half_a_round_trip {
            Some(Direction::ServerToClient)
        } else if most < half_a_round_trip {
            Some(Direction::ClientToServer)
        } else {
            None
        }
    }

    /// The mean over the rounds of one of the medians.
    pub fn mean_of(&self, median: fn(&Medians) -> f64) -> f64 {
        self.rounds_seconds.iter().map(median).sum::<f64>() / self.rounds_seconds.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten rounds, whose penalties are the two in turn.
    fn penalty(of: [f64; 2]) -> Penalty {
        let round = |penalty| Medians { write_fetch_add: 7.0 + 10.0 * penalty, two_writes: 7.0, fetch_add: 5.0 };
        Penalty::of(of.repeat(5).into_iter().map(round).collect(), &ReplyCompletions::default())
    }

    #[test]
    fn the_whole_interval_must_be_on_one_side() {
        let stalled = penalty([0.9, 1.1]);
        assert!((stalled.round_trips - 1.0).abs() < 1e-9 && (stalled.interval[1].unwrap() - 1.0754).abs() < 1e-4);
        assert_eq!(stalled.answer, Answer::Yes);
        assert_eq!(penalty([-0.1, 0.1]).answer, Answer::No);
        assert_eq!(penalty([-0.4, 1.0]).answer, Answer::Unclear);
        assert_eq!((penalty([0.45, 0.55]).answer, stalled.direction), (Answer::Yes, Some(Direction::Both)));
    }
}
