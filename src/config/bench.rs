//! What a benchmark may ask of a daemon.

use serde::Deserialize;

use crate::base::error::{Fault, Refusal};
use crate::base::units::Seconds;
use crate::measure::ping::spec::Spec;
use crate::measure::schedule::budget::{Policy, SWITCH_COST};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bench {
    pub max_pings: u64,
    /// In gigabits a second.
    pub max_load: f64,
}

impl Default for Bench {
    fn default() -> Self {
        Self { max_pings: 1_000_000, max_load: 0.0 }
    }
}

impl Bench {
    /// For a server that was started to be measured.
    pub const UNCAPPED: Self = Self { max_pings: u64::MAX, max_load: f64::INFINITY };

    /// Refuses a run that is over a cap. `gpu` is the budget that would pay for it, if any.
    pub fn admit(&self, pings: u64, load_gbps: f64, spec: &Spec, gpu: Option<Policy>) -> Result<(), Fault> {
        let Self { max_pings, max_load } = *self;
        if load_gbps > max_load {
            return Err(Refusal::OverLimits
                .because(format!("a load of {load_gbps} Gb/s is over bench.max_load, {max_load}; raise that there")));
        }
        if load_gbps == 0.0 && pings > max_pings {
            return Err(Refusal::TooManyPings
                .because(format!("{pings} pings are over bench.max_pings, {max_pings}; raise that there")));
        }
        let Some(policy) = gpu.filter(|policy| policy.share < 1.0 && spec.op.is_ping_pong()) else { return Ok(()) };
        let pinging = spec.pace.unwrap_or_default().max(spec.assumed_rtt()).as_secs_f64() * pings as f64;
        let needed = pinging * (1.0 + SWITCH_COST.div_duration_f64(policy.limit));
        let saved = policy.savings();
        if needed > saved.as_secs_f64() {
            return Err(Refusal::TooManyPings.because(format!(
                "{pings} pings would take about {} of its GPU, and gpu.budget allows {} at a time; \
                 use its cpu engine with --server-engine cpu",
                Seconds(needed),
                Seconds(saved.as_secs_f64())
            )));
        }
        Ok(())
    }
}
