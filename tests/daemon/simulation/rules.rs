//! Gives the scrapes of a simulated fleet to the shipped Prometheus rules, under `promtool`.

use std::collections::BTreeMap;
use std::process::Command;

use rdmapulse::export::metrics::render;
use serde_json::json;

use crate::fleet::Fleet;

pub const SCRAPE_SECONDS: u64 = 30;

/// The values of each series, scrape by scrape.
#[derive(Default)]
pub struct Scrapes {
    series: BTreeMap<String, Vec<String>>,
    count: usize,
}

impl Scrapes {
    pub fn take(&mut self, fleet: &Fleet) {
        for daemon in &fleet.daemons {
            let target = format!(r#"job="rdmapulse",instance="n{}""#, daemon.host.number);
            self.add(format!("up{{{target}}}"), if daemon.is_running() { "1" } else { "0" });
            let text = if daemon.is_running() { render(&daemon.snapshot()) } else { String::new() };
            // promtool cannot be given a NaN, and no alert fires on one.
            for line in text.lines().filter(|line| !line.starts_with('#') && !line.ends_with("NaN")) {
                let (series, value) = line.rsplit_once("} ").unwrap();
                self.add(format!("{series},{target}}}"), value);
            }
        }
        self.count += 1;
        for values in self.series.values_mut() {
            values.resize(self.count, "stale".into());
        }
    }

    fn add(&mut self, series: String, value: &str) {
        let absent_so_far = || vec!["_".into(); self.count];
        self.series.entry(series).or_insert_with(absent_so_far).push(value.into());
    }

    /// Checks whether a critical alert has fired at any time. The error is what `promtool` says.
    pub fn expect_critical_alert(&self, is_expected: bool) -> Result<(), String> {
        let inputs = Vec::from_iter(
            self.series.iter().map(|(series, values)| json!({ "series": series, "values": values.join(" ") })),
        );
        let fired = r#"max_over_time(ALERTS{severity="critical", alertstate="firing"}[1d])"#;
        let (query, samples) = match is_expected {
            true => (format!("group({fired})"), json!([{ "labels": "{}", "value": 1 }])),
            false => (fired.into(), json!([])),
        };
        let end = format!("{}s", (self.count as u64 - 1) * SCRAPE_SECONDS);
        let test = json!({
            "rule_files": [concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus/rules.yml")],
            "evaluation_interval": "1m",
            "tests": [{
                "interval": format!("{SCRAPE_SECONDS}s"),
                "input_series": inputs,
                "promql_expr_test": [{ "expr": query, "eval_time": end, "exp_samples": samples }],
            }],
        });
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, test.to_string()).unwrap();
        let output = Command::new("promtool").args(["test", "rules"]).arg(file.path()).output();
        let output = output.expect("promtool is on the PATH; see scripts/check");
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
        }
    }
}
