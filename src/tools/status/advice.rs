//! What to do about a culprit.

use serde::Serialize;

use crate::tools::fleet::culprit::Culprit;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    #[default]
    #[strum(to_string = "down")]
    Down,
    /// Its pairs are up, and miss their deadlines.
    #[strum(to_string = "missing deadlines")]
    Late,
    #[strum(to_string = "slower than its baseline")]
    Regressed,
    #[strum(to_string = "slower than its peers")]
    Slower,
}

pub(super) const FOR_A_LINK: &str = "find the switch port that has the second address, and check its errors, its optics and its \
    queues; draining that link moves the paths off it";

pub(super) const FOR_CABLES_BETWEEN_SWITCHES: &str = "these switches answer with one address for all their ports, so check \
    the errors, the optics and the queues of every cable between the two";

pub(super) const FOR_MISSING_DAEMONS: &str =
    "look for a stalled rollout, or for what else those nodes share, such as a rack's power";

pub(super) fn for_a_daemon_that_was_away(node: &str) -> String {
    format!(
        "read the log of rdmapulse on {node} for a crash, a kill or a reboot, or else check the network of its control port"
    )
}

pub(super) fn for_a_slow_host(node: &str) -> String {
    format!("look at the load on the PCIe links of {node}, and run `rdmapulse doctor` there")
}

pub(super) fn for_a_missing_port(node: &str) -> String {
    format!(
        "look for the NIC with lspci and dmesg on {node}; if it was taken out on purpose, run `rdmapulse baseline accept` \
         there and on its peers, and check it only against hosts that are built like it"
    )
}

pub(super) fn for_a_port_with_no_peer(node: &str, peer: &str) -> String {
    format!(
        "compare rdma.rails on {node} and {peer}; if the port is meant to have no peer, leave it out of rdma.devices on {node}"
    )
}

/// `is_silent` says that its pairs cannot even reach their peer's daemon.
pub(super) fn next_step(culprit: Culprit, symptom: Symptom, is_silent: bool) -> String {
    let node = culprit.node().unwrap_or_default();
    match (culprit, symptom) {
        (_, Symptom::Regressed) => {
            "undo what changed; if the new latency is as it should be, run `rdmapulse baseline accept` on those hosts".into()
        }
        (_, Symptom::Slower) => format!(
            "run `rdmapulse doctor` on {node} and on a healthy node, and compare firmware, PCIe link, GPU pairing and power settings"
        ),
        (Culprit::Nic(_) | Culprit::Node(_), _) if is_silent => {
            format!("check that {node} is up, that rdmapulse runs there, and that no firewall blocks its control port")
        }
        (_, _) if is_silent => "check that rdmapulse runs on those nodes, and that no firewall blocks the control port".into(),
        (Culprit::Nic(_), _) => format!("run `rdmapulse doctor` on {node}, then check that port's cable, optics and switch port"),
        (Culprit::Node(_), _) => {
            format!("all its rails suffer, so look at the host: run `rdmapulse doctor` and `dmesg` on {node}, and check its load")
        }
        (Culprit::Rail(_), _) => {
            "check that rail's switches and subnet manager; with only two nodes, it may be either one's NIC".into()
        }
        (Culprit::Fleet, _) => "look for what all nodes share: a rollout, the config's deadline, or the fabric's routing".into(),
        (Culprit::SpineOnRail(_) | Culprit::Spine, _) => "check the spine switches, their routing and their congestion".into(),
        (Culprit::ZoneOnRail(..) | Culprit::Zone(_), _) => "check that zone's leaf switches and their power".into(),
        (Culprit::UplinksOnRail(..) | Culprit::Uplinks(_), _) => "check the links from that zone's leaves to the spines".into(),
        (Culprit::Pair(_), _) => {
            "their other pairs are well, so suspect one route; run `rdmapulse probe` on both and two neighbours, and set \
             flow_labels to cover more routes"
                .into()
        }
    }
}
