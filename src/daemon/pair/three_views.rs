//! Says where the time goes when the background probe misses its deadlines, from the three views of a path.
//!
//! The loopback at each end crosses no switch. A burst from a GPU runs while the job's kernels stand still. The background probe
//! crosses the whole path while the job runs.

use super::labels::PairState;
use super::slow_part::SlowPart;
use super::snapshot::PairSnapshot;
use crate::base::text::capitalised;
use crate::daemon::health::state::Health;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::measure::stats::counts::Slo;

/// A view shows that a fault is absent only if it would have met that fault this many times.
const EXPECTED_MISSES: f64 = 3.0;
/// The loopback explains the misses of a pair if its share of misses is at least this part of the pair's.
const EXPLAINED: f64 = 0.5;

fn slow_part(background: &PairSnapshot, probes: &[PairSnapshot], loopback: Slo) -> Option<SlowPart> {
    let share = background.figures.window.miss_ratio();
    if loopback.miss_ratio() >= EXPLAINED * share {
        return Some(SlowPart::Host);
    }
    if background.peer_loopback.miss_ratio() >= EXPLAINED * share {
        return Some(SlowPart::PeerHost);
    }
    if share * (loopback.judged() as f64) < EXPECTED_MISSES {
        return None;
    }
    let is_slow = |probe: &PairSnapshot| probe.figures.rtt_seconds.max > background.deadline_seconds;
    let is_failing = |probe: &PairSnapshot| probe.status.health == Health::Missing;
    let would_have_met_it = |probe: &PairSnapshot| {
        let bursts = probe.figures.first_rtt_seconds.map_or(0, |first| first.samples);
        share * bursts as f64 >= EXPECTED_MISSES
    };
    let is_on_time = |probe: &PairSnapshot| {
        !is_slow(probe) || probe.status.health == Health::Ok && probe.deadline_seconds <= background.deadline_seconds
    };
    let mut bursts = probes.iter().filter(|probe| probe.state == PairState::Up && probe.stops_the_job());
    Some(if bursts.clone().any(|probe| is_slow(probe) && is_failing(probe)) {
        SlowPart::Path
    } else if bursts.any(|probe| is_on_time(probe) && would_have_met_it(probe)) {
        SlowPart::Load
    } else {
        SlowPart::BeyondHost
    })
}

/// Explains each background probe that misses its objective while it is up. `pairs` are sorted by labels.
pub fn fill_in(pairs: &mut [PairSnapshot], ports: &[PortSnapshot]) {
    let is_to_explain =
        |pair: &PairSnapshot| pair.is_background() && pair.status.health == Health::Missing && !pair.was_mostly_down();
    for probes in pairs.chunk_by_mut(PairSnapshot::has_ends_of) {
        let Some(index) = probes.iter().position(is_to_explain) else { continue };
        let port = ports.iter().find(|port| probes[index].is_from(&port.name));
        let Some(loopback) = port.and_then(|port| port.loopback.as_ref()) else { continue };
        let Some(part) = slow_part(&probes[index], probes, loopback.figures.window) else { continue };
        probes[index].slow_part = Some(part);
        if let Some(concern) = probes[index].status.concerns.first_mut() {
            concern.advice = format!("{}. {}", capitalised(part.finding()), part.next_step());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::method::{Fabric, Method};
    use crate::measure::stats::figures::Quantiles;

    const ON_TIME: Slo = Slo { met: 30_000, missed: 0, unjudged: 0 };

    /// A background probe that has missed this many of 30,000 pings.
    fn background(missed: u64) -> PairSnapshot {
        let mut pair = PairSnapshot { deadline_seconds: 1e-3, ..PairSnapshot::default() };
        pair.figures.window = Slo { met: 30_000 - missed, missed, unjudged: 0 };
        pair
    }

    /// 300 bursts on `engine`, whose slowest ping took `max` seconds.
    fn bursts(engine: &str, health: Health, max: f64) -> PairSnapshot {
        let method =
            Method { engine: engine.into(), peer_engine: engine.into(), fabric: Fabric::Roce, gpu_queues: [false; 2] };
        let mut pair = PairSnapshot {
            state: PairState::Up,
            method: Some(method),
            deadline_seconds: 50e-6,
            ..PairSnapshot::default()
        };
        pair.status.health = health;
        pair.figures.rtt_seconds.max = max;
        pair.figures.first_rtt_seconds = Some(Quantiles { samples: 300, ..Quantiles::default() });
        pair
    }

    #[test]
    fn the_three_views_tell_the_host_from_the_path_and_from_its_load() {
        let (late, quick) = (background(3000), [bursts("gpu", Health::Ok, 9e-6)]);
        assert_eq!(slow_part(&late, &quick, late.figures.window), Some(SlowPart::Host));
        assert_eq!(slow_part(&late, &quick, ON_TIME), Some(SlowPart::Load));
        assert_eq!(slow_part(&late, &[bursts("gpu", Health::Missing, 5e-3)], ON_TIME), Some(SlowPart::Path));
    }

    #[test]
    fn a_view_that_could_not_have_seen_the_fault_says_nothing() {
        let quick = bursts("gpu", Health::Ok, 9e-6);
        let under_mps = PairSnapshot { environment: [("mps".into(), "true".into())].into(), ..quick.clone() };
        for beside_the_job in [under_mps, bursts("cpu", Health::Missing, 5e-3), bursts("gpu-on-cpu", Health::Ok, 9e-6)]
        {
            assert_eq!(slow_part(&background(3000), &[beside_the_job], ON_TIME), Some(SlowPart::BeyondHost));
        }
        let quick = [quick];
        assert_eq!(slow_part(&background(150), &quick, ON_TIME), Some(SlowPart::BeyondHost));
        assert_eq!(slow_part(&background(3000), &quick, Slo::default()), None);
    }
}
