//! Keeps the cycles on either side of each incident of a loop. Times are in seconds since the Unix epoch.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;

use super::finding::Finding;
use crate::measure::ping::outcome::{Outcome, Ping};

/// How many cycles are kept before and after the start of an incident, and before and after its end.
const EITHER_SIDE: usize = 1000;
/// A run is found only once it has passed its limit, so more cycles are remembered than are kept before it.
const REMEMBERED: usize = 3 * EITHER_SIDE;
/// A slow loop takes long to run the cycles after an incident. Only this many incidents wait for them at once.
const MAX_WAITING: usize = 32;

#[derive(Clone, Copy)]
struct Cycle {
    /// It counts the cycles that were recorded, whether or not they were read.
    number: u64,
    time: f64,
    rtt_ns: u64,
    outcome: Outcome,
    /// How many cycles that were due before it never ran.
    skipped_before: u64,
}

/// The cycles on either side of one moment.
struct Around {
    time: f64,
    cycles: Vec<Cycle>,
    /// How many more are wanted.
    wanted: usize,
}

impl Around {
    fn new(time: f64, recent: &VecDeque<Cycle>) -> Self {
        let after = recent.partition_point(|cycle| cycle.time <= time);
        // The cycle that was under way at that moment is on neither side.
        let range = after.saturating_sub(EITHER_SIDE + 1)..recent.len().min(after + EITHER_SIDE);
        Self { time, wanted: after + EITHER_SIDE - range.end, cycles: recent.range(range).copied().collect() }
    }

    /// Returns whether it took any.
    fn add<'a>(&mut self, new: impl Iterator<Item = &'a Cycle>) -> bool {
        let before = self.cycles.len();
        self.cycles.extend(new.take(self.wanted));
        self.wanted -= self.cycles.len() - before;
        self.cycles.len() > before
    }
}

struct Capture {
    start: Around,
    end: Around,
    is_open: bool,
    is_unsaved: bool,
    found: f64,
    saved: Option<f64>,
}

impl Capture {
    fn is_complete(&self) -> bool {
        !self.is_open && self.end.wanted == 0
    }

    /// Until it is complete, it is saved at once, and then each time that its age has doubled.
    fn is_due(&self, now: f64) -> bool {
        self.saved.is_none_or(|saved| now - saved > saved - self.found)
    }

    fn csv(&self) -> String {
        let cycles = BTreeMap::from_iter(self.start.cycles.iter().chain(&self.end.cycles).map(|it| (it.number, it)));
        let mut text = String::from("cycle,time,rtt_ns,outcome,skipped_before\n");
        for Cycle { number, time, rtt_ns, outcome, skipped_before } in cycles.into_values() {
            let outcome = <&str>::from(outcome);
            writeln!(text, "{number},{time:.6},{rtt_ns},{outcome},{skipped_before}").expect("a string takes any text");
        }
        text
    }
}

#[derive(Default)]
pub struct CycleKeeper {
    recent: VecDeque<Cycle>,
    count: u64,
    /// Each with the id of its incident, oldest first.
    captures: Vec<(String, Capture)>,
}

impl CycleKeeper {
    /// Adds a batch of cycles. Before it, `lost` could not be read and `skipped` never ran.
    pub fn add(&mut self, pings: &[Ping], time_of: impl Fn(usize) -> f64, lost: u64, mut skipped: u64) {
        self.recent.drain(..self.recent.len().saturating_sub(REMEMBERED));
        let first_new = self.recent.len();
        self.count += lost;
        for (index, &Ping { rtt_ns, outcome, overrun, .. }) in pings.iter().enumerate() {
            let (number, time) = (self.count, time_of(index));
            self.recent.push_back(Cycle { number, time, rtt_ns, outcome, skipped_before: skipped });
            self.count += 1;
            skipped = overrun.into();
        }
        for (_, capture) in &mut self.captures {
            for side in [&mut capture.start, &mut capture.end] {
                capture.is_unsaved |= side.add(self.recent.range(first_new..));
            }
        }
    }

    /// Follows the incidents that are unfinished, each with its id. It must be called after each batch.
    pub fn follow<'a>(&mut self, incidents: impl Iterator<Item = (String, &'a Finding)>, now: f64) {
        self.captures.iter_mut().for_each(|(_, capture)| capture.is_open = false);
        let Some(oldest) = self.recent.front() else { return };
        for (id, finding) in incidents {
            let end = || Around::new(finding.end, &self.recent);
            if let Some((_, capture)) = self.captures.iter_mut().find(|(own, _)| *own == id) {
                capture.is_open = true;
                if capture.end.time != finding.end {
                    let earlier = std::mem::replace(&mut capture.end, end());
                    let last_number = |side: &Around| side.cycles.last().map(|cycle| cycle.number);
                    capture.is_unsaved |= last_number(&earlier) != last_number(&capture.end);
                }
            } else if self.captures.len() < 2 * MAX_WAITING {
                // A spell is found long after its start, when only the cycles around its latest miss are left.
                let start = if finding.start < oldest.time { end() } else { Around::new(finding.start, &self.recent) };
                let capture = Capture { start, end: end(), is_open: true, is_unsaved: true, found: now, saved: None };
                self.captures.push((id, capture));
            }
        }
    }

    /// Takes the CSV of each incident that is due to be saved, with its id. If this `is_last`, all are due.
    pub fn take_unsaved(&mut self, is_last: bool, now: f64) -> Vec<(String, String)> {
        let mut excess = self.captures.len().saturating_sub(MAX_WAITING);
        let mut unsaved = Vec::new();
        self.captures.retain_mut(|(id, capture)| {
            let makes_room = excess > 0 && !capture.is_open;
            excess -= usize::from(makes_room);
            let is_done = is_last || makes_room || capture.is_complete();
            if capture.is_unsaved && (is_done || capture.is_due(now)) {
                unsaved.push((id.clone(), capture.csv()));
                capture.is_unsaved = false;
                capture.saved = Some(now);
            }
            !is_done
        });
        unsaved
    }
}
