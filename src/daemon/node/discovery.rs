//! Follows the peers file and DNS, and works out whom this node probes.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Node;
use crate::base::address::PeerAddress;
use crate::base::host_ranges::MAX_HOSTS;
use crate::base::sync::lock;
use crate::daemon::control::channel::Channel;
use crate::daemon::control::key::Keyring;
use crate::daemon::members::dns::NodeName;
use crate::daemon::members::sources::{NOT_LISTED, log_notes, log_problem, membership, read_file};
use crate::daemon::pair::session::ask_node_info;

const MAX_CONCURRENT_QUERIES: usize = 32;
/// Addresses that are not reached in this time are asked first in the next round.
const QUERY_ROUND_TIMEOUT: Duration = Duration::from_secs(5);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Resolves a name. A node that listens on IPv4 assumes that its peers do too, and so prefers their IPv4 addresses.
async fn look_up(PeerAddress { host, port }: &PeerAddress, own: SocketAddr) -> Result<BTreeSet<SocketAddr>, String> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host.as_str(), *port))).await;
    let addresses =
        found.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| format!("peers.dns {host}: {error}"))?;
    let mut addresses: BTreeSet<_> = addresses.take(MAX_HOSTS).collect();
    if own.is_ipv4() && addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    Ok(addresses)
}

async fn ask_name(address: SocketAddr, keys: Keyring) -> Option<NodeName> {
    let (_, about) = ask_node_info(Channel::dial(&address.into(), keys).await.ok()?).await.ok()?;
    Some(NodeName { node: about.node, zone: about.zone })
}

impl Node {
    /// Looks the name up, and asks its addresses who they are.
    async fn follow_dns(&self, name: &PeerAddress, linger: Duration) {
        let (found, chosen) = (look_up(name, self.address).await, self.membership.borrow().chosen.clone());
        if self.config().peers.dns.as_ref() != Some(name) {
            return;
        }
        let addresses = {
            let mut sources = lock(&self.sources);
            found.iter().for_each(|addresses| sources.dns_members.set_addresses(addresses, linger, Instant::now()));
            log_problem(&mut sources.dns_problem, found.err(), "peers.dns");
            sources.dns_members.addresses_to_ask(&chosen)
        };
        let keys = *self.identity.keys.borrow();
        let query = async |address| {
            let node_name = ask_name(address, keys).await;
            lock(&self.sources).dns_members.record_reply(address, node_name, Instant::now());
        };
        let _ = timeout(
            QUERY_ROUND_TIMEOUT,
            futures_util::stream::iter(addresses).for_each_concurrent(MAX_CONCURRENT_QUERIES, query),
        )
        .await;
    }

    /// Keeps the pairs in line with the file and DNS, for ever.
    pub(super) async fn discover(self: Arc<Self>) {
        let mut configs = self.config.subscribe();
        loop {
            let config = configs.borrow_and_update().clone();
            if let Some(name) = &config.peers.dns {
                self.follow_dns(name, config.peers.linger).await;
            }
            if config.peers.dns.is_some() || config.peers.file.is_some() || lock(&self.discovered).is_none() {
                let _guard = self.change_lock.lock().await;
                if self.choose_peers(false).await {
                    self.run_pairs();
                }
            }
            let wait = lock(&self.sources).reread_after().unwrap_or(Duration::MAX).min(config.peers.refresh);
            tokio::select! {
                () = sleep(wait) => {}
                _ = configs.changed() => {}
            }
        }
    }

    /// Reads the peers file, and chooses again if the members or the config have changed. Returns whether the
    /// membership has changed.
    pub(super) async fn choose_peers(self: &Arc<Self>, config_has_changed: bool) -> bool {
        let node = self.clone();
        let choose = move || {
            let config = node.config();
            let listing = config.peers.file.as_deref().map(read_file);
            let found = {
                let mut sources = lock(&node.sources);
                sources.take_file(listing);
                sources.members()
            };
            let is_new = lock(&node.discovered).as_ref() != Some(&found);
            Ok(is_new.then(|| (membership(&config, node.address, found.clone()), found)))
        };
        if config_has_changed {
            *lock(&self.discovered) = None;
        }
        let (membership, found) = match crate::base::blocking::blocking(choose).await {
            Ok(Some(chosen)) => chosen,
            Ok(None) => return false,
            Err(_) => {
                let why = "the peers file or a resolver has not answered".to_owned();
                log_problem(&mut lock(&self.sources).file_problem, Some(why), "peers.file");
                return false;
            }
        };
        *lock(&self.discovered) = Some(found);
        let old = self.membership.send_replace(membership.clone());
        if membership.is_not_listed && !old.is_not_listed && self.config().peers.dns.is_none() {
            warn!("{NOT_LISTED}");
        }
        log_notes(&old.notes, &membership.notes);
        if old.chosen != membership.chosen {
            let names: Vec<_> = membership.chosen.iter().take(16).map(|member| member.name.as_str()).collect();
            info!(
                members = membership.members,
                probed = membership.chosen.len(),
                "probing {}",
                if names.is_empty() { "nobody".into() } else { names.join(", ") }
            );
        }
        old != membership
    }
}
