//! What the journal keeps for days. It is a stored format. Times are in seconds since the Unix epoch.

use serde::{Deserialize, Serialize};

use super::event::Event;
use crate::measure::about::About;
use crate::measure::incident::finding::Finding;
use crate::measure::incident::record::Incident;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub start: f64,
    pub end: f64,
}

impl Span {
    pub fn of(finding: &Finding) -> Self {
        Self { start: finding.start, end: finding.end }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start <= other.end && other.start <= self.end
    }

    /// The shortest span that holds both.
    pub fn with(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

/// A span in which the node would have seen an incident.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    #[serde(flatten)]
    pub span: Span,
    /// Whether some of its pairs were paused, or had no ping that could be judged.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Incident(Box<Incident>),
    Change(Box<Event>),
    Watched(Watched),
    /// Incidents within this span were dropped, or cannot be read.
    Lost(Span),
}

impl Entry {
    pub fn span(&self) -> Span {
        match self {
            Self::Incident(incident) => Span::of(&incident.finding),
            Self::Change(event) => Span { start: event.time, end: event.time },
            Self::Watched(Watched { span, .. }) | Self::Lost(span) => *span,
        }
    }

    /// Whose entry it is. Room is made at the cost of the owner who has the most.
    pub fn owner(&self) -> Owner {
        match self {
            Self::Incident(incident) => Owner::Series(incident.about.clone()),
            Self::Change(_) => Owner::Changes,
            Self::Watched(_) | Self::Lost(_) => Owner::Node,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// One pair, port or loop.
    Series(About),
    Changes,
    Node,
}

/// The cycles around one incident of a loop.
#[derive(Clone, Debug, PartialEq)]
pub struct Cycles {
    pub incident_id: String,
    pub about: About,
    pub csv: String,
}
