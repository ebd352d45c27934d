//! Gathers the bursts that are due on one GPU into shared launches, within its budget.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::job::MAX_LANES;
use super::lane::{self, Lane};
use crate::clock::{Pinned, polling};
use crate::fault::{ErrorKind, Result, lock};
use crate::schedule::budget::{Budget, Policy, Usage};
use crate::world;

/// The launches of one GPU. It outlives contexts, so that a reconnect earns no new budget.
pub struct Launcher {
    budget: Arc<Mutex<Budget>>,
    booked: Mutex<Vec<Weak<Launch>>>,
}

/// What a burst asks of a GPU.
#[derive(Clone, Copy, Debug)]
pub struct Booking {
    /// When it is due.
    pub start: Instant,
    /// The longest that it runs.
    pub limit: Duration,
    /// How often it comes, or `None` if it is outside the budget.
    pub interval: Option<Duration>,
}

type Passenger = (Lane, SyncSender<Result<Lane>>);

struct Launch {
    booking: Booking,
    budget: Arc<Mutex<Budget>>,
    /// Held against the budget until the real cost is known.
    reserved: Duration,
    /// `None` once it has left.
    cabin: Mutex<Option<Vec<Passenger>>>,
}

impl Drop for Launch {
    fn drop(&mut self) {
        lock(&self.budget).release(self.reserved);
    }
}

/// A place in a launch. A launch that nobody rides costs nothing.
pub struct Seat(Arc<Launch>);

impl Launcher {
    /// For a GPU that has not been used yet.
    pub fn new(policy: Policy) -> Self {
        Self { budget: Arc::new(Mutex::new(Budget::new(policy, Instant::now()))), booked: Mutex::default() }
    }

    /// Changes the budget from now on.
    pub fn set_policy(&self, policy: Policy) {
        lock(&self.budget).set_policy(policy, Instant::now());
    }

    /// What its launches have cost so far.
    pub fn usage(&self) -> Usage {
        lock(&self.budget).usage()
    }

    /// A seat in a launch that is due at about that time, or in a new one if the budget allows.
    pub fn book(&self, booking: Booking) -> Option<Seat> {
        let mut booked = lock(&self.booked);
        booked.retain(|launch| launch.strong_count() > 0);
        let joinable = booked.iter().filter_map(Weak::upgrade).find(|launch| launch.takes(&booking));
        if let Some(launch) = joinable {
            booking.interval.inspect(|&interval| lock(&self.budget).served(interval));
            return Some(Seat(launch));
        }
        let reserved = match booking.interval {
            Some(interval) => lock(&self.budget).reserve(interval, Instant::now())?,
            None => Duration::ZERO,
        };
        let cabin = Mutex::new(Some(Vec::new()));
        let launch = Arc::new(Launch { booking, budget: self.budget.clone(), reserved, cabin });
        booked.push(Arc::downgrade(&launch));
        Some(Seat(launch))
    }
}

impl Launch {
    fn takes(self: &Arc<Self>, other: &Booking) -> bool {
        let own = &self.booking;
        let apart = own.start.max(other.start) - own.start.min(other.start);
        let tolerance = lock(&self.budget).policy().join_tolerance();
        (own.limit, own.interval.is_some()) == (other.limit, other.interval.is_some())
            && apart <= tolerance
            && Arc::strong_count(self) <= MAX_LANES
            && lock(&self.cabin).is_some()
    }

    fn fly(&self, cpus: &[usize]) {
        let _pinned = Pinned::from(self.booking.start, cpus);
        let (mut lanes, owners): (Vec<_>, Vec<_>) = lock(&self.cabin).take().into_iter().flatten().unzip();
        let result = polling(|| lane::launch(&mut lanes, self.booking.limit));
        let longest = lanes.iter().map(Lane::elapsed).max().filter(|_| result.is_ok());
        // A kernel leaves at its limit, so it was not running for the rest. A frozen machine would else owe hours.
        let length = longest.map_or(self.booking.limit, |longest| longest.min(self.booking.limit));
        lock(&self.budget).charge(length, self.booking.interval.is_some());
        for (lane, owner) in lanes.into_iter().zip(owners) {
            // An owner that has gone no longer wants its lane.
            let _ = owner.send(result.clone().map(|()| lane));
        }
    }
}

impl Seat {
    /// When the launch is due.
    pub fn start(&self) -> Instant {
        self.0.booking.start
    }

    /// Runs a loaded lane, and blocks until the launch is over. The first to board lends its
    /// thread to all. A lane that comes after the launch has left returns without having run.
    pub fn ride(self, lane: Lane, cpus: &[usize]) -> Result<Lane> {
        let (sender, receiver) = sync_channel(1);
        let first = match lock(&self.0.cabin).as_mut() {
            Some(cabin) => {
                cabin.push((lane, sender));
                cabin.len() == 1
            }
            None => return Ok(lane),
        };
        if first {
            self.0.fly(cpus);
        }
        world::receive(&receiver).map_err(|_| ErrorKind::Cuda.because("the thread that ran the launch has died"))?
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
