//! What is found of a pair, of a loop and of the whole node, as the snapshot holds it.

use serde::Serialize;

use super::health::{Health, Tone};

/// One thing that is wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Concern {
    /// It reads on from the name of the pair or the loop.
    pub what: String,
    /// What to do next, in whole sentences.
    pub advice: String,
}

/// How a pair or a loop is doing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    pub health: Health,
    /// Worst first. The first explains `health`, if that is bad or a warning.
    pub concerns: Vec<Concern>,
}

/// How the node is doing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Verdict {
    pub tone: Tone,
    pub title: String,
    /// The evidence, in a sentence or two.
    pub text: String,
    /// What to do next. A bad verdict and a warning always have this.
    pub advice: Option<String>,
}
