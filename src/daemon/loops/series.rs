//! All that is known of one loop. Its cycles go through the statistics that a pair's pings go through.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use super::concerns::status_of;
use super::incidents::IncidentReporter;
use super::settings::LoopSettings;
use super::snapshot::{LoopSnapshot, LoopState};
use super::tail::{CycleSink, NewCycles};
use crate::base::clock::Moment;
use crate::base::error::ErrorKind;
use crate::base::sync::lock;
use crate::daemon::health::status::{Judgement, Status};
use crate::daemon::state::baselines::BaselineTracker;
use crate::daemon::state::miss_run_log::log_ended;
use crate::daemon::state::store::NodeRecords;
use crate::measure::about::About;
use crate::measure::fields::Fields;
use crate::measure::incident::finder::{IncidentFinder, START_GRACE_SECONDS};
use crate::measure::incident::finding::Ending;
use crate::measure::loops::reader::Lost;
use crate::measure::ping::outcome::Unsent;
use crate::measure::recorder::{self, BurstDetails, Curves, Recorder, Source};
use crate::measure::regression::block::Block;
use crate::measure::regression::identity::PairId;
use crate::measure::verdict::Objective;

/// By how much the wall clock may overstate the time between two programs. More would be a step of that clock.
const CLOCK_SLACK_SECONDS: f64 = 1.0;

/// A cycle that was read within this time of when it may have run shows that its program runs now.
const USUAL_WAIT_IN_RING: Duration = Duration::from_millis(500);

/// A listed loop counts as not watched for this long after cycles of it could not be judged.
const UNWATCHED_AFTER_LOSS: Duration = Duration::from_secs(2);

/// The last cycle that was recorded.
#[derive(Clone, Copy)]
struct LastCycle {
    read: Moment,
    /// When its program is known to have run. That is long before it was read, if it had waited in the ring.
    seen_running: Instant,
    /// In seconds since the Unix epoch.
    began: f64,
    /// Whether its program has been replaced by another since.
    is_of_earlier_program: bool,
}

/// The live record of a loop. The watcher writes it, and scrapes read it.
pub struct LoopSeries {
    name: String,
    pub(crate) settings: LoopSettings,
    records: NodeRecords,
    environment: Fields,
    /// What is wrong with its ring, if anything is.
    damage: Option<String>,
    /// What the last batch had, if none of it could be judged.
    only_lost: Option<Lost>,
    /// When cycles of it last could not be judged.
    last_loss: Option<Instant>,
    /// How many cycles have ended before they began.
    backwards: u64,
    timer_step_seconds: Option<f64>,
    last_cycle: Option<LastCycle>,
    recorder: Recorder,
    reporter: IncidentReporter,
    /// When it was first found not to run, in seconds since the Unix epoch, for as long as it does not.
    silent_since: Option<f64>,
    /// The cycles that the baseline has yet to be given.
    block: Option<Block>,
    next_block_at: Option<Instant>,
    /// It is dropped while the loop is stopped, so that `compare` finds the loop missing.
    tracker: Option<BaselineTracker>,
}

fn id_of(name: &str) -> String {
    format!("loop-{name}")
}

impl LoopSeries {
    pub(crate) fn new(name: &str, settings: LoopSettings, records: NodeRecords) -> Self {
        let recorder = Recorder::new(recorder::Settings {
            source: Source::Loop,
            window: settings.metrics.window,
            buckets: settings.metrics.buckets.clone(),
            pace: settings.period,
            objective: Objective::new(Some(settings.objective), settings.max_miss_run),
        })
        .with_incidents(settings.deadline);
        let reporter = IncidentReporter::new(id_of(name), About::Loop(name.into()), records.journal.clone());
        Self {
            name: name.into(),
            records,
            environment: Fields::new(),
            damage: None,
            only_lost: None,
            last_loss: None,
            backwards: 0,
            timer_step_seconds: None,
            last_cycle: None,
            recorder,
            reporter,
            silent_since: None,
            block: None,
            next_block_at: None,
            tracker: None,
            settings,
        }
    }

    /// What names it on the status page.
    pub fn id(&self) -> String {
        id_of(&self.name)
    }

    /// What the journal calls it.
    pub fn about(&self) -> About {
        About::Loop(self.name.clone())
    }

    fn track_baseline(&mut self) {
        let description = self.settings.describe(self.environment.clone());
        self.tracker = Some(self.records.baselines.track(PairId::of_loop(&self.records.node, &self.name), description));
    }

    /// Takes what the loop runs on. A field that is unknown now keeps its value.
    pub(crate) fn set_environment(&mut self, fields: Fields) {
        let before = self.environment.clone();
        self.environment.extend(fields);
        if self.environment != before && self.tracker.is_some() {
            self.track_baseline();
        }
    }

    /// Records that the program has opened a new ring.
    pub(crate) fn restarted(&mut self) {
        self.only_lost = None;
        if let Some(last) = &mut self.last_cycle {
            last.is_of_earlier_program = true;
        }
        if !self.is_expected_to_run() {
            self.recorder.end_run();
        }
    }

    /// Whether its cycles are due even while it has no program, as those of a listed loop with a period are.
    fn is_expected_to_run(&self) -> bool {
        self.settings.is_configured && self.settings.period.is_some()
    }

    /// The cycles that were due between two programs, and when the first was due. The new program began at `began`.
    fn gap_before(&self, began: f64, now: Moment) -> Option<(u64, f64)> {
        let last = self.last_cycle.filter(|last| last.is_of_earlier_program && self.is_expected_to_run())?;
        let period = self.settings.period?.as_secs_f64();
        let before_it_was_read = (last.read.unix_seconds() - last.began).max(0.0);
        let since_it_was_read = now.instant.saturating_duration_since(last.read.instant).as_secs_f64();
        let longest = before_it_was_read + since_it_was_read + CLOCK_SLACK_SECONDS;
        let periods = ((began - last.began).min(longest) / period).round() as u64;
        Some((periods.saturating_sub(1), last.began + period))
    }

    /// The cycles since the start that missed.
    pub(crate) fn misses(&self) -> u64 {
        self.recorder.totals().misses()
    }

    fn state(&self, now: Instant) -> LoopState {
        match self.last_cycle {
            _ if self.damage.is_some() => LoopState::Damaged,
            Some(last) if now.saturating_duration_since(last.seen_running) < self.settings.stopped_after => {
                LoopState::Running
            }
            _ if self.only_lost.is_some() => LoopState::Damaged,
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
            _ if self.only_lost.is_some_and(|lost| lost.backwards > 0) => {
                Some("its cycles end before they start; pass the start first, and take both times from one clock".into())
            }
            _ if self.only_lost.is_some() => {
                Some("the checks of its samples are wrong; record only through rdmapulse.h".into())
            }
            (_, _, Some(last)) => Some(format!(
                "it has recorded nothing since {}; check that its program runs",
                humantime::format_rfc3339_seconds(last.read.system_time())
            )),
            _ => Some("it has recorded nothing since the daemon started; check that its program runs, with this name and the daemon's loop_dir".into()),
        }
    }

    /// Since when it has not been running, once that is certain.
    fn down_since(&self, state: LoopState, now: f64) -> Option<f64> {
        let silent_since = self.silent_since?;
        match self.last_cycle {
            // After the daemon itself has stood still, a loop seems stopped although its last cycle is new.
            Some(last) if state == LoopState::Stopped => {
                (now - last.began >= self.settings.stopped_after.as_secs_f64()).then_some(last.began)
            }
            Some(_) => Some(silent_since),
            None => (now - silent_since >= START_GRACE_SECONDS).then_some(silent_since),
        }
    }

    /// Only a listed loop is expected to run, so only its stopping is an outage.
    fn report_incidents(&mut self, state: LoopState, now: f64) {
        self.silent_since = (state != LoopState::Running).then(|| self.silent_since.unwrap_or(now));
        let down_since = self.down_since(state, now).filter(|_| self.settings.is_configured);
        let error = down_since.and_then(|_| self.problem(state)).map(|problem| ErrorKind::Other.because(problem));
        let differences = self.tracker.as_ref().and_then(BaselineTracker::regression);
        let Some(finder) = &mut self.recorder.incidents else { return };
        match down_since {
            Some(since) => finder.set_down(error, since, now),
            None => finder.end_outage(Ending::Ended, self.last_cycle.map_or(now, |last| last.began)),
        }
        finder.set_regressed(differences.is_some(), now);
        self.reporter.follow(finder, now);
        self.reporter.report(finder.take_updates(now), &differences.unwrap_or_default(), false, now);
    }

    /// Ends its incidents, because nothing more will be seen of them.
    pub(crate) fn finish_incidents(&mut self, now: Moment) {
        let updates = self.recorder.incidents.as_mut().map(IncidentFinder::finish).unwrap_or_default();
        self.reporter.report(updates, &[], true, now.unix_seconds());
    }

    /// Whether an incident of it would be seen now. It is `None` if nothing is expected of it.
    pub(crate) fn is_watched(&self, now: Instant) -> Option<bool> {
        let has_lost_cycles = self.last_loss.is_some_and(|time| now < time + UNWATCHED_AFTER_LOSS);
        if self.settings.is_configured { Some(!has_lost_cycles) } else { self.is_running(now).then_some(true) }
    }

    /// Since when a listed loop has recorded nothing, if that is no outage yet and may still become one.
    pub(crate) fn in_doubt_since(&self, now: Moment) -> Option<f64> {
        let is_down = self.down_since(self.state(now.instant), now.unix_seconds()).is_some();
        let next_due = |last: LastCycle| last.began + self.settings.period.unwrap_or_default().as_secs_f64();
        self.last_cycle.map(next_due).or(self.silent_since).filter(|_| self.settings.is_configured && !is_down)
    }

    /// Reports its incidents. Once in each block's length, it also feeds the baseline, and logs runs of misses and a change
    /// of state.
    pub(crate) fn tick(&mut self, now: Moment) {
        let (state, length) = (self.state(now.instant), self.settings.block_length());
        self.report_incidents(state, now.unix_seconds());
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
                lock(&self.records.journal).error(self.about(), format!("is {state}: {problem}"), now.unix_seconds());
                self.recorder.end_run();
                self.tracker = None;
            }
            _ => {}
        }
        if let Some((block, tracker)) = self.block.take().zip(self.tracker.as_ref()) {
            tracker.record_block(Block { bursts: block.bursts.min(1), ..block });
        }
        log_ended(self.recorder.runs.take_ended(), || self.about());
    }

    /// Its latency over time, and by percentile.
    pub fn curves(&self, now: Instant) -> Curves {
        self.recorder.curves(now)
    }

    pub fn snapshot(&self, now: Instant) -> LoopSnapshot {
        let (settings, state, totals) = (&self.settings, self.state(now), self.recorder.totals());
        let mut figures = self.recorder.figures(now);
        if state != LoopState::Running && !settings.is_configured {
            figures.missing_since = self.last_cycle.map(|last| last.began);
        }
        let seconds = |it: std::time::Duration| it.as_nanos() as f64 / 1e9;
        let mut snapshot = LoopSnapshot {
            id: self.id(),
            name: self.name.clone(),
            state,
            status: Status::default(),
            problem: self.problem(state),
            configured: settings.is_configured,
            last_cycle_time: self.last_cycle.map(|last| last.read.unix_seconds()),
            period_seconds: settings.period.map(seconds),
            deadline_seconds: seconds(settings.deadline),
            objective: settings.objective,
            cycles: totals.slo(),
            skipped: totals.unsent(Unsent::Overrun),
            backwards: self.backwards,
            timer_step_seconds: self.timer_step_seconds,
            slowest: std::mem::take(&mut figures.slowest),
            figures,
            environment: self.environment.clone(),
            baseline: self.tracker.as_ref().filter(|_| state == LoopState::Running).map(BaselineTracker::status),
        };
        snapshot.status = status_of(&snapshot, Judgement::of(&self.recorder, now));
        snapshot
    }
}

impl Drop for LoopSeries {
    fn drop(&mut self) {
        self.finish_incidents(Moment::now());
    }
}

impl CycleSink for LoopSeries {
    fn set_damage(&mut self, damage: Option<String>) {
        self.damage = damage;
    }

    fn record(&mut self, new: NewCycles, now: Moment) {
        let NewCycles { judged, time_of, ran_after, .. } = &new;
        let (lost, ran_after) = (new.lost.all(), *ran_after);
        self.backwards += new.lost.backwards;
        self.timer_step_seconds = new.timer_step_seconds;
        let burst = &judged.burst;
        let earlier_long_runs = self.recorder.runs.over_limit();
        let mut skipped = 0;
        self.recorder.add_unseen(lost, now);
        if lost > 0 {
            self.last_loss = Some(now.instant);
        }
        if let Some(last) = burst.pings.len().checked_sub(1) {
            let (count, time) = match self.gap_before(time_of(0), now) {
                Some((count, time)) => (count.saturating_sub(lost), time),
                None => (judged.skipped_before.into(), judged.skipped_time),
            };
            skipped = count;
            self.recorder.add_unsent(Unsent::Overrun, skipped, time, now);
            self.recorder.add_burst(burst, BurstDetails::default(), time_of, now);
            self.reporter.cycles.add(&burst.pings, time_of, lost, skipped);
            self.recorder.incidents.iter().for_each(|finder| self.reporter.follow(finder, now.unix_seconds()));
            let seen_running = now.instant.min(ran_after + USUAL_WAIT_IN_RING);
            self.last_cycle =
                Some(LastCycle { read: now, seen_running, began: time_of(last), is_of_earlier_program: false });
            self.damage = None;
            self.only_lost = None;
        } else {
            self.only_lost = Some(new.lost);
        }
        let mut block = Block::of_pings(&burst.pings, false, now.system_time());
        block.judged += skipped;
        block.missed += skipped;
        block.unjudged = Some(lost);
        block.long_runs = self.recorder.runs.over_limit() - earlier_long_runs;
        match &mut self.block {
            Some(earlier) => earlier.absorb(&block),
            None => self.block = Some(block),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use super::*;
    use crate::config::Config;
    use crate::daemon::state::baselines::BaselineStore;
    use crate::measure::loops::judge::CycleJudge;
    use crate::measure::loops::layout::Cycle;
    use crate::measure::regression::status::BaselineState;
    use crate::tools::compare::comparison::{Rules, compare};
    use crate::tools::compare::conclusion::Conclusion;

    /// Runs the loop for `seconds`, with 100 cycles in each.
    fn run(series: &mut LoopSeries, now: &mut Moment, seconds: u32, median_ns: u32) {
        let (mut judge, mut random) = (CycleJudge::new(None, Duration::from_micros(50)), fastrand::Rng::with_seed(1));
        for _ in 0..seconds {
            let cycle = |number| Cycle { number, start_ns: 0, round_trip_ns: median_ns + random.u32(..200) };
            *now = now.shifted(1_000_000_000);
            let (judged, lost) = (judge.judge(&Vec::from_iter((0..100).map(cycle))), Lost::default());
            series.record(
                NewCycles { judged, lost, time_of: &|_| 0.0, ran_after: now.instant, timer_step_seconds: None },
                *now,
            );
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
        assert_eq!(
            (state(&series, now), compared(now).verdict),
            (Some(BaselineState::Regressed), Conclusion::Regressed)
        );
        assert_eq!(compared(now).changes[0].change.to_string(), "firmware 1 to 2");

        now = now.shifted(11_000_000_000);
        series.tick(now);
        assert_eq!((state(&series, now), compared(now).verdict), (None, Conclusion::TooLittleData));
        assert_eq!(compared(now).missing[0].to_string(), "a loop mirror");
    }
}
