//! Builds a sysfs and a procfs in a temporary directory, laid out as the kernel lays them out.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rdmapulse::host::Host;
use rdmapulse::host::gpus::{ComputeMode, GpuInfo, Inventory};
use rdmapulse::tools::doctor::facts::DriverFacts;
use tempfile::TempDir;

pub const LINK_LOCAL: &str = "fe80:0000:0000:0000:0200:5eff:fe00:5301";
pub const IPV4: &str = "0000:0000:0000:0000:0000:ffff:c000:020c";
pub const ZERO: &str = "0000:0000:0000:0000:0000:0000:0000:0000";
pub const V1: &str = "IB/RoCE v1";
pub const V2: &str = "RoCE v2";

/// A directory of the tree.
pub struct Dir(pub PathBuf);

impl Dir {
    pub fn dir(&self, path: &str) -> Dir {
        fs::create_dir_all(self.0.join(path)).unwrap();
        Dir(self.0.join(path))
    }

    pub fn set(&self, file: &str, text: &str) -> &Self {
        self.set_bytes(file, format!("{text}\n").as_bytes())
    }

    pub fn set_bytes(&self, file: &str, bytes: &[u8]) -> &Self {
        fs::write(self.vacate(file), bytes).unwrap();
        self
    }

    /// Makes reads of `file` fail, by putting a directory in its place.
    pub fn break_file(&self, file: &str) -> &Self {
        fs::create_dir(self.vacate(file)).unwrap();
        self
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.vacate(name)).unwrap();
        self
    }

    pub fn remove(&self, name: &str) -> &Self {
        self.vacate(name);
        self
    }

    fn vacate(&self, name: &str) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(&path).unwrap(),
            Ok(_) => fs::remove_file(&path).unwrap(),
            Err(_) => {}
        }
        path
    }

    /// Fills a GID slot of this device's first port.
    pub fn gid(&self, index: u32, gid: &str, kind: &str) -> &Self {
        self.set(&format!("ports/1/gids/{index}"), gid)
            .set(&format!("ports/1/gid_attrs/types/{index}"), kind)
            .set(&format!("ports/1/gid_attrs/ndevs/{index}"), "eth0")
    }

    /// Empties a GID slot. The kernel then fails reads of its attributes.
    pub fn hole(&self, index: u32) -> &Self {
        self.set(&format!("ports/1/gids/{index}"), ZERO)
            .break_file(&format!("ports/1/gid_attrs/types/{index}"))
            .break_file(&format!("ports/1/gid_attrs/ndevs/{index}"))
    }

    /// The four GIDs of an interface with one IPv4 address, from slot `first` on.
    pub fn usual_gids(&self, first: u32) -> &Self {
        self.gid(first, LINK_LOCAL, V1).gid(first + 1, LINK_LOCAL, V2).gid(first + 2, IPV4, V1).gid(first + 3, IPV4, V2)
    }
}

/// A host that exists only as files.
pub struct Tree {
    pub sys: Dir,
    pub proc: Dir,
    pub host: Host,
    pub outside: Dir,
    _root: TempDir,
}

impl Tree {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let [sys, proc, outside] = ["sys", "proc", "outside"].map(|name| Dir(root.path().into()).dir(name));
        Self { host: Host::at(&sys.0, &proc.0), sys, proc, outside, _root: root }
    }

    /// A host with nothing to change: one NIC and one GPU under a switch, seen by a process with no capability.
    pub fn healthy() -> Self {
        let tree = Self::new();
        tree.nic("mlx5_0", &behind_switch(0), 0);
        tree.gpu(&behind_switch(1), 0);
        tree.sys.set_bytes("bus/pci/devices/0000:02:00.0/config", &[0; 4096]);
        tree.sys.set_bytes("bus/pci/devices/0000:02:01.0/config", &[0; 4096]);
        tree.proc.set("sys/kernel/osrelease", "6.8.0-45-generic").set("sys/kernel/hostname", "gpu-001.example.net");
        tree.proc.set("modules", "nvidia 1 0 - Live").set("self/status", "CapEff:\t0000000000000000");
        tree.proc.set("self/limits", "Max locked memory         unlimited            unlimited            bytes");
        let driver = tree.proc.dir("driver/nvidia");
        driver.set("version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.105.08  Release Build");
        driver.set("params", "RegistryDwords: \"PeerMappingOverride=1;\"\nRegistryDwordsPerDevice: \"\"");
        tree
    }

    /// What the libraries would say of this host if all were well.
    pub fn live(&self) -> DriverFacts {
        let describe = |gpu| GpuInfo {
            name: "NVIDIA H100".into(),
            uuid: "GPU-8f6c1d2e-0000-4000-8000-00005e005301".into(),
            compute_mode: Some(ComputeMode::Default),
            mig: Some(false),
            capability: Some((9, 0)),
            ..gpu
        };
        let gpus = self.host.gpus_in_files().into_iter().map(describe).collect();
        DriverFacts {
            traffic_class: 104,
            mps: Default::default(),
            inventory: Ok(Inventory { driver: Some("580.105.08".into()), cuda: Some(13_000), gpus }),
            verbs: Ok(()),
            mtus: self.host.usable_ports().into_iter().map(|port| (port, 4096)).collect(),
            dma_buf: Some(true),
        }
    }

    /// An active InfiniBand device with no PCI function.
    pub fn infiniband(&self, name: &str) -> Dir {
        let device = self.sys.dir(&format!("class/infiniband/{name}"));
        device.set("node_type", "1: CA").set("hca_type", "MT4129").set("board_id", "MT_0000000838");
        device.set("fw_ver", "28.41.1000").set("ports/1/state", "4: ACTIVE").set("ports/1/pkeys/0", "0xffff");
        device.set("ports/1/link_layer", "InfiniBand").set("ports/1/rate", "400 Gb/sec (4X NDR)");
        device.set("ports/1/gids/0", LINK_LOCAL);
        device
    }

    /// An active RoCE device with an empty GID table.
    pub fn roce(&self, name: &str) -> Dir {
        let device = self.infiniband(name);
        device.set("ports/1/link_layer", "Ethernet").hole(0);
        device
    }

    /// A PCI function and the bridges above it. `path` is the root bus, then each function: `00 00:01.0 01:00.0`.
    pub fn function(&self, path: &str, numa_node: i32) -> Dir {
        let mut steps = path.split(' ');
        let mut location = format!("devices/pci0000:{}", steps.next().unwrap());
        for step in steps {
            location = format!("{location}/0000:{step}");
            self.sys.dir(&location).set("numa_node", &numa_node.to_string());
            self.sys.link(&format!("bus/pci/devices/0000:{step}"), format!("../../../{location}"));
        }
        self.sys.dir(&location)
    }

    /// An InfiniBand ConnectX at `path`.
    pub fn nic(&self, name: &str, path: &str, numa_node: i32) -> Dir {
        let function = self.function(path, numa_node);
        function.set("vendor", "0x15b3").set("class", "0x020700");
        let device = self.infiniband(name);
        device.link("device", Path::new("../../..").join(function.0.strip_prefix(&self.sys.0).unwrap()));
        device
    }

    /// A GPU at `path`.
    pub fn gpu(&self, path: &str, numa_node: i32) -> Dir {
        let function = self.function(path, numa_node);
        function.set("vendor", "0x10de").set("class", "0x030200");
        function
    }

    /// The usable ports, as `mlx5_0:1`.
    pub fn usable(&self) -> Vec<String> {
        self.host.usable_ports().iter().map(ToString::to_string).collect()
    }
}

/// The path to a function behind port `slot` of the first switch, which is on bus `slot` + 0x10.
pub fn behind_switch(slot: u8) -> String {
    format!("00 00:01.0 01:00.0 02:{slot:02x}.0 {:02x}:00.0", slot + 0x10)
}
