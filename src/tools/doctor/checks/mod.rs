//! Judges the facts. Nothing here reads the host.

mod fabric;
mod finding;
mod gpu;
mod mps;
mod placement;
mod system;

use finding::Finding;

use super::facts::Facts;
use super::report::{Check, NO_GPU};

type Judge = fn(&Facts) -> Finding;

const HOST_CHECKS: [(&str, Judge); 12] = [
    ("rdma-ports", fabric::ports),
    ("verbs", system::verbs),
    ("gids", fabric::gids),
    ("pkeys", fabric::pkeys),
    ("mtu", fabric::mtu),
    ("traffic-class", fabric::traffic_class),
    ("link-rate", fabric::link_rate),
    ("firmware", fabric::firmware),
    ("nvswitch-management", fabric::nvswitch_management),
    ("memlock", system::memlock),
    ("versions", system::versions),
    ("gpu", gpu::presence),
];

const GPU_CHECKS: [(&str, Judge); 9] = [
    ("gpu-driver", gpu::driver_fit),
    ("gpu-mode", gpu::mode),
    ("gpu-power", gpu::idle_power),
    ("mps", mps::sharing),
    ("gpu-memory", gpu::memory),
    ("peer-mapping", gpu::peer_mapping),
    ("gpu-nic-pairing", placement::pairing),
    ("iommu", placement::iommu),
    ("acs", placement::acs),
];

/// Every check, whether or not it applies, so that scripts find the same ones on each host.
pub(super) fn all(facts: &Facts) -> Vec<Check> {
    let host_findings = HOST_CHECKS.map(|(id, judge)| (id, judge(facts)));
    let no_gpu = facts.report.gpus.is_empty();
    let gpu_findings = GPU_CHECKS.map(|(id, judge)| (id, if no_gpu { Finding::unknown(NO_GPU) } else { judge(facts) }));
    let check = |(id, Finding { status, detail, fix }): (&str, _)| Check { id: id.into(), status, detail, fix };
    host_findings.into_iter().chain(gpu_findings).map(check).collect()
}
