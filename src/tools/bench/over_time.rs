//! Latency over a run of any length, in a fixed number of stretches. When they are used up, neighbours are joined.

use serde::Serialize;

use crate::measure::ping::outcome::{Outcome, Ping};
use crate::measure::stats::distribution::seconds;
use crate::measure::stats::histogram::{Histogram, MergedHistogram};

const MAX_STRETCHES: usize = 200;
const FIRST_WIDTH_SECONDS: f64 = 1e-3;
/// A stretch has a p99 once it has this many samples.
const MIN_P99_SAMPLES: f64 = 500.0;

/// One stretch of a run. Its round trips are in seconds, or NaN if unknown.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    /// Its start, in seconds since the Unix epoch.
    pub time: f64,
    pub median: f64,
    pub p99: f64,
    pub max: f64,
    pub missed: u64,
}

/// The misses that are known of a ping: its own, and the slots that it overran.
pub(super) fn misses(ping: &Ping) -> u64 {
    if ping.is_judged() { u64::from(ping.outcome != Outcome::Ok) + u64::from(ping.overrun) } else { 0 }
}

#[derive(Clone, Default)]
struct Stretch {
    times: Histogram,
    max_ns: u64,
    missed: u64,
}

impl Stretch {
    fn absorb(&mut self, other: &Self) {
        self.times.merge(&other.times);
        (self.max_ns, self.missed) = (self.max_ns.max(other.max_ns), self.missed + other.missed);
    }
}

pub(super) struct OverTime {
    start: f64,
    width: f64,
    stretches: Vec<Stretch>,
}

impl OverTime {
    /// `start` is in seconds since the Unix epoch, like every time here.
    pub(super) fn new(start: f64) -> Self {
        Self { start, width: FIRST_WIDTH_SECONDS, stretches: Vec::new() }
    }

    fn index(&self, time: f64) -> usize {
        ((time - self.start) / self.width) as usize
    }

    /// Adds pings in the order sent, each with its time.
    pub(super) fn add(&mut self, pings: &[(f64, Ping)]) {
        let latest = pings.iter().map(|(time, _)| *time).fold(self.start, f64::max);
        while self.index(latest) >= MAX_STRETCHES {
            let joined = self.stretches.chunks(2).map(|two| {
                let mut first = two[0].clone();
                two[1..].iter().for_each(|second| first.absorb(second));
                first
            });
            (self.stretches, self.width) = (joined.collect(), 2.0 * self.width);
        }
        self.stretches.resize(self.stretches.len().max(self.index(latest) + 1), Stretch::default());
        let parts: Vec<_> = pings.chunk_by(|a, b| self.index(a.0) == self.index(b.0)).collect();
        for part in parts {
            let (index, samples) = (self.index(part[0].0), || part.iter().filter_map(|(_, ping)| ping.sample_ns()));
            let missed = part.iter().map(|(_, ping)| misses(ping)).sum();
            let max_ns = samples().max().unwrap_or(0);
            self.stretches[index].absorb(&Stretch { times: Histogram::of(samples()), max_ns, missed });
        }
    }

    pub(super) fn points(&self) -> Vec<Point> {
        let point = |(index, Stretch { times, max_ns, missed }): (usize, &Stretch)| {
            let times = MergedHistogram::of([times].into_iter());
            let known =
                |ns: f64, needed: f64| if times.count() >= needed { seconds(ns.min(*max_ns as f64)) } else { f64::NAN };
            Point {
                time: self.start + index as f64 * self.width,
                median: known(times.quantile(0.5), 1.0),
                p99: known(times.quantile(0.99), MIN_P99_SAMPLES),
                max: known(*max_ns as f64, 1.0),
                missed: *missed,
            }
        };
        self.stretches.iter().enumerate().map(point).collect()
    }
}
