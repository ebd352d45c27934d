//! Gathers the bursts that are due on one GPU into shared launches, within its budget.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::job::MAX_JOBS;
use super::queue_pair::{self, KernelQueuePair};
use crate::base::clock::{Pinned, polling};
use crate::base::error::{ErrorKind, Result};
use crate::base::runtime;
use crate::base::sync::lock;
use crate::measure::schedule::budget::{Budget, Policy, SWITCH_COST, Usage};

/// The launches of one GPU. It outlives contexts, so that a reconnect earns no new budget.
pub struct Launcher {
    budget: Arc<Mutex<Budget>>,
    booked: Mutex<Vec<Weak<Launch>>>,
}

/// What a burst asks of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Booking {
    /// When the burst is due.
    pub start: Instant,
    /// The longest that the kernel may run.
    pub limit: Duration,
    /// How often the burst repeats, or `None` if it is outside the budget.
    pub interval: Option<Duration>,
}

type LaunchMember = (KernelQueuePair, SyncSender<Result<KernelQueuePair>>);

struct Launch {
    booking: Booking,
    budget: Arc<Mutex<Budget>>,
    /// Held against the budget until the real cost is known.
    reserved: Duration,
    /// The queue pairs that have joined, or `None` once the launch has started.
    members: Mutex<Option<Vec<LaunchMember>>>,
}

impl Drop for Launch {
    fn drop(&mut self) {
        lock(&self.budget).release(self.reserved);
    }
}

/// A place in a launch. A launch that nobody joins costs nothing.
pub struct LaunchSlot(Arc<Launch>);

impl Launcher {
    pub fn new(policy: Policy) -> Self {
        Self { budget: Arc::new(Mutex::new(Budget::new(policy, Instant::now()))), booked: Mutex::default() }
    }

    /// Changes the budget from now on.
    pub fn set_policy(&self, policy: Policy) {
        lock(&self.budget).set_policy(policy, Instant::now());
    }

    /// Says whether its launches go through an MPS server from now on.
    pub fn set_mps_client(&self, is_client: bool) {
        lock(&self.budget).switch_cost = if is_client { Duration::ZERO } else { SWITCH_COST };
    }

    /// What its launches have cost so far.
    pub fn usage(&self) -> Usage {
        lock(&self.budget).usage()
    }

    /// Books a slot in a launch that is due at about the same time, or in a new one if the budget allows.
    pub fn book(&self, booking: Booking) -> Option<LaunchSlot> {
        let mut booked = lock(&self.booked);
        booked.retain(|launch| launch.strong_count() > 0);
        let joinable = booked.iter().filter_map(Weak::upgrade).find(|launch| launch.accepts(&booking));
        if let Some(launch) = joinable {
            booking.interval.inspect(|&interval| lock(&self.budget).served(interval));
            return Some(LaunchSlot(launch));
        }
        let reserved = match booking.interval {
            Some(interval) => lock(&self.budget).reserve(interval, Instant::now())?,
            None => Duration::ZERO,
        };
        let members = Mutex::new(Some(Vec::new()));
        let launch = Arc::new(Launch { booking, budget: self.budget.clone(), reserved, members });
        booked.push(Arc::downgrade(&launch));
        Some(LaunchSlot(launch))
    }
}

impl Launch {
    fn accepts(self: &Arc<Self>, other: &Booking) -> bool {
        let own = &self.booking;
        let apart = own.start.max(other.start) - own.start.min(other.start);
        let tolerance = lock(&self.budget).policy().join_tolerance();
        (own.limit, own.interval.is_some()) == (other.limit, other.interval.is_some())
            && apart <= tolerance
            && Arc::strong_count(self) <= MAX_JOBS
            && lock(&self.members).is_some()
    }

    fn run(&self, cpus: &[usize]) {
        let _pinned = Pinned::from(self.booking.start, cpus);
        let (mut queue_pairs, owners): (Vec<_>, Vec<_>) = lock(&self.members).take().into_iter().flatten().unzip();
        let result = polling(|| queue_pair::launch(&mut queue_pairs, self.booking.limit));
        let longest = queue_pairs.iter().map(KernelQueuePair::elapsed).max().filter(|_| result.is_ok());
        // A kernel exits at its limit, so it was not running for any time beyond that. Without this cap, a machine that
        // was frozen would be charged for hours.
        let length = longest.map_or(self.booking.limit, |longest| longest.min(self.booking.limit));
        lock(&self.budget).charge(length, self.booking.interval.is_some());
        for (queue_pair, owner) in queue_pairs.into_iter().zip(owners) {
            // An owner that has gone no longer wants its queue pair.
            let _ = owner.send(result.clone().map(|()| queue_pair));
        }
    }
}

impl LaunchSlot {
    /// When the launch is due.
    pub fn start(&self) -> Instant {
        self.0.booking.start
    }

    /// Runs a loaded queue pair, and blocks until the launch is over. The thread that joins first runs the launch for
    /// all. A queue pair that joins after the launch has started is returned without having run.
    pub fn join(self, queue_pair: KernelQueuePair, cpus: &[usize]) -> Result<KernelQueuePair> {
        let (sender, receiver) = sync_channel(1);
        let first = match lock(&self.0.members).as_mut() {
            Some(members) => {
                members.push((queue_pair, sender));
                members.len() == 1
            }
            None => return Ok(queue_pair),
        };
        if first {
            self.0.run(cpus);
        }
        runtime::receive(&receiver).map_err(|_| ErrorKind::Cuda.because("the thread that ran the launch has died"))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_millis(2);

    #[test]
    fn bursts_due_together_share_a_launch_and_an_unused_one_is_refunded() {
        let launcher = Launcher::new(Policy { share: 1e-9, limit: LIMIT });
        let start = Instant::now();
        let book = |after_us| {
            let start = start + Duration::from_micros(after_us);
            launcher.book(Booking { start, limit: LIMIT, interval: Some(Duration::from_secs(1)) })
        };
        let (first, near) = (book(0).unwrap(), book(400).unwrap());
        assert!(Arc::ptr_eq(&first.0, &near.0));
        assert!(book(5000).is_none(), "a second launch is over the budget");
        assert!(launcher.book(Booking { start, limit: LIMIT, interval: None }).is_some(), "a continuous one is not");
        drop((first, near));
        assert!(book(5000).is_some());
        assert_eq!(launcher.usage(), Usage::default());
    }
}
