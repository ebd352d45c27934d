//! Finds the step of a loop's clock from its samples. A round trip is known no better than to one step.

use super::layout::{Cycle, LONGEST_NS};

/// So many differences between round trips share a factor only if the clock has it.
const LEAST_CHANGES: u32 = 16;

/// The greatest common divisor of the times between the ends of cycles. A start may be a time that was computed, and an end
/// is one that was read.
#[derive(Default)]
pub struct TimerStep {
    last: Option<Cycle>,
    divisor_ns: u64,
    /// How often a round trip has differed from the one before, up to the least that is needed.
    changes: u32,
}

impl TimerStep {
    pub fn add(&mut self, cycles: &[Cycle]) {
        let end_ns = |cycle: &Cycle| cycle.start_ns.wrapping_add(cycle.round_trip_ns.into());
        for cycle in cycles.iter().filter(|cycle| cycle.round_trip_ns < LONGEST_NS) {
            if self.divisor_ns == 1 && self.changes == LEAST_CHANGES {
                return;
            }
            let Some(last) = self.last.replace(*cycle) else { continue };
            self.changes = LEAST_CHANGES.min(self.changes + u32::from(cycle.round_trip_ns != last.round_trip_ns));
            let mut rest = end_ns(cycle).abs_diff(end_ns(&last));
            while rest != 0 {
                (self.divisor_ns, rest) = (rest, self.divisor_ns % rest);
            }
        }
    }

    pub fn seconds(&self) -> Option<f64> {
        (self.changes == LEAST_CHANGES && self.divisor_ns > 0).then(|| self.divisor_ns as f64 / 1e9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_step_is_found_though_the_starts_are_computed_and_only_if_the_times_vary() {
        let found = |step_ns: u64, spread_ns: u64| {
            let mut random = fastrand::Rng::with_seed(1);
            let cycle = |number: u64| {
                let start_ns = 7 + number * 128_000;
                let end_ns = (start_ns + 4000 + random.u64(..spread_ns)) / step_ns * step_ns;
                Cycle { number, start_ns, round_trip_ns: (end_ns - start_ns) as u32 }
            };
            let mut step = TimerStep::default();
            step.add(&Vec::from_iter((0..200).map(cycle)));
            step.seconds().map(|seconds| (seconds * 1e9).round() as u64)
        };
        assert_eq!([1, 32, 1024].map(|step_ns| found(step_ns, 3000)), [Some(1), Some(32), Some(1024)]);
        assert_eq!(found(32, 1), None);
    }
}
