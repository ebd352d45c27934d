//! Reads what there is to know of MPS, and of the loops that the probe must not stall.

use std::path::PathBuf;

use crate::base::error::Problem;
use crate::config::Config;
use crate::daemon::loops::claims::{self, GpuClaim};
use crate::engine::gpu::cuda::mps::membership;
use crate::host::gpus::GpuInfo;
use crate::host::mps::{ControlSocket, is_listening};

#[derive(Clone, Debug, Default)]
pub struct MpsFacts {
    pub pipe_directory: PathBuf,
    pub control: Option<ControlSocket>,
    /// Why the control daemon is not joined.
    pub objection: Option<Problem>,
    /// For each GPU that is left to a loop, why.
    pub avoided: Vec<Problem>,
}

impl MpsFacts {
    pub(super) fn read(config: &Config, gpus: &[GpuInfo]) -> Self {
        let (pipe_directory, claims) = (membership().pipe_directory.clone(), GpuClaim::read_all(config));
        let is_there = |it: &ControlSocket| config.gpu.mps.objection(it).is_some() || is_listening(&pipe_directory);
        let control = ControlSocket::find(&pipe_directory).filter(is_there);
        Self {
            pipe_directory,
            control,
            objection: control.and_then(|control| config.gpu.mps.objection(&control)),
            avoided: gpus.iter().filter_map(|gpu| claims::objection(config, &claims, gpu)).collect(),
        }
    }
}
