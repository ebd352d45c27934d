//! Adds up the bursts of one case, in memory that does not grow with their number.

use std::time::Duration;

use crate::base::clock::Moment;
use crate::measure::ping::outcome::{Burst, Unsent};
use crate::measure::ping::trace::Findings;
use crate::measure::recorder::{BurstDetails, Recorder, Settings};
use crate::measure::regression::block::{Block, SAVED_BLOCKS, even_out};
use crate::measure::stats::distribution::seconds;
use crate::measure::verdict::Objective;

/// The host's time for a launch includes the wait for it, so shorter ones say nothing of the clocks.
const LONG_LAUNCH: Duration = Duration::from_millis(20);
/// For `compare`, a long burst is split into bursts of this length, which is that of the default probe.
const PINGS_PER_BURST: usize = 32;

/// All that is kept of one case.
pub struct Samples {
    /// The round trips. A timeout or an error is recorded as lasting the whole timeout.
    pub recorder: Recorder,
    /// When the first ping was sent and when the last was over, in seconds since the Unix epoch.
    pub period: Option<[f64; 2]>,
    /// What both ends saw of the messages.
    pub findings: Findings,
    /// How long this end's kernels ran, by the GPU's clock.
    pub kernel_time: Duration,
    /// Host time over GPU time, in the long launch where the two were closest.
    pub clock_ratio: Option<f64>,
    /// The pings in the order sent, for `compare`.
    pub blocks: Vec<Block>,
}

impl Default for Samples {
    fn default() -> Self {
        Self::new(None, Objective::default())
    }
}

impl Samples {
    pub fn new(pace: Option<Duration>, objective: Objective) -> Self {
        Self {
            recorder: Recorder::new(Settings::of_bench(pace, objective)),
            period: None,
            findings: Findings::default(),
            kernel_time: Duration::ZERO,
            clock_ratio: None,
            blocks: Vec::new(),
        }
    }

    /// Adds a burst. `time_of` gives the time of a ping by its index.
    pub fn add(&mut self, burst: &Burst, time_of: impl Fn(usize) -> f64) {
        let now = Moment::now();
        self.findings += burst.findings;
        let earlier_long_runs = self.recorder.runs.over_limit();
        // The slots that the burst left unsent are still to come.
        let passed = Burst { rest: (Unsent::Rearm, 0), ..burst.clone() };
        self.recorder.add_burst(&passed, BurstDetails::default(), &time_of, now);
        if let Some(last) = burst.pings.last() {
            let from = self.period.map_or(time_of(0), |[from, _]| from);
            self.period = Some([from, time_of(burst.pings.len() - 1) + seconds(last.rtt_ns as f64)]);
        }
        for pings in burst.pings.chunks(PINGS_PER_BURST) {
            self.blocks.extend(Some(Block::of_pings(pings, false, now.system_time())).filter(|block| block.bursts > 0));
            if self.blocks.len() >= 2 * SAVED_BLOCKS {
                even_out(&mut self.blocks, SAVED_BLOCKS);
            }
        }
        if let Some(block) = self.blocks.last_mut().filter(|_| self.recorder.objective().max_miss_run.is_some()) {
            block.long_runs += self.recorder.runs.over_limit() - earlier_long_runs;
        }
    }

    /// Adds a launch, as the GPU and the host timed it.
    pub fn add_launch(&mut self, by_gpu: Duration, by_host: Duration) {
        self.kernel_time += by_gpu;
        if by_gpu >= LONG_LAUNCH {
            let ratios = self.clock_ratio.into_iter().chain([by_host.div_duration_f64(by_gpu)]);
            self.clock_ratio = ratios.min_by(|a, b| (a - 1.0).abs().total_cmp(&(b - 1.0).abs()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::ping::outcome::{Outcome, Ping, Timing};

    #[test]
    fn a_ping_of_unknown_length_is_counted_and_touches_no_figure() {
        let pings = [(Outcome::Ok, 1000), (Outcome::Late, 3000), (Outcome::Preempted, 900_000), (Outcome::Ok, 2000)];
        let mut pings: Vec<_> = pings.map(|(outcome, rtt_ns)| Ping::measured(outcome, rtt_ns)).into();
        pings[2].timing = Timing::Unknown;
        let mut samples = Samples::default();
        samples.add(&Burst { pings, ..Burst::unsent(Unsent::Preempted, 0) }, |_| 0.0);
        let figures = samples.recorder.figures(Moment::now().instant);
        assert_eq!((figures.rtt_seconds.samples, figures.counts.sent(Outcome::Preempted)), (3, 1));
        assert_eq!((figures.rtt_seconds.mean, figures.jitter_seconds.ipdv), (Some(2e-6), 2e-6));
    }

    #[test]
    fn any_number_of_bursts_fits_in_a_few_blocks() {
        let mut samples = Samples::new(Some(Duration::from_micros(1)), Objective::new(None, Some(0)));
        let pings = [Outcome::Ok, Outcome::Late].map(|outcome| Ping::measured(outcome, 1000)).to_vec();
        for second in 0..3000 {
            samples.add(&Burst { pings: pings.clone(), ..Burst::unsent(Unsent::Down, 99) }, |_| second.into());
        }
        let sum = |count: fn(&Block) -> u64| samples.blocks.iter().map(count).sum::<u64>();
        assert_eq!([sum(|block| block.missed), sum(|block| block.long_runs)], [3000, 3000]);
        assert!(samples.blocks.len() <= 2 * SAVED_BLOCKS);
    }

    #[test]
    fn a_launch_that_waited_its_turn_does_not_discredit_the_clock() {
        let (mut samples, ms) = (Samples::default(), Duration::from_millis);
        samples.add_launch(ms(1), ms(5));
        assert_eq!(samples.clock_ratio, None);
        samples.add_launch(ms(100), ms(100));
        samples.add_launch(ms(100), ms(150));
        assert_eq!((samples.clock_ratio, samples.kernel_time), (Some(1.0), ms(201)));
    }
}
