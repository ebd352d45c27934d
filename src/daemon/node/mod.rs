//! One running node: what its tasks share, and what can be read of it.

mod admin;
mod connections;
mod discovery;
pub mod incidents;
mod leads;
mod lifecycle;
mod listener;
mod loop_watcher;
pub mod on_demand;
mod reconcile;
mod running_probes;
mod shared_pairs;
pub mod snapshot;
mod start_pair;
mod subject;
mod summary;
mod take_snapshot;

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::connections::Connections;
use self::running_probes::RunningProbes;
use super::control::message::PageAddress;
use super::control::secrets::Secrets;
use super::loops::registry::LoopRegistry;
use super::members::member::Member;
use super::members::sources::{Membership, Sources};
use super::pair::identity::Identity;
use super::port::hardware::Hardware;
use super::routes::tracer::Tracer;
use super::state::baselines::BaselineStore;
use super::state::pauses::Pauses;
use super::state::store::StateStore;
use crate::base::sync::lock;
use crate::config::Config;
use crate::config::load::Source;
use crate::engine::background::threads::BackgroundThreads;
use crate::measure::incident::surroundings::Surroundings;
use crate::measure::journal::event::Event;

/// A node. Its tasks run until [`Node::shut_down`].
pub struct Node {
    hardware: Hardware,
    source: Source,
    identity: Arc<Identity>,
    address: SocketAddr,
    config: watch::Sender<Arc<Config>>,
    secrets: watch::Sender<Secrets>,
    pauses: watch::Sender<Pauses>,
    sources: Mutex<Sources>,
    /// The members that `sources` gave when `membership` was made, or `None` if the config has changed since.
    discovered: Mutex<Option<Vec<Member>>>,
    membership: watch::Sender<Membership>,
    state_store: Arc<StateStore>,
    running: Mutex<RunningProbes>,
    surroundings: Mutex<Surroundings>,
    tracer: Arc<Tracer>,
    background_threads: BackgroundThreads,
    /// A permit for each probe on demand that may run at once.
    on_demand: Semaphore,
    /// The pairs on demand that further requests may still join.
    shared_on_demand: shared_pairs::SharedPairs,
    loops: LoopRegistry,
    connections: Connections,
    reload_succeeded: AtomicBool,
    /// Held during a reload, a pause or a rescan, so that only one runs at a time.
    change_lock: tokio::sync::Mutex<()>,
    stop: CancellationToken,
    responders: TaskTracker,
}

impl Node {
    /// Where its control channel listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Says where it serves HTTP, so that its peers can link to its page.
    pub fn announce_page(&self, address: SocketAddr) {
        let (port, is_loopback) = (address.port(), address.ip().is_loopback());
        self.identity.page.get_or_init(|| PageAddress { port, has_tls: self.secrets().tls.is_some(), is_loopback });
    }

    /// Completes once an authenticated peer has connected, however briefly, and no connection is left.
    pub async fn peers_gone(&self) {
        self.connections.all_closed.notified().await;
    }

    /// The config in force.
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// The tokens and the certificate in force.
    pub fn secrets(&self) -> Secrets {
        self.secrets.borrow().clone()
    }

    pub fn baselines(&self) -> Arc<BaselineStore> {
        self.state_store.records.baselines.clone()
    }

    /// Takes it as normal that ports have gone, at `peer` or else anywhere. Returns how many pairs and ports that concerns.
    pub fn accept_missing_ports(&self, peer: Option<&str>) -> usize {
        let (series, ports) = {
            let running = lock(&self.running);
            (running.series(), running.port_names())
        };
        let pairs = series.iter().filter(|series| lock(series).accept_lack_of_link(peer)).count();
        pairs + if peer.is_none() { lock(&self.state_store.records.journal).forget_other_ports(&ports) } else { 0 }
    }

    /// Adds an event to its journal.
    pub fn note(&self, event: Event) {
        lock(&self.state_store.records.journal).note(event);
    }

    /// The pauses that it has been asked for.
    pub fn pauses(&self) -> Pauses {
        self.pauses.borrow().clone()
    }

    pub fn has_running_loop(&self) -> bool {
        lock(&self.loops.series).iter().any(|series| lock(series).is_running(Instant::now()))
    }

    /// Whether the whole node is paused.
    pub fn is_paused(&self) -> bool {
        self.pauses.borrow().of_node(SystemTime::now()).is_some()
    }

    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }
}
