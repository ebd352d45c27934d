//! What a port runs on, and what a path was set up with.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::engine::kinds::{QueueMemory, Registration};
use crate::host::distance::Distance;
use crate::host::gid::Gid;
use crate::measure::fields::{Fields, PEER, texts_of};
use crate::measure::method::Fabric;
use crate::rdma::nic::NicFacts;
use crate::rdma::ordering::{NicOrdering, Switch};
use crate::rdma::route::{Path, Route};

/// The names of a path's fields, apart from those that start with [`PEER`].
pub const PATH_FIELDS: [&str; 6] = ["mtu", "service_level", "traffic_class", "gid_type", "gid_index", "ordering"];

const MAX_PEER_FIELDS: usize = 48;

/// What a port runs on. A field that is unknown, or not in use, is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
pub struct Environment {
    pub engine: String,
    pub memory: Registration,
    pub queues: QueueMemory,
    pub fabric: Fabric,
    #[serde(flatten)]
    pub nic: NicFacts,
    pub gpu: Option<u32>,
    pub gpu_model: Option<String>,
    pub gpu_pcie_link: Option<String>,
    /// Whether the kernels run as those of an MPS client.
    pub mps: bool,
    pub distance: Option<Distance>,
    pub driver: Option<String>,
    pub cuda: Option<String>,
    pub rdma_core: Option<String>,
    pub kernel: Option<String>,
}

impl Environment {
    pub fn fields(&self) -> Fields {
        texts_of(self).filter_map(|(name, text)| Some((name, text?))).collect()
    }
}

/// The `ordering` field: whether the NIC allows out-of-order delivery on a queue pair.
pub fn ordering_mode(ordering: &NicOrdering) -> Option<&'static str> {
    match (ordering.service_level_out_of_order.state, ordering.queue_pair_out_of_order.state) {
        (Switch::Unknown, Switch::Unknown) => None,
        (Switch::On, Switch::On) => Some("out-of-order"),
        (Switch::On, _) => Some("out-of-order-service-level"),
        (_, Switch::On) => Some("out-of-order-queue-pair"),
        _ => Some("in-order"),
    }
}

fn gid_type(gid: Gid, fabric: Fabric) -> &'static str {
    match (fabric, gid.v2, gid.address.to_ipv4_mapped()) {
        (Fabric::Infiniband, ..) => "infiniband",
        (_, false, _) => "roce-v1",
        (_, true, Some(_)) => "roce-v2-ipv4",
        (_, true, None) => "roce-v2-ipv6",
    }
}

/// The fields of a path. `orderings` are what the NICs of this end and of the peer say.
pub fn of_path(fabric: Fabric, route: &Route, path: &Path, orderings: [&NicOrdering; 2]) -> Fields {
    let [ordering, peer_ordering] = orderings.map(|it| ordering_mode(it).map(String::from));
    let fields = [
        ("mtu", Some(route.mtu.to_string())),
        ("service_level", Some(path.service_level.to_string())),
        ("traffic_class", Some(path.traffic_class.to_string())),
        ("gid_type", route.gids.map(|(ours, _)| gid_type(ours, fabric).into())),
        ("gid_index", route.gids.map(|(ours, _)| ours.index.to_string())),
        ("peer_gid_index", route.gids.map(|(_, theirs)| theirs.index.to_string())),
        ("ordering", ordering),
        ("peer_ordering", peer_ordering),
    ];
    fields.into_iter().filter_map(|(name, text)| Some((name.into(), text?))).collect()
}

/// The fields that a peer sent, each prefixed with [`PEER`]. Their names become labels, so only plain ones pass.
pub fn of_peer(theirs: &Fields) -> Fields {
    let is_plain = |name: &str| {
        (1..=40).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
            && !matches!(name, "device" | "port" | "zone")
    };
    let plain = theirs.iter().filter(|(name, _)| is_plain(name)).take(MAX_PEER_FIELDS);
    plain.map(|(name, text)| (format!("{PEER}{name}"), crate::base::text::printable(text))).collect()
}
