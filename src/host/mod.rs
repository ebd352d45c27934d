//! What sysfs and procfs say of this host: RDMA devices, PCI topology and the NVIDIA driver.
//!
//! Hosts leave files out and make reads fail. Each file is read by itself, and what cannot
//! be read is `None`. Nothing here opens a device.

pub mod counters;
pub mod device;
pub mod distance;
mod entry;
pub mod gid;
pub mod gpus;
pub mod libraries;
pub mod mps;
pub mod nvidia;
mod nvswitch;
mod pairing;
pub mod pci;
pub mod port;
pub mod process;
mod read_counters;
mod vpd;

use std::path::PathBuf;
use std::sync::Arc;

use entry::Entry;
use vpd::VpdCache;

use crate::base::names::PortName;

/// A sysfs and a procfs. Only vital product data is remembered, and clones share it;
/// everything else is read anew by each call.
#[derive(Clone, Debug)]
pub struct Host {
    sysfs: Entry,
    procfs: Entry,
    vpd_cache: Arc<VpdCache>,
}

impl Host {
    /// This host.
    pub fn live() -> Self {
        Self { sysfs: Entry::system("/sys"), procfs: Entry::system("/proc"), vpd_cache: Arc::default() }
    }

    /// The trees at two other roots. A link that leads out of its root is not followed.
    pub fn at(sysfs: impl Into<PathBuf>, procfs: impl Into<PathBuf>) -> Self {
        Self { sysfs: Entry::confined(sysfs.into()), procfs: Entry::confined(procfs.into()), vpd_cache: Arc::default() }
    }

    /// The clock of one CPU now. Most virtual machines do not tell.
    pub fn cpu_clock_mhz(&self, cpu: usize) -> Option<u16> {
        let khz: u32 = self.sysfs.join(format!("devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq")).parse()?;
        (khz / 1000).try_into().ok()
    }

    /// For how long some thread has waited for a core since the host started. A kernel may have that count turned off.
    pub fn cpu_wait_seconds(&self) -> Option<f64> {
        let pressure = self.procfs.join("pressure/cpu").text()?;
        let (_, microseconds) = pressure.lines().find(|line| line.starts_with("some "))?.split_once("total=")?;
        Some(microseconds.parse::<f64>().ok()? / 1e6)
    }

    /// Such as `6.8.0-45-generic`.
    pub fn kernel_release(&self) -> Option<String> {
        self.procfs.join("sys/kernel/osrelease").text()
    }

    /// The host name.
    pub fn name(&self) -> Option<String> {
        self.procfs.join("sys/kernel/hostname").text()
    }

    /// The version of a loaded kernel module, if it declares one.
    pub fn module_version(&self, module: &str) -> Option<String> {
        self.sysfs.join("module").child(module)?.join("version").text()
    }

    /// The network interface that a RoCE port's GID belongs to.
    pub fn gid_netdev(&self, name: &PortName, gid_index: u8) -> Option<String> {
        let device = self.sysfs.join("class/infiniband").child(&name.device)?;
        device.join(format!("ports/{}/gid_attrs/ndevs/{gid_index}", name.port)).text()
    }

    /// The Ethernet interface of an RDMA device's own PCI function, if it has exactly one.
    pub fn ethernet_netdev(&self, device: &str) -> Option<String> {
        /// `ARPHRD_ETHER`, from `linux/if_arp.h`.
        const ETHERNET: u16 = 1;
        let interfaces = self.sysfs.join("class/infiniband").child(device)?.join("device/net");
        let [only] = <[String; 1]>::try_from(interfaces.names()).ok()?;
        (interfaces.child(&only)?.join("type").parse() == Some(ETHERNET)).then_some(only)
    }

    pub fn netdev_mtu(&self, netdev: &str) -> Option<u32> {
        self.sysfs.join("class/net").child(netdev)?.join("mtu").parse()
    }
}
