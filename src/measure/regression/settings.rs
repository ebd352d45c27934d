//! The `[baseline]` table of the config, and the thresholds that `compare` shares with it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::units;

const MAX_LENGTH: Duration = Duration::from_secs(7 * 86_400);

/// An increase as a share, written `0.05` or `5%`. It may be over 100%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rise(pub f64);

impl FromStr for Rise {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A bare 10 could mean 10% or tenfold.
        let (number, max) = match text.trim().strip_suffix('%') {
            Some(percent) => (format!("{}e-2", percent.trim()), 1e6),
            None => (text.trim().into(), 1.0),
        };
        let rise = number.parse().ok().filter(|&rise| rise > 0.0 && rise <= max);
        rise.map(Self).ok_or_else(|| format!("{text} is not a rise above zero; write it like 0.05, \"5%\" or \"200%\""))
    }
}

impl fmt::Display for Rise {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", (self.0 * 1e9).round() / 1e7)
    }
}

impl<'de> Deserialize<'de> for Rise {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(from)?;
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse).map_err(D::Error::custom)
    }
}

/// The rises that count as a regression, once they are shown beyond doubt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    /// The rise of a median, of first or of later pings, that is a regression.
    #[arg(long, value_name = "RISE", default_value_t = Self::default().median)]
    pub median: Rise,
    /// Likewise for the p99.
    #[arg(long, value_name = "RISE", default_value_t = Self::default().p99)]
    pub p99: Rise,
    /// Likewise for the jitter.
    #[arg(long, value_name = "RISE", default_value_t = Self::default().jitter)]
    pub jitter: Rise,
    /// Likewise for the miss rate, in points of all pings.
    #[arg(long, value_name = "RISE", default_value_t = Self::default().miss_rate)]
    pub miss_rate: Rise,
    /// Likewise for the time spent in stalls of 10 ms or more, in points of all the time.
    #[arg(long, value_name = "RISE", default_value_t = Self::default().stalled)]
    #[serde(skip_deserializing)]
    pub stalled: Rise,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { median: Rise(0.05), p99: Rise(0.25), jitter: Rise(0.5), miss_rate: Rise(0.001), stalled: Rise(0.01) }
    }
}

/// How the daemon learns and judges.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A file of `baseline save`. Its pairs are judged against it, and the others learn.
    pub file: Option<PathBuf>,
    /// How much probing makes a baseline.
    #[serde(deserialize_with = "units::duration")]
    pub learn: Duration,
    /// How much of the latest probing is judged against it.
    #[serde(deserialize_with = "units::duration")]
    pub window: Duration,
    /// What counts as a regression.
    pub thresholds: Thresholds,
}

impl Default for Settings {
    fn default() -> Self {
        let (learn, window) = (Duration::from_secs(900), Duration::from_secs(240));
        Self { file: None, learn, window, thresholds: Thresholds::default() }
    }
}

impl Settings {
    /// Refuses what cannot work, naming the key and the fix.
    pub fn check(&self) -> Result<(), String> {
        for (key, length) in [("learn", self.learn), ("window", self.window)] {
            if length.is_zero() || length > MAX_LENGTH {
                return Err(format!("baseline.{key} is {length:?}; it must be above zero and at most 7 days"));
            }
        }
        Ok(())
    }
}
