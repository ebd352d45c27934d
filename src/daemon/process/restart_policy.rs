//! When the daemon must restart in place, to let go of the NVIDIA driver or to start it again.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, interval_at, sleep};
use tracing::{info, warn};

use super::cuda_check::{CudaStart, in_a_new_process_is};
use super::mps;
use crate::daemon::node::Node;
use crate::engine::gpu::cuda::list::waits_for_fabric_manager;
use crate::engine::gpu::cuda::mps::membership;
use crate::engine::kinds::Engine;

const CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// Completes when `node` should restart. `paused` tells of each pause of the whole node. A fault of a GPU is acted on
/// only after `fault_backoff`.
pub(crate) async fn restart_is_due(node: &Node, paused: &Notify, fault_backoff: Duration) {
    let driver = node.hardware().gpus.driver();
    let mut checks = interval_at(Instant::now() + fault_backoff, CHECK_INTERVAL);
    let mut mps_quits = Box::pin(mps::told_to_quit(node));
    let mut fabric_manager_is_ready = Box::pin(fabric_manager_has_started());
    loop {
        let is_wanted = tokio::select! {
            // libcuda keeps the driver in use until the process image ends, with or without a context.
            () = paused.notified() => driver.holds_device_files(),
            () = &mut mps_quits => {
                mps_quits.set(mps::told_to_quit(node));
                true
            }
            () = &mut fabric_manager_is_ready => {
                fabric_manager_is_ready.set(fabric_manager_has_started());
                true
            }
            _ = checks.tick() => driver.is_poisoned() || mps_has_changed(node),
        };
        if is_wanted && can_restart(node) {
            return;
        }
    }
}

/// Completes once CUDA works in a new process, while in this one it still says that the fabric manager is not ready.
async fn fabric_manager_has_started() {
    loop {
        sleep(CHECK_INTERVAL).await;
        if waits_for_fabric_manager() && in_a_new_process_is(CudaStart::Works).await && waits_for_fabric_manager() {
            return info!("the fabric manager is ready");
        }
    }
}

/// Whether the MPS control daemon has come or gone.
fn mps_has_changed(node: &Node) -> bool {
    let config = node.config();
    let is_relevant = config.gpu.engine.0 != Some(Engine::Cpu) && !node.is_paused()
        || node.hardware().gpus.driver().holds_device_files();
    let has_changed = is_relevant && membership().is_outdated(config.gpu.mps);
    if has_changed {
        info!("the MPS control daemon to use has changed");
    }
    has_changed
}

/// Whether the config still loads. A restart reads it again, and would exit on a bad one.
fn can_restart(node: &Node) -> bool {
    node.reread()
        .inspect_err(|why| warn!("cannot let go of the NVIDIA driver until the config is mended: {why}"))
        .is_ok()
}
