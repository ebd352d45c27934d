//! The server of a benchmark: a node with no peers and no limits on its clients.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Config;
use crate::config::bench::Bench;
use crate::config::load::Source;
use crate::daemon::node::Node;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::port::snapshot::Readiness;
use crate::daemon::state::pauses::Pauses;

/// Starts a server, and returns once each of its ports is ready or has failed. It fails if none is ready.
pub async fn start(mut config: Config, hardware: Hardware) -> anyhow::Result<Arc<Node>> {
    config.bench = Bench::UNCAPPED;
    config.peers = Default::default();
    let node = Node::start(Source::default(), config, hardware, Pauses::default()).await?;
    while node.ports().iter().any(|port| port.state == Readiness::Starting) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let ports = node.ports();
    if ports.iter().all(|port| port.state != Readiness::Ready) {
        let problems = ports.iter().filter_map(|port| Some(format!("{}: {}", port.name, port.problem.as_ref()?)));
        anyhow::bail!("no port is ready; {}", problems.collect::<Vec<_>>().join("; "));
    }
    Ok(node)
}
