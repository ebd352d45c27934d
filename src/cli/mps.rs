//! Makes the process a safe MPS client: it joins only as the config allows, and never ends while its kernel runs.
#![allow(unsafe_code)]

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::signals::is_caught;
use crate::config::Config;
use crate::engine::gpu::cuda::mps::{membership, settle};
use crate::engine::gpu::cuda::running_kernels::KERNELS;

/// Decides whether to join. Call it before the process starts a thread.
pub(super) fn join_as_allowed(config: &Config) -> std::io::Result<()> {
    // SAFETY: every command calls this first, from the only thread.
    unsafe { settle(config.gpu.mps) };
    if membership().joined.is_none() {
        return Ok(());
    }
    let ignored = ignored_signals();
    let mut signals =
        Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM].iter().filter(|&signal| ignored >> (signal - 1) & 1 == 0))?;
    let defer = move || {
        for signal in signals.forever().filter(|&signal| !is_caught(signal)) {
            KERNELS.close();
            let _ = emulate_default_handler(signal);
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(defer).map(drop)
}

/// A mask of the signals that the process was started to ignore, as by `nohup`.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok()).unwrap_or(0)
}

/// Waits for the running kernels of an MPS client when it is dropped, even by a panic.
pub(super) struct KernelsFinish;

impl Drop for KernelsFinish {
    fn drop(&mut self) {
        if membership().joined.is_some() {
            KERNELS.close();
        }
    }
}
