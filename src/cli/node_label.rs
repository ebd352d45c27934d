//! The hidden command `node-label`, with which the Helm chart reads the zone of a pod's node.

use std::process::ExitCode;

use anyhow::{Context, anyhow};
use serde_json::Value;

use super::fleet_flags::FleetOptions;
use super::output::print;
use crate::base::text::escaped;

#[derive(clap::Args)]
pub(super) struct Options {
    /// The URL of the Kubernetes API server.
    server: String,
    node: String,
    label: String,
    #[command(flatten)]
    access: FleetOptions,
}

/// Prints the label's value. A node that lacks it still runs, with no zone.
pub(super) fn node_label(Options { server, node, label, access }: Options) -> anyhow::Result<ExitCode> {
    let client = access.fleet(&[server])?;
    let answer = client.get(&client.hosts()[0], &format!("/api/v1/nodes/{node}"), &[], |text| Ok(text.to_owned()));
    let text = answer.map_err(|why| anyhow!("cannot read node {node} from the Kubernetes API: {why}"))?;
    let object: Value = serde_json::from_str(&text).context("the Kubernetes API has sent no JSON")?;
    match object["metadata"]["labels"][&label].as_str() {
        Some(value) => print(value)?,
        None => eprintln!("node {} has no label {}, so it has no zone", escaped(&node), escaped(&label)),
    }
    Ok(ExitCode::SUCCESS)
}
