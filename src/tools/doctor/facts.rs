//! Reads everything that the checks judge.

use std::collections::BTreeMap;

use super::mps_facts::MpsFacts;
use super::report::{DeviceReport, GidReport, GpuReport, MatrixRow, PortReport, Report, Versions};
use crate::base::names::PortName;
use crate::config::Config;
use crate::daemon::port::hardware::Hardware;
use crate::engine::gpu::cuda::list::supports_dma_buf;
use crate::host::device::RdmaDevice;
use crate::host::gid::Gid;
use crate::host::gpus::{GpuInfo, Inventory, cuda_release};
use crate::host::nvidia::NvidiaDriver;
use crate::host::pci::{Iommu, PcieLink};
use crate::host::port::Port;
use crate::host::process::{Capability, Limit};
use crate::host::{Host, libraries};
use crate::rdma::verbs;

/// What only the drivers and their libraries can tell, and no file does.
#[derive(Clone, Debug)]
pub struct DriverFacts {
    /// The driver and its GPUs, or why they cannot be listed.
    pub inventory: Result<Inventory, String>,
    /// Whether libibverbs loads.
    pub verbs: Result<(), String>,
    /// The active MTU of each port that verbs could query. A usable port that is not here did not open.
    pub mtus: BTreeMap<PortName, u32>,
    /// Whether CUDA says that the GPUs export dma-bufs.
    pub dma_buf: Option<bool>,
    pub mps: MpsFacts,
    /// `rdma.traffic_class`.
    pub traffic_class: u8,
}

impl DriverFacts {
    /// Asks the drivers. It takes no context on a GPU.
    pub fn query(hardware: &Hardware, config: &Config) -> Self {
        let inventory = hardware.gpus.inventory().map_err(|fault| fault.message);
        let ports = hardware.host.usable_ports().into_iter();
        Self {
            dma_buf: inventory.iter().flat_map(|inventory| &inventory.gpus).find_map(supports_dma_buf),
            mps: MpsFacts::read(config, inventory.as_ref().map_or(&[], |it| &it.gpus)),
            inventory,
            traffic_class: config.rdma.traffic_class,
            verbs: verbs::check_library().map_err(|fault| fault.message),
            mtus: ports
                .filter_map(|name| Some((name.clone(), hardware.nic(&name, None).describe().ok()?.mtu)))
                .collect(),
        }
    }
}

/// A host at one moment.
pub(super) struct Facts<'a> {
    /// The report, whose checks are still empty.
    pub report: Report,
    /// This is `None` when only files are examined.
    pub live: Option<&'a DriverFacts>,
    /// The devices that the probe could use if their ports were up.
    pub capable: Vec<String>,
    pub driver: NvidiaDriver,
    pub locked_memory: Option<Limit>,
    pub ipc_lock: Option<bool>,
    pub sys_admin: Option<bool>,
    /// The IOMMU mode of each usable NIC and its GPU, by PCI address.
    pub iommu: BTreeMap<String, Option<Iommu>>,
    /// Whether ACS redirects, for each switch port between a usable NIC and its GPU.
    pub acs: BTreeMap<String, Option<bool>>,
    /// The PCIe links from the CPU down to each usable NIC, by the NIC's name.
    pub pcie_links: BTreeMap<String, Vec<PcieLink>>,
    pub is_virtual_machine: bool,
}

impl<'a> Facts<'a> {
    pub fn gather(host: &Host, live: Option<&'a DriverFacts>) -> Self {
        let devices: Vec<_> = host.rdma_device_names().iter().map(|name| host.rdma_device(name)).collect();
        let driver = host.nvidia_driver();
        let inventory = live.and_then(|live| live.inventory.as_ref().ok());
        let gpus = inventory.map_or_else(|| host.gpus_in_files(), |inventory| inventory.gpus.clone());
        let nearest = host.nearest_gpus(&gpus);
        let report = Report {
            host: host.name(),
            versions: versions(host, &driver, inventory, live.is_some()),
            devices: devices.iter().map(|device| describe_device(host, device, live)).collect(),
            gpus: gpus.iter().map(|gpu| describe_gpu(host, gpu)).collect(),
            matrix: devices.iter().map(|device| matrix_row(host, &device.name, &gpus, &nearest)).collect(),
            checks: Vec::new(),
        };

        let (mut iommu, mut acs) = (BTreeMap::new(), BTreeMap::new());
        for device in report.devices.iter().filter(|device| is_usable_hardware(device)) {
            let (Some(nic), Some(&gpu)) = (&device.pci, nearest.get(&device.name)) else { continue };
            let gpu = &gpus[gpu].pci;
            iommu.extend([nic, gpu].map(|pci| (pci.clone(), host.iommu(pci))));
            for bridge in host.switch_ports_between(nic, gpu) {
                acs.entry(bridge).or_insert_with_key(|bridge| host.acs_redirects(bridge));
            }
        }
        let nics = report.devices.iter().filter(|device| is_usable_hardware(device));
        Self {
            pcie_links: nics.filter_map(|nic| Some((nic.name.clone(), host.pcie_links(nic.pci.as_ref()?)))).collect(),
            is_virtual_machine: host.is_virtual_machine(),
            report,
            live,
            capable: devices.into_iter().filter(|device| device.objection.is_none()).map(|it| it.name).collect(),
            driver,
            locked_memory: host.locked_memory_limit(),
            ipc_lock: host.has_capability(Capability::IpcLock),
            sys_admin: host.has_capability(Capability::SysAdmin),
            iommu,
            acs,
        }
    }

    /// The GPUs as their driver describes them, if it was asked and answered.
    pub fn inventory(&self) -> Option<&Inventory> {
        self.live?.inventory.as_ref().ok()
    }

    pub fn usable_ports(&self) -> impl Iterator<Item = (PortName, &DeviceReport, &PortReport)> {
        self.report.ports().filter(|(_, _, port)| port.usable)
    }

    /// The matrix rows of the devices for which distance matters.
    pub fn pairings(&self) -> impl Iterator<Item = &MatrixRow> {
        let rows = self.report.matrix.iter().zip(&self.report.devices);
        rows.filter(|(_, device)| is_usable_hardware(device)).map(|(row, _)| row)
    }
}

fn is_usable_hardware(device: &DeviceReport) -> bool {
    !device.software && device.ports.iter().any(|port| port.usable)
}

fn versions(host: &Host, driver: &NvidiaDriver, inventory: Option<&Inventory>, live: bool) -> Versions {
    Versions {
        rdmapulse: env!("CARGO_PKG_VERSION").into(),
        kernel: host.kernel_release(),
        driver: inventory.and_then(|inventory| inventory.driver.clone()).or_else(|| driver.version.clone()),
        cuda: inventory.and_then(|inventory| inventory.cuda).map(cuda_release),
        rdma_core: live.then(libraries::rdma_core).flatten(),
        mlx5_core: host.module_version("mlx5_core"),
        doca: live.then(libraries::doca).flatten(),
    }
}

fn describe_device(host: &Host, device: &RdmaDevice, live: Option<&DriverFacts>) -> DeviceReport {
    DeviceReport {
        name: device.name.clone(),
        pci: device.pci.clone(),
        numa_node: device.numa_node,
        model: device.model.clone(),
        board: device.board.clone(),
        firmware: device.firmware.clone(),
        software: device.software,
        nvswitch_management: device.management,
        ports: device.ports.iter().map(|port| describe_port(host, device, port, live)).collect(),
    }
}

fn describe_port(host: &Host, device: &RdmaDevice, port: &Port, live: Option<&DriverFacts>) -> PortReport {
    let name = PortName { device: device.name.clone(), port: port.number };
    let problem = device.usable_port(port.number).and_then(|port| port.allowed_gids(None)).err();
    let gid_index = port.gids.as_deref().and_then(Gid::best).map(|gid| gid.index);
    let describe_gid = |gid: &Gid| GidReport {
        index: gid.index,
        address: gid.address.to_canonical().to_string(),
        v2: gid.v2,
        routable: matches!(gid.rank(), (true, true, _)),
        netdev: port.netdevs.get(&gid.index).cloned(),
    };
    PortReport {
        port: port.number,
        state: port.state,
        link_layer: port.link_layer,
        rate_gbps: port.rate_gbps,
        mtu: live.and_then(|live| live.mtus.get(&name).copied()),
        netdev_mtu: gid_index.and_then(|index| host.netdev_mtu(port.netdevs.get(&index)?)),
        gid_index,
        forced_traffic_class: port.forced_traffic_class,
        gids: port.gids.as_ref().map(|gids| gids.iter().map(describe_gid).collect()),
        pkeys: Some(port.pkeys.clone()).filter(|pkeys| !pkeys.is_empty()),
        usable: problem.is_none(),
        problem,
    }
}

fn describe_gpu(host: &Host, gpu: &GpuInfo) -> GpuReport {
    let known = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    GpuReport {
        index: gpu.index,
        name: known(&gpu.name),
        uuid: known(&gpu.uuid),
        pci: known(&gpu.pci),
        numa_node: host.numa_node(&gpu.pci),
        capability: gpu.capability.map(|(major, minor)| format!("{major}.{minor}")),
        compute_mode: gpu.compute_mode,
        mig: gpu.mig,
    }
}

fn matrix_row(host: &Host, device: &str, gpus: &[GpuInfo], nearest: &BTreeMap<String, usize>) -> MatrixRow {
    let (distances, chosen) = (host.gpu_distances(device, gpus), nearest.get(device).copied());
    let (gpu, distance) = (chosen.map(|at| gpus[at].index), chosen.and_then(|at| distances[at]));
    MatrixRow { device: device.into(), gpu, distance, distances }
}
