//! Accounts for every scheduled ping of one pair.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoEnumIterator};
use ts_rs::TS;

use crate::measure::ping::outcome::{Burst, Outcome, Unsent};

/// Pings by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "CountsByName", into = "CountsByName")]
pub struct Counts {
    sent: [u64; Outcome::COUNT],
    unsent: [u64; Unsent::COUNT],
}

/// Counts as JSON and the metrics hold them.
#[derive(Serialize, Deserialize, TS)]
pub struct CountsByName {
    #[ts(type = "Record<string, number>")]
    pub pings: BTreeMap<Outcome, u64>,
    #[ts(type = "Record<string, number>")]
    pub unsent: BTreeMap<Unsent, u64>,
}

impl From<Counts> for CountsByName {
    fn from(counts: Counts) -> Self {
        Self { pings: Outcome::iter().zip(counts.sent).collect(), unsent: Unsent::iter().zip(counts.unsent).collect() }
    }
}

impl From<CountsByName> for Counts {
    fn from(named: CountsByName) -> Self {
        let mut counts = Self::default();
        for (outcome, count) in named.pings {
            counts.sent[outcome as usize] = count;
        }
        for (reason, count) in named.unsent {
            counts.unsent[reason as usize] = count;
        }
        counts
    }
}

/// Pings by what they mean for the SLO.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Slo {
    /// Pings that were in time.
    pub met: u64,
    /// Pings that were not in time, sent or not.
    pub missed: u64,
    /// Pings that say nothing of the fabric.
    pub unjudged: u64,
}

impl Slo {
    pub fn judged(self) -> u64 {
        self.met.saturating_add(self.missed)
    }

    /// The share of the judged round trips that missed, or NaN.
    pub fn miss_ratio(self) -> f64 {
        self.missed as f64 / self.judged() as f64
    }

    pub fn plus(self, other: Self) -> Self {
        Self { met: self.met + other.met, missed: self.missed + other.missed, unjudged: self.unjudged + other.unjudged }
    }
}

impl Counts {
    /// Counts every slot of a burst.
    pub fn of(burst: &Burst) -> Self {
        let mut counts = Self::default();
        for ping in &burst.pings {
            counts.sent[ping.outcome as usize] += 1;
            counts.unsent[ping.overrun_reason() as usize] += u64::from(ping.overrun);
        }
        counts.unsent[Unsent::Preempted as usize] += u64::from(burst.overslept);
        counts.unsent[burst.rest.0 as usize] += u64::from(burst.rest.1);
        counts
    }

    /// Pings that were all unsent for one reason.
    pub fn of_unsent(reason: Unsent, pings: u64) -> Self {
        let mut counts = Self::default();
        counts.unsent[reason as usize] = pings;
        counts
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            sent: std::array::from_fn(|index| self.sent[index] + other.sent[index]),
            unsent: std::array::from_fn(|index| self.unsent[index] + other.unsent[index]),
        }
    }

    pub fn slo(&self) -> Slo {
        let (met, missed) = (self.sent(Outcome::Ok), self.misses());
        Slo { met, missed, unjudged: self.scheduled() - met - missed }
    }

    pub fn sent(&self, outcome: Outcome) -> u64 {
        self.sent[outcome as usize]
    }

    pub fn unsent(&self, reason: Unsent) -> u64 {
        self.unsent[reason as usize]
    }

    /// The pings that were sent, whatever became of them.
    pub fn all_sent(&self) -> u64 {
        self.sent.iter().sum()
    }

    pub fn scheduled(&self) -> u64 {
        self.sent.iter().chain(&self.unsent).sum()
    }

    /// The pings that missed the SLO, sent or not.
    pub fn misses(&self) -> u64 {
        let sent = [Outcome::Late, Outcome::Timeout, Outcome::Error].map(|outcome| self.sent(outcome));
        Unsent::iter().filter(|reason| reason.is_miss()).map(|reason| self.unsent(reason)).chain(sent).sum()
    }

    fn judged(&self) -> f64 {
        (self.sent(Outcome::Ok) + self.misses()) as f64
    }

    /// The share of judged pings that were in time, or NaN.
    pub fn attainment(&self) -> f64 {
        self.sent(Outcome::Ok) as f64 / self.judged()
    }

    /// The share of scheduled pings that were judged, or NaN.
    pub fn coverage(&self) -> f64 {
        self.judged() / self.scheduled() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::ping::outcome::Ping;

    fn burst(outcomes: &[Outcome], rest: (Unsent, u32)) -> Burst {
        let pings = outcomes.iter().map(|&outcome| Ping::measured(outcome, 1)).collect();
        Burst { pings, ..Burst::unsent(rest.0, rest.1) }
    }

    #[test]
    fn a_ten_percent_outage_is_ten_percent_missed_and_the_budget_only_lowers_coverage() {
        let counts = Counts::of(&burst(&[Outcome::Ok; 90 * 32], (Unsent::Preempted, 0)))
            .plus(Counts::of(&burst(&[Outcome::Timeout], (Unsent::Timeout, 31))))
            .plus(Counts::of_unsent(Unsent::Down, 9 * 32));
        assert_eq!((counts.attainment(), counts.coverage()), (0.9, 1.0));
        let counts = counts.plus(Counts::of_unsent(Unsent::Budget, 100 * 32));
        assert_eq!((counts.attainment(), counts.coverage()), (0.9, 0.5));
        assert_eq!(counts.slo(), Slo { met: 2880, missed: 320, unjudged: 3200 });
    }
}
