//! A pair's life: dialling, answering, bursts on schedule, and recovery.

pub mod allowance;
pub mod answer;
mod held;
pub mod initiator;
pub mod paths;
pub mod penalty;
mod rail;
pub mod rollup;
pub mod series;
pub mod session;
pub mod snapshot;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use series::Labels;
use tokio::sync::watch;

use crate::control::key::Keyring;
use crate::engine::rig::Rig;
use crate::fault::{ErrorKind, Fault, Result, lock};
use crate::journal::Fields;
use crate::mesh::Member;
use crate::nic::Nic;
use crate::nic::port::PortInfo;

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

impl PortState {
    /// Its fault, if that is a driver which has not returned.
    fn hang(&self) -> Option<Fault> {
        match self {
            Self::Failed(fault) if fault.kind == ErrorKind::Stalled => Some(fault.clone()),
            _ => None,
        }
    }
}

/// Follows a port.
pub type PortWatch = watch::Receiver<PortState>;

/// A local port, as pairs use it.
#[derive(Clone)]
pub struct LocalPort {
    /// The device.
    pub nic: Arc<dyn Nic>,
    /// What it can do.
    pub state: PortWatch,
    /// What it runs on, from before it is ready.
    pub environment: watch::Receiver<Fields>,
    /// How it last described itself, which tells its rail while it is down.
    pub last_seen: Arc<Mutex<Option<PortInfo>>>,
}

/// The far end of a pair. Its address may change while the pair lives.
pub type Peer = Arc<Mutex<Member>>;

/// Who this node is to its peers.
pub struct Identity {
    /// Its name.
    pub node: String,
    /// Random for each process.
    pub instance: u64,
    /// The keys in force.
    pub keys: watch::Sender<Keyring>,
    claims: Mutex<BTreeMap<Labels, Weak<Mutex<Member>>>>,
}

impl Identity {
    /// A new instance of `node`.
    pub fn new(node: String, keys: Keyring) -> Self {
        Self { node, instance: fastrand::u64(..), keys: watch::Sender::new(keys), claims: Mutex::default() }
    }

    /// Reserves labels for as long as `peer` lives. Two series alike would spoil a whole scrape.
    fn claim(&self, labels: &Labels, peer: &Peer) -> Result<()> {
        let (mut claims, name) = (lock(&self.claims), lock(peer).name.clone());
        let holder = claims.get(labels).and_then(Weak::upgrade).map(|holder| lock(&holder).name.clone());
        if let Some(holder) = holder.filter(|holder| *holder != name) {
            return Err(ErrorKind::Handshake.because(format!(
                "{name} and {holder} both answer as {}; list each peer once, and give each node its own name",
                labels.peer
            )));
        }
        claims.retain(|_, holder| holder.strong_count() > 0 && holder.as_ptr() != Arc::as_ptr(peer));
        claims.insert(labels.clone(), Arc::downgrade(peer));
        Ok(())
    }
}
