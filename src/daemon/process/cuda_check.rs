//! Asks how CUDA starts in a new process. That tells what this one cannot find out, since CUDA keeps its first answer.

use std::process::{Command, ExitCode};
use std::time::Duration;

use cudarc::driver::sys::CUresult;

use crate::base::blocking;
use crate::engine::gpu::cuda::list::start_cuda;

/// The exit statuses of the hidden command `cuda-check`.
#[derive(Clone, Copy)]
pub(super) enum CudaStart {
    Works = 0,
    Fails = 8,
    /// An MPS control daemon does that once it has been told to quit.
    TurnedAwayByMps = 9,
}

/// The hidden command `cuda-check`.
pub(crate) fn check() -> ExitCode {
    let start = match start_cuda() {
        CUresult::CUDA_SUCCESS => CudaStart::Works,
        CUresult::CUDA_ERROR_MPS_CONNECTION_FAILED => CudaStart::TurnedAwayByMps,
        _ => CudaStart::Fails,
    };
    ExitCode::from(start as u8)
}

fn run_check() -> Option<i32> {
    let mut child = Command::new("/proc/self/exe").arg("cuda-check").spawn().ok()?;
    let mut polls = (0..300).map(|_| std::thread::sleep(Duration::from_millis(100)));
    let status = polls.find_map(|()| child.try_wait().ok().flatten());
    // It launches no kernel, so ending one that has been kept waiting is safe.
    let _ = child.kill().and_then(|()| child.wait());
    status?.code()
}

pub(super) async fn in_a_new_process_is(wanted: CudaStart) -> bool {
    blocking::spawn(run_check).await == Ok(Some(wanted as i32))
}
