//! One queue pair of the background probe, which has one READ in flight at most.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::clock::{nanos, now_ns};
use crate::base::error::{ErrorKind, Fault};
use crate::base::sync::lock;
use crate::engine::link::ReadLink;
use crate::engine::message::{MESSAGE_OFFSET, READ_SEQ, Tag};
use crate::measure::ping::bounds::Bounds;
use crate::measure::ping::outcome::{Outcome, Ping};
use crate::measure::ping::single::judge_read;
use crate::measure::ping::trace::stalled_ns;
use crate::measure::schedule::random_moments::Passed;

/// A NIC fails a request long before this, whatever its retries are. One that has not is taken to have hung.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// What has happened on a queue pair since its results were last taken.
#[derive(Default)]
pub(super) struct Log {
    pub(super) pings: Vec<Ping>,
    /// When each ping was posted, on the monotonic clock.
    pub(super) posted_ns: Vec<u64>,
    pub(super) overslept: u32,
    /// The pings that fell due behind a READ that is late and still in flight, or after a failure.
    pub(super) missed: u32,
    pub(super) corrupt: u64,
    pub(super) fault: Option<Fault>,
}

/// What a reader shares with the task that takes its results.
#[derive(Default)]
pub(super) struct Shared {
    pub(super) log: Mutex<Log>,
    pub(super) is_closed: AtomicBool,
}

#[derive(Clone, Copy)]
struct Flight {
    /// The clock before the doorbell, and after it. The thread may have been preempted in between.
    posted_ns: u64,
    rung_ns: u64,
    /// It has an upper bound once the READ has completed or failed.
    time: Bounds,
}

pub(super) struct Reader {
    link: ReadLink,
    tags: Vec<Tag>,
    shared: Arc<Shared>,
    /// Takes the link back once it is closed. Destroying a queue pair takes milliseconds, which the poller cannot spare.
    returns: Sender<ReadLink>,
    flight: Option<Flight>,
    /// The pings that are still to be sent.
    due: u32,
    /// These two have yet to be added to the log.
    overslept: u32,
    missed: u32,
    /// Its quickest round trip so far.
    quickest_ns: Option<u64>,
}

impl Reader {
    pub(super) fn new(link: ReadLink, shared: Arc<Shared>, returns: Sender<ReadLink>) -> Self {
        let tags = Tag::all(&link.plan).collect();
        Self { link, tags, shared, returns, flight: None, due: 0, overslept: 0, missed: 0, quickest_ns: None }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.shared.is_closed.load(Relaxed)
    }

    pub(super) fn close(self) {
        // If nobody waits for the link, it is destroyed here.
        let _ = self.returns.send(self.link);
    }

    /// The longest gap between two looks that does not blur a reading on its fabric.
    pub(super) fn jump(&self) -> Duration {
        self.link.settings.fabric.jump_threshold()
    }

    /// For how long after its post other READs can be posted with no effect on its time.
    pub(super) fn spare_ns(&self) -> u64 {
        let fills_the_link = self.tags.len() > 1;
        self.quickest_ns.filter(|_| !fills_the_link).map_or(0, |quickest_ns| quickest_ns / 2)
    }

    pub(super) fn add(&mut self, Passed { due, overslept }: Passed) {
        self.overslept += overslept;
        if self.link.queue_pair.failure.is_some() {
            self.missed += due;
        } else {
            self.due += due;
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.due > 0 && self.flight.is_none()
    }

    /// Prepares the next READ, which is no part of its time.
    pub(super) fn stage(&mut self) {
        self.link.queue_pair.stage_ping(&self.link.plan, &self.tags, 0);
    }

    /// Posts the READ that is staged, and looks for it once. Returns a reading of the clock from after that.
    pub(super) fn post(&mut self) -> u64 {
        self.due -= 1;
        let posted_ns = now_ns();
        self.link.queue_pair.ring(1);
        let rung_ns = now_ns();
        self.flight = Some(Flight { posted_ns, rung_ns, time: Bounds::default() });
        self.look(rung_ns)
    }

    /// How long its READ has been in flight at `now_ns`, and how long ago it was last looked for.
    pub(super) fn waiting_ns(&self, now_ns: u64) -> Option<(u64, u64)> {
        let flight = self.flight.filter(|flight| !flight.time.is_closed())?;
        let age_ns = now_ns.saturating_sub(flight.rung_ns);
        Some((age_ns, age_ns.saturating_sub(flight.time.least_ns)))
    }

    /// Looks for the completion of its READ. It takes a reading of the clock from before the look, and returns one from
    /// after it.
    pub(super) fn look(&mut self, before_ns: u64) -> u64 {
        let queue_pair = &mut self.link.queue_pair;
        queue_pair.qp.step(before_ns);
        queue_pair.reap();
        let after_ns = now_ns();
        let Some(Flight { posted_ns, rung_ns, time }) = &mut self.flight else { return after_ns };
        if queue_pair.outstanding > 0 {
            time.least_ns = before_ns - *rung_ns;
            if time.least_ns > self.link.plan.deadline_ns {
                self.missed += std::mem::take(&mut self.due);
            }
            if time.least_ns < nanos(GIVE_UP_AFTER) {
                return after_ns;
            }
            let why = format!("a READ neither completed nor failed in {GIVE_UP_AFTER:?}; check the link and the route");
            queue_pair.note(Err(ErrorKind::Stalled.because(why)));
        }
        time.most_ns = after_ns - *posted_ns;
        after_ns
    }

    /// Judges a READ that has ended, and says whether its payload was corrupt.
    fn judge(&mut self, time: Bounds) -> (Ping, bool) {
        let (jump, deadline) = (self.jump(), self.link.settings.spec.deadline);
        let queue_pair = &mut self.link.queue_pair;
        if queue_pair.failure.is_some() {
            return (Ping::measured(Outcome::Error, time.least_ns.max(nanos(deadline))), false);
        }
        // The emulated NIC stands still between looks, and that is no fault of the path.
        let mut stalls = Vec::new();
        queue_pair.qp.take_stalls(&mut stalls);
        let seen_in_flight_ns = stalls.first().map_or(0, |stall| stall.in_flight_ns).min(time.least_ns);
        let least_ns = time.less(stalled_ns(&stalls, 0)).least_ns.max(seen_in_flight_ns);
        let ping = judge_read(Bounds { least_ns, ..time }, deadline, jump);
        self.quickest_ns = Some(self.quickest_ns.unwrap_or(u64::MAX).min(time.most_ns));
        let is_corrupt = !self.tags.iter().all(|tag| tag.holds(&queue_pair.landing, MESSAGE_OFFSET, READ_SEQ));
        (if is_corrupt { Ping { outcome: Outcome::Error, ..ping } } else { ping }, is_corrupt)
    }

    /// Adds what has happened to the log. It is not to be called while another READ is being timed closely.
    pub(super) fn publish(&mut self) {
        let ended = self.flight.take_if(|flight| flight.time.is_closed());
        if ended.is_none() && self.overslept == 0 && self.missed == 0 {
            return;
        }
        let judged = ended.map(|flight| (flight.posted_ns, self.judge(flight.time)));
        let failure = &self.link.queue_pair.failure;
        if failure.is_some() {
            self.missed += std::mem::take(&mut self.due);
        }
        let mut log = lock(&self.shared.log);
        log.overslept += std::mem::take(&mut self.overslept);
        log.missed += std::mem::take(&mut self.missed);
        log.fault.clone_from(failure);
        if let Some((posted_ns, (ping, is_corrupt))) = judged {
            let overrun = std::mem::take(&mut log.missed);
            log.pings.push(Ping { overrun, ..ping });
            log.posted_ns.push(posted_ns);
            log.corrupt += u64::from(is_corrupt);
        }
    }
}
