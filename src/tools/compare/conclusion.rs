//! What a comparison finds of one pair, or as a whole. Each conclusion is the reason for one verdict.

use serde::Serialize;

use crate::measure::verdict::Verdict;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    /// Something is better beyond doubt, and nothing is worse.
    #[strum(to_string = "improved")]
    Improved,
    /// Nothing is worse.
    #[strum(to_string = "ok")]
    Ok,
    /// The samples are too few, too old or too noisy to tell.
    #[strum(to_string = "too little data")]
    TooLittleData,
    /// The two were not measured alike.
    #[strum(to_string = "not comparable")]
    NotComparable,
    /// Something is worse beyond doubt.
    #[strum(to_string = "regressed")]
    Regressed,
}

impl Conclusion {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Improved | Self::Ok => Verdict::Pass,
            Self::Regressed => Verdict::Fail,
            Self::TooLittleData | Self::NotComparable => Verdict::Undecided,
        }
    }
}
