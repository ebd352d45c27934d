//! What moves the figures of a sound path: the clocks, a job on the GPU, and the port's load. Only samples of like
//! conditions are compared.

use std::fmt;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Across one step, the median of a kernel's pings moves by about 2%.
const GPU_CLOCK_STEP_MHZ: u16 = 200;
const CPU_CLOCK_STEP_MHZ: u16 = 400;
/// A clock stays in its step until it is this share of a step from its middle, so one on a border does not flap.
const STEP_KEPT_WITHIN: f64 = 0.75;
/// A GPU that has lowered its clock for lack of work runs below this.
const IDLE_CLOCK_BELOW_MHZ: u16 = 800;
/// A port counts as loaded from this share of its link's rate.
const LOADED_FROM: f64 = 0.01;

/// Why the driver holds a GPU's clock down, from the mildest reason to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, TS)]
#[serde(rename_all = "snake_case")]
pub enum Throttling {
    /// This is usual under a heavy job.
    #[strum(to_string = "its power cap")]
    PowerCap,
    #[strum(to_string = "heat")]
    Heat,
    /// The hardware has at least halved the clock, as when the power supply asks for that.
    #[strum(to_string = "a hardware slowdown")]
    Hardware,
}

/// What one port runs under at one moment. What is unknown, or does not apply, is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct PortConditions {
    pub gpu_clock_mhz: Option<u16>,
    pub gpu_has_job: Option<bool>,
    pub gpu_throttling: Option<Throttling>,
    /// It is known only where a CPU thread posts the pings or rings their doorbell.
    pub cpu_clock_mhz: Option<u16>,
    /// The traffic of its busier direction, as a share of its link's rate.
    pub load: Option<f64>,
}

impl PortConditions {
    fn is_loaded(self) -> bool {
        self.load.is_some_and(|load| load >= LOADED_FROM)
    }

    /// Whether a job is seen on its GPU or in its traffic.
    pub fn is_busy(self) -> bool {
        self.gpu_has_job == Some(true) || self.is_loaded()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// One end's part of [`Conditions`]. Clocks are rounded to a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
struct End {
    #[serde(skip_serializing_if = "is_default")]
    gpu_clock_mhz: Option<u16>,
    #[serde(skip_serializing_if = "is_default")]
    has_job: bool,
    #[serde(skip_serializing_if = "is_default")]
    cpu_clock_mhz: Option<u16>,
}

/// The conditions of a pair, coarse enough that many samples share them. The default is that none were recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    #[serde(skip_serializing_if = "is_default")]
    own: End,
    #[serde(skip_serializing_if = "is_default")]
    peer: End,
    /// Whether either port is loaded.
    #[serde(skip_serializing_if = "is_default")]
    pub is_loaded: bool,
}

fn in_steps(mhz: Option<u16>, step: u16, before: Option<u16>) -> Option<u16> {
    let mhz = mhz?;
    let is_near = |before: &u16| f64::from(before.abs_diff(mhz)) <= STEP_KEPT_WITHIN * f64::from(step);
    Some(before.filter(is_near).unwrap_or(mhz.saturating_add(step / 2) / step * step))
}

impl End {
    fn after(self, port: PortConditions) -> Self {
        Self {
            gpu_clock_mhz: in_steps(port.gpu_clock_mhz, GPU_CLOCK_STEP_MHZ, self.gpu_clock_mhz),
            has_job: port.gpu_has_job == Some(true),
            cpu_clock_mhz: in_steps(port.cpu_clock_mhz, CPU_CLOCK_STEP_MHZ, self.cpu_clock_mhz),
        }
    }

    fn parts(self) -> Vec<String> {
        let state = if self.has_job { "busy" } else { "idle" };
        let gpu = self.gpu_clock_mhz.map(|mhz| format!("{state} GPU at {mhz} MHz"));
        gpu.into_iter().chain(self.cpu_clock_mhz.map(|mhz| format!("CPU at {mhz} MHz"))).collect()
    }
}

impl Conditions {
    /// The conditions that follow these, once the two ports are as given.
    pub fn after(self, own: PortConditions, peer: PortConditions) -> Self {
        let is_loaded = own.is_loaded() || peer.is_loaded();
        Self { own: self.own.after(own), peer: self.peer.after(peer), is_loaded }
    }

    /// Whether nothing is recorded. Benchmarks, loops and the releases up to 0.3.0 record nothing.
    pub fn is_unrecorded(&self) -> bool {
        is_default(self)
    }

    pub fn has_job(self) -> bool {
        self.own.has_job || self.peer.has_job
    }

    /// Whether samples with no recorded conditions can stand in for samples of these. They were taken at full clocks.
    pub fn resembles_unrecorded(self) -> bool {
        let is_at_idle_clock = |end: End| end.gpu_clock_mhz.is_some_and(|mhz| mhz < IDLE_CLOCK_BELOW_MHZ);
        !self.is_loaded && !is_at_idle_clock(self.own) && !is_at_idle_clock(self.peer)
    }
}

/// Such as `busy GPU at 1400 MHz, peer's idle GPU at 400 MHz, loaded`. It is empty if nothing is recorded.
impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = self.own.parts();
        parts.extend(self.peer.parts().iter().map(|part| format!("peer's {part}")));
        parts.extend(self.is_loaded.then(|| "loaded".into()));
        f.write_str(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_on_the_border_of_two_steps_stays_in_one() {
        let mut conditions = Conditions::default();
        let steps = [1480, 1515, 1470, 1545, 1560, 1490, 345].map(|mhz| {
            let port = PortConditions { gpu_clock_mhz: Some(mhz), ..PortConditions::default() };
            conditions = conditions.after(port, PortConditions::default());
            conditions.own.gpu_clock_mhz.unwrap()
        });
        assert_eq!(steps, [1400, 1400, 1400, 1400, 1600, 1600, 400]);
    }

    #[test]
    fn conditions_are_told_in_words_and_stored_without_what_is_unknown() {
        let own = PortConditions {
            gpu_clock_mhz: Some(1980),
            gpu_has_job: Some(true),
            load: Some(0.002),
            ..PortConditions::default()
        };
        let peer = PortConditions { cpu_clock_mhz: Some(3100), load: Some(0.4), ..PortConditions::default() };
        let conditions = Conditions::default().after(own, peer);
        assert_eq!(conditions.to_string(), "busy GPU at 2000 MHz, peer's CPU at 3200 MHz, loaded");
        let stored = r#"{"own":{"gpu_clock_mhz":2000,"has_job":true},"peer":{"cpu_clock_mhz":3200},"is_loaded":true}"#;
        assert_eq!(serde_json::to_string(&conditions).unwrap(), stored);
        assert_eq!(serde_json::from_str::<Conditions>(stored).unwrap(), conditions);
    }
}
