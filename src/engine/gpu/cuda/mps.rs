//! Whether this process is a client of an MPS control daemon.
//!
//! CUDA joins whichever control daemon it finds when it starts, and stays for the life of the process image. So the
//! choice is made once, and only a restart in place changes it.
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::host::mps::{ControlSocket, MpsPolicy, PIPE_VARIABLE, pipe_directory};

static MEMBERSHIP: OnceLock<MpsMembership> = OnceLock::new();

/// The choice that was made.
pub struct MpsMembership {
    /// Where the user said that the control daemon is.
    pub pipe_directory: PathBuf,
    pub policy: MpsPolicy,
    pub joined: Option<ControlSocket>,
}

impl MpsMembership {
    fn under(policy: MpsPolicy) -> Self {
        let pipe_directory = pipe_directory();
        Self { joined: policy.choose(&pipe_directory), pipe_directory, policy }
    }

    /// Whether the control daemon has come, gone or been replaced since, or `policy` would choose otherwise.
    pub fn is_outdated(&self, policy: MpsPolicy) -> bool {
        policy.choose(&self.pipe_directory) != self.joined
    }
}

/// Makes the choice, and keeps CUDA from any control daemon that was not chosen.
///
/// # Safety
/// No other thread may be running, since it changes the environment.
pub unsafe fn settle(policy: MpsPolicy) {
    if MEMBERSHIP.get_or_init(|| MpsMembership::under(policy)).joined.is_none() {
        // SAFETY: the caller's promise. No socket can be below this path.
        unsafe { std::env::set_var(PIPE_VARIABLE, "/dev/null") };
    }
}

/// The choice. A program that has made none joins any control daemon, as CUDA does.
pub fn membership() -> &'static MpsMembership {
    MEMBERSHIP.get_or_init(|| MpsMembership::under(MpsPolicy::Always))
}
