//! What has happened to a node: its incidents, the changes of its environment, and its errors. Plain logic that is handed
//! the time.

pub mod entry;
pub mod event;
pub mod history;
pub mod incidents;
pub mod unsaved;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use tracing::warn;
use ts_rs::TS;

use self::entry::Entry;
use self::event::{Event, EventKind};
use self::incidents::{OpenIncidents, RecentIncidents, Watching};
use self::unsaved::Unsaved;
use super::about::{About, Scope};
use super::fields::{self, Change, Fields, changes};
use super::incident::record::Incident;
use super::incident::surroundings::Surroundings;
use crate::base::names::PortName;
use crate::base::units::span;

const MAX_EVENTS: usize = 100;
/// Environments are remembered for this many ports, peers and paths. Those seen longest ago go first.
const MAX_SUBJECTS: usize = 16_384;
/// Changes of one port within this many seconds are reported as one.
const MERGE_SECONDS: f64 = 60.0;

/// A peer's name is stored as this field, under a subject that starts with [`MEMBER`].
const NODE: &str = "node";
const MEMBER: &str = "member ";

/// The latest change at a port or on its paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct LastChange {
    /// When, in seconds since the Unix epoch.
    pub time: f64,
    /// The old and the new value of each field.
    pub fields: BTreeMap<String, (String, String)>,
}

impl LastChange {
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.fields.clone().into_iter().map(|(field, (old, new))| Change { field, old, new })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Known {
    seen: f64,
    fields: Fields,
}

/// The part of the journal that is stored, so that a change that a reboot brings is seen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KnownEnvironments {
    subjects: BTreeMap<String, Known>,
    last_changes: BTreeMap<String, LastChange>,
}

/// The environments, the recent events and the incidents of one node.
#[derive(Default)]
pub struct Journal {
    environments: KnownEnvironments,
    has_unsaved_environments: bool,
    changes: BTreeMap<PortName, u64>,
    /// Newest first.
    events: VecDeque<Event>,
    pub open: OpenIncidents,
    recent: RecentIncidents,
    /// What is final, and has yet to be stored.
    pub unsaved: Unsaved,
    /// Any user can make a loop. The incidents of these are the last among the loops' to make room.
    pub listed_loops: Vec<About>,
}

impl Journal {
    /// Continues from the environments that were stored, and from the latest entries.
    pub fn new(environments: KnownEnvironments, latest: history::History) -> Self {
        let mut journal = Self { environments, ..Self::default() };
        latest.changes.into_iter().for_each(|event| journal.note(event));
        latest.incidents.into_iter().for_each(|incident| journal.recent.add(incident));
        journal
    }

    /// Once a second: notes how much the node watches, and gives the open incidents their evidence. Returns the ports whose
    /// counters should be read now.
    pub fn review(&mut self, watching: Watching, surroundings: &Surroundings, now: f64) -> BTreeSet<String> {
        self.open.set_watching(watching, now).into_iter().for_each(|entry| self.unsaved.add(entry));
        let unread = self.open.gather_evidence(surroundings, &self.events, &self.recent, now);
        for incident in self.open.take_settled(now) {
            self.recent.add(incident.clone());
            self.unsaved.add(Entry::Incident(Box::new(incident)));
        }
        unread
    }

    /// The latest incidents, newest first. Those that go on are kept first, and no pair or loop has more than a few.
    pub fn latest_incidents(&self) -> Vec<Incident> {
        let mut latest = self.recent.clone();
        self.open.incidents().for_each(|incident| latest.add(incident.clone()));
        latest.into_newest_first()
    }

    /// Every entry that has not been stored as final.
    pub fn entries_in_memory(&self) -> impl Iterator<Item = Entry> {
        self.unsaved.entries().into_iter().chain(self.open.entries())
    }

    /// Compares an environment with the last one. A field that is unknown now keeps its value, so that
    /// a driver that changes while its GPU is paused is still seen.
    pub fn observe(&mut self, port: &PortName, scope: Scope<'_>, fields: &Fields, time: f64) {
        let subject = scope.key(port);
        let known = self.environments.subjects.entry(subject.clone()).or_default();
        let before = known.fields.clone();
        known.fields.extend(fields.clone());
        known.seen = time;
        self.has_unsaved_environments |= known.fields != before;
        let was_known =
            |field: &str| before.contains_key(field) || !before.is_empty() && fields::implied(field).is_some();
        for change in changes(&before, &known.fields).into_iter().filter(|it| was_known(&it.field)) {
            let event = Event::new(EventKind::Change, scope.about(port), change.to_string(), time);
            let event = Event { change: Some(change.clone()), ..event };
            self.unsaved.add(Entry::Change(Box::new(event.clone())));
            self.note(event);
            let Change { field, old, new } = change;
            warn!(subject, field, old, new, "the environment has changed");
            *self.changes.entry(port.clone()).or_default() += 1;
            if matches!(scope, Scope::Port | Scope::Path(..)) {
                let last = self.environments.last_changes.entry(port.to_string()).or_default();
                if !(0.0..MERGE_SECONDS).contains(&(time - last.time)) {
                    *last = LastChange::default();
                }
                last.time = time;
                last.fields.insert(field, (old, new));
            }
        }
        if self.environments.subjects.len() > MAX_SUBJECTS {
            let mut times: Vec<_> = self.environments.subjects.values().map(|known| known.seen).collect();
            let (_, &mut middle, _) = times.select_nth_unstable_by(MAX_SUBJECTS / 2, f64::total_cmp);
            self.environments.subjects.retain(|_, known| known.seen > middle);
        }
    }

    /// Whether it has ever seen this port, or this peer from this port.
    pub fn knows(&self, port: &PortName, scope: Scope<'_>) -> bool {
        self.environments.subjects.contains_key(&scope.key(port))
    }

    pub fn forget(&mut self, port: &PortName, scope: Scope<'_>) {
        self.has_unsaved_environments |= self.environments.subjects.remove(&scope.key(port)).is_some();
    }

    /// Forgets the environment of every port but these, and returns how many those were.
    pub fn forget_other_ports(&mut self, kept: &BTreeSet<PortName>) -> usize {
        // Only the key of a port is a single word.
        let is_other_port = |key: &String| !key.contains(' ') && kept.iter().all(|port| Scope::Port.key(port) != *key);
        let before = self.environments.subjects.len();
        self.environments.subjects.retain(|key, _| !is_other_port(key));
        let forgotten = before - self.environments.subjects.len();
        self.has_unsaved_environments |= forgotten > 0;
        forgotten
    }

    /// The last value of a field, which may be from before a restart.
    pub fn recall(&self, port: &PortName, scope: Scope<'_>, field: &str) -> Option<(String, String)> {
        Some((field.into(), self.environments.subjects.get(&scope.key(port))?.fields.get(field)?.clone()))
    }

    /// Keeps the name of the node that answers at the address `listed`. No other address keeps that name.
    pub fn remember_peer(&mut self, listed: &str, node: &str, time: f64) {
        if self.peer_name(listed).as_deref().unwrap_or(listed) != node {
            let (subjects, fields) = (&mut self.environments.subjects, Fields::from([(NODE.into(), node.into())]));
            subjects.retain(|_, known| known.fields != fields);
            subjects.insert(format!("{MEMBER}{listed}"), Known { seen: time, fields });
            self.has_unsaved_environments = true;
        }
    }

    /// The name that the address `listed` last answered with, which may be from before a restart.
    pub fn peer_name(&self, listed: &str) -> Option<String> {
        self.environments.subjects.get(&format!("{MEMBER}{listed}"))?.fields.get(NODE).cloned()
    }

    /// Adds that a peer has left on purpose, unless another probe of the pair has just reported that.
    pub fn peer_has_left(&mut self, port: &PortName, peer: &str, message: String, time: f64) {
        let new = Event::new(EventKind::Change, Scope::Peer(peer).about(port), message, time);
        let mut recent = self.events.iter().take_while(|event| time - event.time < MERGE_SECONDS);
        if !recent.any(|event| event.about == new.about && event.message == new.message) {
            self.note(new);
        }
    }

    /// Ends the absence of a peer that had left.
    pub fn peer_is_back(&mut self, port: &PortName, peer: &str, time: f64) {
        let about = Some(Scope::Peer(peer).about(port));
        let is_absence = |event: &&mut Event| event.about == about && event.change.is_none() && event.until.is_none();
        for absence in self.events.iter_mut().filter(is_absence) {
            absence.message += &format!(", and was back {} later", span(time - absence.time));
            absence.until = Some(time);
        }
    }

    pub fn error(&mut self, about: About, message: String, time: f64) {
        self.note(Event::new(EventKind::Error, about, message, time));
    }

    /// Adds an event. Errors make room first, so that a flapping pair does not push out what changed.
    pub fn note(&mut self, event: Event) {
        if self.events.len() == MAX_EVENTS {
            let older_half =
                self.events.iter().rposition(|it| it.kind == EventKind::Error).filter(|&at| at >= MAX_EVENTS / 2);
            self.events.remove(older_half.unwrap_or(MAX_EVENTS - 1));
        }
        self.events.push_front(event);
    }

    /// Newest first.
    pub fn events(&self) -> Vec<Event> {
        self.events.iter().cloned().collect()
    }

    /// How many fields have changed at a port, its peers and its paths since the start, and the latest change.
    pub fn of_port(&self, port: &PortName) -> (u64, Option<LastChange>) {
        (self.changes.get(port).copied().unwrap_or(0), self.environments.last_changes.get(&port.to_string()).cloned())
    }

    pub fn has_unsaved_environments(&self) -> bool {
        self.has_unsaved_environments
    }

    /// What to store, if it has changed since the last call.
    pub fn take_unsaved_environments(&mut self) -> Option<KnownEnvironments> {
        std::mem::take(&mut self.has_unsaved_environments).then(|| self.environments.clone())
    }

    /// Records that what [`Self::take_unsaved_environments`] returned could not be stored.
    pub fn environments_are_still_unsaved(&mut self) {
        self.has_unsaved_environments = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port() -> PortName {
        PortName { device: "mlx5_0".into(), port: 1 }
    }

    fn see(journal: &mut Journal, scope: Scope<'_>, fields: &[(&str, &str)], time: f64) {
        journal.observe(
            &port(),
            scope,
            &fields.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            time,
        );
    }

    #[test]
    fn a_change_is_seen_across_a_restart_and_a_spell_of_not_knowing() {
        let mut journal = Journal::default();
        see(&mut journal, Scope::Port, &[("firmware", "1"), ("driver", "550")], 0.0);
        see(&mut journal, Scope::Port, &[("firmware", "1"), ("kernel", "6")], 10.0);
        assert_eq!(journal.of_port(&port()), (0, None));

        let mut journal = Journal::new(journal.take_unsaved_environments().unwrap(), Default::default());
        see(&mut journal, Scope::Port, &[("firmware", "2"), ("driver", "570")], 100.0);
        see(&mut journal, Scope::Path("b", "write"), &[("mtu", "4096")], 100.0);
        see(&mut journal, Scope::Path("b", "write"), &[("mtu", "1024")], 110.0);
        let (count, last) = journal.of_port(&port());
        assert_eq!(
            (count, Vec::from_iter(last.unwrap().fields.into_keys())),
            (3, ["driver", "firmware", "mtu"].map(String::from).into())
        );
        assert_eq!(journal.events()[0].message, "MTU 4096 to 1024");
    }

    #[test]
    fn an_environment_that_does_not_name_its_queues_had_them_in_host_memory() {
        let messages = |stored: &[(&str, &str)], queues| {
            let mut journal = Journal::default();
            see(&mut journal, Scope::Port, stored, 0.0);
            see(&mut journal, Scope::Port, &[("engine", "gpu"), ("queues", queues)], 1.0);
            Vec::from_iter(journal.events().into_iter().map(|event| event.message))
        };
        assert_eq!(messages(&[("engine", "gpu")], "gpu"), ["queues host to gpu"]);
        assert!(messages(&[("engine", "gpu")], "host").is_empty());
        assert!(messages(&[], "gpu").is_empty(), "a first sight is no change");
    }

    #[test]
    fn errors_do_not_push_out_a_change_and_nothing_grows_for_ever() {
        let mut journal = Journal::default();
        see(&mut journal, Scope::Port, &[("firmware", "1")], 0.0);
        see(&mut journal, Scope::Port, &[("firmware", "2")], 1.0);
        for n in 0..2 * MAX_SUBJECTS {
            journal.error(Scope::Port.about(&port()), "down".into(), n as f64);
            see(&mut journal, Scope::Peer(&n.to_string()), &[("peer_firmware", "1")], n as f64);
        }
        let events = journal.events();
        assert_eq!((events.len(), &*events[MAX_EVENTS - 1].message), (MAX_EVENTS, "firmware 1 to 2"));
        assert!(journal.environments.subjects.len() <= MAX_SUBJECTS);
    }

    #[test]
    fn a_change_bears_only_on_its_own_port_peer_and_probe() {
        let pair = Scope::Path("b", "write").about(&port());
        let other_port = PortName { port: 11, ..port() };
        for scope in [Scope::Port, Scope::Peer("b"), Scope::Path("b", "write"), Scope::Route("b", "write", 7)] {
            assert!(scope.about(&port()).bears_on(&pair) && !scope.about(&other_port).bears_on(&pair), "{scope:?}");
            assert!(!scope.about(&port()).bears_on(&About::Loop("b".into())));
        }
        for scope in [Scope::Peer("b write"), Scope::Peer("b2"), Scope::Path("b", "read")] {
            assert!(!scope.about(&port()).bears_on(&pair), "{scope:?}");
        }
    }
}
