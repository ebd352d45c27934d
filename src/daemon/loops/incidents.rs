//! Hands the incidents of one loop to the journal, with the cycles around them.

use std::sync::{Arc, Mutex};

use crate::base::sync::lock;
use crate::measure::about::About;
use crate::measure::fields::Change;
use crate::measure::incident::cycles::CycleKeeper;
use crate::measure::incident::finder::{IncidentFinder, Update};
use crate::measure::incident::record::incident_id;
use crate::measure::journal::Journal;
use crate::measure::journal::entry::Cycles;

pub(super) struct IncidentReporter {
    /// The id of the loop.
    series: String,
    about: About,
    journal: Arc<Mutex<Journal>>,
    pub(super) cycles: CycleKeeper,
}

impl IncidentReporter {
    pub(super) fn new(series: String, about: About, journal: Arc<Mutex<Journal>>) -> Self {
        Self { series, about, journal, cycles: CycleKeeper::default() }
    }

    /// Keeps the cycles around the incidents of `finder`, before they are forgotten.
    pub(super) fn follow(&mut self, finder: &IncidentFinder, now: f64) {
        self.cycles.follow(finder.unfinished().map(|finding| (incident_id(&self.series, finding), finding)), now);
    }

    /// `differences` are those from its baseline. If this `is_last`, no cycle is waited for.
    pub(super) fn report(&mut self, updates: Vec<Update>, differences: &[Change], is_last: bool, now: f64) {
        let unsaved = self.cycles.take_unsaved(is_last, now);
        let mut journal = lock(&self.journal);
        journal.open.update(&self.series, &self.about, updates, differences, now);
        for (incident_id, csv) in unsaved {
            journal.unsaved.add_cycles(Cycles { incident_id, about: self.about.clone(), csv });
        }
    }
}
