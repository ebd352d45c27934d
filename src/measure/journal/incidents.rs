//! The incidents that can still change, and the latest that cannot. Times are in seconds since the Unix epoch.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::entry::{Entry, Span, Watched};
use super::event::Event;
use crate::measure::about::About;
use crate::measure::fields::Change;
use crate::measure::incident::cause::Cause;
use crate::measure::incident::evidence::{Evidence, RecentChange};
use crate::measure::incident::finder::Update;
use crate::measure::incident::finding::{Ending, Finding, IncidentKind};
use crate::measure::incident::record::{Incident, incident_id};
use crate::measure::incident::surroundings::Surroundings;

/// The evidence of a long incident is that of this many seconds after it was found.
const EVIDENCE_SECONDS: f64 = 30.0;
/// The counters are read again after an incident, so its evidence is whole only this long after its last update.
const SETTLE_SECONDS: f64 = 3.0;
/// How long before an incident a change is still a part of its evidence, and how many are listed.
pub const CHANGES_WITHIN_SECONDS: f64 = 600.0;
const MAX_CHANGES: usize = 5;
/// A change is seen up to this long after it happened.
const CHANGE_DELAY_SECONDS: f64 = 15.0;
/// A longer time between two reviews means that the daemon did not run.
pub const LONGEST_REVIEW_GAP_SECONDS: f64 = 3.0;
/// What was watched is stored as final after this long at most, so that one damaged file loses no more.
pub const LONGEST_WATCH_SECONDS: f64 = 3600.0;
const MAX_RECENT: usize = 32;
const MAX_RECENT_OF_ONE: usize = 8;

/// How much of a node is being judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watching {
    Nothing,
    Part,
    All,
}

struct OpenIncident {
    incident: Incident,
    found: f64,
    /// When its last update came, once it has.
    finished: Option<f64>,
    /// The time after which the counters were last wanted for it.
    wanted_counters: Option<f64>,
}

#[derive(Default)]
pub struct OpenIncidents {
    by_id: BTreeMap<String, OpenIncident>,
    watched: Option<Watched>,
    /// The spans that have ended while an incident was open, oldest first.
    earlier_watched: Vec<Watched>,
    /// Whether an incident has begun, or has changed in kind or cause, since this was last cleared.
    pub has_news: bool,
}

/// The changes that bear on an incident, oldest first. `events` are newest first.
fn changes_before(incident: &Incident, events: &VecDeque<Event>) -> Vec<RecentChange> {
    let Finding { start, end, .. } = incident.finding;
    let span = start - CHANGES_WITHIN_SECONDS..=end.min(start + CHANGE_DELAY_SECONDS);
    let bears = |event: &&Event| event.is_change_of(&incident.about) && span.contains(&event.time);
    let change = |event: &Event| RecentChange { time: Some(event.time), what: event.message.clone() };
    let mut changes = Vec::from_iter(events.iter().filter(bears).take(MAX_CHANGES).map(change));
    changes.reverse();
    changes
}

impl OpenIncidents {
    /// Takes the news of the pair, port or loop whose id is `series`. `differences` are those from its baseline.
    pub fn update(&mut self, series: &str, about: &About, updates: Vec<Update>, differences: &[Change], now: f64) {
        for Update { finding, is_final } in updates {
            let id = incident_id(series, &finding);
            let open = self.by_id.entry(id.clone()).or_insert_with(|| {
                self.has_news = true;
                let listed = differences.iter().filter(|_| finding.kind == IncidentKind::Regression).take(MAX_CHANGES);
                let changes = listed.map(|change| RecentChange { time: None, what: change.to_string() }).collect();
                let evidence = Evidence { changes, ..Evidence::default() };
                let (about, finding) = (about.clone(), finding.clone());
                let incident = Incident { id, about, finding, cause: Cause::Unknown, evidence };
                OpenIncident { incident, found: now, finished: None, wanted_counters: None }
            });
            self.has_news |= open.incident.finding.kind != finding.kind;
            // A peer is known by its address until it has answered.
            open.incident.about.clone_from(about);
            open.incident.finding = finding;
            open.finished = is_final.then_some(now);
        }
    }

    /// Returns what has become final. A span that was watched is final only together with its incidents, or the loss of
    /// an open one would make that span pass. So an incident that goes on is also stored once an hour, as far as it has come.
    pub(super) fn set_watching(&mut self, watching: Watching, now: f64) -> Vec<Entry> {
        let ended = self.end_or_extend_watch(watching, now);
        self.earlier_watched.extend(ended);
        let is_due =
            |oldest: &Watched| self.by_id.is_empty() || (now - oldest.span.start).abs() >= LONGEST_WATCH_SECONDS;
        if !self.earlier_watched.first().is_some_and(is_due) {
            return Vec::new();
        }
        let so_far = |open: &Incident| Incident { finding: open.finding.clone().cut_short(), ..open.clone() };
        let mut entries = Vec::from_iter(self.incidents().map(|open| Entry::Incident(Box::new(so_far(open)))));
        entries.extend(self.earlier_watched.drain(..).map(Entry::Watched));
        entries
    }

    /// Returns the span of watching that has ended, if one has.
    fn end_or_extend_watch(&mut self, watching: Watching, now: f64) -> Option<Watched> {
        let is_partial = watching == Watching::Part;
        let has_gap = |it: &Watched| !(0.0..=LONGEST_REVIEW_GAP_SECONDS).contains(&(now - it.span.end));
        if watching == Watching::Nothing || self.watched.as_ref().is_some_and(has_gap) {
            return self.watched.take();
        }
        let new = Watched { span: Span { start: now, end: now }, is_partial };
        let current = self.watched.get_or_insert(new);
        current.span.end = now;
        let is_over = current.is_partial != is_partial || now - current.span.start >= LONGEST_WATCH_SECONDS;
        is_over.then(|| std::mem::replace(current, new))
    }

    /// Returns the ports whose counters should be read now: once as an incident begins, and once after it.
    pub(super) fn gather_evidence(
        &mut self,
        surroundings: &Surroundings,
        events: &VecDeque<Event>,
        recent: &RecentIncidents,
        now: f64,
    ) -> BTreeSet<String> {
        let of_probes = self.incidents().chain(&recent.0).filter(|it| !it.is_of_loop()).map(|it| &it.finding);
        let of_probes = Vec::from_iter(of_probes.filter(|it| it.kind != IncidentKind::Regression).map(Span::of));
        let mut unread = BTreeSet::new();
        let is_gathering = |open: &&mut OpenIncident| (now - open.found).abs() <= EVIDENCE_SECONDS + SETTLE_SECONDS;
        for OpenIncident { incident, found, finished, wanted_counters } in self.by_id.values_mut().filter(is_gathering)
        {
            let (start, end) = (incident.finding.start, incident.finding.end.min(*found + EVIDENCE_SECONDS));
            if wanted_counters.is_none_or(|earlier| finished.is_some() && earlier < end) {
                unread.extend(surroundings.unread_since(&incident.about, end).cloned());
                *wanted_counters = Some(end);
            }
            let mut evidence = surroundings.evidence(&incident.about, start, end);
            evidence.changes = match incident.finding.kind {
                IncidentKind::Regression => std::mem::take(&mut incident.evidence.changes),
                _ => changes_before(incident, events),
            };
            if incident.finding.kind == IncidentKind::Outage {
                // A port that is down has no loopback, and the pings just before say nothing of the outage.
                evidence.loopback_was_slow.take_if(|was_slow| !*was_slow);
            }
            if let Some(probes) = &mut evidence.probes {
                // An incident that had long been going on does not explain one that has only now begun.
                let began_with_it = |other: &&Span| other.start >= start - EVIDENCE_SECONDS;
                let around = Span { start: start - 0.1, end: end + 0.1 };
                probes.incidents =
                    of_probes.iter().filter(began_with_it).filter(|it| it.overlaps(around)).count() as u64;
            }
            let cause = Cause::of(&incident.about, &incident.finding, &evidence);
            self.has_news |= cause != incident.cause;
            incident.cause = cause;
            incident.evidence = evidence;
        }
        unread
    }

    pub(super) fn take_settled(&mut self, now: f64) -> Vec<Incident> {
        let is_settled = |open: &OpenIncident| open.finished.is_some_and(|time| (now - time).abs() >= SETTLE_SECONDS);
        let ids = Vec::from_iter(self.by_id.iter().filter(|(_, open)| is_settled(open)).map(|(id, _)| id.clone()));
        let mut settled = Vec::from_iter(ids.iter().filter_map(|id| self.by_id.remove(id)).map(|open| open.incident));
        settled.sort_by(|a, b| a.finding.start.total_cmp(&b.finding.start));
        settled
    }

    pub(super) fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.by_id.values().map(|open| &open.incident)
    }

    /// Its incidents and its spans of watching, as far as they have come.
    pub fn entries(&self) -> Vec<Entry> {
        let incidents = self.incidents().map(|incident| Entry::Incident(Box::new(incident.clone())));
        incidents.chain(self.earlier_watched.iter().copied().chain(self.watched).map(Entry::Watched)).collect()
    }
}

/// The few incidents that the status page shows.
#[derive(Clone, Default)]
pub(super) struct RecentIncidents(Vec<Incident>);

impl RecentIncidents {
    pub(super) fn add(&mut self, new: Incident) {
        let about = new.about.clone();
        self.0.push(new);
        let is_crowded = self.0.iter().filter(|it| it.about == about).count() > MAX_RECENT_OF_ONE;
        if is_crowded || self.0.len() > MAX_RECENT {
            let candidates = self.0.iter().enumerate().filter(|(_, it)| !is_crowded || it.about == about);
            let rank = |it: &Incident| (it.finding.ending == Ending::Ongoing, it.finding.end as i64);
            let least = candidates.min_by_key(|(_, it)| rank(it)).map(|(index, _)| index);
            self.0.remove(least.unwrap_or(0));
        }
    }

    pub(super) fn into_newest_first(mut self) -> Vec<Incident> {
        self.0.sort_by(|a, b| b.finding.start.total_cmp(&a.finding.start));
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_span_is_final_without_the_outage_that_went_on_in_it() {
        let (mut open, about) = (OpenIncidents::default(), About::Loop("a".into()));
        let mut stored = Vec::new();
        for second in 0..8000 {
            let now = f64::from(second);
            let finding = Finding { end: now, ..Finding::new(IncidentKind::Outage, 0.0) };
            open.update("a", &about, vec![Update { finding, is_final: false }], &[], now);
            stored.extend(open.set_watching(if second / 1000 % 2 == 0 { Watching::All } else { Watching::Part }, now));
        }
        let last_end = |is_incident| {
            let some = stored.iter().filter(|entry| matches!(entry, Entry::Incident(_)) == is_incident);
            some.map(|entry| entry.span().end).reduce(f64::max)
        };
        assert_eq!([last_end(true), last_end(false)], [Some(6600.0), Some(6000.0)]);
    }
}
