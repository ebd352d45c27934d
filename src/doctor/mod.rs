//! Tells an operator whether this host can give a meaningful number, and what to change.
//!
//! `survey` reads the host, `checks` judges what it found, and `text` prints the result.

mod checks;
mod redact;
mod report;
pub mod selftest;
mod survey;
mod text;

use std::collections::BTreeMap;

pub use report::{Check, MatrixRow, PortReport, Report, Status};
use survey::Facts;

use crate::gpu::cuda::supports_dma_buf;
use crate::gpu::inventory::Inventory;
use crate::host::Host;
use crate::nic::port::PortName;
use crate::nic::verbs;
use crate::node::hardware::Hardware;

/// What cannot come from files.
#[derive(Clone, Debug)]
pub struct Live {
    /// The driver and its GPUs, or why they cannot be listed.
    pub inventory: Result<Inventory, String>,
    /// Whether libibverbs loads.
    pub verbs: Result<(), String>,
    /// The active MTU of each port that verbs could query. A usable port that is not here did not open.
    pub mtus: BTreeMap<PortName, u32>,
    /// Whether CUDA says that the GPUs export dma-bufs.
    pub dma_buf: Option<bool>,
}

impl Live {
    /// Asks the drivers. It takes no context on a GPU.
    pub fn look(hardware: &Hardware) -> Self {
        let inventory = hardware.gpus.inventory().map_err(|fault| fault.message);
        let ports = hardware.host.usable_ports().into_iter();
        Self {
            dma_buf: inventory.iter().flat_map(|inventory| &inventory.gpus).find_map(supports_dma_buf),
            inventory,
            verbs: verbs::check_library().map_err(|fault| fault.message),
            mtus: ports
                .filter_map(|name| Some((name.clone(), hardware.nic(&name, None).describe().ok()?.mtu)))
                .collect(),
        }
    }
}

/// Examines `host`. Without `live`, it reads files under the host's two roots and nothing else.
pub fn examine(host: &Host, live: Option<&Live>) -> Report {
    let facts = Facts::gather(host, live);
    let checks = checks::all(&facts);
    Report { checks, ..facts.report }
}
