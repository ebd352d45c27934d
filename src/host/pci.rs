//! PCI functions: where each sits, and what stands between it and its peers.

use std::fmt;
use std::path::Path;

use super::Host;
use super::distance::{Distance, PciLocation};
use super::entry::{Entry, field};
use super::gpus::sysfs_pci;

/// More CPUs than Linux can be built for.
const MAX_CPUS: usize = 1 << 16;

/// What an IOMMU does with a function's DMA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Iommu {
    /// There is none, or it is off.
    Off,
    /// Addresses pass unchanged.
    Passthrough,
    /// Addresses are translated.
    Translating,
}

/// The speed and the width of a PCIe link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkRate {
    /// In GT/s.
    pub speed: f64,
    pub lanes: u8,
}

impl LinkRate {
    /// `which` is `current` or `max`.
    fn read(function: &Entry, which: &str) -> Option<Self> {
        let lanes = function.join(format!("{which}_link_width")).parse().filter(|lanes| (1..=32).contains(lanes))?;
        let speed = function.join(format!("{which}_link_speed")).text()?.split_once(" GT/s")?.0.parse().ok()?;
        Some(Self { speed, lanes })
    }

    /// The best that both can do.
    pub fn shared_with(self, other: Self) -> Self {
        Self { speed: self.speed.min(other.speed), lanes: self.lanes.min(other.lanes) }
    }
}

impl fmt::Display for LinkRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} GT/s x{}", self.speed, self.lanes)
    }
}

/// A link between a card or a switch and the slot that it is in.
#[derive(Clone, Debug, PartialEq)]
pub struct PcieLink {
    /// The PCI address of the card or the switch.
    pub device: String,
    pub current: LinkRate,
    pub device_max: LinkRate,
    pub slot_max: Option<LinkRate>,
}

impl Host {
    pub fn distance(&self, pci_a: &str, pci_b: &str) -> Option<Distance> {
        self.place(pci_a).distance(&self.place(pci_b))
    }

    pub fn numa_node(&self, pci: &str) -> Option<u32> {
        numa_node(&self.pci_dir(pci)?)
    }

    /// The link of a PCI function, such as `32.0 GT/s x16`. `speed` is `current`, or `max` for a link that slows
    /// when idle.
    pub fn pcie_link(&self, pci: &str, speed: &str) -> Option<String> {
        let dir = self.pci_dir(pci)?;
        let width = dir.join("current_link_width").parse::<u8>().filter(|width| (1..=32).contains(width))?;
        let speed = dir.join(format!("{speed}_link_speed")).text()?;
        Some(format!("{} GT/s x{width}", speed.split_once(" GT/s")?.0))
    }

    /// The PCIe links from the CPU down to a function, as far as the host shows them.
    pub fn pcie_links(&self, pci: &str) -> Vec<PcieLink> {
        // A virtual function does not show the link that it shares.
        let physical = self.pci_dir(pci).and_then(|dir| last_address(&dir.join("physfn").link()?));
        let path = self.place(physical.as_deref().unwrap_or(pci)).path;
        let read = |address: &String, which| LinkRate::read(&self.pci_dir(address)?, which);
        // Bridges come in twos: a port that faces downwards, and the device at the other end of its link.
        let links = path.get(1..).unwrap_or_default().rchunks(2).rev().filter_map(|ends| {
            let device = ends.last()?;
            Some(PcieLink {
                device: device.clone(),
                current: read(device, "current")?,
                device_max: read(device, "max")?,
                slot_max: ends.first().filter(|_| ends.len() == 2).and_then(|slot| read(slot, "max")),
            })
        });
        links.collect()
    }

    /// Whether this host is the guest of a hypervisor.
    pub fn is_virtual_machine(&self) -> bool {
        const PRODUCTS: [&str; 8] =
            ["QEMU", "KVM", "Virtual Machine", "VMware", "OpenStack", "HVM domU", "Google Compute", "Cloud Hypervisor"];
        let names = ["sys_vendor", "product_name"].map(|file| self.sysfs.join("class/dmi/id").join(file).text());
        names.iter().flatten().any(|name| PRODUCTS.iter().any(|product| name.contains(product)))
    }

    /// The CPUs near a PCI function, or none if that is unknown.
    pub fn local_cpus(&self, pci: &str) -> Vec<usize> {
        // With no NUMA node, the kernel lists every CPU, which says nothing.
        let dir = self.pci_dir(pci).filter(|dir| dir.join("numa_node").parse() != Some(-1));
        let own = dir.and_then(|dir| dir.join("local_cpulist").text());
        let of_node = || self.sysfs.join(format!("devices/system/node/node{}/cpulist", self.numa_node(pci)?)).text();
        own.or_else(of_node).and_then(|list| parse_cpus(&list)).unwrap_or_default()
    }

    /// What the IOMMU does with a PCI function's DMA.
    pub fn iommu(&self, pci: &str) -> Option<Iommu> {
        let group = self.pci_dir(pci).filter(Entry::exists)?.join("iommu_group");
        match group.join("type").text().as_deref() {
            Some("identity") => Some(Iommu::Passthrough),
            Some(kind) if kind.starts_with("DMA") => Some(Iommu::Translating),
            None if !group.exists() && group.link().is_none() => Some(Iommu::Off),
            _ => None,
        }
    }

    /// The switch ports that traffic between two functions enters by or leaves by. There are none
    /// if it passes through the host bridge anyway.
    pub fn switch_ports_between(&self, pci_a: &str, pci_b: &str) -> Vec<String> {
        self.place(pci_a).switch_ports(&self.place(pci_b))
    }

    /// Whether ACS on a bridge sends peer-to-peer traffic up to the CPU. Only root can tell.
    pub fn acs_redirects(&self, bridge: &str) -> Option<bool> {
        acs_redirects(&self.pci_dir(bridge)?.join("config").bytes().ok()?)
    }

    pub(super) fn pci_dir(&self, pci: &str) -> Option<Entry> {
        Some(self.sysfs.join("bus/pci/devices").join(sysfs_pci(pci)?))
    }

    pub(super) fn place(&self, pci: &str) -> PciLocation {
        let Some(dir) = self.pci_dir(pci) else { return PciLocation::default() };
        PciLocation {
            address: sysfs_pci(pci),
            numa_node: numa_node(&dir),
            path: path_of(&dir),
            is_in_guest: self.is_virtual_machine(),
        }
    }

    /// The place of an RDMA device. That of a sub-function is the PCI function above it.
    pub(super) fn device_place(&self, name: &str) -> PciLocation {
        let Some(device) = self.device_dir(name).map(|dir| dir.join("device")) else { return PciLocation::default() };
        // A copied tree may hold a link that leads nowhere, or a directory in the link's stead.
        let address = (device.location().ok().and_then(|path| last_address(&path)))
            .or_else(|| last_address(&device.link()?))
            .or_else(|| sysfs_pci(field(&device.join("uevent").text()?, "PCI_SLOT_NAME=")?));
        let mut place = address.map_or_else(PciLocation::default, |address| self.place(&address));
        place.numa_node = place.numa_node.or_else(|| numa_node(&device));
        if place.path.is_empty() {
            place.path = path_of(&device);
        }
        place
    }
}

/// Firmware that gives no locality leaves -1 here.
fn numa_node(function: &Entry) -> Option<u32> {
    function.join("numa_node").parse()
}

fn is_address(name: &str) -> bool {
    sysfs_pci(name).is_some_and(|address| address.eq_ignore_ascii_case(name))
}

fn last_address(path: &Path) -> Option<String> {
    path.iter().rev().filter_map(|name| name.to_str()).find(|name| is_address(name)).and_then(sysfs_pci)
}

/// The host bridge, such as `pci0000:00`, and every function from there down to `function`.
fn path_of(function: &Entry) -> Vec<String> {
    let location = function.location().unwrap_or_default();
    let is_host_bridge = |name: &&str| name.starts_with("pci") && name.contains(':');
    let mut names = location.iter().filter_map(|name| name.to_str());
    let Some(host_bridge) = names.find(is_host_bridge) else { return Vec::new() };
    [host_bridge].into_iter().chain(names.filter(|name| is_address(name))).map(str::to_owned).collect()
}

/// Parses a list of CPUs such as `0-3,8,10-11`.
fn parse_cpus(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok().filter(|&last| last < MAX_CPUS)?);
        if cpus.len() > MAX_CPUS {
            return None;
        }
    }
    Some(cpus)
}

/// Walks the extended capabilities of a configuration space to the ACS control register.
fn acs_redirects(config: &[u8]) -> Option<bool> {
    const FIRST_EXTENDED: usize = 0x100;
    const ACS: u32 = 0x000d;
    /// Request redirect, completion redirect and egress control.
    const REDIRECTS: u32 = 0x04 | 0x08 | 0x20;

    // Without CAP_SYS_ADMIN, the file ends after 64 bytes.
    let word = |at: usize| Some(u32::from_le_bytes(*config.get(at..)?.first_chunk()?));
    let mut at = FIRST_EXTENDED;
    // A broken list can loop.
    for _ in 0..config.len() / 4 {
        let header = word(at).filter(|&header| header != u32::MAX)?;
        if header & 0xffff == ACS {
            return Some((word(at + 4)? >> 16) & REDIRECTS != 0);
        }
        at = (header >> 20) as usize & 0xffc;
        if at < FIRST_EXTENDED {
            return Some(false);
        }
    }
    None
}
