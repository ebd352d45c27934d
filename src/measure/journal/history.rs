//! What the journal has of one span of time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, Span, Watched};
use super::event::Event;
use crate::measure::incident::record::Incident;

/// A history holds this many incidents and this many changes at most.
const MAX_LISTED: usize = 20_000;

/// Each list is oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub incidents: Vec<Incident>,
    pub changes: Vec<Event>,
    pub watched: Vec<Watched>,
    /// The spans of which incidents are missing.
    pub lost: Vec<Span>,
}

/// Keeps the later half, and returns the span of the incidents that it drops.
fn drop_older_half(incidents: &mut BTreeMap<String, Incident>) -> Option<Span> {
    let mut starts = Vec::from_iter(incidents.values().map(|incident| incident.finding.start));
    let (_, &mut middle, _) = starts.select_nth_unstable_by(incidents.len() / 2, f64::total_cmp);
    let older = incidents.values().map(|it| &it.finding).filter(|finding| finding.start <= middle);
    let span = older.map(Span::of).reduce(Span::with);
    incidents.retain(|_, incident| incident.finding.start > middle);
    span
}

impl History {
    /// The entries that overlap `span`. One that is there twice counts once, in its longer state or else in the one that is given last.
    pub fn of(entries: impl Iterator<Item = Entry>, span: Span) -> Self {
        let mut history = Self::default();
        let mut incidents = BTreeMap::<String, Incident>::new();
        for entry in entries.filter(|entry| entry.span().overlaps(span)) {
            match entry {
                Entry::Incident(new) if incidents.get(&new.id).is_some_and(|old| old.finding.end > new.finding.end) => {
                }
                Entry::Incident(new) => drop(incidents.insert(new.id.clone(), *new)),
                Entry::Change(event) => history.changes.push(*event),
                Entry::Watched(watched) => history.watched.push(watched),
                Entry::Lost(lost) => history.lost.push(lost),
            }
            if incidents.len() > MAX_LISTED {
                history.lost.extend(drop_older_half(&mut incidents));
            }
        }
        history.incidents = incidents.into_values().collect();
        history.incidents.sort_by(|a, b| a.finding.start.total_cmp(&b.finding.start));
        history.changes.sort_by(|a, b| {
            a.time.total_cmp(&b.time).then_with(|| (&a.subject, &a.message).cmp(&(&b.subject, &b.message)))
        });
        history.changes.dedup();
        history.changes.drain(..history.changes.len().saturating_sub(MAX_LISTED));
        history.watched.sort_by(|a, b| a.span.start.total_cmp(&b.span.start));
        history.lost.sort_by(|a, b| a.start.total_cmp(&b.start));
        history
    }

    /// Takes back what it says of watching after `time`.
    pub fn doubt_after(&mut self, time: f64) {
        self.watched.retain(|watched| watched.span.start < time);
        self.watched.iter_mut().for_each(|watched| watched.span.end = watched.span.end.min(time));
    }

    /// The parts of `span` in which the node was not watching.
    pub fn unwatched(&self, span: Span) -> Vec<Span> {
        let mut gaps = Vec::new();
        let mut watched_until = span.start;
        for Watched { span: watched, .. } in &self.watched {
            if watched.start > watched_until {
                gaps.push(Span { start: watched_until, end: watched.start });
            }
            watched_until = watched_until.max(watched.end);
        }
        gaps.extend((watched_until < span.end).then_some(Span { start: watched_until, end: span.end }));
        gaps
    }
}
