//! A snapshot as plain text, for the demo and the status page.

use std::collections::BTreeSet;

use crate::base::text::{columns, escaped};
use crate::base::units::Seconds;
use crate::daemon::loops::snapshot::LoopSnapshot;
use crate::daemon::pair::labels::Labels;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::daemon::port::snapshot::PortSnapshot;
use crate::daemon::snapshot::Snapshot;
use crate::daemon::verdict::status::{Concern, Status, Verdict};
use crate::engine::fallback::by_cause;

const HEADER: [&str; 13] = [
    "PAIR", "PROBE", "STATE", "ENGINES", "FABRIC", "PINGS", "MEDIAN", "P99", "MAX", "JITTER", "IN TIME", "COVERAGE",
    "STATUS",
];
const LOOP_HEADER: [&str; 12] = [
    "LOOP",
    "STATE",
    "CYCLES",
    "DEADLINE",
    "MEDIAN",
    "P99",
    "MAX",
    "JITTER",
    "IN TIME",
    "COVERAGE",
    "LONGEST RUN",
    "STATUS",
];

/// Rounded down, so that a miss never reads as 100%.
fn percent(share: f64) -> String {
    if share.is_nan() { "-".into() } else { format!("{:.2}%", (share * 1e4 + 1e-6).floor() / 100.0) }
}

fn row(pair: &PairSnapshot) -> [String; 13] {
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
        pair.status.health.to_string(),
    ]
}

fn loop_row(it: &LoopSnapshot) -> [String; 12] {
    let times = [it.rtt_seconds.median, it.rtt_seconds.p99, it.rtt_seconds.max, it.jitter_seconds.ipdv];
    let [median, p99, max, jitter] = times.map(|seconds| Seconds(seconds).to_string());
    [
        it.name.clone(),
        it.state.to_string(),
        (it.cycles.met + it.cycles.missed).to_string(),
        Seconds(it.deadline_seconds).to_string(),
        median,
        p99,
        max,
        jitter,
        percent(it.attainment),
        percent(it.coverage),
        it.miss_runs.longest_length().to_string(),
        it.status.health.to_string(),
    ]
}

/// The lines that tell what is wrong with pairs or loops, which their rows cannot show. Each piece of advice is given once.
fn concerns<'a>(all: impl Iterator<Item = (String, &'a Status)>) -> String {
    let (mut text, mut given) = (String::new(), BTreeSet::new());
    for (name, status) in all {
        for Concern { what, advice } in &status.concerns {
            let advice = if given.insert(advice) { format!(" {advice}") } else { String::new() };
            text += &(escaped(&format!("{name} {what}.{advice}")) + "\n");
        }
    }
    text
}

/// A table with the lines that go under it, or nothing if it has no row.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>, notes: String) -> String {
    let rows: Vec<_> =
        [header.map(String::from)].into_iter().chain(rows.map(|row| row.map(|it| escaped(&it)))).collect();
    if rows.len() > 1 { columns(&rows) + &notes } else { notes }
}

/// One row for each pair and one for each control loop, each table followed by what is wrong with any.
pub fn pairs(snapshot: &Snapshot) -> String {
    let Snapshot { pairs, loops, refused_loops, .. } = snapshot;
    let name = |Labels { device, port, peer, probe, .. }: &Labels| format!("{device}:{port} > {peer} {probe}");
    let of_pairs = concerns(pairs.iter().map(|it| (name(&it.labels), &it.status)));
    let of_loops = concerns(loops.iter().map(|it| (format!("loop {}", it.name), &it.status)));
    let refused = refused_loops.iter().map(|it| escaped(&format!("loop {} is not read: {}", it.name, it.cause)) + "\n");
    let tables = [
        table(HEADER, pairs.iter().map(row), of_pairs),
        table(LOOP_HEADER, loops.iter().map(loop_row), of_loops + &refused.collect::<String>()),
    ];
    Vec::from_iter(tables.into_iter().filter(|it| !it.is_empty())).join("\n")
}

/// The node's verdict, as the status page shows it.
pub fn verdict(Verdict { title, text, advice, .. }: &Verdict) -> String {
    let lines = [format!("{title}. {text}")].into_iter().chain(advice.iter().map(|advice| format!("Next: {advice}")));
    lines.map(|line| escaped(&line) + "\n").collect()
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
