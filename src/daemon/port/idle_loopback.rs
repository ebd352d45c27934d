//! A port's loopback while the port has no job and no load. Those times depend on neither the topology nor anybody's
//! traffic, so they can be held against those of other hosts.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::measure::conditions::{Conditions, PortConditions};
use crate::measure::fields::Fields;
use crate::measure::ping::outcome::Ping;
use crate::measure::stats::distribution::Distribution;
use crate::measure::stats::window::SlidingWindow;

const LEAST_SAMPLES: u64 = 64;
/// The fields of a port's environment that make a sound loopback quicker or slower.
const HARDWARE: [&str; 4] = ["fabric", "nic_model", "gpu_model", "memory"];

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct IdleLoopback {
    pub median_seconds: f64,
    /// The hardware and the clocks, in words. Only ports that agree in these are compared.
    pub conditions: String,
}

/// The times since the port's conditions last changed, within the window.
pub(super) struct IdleTimes {
    conditions: Conditions,
    description: String,
    times: SlidingWindow<Distribution>,
}

impl IdleTimes {
    pub(super) fn new(window: Duration) -> Self {
        Self { conditions: Conditions::default(), description: String::new(), times: SlidingWindow::new(window) }
    }

    pub(super) fn add(&mut self, pings: &[Ping], port: PortConditions, environment: &Fields, now: Instant) {
        self.conditions = self.conditions.after(port, PortConditions::default());
        let mut parts = Vec::from_iter(HARDWARE.iter().filter_map(|name| environment.get(*name).cloned()));
        if !self.conditions.is_unrecorded() {
            parts.push(self.conditions.to_string());
        }
        let description = parts.join(", ");
        if description != self.description {
            self.description = description;
            self.times.clear();
        } else if !port.is_busy() {
            let times = self.times.current(now);
            pings.iter().for_each(|ping| times.add(ping));
        }
    }

    pub(super) fn figures(&self, now: Instant) -> Option<IdleLoopback> {
        let mut all = Distribution::default();
        self.times.live(now).for_each(|slice| all.merge(slice));
        let median_seconds = all.quantile(500);
        (all.count() >= LEAST_SAMPLES && median_seconds > 0.0)
            .then(|| IdleLoopback { median_seconds, conditions: self.description.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::ping::outcome::Outcome;

    #[test]
    fn a_port_with_a_job_or_a_load_has_no_figure_and_its_times_are_left_out_afterwards() {
        let (mut idle, now) = (IdleTimes::new(Duration::from_secs(300)), Instant::now());
        let mut after = |port, rtt_ns| {
            for _ in 0..3 {
                let environment = [("fabric".into(), "roce".into()), ("firmware".into(), "1".into())].into();
                idle.add(&[Ping::measured(Outcome::Ok, rtt_ns); 100], port, &environment, now);
            }
            idle.figures(now).map(|it| ((it.median_seconds * 1e6).round(), it.conditions))
        };
        let quiet = PortConditions { gpu_clock_mhz: Some(345), gpu_has_job: Some(false), ..Default::default() };
        let sound = Some((2.0, "roce, idle GPU at 400 MHz".into()));
        assert_eq!(after(quiet, 2000), sound);
        for busy in [PortConditions { gpu_has_job: Some(true), ..quiet }, PortConditions { load: Some(0.3), ..quiet }] {
            assert_eq!(after(busy, 30_000), None);
            assert_eq!(after(quiet, 2000), sound);
        }
    }
}
