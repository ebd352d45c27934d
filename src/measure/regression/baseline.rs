//! What a pair was like under one method and one set of conditions, and the rule by which a window is worse than that.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::block::{Block, SAVED_BLOCKS, even_out};
use super::comparable::Comparable;
use super::contrast::{Contrast, USUAL_UNJUDGED_SHARE};
use super::estimate::{Sample, Statistic};
use super::history::thirds;
use super::settings::Thresholds;
use crate::measure::conditions::Conditions;
use crate::measure::fields::Fields;
use crate::measure::verdict::RULED_OUT;

/// The chance that a bound is wrong, at each verdict. A median must also exceed its threshold, which is many times its
/// error. A tail can sit on the edge of a cluster of slow pings, where only the bound prevents a false alarm.
const MEDIAN_RISK: f64 = 1e-3;
const TAIL_RISK: f64 = 1e-4;
/// The share of its threshold by which each third of a window must be worse, so that a brief spike raises nothing.
const SUSTAINED: f64 = 0.5;
/// A median that wanders has wide bounds, and may never be proven worse by them. It has regressed all the same if it is
/// up by this many thresholds in each of three windows in a row.
const PERSISTENT: f64 = 1.3;
/// The share of its threshold that a statistic must come back under to have recovered.
const RECOVERED: f64 = 0.8;

/// A baseline, and how the pair last compared with it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub method: Fields,
    pub environment: Fields,
    #[serde(default, skip_serializing_if = "Conditions::is_unrecorded")]
    pub conditions: Conditions,
    /// When it was learnt or last judged against.
    #[serde(default)]
    pub judged_ms: u64,
    /// Empty while the baseline is being learnt. After that they never change.
    pub blocks: Vec<Block>,
    /// The last healthy hour. It can confirm a rise over `blocks`, and never excuses one.
    pub lately: Vec<Block>,
    /// The statistics that are worse, or `None` before the first verdict.
    pub regressed: Option<BTreeSet<Statistic>>,
    pub ratios: BTreeMap<Statistic, f64>,
    /// Why the last window cannot be called healthy, even if nothing in it has regressed.
    #[serde(default)]
    pub doubt: Option<String>,
}

impl Baseline {
    pub fn is_learnt(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// Whether the last verdict found anything worse.
    pub fn is_regressed(&self) -> bool {
        self.regressed.as_ref().is_some_and(|worse| !worse.is_empty())
    }

    /// Keeps `blocks` as what the pair was like lately, unless it has regressed.
    pub fn remember(&mut self, blocks: &[Block]) {
        if !self.is_regressed() {
            self.lately = blocks.to_vec();
            even_out(&mut self.lately, SAVED_BLOCKS / 2);
        }
    }

    /// Judges `window`, which was measured in `environment`. `three_windows` is the latest three, once there are so many.
    pub fn judge(
        &mut self,
        window: &[Block],
        three_windows: Option<&[Block]>,
        environment: &Fields,
        thresholds: &Thresholds,
    ) {
        let Some(latest) = window.last() else { return };
        self.judged_ms = latest.end_ms;
        let comparable =
            Comparable::new(&self.method, [&self.environment, environment], [self.conditions, latest.conditions]);
        let thresholds = &comparable.thresholds(thresholds);
        let (before, after) = (Sample::while_up(&self.blocks), Sample::while_up(window));
        let contrast = Contrast { before: &before, after: &after, thresholds };
        let stays_above = |blocks, statistic, least| {
            let excess = |third| contrast.excess_of(statistic, Sample::while_up(third).rough_value(statistic));
            thirds(blocks).into_iter().all(|third| excess(third) > least)
        };
        // Drift since the baseline can hide a part of a step, which then still shows against the time before it.
        let is_certain = |statistic| {
            let is_median = matches!(statistic, Statistic::Median | Statistic::FirstMedian);
            let risk = if is_median { MEDIAN_RISK } else { TAIL_RISK };
            let references = [&before, &Sample::while_up(&self.lately)];
            references.iter().any(|before| Contrast { before, ..contrast }.finding(statistic, risk).regressed)
                || statistic == Statistic::Median
                    && three_windows.is_some_and(|blocks| stays_above(blocks, statistic, PERSISTENT))
        };

        let regressed = self.regressed.get_or_insert_default();
        for statistic in Statistic::WATCHED {
            let excess = contrast.excess(statistic);
            if excess < RECOVERED || !comparable.has(statistic) {
                regressed.remove(&statistic);
            } else if excess > 1.0
                && !regressed.contains(&statistic)
                && stays_above(window, statistic, SUSTAINED)
                && is_certain(statistic)
            {
                regressed.insert(statistic);
            }
        }
        let risen = Statistic::WATCHED.into_iter().find(|&it| comparable.has(it) && contrast.excess(it) > RULED_OUT);
        let unproven =
            risen.map(|it| format!("the {it} is up by twice its threshold, but not yet for long or beyond doubt"));
        // On an idle host this share doubles and halves by itself. The verdict on the objective still counts every such ping.
        let lost_coverage = contrast.lost_coverage().filter(|_| after.unjudged_share() > USUAL_UNJUDGED_SHARE);
        self.doubt = lost_coverage.or(unproven);
        let ratios = Statistic::WATCHED
            .into_iter()
            .map(|statistic| (statistic, after.value(statistic) / before.value(statistic)));
        self.ratios = ratios.filter(|(_, ratio)| ratio.is_finite()).collect();
    }
}
