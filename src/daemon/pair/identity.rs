//! Who this node is to its peers, and which labels its pairs have taken.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tokio::sync::watch;

use super::labels::Labels;
use crate::base::error::{ErrorKind, Result};
use crate::base::sync::lock;
use crate::daemon::control::key::Keyring;
use crate::daemon::control::message::PageAddress;
use crate::daemon::members::member::Member;

/// The far end of a pair. Its address may change while the pair lives.
pub type Peer = Arc<Mutex<Member>>;

/// Who this node is to its peers.
pub struct Identity {
    pub node: String,
    /// Random for each process.
    pub instance: u64,
    /// The keys in force.
    pub keys: watch::Sender<Keyring>,
    /// Where its status page is served, once it is.
    pub page: OnceLock<PageAddress>,
    pub(super) claims: Mutex<BTreeMap<Labels, Weak<Mutex<Member>>>>,
}

impl Identity {
    pub fn new(node: String, keys: Keyring) -> Self {
        Self {
            node,
            instance: fastrand::u64(..),
            keys: watch::Sender::new(keys),
            page: OnceLock::new(),
            claims: Mutex::default(),
        }
    }

    /// The same node with no labels taken, for pairs that are never exported.
    pub fn without_claims(&self) -> Self {
        Self { instance: self.instance, ..Self::new(self.node.clone(), *self.keys.borrow()) }
    }

    /// Whether another entry of the list than `peer` has answered as `node`.
    pub(super) fn has_other_entry_for(&self, node: &str, peer: &Peer) -> bool {
        let (claims, name) = (lock(&self.claims), lock(peer).name.clone());
        let holders = claims.iter().filter(|(labels, _)| labels.peer == node);
        holders.filter_map(|(_, holder)| holder.upgrade()).any(|holder| lock(&holder).name != name)
    }

    /// Reserves `labels` for as long as `peer` lives. Two series with the same labels would spoil a whole scrape.
    pub(super) fn claim(&self, labels: &Labels, peer: &Peer) -> Result<()> {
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
