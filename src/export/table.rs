//! A snapshot as plain text, for the demo and the status page.

use crate::config::units::Seconds;
use crate::engine::ladder::by_cause;
use crate::fault::ErrorKind;
use crate::node::snapshot::{PortSnapshot, Snapshot};
use crate::pair::series::State;
use crate::pair::snapshot::PairSnapshot;

const HEADER: [&str; 12] =
    ["PAIR", "PROBE", "STATE", "ENGINES", "FABRIC", "PINGS", "MEDIAN", "P99", "MAX", "JITTER", "IN TIME", "COVERAGE"];

/// Lines up rows in columns, two spaces apart.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        format!("{}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Rounded down, so that a miss never reads as 100%.
fn percent(share: f64) -> String {
    if share.is_nan() { "-".into() } else { format!("{:.2}%", (share * 1e4).floor() / 100.0) }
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

/// What its row cannot say. Corruption leaves a pair up.
fn trouble(pair: &PairSnapshot) -> Option<String> {
    let fault = pair.last_error.as_ref()?;
    let what = match pair.state {
        State::Down | State::Unsupported => format!("is {}", pair.state),
        _ if fault.kind == ErrorKind::Corruption => "has seen corruption".into(),
        _ => return None,
    };
    Some(format!("{} {} {what}: {fault}\n", row(pair)[0], pair.labels.probe))
}

/// One row for each pair, then what is wrong with any.
pub fn pairs(snapshot: &Snapshot) -> String {
    let rows: Vec<_> = [HEADER.map(String::from)].into_iter().chain(snapshot.pairs.iter().map(row)).collect();
    columns(&rows) + &snapshot.pairs.iter().filter_map(trouble).collect::<String>()
}

/// What a port runs on, and why on nothing better.
pub fn port(port: &PortSnapshot) -> String {
    let mut text = format!("{} is {}", port.name, port.state);
    if let Some(it) = &port.environment {
        let gpu = it.gpu_model.as_ref().map_or(String::new(), |model| format!(" on {model}"));
        text += &format!(": {} engine{gpu}, {} memory, {} fabric", it.engine, it.memory, it.fabric);
    }
    text.extend(port.problem.iter().map(|problem| format!(": {problem}")));
    text.extend(by_cause(&port.fallbacks).map(|(rungs, cause)| format!("\n  not {rungs}: {cause}")));
    text + "\n"
}
