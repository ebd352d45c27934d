//! Advice that fits the state of the host, and that its user can follow.

use rdmapulse::base::names::PortName;
use rdmapulse::tools::doctor::examine;
use rdmapulse::tools::doctor::report::Status::{Pass, Unknown, Warn};

use crate::checks::assert_check;
use crate::mentions::assert_mentions;
use crate::tree::Tree;

/// Sets the `current` or `max` rate of a function's link.
fn set_link(tree: &Tree, function: &str, which: &str, speed: u8, lanes: u8) {
    let dir = tree.sys.dir(&format!("bus/pci/devices/0000:{function}"));
    dir.set(&format!("{which}_link_speed"), &format!("{speed}.0 GT/s PCIe"));
    dir.set(&format!("{which}_link_width"), &lanes.to_string());
}

#[test]
fn a_pcie_link_is_held_to_what_both_its_ends_can_do() {
    let (tree, nic, slot, switch) = (Tree::healthy(), "10:00.0", "02:00.0", "01:00.0");
    for function in [nic, slot, switch, "00:01.0"] {
        ["current", "max"].iter().for_each(|which| set_link(&tree, function, which, 32, 16));
    }
    assert_check(&tree, "link-rate", Pass, &["mlx5_0: PCIe 32 GT/s x16"]);
    set_link(&tree, nic, "current", 32, 8);
    assert_check(&tree, "link-rate", Warn, &["runs at 32 GT/s x8", "can do 32 GT/s x16"]);
    set_link(&tree, nic, "current", 16, 16);
    assert_check(&tree, "link-rate", Warn, &["runs at 16 GT/s x16", "reseat"]);
    set_link(&tree, slot, "max", 16, 16);
    assert_check(&tree, "link-rate", Pass, &["all that its slot can do"]);
    tree.sys.remove("bus/pci/devices/0000:02:00.0/max_link_speed");
    assert_check(&tree, "link-rate", Unknown, &["does not show its slot"]);
    set_link(&tree, switch, "current", 32, 4);
    assert_check(&tree, "link-rate", Warn, &["switch 0000:01:00.0 above it runs at 32 GT/s x4"]);
}

#[test]
fn only_a_port_with_no_link_is_sent_to_its_cable() {
    for (is_virtual, layer, physical, advice) in [
        (true, "InfiniBand", "5: LinkUp", &["GUID", "subnet manager"][..]),
        (true, "InfiniBand", "2: Polling", &["physical port"]),
        (true, "Ethernet", "3: Disabled", &["network interface up"]),
        (false, "InfiniBand", "5: LinkUp", &["subnet manager"]),
        (false, "InfiniBand", "3: Disabled", &["ibportstate"]),
        (false, "InfiniBand", "2: Polling", &["check the cable"]),
    ] {
        let tree = Tree::healthy();
        let device = tree.nic("mlx5_1", "00 00:01.0 01:00.0 02:00.0 10:00.2", 0);
        device.set("ports/1/state", "1: DOWN").set("ports/1/phys_state", physical).set("ports/1/link_layer", layer);
        if is_virtual {
            device.link("device/physfn", "../0000:10:00.0");
        }
        assert_check(&tree, "rdma-ports", Warn, advice);
        let of_daemon =
            tree.host.port_is_active(&PortName { device: "mlx5_1".into(), port: 1 }).unwrap_err().to_string();
        assert_mentions(&of_daemon, advice);
        assert_eq!(of_daemon.contains("check the cable"), advice == ["check the cable"], "{of_daemon}");
    }
}

#[test]
fn without_numa_nodes_a_nic_gets_the_gpu_on_its_own_root_bus() {
    for (gpus, nic, chosen) in [
        (["10 10:01.0", "20 20:01.0"], "20 20:02.0", 1),
        (["00 00:01.0", "20 20:01.0 21:00.0"], "20 20:02.0 22:00.0", 1),
        (["00 00:01.0", "20 20:01.0"], "00 00:02.0", 0),
    ] {
        let tree = Tree::new();
        gpus.iter().for_each(|path| drop(tree.gpu(path, -1)));
        tree.nic("mlx5_0", nic, -1);
        assert_eq!(examine(&tree.host, None).matrix[0].gpu, Some(chosen), "{nic}");
    }
}

#[test]
fn a_virtual_machine_is_never_told_to_move_a_card() {
    for (gpu, nic, product) in [("10 10:00.0", "20 20:00.0", ""), ("10 10:00.0 11:00.0", "20 20:00.0 21:00.0", "KVM")] {
        let tree = Tree::new();
        tree.sys.set("class/dmi/id/product_name", product);
        tree.gpu(gpu, 0);
        let nic = tree.nic("mlx5_0", nic, 0);
        assert_check(&tree, "gpu-nic-pairing", Unknown, &["does not tell their distance", "gpu.map"]);
        tree.sys.set("class/dmi/id/product_name", "Virtual Machine");
        nic.set("device/numa_node", "1");
        assert_check(&tree, "gpu-nic-pairing", Warn, &["SYS", "ask for a virtual machine"]);
    }
}
