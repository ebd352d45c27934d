//! Accumulates round trips, and gives their figures and their verdict. Pairs, loops and benchmarks each have one.

use std::time::{Duration, Instant};

use serde::Serialize;
use ts_rs::TS;

use super::evidence::Evidence;
use super::incident::finder::IncidentFinder;
use super::ping::outcome::{Burst, Ping, Unsent, differences};
use super::ping::stages::Stages;
use super::stats::buckets::BucketCounts;
use super::stats::counts::{Counts, Slo};
use super::stats::distribution::{Distribution, Precision, WHOLE};
use super::stats::figures::{Figures, Jitter, Quantiles, Total};
use super::stats::miss_runs::MissRuns;
use super::stats::slowest::{SlowPing, Slowest, keep_slowest};
use super::stats::stage_stats::StageTotals;
use super::stats::tally::Tally;
use super::stats::timeline::{Point, RecentTimeline, WholeTimeline};
use super::stats::window::SlidingWindow;
use super::verdict::{DEFAULT_OBJECTIVE, Objective, Reason};
use crate::base::clock::Moment;

/// The window of a benchmark, which no run outlasts.
const WHOLE_RUN: Duration = Duration::from_secs(100 * 365 * 86_400);
/// The latest round trips show that a fault is over once they are so many that this many misses would be allowed.
const MISSES_TO_EXPECT: f64 = 3.0;
/// Paced round trips go unwatched between two bursts, and when a thread wakes late. That takes this long at most.
const LONGEST_USUAL_ABSENCE: Duration = Duration::from_millis(50);

/// Where round trips come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The first ping of each of its bursts meets cold caches, and is kept apart as well.
    Probe,
    /// Its pings come at random moments, and are recorded once a tick. The misses of one tick are one piece of evidence.
    Background,
    Loop,
    /// It is recorded whole, and more finely.
    Bench,
}

/// What a recorder is for.
#[derive(Clone, Debug)]
pub struct Settings {
    pub source: Source,
    /// How far back its figures reach.
    pub window: Duration,
    /// The upper bounds of the buckets of its Prometheus histogram, in rising order.
    pub buckets: Vec<Duration>,
    /// The time from one round trip to the next, if each has a time of its own.
    pub pace: Option<Duration>,
    pub objective: Objective,
}

impl Settings {
    pub fn of_bench(pace: Option<Duration>, objective: Objective) -> Self {
        Self { source: Source::Bench, window: WHOLE_RUN, buckets: Vec::new(), pace, objective }
    }
}

/// What a probe knows of a burst beyond its pings.
#[derive(Clone, Copy, Default)]
pub struct BurstDetails<'a> {
    /// The stages of each ping, where they are known.
    pub stages: &'a [Option<Stages>],
    pub flow_label: Option<u32>,
}

/// What the status page draws of the pair or the loop that is selected.
#[derive(Clone, Debug, Serialize, TS)]
pub struct Curves {
    pub timeline: Vec<Point>,
    /// Shares of the window's round trips, each with the time that they did not exceed.
    pub percentiles: Vec<(f64, f64)>,
}

/// The times of one slice of the window.
#[derive(Default)]
struct Times {
    first: Distribution,
    later: Distribution,
    differences: Total,
    stages: StageTotals,
    slowest: Slowest,
}

#[derive(Default)]
struct Slice {
    counts: Counts,
    last_miss: Option<f64>,
    times: Times,
}

enum Timeline {
    Recent(Box<RecentTimeline>),
    Whole(WholeTimeline),
}

pub struct Recorder {
    settings: Settings,
    /// These three are since the start.
    totals: Counts,
    buckets: BucketCounts,
    stages: StageTotals,
    window: SlidingWindow<Slice>,
    evidence: Evidence,
    timeline: Timeline,
    pub runs: MissRuns,
    /// Only pairs and loops have incidents.
    pub incidents: Option<IncidentFinder>,
}

impl Recorder {
    pub fn new(settings: Settings) -> Self {
        let Settings { source, window, pace, objective, .. } = settings;
        let (timeline, run_limit) = match source {
            // With no limit, a benchmark lists every run of misses.
            Source::Bench => (Timeline::Whole(WholeTimeline::default()), objective.max_miss_run.or(Some(0))),
            _ => (Timeline::Recent(Box::new(RecentTimeline::new(window))), objective.max_miss_run),
        };
        Self {
            totals: Counts::default(),
            buckets: BucketCounts::new(&settings.buckets),
            stages: StageTotals::default(),
            window: SlidingWindow::new(window),
            evidence: Evidence::new(window, objective),
            timeline,
            incidents: None,
            runs: MissRuns::new(window, pace, run_limit),
            settings,
        }
    }

    /// The same, which also finds incidents.
    pub fn with_incidents(self, deadline: Duration) -> Self {
        let Settings { pace, objective, window, .. } = self.settings;
        Self { incidents: Some(IncidentFinder::new(deadline, pace, objective, window)), ..self }
    }

    /// Forgets everything but its incidents.
    pub fn reset(&mut self) {
        *self = Self { incidents: self.incidents.take(), ..Self::new(self.settings.clone()) };
    }

    /// Ends the run of misses that is under way, if there is one.
    pub fn end_run(&mut self) {
        self.runs.end_run();
        self.incidents.iter_mut().for_each(IncidentFinder::end_run);
    }

    /// Forgets the times and keeps the counts, because round trips are timed differently from now on.
    pub fn forget_times(&mut self) {
        self.buckets = BucketCounts::new(&self.settings.buckets);
        self.stages = StageTotals::default();
        for slice in self.window.slices_mut() {
            slice.times = Times::default();
        }
    }

    fn add_counts(&mut self, counts: Counts, mut tally: Tally, pings: &[Ping], now: Moment) {
        if self.settings.source == Source::Background {
            tally.separate_misses = tally.separate_misses.min(1);
        }
        self.totals = self.totals.plus(counts);
        let slice = self.window.current(now.instant);
        slice.counts = slice.counts.plus(counts);
        if tally.missed > 0 {
            slice.last_miss = Some(now.unix_seconds());
        }
        self.evidence.add(tally, now.instant);
        if let Timeline::Recent(timeline) = &mut self.timeline {
            timeline.record(pings, counts.slo(), now);
        }
        // Some stretch of a sound path fails by chance, so a spell is an incident only if the whole window fails too.
        let has_spell = self.incidents.as_mut().is_some_and(|finder| finder.weigh_scattered(tally));
        if has_spell && self.judge(now.instant) == Reason::TooManyMisses {
            self.incidents.iter_mut().for_each(IncidentFinder::confirm_spell);
        }
    }

    /// Counts `slots` of the unwatched as unseen, if an end was away for so long that it could have hidden a stall.
    fn with_long_absence_unseen(&mut self, tally: Tally, slots: u64, now: Moment) -> Tally {
        let absence = self.settings.pace.unwrap_or_default().as_secs_f64() * slots as f64;
        if absence <= LONGEST_USUAL_ABSENCE.as_secs_f64() {
            return tally;
        }
        self.runs.may_have_missed(slots, now.instant);
        Tally { unseen: tally.unseen + slots, unwatched: tally.unwatched - slots, ..tally }
    }

    /// Adds every slot of a burst that has just ended. `time_of` gives a ping's time by its index, in seconds since the
    /// Unix epoch, and for 0 the burst's start.
    pub fn add_burst(&mut self, burst: &Burst, details: BurstDetails, time_of: impl Fn(usize) -> f64, now: Moment) {
        let tally = self.with_long_absence_unseen(Tally::of_burst(burst), burst.overslept.into(), now);
        if let Some(finder) = &mut self.incidents {
            finder.add_burst(burst, &time_of, now.unix_seconds());
        }
        self.add_counts(Counts::of(burst), tally, &burst.pings, now);
        self.runs.burst(burst, &time_of, now.instant);
        self.buckets.record(&burst.pings);
        self.stages.add(details.stages);

        let source = self.settings.source;
        let times = &mut self.window.current(now.instant).times;
        if source == Source::Bench && times.later.count() == 0 {
            times.later = Distribution::new(Precision::Fine);
        }
        times.stages.add(details.stages);
        for ns in differences(&burst.pings) {
            times.differences.add(ns);
        }
        for (index, ping) in burst.pings.iter().enumerate() {
            let first = source == Source::Probe && index == 0;
            if first {
                times.first.add(ping)
            } else {
                times.later.add(ping)
            }
            if times.slowest.wants(ping) {
                let slow = SlowPing::new(ping, time_of(index), details.stages.get(index).copied().flatten());
                times.slowest.insert(SlowPing { first, flow_label: details.flow_label, ..slow });
            }
            if let Timeline::Whole(timeline) = &mut self.timeline {
                timeline.record(ping, time_of(index));
            }
        }
    }

    /// Adds round trips that were not started. The first was due at `time`, in seconds since the Unix epoch.
    pub fn add_unsent(&mut self, reason: Unsent, count: u64, time: f64, now: Moment) {
        if count > 0 {
            let slept_through = if reason == Unsent::Preempted { count } else { 0 };
            let tally = self.with_long_absence_unseen(Tally::of_unsent(reason, count), slept_through, now);
            self.add_counts(Counts::of_unsent(reason, count), tally, &[], now);
            self.runs.unsent(reason, count, time, now.instant);
            if let Some(finder) = &mut self.incidents {
                finder.add_unsent(reason, count, time, now.unix_seconds());
            }
        }
    }

    /// Adds round trips of which nothing is known, and which may all have been misses.
    pub fn add_unseen(&mut self, count: u64, now: Moment) {
        if count > 0 {
            let tally = Tally { unseen: count, ..Tally::default() };
            self.add_counts(Counts::of_unsent(Unsent::Preempted, count), tally, &[], now);
            self.runs.may_have_missed(count, now.instant);
        }
    }

    /// Every round trip since the start.
    pub fn totals(&self) -> Counts {
        self.totals
    }

    /// The round trips of the window.
    pub fn recent(&self, now: Instant) -> Slo {
        self.window.live(now).fold(Slo::default(), |sum, slice| sum.plus(slice.counts.slo()))
    }

    pub fn window(&self) -> Duration {
        self.settings.window
    }

    pub fn objective(&self) -> Objective {
        self.settings.objective
    }

    fn share(&self) -> f64 {
        self.settings.objective.share.unwrap_or(DEFAULT_OBJECTIVE)
    }

    fn tally(&self, now: Instant) -> Tally {
        let longest_run = self.runs.read(now).longest_length();
        Tally { longest_run, longest_possible_run: self.runs.longest_possible(now), ..self.evidence.recent(now) }
    }

    pub fn judge(&self, now: Instant) -> Reason {
        self.evidence.judge(self.tally(now), now)
    }

    /// Whether the latest round trips meet the objective. It takes enough of them that a lull in a rare tail does not
    /// pass for its end. It also takes more than the newest point of the timeline, which may have only just begun.
    pub fn has_recovered(&self, now: Instant) -> bool {
        let allowed = 1.0 - self.share();
        let mut latest = Slo::default();
        for (age, point) in self.timeline(now).iter().rev().enumerate() {
            latest = latest.plus(Slo { met: point.met, missed: point.missed, unjudged: 0 });
            if age > 0 && latest.judged() as f64 * allowed >= MISSES_TO_EXPECT - 1e-6 {
                return latest.miss_ratio() <= allowed;
            }
        }
        false
    }

    fn merged(&self, now: Instant, pick: fn(&Times) -> &Distribution) -> Distribution {
        let mut sum = Distribution::default();
        for slice in self.window.live(now) {
            sum.merge(pick(&slice.times));
        }
        sum
    }

    /// The times of the window.
    pub fn distribution(&self, now: Instant) -> Distribution {
        let mut all = self.merged(now, |times| &times.later);
        all.merge(&self.merged(now, |times| &times.first));
        all
    }

    pub fn timeline(&self, now: Instant) -> Vec<Point> {
        match &self.timeline {
            Timeline::Recent(timeline) => timeline.points(now),
            Timeline::Whole(timeline) => timeline.points(),
        }
    }

    pub fn curves(&self, now: Instant) -> Curves {
        let all = self.distribution(now);
        let thousandths = (0..900).step_by(50).chain((900..990).step_by(10)).chain(990..WHOLE);
        let points = thousandths.map(|step| (step as f64 / WHOLE as f64, all.quantile(step)));
        Curves { timeline: self.timeline(now), percentiles: points.filter(|(_, time)| !time.is_nan()).collect() }
    }

    pub fn figures(&self, now: Instant) -> Figures {
        let mut counts = Counts::default();
        let mut differences = Total::default();
        let mut stages = StageTotals::default();
        let mut slowest = Vec::new();
        let mut last_miss = None;
        for slice in self.window.live(now) {
            counts = counts.plus(slice.counts);
            differences = differences.plus(slice.times.differences);
            stages = stages.plus(slice.times.stages);
            slowest.extend(&slice.times.slowest.0);
            last_miss = slice.last_miss.or(last_miss);
        }
        keep_slowest(&mut slowest, |ping| ping);

        let first = self.merged(now, |times| &times.first);
        let later = self.merged(now, |times| &times.later);
        let mut all = later.clone();
        all.merge(&first);
        let mut rtt = Quantiles::of(&all, self.buckets.first.plus(self.buckets.later));
        let Settings { source, pace, .. } = self.settings;
        if source == Source::Bench {
            // A smoke test of one ping still shows what it took.
            rtt.min = all.settled_rank(0);
            rtt.median = all.settled_rank(500);
        }
        let is_probe = source == Source::Probe;
        Figures {
            rtt_seconds: rtt,
            first_rtt_seconds: is_probe.then(|| Quantiles::of(&first, self.buckets.first)),
            later_rtt_seconds: is_probe.then(|| Quantiles::of(&later, self.buckets.later)),
            jitter_seconds: Jitter { stddev: all.stddev(), ipdv: differences.mean(), spread: rtt.p99 - rtt.median },
            stage_seconds: (stages.pings > 0).then(|| stages.seconds(stages.pings)),
            window: counts.slo(),
            attainment: counts.attainment(),
            coverage: counts.coverage(),
            missing_since: self.incidents.as_ref().and_then(IncidentFinder::trouble_since),
            last_miss,
            miss_runs: (matches!(source, Source::Loop | Source::Bench) || pace.is_some()).then(|| self.runs.read(now)),
            counts,
            tally: self.tally(now),
            slowest,
            buckets: self.buckets.buckets(),
            stages: self.stages,
        }
    }
}

#[cfg(test)]
mod tests;
