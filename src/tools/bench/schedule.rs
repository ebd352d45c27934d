//! When each burst of a case starts, and how many pings it has. Plain logic that is handed the time.

use std::time::{Duration, Instant};

use crate::base::clock::nanos;

/// A run of some length with no pace tells the server to expect a ping this often. The server allows four times as many.
pub(super) const BRISK_PING: Duration = Duration::from_micros(2);

/// How many pings are wanted.
#[derive(Clone, Copy, Debug)]
pub enum Quota {
    /// This many samples. A ping whose length is wholly unknown is counted as preempted, but is no sample.
    Timed(u64),
    /// This many pings, whatever their times are worth.
    Sent(u64),
    /// As many as fit in this time.
    Lasting(Duration),
}

impl Quota {
    /// The pings that it stands for.
    pub fn pings(self, pace: Option<Duration>) -> u64 {
        match self {
            Self::Timed(pings) | Self::Sent(pings) => pings,
            Self::Lasting(length) => nanos(length).div_ceil(nanos(pace.unwrap_or(BRISK_PING)).max(1)),
        }
    }
}

/// With a pace, time is cut into slots from the start of the case to its end, across its bursts.
pub(super) struct Schedule {
    quota: Quota,
    pace: Option<Duration>,
    origin: Instant,
    /// The pings that count towards a quota of pings.
    counted: u64,
    /// The slots that have passed.
    slots: u64,
}

impl Schedule {
    pub(super) fn new(quota: Quota, pace: Option<Duration>, origin: Instant) -> Self {
        Self { quota, pace, origin, counted: 0, slots: 0 }
    }

    fn slots_before(&self, time: Instant) -> u64 {
        Quota::Lasting(time.saturating_duration_since(self.origin)).pings(self.pace)
    }

    /// How much of [`Quota::pings`] is behind it.
    pub(super) fn done(&self) -> u64 {
        if matches!(self.quota, Quota::Lasting(_)) { self.slots } else { self.counted }.min(self.quota.pings(self.pace))
    }

    pub(super) fn left(&self) -> u64 {
        self.quota.pings(self.pace) - self.done()
    }

    /// Records a burst that took up `slots`, and of whose pings `counted` count.
    pub(super) fn record(&mut self, counted: u64, slots: u64, now: Instant) {
        self.counted += counted;
        self.slots = if self.pace.is_some() { self.slots + slots } else { self.slots_before(now) };
    }

    /// Lets the slots pass that come before `earliest`, when the next burst can start. Returns how many they are.
    pub(super) fn skip_to(&mut self, earliest: Instant) -> u64 {
        if self.pace.is_none() {
            return 0;
        }
        let gap = self.slots_before(earliest).saturating_sub(self.slots);
        let gap = if matches!(self.quota, Quota::Lasting(_)) || self.left() == 0 { gap.min(self.left()) } else { gap };
        self.slots += gap;
        gap
    }

    /// When the next burst is due, if there is a pace.
    pub(super) fn next_slot(&self) -> Option<Instant> {
        Some(self.origin + Duration::from_nanos(nanos(self.pace?).saturating_mul(self.slots)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn advance(schedule: &mut Schedule, counted: u64, slots: u64, now: Instant) -> u64 {
        schedule.record(counted, slots, now);
        schedule.skip_to(now)
    }

    #[test]
    fn every_slot_of_a_paced_run_is_in_a_burst_or_unwatched() {
        let start = Instant::now();
        let mut schedule = Schedule::new(Quota::Lasting(1000 * MS), Some(MS), start);
        assert_eq!(advance(&mut schedule, 400, 400, start + 403 * MS), 3);
        assert_eq!((schedule.next_slot(), schedule.left()), (Some(start + 403 * MS), 597));
        assert_eq!(advance(&mut schedule, 0, 0, start + 453 * MS), 50, "a burst that the server declined");
        assert_eq!((advance(&mut schedule, 540, 540, start + 2000 * MS), schedule.left()), (7, 0));
    }

    #[test]
    fn a_slow_pace_is_kept_from_one_burst_to_the_next() {
        let start = Instant::now();
        let mut schedule = Schedule::new(Quota::Timed(3), Some(1000 * MS), start);
        assert_eq!(advance(&mut schedule, 2, 2, start + 1003 * MS), 0);
        assert_eq!((schedule.next_slot(), schedule.left()), (Some(start + 2000 * MS), 1));
    }

    #[test]
    fn with_no_pace_only_the_clock_ends_a_run_of_some_length() {
        let start = Instant::now();
        let mut schedule = Schedule::new(Quota::Lasting(10 * MS), None, start);
        assert!(advance(&mut schedule, 1 << 40, 1 << 40, start + 9 * MS) == 0 && schedule.left() > 0);
        assert!(advance(&mut schedule, 1, 1, start + 10 * MS) == 0 && schedule.left() == 0);
    }
}
