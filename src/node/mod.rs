//! One running node: its ports, its pairs, and what an operator can tell it to do.

pub mod hardware;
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
use hardware::Hardware;
use pause::Pauses;
use roster::Roster;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{error, info};

use crate::config::{Config, Invalid, Source};
use crate::control::key::Key;
use crate::fault::lock;
use crate::gpu::inventory::Selector;
use crate::pair::{Identity, blocking};

/// How long peers are given to hear of a shutdown.
const GOODBYE: Duration = Duration::from_millis(800);
/// How long a pause waits for bursts under way to end.
const RELEASE: Duration = Duration::from_secs(45);

/// A node. Its tasks run until [`Node::shut_down`].
pub struct Node {
    hardware: Hardware,
    source: Source,
    identity: Arc<Identity>,
    address: SocketAddr,
    config: watch::Sender<Arc<Config>>,
    pauses: watch::Sender<Pauses>,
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
        let key = Key::load(config.control.key_file.as_deref())?;
        let wanted = config.control.address();
        let listener = TcpListener::bind(wanted).await.with_context(|| {
            format!("cannot listen on {wanted}; is rdmapulse running already? Else change control.listen")
        })?;
        let node = Arc::new(Self {
            hardware,
            source,
            identity: Arc::new(Identity::new(config.node.clone(), key)),
            address: listener.local_addr()?,
            config: watch::Sender::new(Arc::new(config)),
            pauses: watch::Sender::new(pauses),
            roster: Mutex::default(),
            callers: listener::Callers::default(),
            reload_succeeded: true.into(),
            changing: tokio::sync::Mutex::default(),
            stop: CancellationToken::new(),
            answers: TaskTracker::new(),
        });
        node.reconcile().await;
        tokio::spawn(node.stop.clone().run_until_cancelled_owned(listener::listen(node.clone(), listener)));
        tokio::spawn(node.stop.clone().run_until_cancelled_owned(node.clone().rescan()));
        Ok(node)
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

    /// The pauses that it has been asked for.
    pub fn pauses(&self) -> Pauses {
        self.pauses.borrow().clone()
    }

    /// What it runs on.
    pub fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    /// Brings ports and pairs in line with the config and the host.
    async fn reconcile(&self) {
        let (config, hardware) = (self.config(), self.hardware.clone());
        let known = lock(&self.roster).port_names();
        self.hardware.emulated.set(&config.emulated);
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
            self.reconcile().await;
        }
    }

    /// The config and key as their files have them now, if this node could take them.
    pub fn reread(&self) -> Result<(Config, Key), Invalid> {
        let (old, new) = (self.config(), self.source.load()?);
        if let Some(key) = old.needs_restart_for(&new) {
            return Err(Invalid(format!("{key} changes only at a restart; restart rdmapulse, or change it back")));
        }
        let key = Key::load(new.control.key_file.as_deref())?;
        if old.rdma.devices != new.rdma.devices {
            self.hardware.require_devices(&new.rdma).map_err(|fault| Invalid(fault.message))?;
        }
        Ok((new, key))
    }

    /// Reads the config again. A bad one changes nothing, and unchanged pairs are left alone.
    pub async fn reload(self: &Arc<Self>) -> Result<(), Invalid> {
        let _turn = self.changing.lock().await;
        let node = self.clone();
        let read = blocking(move || Ok(node.reread())).await.unwrap_or_else(|fault| Err(Invalid(fault.message)));
        self.reload_succeeded.store(read.is_ok(), Relaxed);
        let (config, key) = read.inspect_err(|why| error!("the old config stays in force: {why}"))?;
        *lock(&self.identity.key) = key;
        self.config.send_replace(Arc::new(config));
        self.reconcile().await;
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
        if self.pauses().of_node(SystemTime::now()).is_some() {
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
        // A peer that has not heard by then sees a closed connection.
        let _ = timeout(GOODBYE, self.answers.wait()).await;
        *lock(&self.roster) = Roster::default();
    }
}
