//! How far apart two PCI functions are.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

const FIRST_BUS: &str = "pci0000:00";

/// A PCIe distance, nearest first, named as `nvidia-smi topo -m` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display, Deserialize, TS)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Distance {
    /// Through one PCIe switch at most.
    Pix,
    /// Through several switches, and no host bridge.
    Pxb,
    /// Through one host bridge.
    Phb,
    /// Between host bridges of one NUMA node.
    Node,
    /// Between NUMA nodes.
    Sys,
}

impl Distance {
    /// Whether traffic crosses from one host bridge to another, which is slower and which not every CPU forwards.
    pub fn is_poor(self) -> bool {
        self >= Self::Node
    }
}

/// Where a PCI function sits, as far as that is known.
#[derive(Clone, Debug, Default)]
pub(super) struct PciLocation {
    pub address: Option<String>,
    pub numa_node: Option<u32>,
    /// The host bridge, each bridge below it, and the function itself. Empty if unknown.
    pub path: Vec<String>,
    /// Whether a hypervisor has made up the path.
    pub is_in_guest: bool,
}

impl PciLocation {
    pub fn distance(&self, other: &Self) -> Option<Distance> {
        let same_node = self.numa_node.zip(other.numa_node).map(|(a, b)| a == b);
        let shared = self.shared_steps(other);
        let longest = self.path.len().max(other.path.len());
        match shared {
            // Below a switch's upstream port come a downstream port and the function.
            2.. if longest - shared <= 2 => Some(Distance::Pix),
            2.. => Some(Distance::Pxb),
            _ if same_node == Some(false) => Some(Distance::Sys),
            // A hypervisor that hides the topology puts everything straight on the first bus.
            1 if longest == 2 && same_node.is_none() && self.path[0] == FIRST_BUS => None,
            1 => Some(Distance::Phb),
            // Or it gives each device a host bridge of its own. A real card always has a root port above it.
            _ if self.path.len().min(other.path.len()) <= 2 || self.is_in_guest => None,
            _ => same_node.map(|_| Distance::Node),
        }
    }

    /// The bridges between the two, if they meet below the host bridge.
    pub fn switch_ports(&self, other: &Self) -> Vec<String> {
        let shared = self.shared_steps(other);
        let below = |place: &Self| place.path.get(shared..place.path.len() - 1).unwrap_or_default().to_vec();
        if shared < 2 { Vec::new() } else { [below(self), below(other)].concat() }
    }

    /// How many bridges lie above both, with the host bridge.
    pub fn shared_steps(&self, other: &Self) -> usize {
        self.path.iter().zip(&other.path).take_while(|(a, b)| a == b).count()
    }
}
