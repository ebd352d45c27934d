//! What a reader must know before trusting the figures.

use super::ends::End;
use super::report::{Report, Row};
use crate::base::text::{grouped, plural};
use crate::engine::kinds::Engine;
use crate::host::distance::Distance;
use crate::measure::verdict::Reason;
use crate::tools::acceptance::demand::LEAST_COVERAGE;

/// The share by which the host's and the GPU's times for a launch may differ. Launching takes some host time.
const CLOCK_TOLERANCE: f64 = 0.05;

/// Every warning that `report` calls for.
pub(super) fn about(report: &Report) -> Vec<String> {
    let rows = &report.results;
    let mut warnings = Vec::new();
    if let Some(ends) = &report.ends {
        let on_gpu = |engine: fn(&Row) -> &String| rows.iter().any(|row| *engine(row) != Engine::Cpu.to_string());
        warnings.extend(poor_pairing("client", &ends.client).filter(|_| on_gpu(|row| &row.method.engine)));
        warnings.extend(poor_pairing("server", &ends.server).filter(|_| on_gpu(|row| &row.method.server_engine)));
    }
    warnings.extend(rows.iter().find_map(|row| clock_mismatch(row.clock_ratio?)));
    warnings.extend(rows.iter().min_by_key(|row| row.iterations).and_then(too_few_samples));
    let sum = |count: fn(&Row) -> u64| report.total(count);
    warnings.extend(
        rows.iter()
            .find(|row| row.tally.unwatched as f64 > (1.0 - LEAST_COVERAGE) * row.tally.scheduled() as f64)
            .map(mostly_unwatched),
    );
    let (preempted, timed) = (sum(|row| row.preempted), sum(|row| row.iterations));
    if preempted * 10 > timed && preempted > 1
        || rows.iter().any(|row| matches!(row.reason, Reason::Unseen { .. }) && row.preempted > 0)
    {
        warnings.push(format!(
            "an end was interrupted during {}, which could therefore not be judged and which the column preempted counts; \
             give each end an idle core and GPU",
            plural(preempted, "ping")
        ));
    }
    let counts = [
        (sum(|row| row.timeouts), "ping", "timed out, and entered the figures at --timeout, which is a lower bound"),
        (sum(|row| row.errors), "ping", "failed, and entered the figures at --timeout"),
        (sum(|row| row.findings.corrupt), "message", "arrived corrupt"),
        (sum(|row| row.findings.torn), "completion", "came before the data was whole; see `rdmapulse ordering`"),
        (sum(|row| row.findings.misordered), "completion", "came out of order; see `rdmapulse ordering`"),
    ];
    for (count, noun, what) in counts {
        if count > 0 {
            warnings.push(format!("{} {what}", plural(count, noun)));
        }
    }
    warnings.extend(report.load.iter().filter_map(|load| load.shortfall()));
    warnings
}

fn mostly_unwatched(row: &Row) -> String {
    let fix = if row.method.server_engine == Engine::Cpu.to_string() && row.method.engine == row.method.server_engine {
        "give each end an idle core, or slow the --pace"
    } else {
        "a daemon's gpu.budget and gpu.launch_limit cut its bursts short, so use a `bench` server or --server-engine cpu"
    };
    let (unsent, slots) = (grouped(row.unwatched), plural(row.tally.scheduled(), "slot"));
    format!("no ping was sent in {unsent} of {slots}, and a pass needs {}% judged; {fix}", LEAST_COVERAGE * 100.0)
}

fn poor_pairing(role: &str, end: &End) -> Option<String> {
    let distance = end.fact("distance")?;
    [Distance::Node, Distance::Sys].iter().any(|poor| poor.to_string() == distance).then(|| {
        format!("the {role}'s GPU and NIC are far apart ({distance}); `rdmapulse doctor` there lists the near pairs")
    })
}

fn clock_mismatch(ratio: f64) -> Option<String> {
    ((ratio - 1.0).abs() > CLOCK_TOLERANCE).then(|| {
        format!(
            "the host and GPU clocks disagree: the host timed a launch at {ratio:.2} times the GPU's figure; \
             check that nothing else uses the GPU, and compare with --engine cpu"
        )
    })
}

fn too_few_samples(row: &Row) -> Option<String> {
    let (unknown, needed) = match row.rtt_seconds {
        rtt if rtt.p99.is_nan() && row.iterations < 500 => ("p99 and p99.9", "-n 500 and -n 5000"),
        rtt if rtt.p999.is_nan() && row.iterations < 5000 => ("p99.9", "-n 5000"),
        _ => return None,
    };
    Some(format!("too few samples ({}) for {unknown}; that takes {needed}", row.iterations))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::names::PortName;

    #[test]
    fn only_a_pairing_across_host_bridges_is_poor() {
        let warns = |distance| {
            let (name, environment) = (PortName { device: "mlx5_0".into(), port: 1 }, json!({ "distance": distance }));
            poor_pairing("server", &End { node: "a".into(), version: "1".into(), name, environment }).is_some()
        };
        assert!(!warns(None));
        for distance in [Distance::Pix, Distance::Pxb, Distance::Phb, Distance::Node, Distance::Sys] {
            assert_eq!(warns(Some(distance)), distance.is_poor(), "{distance}");
        }
    }

    #[test]
    fn clocks_may_disagree_either_way() {
        assert_eq!([0.9, 1.01, 1.2].map(|ratio| clock_mismatch(ratio).is_some()), [true, false, true]);
    }
}
