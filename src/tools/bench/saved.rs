//! A report in the format of a baseline, so that `compare` takes `bench --json`.

use std::time::SystemTime;

use serde::Serialize;

use super::ends::Ends;
use super::report::{Report, Row};
use crate::measure::fields::{self, Fields, PEER};
use crate::measure::regression::block::unix_ms;
use crate::measure::regression::document::{Document, Series};
use crate::measure::regression::identity::{PairId, Setup};

fn environment(report: &Report, ends: &Ends, row: &Row) -> Fields {
    let mut fields: Fields = ends.client.facts("").chain(ends.server.facts(PEER)).collect();
    let path = [
        ("mtu", ends.mtu_bytes.to_string()),
        ("service_level", report.path.service_level.to_string()),
        ("traffic_class", report.path.traffic_class.to_string()),
        ("flow_label", report.path.flow_label.to_string()),
        ("out_of_order", report.path.out_of_order.to_string()),
        ("load_gbps", report.load.as_ref().map_or(0.0, |load| load.asked_gbps).to_string()),
    ];
    fields.extend(path.map(|(name, value)| (name.into(), value)));
    fields.extend(fields::placement(row.findings.displaced));
    fields
}

fn series(report: &Report, ends: &Ends, row: &Row, now: SystemTime) -> Series {
    let batch = (row.batch > 1).then(|| format!("-x{}", row.batch));
    let engine = report.varies(|row| &row.method.engine).then(|| format!("-{}", row.method.engine));
    let id = PairId {
        node: ends.client.node.clone(),
        device: ends.client.name.device.clone(),
        port: ends.client.name.port.to_string(),
        peer: ends.server.node.clone(),
        peer_device: ends.server.name.device.clone(),
        peer_port: ends.server.name.port.to_string(),
        probe: format!("{}-{}B{}{}", report.op, row.size_bytes, batch.unwrap_or_default(), engine.unwrap_or_default()),
    };

    let setup = Setup { method: row.full_method.clone(), spec: row.spec };
    // A benchmark sends its pings back to back, so neither an interval nor a burst length describes it.
    let mut method = setup.method_fields();
    method.remove("interval");
    method.insert("burst".into(), "bench".into());
    // Each row ended when its last block did, which in a long sweep is well before the report.
    let saved_ms = row.blocks.last().map_or(unix_ms(now), |block| block.end_ms);
    Series {
        id,
        saved_ms,
        method,
        environment: setup.environment_fields(environment(report, ends, row)),
        blocks: row.blocks.clone(),
        carried_gbps: None,
    }
}

/// What `--json` prints: one object on one line, with the report and a series for each of its rows.
pub fn json(report: &Report, now: SystemTime) -> serde_json::Result<String> {
    #[derive(Serialize)]
    struct Saved<'a> {
        #[serde(flatten)]
        report: &'a Report,
        #[serde(flatten)]
        baseline: Document,
    }
    let rows = report.ends.iter().flat_map(|ends| report.results.iter().map(move |row| series(report, ends, row, now)));
    Ok(serde_json::to_string(&Saved { report, baseline: Document::new(rows.collect(), now) })? + "\n")
}
