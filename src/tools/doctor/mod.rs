//! Tells an operator whether this host can give a meaningful number, and what to change.
//!
//! `facts` reads the host, `checks` judges what it found, and `text` prints the result.

mod checks;
mod document;
pub mod facts;
pub mod mps_facts;
mod redact;
pub mod report;
pub mod self_test;

use facts::{DriverFacts, Facts};
use report::Report;

use crate::daemon::node::Node;
use crate::engine::kinds::Engine;
use crate::host::Host;

/// Examines `host`. Without `live`, it reads files under the host's two roots and nothing else.
pub fn examine(host: &Host, live: Option<&DriverFacts>) -> Report {
    let facts = Facts::gather(host, live);
    let checks = checks::all(&facts);
    Report { checks, ..facts.report }
}

/// The checks of a running node's host, as JSON.
pub fn examine_node(node: &Node) -> serde_json::Value {
    // Querying would load the NVIDIA driver, which a paused node or one on the `cpu` engine must leave alone.
    let avoids_gpu = node.is_paused() || node.config().gpu.engine.0 == Some(Engine::Cpu);
    let drivers = (!avoids_gpu).then(|| DriverFacts::query(node.hardware(), &node.config()));
    serde_json::json!(examine(&node.hardware().host, drivers.as_ref()).checks)
}
