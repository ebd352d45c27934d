//! Learns the baseline of one pair, and judges its latest bursts against it. Plain logic that is handed the time.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::block::{Block, SAVED_BLOCKS, bursts, even_out};
use super::document::{MIN_BURSTS, Series};
use super::estimate::{Sample, Statistic};
use super::history::{History, split_newest};
use super::identity::{Cadence, Description, PairId, listed};
use super::settings::Settings;
use super::status::{BaselineState, BaselineStatus, Ratios};
use crate::measure::fields::{Fields, ROUTES, changes};

/// How much probing `baseline save` can reach back over.
pub const HISTORY_LENGTH: Duration = Duration::from_secs(3600);
const VERDICTS_PER_WINDOW: u64 = 12;

/// All that is known of a pair. What is serialised outlasts a restart.
#[derive(Default, Serialize, Deserialize)]
pub struct Detector {
    #[serde(flatten)]
    pub id: PairId,
    /// When it was last probed or tried.
    pub seen_ms: u64,
    method: Fields,
    environment: Fields,
    /// Two at most, so that a baseline survives a period on another engine.
    baselines: Vec<Baseline>,
    /// When the pinned baseline that it last took was saved.
    pinned_ms: Option<u64>,
    /// Whether it may have had a baseline in a file that was damaged. It then learns none until `accept`.
    #[serde(default)]
    is_lost: bool,
    #[serde(skip)]
    pub cadence: Cadence,
    #[serde(skip)]
    history: History,
    /// Bursts since the method or the environment changed, or since `accept`.
    #[serde(skip)]
    fresh: u64,
    /// The latest bursts in a row of which no ping could be judged.
    #[serde(skip)]
    unjudged_bursts: u64,
}

impl Detector {
    pub fn new(id: PairId, is_lost: bool) -> Self {
        Self { id, is_lost, ..Self::default() }
    }

    fn current(&self) -> Option<&Baseline> {
        self.baselines.iter().find(|baseline| baseline.method == self.method)
    }

    /// Puts `baseline` in the place of that of its method, and keeps the latest other one that has been learnt.
    fn install(&mut self, baseline: Baseline) {
        self.baselines.retain(|other| other.method != baseline.method && !other.blocks.is_empty());
        self.baselines.truncate(1);
        self.baselines.iter_mut().for_each(|other| other.lately = Vec::new());
        self.baselines.insert(0, baseline);
        self.is_lost = false;
    }

    /// Sets how the pair is measured from now on, and returns whether that has changed. Samples of two setups never
    /// mix.
    pub fn set_up(&mut self, Description { method, environment, cadence }: Description) -> bool {
        let has_changed = method != self.method || !changes(&self.environment, &environment).is_empty();
        // A route that cannot be traced for a while is taken to have stayed, so that its next change is seen.
        let routes = ROUTES.into_iter().filter_map(|name| self.environment.remove_entry(name));
        let environment = routes.chain(environment).collect();
        (self.method, self.environment, self.cadence) = (method, environment, cadence);
        if has_changed {
            self.forget_samples();
        }
        if has_changed && !self.is_lost && self.baselines.iter().all(|baseline| baseline.blocks.is_empty()) {
            self.accept();
        }
        has_changed
    }

    /// Frees the samples, and keeps the baselines.
    pub fn forget_samples(&mut self) {
        (self.history, self.fresh) = (History::default(), 0);
    }

    /// Takes `series` as its baseline, unless it has done so before. Returns whether it did.
    pub fn pin(&mut self, series: &Series) -> bool {
        let has_changed = self.pinned_ms.replace(series.saved_ms) != Some(series.saved_ms);
        if has_changed {
            let Series { method, environment, blocks, .. } = series.clone();
            let old = self.baselines.iter().find(|baseline| baseline.method == method);
            let regressed = old.filter(|old| old.is_regressed()).and_then(|old| old.regressed.clone());
            self.baselines.clear();
            self.install(Baseline { method, environment, blocks, regressed, ..Baseline::default() });
        }
        has_changed
    }

    /// Learns a new baseline from the bursts to come.
    pub fn accept(&mut self) {
        self.install(Baseline { method: self.method.clone(), ..Baseline::default() });
        self.fresh = 0;
    }

    fn bursts_in(&self, length: Duration) -> u64 {
        (length.div_duration_f64(self.cadence.interval).ceil() as u64).max(MIN_BURSTS)
    }

    /// Adds a block, and returns whether the verdict has changed.
    pub fn record(&mut self, block: Block, settings: &Settings) -> bool {
        let (learn, window) = (self.bursts_in(settings.learn), self.bursts_in(settings.window));
        let keep = self.bursts_in(HISTORY_LENGTH).max(learn.saturating_mul(2)).max(window.saturating_mul(3));
        let is_a_burst = block.bursts > 0;
        (self.seen_ms, self.fresh) = (block.end_ms, self.fresh + u64::from(block.bursts));
        let is_unjudged = block.unjudged.is_some_and(|pings| pings > 0);
        self.unjudged_bursts = if is_a_burst { 0 } else { self.unjudged_bursts + u64::from(is_unjudged) };
        // A loop that keeps no timetable shows only by its cycles how many an interval holds.
        self.cadence.scheduled = self.cadence.scheduled.max(block.judged - block.missed.min(block.judged));
        self.history.push(block, keep as f64 * self.cadence.scheduled as f64);
        let stride = window.min(learn) / VERDICTS_PER_WINDOW;
        if !is_a_burst || !self.fresh.is_multiple_of(stride) {
            return false;
        }
        let Some(baseline) = self.baselines.iter_mut().find(|baseline| baseline.method == self.method) else {
            return false;
        };
        let was = baseline.regressed.clone();
        if baseline.blocks.is_empty() {
            let Some(blocks) = learnt(self.history.blocks(), self.fresh, learn) else { return false };
            (baseline.blocks, baseline.environment) = (blocks, self.environment.clone());
            baseline.regressed = Some(BTreeSet::new());
        } else if let Some((earlier, latest)) = split_newest(self.history.blocks(), window)
            && self.fresh >= window
        {
            let three_windows = split_newest(self.history.blocks(), window.saturating_mul(3)).map(|(_, newest)| newest);
            let three_windows = three_windows.filter(|blocks| bursts(blocks) <= self.fresh);
            baseline.judge(latest, three_windows, &self.environment, &settings.thresholds);
            if (self.fresh / stride).is_multiple_of(VERDICTS_PER_WINDOW) && bursts(earlier) >= learn {
                baseline.remember(earlier);
            }
        }
        baseline.regressed != was
    }

    /// Whether it is worse than any of its baselines.
    pub fn holds_a_regression(&self) -> bool {
        self.baselines.iter().any(Baseline::is_regressed)
    }

    pub fn status(&self, settings: &Settings) -> BaselineStatus {
        let ratio = |statistic| self.current().and_then(|it| it.ratios.get(&statistic).copied()).unwrap_or(f64::NAN);
        let [median, p99, first_median, jitter] =
            [Statistic::Median, Statistic::P99, Statistic::FirstMedian, Statistic::Jitter].map(ratio);
        let ratios = Ratios { median, p99, first_median, jitter };
        if self.is_lost {
            let reason =
                "the stored baselines were damaged; if its latency is as it should be, run `rdmapulse baseline accept`";
            return BaselineStatus {
                state: BaselineState::Unknown,
                suspects: vec![],
                ratios,
                reason: Some(reason.into()),
            };
        }
        let Some(baseline) = self.current() else {
            let learnt = self.baselines.iter().find(|baseline| !baseline.blocks.is_empty());
            let suspects = learnt.map(|baseline| changes(&baseline.method, &self.method)).unwrap_or_default();
            let reason = format!("{}; `rdmapulse baseline accept` learns a baseline for this", listed(&suspects));
            return BaselineStatus { state: BaselineState::NotComparable, suspects, ratios, reason: Some(reason) };
        };
        let progress = |length| format!("{} of {} bursts", self.fresh, self.bursts_in(length));
        if baseline.blocks.is_empty() {
            return BaselineStatus {
                state: BaselineState::Learning,
                suspects: vec![],
                ratios,
                reason: Some(progress(settings.learn)),
            };
        }
        let (state, reason) = match &baseline.regressed {
            None => (BaselineState::Learning, Some(format!("{} for a first verdict", progress(settings.window)))),
            Some(worse) if !worse.is_empty() => (
                BaselineState::Regressed,
                Some(format!("worse than the baseline in {}", listed(&Vec::from_iter(worse)))),
            ),
            Some(_) if self.unjudged_bursts >= self.bursts_in(settings.window) => (
                BaselineState::Undecided,
                Some("no ping of the last window could be judged; give each end an idle core and GPU".into()),
            ),
            Some(_) if baseline.doubt.is_some() => (BaselineState::Undecided, baseline.doubt.clone()),
            Some(_) if self.fresh < self.bursts_in(settings.window) => (
                BaselineState::Healthy,
                Some(format!("when last judged; {} for the next verdict", progress(settings.window))),
            ),
            Some(_) => (BaselineState::Healthy, None),
        };
        BaselineStatus { state, suspects: changes(&baseline.environment, &self.environment), ratios, reason }
    }

    /// Its samples as of `now_ms`.
    pub fn series(&self, now_ms: u64) -> Series {
        let (id, method, environment) = (self.id.clone(), self.method.clone(), self.environment.clone());
        Series { id, saved_ms: now_ms, method, environment, blocks: self.history.blocks().to_vec() }
    }

    /// Its samples as they were `age` before `now_ms`, if it was probed then. They start afresh at a restart and at a
    /// change of environment, so a baseline that was learnt by then stands in if too few are left.
    pub fn earlier_series(&self, now_ms: u64, age: Duration) -> Option<Series> {
        let mut series = self.series(now_ms);
        series.drop_last(age);
        let was_learnt = |it: &&Baseline| it.blocks.last().is_some_and(|block| block.end_ms <= series.saved_ms);
        let learnt = self.current().into_iter().chain(&self.baselines).find(was_learnt);
        if let Some(Baseline { method, environment, blocks, .. }) = learnt.filter(|_| !series.is_comparable()).cloned()
        {
            series = Series { method, environment, blocks, ..series };
        }
        (self.seen_ms.saturating_add(HISTORY_LENGTH.as_millis() as u64) >= series.saved_ms).then_some(series)
    }
}

/// A baseline from the newest `wanted` bursts, provided that many are `fresh` and some were timed.
fn learnt(history: &[Block], fresh: u64, wanted: u64) -> Option<Vec<Block>> {
    let (_, newest) = split_newest(history, wanted).filter(|_| fresh >= wanted)?;
    // The oldest block may reach back to before an `accept`.
    let mut blocks = newest[usize::from(bursts(newest) > fresh)..].to_vec();
    blocks.retain(|block| block.bursts > 0);
    even_out(&mut blocks, SAVED_BLOCKS);
    let is_known = Sample::while_up(&blocks).value(Statistic::Median).is_finite();
    is_known.then_some(blocks)
}
