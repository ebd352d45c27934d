//! Ports as peers describe them to each other, and how two of them agree on a route.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::{ErrorKind, Fault, Refusal, Result};
use crate::base::names::PortName;
use crate::host::gid::Gid;
use crate::measure::method::Fabric;

/// The bit of a P_Key that marks full membership of the partition.
const FULL_MEMBER: u16 = 0x8000;

/// A usable port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortInfo {
    pub name: PortName,
    pub fabric: Fabric,
    /// The active MTU in bytes.
    pub mtu: u32,
    /// The local identifier, on InfiniBand.
    pub lid: u16,
    /// The port needs a global header even inside its subnet, as a virtual function does.
    pub needs_grh: bool,
    /// The GIDs that it may use.
    pub gids: Vec<Gid>,
    /// Its P_Key table.
    pub pkeys: Vec<u16>,
    /// The traffic class that its host forces on verbs queue pairs. Each end keeps that to itself.
    #[serde(skip)]
    pub forced_traffic_class: Option<u8>,
}

/// What the initiator's config says of a queue pair. Both ends use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    /// 0 to 15.
    pub service_level: u8,
    /// On RoCE, the IP TOS byte.
    pub traffic_class: u8,
    /// On RoCE v2, picks the UDP source port and so the ECMP path.
    pub flow_label: u32,
    /// The partition by value, or else the first of the initiator's table.
    pub pkey: Option<u16>,
    /// The wait for an acknowledgement is 4.096 us times two to this power.
    pub ack_timeout: u8,
    /// Retransmissions before a request fails.
    pub retry_count: u8,
    /// The most bytes in a packet, if fewer than both ports allow.
    pub mtu: Option<u32>,
    /// Whether to ask the NICs for out-of-order placement.
    pub out_of_order: bool,
}

impl Path {
    /// Refuses values that are out of range for verbs. The error names the config key.
    pub fn check(&self) -> std::result::Result<(), String> {
        if let Some(mtu) = self.mtu.filter(|&mtu| !is_mtu(mtu)) {
            return Err(format!("mtu is {mtu}; it must be 256, 512, 1024, 2048 or 4096"));
        }
        let limits = [
            ("service_level", self.service_level.into(), 0..=15),
            ("flow_label", self.flow_label, 0..=0xf_ffff),
            // Zero would wait for ever.
            ("ack_timeout", self.ack_timeout.into(), 1..=31),
            ("retry_count", self.retry_count.into(), 0..=7),
            ("pkey", self.pkey.map_or(1, |pkey| pkey & !FULL_MEMBER).into(), 1..=0xffff),
        ];
        match limits.into_iter().find(|(_, value, range)| !range.contains(value)) {
            Some((key, value, range)) => {
                Err(format!("{key} is {value}; it must be from {} to {}", range.start(), range.end()))
            }
            None => Ok(()),
        }
    }

    /// The wait before a retransmission.
    pub fn retry_after(&self) -> Duration {
        Duration::from_nanos(4096 << self.ack_timeout.min(31))
    }

    /// How long a request may stay in flight before its queue pair is given up.
    pub fn drain_bound(&self, fabric: Fabric) -> Duration {
        // A ConnectX is reported to raise the exponent to 16, and to take two seconds even with no retries.
        let (exponent, min_ms) = match fabric {
            Fabric::Infiniband | Fabric::Roce => (self.ack_timeout.max(16), 2500),
            Fabric::SoftRoce | Fabric::Emulated => (self.ack_timeout, 100),
        };
        let retries = Self { ack_timeout: exponent, ..*self }.retry_after() * (u32::from(self.retry_count) + 1);
        (2 * retries).clamp(Duration::from_millis(min_ms), Duration::from_secs(5))
    }
}

/// The UDP source port of RoCE v2 packets with a flow label other than 0.
pub fn source_port_of(flow_label: u32) -> u16 {
    0xc000 | (flow_label & 0x3fff ^ flow_label >> 14) as u16
}

fn is_mtu(bytes: u32) -> bool {
    bytes.is_power_of_two() && (256..=4096).contains(&bytes)
}

/// How one end reaches the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The smaller of the two MTUs.
    pub mtu: u32,
    /// The peer's LID.
    pub peer_lid: u16,
    /// This end's GID and the peer's, if packets carry a global header.
    pub gids: Option<(Gid, Gid)>,
    /// Where the partition is in this end's table.
    pub pkey_index: u16,
}

/// The routes from the initiator and from the responder. Both ends compute the same two.
pub fn agree(initiator: &PortInfo, responder: &PortInfo, path: &Path) -> Result<[Route; 2]> {
    let refuse = |why: String| {
        ErrorKind::Handshake.because(format!("{} cannot reach the peer's {}: {why}", initiator.name, responder.name))
    };
    let unjoined = |why| Fault { refusal: Some(Refusal::NoSuchPort), ..refuse(why) };
    let (ours, theirs) = (initiator.fabric, responder.fabric);
    if ours != theirs && !(ours.is_ethernet() && theirs.is_ethernet()) {
        return Err(unjoined(format!("one is {ours} and the other {theirs}; set rdma.devices on both")));
    }
    let mtu = initiator.mtu.min(responder.mtu).min(path.mtu.unwrap_or(u32::MAX));
    if !is_mtu(mtu) {
        return Err(refuse(format!("{mtu} is not an RDMA MTU")));
    }

    let best = best_gids(initiator, responder);
    let apart = |a: &Gid| responder.gids.iter().all(|b| a.common_prefix(b) < 64);
    if ours == Fabric::Infiniband && !responder.gids.is_empty() && initiator.gids.first().is_some_and(apart) {
        return Err(unjoined("they are in different InfiniBand subnets, and routers are not supported".into()));
    }
    let global = ours.is_ethernet() || initiator.needs_grh || responder.needs_grh;
    if global && best.is_none() {
        return Err(refuse(
            "they have no RoCE version and address family in common; \
             give both an address of one family, or unset rdma.gid_index"
                .into(),
        ));
    }
    let gids = best.filter(|_| global);
    let pkeys = agree_on_partition(&initiator.pkeys, &responder.pkeys, path.pkey).map_err(refuse)?;
    Ok([
        Route { mtu, peer_lid: responder.lid, gids, pkey_index: pkeys[0] },
        Route { mtu, peer_lid: initiator.lid, gids: gids.map(|(a, b)| (b, a)), pkey_index: pkeys[1] },
    ])
}

fn best_gids(a: &PortInfo, b: &PortInfo) -> Option<(Gid, Gid)> {
    let pairs = a.gids.iter().flat_map(|a| b.gids.iter().map(move |b| (*a, *b)));
    pairs
        .filter(|(a, b)| a.rank() == b.rank())
        .max_by_key(|(a, b)| (a.rank(), a.shares_subnet(b), Reverse((a.index, b.index))))
}

/// The index at each end of a partition in which at least one of them is a full member.
fn agree_on_partition(a: &[u16], b: &[u16], wanted: Option<u16>) -> std::result::Result<[u16; 2], String> {
    let find = |table: &[u16], key: u16| {
        let entries = (0_u16..=u16::MAX).zip(table.iter().copied());
        entries
            .filter(|entry| entry.1 | FULL_MEMBER == key | FULL_MEMBER)
            .max_by_key(|entry| (entry.1, Reverse(entry.0)))
    };
    let usable = |key: u16| {
        let (ours, theirs) = find(a, key).zip(find(b, key))?;
        (key & !FULL_MEMBER != 0 && (ours.1 | theirs.1) & FULL_MEMBER != 0).then_some([ours.0, theirs.0])
    };
    match wanted {
        Some(key) => usable(key).ok_or_else(|| {
            format!("partition {key:#06x} is not in both P_Key tables with a full member; check rdma.pkey")
        }),
        None => a
            .iter()
            .find_map(|&key| usable(key))
            .ok_or_else(|| "they share no partition with a full member; check the subnet manager's partitions".into()),
    }
}

/// How well a local port matches a peer's rail: by subnet, then by name, then by address.
pub fn affinity(local: &PortInfo, peer: &PortInfo) -> (bool, bool, u32) {
    let gids = best_gids(local, peer).filter(|_| local.fabric.is_ethernet());
    (
        gids.is_some_and(|(a, b)| a.shares_subnet(&b)),
        local.name == peer.name,
        gids.map_or(0, |(a, b)| a.common_prefix(&b)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATH: Path = Path {
        service_level: 0,
        traffic_class: 0,
        flow_label: 1,
        pkey: None,
        ack_timeout: 14,
        retry_count: 7,
        mtu: None,
        out_of_order: false,
    };

    fn port(device: &str, gids: &[(&str, bool)]) -> PortInfo {
        let gids = (0..).zip(gids).map(|(index, &(address, v2))| Gid { index, address: address.parse().unwrap(), v2 });
        PortInfo {
            name: PortName { device: device.into(), port: 1 },
            fabric: Fabric::Roce,
            mtu: 4096,
            lid: 0,
            needs_grh: false,
            gids: gids.collect(),
            pkeys: vec![0xffff],
            forced_traffic_class: None,
        }
    }

    fn usual(device: &str, v4: &str) -> PortInfo {
        port(device, &[("fe80::1", false), ("fe80::1", true), (v4, false), (v4, true)])
    }

    fn infiniband(pkeys: &[u16]) -> PortInfo {
        PortInfo { fabric: Fabric::Infiniband, lid: 7, pkeys: pkeys.into(), ..port("mlx5_0", &[("fe80::1", false)]) }
    }

    fn indices(a: &PortInfo, b: &PortInfo) -> (u8, u8) {
        let (ours, theirs) = agree(a, b, &PATH).unwrap()[0].gids.unwrap();
        (ours.index, theirs.index)
    }

    #[test]
    fn a_routable_v2_gid_wins_private_ranges_included() {
        let a = usual("mlx5_bond_0", "::ffff:192.0.2.12");
        assert_eq!(indices(&a, &port("b", &[("fe80::2", true), ("::ffff:10.0.0.1", true)])), (3, 1));
    }

    #[test]
    fn ends_agree_on_the_roce_version_or_refuse_by_name() {
        let old = port("b", &[("fe80::2", false), ("::ffff:192.0.2.13", false)]);
        assert_eq!(indices(&usual("a", "::ffff:192.0.2.12"), &old), (2, 1));
        let refusal = agree(&port("a", &[("::ffff:192.0.2.12", true)]), &old, &PATH).unwrap_err();
        assert!(refusal.message.contains("no RoCE version"), "{refusal}");
        let refusal = agree(&old, &infiniband(&[0xffff]), &PATH).unwrap_err();
        assert!(refusal.message.contains("roce and the other infiniband"), "{refusal}");
    }

    #[test]
    fn both_ends_use_the_smaller_mtu() {
        let small = PortInfo { mtu: 1024, ..usual("a", "::ffff:192.0.2.1") };
        assert_eq!(agree(&small, &usual("b", "::ffff:192.0.2.2"), &PATH).unwrap().map(|route| route.mtu), [1024; 2]);
        assert!(agree(&PortInfo { mtu: 0, ..small.clone() }, &small, &PATH).is_err());
    }

    #[test]
    fn a_partition_is_found_by_value_in_each_table() {
        let (a, b) = (infiniband(&[0x7fff, 0x8001]), infiniband(&[0x8001, 0x7fff]));
        let indices = |pkey| agree(&a, &b, &Path { pkey, ..PATH }).map(|routes| routes.map(|route| route.pkey_index));
        assert_eq!(indices(Some(0x0001)), Ok([1, 0]));
        assert_eq!(indices(None), Ok([1, 0]), "two limited members cannot talk");
        assert!(indices(Some(0x8002)).unwrap_err().message.contains("0x8002"));
    }

    #[test]
    fn infiniband_goes_by_lid_unless_a_port_needs_the_global_header() {
        let plain = infiniband(&[0xffff]);
        let route = agree(&plain, &plain, &PATH).unwrap()[0];
        assert_eq!((route.peer_lid, route.gids), (7, None));
        assert!(agree(&plain, &PortInfo { needs_grh: true, ..plain.clone() }, &PATH).unwrap()[0].gids.is_some());
    }

    #[test]
    fn another_infiniband_subnet_is_refused() {
        let far = PortInfo { gids: port("b", &[("fec0::1", false)]).gids, ..infiniband(&[0xffff]) };
        assert!(agree(&infiniband(&[0xffff]), &far, &PATH).unwrap_err().message.contains("subnets"));
    }

    #[test]
    fn a_connectx_is_given_the_time_that_its_retries_really_take() {
        assert!(PATH.drain_bound(Fabric::Roce) > Duration::from_millis(3700));
        assert!(Path { retry_count: 0, ..PATH }.drain_bound(Fabric::Infiniband) > Duration::from_secs(2));
    }

    #[test]
    fn a_rail_is_matched_by_subnet_before_name() {
        let peer = usual("mlx5_0", "::ffff:198.51.100.1");
        let by_name = affinity(&usual("mlx5_0", "::ffff:192.0.2.2"), &peer);
        assert!(affinity(&usual("mlx5_1", "::ffff:198.51.100.2"), &peer) > by_name);
        assert!(affinity(&usual("mlx5_1", "::ffff:198.51.0.2"), &peer) < by_name);
    }
}
