//! What a local port can do now, as the pairs on it see that.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::watch;

use crate::base::error::{ErrorKind, Fault};
use crate::engine::port_engine::PortEngine;
use crate::measure::conditions::PortConditions;
use crate::measure::fields::Fields;
use crate::measure::stats::counts::Slo;
use crate::rdma::nic::Nic;
use crate::rdma::route::PortInfo;

/// What a local port can do now. When it changes, every session on the port ends.
#[derive(Clone)]
pub enum PortState {
    /// Its engine is being chosen.
    Starting,
    /// It can make links.
    Ready(Arc<PortEngine>),
    /// It is paused until then.
    Paused(Instant),
    Failed(Fault),
}

impl PortState {
    /// The port's fault, if a call into its driver has not returned.
    pub(crate) fn hang(&self) -> Option<Fault> {
        match self {
            Self::Failed(fault) if fault.kind == ErrorKind::Stalled => Some(fault.clone()),
            _ => None,
        }
    }
}

pub type PortWatch = watch::Receiver<PortState>;

/// Counts the paths of a port that are connected in either role, or that have worked and whose peers are away on purpose.
#[derive(Clone, Default)]
pub struct ReachedPeers(Arc<AtomicUsize>);

/// One path counts for as long as this lives.
pub(crate) struct Reached(ReachedPeers);

impl ReachedPeers {
    pub(crate) fn add(&self) -> Reached {
        self.0.fetch_add(1, Relaxed);
        Reached(self.clone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}

impl Drop for Reached {
    fn drop(&mut self) {
        let Self(ReachedPeers(count)) = self;
        count.fetch_sub(1, Relaxed);
    }
}

/// A local port, as pairs use it.
#[derive(Clone)]
pub struct LocalPort {
    pub nic: Arc<dyn Nic>,
    pub state: PortWatch,
    /// What the port runs on. It is set before the port becomes ready.
    pub environment: watch::Receiver<Fields>,
    /// Its clocks, its job and its load, as they were last read.
    pub conditions: Arc<Mutex<PortConditions>>,
    /// What has become of the pings of its loopback over the window.
    pub loopback: Arc<Mutex<Slo>>,
    pub reached: ReachedPeers,
    /// How it last described itself, which tells its rail while it is down.
    pub last_seen: Arc<Mutex<Option<PortInfo>>>,
}
