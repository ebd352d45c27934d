//! Sends a given number of pings over a connection, one burst after another.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::samples::Samples;
use super::schedule::Schedule;
use crate::base::clock::{Moment, nanos};
use crate::base::error::{ErrorKind, Fault, Result};
use crate::daemon::pair::burst::next_burst_start;
use crate::daemon::pair::burst::{self, BurstResult};
use crate::daemon::pair::session::Session;
use crate::engine::port_engine::PortEngine;
use crate::measure::method::Method;
use crate::measure::ping::bounds::Bounds;
use crate::measure::ping::outcome::{Burst, Outcome, Ping, Timing, Unsent};
use crate::measure::ping::spec::Spec;
use crate::measure::verdict::Verdict;
pub use crate::tools::bench::schedule::Quota;

/// Long enough that setting a burst up costs little, and short enough to show progress.
const BURST_LENGTH: Duration = Duration::from_millis(100);
/// The pings in a burst until it is known how long a ping takes.
const FIRST_BURST_PINGS: u64 = 8;
const WARM_UP_PINGS: u64 = 100;
const COMPLETIONS_KEPT: usize = 256;
const MEETING_ROOM: Duration = Duration::from_millis(20);
const BUDGET_WAIT: Duration = Duration::from_millis(50);
/// A run that makes no progress for this long fails.
const STUCK_AFTER: Duration = Duration::from_secs(8);

/// Why a run has ended early.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{fault}")]
pub struct BrokeOff {
    pub fault: Fault,
    /// A run in which the ends never got to look has shown nothing against the path, and is undecided.
    pub verdict: Verdict,
}

impl From<Fault> for BrokeOff {
    fn from(fault: Fault) -> Self {
        Self { fault, verdict: Verdict::Fail }
    }
}

/// Called after each burst, with the time of each ping by its index, and how much of the quota it has done.
/// An error ends the run.
pub type OnBurst<'a> = &'a mut dyn FnMut(&Burst, &dyn Fn(usize) -> f64, u64) -> Result<()>;

/// A connection whose bursts are sized by how long its pings have taken.
pub struct Pinger {
    pub session: Session,
    pub method: Method,
    /// For each of the latest bursts, how long the server's last reply took from its doorbell to its completion.
    pub reply_completions: VecDeque<Bounds>,
    has_kernel: bool,
    burst_length: Duration,
    pings_per_burst: u64,
    stop: CancellationToken,
}

/// Nobody watches the slots between two paced bursts, so each is as long as a launch allows. The rest of the launch is
/// for the ends to meet in.
fn paced_burst(pace: Duration, launch_limit: Option<Duration>) -> u64 {
    let length = launch_limit.map_or(Duration::MAX, |limit| limit - (limit / 2).min(MEETING_ROOM));
    (nanos(length) / nanos(pace)).max(1)
}

/// A ping loop counts only the slots of its own burst. A slow last ping has overrun those after the burst as well.
fn count_last_overrun(burst: &mut Burst, pace: Duration) {
    let is_certain =
        |ping: &&mut Ping| ping.is_judged() && matches!(ping.timing, Timing::Measured | Timing::AtLeast(_));
    if let Some(last) = burst.pings.last_mut().filter(is_certain).filter(|ping| ping.outcome != Outcome::Error) {
        last.overrun = last.overrun.max((last.rtt_ns / nanos(pace)) as u32);
    }
}

/// The slots that passed while `burst` ran. Those that it left unsent are still to come.
fn slots_of(burst: &Burst) -> u64 {
    burst.pings.iter().map(|ping| 1 + u64::from(ping.overrun)).sum::<u64>() + u64::from(burst.overslept)
}

impl Pinger {
    /// `launch_limit` is the shorter of the two ends' limits, or `None` if neither launches kernels.
    pub(super) fn new(
        session: Session,
        engine: &PortEngine,
        launch_limit: Option<Duration>,
        stop: CancellationToken,
    ) -> Self {
        let method = session.method();
        let burst_length = launch_limit.map_or(BURST_LENGTH, |limit| BURST_LENGTH.min(limit / 2));
        let pings_per_burst =
            session.settings.spec.pace.map_or(FIRST_BURST_PINGS, |pace| paced_burst(pace, launch_limit));
        Self {
            session,
            method,
            reply_completions: VecDeque::new(),
            has_kernel: engine.kernel.is_some(),
            burst_length,
            pings_per_burst,
            stop,
        }
    }

    /// Sends pings whose times are discarded, ahead of a run of `pings`.
    pub async fn warm_up(&mut self, pings: u64) -> std::result::Result<(), BrokeOff> {
        let brief =
            self.session.settings.spec.pace.map_or(pings, |pace| Quota::Lasting(BURST_LENGTH).pings(Some(pace)));
        self.run(Quota::Sent(pings.min(brief).min(WARM_UP_PINGS)), &mut Samples::default(), &mut |_, _, _| Ok(())).await
    }

    /// Adds pings to `samples` until `quota` is met. After an error, `samples` has those so far.
    pub async fn run(
        &mut self,
        quota: Quota,
        samples: &mut Samples,
        on_burst: OnBurst<'_>,
    ) -> std::result::Result<(), BrokeOff> {
        let Spec { pace, burst: max_burst, .. } = self.session.settings.spec;
        let mut schedule = Schedule::new(quota, pace, next_burst_start().instant);
        let counts = |ping: &&Ping| matches!(quota, Quota::Sent(_)) || ping.sample_ns().is_some();
        // This counts from the end of the first burst without progress, since one burst can outlast `STUCK_AFTER`.
        let mut stuck_since = None;
        while schedule.left() > 0 {
            let count = schedule.left().min(self.pings_per_burst).min(max_burst.into()) as u32;
            let BurstResult { mut burst, trace, ended } = self.run_burst(schedule.next_slot(), count).await?;
            if let Some(pace) = pace {
                count_last_overrun(&mut burst, pace);
            }
            samples.add(&burst, |index| trace.time_of(index));
            self.reply_completions.push_back(trace.reply_completion);
            if self.reply_completions.len() > COMPLETIONS_KEPT {
                self.reply_completions.pop_front();
            }
            if self.has_kernel {
                samples.add_launch(Duration::from_nanos(trace.summary.elapsed_ns), trace.host_elapsed);
            }
            let (before, counted) = (schedule.done(), burst.pings.iter().filter(counts).count() as u64);
            schedule.record(counted, slots_of(&burst), Instant::now());
            on_burst(&burst, &|index| trace.time_of(index), schedule.done() - before)?;
            if let Some(ended) = ended {
                return Err(self.explain(ended.into_fault()).into());
            }
            let running_ns = trace.summary.elapsed_ns.saturating_sub(trace.summary.meeting_ns);
            if let Some(each_ns) = running_ns.checked_div(burst.pings.len() as u64).filter(|_| pace.is_none()) {
                self.pings_per_burst = (nanos(self.burst_length) / each_ns.max(1)).max(1);
            }
            let is_answered = |ping: &Ping| !matches!(ping.outcome, Outcome::Timeout | Outcome::Error);
            let has_progress = burst.pings.iter().filter(counts).any(is_answered);
            if !has_progress && burst.rest.0 == Unsent::Budget {
                tokio::time::sleep(BUDGET_WAIT).await;
            }
            let unwatched = schedule.skip_to(next_burst_start().instant);
            let now = Moment::now();
            samples.recorder.add_unsent(Unsent::Preempted, unwatched, now.unix_seconds(), now);
            if has_progress {
                stuck_since = None;
            } else if schedule.left() > 0 && stuck_since.get_or_insert_with(Instant::now).elapsed() > STUCK_AFTER {
                return Err(stuck_fault(&burst));
            }
        }
        Ok(())
    }

    /// Runs a burst when it is `due`, or with no such time as soon as it can be booked.
    async fn run_burst(&mut self, due: Option<Instant>, count: u32) -> Result<BurstResult> {
        let burst = async {
            let Some(due) = due else { return burst::run(&mut self.session, next_burst_start(), count).await };
            // A server declines a burst that is booked far ahead.
            if due > Instant::now() + BURST_LENGTH {
                tokio::time::sleep_until((due - BURST_LENGTH).into()).await;
            }
            burst::run(&mut self.session, Moment::now().at(due), count).await
        };
        unless_stopped(&self.stop, burst).await
    }

    /// A server that has gone shows as a closed connection, or as requests that nobody acknowledges.
    fn explain(&self, fault: Fault) -> Fault {
        match fault.kind {
            ErrorKind::Control | ErrorKind::RetryExceeded => {
                fault.prefixed(format!("lost the server {}", self.session.peer.node))
            }
            _ => fault,
        }
    }
}

/// The error for a run that makes no progress, with the cause that its `last` burst shows.
fn stuck_fault(last: &Burst) -> BrokeOff {
    let had_no_reply =
        last.rest.0.is_miss() || last.rest.0 == Unsent::Blocked || last.pings.iter().any(Ping::was_given_up);
    let why = match last.rest.0 {
        _ if had_no_reply => "no reply came within --timeout; raise it, or check the path between the ports",
        Unsent::Budget => "the server's gpu.budget is used up; raise it there, or pass --server-engine cpu",
        Unsent::LaunchLimit if last.pings.len() <= 1 => {
            "a ping outlasts gpu.launch_limit; raise it, or use the cpu engine at that end"
        }
        Unsent::Meeting => "the two ends never ran at the same time; if they share a GPU, pass --server-engine cpu",
        _ => "every ping was preempted; give each end an idle core and GPU",
    };
    BrokeOff {
        fault: ErrorKind::Stalled.because(format!("no ping could be timed in {STUCK_AFTER:?}: {why}")),
        verdict: if had_no_reply { Verdict::Fail } else { Verdict::Undecided },
    }
}

/// Runs `work`, unless the user stops the run first.
pub(super) async fn unless_stopped<T>(stop: &CancellationToken, work: impl Future<Output = T>) -> Result<T> {
    stop.run_until_cancelled(work).await.ok_or_else(|| ErrorKind::Other.because("interrupted by a signal"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_timed_no_ping_fails_only_if_the_path_gave_no_reply() {
        let verdict_after = |reason| {
            stuck_fault(&Burst { pings: Vec::new(), overslept: 0, rest: (reason, 8), findings: Default::default() })
                .verdict
        };
        for reason in [Unsent::Preempted, Unsent::Meeting, Unsent::Budget, Unsent::LaunchLimit] {
            assert_eq!(verdict_after(reason), Verdict::Undecided, "{reason:?}");
        }
        assert_eq!([Unsent::Timeout, Unsent::Blocked].map(verdict_after), [Verdict::Fail; 2]);
    }
}
