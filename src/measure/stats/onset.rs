//! Since when a pair has been missing too many pings. A stray miss long before a fault is not its start.

use super::counts::Slo;

/// A cumulative sum of the misses beyond the allowance. The onset is when it last rose from zero.
#[derive(Default)]
pub struct Onset {
    excess: f64,
    since: f64,
}

impl Onset {
    /// Adds the pings of one tick. However long a fault was, `window_pings` without a miss forget it.
    pub fn record(&mut self, Slo { met, missed, .. }: Slo, objective: f64, window_pings: f64, time: f64) {
        // With no allowance at all, a miss could be neither kept nor forgotten.
        let allowed = (1.0 - objective).clamp(1e-9, 0.5);
        if self.excess <= 0.0 {
            self.since = time;
        }
        self.excess =
            (self.excess + missed as f64 - allowed * (met + missed) as f64).clamp(0.0, allowed * window_pings);
    }

    /// In seconds since the Unix epoch.
    pub fn since(&self) -> Option<f64> {
        (self.excess > 0.0).then_some(self.since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_dates_from_its_own_start_and_is_forgotten_after_a_window() {
        let mut onset = Onset::default();
        let mut run = |seconds: std::ops::Range<u32>, missed| {
            seconds.for_each(|time| {
                onset.record(Slo { met: 32 - missed, missed, unjudged: 0 }, 0.999, 9600.0, time.into())
            });
            onset.since()
        };
        assert_eq!([run(0..1, 1), run(1..100, 0)], [Some(0.0), None]);
        assert_eq!([run(100..5000, 32), run(5000..5100, 0), run(5100..5301, 0)], [Some(100.0), Some(100.0), None]);
    }

    #[test]
    fn one_miss_is_the_onset_where_none_is_allowed() {
        let mut onset = Onset::default();
        onset.record(Slo { met: 31, missed: 1, unjudged: 0 }, 1.0, 9600.0, 7.0);
        onset.record(Slo { met: 32, missed: 0, unjudged: 0 }, 1.0, 9600.0, 8.0);
        assert_eq!(onset.since(), Some(7.0));
    }
}
