//! What the watcher of loops shares with the rest of a node.

use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::claims::GpuClaim;
use super::series::LoopSeries;
use super::snapshot::RefusedLoop;

pub(crate) struct LoopRegistry {
    /// In the order of their names.
    pub(crate) series: Mutex<Vec<Arc<Mutex<LoopSeries>>>>,
    pub(crate) refused: Mutex<Vec<RefusedLoop>>,
    pub(crate) claims: watch::Sender<Vec<GpuClaim>>,
}

impl LoopRegistry {
    /// The claims are known from the start, so that no port takes a loop's GPU even for its self-test.
    pub(crate) fn new(claims: Vec<GpuClaim>) -> Self {
        Self { series: Mutex::default(), refused: Mutex::default(), claims: watch::Sender::new(claims) }
    }
}
