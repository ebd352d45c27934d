//! What the pairs of a fleet read, and the deadline that they would meet.
//!
//! Each pair is held to the deadline by itself. So the figures are those of the middle pair and of the slowest one. A
//! percentile of all pings together would suggest a deadline that the slowest pairs fail.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::units::{Seconds, percent};
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::export::report::document::{Block, Table};
use crate::measure::stats::figures::Quantiles;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::pair::FleetPair;

/// A daemon's percentiles are within 1% of the true ones.
const ACCURACY: f64 = 1.01;

/// Each is NaN if too few pairs know it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    pub median: f64,
    pub p99: f64,
    pub p999: f64,
}

/// One probe on all pairs that are up. `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct ProbeLatency {
    pub probe: String,
    pub pairs: usize,
    pub middle_pair_seconds: Percentiles,
    pub slowest_pair_seconds: Percentiles,
    pub at_least_from: Option<f64>,
    pub objective: Option<f64>,
    pub would_meet_seconds: Option<f64>,
}

/// The figure that `pick` takes from the sorted figures of all pairs. Those that are unknown stand last.
fn across(pairs: &[&PairSnapshot], pick: fn(&[f64]) -> f64) -> Percentiles {
    let of = |figure: fn(&Quantiles) -> f64| {
        let mut all = Vec::from_iter(pairs.iter().map(|pair| figure(&pair.figures.rtt_seconds).abs()));
        all.sort_by(f64::total_cmp);
        pick(&all)
    };
    Percentiles { median: of(|rtt| rtt.median), p99: of(|rtt| rtt.p99), p999: of(|rtt| rtt.p999) }
}

/// Rounds up to two significant digits.
fn rounded_up(seconds: f64) -> f64 {
    let nanoseconds = (seconds * 1e9).max(1.0);
    let step = 10_f64.powf(nanoseconds.log10().floor() - 1.0);
    (nanoseconds / step).ceil() * step / 1e9
}

/// The shortest deadline that the pair is known to have met, at its objective, over its window.
fn deadline_met_by(pair: &PairSnapshot) -> Option<f64> {
    let (rtt, objective) = (&pair.figures.rtt_seconds, pair.objective?);
    let percentiles = [(0.9, rtt.p90), (0.99, rtt.p99), (0.999, rtt.p999), (1.0, rtt.max)];
    let percentile = percentiles.into_iter().find(|(share, seconds)| *share >= objective && !seconds.is_nan());
    // A ping that was due and never sent is a miss with no time, and no deadline would have mended that.
    let are_all_timed = pair.figures.window.missed == 0 || pair.figures.window.judged() <= rtt.samples;
    let by_times = percentile.map(|(_, seconds)| seconds).filter(|&it| are_all_timed && !rtt.is_lower_bound(it));
    let present = (pair.status.health.verdict() == Some(Verdict::Pass)).then_some(pair.deadline_seconds);
    by_times.map(|seconds| rounded_up(seconds * ACCURACY)).into_iter().chain(present).reduce(f64::min)
}

fn of_probe(probe: &str, pairs: &[&PairSnapshot]) -> ProbeLatency {
    let deadlines: Option<Vec<_>> = pairs.iter().map(|pair| deadline_met_by(pair)).collect();
    // The times of the background probe follow the job's traffic, so they say nothing of a deadline for the next job.
    let deadlines = deadlines.filter(|_| !pairs[0].is_background());
    ProbeLatency {
        probe: probe.into(),
        pairs: pairs.len(),
        middle_pair_seconds: across(pairs, |all| all[all.len() / 2]),
        slowest_pair_seconds: across(pairs, |all| all[all.len() - 1]),
        at_least_from: pairs.iter().filter_map(|pair| pair.figures.rtt_seconds.at_least_from).reduce(f64::min),
        objective: pairs.iter().filter_map(|pair| pair.objective).reduce(f64::min),
        would_meet_seconds: deadlines.and_then(|all| all.into_iter().reduce(f64::max)),
    }
}

/// The background probe comes last.
pub(super) fn by_probe(pairs: &[FleetPair]) -> Vec<ProbeLatency> {
    let mut probes = BTreeMap::<_, Vec<_>>::new();
    for FleetPair { pair, .. } in pairs.iter().filter(|it| it.pair.state == PairState::Up) {
        probes.entry((pair.is_background(), &pair.labels.probe)).or_default().push(*pair);
    }
    probes.into_iter().map(|((_, probe), pairs)| of_probe(probe, &pairs)).collect()
}

/// A table of the round trips, and a sentence on the deadline of each probe.
pub(super) fn describe(probes: &[ProbeLatency]) -> Vec<Block> {
    let mut rows = Vec::new();
    let mut sentences = Vec::new();
    for it in probes {
        let bounds = Quantiles { at_least_from: it.at_least_from, ..Quantiles::default() };
        let mut add_row = |name: String, Percentiles { median, p99, p999 }| {
            rows.push([name, bounds.show(median), bounds.show(p99), bounds.show(p999)]);
        };
        if it.pairs == 1 {
            add_row(it.probe.clone(), it.middle_pair_seconds);
        } else {
            add_row(format!("{}, middle pair", it.probe), it.middle_pair_seconds);
            add_row(format!("{}, slowest pair", it.probe), it.slowest_pair_seconds);
        }
        if let Some((deadline, objective)) = it.would_meet_seconds.zip(it.objective) {
            sentences.push(Block::Paragraph(format!(
                "With the probe `{}`, every pair that is up would meet a deadline of {} for {} of its pings.",
                it.probe,
                Seconds(deadline),
                percent(objective, 6)
            )));
        }
    }
    let table = Table { class: "latency", ..Table::new(["ROUND TRIPS", "MEDIAN", "P99", "P99.9"], rows) };
    [Block::Table(table)].into_iter().chain(sentences).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::health::state::Health;
    use crate::measure::stats::counts::Slo;

    /// A pair that passes at 50 us, with this p99.9 and a slowest ping of 40 us.
    fn pair(p999: f64) -> PairSnapshot {
        let mut pair = PairSnapshot { deadline_seconds: 50e-6, objective: Some(0.999), ..PairSnapshot::default() };
        pair.status.health = Health::Ok;
        pair.figures.window = Slo { met: 9600, missed: 0, unjudged: 0 };
        let rtt = Quantiles { median: 6e-6, p99: 7e-6, p999, max: 40e-6, samples: 9600, ..Quantiles::default() };
        pair.figures.rtt_seconds = rtt;
        pair
    }

    fn would_meet(pairs: &[&PairSnapshot]) -> Option<String> {
        of_probe("write", pairs).would_meet_seconds.map(|seconds| Seconds(seconds).to_string())
    }

    #[test]
    fn the_deadline_is_that_of_the_slowest_pair_rounded_up() {
        let pairs = [8e-6, 12.3e-6, 9e-6].map(pair);
        let found = of_probe("write", &pairs.each_ref());
        assert_eq!((found.middle_pair_seconds.p999, found.slowest_pair_seconds.p999), (9e-6, 12.3e-6));
        assert_eq!(would_meet(&pairs.each_ref()).unwrap(), "13.0 us");
    }

    #[test]
    fn a_pair_that_does_not_know_its_percentile_is_held_to_its_slowest_ping() {
        let pairs = [8e-6, f64::NAN, 9e-6].map(pair);
        assert!(of_probe("write", &pairs.each_ref()).slowest_pair_seconds.p999.is_nan());
        assert_eq!(would_meet(&pairs.each_ref()).unwrap(), "41.0 us");
    }

    #[test]
    fn no_deadline_is_promised_to_a_pair_that_fails_for_lost_or_unsent_pings() {
        let [mut late, mut lossy, mut was_down] = [80e-6, 10e-3, 8e-6].map(pair);
        lossy.figures.rtt_seconds.at_least_from = Some(10e-3);
        was_down.figures.window.missed = 320;
        for failing in [&mut late, &mut lossy, &mut was_down] {
            failing.status.health = Health::Missing;
        }
        assert_eq!([&late, &lossy, &was_down].map(|it| would_meet(&[it])), [Some("81.0 us".into()), None, None]);
    }
}
