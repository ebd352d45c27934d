//! The entries that have yet to be stored. With no `state_dir`, or with a full disk, they stay here.

use std::collections::{BTreeMap, VecDeque};

use super::entry::{Cycles, Entry, Owner, Span};
use crate::measure::about::About;

const MAX_ENTRIES: usize = 2000;
const MAX_CYCLE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Unsaved {
    /// Oldest first.
    entries: BTreeMap<Owner, VecDeque<Entry>>,
    count: usize,
    /// The span of the incidents that have had to make room.
    lost: Option<Span>,
    cycles: VecDeque<Cycles>,
}

impl Unsaved {
    /// When it is full, the owner who has the most entries loses the oldest. Any user can make a loop, so all
    /// loops together keep half at most.
    pub fn add(&mut self, entry: Entry) {
        self.entries.entry(entry.owner()).or_default().push_back(entry);
        self.count += 1;
        if self.count <= MAX_ENTRIES {
            return;
        }
        let oldest_of = |entries: &VecDeque<Entry>| entries.front().map_or(0.0, |entry| entry.span().end);
        let is_loop = |owner: &Owner| matches!(owner, Owner::Series(About::Loop(_)));
        let of_loops: usize = self.entries.iter().filter(|(owner, _)| is_loop(owner)).map(|(_, own)| own.len()).sum();
        let candidates = self.entries.iter_mut().filter(|(owner, _)| is_loop(owner) || 2 * of_loops <= MAX_ENTRIES);
        let largest = candidates
            .map(|(_, entries)| entries)
            .max_by(|a, b| a.len().cmp(&b.len()).then(oldest_of(b).total_cmp(&oldest_of(a))));
        if let Some(dropped @ (Entry::Incident(_) | Entry::Lost(_))) = largest.and_then(VecDeque::pop_front) {
            self.lost = Some(self.lost.map_or(dropped.span(), |lost| lost.with(dropped.span())));
        }
        self.count -= 1;
        self.entries.retain(|_, entries| !entries.is_empty());
    }

    /// It replaces any earlier cycles of the same incident.
    pub fn add_cycles(&mut self, new: Cycles) {
        self.cycles.retain(|old| old.incident_id != new.incident_id);
        self.cycles.push_back(new);
        while self.cycles.iter().map(|cycles| cycles.csv.len()).sum::<usize>() > MAX_CYCLE_BYTES {
            let count_of = |cycles: &Cycles| self.cycles.iter().filter(|other| other.about == cycles.about).count();
            let oldest_of_largest = (0..self.cycles.len()).rev().max_by_key(|&index| count_of(&self.cycles[index]));
            self.cycles.remove(oldest_of_largest.unwrap_or(0));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.lost.is_none() && self.cycles.is_empty()
    }

    pub fn entries(&self) -> Vec<Entry> {
        self.entries.values().flatten().cloned().chain(self.lost.map(Entry::Lost)).collect()
    }

    pub fn cycles(&self) -> impl Iterator<Item = &Cycles> {
        self.cycles.iter()
    }

    /// Forgets entries that [`Self::entries`] gave, and that have now been stored.
    pub fn remove(&mut self, stored: &[Entry]) {
        for entry in stored {
            self.lost.take_if(|lost| *entry == Entry::Lost(*lost));
            let Some(entries) = self.entries.get_mut(&entry.owner()) else { continue };
            if let Some(index) = entries.iter().position(|own| own == entry) {
                entries.remove(index);
                self.count -= 1;
            }
        }
        self.entries.retain(|_, entries| !entries.is_empty());
    }

    pub fn remove_cycles(&mut self, stored: &Cycles) {
        self.cycles.retain(|own| own != stored);
    }
}
