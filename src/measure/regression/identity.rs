//! Which pair was measured, how, and on what.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::measure::fields::Fields;
use crate::measure::method::Method;
use crate::measure::ping::spec::{BACKGROUND, Posting, Spec};

/// The field of an environment that says what a miss is.
pub(crate) const DEADLINE: &str = "deadline";

/// One probe on one pair.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PairId {
    pub node: String,
    pub device: String,
    pub port: String,
    pub peer: String,
    pub peer_device: String,
    pub peer_port: String,
    pub probe: String,
}

impl PairId {
    /// The id under which a control loop's samples are stored. No pair has an empty port.
    pub fn of_loop(node: &str, name: &str) -> Self {
        Self { node: node.into(), device: "loop".into(), probe: name.into(), ..Self::default() }
    }

    pub fn is_loop(&self) -> bool {
        self.device == "loop" && self.port.is_empty()
    }
}

impl fmt::Display for PairId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, device, port, peer, peer_device, peer_port, probe } = self;
        if self.is_loop() {
            return write!(f, "{node} loop {probe}");
        }
        write!(f, "{node} {device}:{port} > {peer} {peer_device}:{peer_port} {probe}")
    }
}

/// What the regression detector must know of a pair or a loop.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// All that must be the same for two sets of samples to be comparable.
    pub method: Fields,
    pub environment: Fields,
    pub cadence: Cadence,
}

/// How samples arrive.
#[derive(Clone, Copy, Debug)]
pub struct Cadence {
    /// From one burst to the next.
    pub interval: Duration,
    /// The pings that an interval holds.
    pub scheduled: u64,
    /// Whether a burst's first ping is kept apart from the others.
    pub has_cold_first: bool,
}

impl Default for Cadence {
    fn default() -> Self {
        Self::of(&Spec::default())
    }
}

impl Cadence {
    fn of(spec: &Spec) -> Self {
        Self { interval: spec.interval, scheduled: spec.scheduled().into(), has_cold_first: spec.burst > 1 }
    }
}

/// How a pair is measured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    pub method: Method,
    pub spec: Spec,
}

impl Setup {
    pub fn describe(&self, environment: Fields) -> Description {
        let (method, environment) = (self.method_fields(), self.environment_fields(environment));
        Description { method, environment, cadence: Cadence::of(&self.spec) }
    }

    /// All that must be the same for two sets of samples to be comparable.
    pub fn method_fields(&self) -> Fields {
        let Spec { op, size, batch, burst, interval, pace, posting, continuous, background, .. } = self.spec;
        let fields = [
            ("engine", Some(self.method.engine.clone())),
            ("peer_engine", Some(self.method.peer_engine.clone())),
            ("fabric", Some(self.method.fabric.to_string())),
            ("queues", self.method.gpu_queues[0].then(|| "gpu".into())),
            ("peer_queues", self.method.gpu_queues[1].then(|| "gpu".into())),
            ("op", Some(op.to_string())),
            ("size", Some(size.to_string())),
            ("batch", Some(batch.to_string())),
            ("burst", Some(burst.to_string())),
            ("interval", Some(humantime::format_duration(interval).to_string())),
            ("pace", pace.map(|pace| humantime::format_duration(pace).to_string())),
            ("posting", Some(if posting == Posting::Built { "built" } else { "staged" }.into())),
            ("continuous", continuous.then(|| "true".into())),
            (BACKGROUND, background.then(|| "true".into())),
        ];
        fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    /// `environment` with the probe's limits, and without what the method holds.
    pub fn environment_fields(&self, mut environment: Fields) -> Fields {
        let method = self.method_fields();
        environment.retain(|field, _| !method.contains_key(field));
        let limits = [(DEADLINE, self.spec.deadline), ("timeout", self.spec.timeout)];
        environment.extend(limits.map(|(name, limit)| (name.into(), humantime::format_duration(limit).to_string())));
        environment
    }
}

/// Joins items with commas.
pub(crate) fn listed(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
