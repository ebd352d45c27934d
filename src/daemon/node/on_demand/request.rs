//! What a daemon is asked to probe, and what it answers.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::names::PortName;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::idle_loopback::IdleLoopback;
use crate::measure::regression::document::Series;

/// Three bursts must be able to miss, after the pair has connected.
pub const LENGTHS: RangeInclusive<Duration> = Duration::from_secs(5)..=Duration::from_secs(45);
/// The names of the probes of a test under load.
pub const QUIET: &str = "quiet";
pub const LOADED: &str = "loaded";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WantedPeer {
    /// The name that it must answer with.
    pub node: String,
    /// What the list of peers may call it.
    pub aliases: Vec<String>,
}

/// What to measure. A test under load asks for each in turn, so that all nodes do the same at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The node's usual pings, and a few large READs.
    #[default]
    Pings,
    /// Small READs, with nothing beside them.
    Quiet,
    /// The same READs, beside this many Gb/s each way on each pair.
    Loaded(f64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub peers: Vec<WantedPeer>,
    pub seconds: f64,
    /// While a pair is undecided, it goes on for up to this long in all.
    pub max_seconds: Option<f64>,
    #[serde(default)]
    pub step: Step,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Results {
    pub pairs: Vec<PairSnapshot>,
    /// The loopbacks of the ports that were idle meanwhile.
    #[serde(default)]
    pub loopbacks: Vec<(PortName, IdleLoopback)>,
    /// Why some of the pairs that were asked for are missing.
    pub left_out: Vec<String>,
    /// What `compare` needs of the pairs. Only the steps of a test under load have this.
    pub samples: Option<Vec<Series>>,
}
