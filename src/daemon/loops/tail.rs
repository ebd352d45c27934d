//! Moves the cycles of one ring to whatever adds them up.

use std::time::{Duration, Instant};

use super::ring_files::RingFile;
use super::settings::LoopSettings;
use crate::base::clock::Moment;
use crate::daemon::state::loop_positions::RingPosition;
use crate::measure::loops::judge::{CycleJudge, Judged};
use crate::measure::loops::reader::{Batch, Lost, RingReader, Start};
use crate::measure::loops::timer_step::TimerStep;

/// A ring's header may claim any age, and its age bounds how many cycles it can have lost.
const LONGEST_UNREAD: Duration = Duration::from_secs(7 * 86_400);

/// A stall holds up the recording of the stalled cycle, and perhaps of the one before it. The cycle before those was
/// recorded before the stall began. Each of the three may be found by a look of its own.
const LOOKS_ACROSS_A_STALL: usize = 3;

/// One batch of cycles that has just been read.
pub(crate) struct NewCycles<'a> {
    pub(crate) judged: Judged,
    pub(crate) lost: Lost,
    /// It gives a cycle's time by its index.
    pub(crate) time_of: &'a dyn Fn(usize) -> f64,
    /// They all ran after this.
    pub(crate) ran_after: Instant,
    /// The step of the loop's clock, once its samples have shown it.
    pub(crate) timer_step_seconds: Option<f64>,
}

pub(crate) trait CycleSink {
    /// Takes what is wrong with the ring, if anything is.
    fn set_damage(&mut self, damage: Option<String>);
    fn record(&mut self, new: NewCycles, now: Moment);
}

/// A ring that is being read.
pub(crate) struct RingTail {
    pub(crate) file: RingFile,
    reader: RingReader,
    judge: CycleJudge,
    timer_step: TimerStep,
    /// The last two looks, older first.
    looks: [Instant; 2],
    /// For each of the last looks that found cycles, oldest first: a time after which those were recorded.
    recorded_after: [Instant; LOOKS_ACROSS_A_STALL],
    has_clock: bool,
}

impl RingTail {
    pub(crate) fn new(file: RingFile, settings: &LoopSettings, start: Start, now: Moment) -> Result<Self, String> {
        let reader = RingReader::new(file.bytes(), file.header, start)?;
        let age = Duration::from_nanos((now.wall_ns as u64).saturating_sub(file.header.opened_ns));
        let since = now.instant.checked_sub(age.min(LONGEST_UNREAD)).unwrap_or(now.instant);
        let judge = CycleJudge::new(settings.period, settings.deadline);
        Ok(Self {
            file,
            reader,
            judge,
            timer_step: TimerStep::default(),
            looks: [since; 2],
            recorded_after: [since; LOOKS_ACROSS_A_STALL],
            has_clock: false,
        })
    }

    pub(crate) fn position(&self) -> RingPosition {
        RingPosition { opened_ns: self.file.header.opened_ns, next: self.reader.position() }
    }

    /// Sees how far the writer has come.
    pub(crate) fn look(&mut self, sink: &mut impl CycleSink, now: Moment) {
        self.looks = [self.looks[1], now.instant];
        self.judge.begin(now.instant - self.recorded_after[0]);
        let newest = self.reader.look(self.file.bytes(), now.instant - self.looks[0]);
        self.has_clock = matches!(newest, Ok(Some(_)));
        match newest {
            Ok(newest) => newest.iter().for_each(|cycle| self.judge.set_clock(cycle, now)),
            Err(damage) => sink.set_damage(Some(damage)),
        }
    }

    /// Records one batch of what the last look found. Returns whether there was one.
    pub(crate) fn advance(&mut self, sink: &mut impl CycleSink, now: Moment) -> bool {
        let Batch { cycles, lost } = match self.reader.take(self.file.bytes()) {
            Ok(Some(batch)) => batch,
            Ok(None) => return false,
            Err(damage) => {
                sink.set_damage(Some(damage));
                return false;
            }
        };
        if let Some(last) = cycles.last() {
            if !self.recorded_after.contains(&self.looks[0]) {
                self.recorded_after[0] = self.looks[0];
                self.recorded_after.rotate_left(1);
            }
            if !self.has_clock {
                self.judge.set_clock(last, now);
            }
        }
        let judged = self.judge.judge(&cycles);
        self.timer_step.add(&cycles);
        let (time_of, timer_step_seconds) =
            (&|index: usize| self.judge.time_of(&cycles[index]), self.timer_step.seconds());
        sink.record(NewCycles { judged, lost, time_of, ran_after: self.looks[0], timer_step_seconds }, now);
        true
    }
}
