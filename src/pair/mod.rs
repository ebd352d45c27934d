//! A pair's life: dialling, answering, bursts on schedule, and recovery.

pub mod answer;
mod held;
pub mod initiator;
pub mod paths;
pub mod penalty;
pub mod series;
pub mod session;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

pub use held::blocking;
use tokio::sync::watch;

use crate::config::PeerAddress;
use crate::control::key::Key;
use crate::engine::rig::Rig;
use crate::fault::{ErrorKind, Fault, Result, lock};
use series::Labels;

/// What a local port can do now. When it changes, every session on the port ends.
#[derive(Clone)]
pub enum PortState {
    /// Its engine is being chosen.
    Starting,
    /// It can make links.
    Ready(Arc<Rig>),
    /// It is paused until then.
    Paused(Instant),
    /// It cannot be used.
    Failed(Fault),
}

/// Follows a port.
pub type PortWatch = watch::Receiver<PortState>;

/// Who this node is to its peers.
pub struct Identity {
    /// Its name.
    pub node: String,
    /// Random for each process.
    pub instance: u64,
    /// The key for new connections.
    pub key: Mutex<Key>,
    claims: Mutex<BTreeMap<Labels, Weak<PeerAddress>>>,
}

impl Identity {
    /// A new instance of `node`.
    pub fn new(node: String, key: Key) -> Self {
        Self { node, instance: fastrand::u64(..), key: key.into(), claims: Mutex::default() }
    }

    /// Reserves labels for as long as `address` lives. Two series alike would spoil a whole scrape.
    fn claim(&self, labels: &Labels, address: &Arc<PeerAddress>) -> Result<()> {
        let mut claims = lock(&self.claims);
        claims.retain(|_, holder| holder.upgrade().is_some_and(|holder| !Arc::ptr_eq(&holder, address)));
        if let Some(holder) = claims.get(labels).and_then(Weak::upgrade).filter(|holder| holder != address) {
            return Err(ErrorKind::Handshake.because(format!(
                "{address} and {holder} both answer as {}; list each peer once, and give each node its own name",
                labels.peer
            )));
        }
        claims.insert(labels.clone(), Arc::downgrade(address));
        Ok(())
    }
}
