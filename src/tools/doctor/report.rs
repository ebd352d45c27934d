//! The result of an examination, as `doctor --json` prints it. What is unknown is `None`.

use serde::Serialize;
use ts_rs::TS;

use crate::base::error::Problem;
use crate::base::names::PortName;
use crate::host::distance::Distance;
use crate::host::gpus::ComputeMode;
use crate::host::port::{LinkLayer, PortState};
use crate::measure::verdict::Verdict;

/// What a check finds if the host lacks what it examines.
pub(super) const NO_GPU: &str = "no GPU";
pub(super) const NO_USABLE_PORT: &str = "no usable port";

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub host: Option<String>,
    pub versions: Versions,
    /// Every RDMA device, usable or not.
    pub devices: Vec<DeviceReport>,
    pub gpus: Vec<GpuReport>,
    /// A row for each of `devices`.
    pub matrix: Vec<MatrixRow>,
    pub checks: Vec<Check>,
}

impl Report {
    pub fn verdict(&self) -> Verdict {
        if self.checks.iter().any(|check| check.status == Status::Fail) { Verdict::Fail } else { Verdict::Pass }
    }

    /// Every port of every device.
    pub fn ports(&self) -> impl Iterator<Item = (PortName, &DeviceReport, &PortReport)> {
        self.devices.iter().flat_map(|device| {
            let name = |port: &PortReport| PortName { device: device.name.clone(), port: port.port };
            device.ports.iter().map(move |port| (name(port), device, port))
        })
    }
}

/// Versions of the software that a measurement passes through.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Versions {
    pub rdmapulse: String,
    /// Linux.
    pub kernel: Option<String>,
    /// The NVIDIA driver.
    pub driver: Option<String>,
    /// The newest CUDA that the driver runs.
    pub cuda: Option<String>,
    /// The package of libibverbs.
    pub rdma_core: Option<String>,
    /// The `mlx5_core` module, which has a version of its own only if it is not the kernel's.
    pub mlx5_core: Option<String>,
    pub doca: Option<String>,
}

impl Versions {
    /// The versions that are known, each with the name of its software.
    pub fn known(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let others = [
            ("Linux", &self.kernel),
            ("NVIDIA driver", &self.driver),
            ("CUDA", &self.cuda),
            ("rdma-core", &self.rdma_core),
            ("mlx5_core", &self.mlx5_core),
            ("DOCA", &self.doca),
        ];
        let others = others.into_iter().filter_map(|(name, version)| Some((name, version.as_deref()?)));
        [("rdmapulse", self.rdmapulse.as_str())].into_iter().chain(others)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct DeviceReport {
    /// Such as `mlx5_0`.
    pub name: String,
    /// The PCI address, as sysfs spells it.
    pub pci: Option<String>,
    pub numa_node: Option<u32>,
    /// The adapter type, or else the board.
    pub model: Option<String>,
    pub board: Option<String>,
    pub firmware: Option<String>,
    /// Whether the device is Soft-RoCE.
    pub software: bool,
    /// Whether the device manages an NVSwitch.
    pub nvswitch_management: Option<bool>,
    /// The ports, in order of their numbers.
    pub ports: Vec<PortReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PortReport {
    /// The port number, counted from 1.
    pub port: u8,
    pub state: Option<PortState>,
    pub link_layer: Option<LinkLayer>,
    pub rate_gbps: Option<f64>,
    /// The active MTU, which only verbs tells.
    pub mtu: Option<u32>,
    /// The MTU of the network interface behind the chosen GID.
    pub netdev_mtu: Option<u32>,
    /// The class that the host gives every verbs queue pair.
    pub forced_traffic_class: Option<u8>,
    /// The GID that the daemon would pick.
    pub gid_index: Option<u8>,
    /// The GID table without its holes.
    pub gids: Option<Vec<GidReport>>,
    /// The P_Key table by index. Holes are 0.
    pub pkeys: Option<Vec<u16>>,
    /// Whether the daemon would use it.
    pub usable: bool,
    /// Why the port is not usable, with the fix.
    pub problem: Option<Problem>,
}

impl PortReport {
    /// The entry at `gid_index`.
    pub fn chosen_gid(&self) -> Option<&GidReport> {
        self.gids.iter().flatten().find(|gid| Some(gid.index) == self.gid_index)
    }
}

/// An entry of a GID table.
#[derive(Clone, Debug, Serialize)]
pub struct GidReport {
    pub index: u8,
    /// The GID, as an IPv4 address if it maps one.
    pub address: String,
    /// Whether the GID is RoCE v2, and not InfiniBand or RoCE v1.
    pub v2: bool,
    /// Whether the GID crosses IP routers, which takes RoCE v2 and an address that is not link-local.
    pub routable: bool,
    /// Its network interface, on RoCE.
    pub netdev: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct GpuReport {
    /// The index that `nvidia-smi` shows.
    pub index: u32,
    /// The model.
    pub name: Option<String>,
    /// Such as `GPU-8f6c…`.
    pub uuid: Option<String>,
    /// The PCI address, as sysfs spells it.
    pub pci: Option<String>,
    pub numa_node: Option<u32>,
    /// The compute capability, such as `9.0`.
    pub capability: Option<String>,
    /// Who may hold a context on it.
    pub compute_mode: Option<ComputeMode>,
    /// Whether it is split by MIG.
    pub mig: Option<bool>,
}

/// How far one RDMA device is from each GPU.
#[derive(Clone, Debug, Serialize)]
pub struct MatrixRow {
    pub device: String,
    /// The `index` of the GPU that the device would be paired with.
    pub gpu: Option<u32>,
    /// The distance to that GPU.
    pub distance: Option<Distance>,
    /// The distance to each GPU, in the order of [`Report::gpus`].
    pub distances: Vec<Option<Distance>>,
}

/// A verdict, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[ts(rename = "CheckStatus")]
pub enum Status {
    /// Nothing to change.
    Pass,
    /// It could not be found out, or does not apply.
    Unknown,
    /// The daemon runs, but falls back or measures less than it could.
    Warn,
    /// The daemon cannot run.
    Fail,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, TS)]
pub struct Check {
    /// A stable name.
    pub id: String,
    pub status: Status,
    /// What was found. Each line is one finding.
    pub detail: String,
    /// What to change, or how to find out. Empty if there is nothing to do.
    pub fix: String,
}

impl Check {
    /// It does not if the host lacks what it examines. The checks `gpu` and `rdma-ports` say that once.
    pub(super) fn applies(&self) -> bool {
        ![NO_GPU, NO_USABLE_PORT].contains(&self.detail.as_str())
    }
}
