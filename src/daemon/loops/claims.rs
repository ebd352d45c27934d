//! The GPUs on which loops run. Processes take turns on a GPU, so a kernel of the probe would stall them.

use std::collections::BTreeSet;

use super::ring_files::{self, RingFile};
use crate::base::error::Problem;
use crate::config::Config;
use crate::config::control_loop::ControlLoop;
use crate::host::gpus::{GpuInfo, uuid_text};
use crate::measure::loops::layout::Header;

/// A loop that has reported from a GPU.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuClaim {
    pub name: String,
    pub uuid: String,
    /// The id of its MPS control socket, if it is a client.
    pub mps: Option<[u64; 2]>,
}

impl GpuClaim {
    pub(crate) fn of(name: &str, header: &Header) -> Option<Self> {
        Some(Self { name: name.into(), uuid: uuid_text(header.gpu_uuid?), mps: header.mps_control })
    }

    /// The claims of the rings in `loop_dir` now, in order. A ring beyond `limits.loops` has none.
    pub fn read_all(config: &Config) -> Vec<Self> {
        let listed = BTreeSet::from_iter(config.loops.iter().map(|it| it.name.clone()));
        let found = ring_files::list(&config.loop_dir).0;
        let read = |name: &String| Some(Self::of(name, &RingFile::open(&config.loop_dir, name)?.ok()?.header));
        let unlisted = found.difference(&listed).filter_map(read).take(config.limits.loops.into());
        BTreeSet::from_iter(listed.iter().filter_map(read).chain(unlisted).flatten()).into_iter().collect()
    }
}

/// Why a kernel on `gpu` would stall a loop, with the fix, if it would.
pub fn objection(config: &Config, claims: &[GpuClaim], gpu: &GpuInfo) -> Option<Problem> {
    let is_apart = |claim: &&GpuClaim| claim.uuid == gpu.uuid && (gpu.mps.is_none() || claim.mps != gpu.mps);
    let reported = claims.iter().find(is_apart).map(|claim| &claim.name);
    // Whether a loop that has not reported yet will be an MPS client too is known only once it has.
    let is_expected_there = |it: &&ControlLoop| gpu.mps.is_none() && it.gpu.as_ref().is_some_and(|it| it.matches(gpu));
    let name = reported.or(config.loops.iter().find(is_expected_there).map(|it| &it.name))?;
    (!config.gpu.stall_loops).then(|| {
        let cause = format!("GPU {} runs the loop {name}, which a kernel would stall", gpu.index);
        Problem::new(cause, "make both clients of one MPS server, or set gpu.spare")
    })
}
