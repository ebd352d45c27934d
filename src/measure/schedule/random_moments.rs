//! The moments of a Poisson process. Pings at such moments see each state of a path in proportion to its duration,
//! whatever its phase and period (RFC 2330, section 11.1).

/// A moment that is taken later than this was slept through.
const MAX_LATENESS_NS: u64 = 20_000_000;

pub struct RandomMoments {
    mean_gap_ns: f64,
    next_ns: u64,
    random: fastrand::Rng,
}

/// The moments that have passed since the last call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passed {
    /// Those for which a ping is still to be sent.
    pub due: u32,
    pub overslept: u32,
}

impl RandomMoments {
    /// Moments that come `rate` times a second on average, from `now_ns` on.
    pub fn new(rate: u32, now_ns: u64) -> Self {
        let mut moments = Self { mean_gap_ns: 1e9 / f64::from(rate), next_ns: now_ns, random: fastrand::Rng::new() };
        moments.advance();
        moments
    }

    fn advance(&mut self) {
        self.next_ns += (-self.mean_gap_ns * (1.0 - self.random.f64()).ln()) as u64;
    }

    pub fn next_ns(&self) -> u64 {
        self.next_ns
    }

    /// Moves past every moment up to `now_ns`.
    pub fn take(&mut self, now_ns: u64) -> Passed {
        let mut passed = Passed::default();
        while self.next_ns <= now_ns {
            if now_ns - self.next_ns > MAX_LATENESS_NS {
                passed.overslept += 1;
            } else {
                passed.due += 1;
            }
            self.advance();
        }
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_are_exponential_at_the_given_rate() {
        fastrand::seed(1);
        let mut moments = RandomMoments::new(100, 0);
        let mut long_gaps = 0;
        for _ in 0..100_000 {
            let now_ns = moments.next_ns();
            assert_eq!(moments.take(now_ns).overslept, 0);
            long_gaps += u32::from(moments.next_ns() - now_ns > 30_000_000);
        }
        assert!((990.0..1010.0).contains(&(moments.next_ns() as f64 / 1e9)));
        // A share of e^-3 is longer than three times the mean.
        assert!((4700..5250).contains(&long_gaps), "{long_gaps}");
    }

    #[test]
    fn after_a_long_sleep_only_the_last_moments_are_due() {
        fastrand::seed(1);
        let Passed { due, overslept } = RandomMoments::new(1000, 0).take(10_000_000_000);
        assert!((8..35).contains(&due) && (9600..10_400).contains(&overslept), "{due} and {overslept}");
    }
}
