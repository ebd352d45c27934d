//! The values of sysfs and procfs, through to the report of `doctor`.

use std::collections::BTreeSet;
use std::fs;

use rdmapulse::base::names::PortName;
use rdmapulse::export::report::Form;
use rdmapulse::host::counters::Counters;
use rdmapulse::tools::doctor::examine;

#[allow(dead_code, reason = "the tests of doctor use the rest")]
#[path = "../../tools/doctor/tree.rs"]
mod tree;

use tree::{IPV4, Tree};

const NIC: &str = "sys/class/infiniband/mlx5_0";
const FILES: [(&str, &str, &str); 20] = [
    (NIC, "node_type", "1: CA"),
    (NIC, "fw_ver", "28.41.1000"),
    (NIC, "ports/1/state", "4: ACTIVE"),
    (NIC, "ports/1/rate", "2.5 Gb/sec (1X SDR)"),
    (NIC, "ports/1/link_layer", "Ethernet"),
    (NIC, "ports/1/gids/0", IPV4),
    (NIC, "ports/1/gid_attrs/types/0", "RoCE v2"),
    (NIC, "ports/1/gid_attrs/ndevs/0", "eth0"),
    (NIC, "ports/1/pkeys/0", "0x8001"),
    (NIC, "ports/1/counters/link_downed", "255"),
    (NIC, "device/numa_node", "1"),
    (NIC, "device/local_cpulist", "0-3,8,10-11"),
    (NIC, "device/current_link_speed", "32.0 GT/s PCIe"),
    (NIC, "device/vpd", "SMDL=ConnectX-7"),
    ("sys/bus/pci/devices/0000:02:00.0", "config", "\r\0\x01\0\x1f\0\x1d\0"),
    ("proc", "driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.65.06"),
    ("proc", "driver/nvidia/params", "RegistryDwords: \"PeerMappingOverride=0x1;\""),
    ("proc", "sys/kernel/osrelease", "6.8.0-45-generic"),
    ("proc", "self/status", "CapEff:\t0000000000004000\nVmRSS:\t 9000 kB"),
    ("proc", "self/limits", "Max locked memory         65536            8388608            bytes"),
];

fn write(tree: &Tree, index: usize, value: &[u8]) {
    let (directory, file, _) = FILES[index];
    let path = tree.sys.0.with_file_name(directory).join(file);
    // A configuration space has its extended capabilities from here on.
    let lead = vec![0; if file == "config" { 0x100 } else { 0 }];
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, [&lead, value].concat())).unwrap();
}

thread_local! {
    static TREE: Tree = {
        let tree = Tree::healthy();
        tree.sys.set("class/infiniband/mlx5_0/device/current_link_width", "16");
        (0..FILES.len()).for_each(|index| write(&tree, index, FILES[index].2.as_bytes()));
        tree
    };
}

/// Each sample is the number of a file, and then its value.
pub fn samples() -> Vec<Vec<u8>> {
    (0..).zip(FILES).map(|(index, (_, _, value))| [&[index], value.as_bytes()].concat()).collect()
}

/// No value hides the device, or reaches a terminal raw. Returns whether the port is still usable.
pub fn check(input: &[u8]) -> bool {
    let Some((&index, value)) = input.split_first() else { return false };
    let (index, port) = (usize::from(index) % FILES.len(), PortName { device: "mlx5_0".into(), port: 1 });
    TREE.with(|tree| {
        write(tree, index, value);
        let (host, pci) = (rdmapulse::host::Host::at(&tree.sys.0, &tree.proc.0), "0000:10:00.0");
        let mut report = examine(&host, None);
        let text = report.draw(Form::Text);
        assert!(text.contains("mlx5_0") && !text.contains('\u{1b}'));
        report.redact();
        serde_json::to_string(&report).unwrap();
        Counters::default().update(&host.counters(&port, &mut BTreeSet::new()));
        assert!(host.link(&port).rate_gbps.is_none_or(|rate| rate > 0.0) && host.local_cpus(pci).len() <= 1 << 16);
        let _ = (host.pcie_link(pci, "current"), host.resident_bytes());
        let is_usable = !tree.usable().is_empty();
        write(tree, index, FILES[index].2.as_bytes());
        is_usable
    })
}
