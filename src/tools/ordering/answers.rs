//! Turns the counts of arrivals into answers about placement and completions.

use serde::{Deserialize, Serialize};

use crate::measure::ping::trace::Findings;

/// The answer to one question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Answer {
    Yes,
    No,
    /// It did not happen in this run, which does not show that it cannot.
    NotSeen,
    /// The evidence does not decide it.
    Unclear,
    /// A NIC lacks the operation.
    Unsupported,
}

/// An answer with its evidence, or why there can be none.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Finding<T> {
    Measured(T),
    Unsupported {
        /// Always [`Answer::Unsupported`].
        answer: Answer,
        /// What is lacking, and where.
        cause: String,
    },
}

impl<T> Finding<T> {
    /// The answer with its evidence, if there is one.
    pub fn measured(&self) -> Option<&T> {
        match self {
            Self::Measured(it) => Some(it),
            Self::Unsupported { .. } => None,
        }
    }
}

/// Whether the pieces of a large WRITE are placed out of order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placement {
    /// Never [`Answer::No`]: an idle fabric may never reorder.
    pub answer: Answer,
    /// The messages whose arrival was watched, at both ends together.
    pub watched: u64,
    /// The messages in which a piece was seen before an earlier one.
    pub displaced: u64,
    /// The most pieces that any one piece has overtaken.
    pub farthest_pieces: u64,
}

/// Whether receives complete in order, with their data whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Completions {
    /// [`Answer::Yes`] if every receive completed in order and whole.
    pub answer: Answer,
    /// The completions seen at both ends together.
    pub completions: u64,
    /// The completions that came out of order.
    pub misordered: u64,
    /// The completions whose data was not yet whole.
    pub torn: u64,
}

impl From<Findings> for Placement {
    fn from(Findings { watched, displaced, farthest, .. }: Findings) -> Self {
        let answer = match (displaced, watched) {
            (1.., _) => Answer::Yes,
            (0, 1..) => Answer::NotSeen,
            (0, 0) => Answer::Unclear,
        };
        Self { answer, watched, displaced, farthest_pieces: farthest }
    }
}

impl From<Findings> for Completions {
    fn from(Findings { completions, misordered, torn, .. }: Findings) -> Self {
        let answer = match (misordered.max(torn), completions) {
            (1.., _) => Answer::No,
            (0, 1..) => Answer::Yes,
            (0, 0) => Answer::Unclear,
        };
        Self { answer, completions, misordered, torn }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_evidence_is_no_answer() {
        let nothing = Findings::default();
        assert_eq!([Placement::from(nothing).answer, Completions::from(nothing).answer], [Answer::Unclear; 2]);
    }
}
