//! What the ports and the host have shown in the last minutes, from which an incident takes its evidence.
//! Times are in seconds since the Unix epoch.

use std::collections::{BTreeMap, VecDeque};

use super::evidence::{CounterRises, Evidence, ProbesMeanwhile, Rise};
use crate::measure::about::About;
use crate::measure::conditions::PortConditions;
use crate::measure::counter_kind::CounterKind;
use crate::measure::stats::counts::Slo;

/// Samples are added once a second.
const SAMPLES_KEPT: usize = 300;
const READINGS_KEPT: usize = 64;
/// A sample counts round trips that ran up to this long before it was taken.
const SAMPLE_DELAY_SECONDS: f64 = 2.0;

/// One second of a port.
#[derive(Clone, Copy, Debug, Default)]
pub struct PortSample {
    pub conditions: PortConditions,
    /// All the pings of its loopback so far.
    pub loopback: Slo,
}

/// One second of the node.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostSample {
    /// All the pings of its pairs so far.
    pub pings: Slo,
    /// For how long some thread has waited for a core since the host started.
    pub cpu_wait_seconds: Option<f64>,
}

/// The sums of a port's counters at one time.
pub struct Reading {
    pub events: BTreeMap<CounterKind, u64>,
    pub pause_frames: Option<u64>,
}

/// Values with their times, oldest first.
struct History<T>(VecDeque<(f64, T)>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> History<T> {
    fn push(&mut self, time: f64, value: T, kept: usize) {
        // It replaces a value of the same time, and those that a step back of the clock has put in the future.
        self.0.truncate(self.0.partition_point(|(earlier, _)| *earlier < time));
        self.0.push_back((time, value));
        self.0.drain(..self.0.len().saturating_sub(kept));
    }

    /// Each two neighbours whose interval overlaps the span.
    fn steps(&self, from: f64, to: f64) -> impl Iterator<Item = (&(f64, T), &(f64, T))> + Clone {
        self.0.iter().zip(self.0.iter().skip(1)).filter(move |(earlier, later)| earlier.0 <= to && later.0 > from)
    }

    /// By how much a count of round trips rose in the span, if any was judged.
    fn round_trips(&self, from: f64, to: f64, totals: impl Fn(&T) -> Slo) -> Option<Slo> {
        let rise = |((_, earlier), (_, later)): (&(f64, T), &(f64, T))| {
            let (before, after) = (totals(earlier), totals(later));
            Slo {
                met: after.met.saturating_sub(before.met),
                missed: after.missed.saturating_sub(before.missed),
                unjudged: 0,
            }
        };
        self.steps(from, to + SAMPLE_DELAY_SECONDS).map(rise).reduce(Slo::plus).filter(|sum| sum.judged() > 0)
    }
}

impl History<Reading> {
    fn rise(&self, from: f64, to: f64, value: impl Fn(&Reading) -> Option<u64>) -> Option<Rise> {
        let step = |(earlier, later): (&(f64, Reading), &(f64, Reading))| {
            Some((value(&later.1)?.saturating_sub(value(&earlier.1)?), later.0 - earlier.0))
        };
        let (count, seconds) = self.steps(from, to).filter_map(step).reduce(|a, b| (a.0 + b.0, a.1 + b.1))?;
        let before = self.steps(f64::MIN, from).filter(|(_, later)| later.0 <= from).filter_map(step);
        let mut rates = Vec::from_iter(before.map(|(count, seconds)| count as f64 / seconds));
        // The median, so that earlier incidents do not pass for what is usual.
        rates.sort_by(f64::total_cmp);
        let usual = rates.get(rates.len().saturating_sub(1) / 2).map(|rate| rate * seconds);
        (count > 0).then_some(Rise { count, usual })
    }

    /// It is `None` unless the counters were read both before the span and since its start.
    fn rises(&self, from: f64, to: f64) -> Option<CounterRises> {
        let (_, (_, reading)) = self.steps(from, from).next()?;
        let of_kind = |&kind: &CounterKind| Some((kind, self.rise(from, to, |it| it.events.get(&kind).copied())?));
        let events = reading.events.keys().filter_map(of_kind).collect();
        Some(CounterRises { events, pause_frames: self.rise(from, to, |it| it.pause_frames) })
    }
}

#[derive(Default)]
struct PortHistory {
    samples: History<PortSample>,
    readings: History<Reading>,
}

#[derive(Default)]
pub struct Surroundings {
    ports: BTreeMap<String, PortHistory>,
    host: History<HostSample>,
}

impl Surroundings {
    /// `counters` is the latest reading, with its time.
    pub fn add_port(&mut self, port: String, sample: PortSample, counters: Option<(f64, Reading)>, now: f64) {
        let PortHistory { samples, readings } = self.ports.entry(port).or_default();
        samples.push(now, sample, SAMPLES_KEPT);
        if let Some((time, reading)) = counters.filter(|(_, reading)| !reading.events.is_empty()) {
            readings.push(time, reading, READINGS_KEPT);
        }
    }

    /// It follows the samples of all ports, and forgets the ports that had none.
    pub fn add_host(&mut self, sample: HostSample, now: f64) {
        self.host.push(now, sample, SAMPLES_KEPT);
        self.ports.retain(|_, port| port.samples.0.back().is_some_and(|(time, _)| *time == now));
    }

    /// The port of a pair, or every port for a loop.
    fn ports_of<'a>(&'a self, about: &'a About) -> impl Iterator<Item = (&'a String, &'a PortHistory)> + Clone {
        self.ports.iter().filter(move |(name, _)| about.port().is_none_or(|port| port == *name))
    }

    /// The ports of `about` whose counters have not been read since `time`.
    pub fn unread_since<'a>(&'a self, about: &'a About, time: f64) -> impl Iterator<Item = &'a String> {
        let is_unread = move |port: &PortHistory| port.readings.0.back().is_some_and(|(last, _)| *last <= time);
        self.ports_of(about).filter(move |(_, port)| is_unread(port)).map(|(name, _)| name)
    }

    /// What they showed in a span. It has no changes, and no count of the probes' incidents.
    pub fn evidence(&self, about: &About, from: f64, to: f64) -> Evidence {
        let ports = self.ports_of(about).map(|(_, port)| port);
        let samples = ports.clone().flat_map(|port| port.samples.steps(from, to));
        let conditions = samples.flat_map(|(earlier, later)| [earlier.1.conditions, later.1.conditions]);
        let loopbacks = ports.clone().filter_map(|port| port.samples.round_trips(from, to, |it| it.loopback));
        let common = Evidence {
            counters: ports.filter_map(|port| port.readings.rises(from, to)).reduce(CounterRises::plus),
            load: conditions.clone().filter_map(|it| it.load).reduce(f64::max),
            loopback_was_slow: loopbacks.map(|pings| pings.missed > 0).max(),
            ..Evidence::default()
        };
        if about.port().is_some() {
            let gpu_clock_mhz = conditions.clone().filter_map(|it| it.gpu_clock_mhz).min();
            return Evidence {
                gpu_clock_mhz,
                gpu_throttling: conditions.filter_map(|it| it.gpu_throttling).max(),
                ..common
            };
        }
        let wait = |(earlier, later): (&(f64, HostSample), &(f64, HostSample))| {
            Some(((later.1.cpu_wait_seconds? - earlier.1.cpu_wait_seconds?) / (later.0 - earlier.0)).clamp(0.0, 1.0))
        };
        Evidence {
            probes: self.host.round_trips(from, to, |it| it.pings).map(|pings| ProbesMeanwhile { pings, incidents: 0 }),
            cpu_wait: self.host.steps(from, to).filter_map(wait).reduce(f64::max),
            ..common
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::conditions::Throttling;
    use crate::measure::incident::cause::Cause;
    use crate::measure::incident::finding::{Finding, IncidentKind};

    /// The cause of a stall at 105 s. In each second, the NIC counts `usual` events of a `kind`, and then 100 more.
    fn cause(kind: Option<CounterKind>, usual: u64, gpu_throttling: Option<Throttling>) -> Cause {
        let mut surroundings = Surroundings::default();
        for second in 0..120 {
            let read_at = second / 10 * 10;
            let sum = usual * read_at + if read_at > 105 { 100 } else { 0 };
            let events = [(kind.unwrap_or(CounterKind::Error), if kind.is_some() { sum } else { 0 })].into();
            let reading = Reading { events, pause_frames: kind.is_none().then_some(sum) };
            let sample = PortSample {
                conditions: PortConditions { gpu_throttling, ..Default::default() },
                ..Default::default()
            };
            surroundings.add_port("a:1".into(), sample, Some((read_at as f64, reading)), second as f64);
            surroundings.add_host(HostSample::default(), second as f64);
        }
        let about = About::Port { port: "a:1".into(), peer: Some("b".into()), probe: None, flow_label: None };
        Cause::of(&about, &Finding::new(IncidentKind::Stall, 105.0), &surroundings.evidence(&about, 105.0, 105.0))
    }

    #[test]
    fn a_counter_tells_the_cause_only_if_it_rose_far_more_than_usual() {
        use CounterKind::{Congestion, LinkFlap, Retransmit};
        let kinds = [Some(Retransmit), Some(Congestion), None, Some(LinkFlap)];
        assert_eq!(
            kinds.map(|kind| cause(kind, 1, None)),
            [Cause::PacketLoss, Cause::Congestion, Cause::Congestion, Cause::LinkFlap]
        );
        assert_eq!(kinds[..3].iter().map(|&kind| cause(kind, 50, None)).min(), Some(Cause::Unknown));
    }

    #[test]
    fn heat_is_a_cause_and_the_power_cap_of_a_busy_gpu_is_none() {
        let causes = [Throttling::Heat, Throttling::PowerCap].map(|reason| cause(None, 50, Some(reason)));
        assert_eq!(causes, [Cause::Throttling, Cause::Unknown]);
    }
}
