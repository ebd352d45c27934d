//! The pings of a pair at the default rate, as `docs/development/benchmarks.md` describes them.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use fastrand::Rng;
use rdmapulse::measure::ping::outcome::{Burst, Outcome, Ping, Unsent};
use rdmapulse::measure::ping::spec::Spec;

pub const DAY: u64 = 86_400;
const MEDIAN_NS: f64 = 6000.0;
const PING_SIGMA: f64 = 0.05;
const BURST_SIGMA: f64 = 0.05;
const BURST_CORRELATION: f64 = 0.5;
/// The daily drift in each direction, so that two times of day differ by up to twice as much.
const DRIFT: f64 = 0.02;
const OUTLIER_SHARE: f64 = 0.002;
/// An outlier is at least twice as slow. Its Pareto distribution has no finite variance.
const OUTLIER_MIN_FACTOR: f64 = 2.0;
const OUTLIER_SHAPE: f64 = 1.5;
const SLOW: f64 = 3.0;
const SLOW_SHARE: f64 = 0.02;

/// What has gone wrong.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// Every ping takes this many times as long.
    Slower(f64),
    /// 2% of pings, each by itself, take three times as long.
    SlowPings,
    /// This share of whole bursts takes three times as long.
    SlowBursts(f64),
}

impl Fault {
    /// Slows the round trips of one burst.
    pub fn apply(self, times_ns: &mut [f64], random: &mut Rng) {
        match self {
            Self::Slower(factor) => times_ns.iter_mut().for_each(|ns| *ns *= factor),
            Self::SlowPings => times_ns.iter_mut().filter(|_| random.f64() < SLOW_SHARE).for_each(|ns| *ns *= SLOW),
            Self::SlowBursts(share) if random.f64() < share => times_ns.iter_mut().for_each(|ns| *ns *= SLOW),
            Self::SlowBursts(_) | Self::None => {}
        }
    }
}

/// A burst of the default probe with these round trips.
pub fn burst_of(times_ns: &[f64], spec: &Spec) -> Burst {
    let (deadline, timeout) = (spec.deadline.as_nanos() as f64, spec.timeout.as_nanos() as f64);
    let ping = |&ns: &f64| {
        let outcome = match ns {
            _ if ns <= deadline => Outcome::Ok,
            _ if ns < timeout => Outcome::Late,
            _ => Outcome::Timeout,
        };
        Ping::measured(outcome, ns.min(timeout) as u64)
    };
    Burst { pings: times_ns.iter().map(ping).collect(), ..Burst::unsent(Unsent::Preempted, 0) }
}

pub fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}

/// Lognormal factors to draw from, since a run has billions of pings.
static FACTORS: LazyLock<Vec<f32>> = LazyLock::new(|| {
    let mut random = Rng::with_seed(0);
    (0..1 << 14).map(|_| (PING_SIGMA * normal(&mut random)).exp() as f32).collect()
});

/// Generates the bursts of one pair.
pub struct Model {
    pub random: Rng,
    /// Where in its daily cycle it is at second zero.
    pub phase: f64,
    level: f64,
}

impl Model {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(Rng::with_seed(seed).u64(..));
        Self { phase: TAU * random.f64(), level: normal(&mut random), random }
    }

    /// Generates the burst that comes at `second`.
    pub fn burst(&mut self, second: u64, fault: Fault) -> Burst {
        let (random, factors) = (&mut self.random, &*FACTORS);
        self.level = BURST_CORRELATION * self.level + (1.0 - BURST_CORRELATION.powi(2)).sqrt() * normal(random);
        let drift = 1.0 + DRIFT * (self.phase + TAU * second as f64 / DAY as f64).sin();
        let median_ns = MEDIAN_NS * drift * (BURST_SIGMA * self.level).exp();
        let mut times_ns: [f64; 32] = std::array::from_fn(|_| {
            let bits = random.u64(..);
            let ns = median_ns * f64::from(factors[bits as usize % factors.len()]);
            let is_outlier = bits >> 32 < (OUTLIER_SHARE * f64::from(u32::MAX)) as u64;
            if is_outlier { ns * OUTLIER_MIN_FACTOR * (1.0 - random.f64()).powf(-1.0 / OUTLIER_SHAPE) } else { ns }
        });
        times_ns[0] *= SLOW;
        fault.apply(&mut times_ns, random);
        burst_of(&times_ns, &Spec::default())
    }
}
