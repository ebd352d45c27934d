//! Turns a failed CUDA call into a message with a fix.

use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

use crate::base::error::{ErrorKind, Fault, Result};

// The actions whose failure has a fix of its own.
pub(super) const MAP_DOORBELL: &str = "map the NIC's doorbell into the GPU";
pub(super) const EXPORT: &str = "export GPU memory as a dma-buf";
pub(super) const EXPORT_FOR_DATA_DIRECT: &str = "export GPU memory for Data Direct";

/// Says what was being done when a CUDA call failed.
pub(super) trait CudaResultExt<T> {
    fn or_cannot(self, what: &str) -> Result<T>;
}

fn fault(what: &str, status: CUresult) -> Fault {
    let fix = match status {
        CUresult::CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED => "; another GPU's context has yet to let go of it",
        _ if what == MAP_DOORBELL => {
            "; load nvidia with NVreg_RegistryDwords=\"PeerMappingOverride=1;\", or grant CAP_SYS_ADMIN"
        }
        _ if what == EXPORT => "; it needs NVIDIA's open kernel modules, 515 or later",
        _ if what == EXPORT_FOR_DATA_DIRECT => "; it needs NVIDIA's open kernel modules, 570 or later",
        CUresult::CUDA_ERROR_MPS_CONNECTION_FAILED
        | CUresult::CUDA_ERROR_MPS_RPC_FAILURE
        | CUresult::CUDA_ERROR_MPS_SERVER_NOT_READY
        | CUresult::CUDA_ERROR_MPS_MAX_CLIENTS_REACHED
        | CUresult::CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED
        | CUresult::CUDA_ERROR_MPS_CLIENT_TERMINATED => {
            "; see the MPS control daemon's log, or set gpu.mps = \"never\""
        }
        CUresult::CUDA_ERROR_SYSTEM_NOT_READY => {
            "; the NVSwitches are not set up yet: start nvidia-fabricmanager, and the daemon takes up the GPU by itself"
        }
        CUresult::CUDA_ERROR_NO_DEVICE => "; give this process the GPUs, and check CUDA_VISIBLE_DEVICES",
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => "; rdmapulse needs 300 MiB of GPU memory",
        CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => "; install driver 535 or later",
        CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND => "; install the driver's libnvidia-ptxjitcompiler",
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => "; the driver was replaced: restart rdmapulse",
        _ => "",
    };
    ErrorKind::Cuda.because(format!("cannot {what}: {status:?} ({}){fix}", status as u32))
}

impl<T> CudaResultExt<T> for std::result::Result<T, DriverError> {
    fn or_cannot(self, what: &str) -> Result<T> {
        self.map_err(|error| fault(what, error.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doorbell_that_cannot_be_mapped_names_the_driver_setting() {
        let message = fault(MAP_DOORBELL, CUresult::CUDA_ERROR_NOT_PERMITTED).message;
        assert!(message.contains("(800)") && message.contains("PeerMappingOverride=1"), "{message}");
    }
}
