//! Who probes whom, and how that follows the lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use rustix::process::Signal;

use crate::OK;
use crate::common::{Daemon, NodeSetup, alone, assert_mentions, finish};

/// Writes a peers file as a careful tool does: whole, under another name first.
fn write_list(path: &Path, lines: impl IntoIterator<Item = String>) {
    rdmapulse::base::state_file::store(path, &lines.into_iter().collect::<Vec<_>>().join("\n")).unwrap();
}

fn following(setup: NodeSetup, list: &Path) -> NodeSetup {
    setup.with(&format!("peers = {{ file = {list:?}, refresh = '300ms' }}"))
}

/// Waits until each node has had replies from four others and from no more, and returns the pairs.
fn settled(nodes: &BTreeMap<String, Daemon>) -> BTreeSet<(String, String)> {
    let mut pairs = BTreeSet::new();
    for (name, node) in nodes {
        let metrics = node.until(&format!("{name} to settle"), |metrics| {
            let answered = metrics.select(OK).into_iter().filter(|it| it.value > 0.0).map(|it| &it.labels["peer"]);
            metrics.sum("members") == nodes.len() as f64
                && (metrics.select("pair_up").len(), metrics.sum("pair_up")) == (4, 4.0)
                && answered.filter(|peer| nodes.contains_key(*peer)).count() == 4
        });
        let zone = metrics.values("pair_up", "zone").pop_first().unwrap();
        assert_eq!(metrics.sum(&format!("pair_up{{peer_zone={zone}}}")), 2.0, "half of {name}'s peers are near");
        pairs.extend(metrics.values("pair_up", "peer").into_iter().map(|peer| (name.clone(), peer.into())));
    }
    for name in nodes.keys() {
        let load = pairs.iter().filter(|(_, peer)| peer == name).count();
        assert!((2..=8).contains(&load), "{name} is probed by {load}");
    }
    pairs
}

#[test]
fn thirty_two_daemons_form_the_mesh_and_settle_again_when_a_third_are_replaced() {
    let _alone = alone();
    let directory = tempfile::tempdir().unwrap();
    let list = directory.path().join("peers");
    // A READ keeps only one end polling, so that two cores carry them all.
    let setup = |n| following(NodeSetup::new(&format!("n{n}")), &list).with_probes("op = 'read'\ninterval = '500ms'");
    let line = |n: usize, setup: &NodeSetup| (n, format!("{} rack{}", setup.address(), n % 4));
    let start = |setups: Vec<(usize, NodeSetup)>| setups.into_iter().map(|(n, setup)| (format!("n{n}"), setup.start()));

    let setups: Vec<_> = (0..32).map(|n| (n, setup(n))).collect();
    let mut lines: BTreeMap<_, _> = setups.iter().map(|(n, setup)| line(*n, setup)).collect();
    write_list(&list, lines.values().cloned());
    let mut nodes: BTreeMap<_, _> = start(setups).collect();
    let before = settled(&nodes);

    let gone: Vec<_> = (0..11).map(|n| (lines.remove(&n), nodes.remove(&format!("n{n}")).unwrap())).collect();
    let setups: Vec<_> = (32..43).map(|n| (n, setup(n))).collect();
    drop(gone);
    lines.extend(setups.iter().map(|(n, setup)| line(*n, setup)));
    write_list(&list, lines.values().cloned());
    nodes.extend(start(setups));
    let after = settled(&nodes);

    assert!(before.intersection(&after).count() > 0, "pairs away from the changes stay");
    for node in nodes.values() {
        let metrics = node.metrics();
        assert!((0..11).all(|n| !metrics.mentions("peer", &format!("n{n}"))), "a departed peer has no series");
    }
}

#[test]
fn a_file_that_breaks_loses_no_peer_and_a_bad_line_costs_no_other() {
    let _alone = alone();
    let (b, c, setup) = (NodeSetup::new("b").start(), NodeSetup::new("c").start(), NodeSetup::new("a"));
    let list = setup.path("peers");
    let a = following(setup, &list).start();
    assert_eq!(a.metrics().sum("peer_source_up{source=file}"), 0.0, "it starts without the file");
    write_list(&list, [format!("\u{feff}# ours\r\n{} rack1\r", b.address())]);
    assert_eq!(a.until_is("pair_up{peer=b,peer_zone=rack1}", 1).sum("peer_source_up"), 1.0);

    fs::remove_file(&list).unwrap();
    assert_eq!(a.until_is("peer_source_up", 0).sum("pair_up{peer=b}"), 1.0);
    write_list(&list, ["gpu-[1-".into(), c.address().to_string()]);
    let metrics = a.until_is("pair_up", 2);
    assert_eq!((metrics.sum("peer_source_up"), metrics.sum("reconnects_total")), (0.0, 0.0));
    finish(&mut a.setup.command(&[], "check")).assert_refused(2, &["peers.file", "line 1", "gpu-[001-128,200]"]);

    write_list(&list, [c.address().to_string()]);
    assert!(!a.until_is("pair_up", 1).mentions("peer", "b"));
}

#[test]
fn dns_gives_a_peer_its_name_and_zone_and_a_node_knows_itself_there() {
    let _alone = alone();
    let mut b = NodeSetup::new("b").with("zone = 'leaf7'").start();
    let dns = format!("peers = {{ dns = 'localhost:{}', refresh = '200ms' }}", b.address().port());
    let a = NodeSetup::new("a").with(&dns).start();
    a.until_is("pair_up{peer=b,peer_zone=leaf7}", 1);
    assert_eq!(a.metrics().sum("peer_source_up{source=dns}"), 1.0);

    b.reconfigure(&dns);
    a.until_gains(OK, 80);
    assert!(b.metrics().select("pair_up{peer=b}").is_empty());

    b.stop(Signal::KILL);
    a.until_is("pair_up{peer=b}", 0);
}

#[test]
fn check_shows_whom_a_node_of_a_range_probes() {
    let setup = NodeSetup::new("gpu-007").with("peers.static = 'gpu-[001-128]'\ncontrol.listen = '127.0.0.1:18585'");
    let text = finish(&mut setup.command(&[], "check")).success();
    assert_mentions(&text, &["Of 127 other members it probes gpu-", "4 peers and"]);
    let other = finish(&mut setup.with("node = 'login1'").command(&[], "check")).success();
    assert!(other.contains("no entry of the peers is this node") && !text.contains("no entry"), "{other}");
}

#[test]
fn each_rail_is_paired_by_name_or_by_the_map() {
    let _alone = alone();
    let rails = "rdma.devices = ['emulated:1', 'emulated:2']";
    let mut b = NodeSetup::new("b").with(rails).start();
    let mut a = NodeSetup::new("a").with(rails).with_probes("op = 'read'").probing(&[b.address()]).start();
    a.until_is("pair_up{port=1,peer_port=1}", 1);
    a.until_is("pair_up{port=2,peer_port=2}", 1);

    b.reconfigure("rdma.rails = { 'emulated:1' = 'right', 'emulated:2' = 'left' }");
    a.reconfigure("rdma.rails = { 'emulated:1' = 'left', 'emulated:2' = 'middle' }");
    a.until_is("pair_up{port=1,peer_port=2}", 1);
    a.until_says("no port on rail \"middle\"");
}

#[test]
fn a_file_that_is_rewritten_in_place_costs_no_series() {
    let _alone = alone();
    let (b, setup) = (NodeSetup::new("b").start(), NodeSetup::new("a"));
    let list = setup.path("peers");
    write_list(&list, [b.address().to_string()]);
    let a = following(setup, &list).start();
    let before = a.until_gains(OK, 400);
    fs::write(&list, "").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(800));
    assert!(a.metrics().since(&before, OK) >= 0.0);
    fs::write(&list, b.address().to_string()).unwrap();
    assert!(a.until_gains(OK, 8).since(&before, OK) > 0.0);
}
