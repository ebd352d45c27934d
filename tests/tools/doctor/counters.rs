//! A port's counters, on hosts that leave them out, refuse them or let them stick.

use std::collections::BTreeSet;

use rdmapulse::base::names::PortName;
use rdmapulse::host::counters::Counters;
use rdmapulse::measure::counter_kind::CounterKind;

use crate::tree::{Tree, behind_switch};

fn read(tree: &Tree, device: &str, refused: &mut BTreeSet<&'static str>) -> Counters {
    let mut counters = Counters::default();
    // As if each had counted from zero.
    let readings = tree.host.counters(&PortName { device: device.into(), port: 1 }, refused);
    counters.update(&readings.keys().map(|&path| (path, 0)).collect());
    counters.update(&readings);
    counters
}

#[test]
fn text_and_missing_files_are_left_out_and_the_rest_are_kept() {
    let tree = Tree::new();
    let port = tree.roce("mlx5_0").dir("ports/1");
    port.set("counters/link_downed", "N/A (no PMA)").set("hw_counters/lifespan", "10");
    port.set("hw_counters/packet_seq_err", "3")
        .set("hw_counters/out_of_sequence", "4")
        .set("hw_counters/np_cnp_sent", "0");
    let counters = read(&tree, "mlx5_0", &mut BTreeSet::new());
    assert_eq!(counters.events, [(CounterKind::SequenceError, 7), (CounterKind::Congestion, 0)].into());
    assert_eq!(Vec::from_iter(counters.values.into_keys()), ["np_cnp_sent", "out_of_sequence", "packet_seq_err"]);
    assert_eq!(read(&tree, "absent0", &mut BTreeSet::new()), Counters::default());
}

#[test]
fn a_counter_at_its_maximum_is_flagged() {
    let tree = Tree::new();
    let port = tree.infiniband("mlx5_0").dir("ports/1/counters");
    port.set("link_downed", "255").set("port_xmit_discards", "65535").set("port_xmit_wait", "4294967295");
    port.set("excessive_buffer_overrun_errors", "15").set("symbol_error", "255");
    let stuck = ["link_downed", "port_xmit_wait", "port_xmit_discards", "excessive_buffer_overrun_errors"];
    assert_eq!(read(&tree, "mlx5_0", &mut BTreeSet::new()).saturated, stuck);
}

#[test]
fn a_file_that_refuses_is_not_read_again_and_a_management_function_not_at_all() {
    let (tree, refused) = (Tree::new(), &mut BTreeSet::new());
    let port = tree.infiniband("mlx5_0").dir("ports/1");
    port.break_file("counters/symbol_error").set("counters/link_downed", "1");
    assert_eq!(read(&tree, "mlx5_0", refused).values, [("link_downed".into(), 1)].into());
    port.set("counters/symbol_error", "5");
    assert_eq!(read(&tree, "mlx5_0", refused).values, [("link_downed".into(), 1)].into());

    let tree = Tree::new();
    tree.nic("mlx5_1", &behind_switch(0), 0).set("device/vpd", "SMDL=SW_MNG").set("ports/1/counters/link_downed", "1");
    assert_eq!(read(&tree, "mlx5_1", &mut BTreeSet::new()), Counters::default());
}

#[test]
fn a_pcie_link_is_its_speed_and_width_if_both_are_known() {
    let tree = Tree::new();
    let function = tree.function("00 00:01.0", 0);
    function
        .set("current_link_speed", "2.5 GT/s PCIe")
        .set("max_link_speed", "32.0 GT/s PCIe")
        .set("current_link_width", "8");
    let link = |speed| tree.host.pcie_link("0000:00:01.0", speed);
    assert_eq!([link("current"), link("max")].map(Option::unwrap), ["2.5 GT/s x8", "32.0 GT/s x8"]);
    function.set("current_link_speed", "Unknown");
    assert_eq!(link("current"), None);
}
