//! An error or a change.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::measure::about::About;
use crate::measure::fields::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Error,
    Change,
}

/// An entry in the log of the status page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Event {
    /// When, in seconds since the Unix epoch.
    pub time: f64,
    pub kind: EventKind,
    /// What it concerns, and what happened, in words.
    pub subject: String,
    pub message: String,
    /// What it concerns, for a program.
    pub about: Option<About>,
    /// The field of an environment that has changed, if that is what happened.
    pub change: Option<Change>,
    /// When a peer that had left was back.
    pub until: Option<f64>,
}

impl Event {
    pub fn new(kind: EventKind, about: About, message: String, time: f64) -> Self {
        Self { time, kind, subject: about.to_string(), message, about: Some(about), change: None, until: None }
    }

    /// Whether it is a change that bears on `series`. The absence of a peer that is back bears on nothing.
    pub fn is_change_of(&self, series: &About) -> bool {
        let is_lasting = self.kind == EventKind::Change && self.until.is_none();
        is_lasting && self.about.as_ref().is_some_and(|about| about.bears_on(series))
    }
}
