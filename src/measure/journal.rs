//! What has happened to a node lately: changes of its environment, and errors. Plain logic that is handed the time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use serde::{Deserialize, Serialize};
use tracing::warn;
use ts_rs::TS;

use super::fields::{self, Change, Fields, changes};
use crate::base::names::PortName;

const MAX_EVENTS: usize = 100;
/// Environments are remembered for this many ports, peers and paths. Those seen longest ago go first.
const MAX_SUBJECTS: usize = 16_384;
/// Changes of one port within this many seconds are reported as one.
const MERGE_SECONDS: f64 = 60.0;

/// A peer's name is stored as this field, under a subject that starts with [`MEMBER`].
const NODE: &str = "node";
const MEMBER: &str = "member ";

/// Whose environment it is, as seen from a local port.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    /// The environment of the port itself.
    Port,
    /// The environment of this peer's port.
    Peer(&'a str),
    /// What was agreed with this peer for this probe.
    Path(&'a str, &'a str),
    /// The switches on the way to this peer for this probe and flow label.
    Route(&'a str, &'a str, u32),
}

impl Scope<'_> {
    pub fn about(self, port: &PortName) -> About {
        let (peer, probe, flow_label) = match self {
            Self::Port => (None, None, None),
            Self::Peer(peer) => (Some(peer), None, None),
            Self::Path(peer, probe) => (Some(peer), Some(probe), None),
            Self::Route(peer, probe, flow_label) => (Some(peer), Some(probe), Some(flow_label)),
        };
        About::Port { port: port.to_string(), peer: peer.map(Into::into), probe: probe.map(Into::into), flow_label }
    }

    /// The key under which its environment is stored.
    fn key(self, port: &PortName) -> String {
        self.about(port).to_string()
    }
}

/// What an event concerns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum About {
    /// A local port, or those of its paths that have the peer, the probe and the flow label that are given.
    Port {
        port: String,
        peer: Option<String>,
        probe: Option<String>,
        flow_label: Option<u32>,
    },
    Loop(String),
    /// A fault that the demo has injected into everything.
    Demo,
}

impl About {
    /// Whether an event about this bears on `series`, which is one probe on one pair, or one loop.
    pub fn bears_on(&self, series: &Self) -> bool {
        match (self, series) {
            (Self::Demo, _) => true,
            (
                Self::Port { port, peer, probe, .. },
                Self::Port { port: its_port, peer: its_peer, probe: its_probe, .. },
            ) => port == its_port && (peer.is_none() || peer == its_peer) && (probe.is_none() || probe == its_probe),
            _ => self == series,
        }
    }
}

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Demo => write!(f, "demo"),
            Self::Loop(name) => write!(f, "loop {name}"),
            Self::Port { port, peer, probe, flow_label } => {
                write!(f, "{port}")?;
                if let Some(peer) = peer {
                    write!(f, " > {peer}")?;
                }
                if let Some(probe) = probe {
                    write!(f, " {probe}")?;
                }
                if let Some(flow_label) = flow_label {
                    write!(f, ", flow label {flow_label}")?;
                }
                Ok(())
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Error,
    Change,
}

/// An entry in the log of the status page.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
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
}

impl Event {
    pub fn new(kind: EventKind, about: About, message: String, time: f64) -> Self {
        Self { time, kind, subject: about.to_string(), message, about: Some(about), change: None }
    }

    /// Whether it is a change that bears on `series`.
    pub fn is_change_of(&self, series: &About) -> bool {
        self.kind == EventKind::Change && self.about.as_ref().is_some_and(|about| about.bears_on(series))
    }
}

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

/// The environments and the recent events of one node.
#[derive(Default)]
pub struct Journal {
    environments: KnownEnvironments,
    unsaved: bool,
    changes: BTreeMap<PortName, u64>,
    events: VecDeque<Event>,
}

impl Journal {
    /// Continues from the environments that were stored.
    pub fn new(environments: KnownEnvironments) -> Self {
        Self { environments, ..Self::default() }
    }

    /// Compares an environment with the last one. A field that is unknown now keeps its value, so that
    /// a driver that changes while its GPU is paused is still seen.
    pub fn observe(&mut self, port: &PortName, scope: Scope<'_>, fields: &Fields, time: f64) {
        let subject = scope.key(port);
        let known = self.environments.subjects.entry(subject.clone()).or_default();
        let before = known.fields.clone();
        known.fields.extend(fields.clone());
        known.seen = time;
        self.unsaved |= known.fields != before;
        let was_known =
            |field: &str| before.contains_key(field) || !before.is_empty() && fields::implied(field).is_some();
        for change in changes(&before, &known.fields).into_iter().filter(|it| was_known(&it.field)) {
            let event = Event::new(EventKind::Change, scope.about(port), change.to_string(), time);
            self.note(Event { change: Some(change.clone()), ..event });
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
        self.unsaved |= self.environments.subjects.remove(&scope.key(port)).is_some();
    }

    /// Forgets the environment of every port but these, and returns how many those were.
    pub fn forget_other_ports(&mut self, kept: &BTreeSet<PortName>) -> usize {
        // Only the key of a port is a single word.
        let is_other_port = |key: &String| !key.contains(' ') && kept.iter().all(|port| Scope::Port.key(port) != *key);
        let before = self.environments.subjects.len();
        self.environments.subjects.retain(|key, _| !is_other_port(key));
        let forgotten = before - self.environments.subjects.len();
        self.unsaved |= forgotten > 0;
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
            self.unsaved = true;
        }
    }

    /// The name that the address `listed` last answered with, which may be from before a restart.
    pub fn peer_name(&self, listed: &str) -> Option<String> {
        self.environments.subjects.get(&format!("{MEMBER}{listed}"))?.fields.get(NODE).cloned()
    }

    /// Adds a change that every probe of a pair sees, unless another has just reported it.
    pub fn note_once(&mut self, port: &PortName, scope: Scope<'_>, message: String, time: f64) {
        let new = Event::new(EventKind::Change, scope.about(port), message, time);
        let mut recent = self.events.iter().take_while(|event| time - event.time < MERGE_SECONDS);
        if !recent.any(|event| event.about == new.about && event.message == new.message) {
            self.note(new);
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

    pub fn is_unsaved(&self) -> bool {
        self.unsaved
    }

    /// What to store, if it has changed since the last call.
    pub fn take_unsaved(&mut self) -> Option<KnownEnvironments> {
        std::mem::take(&mut self.unsaved).then(|| self.environments.clone())
    }

    /// Records that what [`Self::take_unsaved`] returned could not be stored.
    pub fn still_unsaved(&mut self) {
        self.unsaved = true;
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

        let mut journal = Journal::new(journal.take_unsaved().unwrap());
        see(&mut journal, Scope::Port, &[("firmware", "2"), ("driver", "570")], 100.0);
        see(&mut journal, Scope::Path("b", "write"), &[("mtu", "4096")], 100.0);
        see(&mut journal, Scope::Path("b", "write"), &[("mtu", "1024")], 110.0);
        let (count, last) = journal.of_port(&port());
        assert_eq!(
            (count, Vec::from_iter(last.unwrap().fields.into_keys())),
            (3, ["driver", "firmware", "mtu"].map(String::from).into())
        );
        assert_eq!(journal.events()[0].message, "mtu 4096 to 1024");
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
