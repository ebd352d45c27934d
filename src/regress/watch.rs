//! Learns the baseline of one pair, and judges its latest bursts against it. Plain logic that is handed the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::block::{Block, bursts, even_out};
use super::document::{LEAST_BURSTS, Series};
use super::estimate::{Sample, Statistic};
use super::history::{History, split_newest, thirds};
use super::identity::{DEADLINE, Fields, PairId, Setup, changes, listed};
use super::judge::Contrast;
use super::settings::{Settings, Thresholds};
use super::status::{Ratios, State, Status};
use crate::ping::spec::Spec;

/// How much probing `baseline save` can reach back over.
const KEPT: Duration = Duration::from_secs(3600);
const LOOKS_PER_WINDOW: u64 = 12;
/// The chance that a bound is wrong, at each look.
const RISK: f64 = 1e-3;
/// In thresholds: what each third of a window must show, so that a brief spike raises nothing.
const SUSTAINED: f64 = 0.5;
/// In thresholds: what a statistic must come back under.
const RECOVERED: f64 = 0.8;

/// What a pair was like under one method, and how it last compared.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Baseline {
    method: Fields,
    environment: Fields,
    /// None while it is being learnt.
    blocks: Vec<Block>,
    /// What is worse. `None` before the first verdict.
    regressed: Option<BTreeSet<Statistic>>,
    ratios: BTreeMap<Statistic, f64>,
}

/// All that is known of a pair. What is serialised outlasts a restart.
#[derive(Default, Serialize, Deserialize)]
pub struct Watch {
    #[serde(flatten)]
    pub id: PairId,
    /// When it was last probed or tried.
    pub seen_ms: u64,
    method: Fields,
    environment: Fields,
    /// Two at most, so that one outlasts a spell on another engine.
    baselines: Vec<Baseline>,
    /// When the pinned baseline that it last took was saved.
    pinned_ms: Option<u64>,
    #[serde(skip)]
    pub spec: Spec,
    #[serde(skip)]
    history: History,
    /// Bursts since the method or the environment changed, or since `accept`.
    #[serde(skip)]
    fresh: u64,
}

impl Baseline {
    /// Judges `window`. `earlier` are the bursts that came just before it.
    fn judge(&mut self, earlier: &[Block], window: &[Block], same_deadline: bool, thresholds: &Thresholds) {
        let (before, after) = (Sample::while_up(&self.blocks), Sample::while_up(window));
        let contrast = Contrast { before: &before, after: &after, thresholds };
        let is_sustained = |statistic| {
            let excess = |third| contrast.excess_of(statistic, Sample::while_up(third).rough_value(statistic));
            thirds(window).into_iter().all(|third| excess(third) > SUSTAINED)
        };
        // Drift since the baseline can hide a part of a step, which then still shows against the time before it.
        let is_a_step = |statistic| {
            bursts(earlier) >= bursts(window)
                && Contrast { before: &Sample::while_up(earlier), ..contrast }.finding(statistic, RISK).regressed
        };
        let regressed = self.regressed.get_or_insert_default();
        for statistic in Statistic::iter().filter(|&it| same_deadline || it != Statistic::MissRate) {
            let excess = contrast.excess(statistic);
            if excess < RECOVERED {
                regressed.remove(&statistic);
            } else if excess > 1.0
                && !regressed.contains(&statistic)
                && is_sustained(statistic)
                && (contrast.finding(statistic, RISK).regressed || is_a_step(statistic))
            {
                regressed.insert(statistic);
            }
        }
        let ratios = Statistic::iter().map(|statistic| (statistic, after.value(statistic) / before.value(statistic)));
        self.ratios = ratios.filter(|(_, ratio)| ratio.is_finite()).collect();
    }
}

impl Watch {
    /// Of a pair that has never been seen.
    pub fn new(id: PairId) -> Self {
        Self { id, ..Self::default() }
    }

    fn current(&self) -> Option<&Baseline> {
        self.baselines.iter().find(|baseline| baseline.method == self.method)
    }

    /// Puts `baseline` in the place of that of its method, and keeps the latest other one that has been learnt.
    fn install(&mut self, baseline: Baseline) {
        self.baselines.retain(|other| other.method != baseline.method && !other.blocks.is_empty());
        self.baselines.truncate(1);
        self.baselines.insert(0, baseline);
    }

    /// Says how it is measured from now on, and returns whether that is news. Samples of two setups never mix.
    pub fn set_up(&mut self, setup: &Setup, environment: Fields) -> bool {
        let now = (setup.method(), setup.surroundings(environment));
        let is_news = (&now.0, &now.1) != (&self.method, &self.environment);
        (self.spec, (self.method, self.environment)) = (setup.spec, now);
        if is_news {
            self.forget_samples();
        }
        if is_news && self.baselines.iter().all(|baseline| baseline.blocks.is_empty()) {
            self.accept();
        }
        is_news
    }

    /// Frees all but its baselines.
    pub fn forget_samples(&mut self) {
        (self.history, self.fresh) = (History::default(), 0);
    }

    /// Takes `series` as its baseline, unless it has done so before. Returns whether it did.
    pub fn pin(&mut self, series: &Series) -> bool {
        let is_news = self.pinned_ms.replace(series.saved_ms) != Some(series.saved_ms);
        if is_news {
            let Series { method, environment, blocks, .. } = series.clone();
            let old = self.baselines.iter().find(|baseline| baseline.method == method);
            let regressed = old.and_then(|old| old.regressed.clone()).filter(|worse| !worse.is_empty());
            self.baselines.clear();
            self.install(Baseline { method, environment, blocks, regressed, ratios: BTreeMap::new() });
        }
        is_news
    }

    /// Learns a new baseline from the bursts to come.
    pub fn accept(&mut self) {
        self.install(Baseline { method: self.method.clone(), ..Baseline::default() });
        self.fresh = 0;
    }

    fn bursts_in(&self, length: Duration) -> u64 {
        (length.div_duration_f64(self.spec.interval).ceil() as u64).max(LEAST_BURSTS)
    }

    /// Adds a block, and returns whether the verdict has changed.
    pub fn record(&mut self, block: Block, settings: &Settings) -> bool {
        let (learn, window) = (self.bursts_in(settings.learn), self.bursts_in(settings.window));
        let keep = self.bursts_in(KEPT).max(learn.saturating_mul(2)).max(window.saturating_mul(3));
        let is_a_burst = block.bursts > 0;
        (self.seen_ms, self.fresh) = (block.end_ms, self.fresh + u64::from(block.bursts));
        if block.weight() > 0.0 {
            self.history.push(block, keep as f64 * f64::from(self.spec.scheduled()));
        }
        if !is_a_burst || !self.fresh.is_multiple_of(window.min(learn) / LOOKS_PER_WINDOW) {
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
            let same_deadline = baseline.environment.get(DEADLINE) == self.environment.get(DEADLINE);
            baseline.regressed.iter_mut().for_each(|it| it.retain(|&it| same_deadline || it != Statistic::MissRate));
            baseline.judge(earlier, latest, same_deadline, &settings.thresholds);
        }
        baseline.regressed != was
    }

    /// Whether it is worse than any of its baselines.
    pub fn holds_a_regression(&self) -> bool {
        self.baselines.iter().flat_map(|baseline| &baseline.regressed).any(|worse| !worse.is_empty())
    }

    /// How it stands.
    pub fn status(&self, settings: &Settings) -> Status {
        let ratio = |statistic| self.current().and_then(|it| it.ratios.get(&statistic).copied()).unwrap_or(f64::NAN);
        let [median, p99, first_median, jitter] =
            [Statistic::Median, Statistic::P99, Statistic::FirstMedian, Statistic::Jitter].map(ratio);
        let ratios = Ratios { median, p99, first_median, jitter };
        let Some(baseline) = self.current() else {
            let learnt = self.baselines.iter().find(|baseline| !baseline.blocks.is_empty());
            let suspects = learnt.map(|baseline| changes(&baseline.method, &self.method)).unwrap_or_default();
            let reason = format!("{}; `rdmapulse baseline accept` learns a baseline for this", listed(&suspects));
            return Status { state: State::NotComparable, suspects, ratios, reason: Some(reason) };
        };
        let progress = |length| format!("{} of {} bursts", self.fresh, self.bursts_in(length));
        if baseline.blocks.is_empty() {
            return Status { state: State::Learning, suspects: vec![], ratios, reason: Some(progress(settings.learn)) };
        }
        let (state, reason) = match &baseline.regressed {
            None => (State::Learning, Some(format!("{} for a first verdict", progress(settings.window)))),
            Some(worse) if !worse.is_empty() => {
                (State::Regressed, Some(format!("worse than the baseline in {}", listed(&Vec::from_iter(worse)))))
            }
            Some(_) if self.fresh < self.bursts_in(settings.window) => {
                (State::Healthy, Some(format!("when last judged; {} for the next verdict", progress(settings.window))))
            }
            Some(_) => (State::Healthy, None),
        };
        Status { state, suspects: changes(&baseline.environment, &self.environment), ratios, reason }
    }

    /// Its samples as of `now_ms`.
    pub fn series(&self, now_ms: u64) -> Series {
        let (id, method, environment) = (self.id.clone(), self.method.clone(), self.environment.clone());
        Series { id, saved_ms: now_ms, method, environment, blocks: self.history.blocks().to_vec() }
    }
}

/// A baseline from the newest `fresh` bursts, if they are `wanted` at least and some were timed.
fn learnt(history: &[Block], fresh: u64, wanted: u64) -> Option<Vec<Block>> {
    let (_, newest) = split_newest(history, wanted).filter(|_| fresh >= wanted)?;
    // The oldest block may reach back to before an `accept`.
    let mut blocks = newest[usize::from(bursts(newest) > fresh)..].to_vec();
    blocks.retain(|block| block.bursts > 0);
    even_out(&mut blocks);
    blocks.shrink_to_fit();
    let is_known = Sample::while_up(&blocks).value(Statistic::Median).is_finite();
    is_known.then_some(blocks)
}
