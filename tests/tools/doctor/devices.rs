//! Devices, ports and their tables.

use rdmapulse::base::names::PortName;
use rdmapulse::host::gid::Gid;

use crate::mentions::assert_mentions;
use crate::tree::{IPV4, LINK_LOCAL, Tree, V1, V2, ZERO, behind_switch};

fn gids(tree: &Tree, name: &str, gid_index: Option<u8>) -> Result<Vec<Gid>, String> {
    tree.host.rdma_device(name).usable_port(1)?.allowed_gids(gid_index).map_err(String::from)
}

fn chosen(tree: &Tree, name: &str) -> u8 {
    Gid::best(&gids(tree, name, None).unwrap()).unwrap().index
}

fn refusal(tree: &Tree, name: &str) -> String {
    gids(tree, name, None).unwrap_err()
}

#[test]
fn a_gid_that_moves_after_a_flap_is_found_again() {
    let tree = Tree::new();
    let device = tree.roce("mlx5_0");
    device.gid(2, IPV4, V1).gid(3, IPV4, V2);
    assert_eq!(chosen(&tree, "mlx5_0"), 3);
    device.hole(3).remove("ports/1/gid_attrs/types/3");
    assert_eq!(chosen(&tree, "mlx5_0"), 2);
    assert_mentions(&gids(&tree, "mlx5_0", Some(3)).unwrap_err(), &["index 3", "[2]", "rdma.gid_index"]);
    device.gid(4, IPV4, V2);
    assert_eq!(chosen(&tree, "mlx5_0"), 4);
}

#[test]
fn holes_are_skipped_and_the_whole_gid_table_is_scanned() {
    let tree = Tree::new();
    for (name, first) in [("mlx5_0", 4), ("mlx5_1", 8), ("mlx5_2", 252)] {
        let device = tree.roce(name);
        (0..first).fold(&device, |device, index| device.hole(index)).usual_gids(first);
        assert_eq!(gids(&tree, name, None).unwrap().len(), 4);
        assert_eq!(u32::from(chosen(&tree, name)), first + 3);
    }
    assert_eq!(gids(&tree, "mlx5_0", Some(6)).unwrap().iter().map(|gid| gid.v2).collect::<Vec<_>>(), [false]);
}

#[test]
fn a_gid_that_is_garbled_untyped_or_beyond_index_255_is_not_offered() {
    let tree = Tree::new();
    let device = tree.roce("mlx5_0");
    device.gid(0, "garbage", V2).gid(1, IPV4, V2).break_file("ports/1/gid_attrs/types/1");
    device.gid(2, LINK_LOCAL, V2).gid(259, IPV4, V2);
    assert_eq!(gids(&tree, "mlx5_0", None).unwrap().iter().map(|gid| gid.index).collect::<Vec<_>>(), [2]);
}

#[test]
fn without_gid_types_every_gid_is_roce_v1() {
    let tree = Tree::new();
    tree.roce("mlx4_0").gid(0, IPV4, V2).remove("ports/1/gid_attrs");
    assert!(!gids(&tree, "mlx4_0", None).unwrap()[0].v2);
}

#[test]
fn roce_without_a_gid_names_the_remedy_and_infiniband_needs_none() {
    let tree = Tree::new();
    tree.roce("mlx5_0").hole(1);
    tree.infiniband("mlx5_1").set("ports/1/gids/0", ZERO).set("ports/1/gids/1", "fe80:0000:0000:0000:0:0:0:0");
    assert_mentions(&refusal(&tree, "mlx5_0"), &["no usable GID", "hostNetwork", "secondary network"]);
    tree.roce("mlx5_2").remove("ports/1/gids");
    assert_mentions(&refusal(&tree, "mlx5_2"), &["no usable GID", "cannot be read"]);
    assert_eq!(gids(&tree, "mlx5_1", None), Ok(vec![]));
    assert_eq!(tree.usable(), ["mlx5_1:1"]);
}

#[test]
fn a_routable_v2_gid_is_chosen_private_ranges_included() {
    let tree = Tree::new();
    tree.roce("mlx5_bond_0").usual_gids(0);
    tree.roce("mlx5_1").gid(0, LINK_LOCAL, V2).gid(1, "0000:0000:0000:0000:0000:ffff:0a00:0001", V2);
    assert_eq!((chosen(&tree, "mlx5_bond_0"), chosen(&tree, "mlx5_1")), (3, 1));
}

#[test]
fn pkeys_keep_their_places_in_the_table() {
    let tree = Tree::new();
    let table = tree.infiniband("mlx5_0").dir("ports/1/pkeys");
    table.set("0", "0x7fff").set("1", "0x8001").set("2", "0x0000").break_file("3").set("10", "0x8002");
    table.set("11", "0x8000").set("12", "0x0000");
    assert_eq!(tree.host.rdma_device("mlx5_0").ports[0].pkeys, [0x7fff, 0x8001, 0, 0, 0, 0, 0, 0, 0, 0, 0x8002]);
}

#[test]
fn devices_without_rc_queue_pairs_are_refused_and_hide_no_other() {
    let tree = Tree::new();
    tree.infiniband("mlx5_0").set("ports/1/counters/link_downed", "N/A (no PMA)");
    tree.roce("irdma0").usual_gids(0).set("node_type", "4: RNIC").set("parent", "eth0");
    tree.infiniband("i40iw0").remove("node_type");
    tree.infiniband("rdmap16s0").set("node_type", "7: unspecified");
    tree.infiniband("rdmap32s0").set("ports/1/link_layer", "Unknown");
    tree.infiniband("smi0").set("device/infiniband_verbs/uverbs0/ibdev", "mlx5_0");
    let causes = [("irdma0", "iWARP"), ("i40iw0", "iWARP"), ("rdmap16s0", "EFA"), ("rdmap32s0", "neither")];
    for (name, cause) in causes.into_iter().chain([("smi0", "no verbs")]) {
        assert_mentions(&refusal(&tree, name), &[cause, "use an InfiniBand or RoCE device"]);
    }
    assert!(!tree.host.rdma_device("irdma0").software);
    assert_eq!(tree.usable(), ["mlx5_0:1"]);
}

#[test]
fn every_function_of_a_card_that_manages_nvswitches_is_refused() {
    let tree = Tree::new();
    tree.nic("mlx5_0", "00 00:02.0 05:00.0", 0).set_bytes("device/vpd", b"\x82\x20\x00\xffVA\x0bSMDL=SW_MNG\x78");
    tree.nic("mlx5_1", "00 00:02.0 05:00.1", 0).set("device/vpd", "PN");
    tree.nic("mlx5_2", &behind_switch(0), 0).set("device/vpd", "MDL=CX755106A");
    tree.nic("mlx5_3", &behind_switch(1), 0).break_file("device/vpd");
    assert_mentions(&refusal(&tree, "mlx5_1"), &["NVSwitch", "rdma.devices"]);
    assert_eq!(tree.host.rdma_device("mlx5_0").ports[0].gids, None, "its tables are left alone");
    assert_eq!(tree.host.rdma_device("mlx5_3").management, None);
    assert_eq!(tree.usable(), ["mlx5_2:1", "mlx5_3:1"]);
}

#[test]
fn vital_product_data_is_read_once_even_if_that_fails() {
    let tree = Tree::new();
    let (marked, broken) = (tree.infiniband("mlx5_0"), tree.infiniband("mlx5_1"));
    marked.set("device/vpd", "SMDL=SW_MNG");
    broken.break_file("device/vpd");
    assert_eq!(tree.usable(), ["mlx5_1:1"]);
    marked.set("device/vpd", "PN");
    broken.set("device/vpd", "SMDL=SW_MNG");
    assert_eq!(tree.host.clone().usable_ports()[0].device, "mlx5_1");
}

#[test]
fn what_is_missing_or_unreadable_is_unknown() {
    let tree = Tree::new();
    tree.sys.set("class/infiniband/rdmap0s0/ports/1/hw_counters/rx_bytes", "1");
    tree.infiniband("mlx5_0").remove("hca_type").break_file("fw_ver").break_file("ports/1/rate");
    let bare = tree.host.rdma_device("rdmap0s0");
    assert_eq!((&bare.pci, bare.numa_node, &bare.model, bare.ports[0].state), (&None, None, &None, None));
    let odd = tree.host.rdma_device("mlx5_0");
    assert_eq!((odd.firmware, odd.model.as_deref(), odd.ports[0].rate_gbps), (None, Some("MT_0000000838"), None));
    assert_eq!(tree.usable(), ["mlx5_0:1"]);
}

#[test]
fn a_rate_may_be_a_fraction_and_is_never_zero() {
    let tree = Tree::new();
    let device = tree.infiniband("mlx5_0");
    for (text, rate) in [("2.5 Gb/sec (1X SDR)", Some(2.5)), ("0 GB/sec", None), ("0 Gb/sec (1X)", None), ("", None)] {
        device.set("ports/1/rate", text);
        assert_eq!(tree.host.rdma_device("mlx5_0").ports[0].rate_gbps, rate, "{text}");
    }
    device.set("ports/1/rate", "10 Gb/sec (4X SDR)").set("ports/1/state", "1: DOWN");
    assert_eq!(tree.host.rdma_device("mlx5_0").ports[0].rate_gbps, None);
}

#[test]
fn a_port_that_is_not_active_says_what_to_check() {
    let tree = Tree::new();
    let (device, name) = (tree.infiniband("mlx5_0"), PortName { device: "mlx5_0".into(), port: 1 });
    assert_eq!(tree.host.port_is_active(&name), Ok(()));
    for (state, fix) in [("1: DOWN", "cable"), ("2: INIT", "subnet manager"), ("5: ACTIVE_DEFER", "link error")] {
        device.set("ports/1/state", state);
        assert_mentions(&tree.host.port_is_active(&name).unwrap_err().to_string(), &[fix]);
        assert_mentions(&refusal(&tree, "mlx5_0"), &[fix]);
    }
    assert_mentions(&tree.host.rdma_device("mlx5_0").usable_port(2).unwrap_err().to_string(), &["no port 2", "[1]"]);
    device.remove("ports");
    assert_mentions(&tree.host.port_is_active(&name).unwrap_err().to_string(), &["still there"]);
}

#[test]
fn a_device_may_arrive_late_and_leave_again() {
    let tree = Tree::new();
    assert_mentions(&refusal(&tree, "mlx5_0"), &["mlx5_0 does not exist", "has none", "driver"]);
    for name in ["mlx5_10", "mlx5_0", "mlx5_bond_0", "mlx5_2"] {
        tree.infiniband(name);
    }
    assert_eq!(tree.usable(), ["mlx5_0:1", "mlx5_2:1", "mlx5_10:1", "mlx5_bond_0:1"]);
    tree.sys.remove("class/infiniband/mlx5_0");
    assert_mentions(&refusal(&tree, "mlx5_0"), &["does not exist", "mlx5_2, mlx5_10, mlx5_bond_0", "rdma.devices"]);
    for path in ["", ".", "mlx5_2/", "../infiniband/mlx5_2"] {
        assert_mentions(&refusal(&tree, path), &["does not exist"]);
    }
}

#[test]
fn soft_roce_is_known_by_any_name() {
    let tree = Tree::new();
    tree.roce("fabric0").set("parent", "veth0").set("node_desc", "gpu-001 fabric0").set("fw_ver", "");
    tree.roce("fabric1").set("node_desc", "rxe");
    tree.nic("rxe_lookalike", &behind_switch(0), 0);
    let software = ["fabric0", "fabric1", "rxe_lookalike"].map(|name| tree.host.rdma_device(name).software);
    assert_eq!(software, [true, true, false]);
    assert_eq!(tree.host.rdma_device("fabric0").firmware, None);
}

#[test]
fn another_root_is_never_left_and_only_its_plain_files_are_opened() {
    let tree = Tree::new();
    tree.outside.set("fw_ver", "1.2.3").set("mlx5_1/ports/1/state", "4: ACTIVE");
    let device = tree.infiniband("mlx5_0");
    device.link("fw_ver", tree.outside.0.join("fw_ver")).remove("ports/1/rate");
    let fifo = std::process::Command::new("mkfifo").arg(device.0.join("ports/1/rate")).status();
    assert!(fifo.unwrap().success());
    tree.sys.link("class/infiniband/mlx5_1", tree.outside.0.join("mlx5_1"));
    let read = tree.host.rdma_device("mlx5_0");
    assert_eq!((read.firmware, read.ports[0].rate_gbps), (None, None));
    assert_eq!(tree.usable(), ["mlx5_0:1"]);
}
