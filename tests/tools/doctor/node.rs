//! A port and a node, on a host that is only a tree of files.

use std::time::Duration;

use rdmapulse::base::error::ErrorKind;
use rdmapulse::base::names::PortName;
use rdmapulse::config::load::Source;
use rdmapulse::daemon::node::Node;
use rdmapulse::daemon::port::hardware::Hardware;
use rdmapulse::rdma::nic::Nic;
use rdmapulse::rdma::verbs::Verbs;

use crate::mentions::assert_mentions;
use crate::tree::{IPV4, Tree, V2};

const DEVICE: &str = "in_files0";

fn port(tree: &Tree) -> Verbs {
    Verbs::new(tree.host.clone(), PortName { device: DEVICE.into(), port: 1 }, None)
}

#[test]
fn a_port_remembers_the_counters_that_refused() {
    let tree = Tree::new();
    let (counters, port) = (tree.infiniband(DEVICE).dir("ports/1/counters"), port(&tree));
    counters.break_file("symbol_error").set("link_downed", "1");
    port.counters();
    counters.set("symbol_error", "5");
    assert_eq!(port.counters(), [("counters/link_downed", 1)].into());
}

#[test]
fn a_better_gid_that_comes_late_outdates_the_paths() {
    let tree = Tree::new();
    let (device, port) = (tree.roce(DEVICE), port(&tree));
    device.usual_gids(0).hole(3);
    let meanwhile = port.facts();
    assert!(!port.facts().invalidate_paths_of(&meanwhile));
    device.gid(4, IPV4, V2);
    assert!(port.facts().invalidate_paths_of(&meanwhile));
}

#[tokio::test]
async fn a_node_with_no_gid_stays_up_names_the_remedy_and_blames_no_path() {
    let (tree, peer) = (Tree::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    tree.roce(DEVICE);
    let text = format!(
        "control.listen = '127.0.0.1:0'\ngpu.engine = 'cpu'\nrdma.devices = ['{DEVICE}']\npeers.static = ['{}']",
        peer.local_addr().unwrap()
    );
    let config = Source::default().parse(&text).unwrap();
    let hardware = Hardware { host: tree.host.clone(), ..Hardware::live(&config) };
    hardware.require(&config).unwrap();
    let node = Node::start(Source::default(), config, hardware, Default::default()).await.unwrap();
    let failed = async {
        while !node.snapshot().pairs.iter().any(|pair| pair.totals.errors[&ErrorKind::Device] > 0) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), failed).await.unwrap();
    assert_mentions(&node.ports()[0].problem.as_ref().unwrap().message, &["no usable GID", "hostNetwork"]);
    assert_eq!(node.snapshot().pairs[0].totals.path_errors(), 0);
    node.shut_down().await;
}
