//! Learns the baselines of one pair, and judges its latest bursts against the one of like conditions. Plain logic that is
//! handed the time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::block::{Block, SAVED_BLOCKS, bursts, by_conditions, even_out, in_order};
use super::document::{MIN_BURSTS, Series};
use super::estimate::{Sample, Statistic};
use super::history::split_newest;
use super::identity::{Cadence, Description, PairId, listed};
use super::recent::Recent;
use super::settings::Settings;
use super::status::{BaselineState, BaselineStatus, Ratios};
use crate::measure::conditions::Conditions;
use crate::measure::fields::{Fields, ROUTES, changes};

/// How much probing `baseline save` can reach back over.
pub const HISTORY_LENGTH: Duration = Duration::from_secs(3600);
const VERDICTS_PER_WINDOW: u64 = 12;
/// For each method. The one that was used longest ago makes room for a new one.
const MAX_BASELINES: usize = 16;

/// All that is known of a pair. What is serialised outlasts a restart.
#[derive(Default, Serialize, Deserialize)]
pub struct Detector {
    #[serde(flatten)]
    pub id: PairId,
    /// When it was last probed or tried.
    pub seen_ms: u64,
    method: Fields,
    environment: Fields,
    /// They are of two methods at most, so that they survive a period on another engine. A method that is still to learn
    /// its first has an empty one.
    baselines: Vec<Baseline>,
    /// When the pinned baseline that it last took was saved.
    pinned_ms: Option<u64>,
    /// Whether it may have had a baseline in a file that was damaged. It then learns none until `accept`.
    #[serde(default)]
    is_lost: bool,
    #[serde(skip)]
    pub cadence: Cadence,
    #[serde(skip)]
    recent: Recent,
    /// The latest bursts in a row of which no ping could be judged.
    #[serde(skip)]
    unjudged_bursts: u64,
}

impl Detector {
    pub fn new(id: PairId, is_lost: bool) -> Self {
        Self { id, is_lost, ..Self::default() }
    }

    /// The baselines of its present method.
    fn of_method(&self) -> impl Iterator<Item = &Baseline> + Clone {
        self.baselines.iter().filter(|baseline| baseline.method == self.method)
    }

    /// The index of the baseline that samples of `conditions` are judged against. One with no recorded conditions stands
    /// in until they have their own.
    fn reference_for(&self, conditions: Conditions) -> Option<usize> {
        let find = |wanted: Conditions| {
            self.baselines.iter().position(|it| it.method == self.method && it.is_learnt() && it.conditions == wanted)
        };
        find(conditions).or_else(|| find(Conditions::default()).filter(|_| conditions.resembles_unrecorded()))
    }

    /// The baseline whose verdict stands: the last that was judged against. Where conditions alternate within a window,
    /// it is the worst of those.
    fn in_force(&self, settings: &Settings) -> Option<&Baseline> {
        let learnt = self.of_method().filter(|baseline| baseline.is_learnt());
        let latest_ms = learnt.clone().map(|baseline| baseline.judged_ms).max()?;
        let recent = learnt.filter(|baseline| latest_ms - baseline.judged_ms < self.window_ms(settings) / 2);
        recent.max_by_key(|baseline| (baseline.is_regressed(), baseline.judged_ms))
    }

    /// Puts `baselines` in the place of those of `method`, and keeps those of the latest other method that has learnt any.
    fn install(&mut self, method: &Fields, baselines: Vec<Baseline>) {
        self.baselines.retain(|other| other.method != *method && other.is_learnt());
        let kept = self.baselines.first().map(|other| other.method.clone());
        self.baselines.retain(|other| Some(&other.method) == kept.as_ref());
        self.baselines.iter_mut().for_each(|other| other.lately = Vec::new());
        self.baselines.splice(..0, baselines);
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
        if has_changed && !self.is_lost && self.baselines.iter().all(|baseline| !baseline.is_learnt()) {
            self.accept();
        }
        has_changed
    }

    /// Frees the samples, and keeps the baselines.
    pub fn forget_samples(&mut self) {
        self.recent = Recent::default();
    }

    /// Takes `series` as its baselines, unless it has done so before. Returns whether it did.
    pub fn pin(&mut self, series: &Series) -> bool {
        let has_changed = self.pinned_ms.replace(series.saved_ms) != Some(series.saved_ms);
        if has_changed {
            let old = std::mem::take(&mut self.baselines);
            let baseline = |(conditions, blocks)| {
                let (method, environment) = (series.method.clone(), series.environment.clone());
                let old =
                    old.iter().find(|old| old.method == method && old.conditions == conditions && old.is_regressed());
                let (regressed, judged_ms) = old.map_or((None, 0), |old| (old.regressed.clone(), old.judged_ms));
                Baseline { method, environment, conditions, blocks, regressed, judged_ms, ..Baseline::default() }
            };
            self.install(&series.method, by_conditions(&series.blocks).into_iter().map(baseline).collect());
        }
        has_changed
    }

    /// Learns new baselines from the bursts to come.
    pub fn accept(&mut self) {
        let method = self.method.clone();
        self.install(&method, vec![Baseline { method: method.clone(), ..Baseline::default() }]);
        self.recent.outdate();
    }

    fn bursts_in(&self, length: Duration) -> u64 {
        (length.div_duration_f64(self.cadence.interval).ceil() as u64).max(MIN_BURSTS)
    }

    fn window_ms(&self, settings: &Settings) -> u64 {
        self.bursts_in(settings.window).saturating_mul(self.cadence.interval.as_millis() as u64)
    }

    /// Adds a block, and returns whether the verdict has changed or a baseline has been learnt.
    pub fn record(&mut self, block: Block, settings: &Settings) -> bool {
        let (learn, window) = (self.bursts_in(settings.learn), self.bursts_in(settings.window));
        let keep = self.bursts_in(HISTORY_LENGTH).max(learn.saturating_mul(2)).max(window.saturating_mul(3));
        let is_a_burst = block.bursts > 0;
        self.seen_ms = block.end_ms;
        let is_unjudged = block.unjudged.is_some_and(|pings| pings > 0);
        self.unjudged_bursts = if is_a_burst { 0 } else { self.unjudged_bursts + u64::from(is_unjudged) };
        // A loop that keeps no timetable shows only by its cycles how many an interval holds.
        self.cadence.scheduled = self.cadence.scheduled.max(block.judged - block.missed.min(block.judged));
        let window_ms = self.window_ms(settings);
        let fresh = self.recent.add(block, keep as f64 * self.cadence.scheduled as f64, window_ms).fresh;
        let stride = window.min(learn) / VERDICTS_PER_WINDOW;
        if !is_a_burst || !fresh.is_multiple_of(stride) || self.of_method().next().is_none() {
            return false;
        }
        let verdict = |detector: &Self| detector.in_force(settings).and_then(|baseline| baseline.regressed.clone());
        let was = verdict(self);
        self.judge(settings, (fresh / stride).is_multiple_of(VERDICTS_PER_WINDOW));
        let has_learnt = self.learn(settings);
        has_learnt || verdict(self) != was
    }

    /// Judges the latest window, if the present conditions have one and a baseline for it.
    fn judge(&mut self, settings: &Settings, ends_a_window: bool) {
        let (learn, window) = (self.bursts_in(settings.learn), self.bursts_in(settings.window));
        let Some(samples) = self.recent.latest().filter(|samples| samples.current >= window) else { return };
        let Some(index) = self.reference_for(samples.conditions) else { return };
        let Some((earlier, latest)) = split_newest(samples.history.blocks(), window) else { return };
        let three_windows = split_newest(samples.history.blocks(), window.saturating_mul(3)).map(|(_, newest)| newest);
        let three_windows = three_windows.filter(|blocks| bursts(blocks) <= samples.current);
        let baseline = &mut self.baselines[index];
        baseline.judge(latest, three_windows, &self.environment, &settings.thresholds);
        if ends_a_window && bursts(earlier) >= learn && baseline.conditions == samples.conditions {
            baseline.remember(earlier);
        }
    }

    /// Learns a baseline for the present conditions if they lack one, and returns whether it did. It learns none while a
    /// regression stands or may be about to show, since that would make the fault the new normal.
    fn learn(&mut self, settings: &Settings) -> bool {
        let Some(samples) = self.recent.latest() else { return false };
        let reference = self.reference_for(samples.conditions).map(|index| &self.baselines[index]);
        let is_unjudged = samples.current < self.bursts_in(settings.window);
        // A pinned baseline is not replaced, even if it only stands in.
        let stays = |it: &Baseline| it.conditions == samples.conditions || self.pinned_ms.is_some();
        if reference.is_some_and(|it| stays(it) || is_unjudged || it.doubt.is_some())
            || self.in_force(settings).is_some_and(Baseline::is_regressed)
        {
            return false;
        }
        let Some(blocks) = learnt(samples.history.blocks(), samples.fresh, self.bursts_in(settings.learn)) else {
            return false;
        };
        let new = Baseline {
            method: self.method.clone(),
            environment: self.environment.clone(),
            conditions: samples.conditions,
            blocks,
            regressed: Some(BTreeSet::new()),
            judged_ms: self.seen_ms,
            ..Baseline::default()
        };
        let mut all =
            Vec::from_iter(self.baselines.extract_if(.., |it| it.method == self.method).filter(Baseline::is_learnt));
        all.sort_by_key(|baseline| Reverse(baseline.judged_ms));
        all.truncate(MAX_BASELINES - 1);
        self.baselines.splice(..0, [new].into_iter().chain(all));
        true
    }

    /// Whether it is worse than any of its baselines.
    pub fn holds_a_regression(&self) -> bool {
        self.baselines.iter().any(Baseline::is_regressed)
    }

    pub fn status(&self, settings: &Settings) -> BaselineStatus {
        let in_force = self.in_force(settings);
        let ratio = |statistic| in_force.and_then(|it| it.ratios.get(&statistic).copied()).unwrap_or(f64::NAN);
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
        if self.of_method().next().is_none() {
            let learnt = self.baselines.iter().find(|baseline| baseline.is_learnt());
            let suspects = learnt.map(|baseline| changes(&baseline.method, &self.method)).unwrap_or_default();
            let reason = format!("{}; `rdmapulse baseline accept` learns a baseline for this", listed(&suspects));
            return BaselineStatus { state: BaselineState::NotComparable, suspects, ratios, reason: Some(reason) };
        }
        let latest = self.recent.latest();
        let (fresh, current) = latest.map_or((0, 0), |samples| (samples.fresh, samples.current));
        let has_reference = latest.is_none_or(|samples| self.reference_for(samples.conditions).is_some());
        let Some(baseline) = in_force.filter(|baseline| has_reference || baseline.is_regressed()) else {
            let under = latest.map(|samples| in_words(samples.conditions)).unwrap_or_default();
            let reason = format!("{fresh} of {} bursts{under}", self.bursts_in(settings.learn));
            return BaselineStatus { state: BaselineState::Learning, suspects: vec![], ratios, reason: Some(reason) };
        };
        let window = self.bursts_in(settings.window);
        let progress = format!("{current} of {window} bursts");
        let (state, reason) = match &baseline.regressed {
            None => (BaselineState::Learning, Some(format!("{progress} for a first verdict"))),
            Some(worse) if !worse.is_empty() => (
                BaselineState::Regressed,
                Some(format!(
                    "worse than the baseline in {}{}",
                    listed(&Vec::from_iter(worse)),
                    in_words(baseline.conditions)
                )),
            ),
            Some(_) if self.unjudged_bursts >= window => (
                BaselineState::Undecided,
                Some("no ping of the last window could be judged; give each end an idle core and GPU".into()),
            ),
            Some(_) if baseline.doubt.is_some() => (BaselineState::Undecided, baseline.doubt.clone()),
            Some(_) if current < window => {
                (BaselineState::Healthy, Some(format!("when last judged; {progress} for the next verdict")))
            }
            Some(_) => (BaselineState::Healthy, None),
        };
        BaselineStatus { state, suspects: changes(&baseline.environment, &self.environment), ratios, reason }
    }

    /// Its samples as of `now_ms`.
    pub fn series(&self, now_ms: u64) -> Series {
        let (id, method, environment) = (self.id.clone(), self.method.clone(), self.environment.clone());
        Series { id, saved_ms: now_ms, method, environment, blocks: self.recent.blocks(), carried_gbps: None }
    }

    /// Its samples as they were `age` before `now_ms`, if it was probed then. They start afresh at a restart and at a
    /// change of environment, so the baselines that were learnt by then stand in if too few are left.
    pub fn earlier_series(&self, now_ms: u64, age: Duration) -> Option<Series> {
        let mut series = self.series(now_ms);
        series.drop_last(age);
        let was_learnt = |it: &&Baseline| it.blocks.last().is_some_and(|block| block.end_ms <= series.saved_ms);
        let first = self.of_method().chain(&self.baselines).find(was_learnt);
        if let Some(Baseline { method, environment, .. }) = first.filter(|_| !series.is_comparable()).cloned() {
            let alike = self
                .baselines
                .iter()
                .filter(was_learnt)
                .filter(|it| it.method == method && it.environment == environment);
            let blocks = in_order(alike.map(|baseline| &baseline.blocks[..]));
            series = Series { method, environment, blocks, ..series };
        }
        (self.seen_ms.saturating_add(HISTORY_LENGTH.as_millis() as u64) >= series.saved_ms).then_some(series)
    }
}

/// The end of a sentence that names `conditions`, if any are recorded.
fn in_words(conditions: Conditions) -> String {
    if conditions.is_unrecorded() { String::new() } else { format!(" ({conditions})") }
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
