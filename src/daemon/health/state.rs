//! The states that a pair or a loop can be found in. Each is the reason for one verdict.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::base::text::capitalised;
use crate::measure::verdict::Verdict;

/// The colour in which a state is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Bad,
    Warn,
    #[default]
    Idle,
    Good,
}

/// Worst first. `docs/reference/verdicts.md` describes each.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    TS,
)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Down,
    Damaged,
    Stopped,
    #[strum(to_string = "Corrupt payloads")]
    Corrupt,
    #[strum(to_string = "Under objective")]
    Missing,
    #[strum(to_string = "Misses in a row")]
    Runs,
    Regressed,
    Recovering,
    #[strum(to_string = "Some missed")]
    Doubtful,
    #[strum(to_string = "Peer stopped")]
    Away,
    #[strum(to_string = "Low coverage")]
    Uncovered,
    #[default]
    #[strum(to_string = "Too few so far")]
    Starting,
    #[strum(to_string = "Baseline in doubt")]
    Unproven,
    #[strum(to_string = "No objective")]
    Misses,
    Unsupported,
    Paused,
    #[strum(to_string = "On time")]
    Ok,
}

impl Health {
    /// A pair that is not probed, on purpose, has no verdict and takes nothing from those that have.
    pub fn verdict(self) -> Option<Verdict> {
        match self {
            Self::Down
            | Self::Damaged
            | Self::Stopped
            | Self::Corrupt
            | Self::Missing
            | Self::Runs
            | Self::Regressed
            | Self::Recovering => Some(Verdict::Fail),
            Self::Doubtful | Self::Away | Self::Uncovered | Self::Starting => Some(Verdict::Undecided),
            Self::Unproven | Self::Misses | Self::Ok => Some(Verdict::Pass),
            Self::Unsupported | Self::Paused => None,
        }
    }

    pub fn tone(self) -> Tone {
        match (self, self.verdict()) {
            (Self::Ok, _) => Tone::Good,
            (Self::Starting, _) | (_, None) => Tone::Idle,
            (_, Some(Verdict::Fail)) => Tone::Bad,
            _ => Tone::Warn,
        }
    }

    pub fn is_trouble(self) -> bool {
        matches!(self.tone(), Tone::Bad | Tone::Warn)
    }

    /// The verdict with its reason, such as `Fail: under objective`.
    pub fn label(self) -> String {
        let reason = self.to_string();
        match self.verdict() {
            Some(verdict) => {
                format!("{}: {}{}", capitalised(&verdict.to_string()), reason[..1].to_lowercase(), &reason[1..])
            }
            None => reason,
        }
    }
}
