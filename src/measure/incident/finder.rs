//! Finds the incidents of one pair, port or loop. Times are in seconds since the Unix epoch.

use std::collections::VecDeque;
use std::time::Duration;

use super::finding::{Ending, Finding, IncidentKind, WorstRoundTrip};
use super::spell::SpellFinder;
use crate::base::clock::nanos;
use crate::base::error::Fault;
use crate::measure::ping::outcome::{Burst, Outcome, Ping, Unsent};
use crate::measure::stats::distribution::seconds;
use crate::measure::stats::tally::Tally;
use crate::measure::verdict::Objective;

/// A round trip is a stall from this many times its deadline.
const STALL_FROM_DEADLINES: u64 = 10;
/// With no `max_miss_run`, this many misses in a row are no incident yet.
const USUAL_RUN_LIMIT: u64 = 2;
/// Stalls, runs and outages that are no further apart than this are one incident.
const JOIN_SECONDS: f64 = 1.0;
/// After this many incidents in quick succession, those within [`FLAPPING_JOIN_SECONDS`] of each other are one.
const FLAPPING_FROM: f64 = 20.0;
const FLAPPING_JOIN_SECONDS: f64 = 60.0;
/// A loop can claim any times for its cycles. From this many incidents in quick succession, all are one whatever their times.
const MOST_FLAPS: f64 = 2.0 * FLAPPING_FROM;
/// Round trips are recorded up to this long after they ran.
const RECORDING_DELAY_SECONDS: f64 = 1.5;

/// Daemons and programs do not start at the same moment. What has never worked has an outage only after this long.
pub const START_GRACE_SECONDS: f64 = 30.0;

/// What is known of an incident so far.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub finding: Finding,
    /// Whether this is the last update of it.
    pub is_final: bool,
}

#[derive(Default)]
pub struct IncidentFinder {
    objective: Objective,
    stall_ns: u64,
    pace_seconds: f64,
    window_seconds: f64,
    /// The misses in a row so far, while they are no incident.
    run: Option<Finding>,
    /// The latest stall, run or outage, for as long as another may join it.
    latest: Option<Finding>,
    is_down: bool,
    /// The misses of the round trips that are being added, where they belong to no stall, run or outage.
    scattered: Option<Finding>,
    spell: SpellFinder,
    regression: Option<Finding>,
    /// How many incidents there have been lately, and when the last was found. The number falls by one in each minute.
    flaps: (f64, f64),
    /// The incidents of the window that are final, oldest first. The first `reported` of them have been taken.
    past: VecDeque<Finding>,
    reported: usize,
    /// The start of the first incident since a whole window had none.
    first_start: Option<f64>,
}

fn worst_of(ping: &Ping) -> Option<WorstRoundTrip> {
    Some(WorstRoundTrip { seconds: seconds(ping.sample_ns()? as f64), at_least: !ping.has_timed_reply() })
}

impl IncidentFinder {
    pub fn new(deadline: Duration, pace: Option<Duration>, objective: Objective, window: Duration) -> Self {
        Self {
            objective,
            stall_ns: STALL_FROM_DEADLINES * nanos(deadline),
            pace_seconds: pace.unwrap_or_default().as_secs_f64(),
            window_seconds: window.as_secs_f64(),
            ..Self::default()
        }
    }

    /// Whether these misses in a row are an incident. A probe with no objective is allowed to miss.
    fn is_incident(&self, run: &Finding) -> bool {
        let Objective { share, max_miss_run, .. } = self.objective;
        let limit = match share {
            Some(1.0) => Some(0),
            Some(_) => max_miss_run.or(Some(USUAL_RUN_LIMIT)),
            None => max_miss_run,
        };
        limit.is_some_and(|limit| run.missed > limit) || share.is_some() && run.kind == IncidentKind::Stall
    }

    fn flaps_at(&self, time: f64) -> f64 {
        let (count, last) = self.flaps;
        (count - (time - last).abs() / FLAPPING_JOIN_SECONDS).max(0.0)
    }

    fn join_seconds(&self) -> f64 {
        if self.flaps.0 >= FLAPPING_FROM { FLAPPING_JOIN_SECONDS } else { JOIN_SECONDS }
    }

    fn begin(&mut self, new: Finding, now: f64) {
        let (join_seconds, flaps) = (self.join_seconds(), self.flaps_at(now));
        let is_apart = |latest: &mut Finding| !(latest.start..=latest.end + join_seconds).contains(&new.start);
        self.past.extend(self.latest.take_if(|latest| flaps < MOST_FLAPS && is_apart(latest)));
        if self.latest.is_none() {
            self.flaps = (flaps + 1.0, now);
        }
        new.add_to(&mut self.latest);
    }

    fn ongoing(&mut self) -> Option<&mut Finding> {
        self.latest.as_mut().filter(|latest| latest.ending == Ending::Ongoing)
    }

    /// Takes the run so far, with `more` added to it.
    fn take_run_with(&mut self, more: Finding) -> Finding {
        let Some(mut run) = self.run.take() else { return more };
        run.extend(more);
        run
    }

    fn add_misses(&mut self, misses: Finding, now: f64) {
        if let Some(ongoing) = self.ongoing() {
            return ongoing.extend(misses);
        }
        let run = self.take_run_with(misses);
        if self.is_incident(&run) { self.begin(run, now) } else { self.run = Some(run) }
    }

    /// Ends the misses in a row, as a round trip in time does.
    pub fn end_run(&mut self) {
        if let Some(run) = self.run.take() {
            run.add_to(&mut self.scattered);
        }
        if !self.is_down
            && let Some(ongoing) = self.ongoing()
        {
            ongoing.ending = Ending::Ended;
        }
    }

    /// Adds round trips that were not started. The first was due at `time`.
    pub(crate) fn add_unsent(&mut self, reason: Unsent, count: u64, time: f64, now: f64) {
        match reason {
            _ if count == 0 => {}
            Unsent::Paused => self.end_run(),
            // A pair that has only just been started is not called down yet.
            Unsent::Down if !self.is_down => {}
            _ if reason.is_miss() => {
                let end = (time + self.pace_seconds * count as f64).min(now).max(time);
                self.add_misses(Finding { end, missed: count, ..Finding::new(IncidentKind::MissRun, time) }, now)
            }
            _ => {}
        }
    }

    /// Adds every slot of a burst. `time_of` gives the time of a ping by its index, and for 0 the burst's start.
    pub(crate) fn add_burst(&mut self, burst: &Burst, time_of: impl Fn(usize) -> f64, now: f64) {
        for (index, ping) in burst.pings.iter().enumerate() {
            match ping.outcome {
                Outcome::Ok => self.end_run(),
                Outcome::Preempted => {}
                _ => {
                    let is_stall = ping.was_given_up() || ping.rtt_ns >= self.stall_ns;
                    let kind = if is_stall { IncidentKind::Stall } else { IncidentKind::MissRun };
                    let start = time_of(index);
                    let end = (start + seconds(ping.rtt_ns as f64)).min(now).max(start);
                    self.add_misses(
                        Finding { end, missed: 1, worst: worst_of(ping), ..Finding::new(kind, start) },
                        now,
                    );
                }
            }
            if ping.overrun > 0 {
                self.add_unsent(ping.overrun_reason(), ping.overrun.into(), time_of(index) + self.pace_seconds, now);
            }
        }
        let after_last = burst.pings.len().checked_sub(1).map(|last| time_of(last) + self.pace_seconds);
        self.add_unsent(burst.rest.0, burst.rest.1.into(), after_last.unwrap_or_else(|| time_of(0)), now);
        if let Some(regression) = &mut self.regression {
            let slowest = burst.pings.iter().filter(|ping| ping.is_judged()).max_by_key(|ping| ping.rtt_ns);
            regression.worst = WorstRoundTrip::of_both(regression.worst, slowest.and_then(worst_of));
        }
    }

    /// Weighs the scattered misses of the burst that was just added, which `tally` counts. Returns whether they fail the
    /// objective. They are an incident once [`Self::confirm_spell`] is called.
    pub(crate) fn weigh_scattered(&mut self, tally: Tally) -> bool {
        let (scattered, Some(share)) = (self.scattered.take(), self.objective.share) else { return false };
        let (missed, runs) = scattered.as_ref().map_or((0, 0), |misses| (misses.missed, misses.occurrences));
        let separate_misses = runs.min(tally.separate_misses.max(1));
        self.spell.add(scattered, Tally { met: tally.met, missed, separate_misses, ..Tally::default() }, share);
        self.spell.awaits_confirmation(&self.objective)
    }

    pub(crate) fn confirm_spell(&mut self) {
        self.spell.confirm();
    }

    /// Records that it has been down since `since`, and still is. The misses that led up to that are a part of the outage.
    pub fn set_down(&mut self, error: Option<Fault>, since: f64, now: f64) {
        let outage = Finding { end: now.max(since), error, ..Finding::new(IncidentKind::Outage, since) };
        self.is_down = true;
        match self.ongoing() {
            Some(ongoing) => ongoing.extend(outage),
            None => {
                let outage = self.take_run_with(outage);
                self.begin(outage, now);
            }
        }
    }

    /// Ends the outage, if there is one.
    pub fn end_outage(&mut self, ending: Ending, time: f64) {
        if std::mem::take(&mut self.is_down)
            && let Some(outage) = self.ongoing()
        {
            outage.end = outage.end.max(time);
            outage.ending = ending;
        }
    }

    /// Gives the latest stall, run or outage its error, unless it has one.
    pub fn add_error(&mut self, error: Fault) {
        if let Some(latest) = &mut self.latest {
            latest.error.get_or_insert(error);
        }
    }

    pub fn set_regressed(&mut self, is_regressed: bool, now: f64) {
        if is_regressed {
            let regression = self.regression.get_or_insert_with(|| Finding::new(IncidentKind::Regression, now));
            regression.end = regression.end.max(now);
        } else {
            self.past.extend(self.regression.take().map(|last| Finding { ending: Ending::Ended, ..last }));
        }
    }

    fn open(&self) -> impl Iterator<Item = &Finding> {
        self.latest.iter().chain(self.spell.incident()).chain(&self.regression)
    }

    /// The incidents whose last update has not been taken.
    pub fn unfinished(&self) -> impl Iterator<Item = &Finding> {
        self.past.range(self.reported..).chain(self.open())
    }

    /// The incidents of the window that have misses.
    fn with_misses(&self) -> impl Iterator<Item = &Finding> {
        self.past.iter().chain(self.open()).filter(|finding| finding.kind != IncidentKind::Regression)
    }

    /// Takes the news of every incident that is unfinished.
    pub fn take_updates(&mut self, now: f64) -> Vec<Update> {
        let longest_wait = self.join_seconds() + RECORDING_DELAY_SECONDS;
        let is_over =
            |latest: &mut Finding| latest.ending != Ending::Ongoing && (now - latest.end).abs() > longest_wait;
        self.past.extend(self.latest.take_if(is_over));
        self.past.extend(self.spell.take_ended(self.window_seconds, now));

        let final_count = self.past.len() - self.reported;
        let update =
            |(index, finding): (usize, &Finding)| Update { finding: finding.clone(), is_final: index < final_count };
        let updates = self.unfinished().enumerate().map(update).collect();
        self.past.retain(|finding| (now - finding.end).abs() <= self.window_seconds);
        self.reported = self.past.len();
        let earliest = self.with_misses().map(|finding| finding.start).reduce(f64::min);
        self.first_start = earliest.map(|start| self.first_start.unwrap_or(start));
        updates
    }

    /// Takes the last update of every incident that is unfinished, because nothing more will be seen of them.
    pub fn finish(&mut self) -> Vec<Update> {
        let last = |finding: &Finding| Update { finding: finding.clone().cut_short(), is_final: true };
        let updates = self.unfinished().map(last).collect();
        let Self { objective, stall_ns, pace_seconds, window_seconds, .. } = *self;
        *self = Self { objective, stall_ns, pace_seconds, window_seconds, ..Self::default() };
        updates
    }

    /// Since when it has been in trouble. That is the start of its outage, or else of the incident that has most of the
    /// misses. If no one incident has, it is the start of the first.
    pub fn trouble_since(&self) -> Option<f64> {
        let all_missed: u64 = self.with_misses().map(|finding| finding.missed).sum();
        let outage = self.latest.as_ref().filter(|_| self.is_down);
        let main = outage.or_else(|| self.with_misses().find(|finding| 2 * finding.missed > all_missed));
        main.map(|finding| finding.start).or(self.first_start).or(self.spell.start())
    }
}

#[cfg(test)]
mod tests;
