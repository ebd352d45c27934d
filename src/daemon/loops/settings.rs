//! What a loop is held to: what the config says, or else what its program said.

use std::time::Duration;

use crate::config::{Config, Detail, Metrics};
use crate::measure::fields::Fields;
use crate::measure::loops::layout::{Header, MAX_DEADLINE};
use crate::measure::ping::spec::Spec;
use crate::measure::regression::identity::{Cadence, DEADLINE, Description};
use crate::measure::verdict::DEFAULT_OBJECTIVE;

/// The cycles of this much time count as one burst in a baseline.
const BLOCK_LENGTH: Duration = Duration::from_secs(1);

/// A loop whose settings change measures something else, and starts from zero.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopSettings {
    pub is_configured: bool,
    pub period: Option<Duration>,
    pub deadline: Duration,
    pub objective: f64,
    pub max_miss_run: Option<u32>,
    pub stopped_after: Duration,
    pub metrics: Metrics,
}

impl LoopSettings {
    pub fn new(config: &Config, name: &str, header: Option<&Header>) -> Self {
        let listed = config.loops.iter().find(|it| it.name == name);
        let (given, period) = (listed.cloned().unwrap_or_default(), header.and_then(|it| it.period));
        let deadline = given.deadline.or(header.and_then(|it| it.deadline)).or(period);
        let usual_silence = period.map_or(Duration::from_secs(10), |period| (3 * period).max(Duration::from_secs(2)));
        Self {
            is_configured: listed.is_some(),
            period,
            deadline: deadline.unwrap_or(Spec::default().deadline).min(MAX_DEADLINE),
            objective: given.objective.unwrap_or(DEFAULT_OBJECTIVE),
            max_miss_run: given.max_miss_run,
            stopped_after: given.stopped_after.unwrap_or(usual_silence),
            metrics: Metrics { detail: Detail::Full, ..config.metrics.clone() },
        }
    }

    /// From one block of its baseline to the next.
    pub(crate) fn block_length(&self) -> Duration {
        BLOCK_LENGTH.max(self.period.unwrap_or_default())
    }

    pub(crate) fn describe(&self, mut environment: Fields) -> Description {
        let (text, interval) = (|it| humantime::format_duration(it).to_string(), self.block_length());
        let mut method = Fields::from([("source".into(), "loop".into()), ("interval".into(), text(interval))]);
        method.extend(self.period.map(|period| ("period".into(), text(period))));
        environment.insert(DEADLINE.into(), text(self.deadline));
        let scheduled = self.period.map_or(1, |period| interval.div_duration_f64(period) as u64);
        Description { method, environment, cadence: Cadence { interval, scheduled, has_cold_first: false } }
    }
}
