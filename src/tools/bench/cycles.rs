//! What became of every cycle of one case, and when, in memory that does not grow with their number.

use std::time::{Duration, Instant};

use super::over_time::{OverTime, Point, misses};
use crate::measure::ping::outcome::{Burst, Outcome, Unsent};
use crate::measure::stats::counts::Slo;
use crate::measure::stats::miss_runs::{MissRun, MissRunSummary, MissRuns};
use crate::measure::stats::slowest::{SlowCycle, Slowest};

/// [`MissRuns`] needs a window, though only what it knows of the whole run is read here.
const UNUSED_WINDOW: Duration = Duration::from_secs(60);

/// The counts that a verdict rests on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Its unjudged cycles are those whose ping was sent and interrupted, and the slots that such a ping took up.
    pub slo: Slo,
    /// Slots in which no ping was sent because the probe was not running, as between two bursts.
    pub unwatched: u64,
    pub longest_miss_run: u64,
    /// What the longest run would be if every unjudged cycle was a miss.
    pub longest_possible_run: u64,
}

impl Tally {
    pub fn cycles(&self) -> u64 {
        self.slo.met + self.slo.missed + self.slo.unjudged + self.unwatched
    }

    /// The share of all cycles that were judged.
    pub fn coverage(&self) -> f64 {
        (self.slo.met + self.slo.missed) as f64 / self.cycles() as f64
    }
}

pub struct Cycles {
    pub tally: Tally,
    /// When the first ping was sent and when the last was over, in seconds since the Unix epoch.
    pub period: (f64, f64),
    runs: MissRuns,
    /// The misses and the unjudged cycles since the last that was in time.
    possible_run: u64,
    slowest: Slowest,
    over_time: Option<OverTime>,
}

impl Cycles {
    /// With no `max_miss_run`, every run of misses is one to list.
    pub fn new(pace: Option<Duration>, max_miss_run: Option<u64>) -> Self {
        let (tally, period, possible_run, slowest, over_time) = Default::default();
        let runs = MissRuns::new(UNUSED_WINDOW, pace, max_miss_run.or(Some(0)));
        Self { tally, period, runs, possible_run, slowest, over_time }
    }

    /// Adds a burst. `time_of` gives the time of a ping by its index. The slots that the burst left unsent have not
    /// come yet, so they are not counted.
    pub fn add(&mut self, burst: &Burst, time_of: impl Fn(usize) -> f64) {
        self.tally.unwatched += u64::from(burst.overslept);
        let timed: Vec<_> = burst.pings.iter().enumerate().map(|(index, &ping)| (time_of(index), ping)).collect();
        let Some((&(first_time, _), &(last_time, last))) = timed.first().zip(timed.last()) else { return };
        let from = if self.over_time.is_some() { self.period.0 } else { first_time };
        self.period = (from, last_time + last.rtt_ns as f64 / 1e9);
        self.over_time.get_or_insert_with(|| OverTime::new(from)).add(&timed);
        self.slowest.record(&burst.pings, |index| timed[index].0);
        self.runs.burst(&Burst { rest: (Unsent::Rearm, 0), ..burst.clone() }, &time_of, Instant::now());
        self.tally.longest_miss_run = self.miss_runs().longest_since_start.map_or(0, |run| run.length);

        for ping in &burst.pings {
            let (met, slots) = (u64::from(ping.outcome == Outcome::Ok), 1 + u64::from(ping.overrun));
            let missed = misses(ping);
            self.tally.slo = self.tally.slo.plus(Slo { met, missed, unjudged: slots - met - missed });
            self.possible_run = if met == 0 { self.possible_run + slots } else { slots - met };
            self.tally.longest_possible_run = self.tally.longest_possible_run.max(self.possible_run);
        }
    }

    fn miss_runs(&self) -> MissRunSummary {
        self.runs.read(Instant::now())
    }

    /// How many runs of misses were over the limit.
    pub fn runs_over_limit(&self) -> u64 {
        self.miss_runs().over_limit
    }

    /// The longest run of misses, and after it the latest of the others that were over the limit.
    pub fn notable_runs(&self) -> Vec<MissRun> {
        let MissRunSummary { longest_since_start: longest, latest, .. } = self.miss_runs();
        longest.into_iter().chain(latest.into_iter().filter(|&run| Some(run) != longest)).collect()
    }

    pub fn slowest(&self) -> Vec<SlowCycle> {
        self.slowest.cycles().into()
    }

    pub fn over_time(&self) -> Vec<Point> {
        self.over_time.as_ref().map_or(Vec::new(), OverTime::points)
    }
}

#[cfg(test)]
mod tests {
    use Outcome::{Late, Ok, Preempted};

    use super::*;
    use crate::measure::ping::outcome::Ping;
    use crate::tools::bench::samples::Samples;

    fn burst(pings: &[(Outcome, u32)]) -> Burst {
        let ping = |&(outcome, overrun)| Ping { overrun, ..Ping::measured(outcome, 1000 + 1000 * u64::from(overrun)) };
        Burst { pings: pings.iter().map(ping).collect(), ..Burst::unsent(Unsent::Down, 99) }
    }

    #[test]
    fn overrun_slots_are_misses_and_slots_that_nobody_watched_are_neither_met_nor_missed() {
        let mut cycles = Cycles::new(Some(Duration::from_secs(1)), Some(2));
        cycles.add(&Burst { overslept: 5, ..burst(&[(Ok, 0), (Late, 2)]) }, |index| 100.0 + index as f64);
        cycles.add(&burst(&[(Late, 0), (Preempted, 1), (Ok, 1), (Ok, 0)]), |index| 200.0 + index as f64);
        let Tally { slo, unwatched, longest_miss_run, longest_possible_run } = cycles.tally;
        assert_eq!((slo, unwatched), (Slo { met: 3, missed: 5, unjudged: 2 }, 5));
        assert_eq!((longest_miss_run, longest_possible_run, cycles.runs_over_limit()), (4, 6, 1));
        assert_eq!(
            (cycles.notable_runs(), cycles.slowest()[0].time),
            (vec![MissRun { time: 101.0, length: 4 }], 101.0)
        );
        assert_eq!(cycles.over_time().iter().map(|point| point.missed).sum::<u64>(), 5);
    }

    #[test]
    fn eight_hours_keep_no_more_than_a_minute_does_and_count_past_32_bits() {
        let kept = |bursts: u32| {
            let (mut cycles, mut samples) = (Cycles::new(Some(Duration::from_micros(1)), Some(0)), Samples::default());
            let burst = burst(&[(Ok, 0), (Late, 999_997), (Ok, 0)]);
            for second in 0..bursts {
                cycles.add(&burst, |index| f64::from(second) + index as f64 / 4.0);
                samples.add(&burst);
            }
            assert_eq!(
                (cycles.tally.cycles(), cycles.runs_over_limit()),
                (u64::from(bursts) * 1_000_000, bursts.into())
            );
            assert_eq!(cycles.over_time().iter().map(|point| point.missed).sum::<u64>(), cycles.tally.slo.missed);
            assert_eq!(samples.blocks.iter().map(|block| block.missed).sum::<u64>(), cycles.tally.slo.missed);
            [cycles.over_time().len(), cycles.notable_runs().len(), cycles.slowest().len(), samples.blocks.len()]
        };
        for lengths in [kept(60), kept(8 * 3600)] {
            assert!(lengths.iter().zip([200, 21, 20, 64]).all(|(&length, most)| length <= most), "{lengths:?}");
        }
    }
}
