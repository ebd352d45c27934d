//! What one end saw of a burst, before anything is concluded from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::bounds::Bounds;
use super::completion_timer::Flight;
use crate::base::clock::nanos;
use crate::base::error::Fault;

/// Why a ping loop stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::FromRepr)]
#[serde(rename_all = "snake_case")]
#[repr(u32)]
pub enum End {
    /// It went through the whole burst.
    Done,
    /// The other end did not start in time, or this one did not run at all.
    #[default]
    NoMeeting,
    /// It reached the launch limit.
    Limit,
    /// It waited out the timeout.
    Timeout,
    /// The other end said that it had left.
    PeerLeft,
    /// A request failed.
    Fault,
}

/// One ping at one end. Laid out as in `kernels/abi.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Record {
    /// The round trip, or for an open ping how long the initiator waited.
    pub elapsed_ns: u64,
    /// The same span in GPU cycles, or 0.
    pub cycles: u64,
    /// For how long this end was not running.
    pub jump_ns: u64,
    /// When it first stopped running: after the post, or at a responder after its last doorbell.
    pub jump_at_ns: u64,
    /// At an initiator, the time after the post of the clock reading before the last poll that found no reply.
    pub absent_ns: u64,
    /// At an initiator, the time of the post after the start of the loop.
    pub posted_ns: u64,
    /// Until this end had rung: from the start of the clock, or at a responder from the poll that found the request.
    pub post_ns: u32,
    /// The same span in GPU cycles, or 0.
    pub post_cycles: u32,
    /// Slots of the timetable that began before the reply came.
    pub overrun: u32,
    /// Whether what arrived was not what had been sent.
    pub corrupt: u32,
}

/// What was seen of how messages arrive. Laid out as in `kernels/abi.h`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, TS)]
#[repr(C)]
pub struct Findings {
    /// Arrivals of WRITEs in several pieces.
    pub watched: u64,
    /// Those in which a piece was seen before an earlier one.
    pub displaced: u64,
    /// The most pieces that one has overtaken.
    pub farthest: u64,
    /// Receives that completed.
    pub completions: u64,
    /// Those that were not of the message whose turn it was.
    pub misordered: u64,
    /// Messages from the peer whose data was not whole when a completion or the counter announced them.
    pub torn: u64,
    /// Arrivals that were not what had been sent.
    pub corrupt: u64,
}

impl std::ops::AddAssign for Findings {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            watched: self.watched.saturating_add(other.watched),
            displaced: self.displaced.saturating_add(other.displaced),
            farthest: self.farthest.max(other.farthest),
            completions: self.completions.saturating_add(other.completions),
            misordered: self.misordered.saturating_add(other.misordered),
            torn: self.torn.saturating_add(other.torn),
            corrupt: self.corrupt.saturating_add(other.corrupt),
        };
    }
}

/// One burst at one end. Laid out as in `kernels/abi.h`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Summary {
    /// How long it waited for the other end.
    pub meeting_ns: u64,
    /// How long it ran.
    pub elapsed_ns: u64,
    /// The same span in GPU cycles, or 0.
    pub cycles: u64,
    /// The resolution of the nanosecond figures, or 0 if it is too fine to matter.
    pub clock_step_ns: u64,
    /// What it saw of arrivals.
    pub findings: Findings,
    /// What it saw of its last doorbell.
    pub flight: Flight,
    /// An [`End`].
    pub end: u32,
    /// Pings sent by an initiator, or answered by a responder.
    pub pings: u32,
    /// Whether the last ping sent had no reply when the loop stopped.
    pub open: u32,
    /// Whether a request had no completion when the loop stopped early.
    pub unacknowledged: u32,
    /// Slots of the timetable that passed while the initiator was not running.
    pub overslept: u32,
}

impl Summary {
    /// Why the loop stopped.
    pub fn end(&self) -> End {
        End::from_repr(self.end).unwrap_or(End::Fault)
    }

    /// A span, refined by the cycle counter at the rate that it had in this burst.
    /// A kernel moved to another multiprocessor reads another counter, so the refined
    /// figure stands only within one step of the coarse one.
    fn refine(&self, ns: u64, cycles: u64) -> u64 {
        if self.cycles == 0 {
            return ns;
        }
        let fine = (cycles as f64 * self.elapsed_ns as f64 / self.cycles as f64).round() as u64;
        if fine.abs_diff(ns) <= self.clock_step_ns { fine } else { ns }
    }

    /// A ping's time.
    pub fn time_of(&self, record: &Record) -> u64 {
        self.refine(record.elapsed_ns, record.cycles)
    }

    /// The time of its post.
    pub fn post_of(&self, record: &Record) -> u32 {
        self.refine(record.post_ns.into(), record.post_cycles.into()).try_into().unwrap_or(u32::MAX)
    }
}

/// A time for which a proxy or the emulated NIC held up a request because it was not running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    /// Which doorbell of the burst, from 0. A responder's first is its signal.
    pub request: u32,
    /// For how long.
    pub ns: u64,
    /// For how long it had been seen on its way before that, where the emulated NIC has looked.
    pub in_flight_ns: u64,
}

/// For how long `stalls` held one doorbell up.
pub fn stalled_ns(stalls: &[Stall], request: u32) -> u64 {
    stalls.iter().filter(|stall| stall.request == request).map(|stall| stall.ns).sum()
}

/// What became of one end's requests after its loop stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// Some request was still in flight when the timeout passed.
    pub slow: bool,
    /// Why the queue pair must be replaced, if it must.
    pub fault: Option<Fault>,
}

/// All that one end knows of a burst.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The loop's own account.
    pub summary: Summary,
    /// One for each of `summary.pings`.
    pub records: Vec<Record>,
    /// What held requests up on their way out.
    pub stalls: Vec<Stall>,
    /// At an initiator, those of the responder's [`Report`].
    pub turnarounds: Vec<u32>,
    /// At an initiator, the [`Report::completion`] of the responder.
    pub reply_completion: Bounds,
    /// How the requests ended.
    pub delivery: Delivery,
    /// From the doorbell of [`Summary::flight`] to its completion.
    pub completion: Bounds,
    /// From the end of the loop until all its requests had completed.
    pub leaving: Duration,
    /// At a responder that met nobody, the quickest of its signal and some more WRITEs, if all of them were late.
    pub slow_path: Option<Duration>,
    /// The scheduled start in seconds since the Unix epoch. Only an initiator has it.
    pub start_seconds: f64,
    /// From the scheduled start until the loop ran.
    pub launch_wait: Duration,
    /// From the scheduled start until the loop had ended, on the host's clock.
    pub host_elapsed: Duration,
}

impl Trace {
    /// When a ping was posted, in seconds since the Unix epoch. Past the last ping, it is when the loop started.
    pub fn time_of(&self, ping: usize) -> f64 {
        let posted = Duration::from_nanos(self.records.get(ping).map_or(0, |record| record.posted_ns));
        self.start_seconds + (self.launch_wait + posted).as_secs_f64()
    }

    /// How many of the records are of pings whose reply the loop saw. Only the last can be another.
    pub fn answered(&self) -> usize {
        self.records.len().saturating_sub((self.summary.open != 0).into())
    }
}

/// What the responder tells the initiator after a burst.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Why it stopped.
    pub end: End,
    /// Pings answered.
    pub answered: u32,
    /// See [`Trace::slow_path`]. It is 0 if the path is not known to be slow.
    pub unacknowledged_ns: u64,
    /// Pings that it held up by not running, and for how many nanoseconds.
    pub jumps: Vec<(u32, u64)>,
    /// Pings during which its loop stopped running, and how long after its last doorbell.
    pub stops: Vec<(u32, u64)>,
    /// Pings whose reply was held up, each with its [`Stall::in_flight_ns`].
    pub in_flight: Vec<(u32, u64)>,
    /// For each ping answered, the nanoseconds from its arrival until the reply had been rung.
    pub turnarounds: Vec<u32>,
    /// Pings whose request was corrupt.
    pub corrupt: Vec<u32>,
    /// What it saw of arrivals.
    pub findings: Findings,
    /// How its requests ended.
    pub delivery: Delivery,
    /// From the doorbell of its last reply to that reply's completion.
    pub completion: Bounds,
    /// See [`Trace::leaving`]. The initiator may have waited this long for a responder that had gone.
    pub leaving_ns: u64,
}

/// Keeps a report within one control message. Pings past it read as late, never as better.
const MAX_JUMPS: usize = 1000;
/// Likewise. The findings still count them all.
const MAX_CORRUPT: usize = 5000;

impl From<Trace> for Report {
    fn from(trace: Trace) -> Self {
        let own = (0..).zip(&trace.records).filter(|(_, record)| record.jump_ns > 0);
        let stalls = trace.stalls.iter().filter_map(|stall| Some((stall.request.checked_sub(1)?, stall)));
        let summary = trace.summary;
        let jumps = own.clone().map(|(ping, record)| (ping, record.jump_ns));
        Self {
            end: summary.end(),
            answered: summary.pings,
            unacknowledged_ns: trace.slow_path.map_or(0, nanos),
            jumps: jumps.chain(stalls.clone().map(|(ping, stall)| (ping, stall.ns))).take(MAX_JUMPS).collect(),
            stops: own.map(|(ping, record)| (ping, record.jump_at_ns)).take(MAX_JUMPS).collect(),
            in_flight: stalls.map(|(ping, stall)| (ping, stall.in_flight_ns)).take(MAX_JUMPS).collect(),
            completion: trace.completion.less(stalled_ns(&trace.stalls, summary.pings)),
            leaving_ns: nanos(trace.leaving),
            turnarounds: trace.records.iter().map(|record| summary.post_of(record)).collect(),
            corrupt: (0..)
                .zip(&trace.records)
                .filter_map(|(ping, record)| (record.corrupt != 0).then_some(ping))
                .take(MAX_CORRUPT)
                .collect(),
            findings: summary.findings,
            delivery: trace.delivery,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_refine_a_coarse_clock_at_the_rate_of_this_burst() {
        let summary = Summary { elapsed_ns: 1_000_000, cycles: 1_500_000, clock_step_ns: 1024, ..Summary::default() };
        let record = |cycles| Record { elapsed_ns: 15_360, cycles, ..Record::default() };
        assert_eq!(summary.time_of(&record(22_500)), 15_000);
        assert_eq!(summary.time_of(&record(u64::MAX - 5)), 15_360, "another multiprocessor's counter");
        assert_eq!(Summary { cycles: 3_000_000, ..summary }.time_of(&record(45_000)), 15_000, "another rate");
    }

    #[test]
    fn a_responders_stalls_are_numbered_by_ping_not_by_request() {
        let stalls = vec![Stall { request: 0, ns: 5, in_flight_ns: 0 }, Stall { request: 3, ns: 7, in_flight_ns: 0 }];
        assert_eq!(Report::from(Trace { stalls, ..Trace::default() }).jumps, [(2, 7)]);
    }
}
