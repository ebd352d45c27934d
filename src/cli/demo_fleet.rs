//! `rdmapulse demo --nodes`: a fleet in one process, on the emulated NIC.

use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::CancellationToken;

use crate::config::load::Source;
use crate::daemon::node::Node;
use crate::daemon::port::hardware::Hardware;
use crate::daemon::state::pauses::Pauses;
use crate::export::http::service::Service;
use crate::tools::doctor;

const NODES_IN_A_ZONE: usize = 4;
/// The window is short, so that a fault shows and clears within seconds. The limits allow for a busy host.
const DEFAULTS: [(&str, &str); 12] = [
    ("RDMA__DEVICES", "emulated:1,emulated:2"),
    ("RDMA__REFRESH", "1s"),
    ("GPU__ENGINE", "cpu"),
    ("METRICS__WINDOW", "20s"),
    ("EMULATED__DELAY", "10us"),
    ("EMULATED__FIRMWARE", "emulated"),
    ("PROBES__0__DEADLINE", "200us"),
    ("PROBES__0__OBJECTIVE", "0.99"),
    ("BACKGROUND__RATE", "20"),
    ("BACKGROUND__OBJECTIVE", "0.99"),
    ("BENCH__MAX_LOAD", "1"),
    ("PEERS__FANOUT", "4"),
];

/// Starts `count` nodes in zones of four, each with a status page of its own. Returns them with those pages' addresses.
pub(super) async fn start(
    count: usize,
    variables: &[(String, String)],
) -> anyhow::Result<(Vec<Arc<Node>>, Vec<String>)> {
    // Every node must know the others' control ports before they listen. A bound socket holds each meanwhile.
    let reserve = |_| {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true).and_then(|()| socket.bind((Ipv4Addr::LOCALHOST, 0).into()))?;
        socket.local_addr().map(|address| (address.to_string(), socket))
    };
    let (addresses, _held): (Vec<_>, Vec<_>) = (0..count).map(reserve).collect::<std::io::Result<_>>()?;
    let zone_of = |index: usize| format!("rack{}", index / NODES_IN_A_ZONE + 1);
    let zones = addresses.chunks(NODES_IN_A_ZONE).enumerate();
    let zones = zones.map(|(zone, hosts)| format!("{} = {hosts:?}", zone_of(zone * NODES_IN_A_ZONE)));
    let zones = format!("{{ {} }}", Vec::from_iter(zones).join(", "));

    let (mut nodes, mut pages) = (Vec::new(), Vec::new());
    for (index, address) in addresses.iter().enumerate() {
        let own = [
            ("NODE", format!("node{:02}", index + 1)),
            ("ZONE", zone_of(index)),
            ("CONTROL__LISTEN", address.clone()),
            ("PEERS__STATIC", addresses.join(",")),
            ("PEERS__ZONES", zones.clone()),
        ];
        let set = |(key, value): (&str, String)| (format!("RDMAPULSE_{key}"), value);
        let defaults = DEFAULTS.into_iter().map(|(key, value)| (key, value.into())).map(set);
        let source = Source {
            environment: defaults.chain(variables.iter().cloned()).chain(own.map(set)).collect(),
            ..Source::default()
        };
        let config = source.load()?;
        let hardware = Hardware::live(&config);
        let node = Node::start(source, config, hardware, Pauses::default()).await?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        node.announce_page(listener.local_addr()?);
        pages.push(listener.local_addr()?.to_string());
        tokio::spawn(Service::new(node.clone(), None, doctor::examine_node)?.serve(listener, CancellationToken::new()));
        nodes.push(node);
    }
    Ok((nodes, pages))
}
