//! Counts the control connections that peers have made.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use strum::EnumCount;
use tokio::sync::Notify;
use tracing::warn;

use crate::base::sync::lock;
use crate::daemon::control::handshake::{Reason, Refusal};
use crate::daemon::pair::admission::Admission;

/// A scanner or a peer with the wrong key must not fill the log.
const WARN_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Connections {
    pub(super) answering: AtomicU64,
    /// Refused connections, indexed by [`Reason`].
    pub(super) refused: [AtomicU64; Reason::COUNT],
    /// Notified when the last connection that was being answered has closed.
    pub(super) all_closed: Notify,
    pub(super) admission: Admission,
    warned_at: Mutex<[Option<Instant>; Reason::COUNT]>,
}

impl Connections {
    pub(super) fn refuse(&self, Refusal { reason, fault }: Refusal) {
        self.refused[reason as usize].fetch_add(1, Relaxed);
        let warned_at = &mut lock(&self.warned_at)[reason as usize];
        if warned_at.is_none_or(|at| at.elapsed() > WARN_EVERY) {
            *warned_at = Some(Instant::now());
            warn!(reason = <&str>::from(reason), "refused a control connection: {fault}");
        }
    }
}
