//! A snapshot as plain text, for the demo and the status page.

use strum::IntoEnumIterator;

use crate::base::error::ErrorKind;
use crate::base::text::{columns, escaped};
use crate::base::units::Seconds;
use crate::daemon::pair::labels::PairState;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::daemon::snapshot::Snapshot;
use crate::engine::fallback::by_cause;
use crate::measure::ping::outcome::{Outcome, Unsent};
use crate::measure::regression::status::BaselineState;

const HEADER: [&str; 12] =
    ["PAIR", "PROBE", "STATE", "ENGINES", "FABRIC", "PINGS", "MEDIAN", "P99", "MAX", "JITTER", "IN TIME", "COVERAGE"];

/// Rounded down, so that a miss never reads as 100%.
fn percent(share: f64) -> String {
    if share.is_nan() { "-".into() } else { format!("{:.2}%", (share * 1e4 + 1e-6).floor() / 100.0) }
}

fn row(pair: &PairSnapshot) -> [String; 12] {
    let times = pair
        .latency
        .as_ref()
        .map(|it| [it.rtt_seconds.median, it.rtt_seconds.p99, it.rtt_seconds.max, it.jitter_seconds.ipdv]);
    let [median, p99, max, jitter] = times.unwrap_or([f64::NAN; 4]).map(|seconds| Seconds(seconds).to_string());
    let method = pair.method.as_ref();
    [
        format!("{}:{} > {}", pair.labels.device, pair.labels.port, pair.labels.peer),
        pair.labels.probe.clone(),
        pair.state.to_string(),
        method.map_or("-".into(), |method| format!("{}/{}", method.engine, method.peer_engine)),
        method.map_or("-".into(), |method| method.fabric.to_string()),
        pair.totals.pings().values().sum::<u64>().to_string(),
        median,
        p99,
        max,
        jitter,
        percent(pair.attainment),
        percent(pair.coverage),
    ]
}

/// Why the pair is not probed, or else the corruption that it has seen, which leaves it up.
fn failure(pair: &PairSnapshot) -> Option<String> {
    let fault = pair.last_error.as_ref()?;
    match pair.state {
        PairState::Down | PairState::Unsupported => Some(format!("is {}: {fault}", pair.state)),
        _ => (fault.kind == ErrorKind::Corruption).then(|| format!("has seen corruption: {fault}")),
    }
}

fn missed_objective(pair: &PairSnapshot) -> Option<String> {
    let objective = pair.objective.filter(|&objective| pair.state == PairState::Up && pair.attainment < objective)?;
    Some(format!("is under its objective of {} in time", percent(objective)))
}

fn regression(pair: &PairSnapshot) -> Option<String> {
    let status = pair.baseline.as_ref().filter(|status| status.state == BaselineState::Regressed)?;
    let changed: String = status.suspects.iter().map(|change| format!("; {change}")).collect();
    Some(escaped(&format!("has regressed: {}{changed}", status.reason.as_ref()?)))
}

fn no_verdict(pair: &PairSnapshot) -> Option<String> {
    let status =
        pair.baseline.as_ref().filter(|it| matches!(it.state, BaselineState::Undecided | BaselineState::Unknown))?;
    Some(format!("may have regressed: {}", status.reason.as_ref()?))
}

fn low_coverage(pair: &PairSnapshot) -> Option<String> {
    let counts = (pair.state == PairState::Up && pair.coverage < 0.5).then_some(pair.recent)?;
    let preempted = |reason| if reason == Unsent::Preempted { counts.sent(Outcome::Preempted) } else { 0 };
    let reason = Unsent::iter().filter(|it| !it.is_miss()).max_by_key(|&it| counts.unsent(it) + preempted(it))?;
    let is_on_cpus = pair.method.as_ref().is_some_and(|it| it.engine == "cpu" && it.peer_engine == "cpu");
    let fix = match reason {
        Unsent::Budget if is_on_cpus => "the peer takes no more bursts than were agreed; check its clock",
        Unsent::Budget => "lengthen the interval, or raise gpu.budget",
        Unsent::LaunchLimit => "lower the burst, or raise gpu.launch_limit",
        Unsent::Blocked => "slow or lost pings end its bursts early; see its tail and its timeouts",
        Unsent::Meeting | Unsent::Preempted => "an end was not running; give each an idle core",
        _ => return None,
    };
    Some(format!("had under half of its pings judged ({}): {fix}", <&str>::from(reason)))
}

/// The lines that tell what is wrong with a pair, which its row cannot show.
fn problems(pair: &PairSnapshot) -> impl Iterator<Item = String> {
    let problems = [failure, missed_objective, regression, no_verdict, low_coverage]
        .into_iter()
        .filter_map(|problem| problem(pair));
    problems.map(|what| format!("{} {} {what}\n", row(pair)[0], pair.labels.probe))
}

/// One row for each control loop, then why any is not running or not read.
fn loops(snapshot: &Snapshot) -> String {
    let header = ["LOOP", "STATE", "CYCLES", "MEDIAN", "P99", "MAX", "JITTER", "IN TIME", "COVERAGE", "LONGEST RUN"];
    let (mut rows, mut notes) = (vec![header.map(String::from)], String::new());
    for it in &snapshot.loops {
        let times = [it.rtt_seconds.median, it.rtt_seconds.p99, it.rtt_seconds.max, it.jitter_seconds.ipdv];
        let [median, p99, max, jitter] = times.map(|seconds| Seconds(seconds).to_string());
        let (cycles, run) = ((it.cycles.met + it.cycles.missed).to_string(), it.miss_runs.longest_length().to_string());
        let [in_time, coverage] = [it.attainment, it.coverage].map(percent);
        rows.push([it.name.clone(), it.state.to_string(), cycles, median, p99, max, jitter, in_time, coverage, run]);
        notes.extend(it.problem.iter().map(|problem| format!("loop {} is {}: {problem}\n", it.name, it.state)));
    }
    notes.extend(snapshot.refused_loops.iter().map(|it| format!("loop {} is not read: {}\n", it.name, it.cause)));
    if rows.len() > 1 { format!("\n{}{notes}", columns(&rows)) } else { notes }
}

/// One row for each pair, then what is wrong with any.
pub fn pairs(snapshot: &Snapshot) -> String {
    let rows: Vec<_> = [HEADER.map(String::from)].into_iter().chain(snapshot.pairs.iter().map(row)).collect();
    columns(&rows) + &snapshot.pairs.iter().flat_map(problems).collect::<String>() + &loops(snapshot)
}

/// What a port runs on, and why it does not use a better engine.
pub fn port(port: &PortSnapshot) -> String {
    let mut text = format!("{} is {}", port.name, port.state);
    if let Some(it) = &port.environment {
        let gpu = it.gpu_model.as_ref().map_or(String::new(), |model| format!(" on {model}"));
        let gpu = gpu + if it.mps { " as an MPS client" } else { "" };
        text +=
            &format!(": {} engine{gpu}, {} memory, {} queues, {} fabric", it.engine, it.memory, it.queues, it.fabric);
    }
    text.extend(port.problem.iter().map(|problem| format!(": {problem}")));
    text.extend(by_cause(&port.fallbacks).map(|(names, cause)| format!("\n  not {names}: {cause}")));
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_but_not_by_its_binary_form() {
        assert_eq!([0.999_999, 0.57, f64::NAN].map(percent), ["99.99%", "57.00%", "-"]);
    }
}
