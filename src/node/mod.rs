//! One running node: its ports, its pairs, and what an operator can tell it to do.

mod archive;
pub mod discovery;
pub mod hardware;
pub mod injection;
pub(crate) mod keeper;
mod listener;
pub mod pause;
mod placement;
mod roster;
pub mod snapshot;

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use archive::Archive;
use discovery::{Sources, View};
use hardware::Hardware;
use pause::Pauses;
use roster::Roster;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{error, info};

use crate::config::{Config, Invalid, Source};
use crate::fault::lock;
use crate::gpu::inventory::Selector;
use crate::mesh::Member;
use crate::pair::Identity;
use crate::regress::Registry;
use crate::secrets::Secrets;
use crate::worker::{self, blocking};
use crate::world;

/// How long peers are given to hear of a shutdown.
const GOODBYE: Duration = Duration::from_millis(800);
/// And the state to be written.
const LAST_WRITE: Duration = Duration::from_millis(1300);
/// How long a pause waits for bursts under way to end.
const RELEASE: Duration = Duration::from_secs(45);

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
    /// What they gave when `view` was made, unless the config has changed since.
    found: Mutex<Option<Vec<Member>>>,
    view: watch::Sender<View>,
    archive: Arc<Archive>,
    roster: Mutex<Roster>,
    callers: listener::Callers,
    reload_succeeded: AtomicBool,
    /// Reloads, pauses and rescans take turns.
    changing: tokio::sync::Mutex<()>,
    stop: CancellationToken,
    answers: TaskTracker,
}

impl Node {
    /// Starts probing and answering. `config` is what `source` gave.
    pub async fn start(
        source: Source,
        config: Config,
        hardware: Hardware,
        pauses: Pauses,
    ) -> anyhow::Result<Arc<Self>> {
        let secrets = Secrets::load(&config)?;
        let wanted = config.control.address();
        let (address, incoming) = world::current().listen(wanted).await.with_context(|| {
            format!("cannot listen on {wanted}; is rdmapulse running already? Else change control.listen")
        })?;
        // Only now, since a second daemon must not set aside the files of the first.
        let archive = Arc::new(Archive::open(&config)?);
        hardware.emulated.set(&config.emulated);
        let node = Arc::new(Self {
            hardware,
            source,
            identity: Arc::new(Identity::new(config.node.clone(), secrets.keys)),
            address,
            config: watch::Sender::new(Arc::new(config)),
            secrets: watch::Sender::new(secrets),
            pauses: watch::Sender::new(pauses),
            sources: Mutex::default(),
            found: Mutex::default(),
            view: watch::Sender::default(),
            archive,
            roster: Mutex::default(),
            callers: listener::Callers::default(),
            reload_succeeded: true.into(),
            changing: tokio::sync::Mutex::default(),
            stop: CancellationToken::new(),
            answers: TaskTracker::new(),
        });
        node.choose_peers(true).await;
        node.find_ports().await;
        node.keep_up(listener::listen(node.clone(), incoming));
        node.keep_up(node.clone().rescan());
        node.keep_up(node.clone().discover());
        node.keep_up(node.archive.clone().keep());
        Ok(node)
    }

    /// Runs a task until the shutdown.
    fn keep_up(&self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stop.clone().run_until_cancelled_owned(task);
        world::spawn(async { task.await.unwrap_or_default() });
    }

    /// Where its control channel listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Completes once a peer with the key has called and none is left, however short its stay was.
    pub async fn callers_gone(&self) {
        self.callers.gone.notified().await;
    }

    /// The config in force.
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// The tokens and the certificate in force.
    pub fn secrets(&self) -> Secrets {
        self.secrets.borrow().clone()
    }

    /// Its baselines.
    pub fn baselines(&self) -> Arc<Registry> {
        self.archive.books.registry.clone()
    }

    /// The pauses that it has been asked for.
    pub fn pauses(&self) -> Pauses {
        self.pauses.borrow().clone()
    }

    /// Whether the whole of it is paused.
    pub fn is_paused(&self) -> bool {
        self.pauses.borrow().of_node(SystemTime::now()).is_some()
    }

    /// What it runs on.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// Brings the pairs of the ports that are running in line with the config and the choice of peers.
    fn run_pairs(&self) {
        let mut roster = lock(&self.roster);
        let ports = roster.port_names();
        roster.reconcile(self, ports);
    }

    /// The same, with the ports that the host has now.
    async fn find_ports(&self) {
        let (config, hardware) = (self.config(), self.hardware.clone());
        let known = lock(&self.roster).port_names();
        if let Ok(ports) = blocking(move || Ok(hardware.ports(&config.rdma, &known))).await {
            lock(&self.roster).reconcile(self, ports);
        }
    }

    /// Follows ports that appear late. Reading every table is dear, so a node with ports is in no hurry.
    async fn rescan(self: Arc<Self>) {
        loop {
            let has_ports = !lock(&self.roster).port_names().is_empty();
            tokio::time::sleep(Duration::from_secs(if has_ports { 30 } else { 1 })).await;
            let _turn = self.changing.lock().await;
            self.find_ports().await;
        }
    }

    /// The config and secrets as their files have them now, if this node could take them.
    pub fn reread(&self) -> Result<(Config, Secrets), Invalid> {
        let (old, new) = (self.config(), self.source.load()?);
        if let Some(key) = old.needs_restart_for(&new) {
            return Err(Invalid(format!("{key} changes only at a restart; restart rdmapulse, or change it back")));
        }
        let secrets = Secrets::load(&new)?;
        if old.rdma.devices != new.rdma.devices {
            self.hardware.require_devices(&new.rdma).map_err(|fault| Invalid(fault.message))?;
        }
        Ok((new, secrets))
    }

    /// Reads the config again. A bad one changes nothing, and unchanged pairs are left alone.
    pub async fn reload(self: &Arc<Self>) -> Result<(), Invalid> {
        let _turn = self.changing.lock().await;
        let node = self.clone();
        let read = move || {
            let (config, secrets) = node.reread()?;
            node.baselines().reconfigure(&config.baseline).map(|()| (config, secrets))
        };
        let read = blocking(move || Ok(read())).await.unwrap_or_else(|fault| Err(Invalid(fault.message)));
        self.reload_succeeded.store(read.is_ok(), Relaxed);
        let (config, secrets) = read.inspect_err(|why| error!("the old config stays in force: {why}"))?;
        self.identity.keys.send_replace(secrets.keys);
        self.secrets.send_replace(secrets);
        self.hardware.emulated.set(&config.emulated);
        if self.config().peers.dns != config.peers.dns {
            lock(&self.sources).forget_dns();
        }
        self.config.send_replace(Arc::new(config));
        self.choose_peers(true).await;
        self.find_ports().await;
        info!("reloaded the config");
        Ok(())
    }

    /// Lets go of one GPU, or of every device, for `length`. Returns once that is done.
    pub async fn pause(&self, gpu: Option<Selector>, length: Duration) -> anyhow::Result<()> {
        let names = self.names_of(gpu).await?;
        let until = SystemTime::now() + length;
        self.change_pauses(|pauses| pauses.add(names, until)).await
    }

    /// Ends the pause of one GPU, or every pause.
    pub async fn resume(&self, gpu: Option<Selector>) -> anyhow::Result<()> {
        let names = self.names_of(gpu).await?;
        self.change_pauses(|pauses| pauses.remove(names)).await
    }

    /// A GPU's pause goes by UUID, which a reboot does not change.
    async fn names_of(&self, gpu: Option<Selector>) -> anyhow::Result<Option<Vec<String>>> {
        let Some(selector) = gpu else { return Ok(None) };
        if self.is_paused() {
            return Err(Invalid("the whole node is paused, and stays off the driver; resume it first".into()).into());
        }
        let gpus = self.hardware.gpus.clone();
        let inventory = blocking(move || gpus.inventory()).await.map_err(|fault| Invalid(fault.message))?;
        let uuids: Vec<_> =
            inventory.gpus.into_iter().filter(|gpu| selector.matches(gpu)).map(|gpu| gpu.uuid).collect();
        if uuids.is_empty() {
            return Err(Invalid(format!("there is no GPU {selector}; `rdmapulse doctor` lists them")).into());
        }
        Ok(Some(uuids))
    }

    async fn change_pauses(&self, change: impl FnOnce(&mut Pauses)) -> anyhow::Result<()> {
        let _turn = self.changing.lock().await;
        let mut pauses = self.pauses();
        change(&mut pauses);
        let (stored, directory) = (pauses.clone(), self.config().state_dir.clone());
        blocking(move || Ok(stored.store(directory.as_deref()))).await??;
        info!(pauses = pauses.to_json(), "the pauses have changed");
        self.pauses.send_replace(pauses.clone());
        let heeded = lock(&self.roster).heeded();
        for mut port in heeded {
            // A port that has been removed holds nothing.
            let released = timeout(RELEASE, port.wait_for(|heeded| *heeded == pauses)).await.map(drop);
            released.context("a port has not let go of its devices; the pause stands: see dmesg, and ask again")?;
        }
        Ok(())
    }

    /// Stops probing, and tells the peers that it is on purpose.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        lock(&self.roster).stop_pairs();
        self.answers.close();
        let archive = self.archive.clone();
        let stored = worker::spawn(move || archive.store(true));
        // A peer that has not heard by then sees a closed connection.
        let _ = tokio::join!(timeout(GOODBYE, self.answers.wait()), timeout(LAST_WRITE, stored));
        *lock(&self.roster) = Roster::default();
    }
}
