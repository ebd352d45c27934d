//! The names of the journal's files, and which of them go when they are too old or too large.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use crate::measure::about::About;
use crate::measure::journal::entry::{Cycles, Entry, Owner, Span};
use crate::measure::schedule::timetable::stable_hash;

pub const MAX_BYTES: u64 = 64 << 20;
/// Whole days are kept for this long, so that the last seven times 24 hours are always there.
const DAYS_KEPT: usize = 8;
const DAY_SECONDS: u64 = 86_400;
/// The day of 9999-12-31, which is the last that has a name.
const LAST_DAY: u64 = 2_932_896;
/// A file takes whole blocks of the disk.
const BLOCK_BYTES: u64 = 4096;
/// The owners that are no pair, port or loop.
const WATCHING: &str = "watching";
const CHANGES: &str = "changes";
/// The beginnings of the names of the other owners.
const OF_LOOP: &str = "loop-";
const OF_PORT: &str = "port-";

/// A day in UTC, counted from the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Day(u64);

impl Day {
    pub(super) fn of(unix_seconds: f64) -> Self {
        Self((unix_seconds as u64 / DAY_SECONDS).min(LAST_DAY))
    }

    pub(super) fn span(self) -> Span {
        Span { start: (self.0 * DAY_SECONDS) as f64, end: ((self.0 + 1) * DAY_SECONDS) as f64 }
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(self.0 * DAY_SECONDS));
        f.write_str(time.to_string().trim_end_matches("T00:00:00Z"))
    }
}

impl FromStr for Day {
    type Err = humantime::TimestampError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = humantime::parse_rfc3339(&format!("{text}T00:00:00Z"))?;
        Ok(Self::of(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holds {
    Incidents,
    Changes,
    /// The spans in which the node was watching, and those of which incidents are lost.
    Watching,
    Cycles,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileName {
    pub(super) day: Day,
    owner: String,
    /// Only a file of cycles has this.
    pub(super) incident_id: Option<String>,
}

/// No name that a peer or a program has chosen becomes a part of a path.
fn name_of(about: &About) -> String {
    let prefix = if about.port().is_some() { OF_PORT } else { OF_LOOP };
    format!("{prefix}{:016x}", stable_hash(&[&about.to_string()]))
}

impl FileName {
    /// An entry belongs to the day on which it ended. A span that was watched belongs to the day on which it began, so that it
    /// never outlasts its incidents.
    pub(super) fn of_entry(entry: &Entry) -> Self {
        let owner = match entry.owner() {
            Owner::Series(about) => name_of(&about),
            Owner::Changes => CHANGES.into(),
            Owner::Node => WATCHING.into(),
        };
        let time = if let Entry::Watched(watched) = entry { watched.span.start } else { entry.span().end };
        Self { day: Day::of(time), owner, incident_id: None }
    }

    pub(super) fn of_cycles(cycles: &Cycles, now: f64) -> Self {
        Self { day: Day::of(now), owner: name_of(&cycles.about), incident_id: Some(cycles.incident_id.clone()) }
    }

    pub(super) fn parse(day: Day, name: &str) -> Option<Self> {
        let (owner, incident_id) = match name.split('.').collect::<Vec<_>>()[..] {
            [owner, "jsonl"] => (owner, None),
            [owner, incident_id, "csv"] => (owner, Some(incident_id.into())),
            _ => return None,
        };
        let is_known = [WATCHING, CHANGES].contains(&owner) || owner.starts_with(OF_LOOP) || owner.starts_with(OF_PORT);
        is_known.then(|| Self { day, owner: owner.into(), incident_id })
    }

    /// Its path within the journal's folder.
    pub(super) fn path(&self) -> PathBuf {
        let Self { day, owner, incident_id } = self;
        match incident_id {
            Some(id) => format!("{day}/{owner}.{id}.csv").into(),
            None => format!("{day}/{owner}.jsonl").into(),
        }
    }

    pub(super) fn holds(&self) -> Holds {
        match self.owner.as_str() {
            _ if self.incident_id.is_some() => Holds::Cycles,
            WATCHING => Holds::Watching,
            CHANGES => Holds::Changes,
            _ => Holds::Incidents,
        }
    }
}

#[derive(Clone, Copy)]
struct Usage {
    bytes: u64,
    /// Files that were written later have a higher number.
    order: u64,
}

pub(super) struct Space {
    max_bytes: u64,
    /// What the file of open entries takes.
    pub(super) reserved_bytes: u64,
    files: BTreeMap<FileName, Usage>,
    writes: u64,
}

impl Space {
    pub(super) fn new(max_bytes: u64) -> Self {
        Self { max_bytes, reserved_bytes: 0, files: BTreeMap::new(), writes: 0 }
    }

    pub(super) fn set(&mut self, name: FileName, bytes: u64) {
        self.writes += 1;
        self.files.insert(name, Usage { bytes: bytes.next_multiple_of(BLOCK_BYTES), order: self.writes });
    }

    pub(super) fn remove(&mut self, name: &FileName) {
        self.files.remove(name);
    }

    /// The files that are too old. The latest days that have any are kept, so a clock that is wrong deletes little.
    pub(super) fn expired(&self, now: f64) -> Vec<FileName> {
        let days = BTreeSet::from_iter(self.files.keys().map(|name| name.day));
        let Some(&oldest_of_latest) = days.iter().rev().nth(DAYS_KEPT - 1) else { return Vec::new() };
        let oldest_kept = oldest_of_latest.min(Day(Day::of(now).0.saturating_sub(DAYS_KEPT as u64 - 1)));
        self.files.keys().filter(|name| name.day < oldest_kept).cloned().collect()
    }

    fn bytes_of(&self, is_counted: impl Fn(&FileName) -> bool) -> u64 {
        self.files.iter().filter(|(name, _)| is_counted(name)).map(|(_, usage)| usage.bytes).sum()
    }

    /// The oldest file of the owner who takes the most room, among some of the files.
    fn oldest_of_largest(&self, is_among: impl Fn(&FileName) -> bool) -> Option<FileName> {
        let some = || self.files.iter().filter(|(name, _)| is_among(name));
        let mut by_owner = BTreeMap::<&str, u64>::new();
        some().for_each(|(name, usage)| *by_owner.entry(&name.owner).or_default() += usage.bytes);
        let largest = *by_owner.values().max()?;
        let of_largest = some().filter(|(name, _)| by_owner[name.owner.as_str()] == largest);
        of_largest.min_by_key(|(name, usage)| (name.day, usage.order)).map(|(name, _)| name.clone())
    }

    /// The file to delete next, if they take too much room. Any user can make a loop, so all loops together get half of
    /// the room at most. Their cycles get half of that. The loops that are `listed` give up room last.
    pub(super) fn next_to_drop(&self, listed: &[About]) -> Option<FileName> {
        let listed = BTreeSet::from_iter(listed.iter().map(name_of));
        let unlisted_first = |is_among: &dyn Fn(&FileName) -> bool| {
            let unlisted = self.oldest_of_largest(|name| is_among(name) && !listed.contains(&name.owner));
            unlisted.or_else(|| self.oldest_of_largest(is_among))
        };
        let is_cycles = |name: &FileName| name.holds() == Holds::Cycles;
        let is_of_loop = |name: &FileName| name.owner.starts_with(OF_LOOP);
        // The record of a loss goes only with the whole of its day, or that day would pass for one with no incident.
        let is_droppable = |name: &FileName| name.holds() != Holds::Watching;
        if self.bytes_of(is_cycles) > self.max_bytes / 4 {
            unlisted_first(&is_cycles)
        } else if self.bytes_of(is_of_loop) > self.max_bytes / 2 {
            unlisted_first(&|name| is_of_loop(name) && !is_cycles(name))
        } else if self.bytes_of(|_| true) + self.reserved_bytes > self.max_bytes {
            self.oldest_of_largest(is_droppable).or_else(|| self.files.keys().next().cloned())
        } else {
            None
        }
    }
}
