//! What a probe on demand sends.

use std::time::Duration;

use crate::config::Config;
use crate::config::probe::Probe;
use crate::measure::ping::spec::Op;
use crate::measure::verdict::DEFAULT_OBJECTIVE;

/// It schedules this many times the fewest pings that can pass, since connecting takes a while and a few may miss.
const SURPLUS: f64 = 1.5;
/// The share of a launch that a burst may fill.
const LAUNCH_FILLED: f64 = 0.6;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
/// A sound link takes a few microseconds for a large READ, so the pings beside it stay on time.
pub(super) const LARGE_BYTES: u32 = 256 << 10;
const LARGE_READS_A_SECOND: u32 = 3;
const LOOPBACK_READS_A_SECOND: u32 = 40;
/// The shortest test then has as many blocks as `compare` needs, at 500 READs a second.
const BLOCK_LENGTH: Duration = Duration::from_millis(160);
const READS_IN_A_BLOCK: u32 = 80;

/// The first probe with an objective, on one path, and with enough pings to pass within `length`.
pub(super) fn pings(config: &Config, length: Duration) -> Probe {
    let at_usual_rate = |probe: &Probe| Probe {
        interval: probe.interval.min(Probe::default().interval),
        flow_labels: None,
        ..probe.clone()
    };
    let usable =
        config.probes.iter().filter(|it| !it.continuous).map(at_usual_rate).filter(|it| it.spec().check().is_ok());
    let mut probe = usable.min_by_key(|probe| probe.objective.is_none()).unwrap_or_default();
    // A few seconds cannot show that a stricter objective is met.
    probe.objective = Some(probe.objective.unwrap_or(DEFAULT_OBJECTIVE).min(DEFAULT_OBJECTIVE));
    probe.max_miss_run = None;
    probe.is_on_demand = true;

    let spec = probe.spec();
    let wanted_in_an_interval =
        SURPLUS * probe.objective().fewest_to_pass() as f64 / length.div_duration_f64(spec.interval);
    // A burst must end well within a launch, or its last ping would be interrupted.
    let longest_burst = config.gpu.launch_limit.mul_f64(LAUNCH_FILLED).div_duration_f64(spec.assumed_rtt());
    if spec.pace.is_none() {
        probe.burst = Some(spec.burst.max(wanted_in_an_interval.ceil().min(longest_burst) as u32));
    }
    // A whole number of bursts in the standing probe's interval lets the two share launches.
    let bursts = (wanted_in_an_interval / f64::from(probe.spec().burst)).ceil() as u32;
    let mut faster = (1..=bursts).rev().map(|bursts| Probe { interval: spec.interval / bursts, ..probe.clone() });
    faster.find(|faster| faster.interval >= SHORTEST_INTERVAL && faster.spec().check().is_ok()).unwrap_or(probe)
}

fn reads_at_random_moments(name: &str) -> Probe {
    Probe { name: name.into(), op: Op::Read, is_background: true, is_on_demand: true, ..Probe::default() }
}

/// A few large READs, which show a link that is slow although small pings cross it in time.
pub(super) fn large_reads() -> Probe {
    let patience = Duration::from_secs(1);
    Probe {
        size: LARGE_BYTES,
        burst: Some(LARGE_READS_A_SECOND),
        deadline: patience,
        timeout: patience,
        objective: None,
        ..reads_at_random_moments("large")
    }
}

/// A port's READs of its own memory, enough for a median within the shortest probe.
pub(super) fn loopback() -> Probe {
    Probe { burst: Some(LOOPBACK_READS_A_SECOND), objective: None, ..reads_at_random_moments("loopback") }
}

/// Small READs, held to the deadline of the background probe. They take no GPU time, so they can be many.
pub(super) fn small_reads(name: &str, config: &Config) -> Probe {
    let deadline = config.background.deadline;
    Probe {
        interval: BLOCK_LENGTH,
        burst: Some(READS_IN_A_BLOCK),
        deadline,
        timeout: deadline.max(Probe::default().timeout),
        objective: config.background.objective.map(|share| share.min(DEFAULT_OBJECTIVE)),
        ..reads_at_random_moments(name)
    }
}
