//! Moves the cycles of one ring into their series.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::ring_files::RingFile;
use super::series::LoopSeries;
use super::settings::LoopSettings;
use crate::base::clock::Moment;
use crate::base::sync::lock;
use crate::measure::loops::judge::CycleJudge;
use crate::measure::loops::reader::{Batch, RingReader};

/// A ring that is being read.
pub(super) struct RingTail {
    pub(super) file: RingFile,
    reader: RingReader,
    judge: CycleJudge,
    /// The last two looks, older first.
    looks: [Instant; 2],
    /// The last cycle that was judged ran after this.
    last_cycle_after: Instant,
    has_clock: bool,
}

impl RingTail {
    /// Cycles from before `watched_since` are left out: an earlier daemon has counted them, or their program is gone.
    pub(super) fn new(
        file: RingFile,
        settings: &LoopSettings,
        watched_since: Moment,
        now: Moment,
    ) -> Result<Self, String> {
        let is_older = file.header.opened_ns < watched_since.wall_ns as u64;
        let reader = RingReader::new(file.bytes(), file.header, is_older)?;
        let age = Duration::from_nanos((now.wall_ns as u64).saturating_sub(file.header.opened_ns));
        let since = if is_older { now.instant } else { now.instant.checked_sub(age).unwrap_or(now.instant) };
        let judge = CycleJudge::new(settings.period, settings.deadline);
        Ok(Self { file, reader, judge, looks: [since; 2], last_cycle_after: since, has_clock: false })
    }

    /// Sees how far the writer has come.
    pub(super) fn look(&mut self, series: &Mutex<LoopSeries>, now: Moment) {
        self.looks = [self.looks[1], now.instant];
        self.judge.begin(now.instant - self.last_cycle_after);
        let newest = self.reader.look(self.file.bytes(), now.instant - self.looks[0]);
        self.has_clock = matches!(newest, Ok(Some(_)));
        match newest {
            Ok(newest) => newest.iter().for_each(|cycle| self.judge.set_clock(cycle, now)),
            Err(damage) => lock(series).set_damage(Some(damage)),
        }
    }

    /// Records one batch of what the last look found. Returns whether there was one.
    pub(super) fn advance(&mut self, series: &Mutex<LoopSeries>, now: Moment) -> bool {
        let Batch { cycles, lost } = match self.reader.take(self.file.bytes()) {
            Ok(Some(batch)) => batch,
            Ok(None) => return false,
            Err(damage) => {
                lock(series).set_damage(Some(damage));
                return false;
            }
        };
        if let Some(last) = cycles.last() {
            self.last_cycle_after = self.looks[0];
            if !self.has_clock {
                self.judge.set_clock(last, now);
            }
        }
        let judged = self.judge.judge(&cycles);
        lock(series).record(&judged, lost, |index| self.judge.time_of(&cycles[index]), now);
        true
    }
}
