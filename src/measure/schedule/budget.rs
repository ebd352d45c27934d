//! The share of one GPU's time that the probe may take.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What a launch costs a GPU's tenant beyond its own length: two switches of context.
pub const SWITCH_COST: Duration = Duration::from_micros(350);
/// Unused time is saved for this long, so that one expensive launch does not cause the next to be refused.
const SAVED_FOR: Duration = Duration::from_secs(10);

/// The config of a budget.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// The share of the GPU's time.
    pub share: f64,
    /// The longest launch.
    pub limit: Duration,
}

impl Policy {
    /// Bursts that are due this close together share a launch.
    pub fn join_tolerance(&self) -> Duration {
        self.limit / 4
    }

    /// How long a kernel waits for the other end. The rest of the launch is for pings.
    pub fn meeting_limit(&self) -> Duration {
        self.limit * 7 / 10
    }

    /// The most that can be saved up.
    pub fn savings(&self) -> Duration {
        SAVED_FOR.mul_f64(self.share).max(2 * self.worst_launch())
    }

    /// The most that one launch costs.
    pub fn worst_launch(&self) -> Duration {
        self.limit + SWITCH_COST
    }
}

/// What launches have cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Kernel time and switching.
    pub busy: Duration,
    pub launches: u64,
}

/// A token bucket. Probes of one interval share their ticks and so their launches. When time is short, the interval
/// that was refused first gets the next launch.
pub struct Budget {
    policy: Policy,
    /// What a launch costs beyond its own length. The clients of an MPS server need no switch of context.
    pub switch_cost: Duration,
    /// Seconds in hand, before reservations. A launch may start at zero, and leave a debt.
    balance: f64,
    reserved: Duration,
    counted_to: Instant,
    /// Intervals that were refused, and when each loses its place unless it asks again.
    waiting: VecDeque<(Duration, Instant)>,
    usage: Usage,
}

impl Budget {
    /// Starts with nothing saved.
    pub fn new(policy: Policy, now: Instant) -> Self {
        let (waiting, usage) = Default::default();
        Self {
            policy,
            switch_cost: SWITCH_COST,
            balance: 0.0,
            reserved: Duration::ZERO,
            counted_to: now,
            waiting,
            usage,
        }
    }

    pub fn policy(&self) -> Policy {
        self.policy
    }

    pub fn set_policy(&mut self, policy: Policy, now: Instant) {
        self.earn(now);
        self.policy = policy;
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    fn earn(&mut self, now: Instant) {
        let cap = self.policy.savings().as_secs_f64();
        let earned = now.saturating_duration_since(self.counted_to).as_secs_f64() * self.policy.share;
        self.balance = cap.min(self.balance + earned);
        self.counted_to = now.max(self.counted_to);
    }

    /// Reserves the cost of the longest launch for probes of `interval`, if the budget allows it.
    pub fn reserve(&mut self, interval: Duration, now: Instant) -> Option<Duration> {
        self.earn(now);
        self.waiting.retain(|&(_, until)| now < until);
        let worst = self.policy.worst_launch();
        // Enough must be left for a launch of the interval that has waited longest.
        let next_in_line = self.waiting.front().is_none_or(|&(first, _)| first == interval);
        let needed = self.reserved + if next_in_line { Duration::ZERO } else { worst };
        if self.balance >= needed.as_secs_f64() {
            self.served(interval);
            self.reserved += worst;
            return Some(worst);
        }
        let place = (interval, now + interval * 2 + Duration::from_secs(1));
        match self.waiting.iter_mut().find(|waiting| waiting.0 == interval) {
            Some(waiting) => *waiting = place,
            None => self.waiting.push_back(place),
        }
        None
    }

    /// Records that probes of `interval` have had a launch, their own or another's.
    pub fn served(&mut self, interval: Duration) {
        self.waiting.retain(|waiting| waiting.0 != interval);
    }

    /// Ends a reservation.
    pub fn release(&mut self, reserved: Duration) {
        self.reserved = self.reserved.saturating_sub(reserved);
    }

    /// Counts a launch whose kernel ran for `length`, and takes it from the budget if `metered`.
    pub fn charge(&mut self, length: Duration, metered: bool) {
        let cost = length + self.switch_cost;
        self.usage = Usage { busy: self.usage.busy + cost, launches: self.usage.launches + 1 };
        self.balance -= if metered { cost.as_secs_f64() } else { 0.0 };
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const POLICY: Policy = Policy { share: 0.002, limit: Duration::from_millis(2) };

    /// The launches that each interval gets, when none of them share any.
    fn simulate(intervals_ms: &[u64], length: Duration, seconds: u64) -> (Vec<u64>, Usage) {
        let start = Instant::now();
        let mut budget = Budget::new(POLICY, start);
        let mut launches = vec![0; intervals_ms.len()];
        for ms in (0..seconds * 1000).step_by(10) {
            for (index, &interval) in intervals_ms.iter().enumerate().filter(|(_, interval)| ms % *interval == 0) {
                if let Some(held) = budget.reserve(Duration::from_millis(interval), start + Duration::from_millis(ms)) {
                    budget.charge(length, true);
                    budget.release(held);
                    launches[index] += 1;
                }
            }
        }
        (launches, budget.usage())
    }

    #[test]
    fn the_default_probe_is_never_refused_and_pays_for_switching() {
        let (launches, usage) = simulate(&[1000], Duration::from_micros(1000), 600);
        assert_eq!((launches[0], usage.busy), (600, 600 * Duration::from_micros(1350)));
    }

    #[test]
    fn a_fast_probe_cannot_starve_a_slow_one() {
        let (launches, _) = simulate(&[10, 1000], Duration::from_millis(2), 3600);
        assert!(launches.iter().all(|&own| own > launches.iter().sum::<u64>() / 3), "{launches:?}");
    }

    #[test]
    fn a_probe_that_has_gone_loses_its_place() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut budget = Budget::new(Policy { share: 1e-4, ..POLICY }, start);
        budget.charge(Duration::ZERO, true);
        assert_eq!(budget.reserve(second, start), None);
        assert!(budget.reserve(second / 2, start + 4 * second).is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]
        #[test]
        fn the_share_is_kept_and_used(tens in prop::collection::vec(1..30_u64, 1..5), length_us in 500..2000_u64) {
            let intervals: Vec<_> = tens.iter().map(|tens| tens * 10).collect();
            let (_, usage) = simulate(&intervals, Duration::from_micros(length_us), 300);
            let allowed = Duration::from_secs(300).mul_f64(POLICY.share);
            prop_assert!(usage.busy <= allowed + POLICY.worst_launch() && usage.busy > allowed * 9 / 10);
        }
    }
}
