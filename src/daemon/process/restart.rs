//! Replaces the daemon with a fresh copy of itself, under the same process id. Nothing else
//! makes libcuda close the driver's files, forget that a kernel has faulted, or join or leave an MPS server.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::CString;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_setfd};
use serde::{Deserialize, Serialize};

use super::mps::KernelsFinish;
use super::signals::StopRequest;
use crate::base::sync::lock;
use crate::daemon::node::Node;
use crate::daemon::state::pauses::Pauses;
use crate::engine::gpu::cuda::mps::membership;
use crate::host::mps::PIPE_VARIABLE;

const STATE_VARIABLE: &str = "RDMAPULSE_RESTART_STATE";

/// The state that is handed to the new process image. The same binary writes and reads it, so its format may change.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct RestartState {
    pid: u32,
    /// The name of the process, which would otherwise become that of `/proc/self/exe`.
    name: Option<CString>,
    /// The HTTP socket stays open throughout, so that no scrape is refused.
    listener: Option<RawFd>,
    /// How many restarts GPU faults have caused so far.
    faults: u32,
    pub(crate) pauses: Option<Pauses>,
    pub(crate) barred: BTreeSet<String>,
}

impl RestartState {
    /// How long to run before a fault may cause a restart. A GPU that keeps faulting is tried ever less often.
    pub(crate) fn fault_backoff(&self) -> Duration {
        Duration::from_secs(10 << self.faults.min(8))
    }
}

/// Takes over the state and the HTTP socket of the previous process image, if there was one. Call it only once, because
/// it takes ownership of the socket.
pub(crate) fn inherit() -> (RestartState, Option<TcpListener>) {
    let inherited =
        std::env::var(STATE_VARIABLE).ok().and_then(|text| serde_json::from_str::<RestartState>(&text).ok());
    let state = inherited.filter(|state| state.pid == std::process::id()).unwrap_or_default();
    if let Some(name) = &state.name {
        let _ = rustix::thread::set_name(name);
    }
    // SAFETY: this process left that descriptor open for itself, and nothing else owns it.
    let listener = state.listener.map(|descriptor| unsafe { TcpListener::from_raw_fd(descriptor) });
    (state, listener.filter(|listener| fcntl_setfd(listener, FdFlags::CLOEXEC).is_ok()))
}

/// Executes this binary again in the same process. It returns only if that fails, or if the daemon has been told to stop.
pub(crate) fn in_place(node: &Node, before: &RestartState, listener: OwnedFd, stop: StopRequest) -> anyhow::Result<()> {
    let gpus = &node.hardware().gpus;
    let state = RestartState {
        pid: std::process::id(),
        name: rustix::thread::name().ok(),
        listener: fcntl_setfd(&listener, FdFlags::empty()).ok().map(|()| listener.as_raw_fd()),
        faults: before.faults + u32::from(gpus.driver().is_poisoned()),
        pauses: Some(node.pauses()),
        barred: lock(&gpus.barred).clone(),
    };
    let mut arguments = std::env::args_os();
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0(arguments.next().unwrap_or_default())
        .args(arguments)
        .env(STATE_VARIABLE, serde_json::json!(state).to_string());
    command.env(PIPE_VARIABLE, &membership().pipe_directory);
    drop(KernelsFinish);
    if stop.close() {
        return Ok(());
    }
    Err(anyhow::Error::new(command.exec()).context("cannot restart in place; start rdmapulse again"))
}
