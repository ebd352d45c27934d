//! Checks of the PCIe path between each NIC and its GPU.

use super::finding::Finding;
use crate::host::pci::{Iommu, PcieLink};
use crate::tools::doctor::facts::Facts;
use crate::tools::doctor::report::MatrixRow;

const NO_NIC: &str = "no usable NIC on a PCI bus";

/// Judges the links above each NIC, or gives `None` if the host shows none.
pub(super) fn pcie_links(facts: &Facts) -> Option<Finding> {
    let fix = if facts.is_virtual_machine {
        "the link belongs to the host of this virtual machine, so ask its operator to check the card and its slot"
    } else {
        "reseat the card and any riser, and check the slot's speed and bifurcation in the firmware"
    };
    let judge = |link: &PcieLink, is_own: bool| {
        let PcieLink { device, current, device_max, slot_max } = link;
        let subject = if is_own { "its PCIe link".into() } else { format!("the PCIe switch {device} above it") };
        let best = device_max.shared_with(slot_max.unwrap_or(*device_max));
        match slot_max {
            _ if best.shared_with(*current) == best && !is_own => None,
            _ if current == device_max => Some(Finding::pass(format!("PCIe {current}"))),
            _ if best.shared_with(*current) == best => Some(Finding::pass(format!(
                "PCIe {current}, which is all that its slot can do; the card can do {device_max}"
            ))),
            Some(_) => {
                Some(Finding::warn(format!("{subject} runs at {current}, though it and its slot can do {best}"), fix))
            }
            None => Some(Finding::unknown(format!(
                "{subject} runs at {current} of a possible {device_max}, and the host does not show its slot"
            ))),
        }
    };
    Finding::about(facts.pcie_links.iter().flat_map(|(name, links)| {
        let is_own = move |link: &PcieLink| links.last() == Some(link);
        links.iter().filter_map(move |link| Some((name, judge(link, is_own(link))?)))
    }))
}

pub(super) fn pairing(facts: &Facts) -> Finding {
    let fix = if facts.is_virtual_machine {
        "leave the NIC out of rdma.devices if it carries no GPU traffic, or ask for a virtual machine whose NICs \
         are beside its GPUs"
    } else {
        "move the NIC to its GPU's PCIe switch, or leave it out of rdma.devices if it carries no GPU traffic"
    };
    let judge = |row: &MatrixRow| match row.distance {
        Some(distance) if distance.is_poor() => {
            Finding::warn(format!("{distance}, so every ping crosses between host bridges"), fix)
        }
        Some(distance) => Finding::pass(distance.to_string()),
        None => Finding::unknown("the host does not tell their distance")
            .with_fix("if you know which GPU is nearest to each NIC, name it in gpu.map"),
    };
    let findings =
        facts.pairings().filter_map(|row| Some((format!("{} with GPU {}", row.device, row.gpu?), judge(row))));
    Finding::about(findings).unwrap_or_else(|| Finding::unknown(NO_NIC))
}

pub(super) fn iommu(facts: &Facts) -> Finding {
    let judge = |iommu: Option<Iommu>| match iommu {
        Some(Iommu::Off) => Finding::pass("behind no IOMMU"),
        Some(Iommu::Passthrough) => Finding::pass("the IOMMU passes DMA through"),
        Some(Iommu::Translating) => Finding::warn(
            "the IOMMU translates DMA, which can slow or break traffic between NIC and GPU",
            "boot with iommu=pt (iommu.passthrough=1 on Arm), unless the platform's guide asks for translation",
        ),
        None => Finding::unknown("the IOMMU's mode cannot be read"),
    };
    Finding::about(facts.iommu.iter().map(|(pci, &iommu)| (pci, judge(iommu))))
        .unwrap_or_else(|| Finding::unknown(NO_NIC))
}

pub(super) fn acs(facts: &Facts) -> Finding {
    let judge = |redirects: Option<bool>| match redirects {
        Some(false) => Finding::pass("ACS lets peers talk directly"),
        Some(true) => Finding::warn(
            "ACS sends traffic between NIC and GPU up to the CPU, which slows it or fails it with a protection error",
            "on bare metal, turn ACS off in the firmware, or on each such port: setpci -s PORT ECAP_ACS+0x6.w=0000",
        ),
        None => Finding::unknown("ACS cannot be read").with_fix("run doctor as root"),
    };
    Finding::about(facts.acs.iter().map(|(bridge, &redirects)| (bridge, judge(redirects)))).unwrap_or_else(|| {
        match facts.pairings().map(|row| row.distance).min() {
            None => Finding::unknown(NO_NIC),
            Some(None) => Finding::unknown("the host does not show the path between NIC and GPU"),
            Some(Some(_)) => Finding::pass("no NIC shares a PCIe switch with its GPU, so ACS changes no path"),
        }
    })
}
