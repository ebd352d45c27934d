//! Bounds on the mean of a count of rare events, by Byar's approximation.

use statrs::distribution::{ContinuousCDF, Normal};

fn byar(count: f64, deviations: f64) -> f64 {
    count * (1.0 - 1.0 / (9.0 * count) + deviations / (3.0 * count.sqrt())).powi(3)
}

/// The mean is below this with chance `risk` at most, if `count` events were seen.
pub fn lower_bound(count: u64, risk: f64) -> f64 {
    if count == 0 {
        return 0.0;
    }
    byar(count as f64, Normal::standard().inverse_cdf(risk)).max(0.0)
}

/// The mean is above this with chance `risk`, if `count` events were seen.
pub fn upper_bound(count: u64, risk: f64) -> f64 {
    byar(count as f64 + 1.0, -Normal::standard().inverse_cdf(risk))
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{DiscreteCDF, Poisson};

    use super::*;

    #[test]
    fn the_bounds_have_about_the_risk_that_was_asked_for() {
        for count in [3, 10, 100, 5000] {
            let at_least_as_many = Poisson::new(lower_bound(count, 0.001)).unwrap().sf(count - 1);
            let at_most_as_many = Poisson::new(upper_bound(count, 0.05)).unwrap().cdf(count);
            assert!((0.0004..0.00105).contains(&at_least_as_many), "{count}: {at_least_as_many}");
            assert!((0.049..0.051).contains(&at_most_as_many), "{count}: {at_most_as_many}");
        }
    }
}
