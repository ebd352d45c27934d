//! What an atomic pays for following a WRITE, in round trips.

use serde::Serialize;

use super::answers::Answer;
use crate::pair::penalty::penalty;

/// The fewest rounds, for which [`t_95`] is good to three decimals.
pub const LEAST_ROUNDS: u32 = 10;
/// Halfway between no extra round trip and one.
const THRESHOLD: f64 = 0.5;

/// The median round trips of one round, in seconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Medians {
    /// A ping-pong of a WRITE with an atomic behind it.
    pub write_fetch_add: f64,
    /// A ping-pong of two WRITEs: as many requests, and no atomic.
    pub two_writes: f64,
    /// An atomic alone: one round trip between the NICs.
    pub fetch_add: f64,
}

/// The answer to the first question.
#[derive(Clone, Debug, Serialize)]
pub struct Penalty {
    /// Whether it is an extra round trip.
    pub answer: Answer,
    /// The mean over the rounds.
    pub round_trips: f64,
    /// Its 95% confidence interval.
    pub interval: [f64; 2],
    /// The evidence.
    pub rounds_seconds: Vec<Medians>,
}

/// Student's two-sided 95% point, by its expansion about the normal one.
fn t_95(degrees: f64) -> f64 {
    [1.959_964, 2.372_27, 2.822_5, 2.555_8].iter().rev().fold(0.0, |sum, term| sum / degrees + term)
}

impl Medians {
    fn penalty(&self) -> f64 {
        penalty(self.write_fetch_add, self.two_writes, self.fetch_add)
    }
}

impl Penalty {
    /// From at least [`LEAST_ROUNDS`] rounds.
    pub fn of(rounds: Vec<Medians>) -> Self {
        let count = rounds.len() as f64;
        let mean = rounds.iter().map(Medians::penalty).sum::<f64>() / count;
        let variance = rounds.iter().map(|round| (round.penalty() - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = t_95(count - 1.0) * (variance / count).sqrt();
        let interval = [mean - margin, mean + margin];
        let answer = match interval {
            [low, _] if low > THRESHOLD => Answer::Yes,
            [_, high] if high < THRESHOLD => Answer::No,
            _ => Answer::Unclear,
        };
        Self { answer, round_trips: mean, interval, rounds_seconds: rounds }
    }

    /// The mean over the rounds of one of the medians.
    pub fn typical(&self, median: fn(&Medians) -> f64) -> f64 {
        self.rounds_seconds.iter().map(median).sum::<f64>() / self.rounds_seconds.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten rounds, whose penalties are the two in turn.
    fn penalty(of: [f64; 2]) -> Penalty {
        let round = |penalty| Medians { write_fetch_add: 7.0 + 10.0 * penalty, two_writes: 7.0, fetch_add: 5.0 };
        Penalty::of(of.repeat(5).into_iter().map(round).collect())
    }

    #[test]
    fn the_expansion_agrees_with_the_table() {
        for (degrees, expected) in [(9.0, 2.262), (19.0, 2.093), (120.0, 1.980)] {
            assert!((t_95(degrees) - expected).abs() < 1e-3);
        }
    }

    #[test]
    fn the_whole_interval_must_be_on_one_side() {
        let stalled = penalty([0.9, 1.1]);
        assert!((stalled.round_trips - 1.0).abs() < 1e-9 && (stalled.interval[1] - 1.0754).abs() < 1e-4);
        assert_eq!(stalled.answer, Answer::Yes);
        assert_eq!(penalty([-0.1, 0.1]).answer, Answer::No);
        assert_eq!(penalty([0.0, 1.4]).answer, Answer::Unclear);
    }
}
