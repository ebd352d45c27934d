//! RDMA devices, and which of their ports the probe can use.

use super::Host;
use super::entry::Entry;
use super::port::{LinkLayer, Port, PortState, require_active};
use crate::base::error::Problem;
use crate::base::error::lack_of_descriptors;
use crate::base::names::PortName;

const USE_ANOTHER: &str = "use an InfiniBand or RoCE device";

/// An RDMA device as it was when read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RdmaDevice {
    /// Such as `mlx5_0`.
    pub name: String,
    /// Its PCI address, in sysfs spelling.
    pub pci: Option<String>,
    pub numa_node: Option<u32>,
    pub firmware: Option<String>,
    /// The adapter type, or else the board.
    pub model: Option<String>,
    /// The board, which decides what firmware fits.
    pub board: Option<String>,
    /// Whether it is Soft-RoCE.
    pub software: bool,
    /// Whether it manages an NVSwitch. It is unknown to all but root and the service, whose unit lets it read the mark.
    pub management: Option<bool>,
    /// Why the probe cannot use it in any state, with the fix.
    pub objection: Option<Problem>,
    /// In the order of their numbers.
    pub ports: Vec<Port>,
}

impl RdmaDevice {
    /// Port `number` if it is active and can carry the probe's queue pairs, or the cause and the fix.
    pub fn usable_port(&self, number: u8) -> Result<&Port, Problem> {
        if let Some(objection) = &self.objection {
            return Err(objection.clone());
        }
        let Some(port) = self.ports.iter().find(|port| port.number == number) else {
            let numbers: Vec<_> = self.ports.iter().map(|port| port.number).collect();
            return Err(Problem::new(
                format!("the device has no port {number}, only {numbers:?}"),
                "check rdma.devices",
            ));
        };
        if port.link_layer == Some(LinkLayer::Other) {
            return Err(Problem::new("the port is neither InfiniBand nor Ethernet", USE_ANOTHER));
        }
        port.down_because.clone().map_or(Ok(()), Err)?;
        require_active(port.state).map(|()| port)
    }
}

impl Host {
    /// The names of all RDMA devices, `mlx5_2` before `mlx5_10`.
    pub fn rdma_device_names(&self) -> Vec<String> {
        self.sysfs.join("class/infiniband").names()
    }

    /// The device `name`, with its tables. One that is missing has no ports, and an objection.
    pub fn rdma_device(&self, name: &str) -> RdmaDevice {
        let mut device = self.rdma_device_without_ports(name);
        for (number, dir) in self.port_dirs(name) {
            let mut port = Port::read(&dir, number);
            // Firmware refuses some queries of a management function, and logs each refusal.
            if device.objection.is_none() {
                port.read_gids(&dir);
                port.read_pkeys(&dir);
            }
            device.ports.push(port);
        }
        device
    }

    /// Every port that is usable and has a GID if it needs one. Reads the tables that decide this and no other.
    pub fn usable_ports(&self) -> Vec<PortName> {
        let mut usable = Vec::new();
        for name in self.rdma_device_names() {
            let mut device = self.rdma_device_without_ports(&name);
            if device.objection.is_some() {
                continue;
            }
            for (number, dir) in self.port_dirs(&name) {
                let mut port = Port::read(&dir, number);
                if port.needs_gid() && port.state == Some(PortState::Active) {
                    port.read_gids(&dir);
                }
                device.ports.push(port);
                if device.usable_port(number).and_then(|port| port.allowed_gids(None)).is_ok() {
                    usable.push(PortName { device: name.clone(), port: number });
                }
            }
        }
        usable
    }

    /// Whether the port is active now, or the cause and the fix. Reads one file.
    pub fn port_is_active(&self, name: &PortName) -> Result<(), Problem> {
        match self.port_dir(name).map(|dir| dir.join("state").bytes()) {
            Some(Ok(text)) if PortState::parse(&String::from_utf8_lossy(&text)) == Some(PortState::Down) => {
                let why = self.port_dir(name).and_then(|dir| crate::host::port::why_down(&dir));
                why.map_or(require_active(Some(PortState::Down)), Err)
            }
            Some(Ok(text)) => require_active(PortState::parse(&String::from_utf8_lossy(&text))),
            Some(Err(error)) => lack_of_descriptors(&error).map_or(require_active(None), Err),
            None => require_active(None),
        }
    }

    /// The verbs device of `name`, such as `uverbs0`. `hint` is tried first.
    pub fn verbs_device(&self, name: &str, hint: Option<&String>) -> Option<String> {
        let class = self.sysfs.join("class/infiniband_verbs");
        let is_its = |uverbs: &String| class.join(uverbs).join("ibdev").text().is_some_and(|owner| owner == name);
        hint.cloned().filter(is_its).or_else(|| class.names().into_iter().find(is_its))
    }

    /// A port without its P_Keys, and with its GIDs only on RoCE. It is cheap enough to read again and again.
    pub fn link(&self, name: &PortName) -> Port {
        let Some(dir) = self.port_dir(name) else { return Port::default() };
        let mut port = Port::read(&dir, name.port);
        if port.needs_gid() {
            port.read_gids(&dir);
        }
        port
    }

    pub(super) fn port_dir(&self, name: &PortName) -> Option<Entry> {
        Some(self.device_dir(&name.device)?.join(format!("ports/{}", name.port)))
    }

    pub(super) fn device_dir(&self, name: &str) -> Option<Entry> {
        self.sysfs.join("class/infiniband").child(name)
    }

    fn port_dirs(&self, name: &str) -> Vec<(u8, Entry)> {
        self.device_dir(name).map_or_else(Vec::new, |dir| dir.join("ports").numbered().collect())
    }

    /// The device `name`, without reading any of its ports.
    pub fn rdma_device_without_ports(&self, name: &str) -> RdmaDevice {
        let Some(dir) = self.device_dir(name).filter(Entry::exists) else {
            let objection = Some(missing(name, &self.rdma_device_names()));
            return RdmaDevice { name: name.into(), objection, ..RdmaDevice::default() };
        };
        let place = self.device_place(name);
        let board = dir.join("board_id").text();
        let model = dir.join("hca_type").text().or_else(|| board.clone());
        let foreign = foreign_transport(name, dir.join("node_type").text().as_deref(), model.as_deref());
        // `node_desc` can be overwritten, and a copied tree may lack either file.
        let software = foreign.is_none()
            && (dir.join("parent").exists()
                || dir.join("node_desc").text().is_some_and(|text| text == "rxe")
                || (place.address.is_none() && name.starts_with("rxe")));
        let management = self.manages_nvswitch(&dir, place.address.as_deref());
        let objection = match foreign {
            Some(kind) => Some(Problem::new(
                format!("the device is {kind}, which lacks InfiniBand's RC queue pairs"),
                USE_ANOTHER,
            )),
            None if management == Some(true) => Some(Problem::new(
                "the device manages an NVSwitch and reaches no other host",
                "leave it out of rdma.devices",
            )),
            None if lacks_verbs(&dir, name) => {
                Some(Problem::new("the device offers no verbs to programs", USE_ANOTHER))
            }
            None => None,
        };
        RdmaDevice {
            name: name.into(),
            numa_node: place.numa_node,
            pci: place.address,
            firmware: dir.join("fw_ver").text(),
            model,
            board,
            software,
            management,
            objection,
            ports: Vec::new(),
        }
    }
}

fn missing(name: &str, present: &[String]) -> Problem {
    let (present, fix) = match present {
        [] => ("none".into(), "load the NIC's driver, and in a container pass the device in"),
        _ => (present.join(", "), "correct rdma.devices, or load the device's driver"),
    };
    Problem::new(format!("RDMA device {name} does not exist: this host has {present}"), fix)
}

/// What a device is if it is no InfiniBand or RoCE adapter. Names count only where the node type is missing.
fn foreign_transport(name: &str, node_type: Option<&str>, model: Option<&str>) -> Option<&'static str> {
    let named = |prefixes: &[&str]| {
        let names = [name, model.unwrap_or_default()].map(str::to_ascii_lowercase);
        prefixes.iter().any(|prefix| names.iter().any(|name| name.starts_with(prefix)))
    };
    match node_type.and_then(|text| text.split(':').next()?.parse::<u8>().ok()) {
        Some(1) => None,
        Some(2 | 3) => Some("an InfiniBand switch or router"),
        Some(4) => Some("iWARP"),
        Some(5 | 6) => Some("a usNIC"),
        Some(_) => Some("EFA or another vendor's own transport"),
        None if named(&["iw", "i40iw", "siw", "cxgb", "erdma"]) => Some("iWARP"),
        None if named(&["efa"]) => Some("EFA"),
        None => None,
    }
}

/// Whether its PCI function has verbs devices only for other names. The device then only carries subnet management.
fn lacks_verbs(dir: &Entry, name: &str) -> bool {
    let verbs = dir.join("device/infiniband_verbs");
    let owners: Vec<_> = verbs.names().iter().map(|uverbs| verbs.join(uverbs).join("ibdev").text()).collect();
    !owners.is_empty() && owners.iter().all(|owner| owner.as_ref().is_some_and(|owner| owner != name))
}
