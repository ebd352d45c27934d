//! Makes the process a safe MPS client: it joins only as the config allows, and never ends while its kernel runs.
#![allow(unsafe_code)]

use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::cuda_check::{CudaStart, in_a_new_process_is};
use super::signals::{is_caught, not_ignored};
use crate::config::Config;
use crate::daemon::node::Node;
use crate::engine::gpu::cuda::mps::{membership, settle};
use crate::engine::gpu::cuda::running_kernels::KERNELS;

const CHECK_INTERVAL: Duration = Duration::from_secs(30);

/// Decides whether to join.
///
/// # Safety
/// No other thread may be running, since it changes the environment.
pub(crate) unsafe fn join_as_allowed(config: &Config) -> std::io::Result<()> {
    // SAFETY: the caller's promise.
    unsafe { settle(config.gpu.mps) };
    if membership().joined.is_none() {
        return Ok(());
    }
    let mut signals = Signals::new(not_ignored(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM]))?;
    let defer = move || {
        for signal in signals.forever().filter(|&signal| !is_caught(signal)) {
            KERNELS.close();
            let _ = emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(defer).map(drop)
}

/// Completes once the control daemon has been told to quit. It then waits for its last client, and shows that only by
/// turning new ones away. So a new process asks now and then, but never beside a running loop, which it waits for too.
pub(crate) async fn told_to_quit(node: &Node) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let is_client = node.hardware().gpus.last_listed().iter().any(|gpu| gpu.mps.is_some());
        if is_client && !node.has_running_loop() && in_a_new_process_is(CudaStart::TurnedAwayByMps).await {
            return;
        }
    }
}

/// Waits for the running kernels of an MPS client when it is dropped, even by a panic.
pub(crate) struct KernelsFinish;

impl Drop for KernelsFinish {
    fn drop(&mut self) {
        if membership().joined.is_some() {
            KERNELS.close();
        }
    }
}
