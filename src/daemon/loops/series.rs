//! All that is known of one loop. Its cycles go through the statistics that a pair's pings go through.

use std::time::Instant;

use tracing::{info, warn};

use super::settings::LoopSettings;
use super::snapshot::{LoopSnapshot, LoopState};
use crate::base::clock::Moment;
use crate::base::sync::lock;
use crate::daemon::baselines::BaselineTracker;
use crate::daemon::miss_run_log::log_ended;
use crate::daemon::pair::snapshot::Curves;
use crate::daemon::state_store::NodeRecords;
use crate::daemon::verdict::health::has_recovered;
use crate::measure::fields::Fields;
use crate::measure::loops::judge::Judged;
use crate::measure::ping::outcome::Unsent;
use crate::measure::regression::block::Block;
use crate::measure::regression::identity::PairId;
use crate::measure::stats::counts::Counts;
use crate::measure::stats::latency::Latency;
use crate::measure::stats::miss_runs::MissRuns;
use crate::measure::stats::slowest::Slowest;
use crate::measure::stats::timeline::Timeline;
use crate::measure::stats::window::SlidingWindow;

/// The live record of a loop. The watcher writes it, and scrapes read it.
pub struct LoopSeries {
    name: String,
    pub(super) settings: LoopSettings,
    records: NodeRecords,
    environment: Fields,
    /// What is wrong with its ring, if anything is.
    damage: Option<String>,
    last_cycle: Option<Moment>,
    totals: Counts,
    recent: SlidingWindow<(Counts, Slowest)>,
    latency: Latency,
    timeline: Timeline,
    runs: MissRuns,
    /// The cycles that the baseline has yet to be given.
    block: Option<Block>,
    next_block_at: Option<Instant>,
    /// It is dropped while the loop is stopped, so that `compare` finds the loop missing.
    tracker: Option<BaselineTracker>,
}

impl LoopSeries {
    pub(super) fn new(name: &str, settings: LoopSettings, records: NodeRecords) -> Self {
        let window = settings.metrics.window;
        Self {
            name: name.into(),
            records,
            environment: Fields::new(),
            damage: None,
            last_cycle: None,
            totals: Counts::default(),
            recent: SlidingWindow::new(window),
            latency: Latency::new(&settings.metrics.buckets, window),
            timeline: Timeline::new(window),
            runs: MissRuns::new(window, settings.period, settings.max_miss_run),
            block: None,
            next_block_at: None,
            tracker: None,
            settings,
        }
    }

    /// What names it on the status page.
    pub fn id(&self) -> String {
        format!("loop-{}", self.name)
    }

    fn subject(name: &str) -> String {
        format!("loop {name}")
    }

    fn track_baseline(&mut self) {
        let description = self.settings.describe(self.environment.clone());
        self.tracker = Some(self.records.baselines.track(PairId::of_loop(&self.records.node, &self.name), description));
    }

    /// Takes what the loop runs on. A field that is unknown now keeps its value.
    pub(super) fn set_environment(&mut self, fields: Fields) {
        let before = self.environment.clone();
        self.environment.extend(fields);
        if self.environment != before && self.tracker.is_some() {
            self.track_baseline();
        }
    }

    pub(super) fn set_damage(&mut self, damage: Option<String>) {
        self.damage = damage;
    }

    /// Records that the program has opened a new ring. Its misses are not in a row with the last program's.
    pub(super) fn restarted(&mut self) {
        self.runs.end_run();
    }

    /// Adds cycles that have just been read, and `lost` that could not be. `time_of` gives a cycle's time by its index.
    pub(super) fn record(&mut self, judged: &Judged, lost: u64, time_of: impl Fn(usize) -> f64, now: Moment) {
        let (Judged { burst, skipped_time, .. }, skipped) = (judged, u64::from(judged.skipped_before));
        let counts = Counts::of(burst)
            .plus(Counts::of_unsent(Unsent::Overrun, skipped))
            .plus(Counts::of_unsent(Unsent::Preempted, lost));
        let (recent, slowest) = self.recent.current(now.instant);
        (self.totals, *recent) = (self.totals.plus(counts), recent.plus(counts));
        self.timeline.record(&burst.pings, counts.slo(), now);
        if !burst.pings.is_empty() {
            slowest.record(&burst.pings, &time_of);
            self.latency.record(&burst.pings, now.instant);
            self.runs.unsent(Unsent::Overrun, skipped, *skipped_time, now.instant);
            self.runs.burst(burst, &time_of, now.instant);
            (self.last_cycle, self.damage) = (Some(now), None);
        }

        let mut block = Block::of_pings(&burst.pings, false, now.system_time());
        (block.judged, block.missed, block.unjudged) = (block.judged + skipped, block.missed + skipped, Some(lost));
        match &mut self.block {
            Some(earlier) => earlier.absorb(&block),
            None => self.block = Some(block),
        }
    }

    fn state(&self, now: Instant) -> LoopState {
        match self.last_cycle {
            _ if self.damage.is_some() => LoopState::Damaged,
            Some(last) if now.saturating_duration_since(last.instant) < self.settings.stopped_after => {
                LoopState::Running
            }
            _ => LoopState::Stopped,
        }
    }

    pub fn is_running(&self, now: Instant) -> bool {
        self.state(now) == LoopState::Running
    }

    fn problem(&self, state: LoopState) -> Option<String> {
        match (state, &self.damage, self.last_cycle) {
            (LoopState::Running, ..) => None,
            (_, Some(damage), _) => Some(format!("its ring cannot be read: {damage}")),
            (_, _, Some(last)) => Some(format!(
                "it has recorded nothing since {}; check that its program runs",
                humantime::format_rfc3339_seconds(last.system_time())
            )),
            _ => Some("it has recorded nothing since the daemon started; check that its program runs, with this name and the daemon's loop_dir".into()),
        }
    }

    /// Once in each block's length: feeds the baseline, and logs runs of misses and a change of state.
    pub(super) fn tick(&mut self, now: Moment) {
        let (state, length) = (self.state(now.instant), self.settings.block_length());
        match self.next_block_at {
            Some(due) if now.instant < due => return,
            due => {
                self.next_block_at = Some(due.filter(|&due| now.instant < due + length).unwrap_or(now.instant) + length)
            }
        }
        match (self.problem(state), self.tracker.is_some()) {
            (None, false) => {
                info!(name = self.name, "loop is running");
                self.track_baseline();
            }
            (Some(problem), true) => {
                warn!(name = self.name, "loop is {state}: {problem}");
                let (subject, message) = (Self::subject(&self.name), format!("is {state}: {problem}"));
                lock(&self.records.journal).error(subject, message, now.unix_seconds());
                self.runs.end_run();
                self.tracker = None;
            }
            _ => {}
        }
        if let Some((block, tracker)) = self.block.take().zip(self.tracker.as_ref()) {
            tracker.record_block(Block { bursts: block.bursts.min(1), ..block });
        }
        log_ended(&mut self.runs, || Self::subject(&self.name), &self.records.journal);
    }

    /// Its latency over time, and by percentile.
    pub fn curves(&self, now: Instant) -> Curves {
        Curves { timeline: self.timeline.points(now), percentiles: self.latency.percentiles(now) }
    }

    pub fn snapshot(&self, now: Instant) -> LoopSnapshot {
        let (settings, state, latency) = (&self.settings, self.state(now), self.latency.read(now));
        let (mut recent, mut slowest) = (Counts::default(), Slowest::default());
        for slice in self.recent.live(now) {
            recent = recent.plus(slice.0);
            slowest.merge(&slice.1);
        }
        let seconds = |it: std::time::Duration| it.as_nanos() as f64 / 1e9;
        LoopSnapshot {
            id: self.id(),
            name: self.name.clone(),
            state,
            status: Default::default(),
            has_recovered: has_recovered(self.timeline.newest_first(), Some(settings.objective)),
            problem: self.problem(state),
            configured: settings.is_configured,
            last_cycle_time: self.last_cycle.map(Moment::unix_seconds),
            period_seconds: settings.period.map(seconds),
            deadline_seconds: seconds(settings.deadline),
            objective: settings.objective,
            rtt_seconds: latency.rtt_seconds,
            jitter_seconds: latency.jitter_seconds,
            buckets: latency.buckets,
            cycles: self.totals.slo(),
            skipped: self.totals.unsent(Unsent::Overrun),
            window: recent.slo(),
            attainment: recent.attainment(),
            coverage: recent.coverage(),
            miss_runs: self.runs.read(now),
            slowest,
            environment: self.environment.clone(),
            baseline: self.tracker.as_ref().filter(|_| state == LoopState::Running).map(BaselineTracker::status),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::config::Config;
    use crate::daemon::baselines::BaselineStore;
    use crate::measure::loops::judge::CycleJudge;
    use crate::measure::loops::layout::Cycle;
    use crate::measure::regression::status::BaselineState;
    use crate::tools::compare::comparison::{Rules, compare};
    use crate::tools::compare::verdict::Verdict;

    /// Runs the loop for `seconds`, with 100 cycles in each.
    fn run(series: &mut LoopSeries, now: &mut Moment, seconds: u32, median_ns: u32) {
        let (mut judge, mut random) = (CycleJudge::new(None, Duration::from_micros(50)), fastrand::Rng::with_seed(1));
        for _ in 0..seconds {
            let cycle = |number| Cycle { number, start_ns: 0, round_trip_ns: median_ns + random.u32(..200) };
            *now = now.shifted(1_000_000_000);
            series.record(&judge.judge(&Vec::from_iter((0..100).map(cycle))), 0, |_| 0.0, *now);
            series.tick(*now);
        }
    }

    #[test]
    fn a_loop_learns_a_baseline_regresses_and_does_not_pass_once_it_has_stopped() {
        let (config, mut now) = (Config::default(), Moment::now());
        let baselines = BaselineStore::open("a", None, &config.baseline).unwrap();
        let records = NodeRecords { node: "a".into(), journal: Arc::default(), baselines: baselines.clone() };
        let mut series = LoopSeries::new("mirror", LoopSettings::new(&config, "mirror", None), records);
        let state = |series: &LoopSeries, now: Moment| series.snapshot(now.instant).baseline.map(|it| it.state);
        series.set_environment([("firmware".into(), "1".into())].into());
        run(&mut series, &mut now, 1200, 4000);
        assert_eq!(state(&series, now), Some(BaselineState::Healthy));
        let before = baselines.document(None, now.system_time());
        let compared = |now: Moment| compare(&before, &baselines.document(None, now.system_time()), Rules::default());

        series.set_environment([("firmware".into(), "2".into())].into());
        run(&mut series, &mut now, 300, 4500);
        assert_eq!((state(&series, now), compared(now).verdict), (Some(BaselineState::Regressed), Verdict::Regressed));
        assert_eq!(compared(now).changes[0].change.to_string(), "firmware 1 to 2");

        now = now.shifted(11_000_000_000);
        series.tick(now);
        assert_eq!((state(&series, now), compared(now).verdict), (None, Verdict::TooLittleData));
        assert_eq!(compared(now).missing[0].to_string(), "a loop mirror");
    }
}
