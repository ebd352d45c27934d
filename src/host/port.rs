//! One port of an RDMA device, with its GID and P_Key tables.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use serde::Serialize;

use super::entry::{Entry, field};
use super::gid::Gid;
use crate::base::error::Problem;

/// The PCI device ids of ConnectX virtual functions, which is all that marks one inside a virtual machine.
const VIRTUAL_FUNCTION_IDS: [u32; 7] = [0x1004, 0x1014, 0x1016, 0x1018, 0x101a, 0x101c, 0x101e];

/// The logical state of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum PortState {
    /// No link.
    Down,
    /// A link that no subnet manager has configured.
    Init,
    /// Configured, and not yet released for data.
    Armed,
    /// Carrying data.
    Active,
    /// Active, and recovering from a link error.
    ActiveDefer,
}

impl PortState {
    /// Parses `4: ACTIVE`, or either half of it.
    pub(super) fn parse(text: &str) -> Option<Self> {
        match text.split(':').next()?.trim().to_ascii_lowercase().as_str() {
            "1" | "down" => Some(Self::Down),
            "2" | "init" => Some(Self::Init),
            "3" | "armed" => Some(Self::Armed),
            "4" | "active" => Some(Self::Active),
            "5" | "active_defer" => Some(Self::ActiveDefer),
            _ => None,
        }
    }
}

/// Fails with the cause and the fix unless a port in this state carries data.
pub(super) fn require_active(state: Option<PortState>) -> Result<(), Problem> {
    let (why, fix) = match state {
        Some(PortState::Active) => return Ok(()),
        Some(PortState::Down) => {
            ("is down", "check the cable and the switch port, and on RoCE that the interface is up")
        }
        Some(PortState::Init) => ("is in state init", "check that a subnet manager is running"),
        Some(PortState::Armed) => ("is in state armed", "check that the subnet manager finishes its sweep"),
        Some(PortState::ActiveDefer) => ("is recovering from a link error", "if this recurs, check the cable"),
        None => ("does not tell its state", "check that the device is still there, and dmesg for driver errors"),
    };
    Err(Problem::new(format!("the port {why}"), fix))
}

/// The cause and the fix for the port at `dir`, if it is down and its physical state says more than that.
pub(super) fn why_down(dir: &Entry) -> Option<Problem> {
    let physical = dir.join("phys_state").text()?.to_ascii_lowercase();
    let is_virtual = dir.join("../../device/physfn").link().is_some()
        || dir.join("../../device/device").hex().is_some_and(|id| VIRTUAL_FUNCTION_IDS.contains(&id));
    let is_ethernet = dir.join("link_layer").text().is_some_and(|text| text.eq_ignore_ascii_case("ethernet"));
    let (why, fix) = match (physical.ends_with("linkup"), is_virtual, is_ethernet) {
        (true, true, false) => (
            "is a virtual function that is down though its link is up",
            "on the host, give it a node and a port GUID \
             and let its state follow the link (ip link set INTERFACE vf N node_guid GUID port_guid GUID state auto), \
             and check that the subnet manager has virtualization on",
        ),
        (_, true, true) => (
            "is a virtual function that is down",
            "bring its network interface up, and on the host check its physical \
             port and its state (ip link set INTERFACE vf N state auto)",
        ),
        (false, true, false) => ("is a virtual function with no link", "on the host, check its physical port"),
        (true, false, true) => {
            ("is down though its link is up", "bring its network interface up, and any bond that it is in")
        }
        (true, false, false) => {
            ("is down though its link is up", "check that a subnet manager is running and accepts it")
        }
        (false, false, false) if physical.ends_with("disabled") => {
            ("has been disabled", "enable it with ibportstate, or reload its driver, and check that it has a cable")
        }
        (false, false, _) => return None,
    };
    Some(Problem::new(format!("the port {why}"), fix))
}

/// What a port is plugged into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LinkLayer {
    /// Addressed by LID.
    Infiniband,
    /// Addressed by GID.
    Ethernet,
    /// Something else, as on EFA.
    Other,
}

/// A port as it was when read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Port {
    /// Ports are numbered from 1.
    pub number: u8,
    pub state: Option<PortState>,
    /// The cause and the fix, if it is down for another reason than a link that does not come up.
    pub down_because: Option<Problem>,
    pub link_layer: Option<LinkLayer>,
    /// The link's rate. A port that is down has none.
    pub rate_gbps: Option<f64>,
    /// The GID table without its holes, or `None` if no entry can be read.
    pub gids: Option<Vec<Gid>>,
    /// The network interface behind each RoCE GID, by index.
    pub netdevs: BTreeMap<u8, String>,
    /// The P_Key table by index, up to its last key. Holes are 0.
    pub pkeys: Vec<u16>,
    /// The traffic class that DOCA-OFED gives every verbs queue pair of a RoCE port, whatever its program asks for.
    pub forced_traffic_class: Option<u8>,
}

impl Port {
    /// The GIDs that the probe may use: all of them, or the one at `gid_index`.
    pub fn allowed_gids(&self, gid_index: Option<u8>) -> Result<Vec<Gid>, Problem> {
        let gids = self.gids.as_deref().unwrap_or_default();
        match gid_index {
            _ if self.gids.is_none() && self.needs_gid() => Err(Problem::new(
                "the port has no usable GID, as its table cannot be read",
                "check that sysfs is whole, and in a container use hostNetwork or a secondary network",
            )),
            _ if gids.is_empty() && self.needs_gid() => Err(Problem::new(
                "the port has no usable GID",
                "give its network interface an IP address, and in a container use hostNetwork or attach that interface \
                 as a secondary network",
            )),
            None => Ok(gids.to_vec()),
            Some(index) => gids.iter().find(|gid| gid.index == index).map(|gid| vec![*gid]).ok_or_else(|| {
                let filled: Vec<_> = gids.iter().map(|gid| gid.index).collect();
                let cause = format!("the port has no GID at index {index}, only at {filled:?}");
                Problem::new(cause, "indices move, so unset rdma.gid_index")
            }),
        }
    }

    /// Whether it cannot be reached without a GID.
    pub fn needs_gid(&self) -> bool {
        self.link_layer == Some(LinkLayer::Ethernet)
    }

    /// Reads everything but the GID and P_Key tables.
    pub(super) fn read(dir: &Entry, number: u8) -> Self {
        let state = dir.join("state").text().and_then(|text| PortState::parse(&text));
        let link_layer = dir.join("link_layer").text().map(|text| match text.to_ascii_lowercase().as_str() {
            "infiniband" | "ib" => LinkLayer::Infiniband,
            "ethernet" => LinkLayer::Ethernet,
            _ => LinkLayer::Other,
        });
        // Drivers report a placeholder rate while there is no link.
        let rate = dir.join("rate").text().filter(|_| state != Some(PortState::Down));
        let down_because = (state == Some(PortState::Down)).then(|| why_down(dir)).flatten();
        let class_rules = dir.join(format!("../../tc/{number}/traffic_class"));
        let class_rules = class_rules.text().filter(|_| link_layer == Some(LinkLayer::Ethernet));
        Self {
            forced_traffic_class: class_rules.and_then(|text| field(&text, "Global tclass=")?.parse().ok()),
            number,
            state,
            down_because,
            link_layer,
            rate_gbps: rate.and_then(|text| parse_rate(&text)),
            ..Self::default()
        }
    }

    /// Reads every GID that an address vector can name, which is the first 256.
    pub(super) fn read_gids(&mut self, dir: &Entry) {
        let (types, netdevs) = (dir.join("gid_attrs/types"), dir.join("gid_attrs/ndevs"));
        // Without types, the port knows only RoCE v1 or InfiniBand.
        let typed = self.link_layer != Some(LinkLayer::Infiniband) && types.exists();
        for (index, file) in dir.join("gids").numbered::<u8>() {
            let Some(address) = file.parse::<Ipv6Addr>() else { continue };
            let gids = self.gids.get_or_insert_default();
            if is_hole(address) {
                continue;
            }
            let mut v2 = false;
            if typed {
                // The type cannot be read if the entry is another namespace's, or has just gone.
                let Some(kind) = types.join(index.to_string()).text() else { continue };
                v2 = kind.to_ascii_lowercase().ends_with("v2");
                self.netdevs.extend(netdevs.join(index.to_string()).text().map(|netdev| (index, netdev)));
            }
            gids.push(Gid { index, address, v2 });
        }
    }

    /// Reads the P_Key table, which can cost a firmware command for each entry.
    pub(super) fn read_pkeys(&mut self, dir: &Entry) {
        for (index, file) in dir.join("pkeys").numbered::<u16>() {
            // Partition 0 is invalid, whatever its membership bit says.
            if let Some(key) = file.hex().and_then(|key| u16::try_from(key).ok()).filter(|key| key & 0x7fff != 0) {
                self.pkeys.resize(index.into(), 0);
                self.pkeys.push(key);
            }
        }
    }
}

/// An empty entry is all zeros, or on InfiniBand the subnet prefix with no GUID.
fn is_hole(gid: Ipv6Addr) -> bool {
    gid.to_bits() << 64 == 0
}

/// Parses a rate such as `400 Gb/sec (4X NDR)` or `2.5 Gb/sec (1X SDR)`.
fn parse_rate(text: &str) -> Option<f64> {
    text.split_once("Gb")?.0.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0)
}
