//! Follows the peers file and DNS, and works out whom this node probes.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use serde::Serialize;
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Node;
use crate::config::{Config, PeerAddress};
use crate::control::channel::Channel;
use crate::control::key::Keyring;
use crate::fault::lock;
use crate::files::read_text;
use crate::mesh::directory::{Directory, Who};
use crate::mesh::list::{self, Listing};
use crate::mesh::own::Own;
use crate::mesh::ranges::MAX_HOSTS;
use crate::mesh::{Member, choice, distinct};
use crate::pair::session::meet;

const ASKED_AT_ONCE: usize = 32;
/// Those that are not reached in this time are asked first in the next round.
const ASK_FOR: Duration = Duration::from_secs(5);
const LOOK_UP_WITHIN: Duration = Duration::from_secs(30);

/// What to tell a node whose view [`View::is_a_stranger`].
pub const STRANGER: &str = "no entry of the peers is this node, so the others may not be probed evenly; \
                            if it is listed under another name, set node to that name";

/// This node's place in the fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// Its zone, or empty.
    pub zone: String,
    /// How many nodes there are, with this one.
    pub members: usize,
    /// Those that it probes.
    pub chosen: Vec<Member>,
    /// It has had to choose, and has not found itself among the members.
    pub is_a_stranger: bool,
}

/// A source of peers that is in use.
#[derive(Clone, Debug, Serialize)]
pub struct PeerSource {
    /// `file` or `dns`.
    pub source: &'static str,
    /// Why its last good answer stands in for it.
    pub problem: Option<String>,
}

/// The last good answer of each source.
#[derive(Default)]
pub(super) struct Sources {
    in_file: Vec<Member>,
    file_problem: Option<String>,
    directory: Directory,
    dns_problem: Option<String>,
}

/// What the peers file holds now. It blocks.
pub fn read_file(path: &Path) -> Listing {
    let mut listing = match read_text(path, list::MAX_FILE_BYTES) {
        Ok(text) => list::parse(&text),
        Err(error) => Listing { members: Vec::new(), problem: Some(error.to_string()) },
    };
    listing.problem = listing.problem.map(|why| format!("peers.file {}: {why}", path.display()));
    listing
}

/// The view of a node that listens on `listen`, given what its file and DNS have. It may block.
pub fn view(config: &Config, listen: SocketAddr, found: Vec<Member>) -> View {
    let listed = config.peers.listed.iter().map(|address| Member::listed(address.clone(), String::new()));
    let zoned = |mut member: Member| {
        member.zone = config.peers.zone_of(&member.name).cloned().unwrap_or(member.zone);
        member
    };
    let own = Own { node: &config.node, listen };
    let (selves, others): (Vec<_>, Vec<_>) =
        distinct(listed.chain(found)).into_iter().map(zoned).partition(|member| own.is(member));
    // A node that is not listed still probes its share, from the place that its name would have.
    let unlisted =
        || zoned(Member { name: config.node.to_lowercase(), ..Member::listed(listen.into(), config.zone.clone()) });
    let is_a_stranger = selves.is_empty() && others.len() > config.fanout();
    let this = selves.into_iter().next().unwrap_or_else(unlisted);
    let zones = [Some(&config.zone), config.peers.zone_of(&config.node), Some(&this.zone)];
    let zone = zones.into_iter().flatten().find(|zone| !zone.is_empty()).cloned().unwrap_or_default();
    View { zone, is_a_stranger, members: others.len() + 1, chosen: choice::choose(this, others, config.fanout()) }
}

fn report(last: &mut Option<String>, problem: Option<String>, source: &str) {
    match &problem {
        _ if problem == *last => {}
        Some(why) => warn!("{why}; the peers that it last gave stay"),
        None => info!("{source} is good again"),
    }
    *last = problem;
}

impl Sources {
    /// Takes what the file holds, or `None` if there is no file. No peer leaves while it has a problem.
    pub(super) fn take_file(&mut self, listing: Option<Listing>) {
        let Listing { mut members, problem } = listing.unwrap_or_default();
        if problem.is_some() {
            members = distinct(members.into_iter().chain(std::mem::take(&mut self.in_file)).take(2 * MAX_HOSTS));
        }
        self.in_file = members;
        report(&mut self.file_problem, problem, "peers.file");
    }

    /// Forgets what another DNS name gave.
    pub(super) fn forget_dns(&mut self) {
        (self.directory, self.dns_problem) = Default::default();
    }

    pub(super) fn members(&self) -> Vec<Member> {
        [self.in_file.clone(), self.directory.members(Instant::now())].concat()
    }

    pub(super) fn status(&self, config: &Config) -> Vec<PeerSource> {
        let file =
            config.peers.file.as_ref().map(|_| PeerSource { source: "file", problem: self.file_problem.clone() });
        let dns = config.peers.dns.as_ref().map(|_| PeerSource { source: "dns", problem: self.dns_problem.clone() });
        file.into_iter().chain(dns).collect()
    }
}

/// A node that listens on IPv4 takes it that its peers do.
async fn look_up(PeerAddress { host, port }: &PeerAddress, own: SocketAddr) -> Result<BTreeSet<SocketAddr>, String> {
    let found = timeout(LOOK_UP_WITHIN, lookup_host((host.as_str(), *port))).await;
    let addresses =
        found.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|error| format!("peers.dns {host}: {error}"))?;
    let mut addresses: BTreeSet<_> = addresses.take(MAX_HOSTS).collect();
    if own.is_ipv4() && addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    Ok(addresses)
}

async fn ask(address: SocketAddr, keys: Keyring) -> Option<Who> {
    let (_, about) = meet(Channel::dial(&address.into(), keys).await.ok()?).await.ok()?;
    Some(Who { node: about.node, zone: about.zone })
}

impl Node {
    /// Looks the name up, and asks its addresses who they are.
    async fn follow_dns(&self, name: &PeerAddress, linger: Duration) {
        let (found, chosen) = (look_up(name, self.address).await, self.view.borrow().chosen.clone());
        if self.config().peers.dns.as_ref() != Some(name) {
            return;
        }
        let addresses = {
            let mut sources = lock(&self.sources);
            found.iter().for_each(|addresses| sources.directory.resolved(addresses, linger, Instant::now()));
            report(&mut sources.dns_problem, found.err(), "peers.dns");
            sources.directory.to_ask(&chosen)
        };
        let keys = *self.identity.keys.borrow();
        let hear = async |address| {
            let who = ask(address, keys).await;
            lock(&self.sources).directory.heard(address, who, Instant::now());
        };
        let _ = timeout(ASK_FOR, futures_util::stream::iter(addresses).for_each_concurrent(ASKED_AT_ONCE, hear)).await;
    }

    /// Keeps the pairs in line with the file and DNS, for ever.
    pub(super) async fn discover(self: Arc<Self>) {
        let mut configs = self.config.subscribe();
        loop {
            let config = configs.borrow_and_update().clone();
            if let Some(name) = &config.peers.dns {
                self.follow_dns(name, config.peers.linger).await;
            }
            if config.peers.dns.is_some() || config.peers.file.is_some() || lock(&self.found).is_none() {
                let _turn = self.changing.lock().await;
                if self.choose_peers(false).await {
                    self.run_pairs();
                }
            }
            tokio::select! {
                () = sleep(config.peers.refresh) => {}
                _ = configs.changed() => {}
            }
        }
    }

    /// Reads the file, and chooses again if the members or the config have changed. Returns whether the choice has.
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
            let is_new = lock(&node.found).as_ref() != Some(&found);
            Ok(is_new.then(|| (view(&config, node.address, found.clone()), found)))
        };
        if config_has_changed {
            *lock(&self.found) = None;
        }
        let (view, found) = match crate::worker::blocking(choose).await {
            Ok(Some(chosen)) => chosen,
            Ok(None) => return false,
            Err(_) => {
                let why = "the peers file or a resolver has not answered".to_owned();
                report(&mut lock(&self.sources).file_problem, Some(why), "peers.file");
                return false;
            }
        };
        *lock(&self.found) = Some(found);
        let old = self.view.send_replace(view.clone());
        if view.is_a_stranger && !old.is_a_stranger && self.config().peers.dns.is_none() {
            warn!("{STRANGER}");
        }
        if old.chosen != view.chosen {
            let names: Vec<_> = view.chosen.iter().take(16).map(|member| member.name.as_str()).collect();
            info!(
                members = view.members,
                probed = view.chosen.len(),
                "probing {}",
                if names.is_empty() { "nobody".into() } else { names.join(", ") }
            );
        }
        old != view
    }
}
