//! Checks of RDMA devices and their ports.

use super::finding::{Finding, check_uniform};
use super::placement::pcie_links;
use crate::host::port::{LinkLayer, PortState};
use crate::tools::doctor::facts::Facts;
use crate::tools::doctor::report::{NO_USABLE_PORT, PortReport, Status};

const FULL_MEMBER: u16 = 0x8000;
/// What Linux sets aside for RoCE's headers in an Ethernet frame.
const ROCE_HEADERS: u32 = 96;

fn no_port() -> Finding {
    Finding::unknown(NO_USABLE_PORT)
}

/// An unusable port is a warning while another port is usable, and otherwise a failure.
fn unusable_port_status(facts: &Facts) -> Status {
    if facts.usable_ports().next().is_some() { Status::Warn } else { Status::Fail }
}

pub(super) fn ports(facts: &Facts) -> Finding {
    let status = unusable_port_status(facts);
    let findings = facts.report.ports().map(|(name, device, port)| {
        let finding = match &port.problem {
            None if device.software => Finding::pass("usable, but Soft-RoCE times the Linux kernel and no NIC"),
            None => Finding::pass("usable"),
            Some(problem) if status == Status::Fail || facts.capable.contains(&device.name) => {
                Finding::of_problem(status, problem)
            }
            // A device that could never run the probe is no fault, as long as another one is usable.
            Some(problem) => Finding::pass(format!("left out, as {}", problem.cause)),
        };
        (name, finding)
    });
    Finding::about(findings).unwrap_or_else(|| {
        Finding::new(Status::Fail, "no RDMA port").with_fix(
            "load the NIC's driver (mlx5_ib for a ConnectX), and in a container pass the device in; \
             without a NIC, Soft-RoCE works: rdma link add rxe0 type rxe netdev INTERFACE; \
             `rdmapulse demo` needs neither",
        )
    })
}

pub(super) fn gids(facts: &Facts) -> Finding {
    let judge = |port: &PortReport| match (port.chosen_gid(), &port.problem) {
        _ if port.link_layer != Some(LinkLayer::Ethernet) => Finding::pass("addressed by LID"),
        (None, _) if port.gids.is_none() => Finding::unknown("the GID table cannot be read"),
        (None, Some(problem)) => Finding::of_problem(unusable_port_status(facts), problem),
        (None, None) => Finding::new(unusable_port_status(facts), "the port has no usable GID"),
        (Some(gid), _) if gid.routable => Finding::pass(format!("RoCE v2 at index {}", gid.index)),
        (Some(gid), _) if gid.v2 => Finding::warn(
            format!("the best GID, at index {}, is link-local and crosses no router", gid.index),
            "give the port's network interface an IP address",
        ),
        (Some(gid), _) => Finding::warn(
            format!("only RoCE v1, at index {}, which crosses no router and needs v1 at the peer", gid.index),
            "enable RoCE v2 in the NIC's driver",
        ),
    };
    let ports = facts.report.ports().filter(|(_, device, port)| {
        let addressable = port.usable || port.link_layer == Some(LinkLayer::Ethernet);
        addressable && port.state == Some(PortState::Active) && facts.capable.contains(&device.name)
    });
    Finding::about(ports.map(|(name, _, port)| (name, judge(port)))).unwrap_or_else(no_port)
}

pub(super) fn pkeys(facts: &Facts) -> Finding {
    let judge = |port: &PortReport| {
        let keys = || port.pkeys.iter().flatten().filter(|&&key| key != 0);
        let list = keys().map(|key| format!("{key:#06x}")).collect::<Vec<_>>().join(", ");
        match port.pkeys {
            None if port.link_layer == Some(LinkLayer::Ethernet) => Finding::pass("RoCE has one partition"),
            None => Finding::unknown("no P_Key can be read"),
            Some(_) if keys().any(|key| key & FULL_MEMBER != 0) => Finding::pass(list),
            Some(_) => Finding::warn(
                format!("a limited member only ({list}), which reaches none but full members"),
                "have the subnet manager make the port a full member of a partition that its peers are in",
            ),
        }
    };
    Finding::about(facts.usable_ports().map(|(name, _, port)| (name, judge(port)))).unwrap_or_else(no_port)
}

pub(super) fn mtu(facts: &Facts) -> Finding {
    let mtu = |port: &PortReport| port.mtu.or_else(|| roce_mtu(port.netdev_mtu?)).map(|mtu| mtu.to_string());
    let ports = facts.usable_ports().map(|(name, _, port)| (port.link_layer, mtu(port), name));
    let fix = "a pair uses the smaller MTU of its ends, so give all ports of a fabric the same; \
               on RoCE, 4096 needs an interface MTU of 4200";
    check_uniform(ports, "RDMA MTU", fix).unwrap_or_else(no_port)
}

/// The largest RDMA MTU that fits a network interface's MTU.
fn roce_mtu(netdev_mtu: u32) -> Option<u32> {
    [4096, 2048, 1024, 512, 256].into_iter().find(|mtu| mtu + ROCE_HEADERS <= netdev_mtu)
}

pub(super) fn traffic_class(facts: &Facts) -> Finding {
    let configured = facts.live.map_or(0, |live| live.traffic_class);
    let judge = |is_real_roce: bool, forced: Option<u8>| match (forced, configured) {
        _ if !is_real_roce => Finding::pass("only a real RoCE port needs a class"),
        (Some(0), _) | (None, 0) => Finding::warn(
            "class 0, which on most RoCE fabrics is not the lossless queue that jobs use",
            "set rdma.traffic_class to your jobs' NCCL_IB_TC, and rdma.service_level to their NCCL_IB_SL",
        ),
        (None, class) => Finding::pass(format!("class {class}, from rdma.traffic_class")),
        (Some(forced), class) if class == 0 || class == forced => {
            Finding::pass(format!("class {forced}, which the host forces"))
        }
        (Some(forced), class) => Finding::warn(
            format!("the host forces class {forced} on all but the gpu engine's own queues, which send {class}"),
            "unset rdma.traffic_class",
        ),
    };
    let findings = facts.usable_ports().map(|(name, device, port)| {
        (name, judge(port.link_layer == Some(LinkLayer::Ethernet) && !device.software, port.forced_traffic_class))
    });
    Finding::about(findings).unwrap_or_else(no_port)
}

pub(super) fn link_rate(facts: &Facts) -> Finding {
    let ports = facts.usable_ports().map(|(name, device, port)| {
        let kind = (&device.model, &device.board, port.link_layer);
        (kind, port.rate_gbps.map(|rate| format!("{rate} Gb/s")), name)
    });
    let fix = "if these ports should match, check the slower one's cable and switch port";
    Finding::merge(check_uniform(ports, "rate", fix).into_iter().chain(pcie_links(facts))).unwrap_or_else(no_port)
}

pub(super) fn firmware(facts: &Facts) -> Finding {
    let devices = facts.report.devices.iter().filter(|it| !it.software && facts.capable.contains(&it.name));
    let devices = devices.map(|device| ((&device.model, &device.board), device.firmware.clone(), &device.name));
    let fix = "give boards of one kind the same firmware, or their latencies are not comparable";
    check_uniform(devices, "firmware", fix).unwrap_or_else(|| Finding::unknown("no InfiniBand or RoCE adapter"))
}

pub(super) fn nvswitch_management(facts: &Facts) -> Finding {
    let infiniband = |port: &PortReport| port.link_layer == Some(LinkLayer::Infiniband);
    let devices = facts.report.devices.iter().filter(|device| device.ports.iter().any(infiniband));
    let findings = devices.filter_map(|device| {
        let finding = match device.nvswitch_management {
            Some(false) => return None,
            Some(true) => Finding::pass("for NVSwitch management, and left out"),
            None => Finding::unknown("the mark of an NVSwitch management function cannot be read")
                .with_fix("on an HGX B200 or later, run doctor as root"),
        };
        Some((&device.name, finding))
    });
    Finding::about(findings).unwrap_or_else(|| Finding::pass("no device is marked as managing an NVSwitch"))
}
