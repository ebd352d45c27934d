//! What a test under load has found of each path.

use serde::Serialize;

use crate::daemon::node::on_demand::request::QUIET;
use crate::daemon::pair::load_result::LoadResult;
use crate::daemon::pair::snapshot::PairSnapshot;
use crate::export::report::document::Table;
use crate::measure::stats::figures::Quantiles;
use crate::tools::fleet::pair::FleetPair;

const HEADER: [&str; 7] = ["PATH", "QUIET MEDIAN", "QUIET P99", "LOADED MEDIAN", "LOADED P99", "LOADED MAX", "CARRIED"];

/// `docs/reference/json.md` describes each field.
#[derive(Clone, Debug, Serialize)]
pub struct LoadedPath {
    pub node: String,
    pub device: String,
    pub port: String,
    pub peer: String,
    pub quiet_seconds: Quantiles,
    pub loaded_seconds: Quantiles,
    pub load: LoadResult,
}

impl LoadedPath {
    pub(super) fn name(&self) -> String {
        format!("{} {}:{} > {}", self.node, self.device, self.port, self.peer)
    }
}

/// The paths that were measured under load, with the longest tail first.
pub(super) fn paths(pairs: &[FleetPair]) -> Vec<LoadedPath> {
    let path = |&FleetPair { node, pair }: &FleetPair| {
        let load = pair.load.clone()?;
        let is_its_quiet = |other: &&PairSnapshot| other.labels.probe == QUIET && other.has_ends_of(pair);
        Some(LoadedPath {
            node: node.node.clone(),
            device: pair.labels.device.clone(),
            port: pair.labels.port.clone(),
            peer: pair.labels.peer.clone(),
            quiet_seconds: node
                .pairs
                .iter()
                .find(is_its_quiet)
                .map(|quiet| quiet.figures.rtt_seconds)
                .unwrap_or_default(),
            loaded_seconds: pair.figures.rtt_seconds,
            load,
        })
    };
    let mut paths = Vec::from_iter(pairs.iter().filter_map(path));
    paths.sort_by(|a, b| b.loaded_seconds.p99.total_cmp(&a.loaded_seconds.p99));
    paths
}

pub(super) fn table(paths: &[LoadedPath]) -> Table {
    let row = |path: &LoadedPath| {
        let (quiet, loaded) = (&path.quiet_seconds, &path.loaded_seconds);
        [
            path.name(),
            quiet.show(quiet.median),
            quiet.show(quiet.p99),
            loaded.show(loaded.median),
            loaded.show(loaded.p99),
            loaded.show(loaded.max),
            format!("{:.2} Gb/s", path.load.carried_gbps),
        ]
    };
    Table {
        title: Some("READs, quiet and under load".into()),
        class: "pairs cards",
        ..Table::new(HEADER, paths.iter().map(row))
    }
}
