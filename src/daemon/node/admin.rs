//! What an operator can tell a running node to do: reload, pause and resume.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use tokio::time::timeout;
use tracing::{error, info};

use super::Node;
use crate::base::blocking::{self, blocking};
use crate::base::error::Invalid;
use crate::base::sync::lock;
use crate::config::Config;
use crate::daemon::control::secrets::Secrets;
use crate::daemon::state::pauses::Pauses;
use crate::host::gpus::{GpuInfo, Selector};

/// How long a pause waits for bursts under way to end.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(45);
const STORE_TIMEOUT: Duration = Duration::from_secs(3);

impl Node {
    /// Reads the config and the secrets from their files again. Fails if this node could not take them without a
    /// restart.
    pub fn reread(&self) -> Result<(Config, Secrets), Invalid> {
        let (old, new) = (self.config(), self.source.load()?);
        if let Some(key) = old.needs_restart_for(&new) {
            return Err(Invalid(format!("{key} changes only at a restart; restart rdmapulse, or change it back")));
        }
        let secrets = Secrets::load(&new)?;
        if old.rdma.devices != new.rdma.devices {
            self.hardware.require_devices(&new).map_err(|fault| Invalid(fault.message))?;
        }
        Ok((new, secrets))
    }

    /// Reads the config again. A bad one changes nothing, and unchanged pairs are left alone.
    pub async fn reload(self: &Arc<Self>) -> Result<(), Invalid> {
        let _guard = self.change_lock.lock().await;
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
        self.tracer.set_enabled(config.rdma.trace_routes);
        if self.config().peers.dns != config.peers.dns {
            lock(&self.sources).forget_dns();
        }
        self.config.send_replace(Arc::new(config));
        self.choose_peers(true).await;
        self.find_ports().await;
        info!("reloaded the config");
        Ok(())
    }

    /// Releases some GPUs, or every device, for `length`. Returns once they have been released, and says whether the
    /// pause will outlast a restart.
    pub async fn pause(&self, owner: Option<&str>, gpu: Option<Selector>, length: Duration) -> anyhow::Result<bool> {
        let until = SystemTime::now() + length;
        self.change_pauses(gpu, |pauses, gpus| pauses.add(owner, gpus, until)).await
    }

    /// Ends the pauses of some GPUs, or all pauses: those of `owner`, or those of everybody. Says whether that has been
    /// stored.
    pub async fn resume(&self, owner: Option<&str>, gpu: Option<Selector>) -> anyhow::Result<bool> {
        self.change_pauses(gpu, |pauses, gpus| pauses.remove(owner, gpus)).await
    }

    /// The GPUs of this host. A paused node keeps off the driver, and knows only those that files tell of.
    async fn list_gpus(&self) -> Result<Vec<GpuInfo>, Invalid> {
        let (hardware, is_paused) = (self.hardware.clone(), self.is_paused());
        let list =
            move || if is_paused { Ok(hardware.host.gpus_in_files()) } else { Ok(hardware.gpus.inventory()?.gpus) };
        let gpus = blocking(list).await.map_err(|fault| Invalid(fault.message))?;
        Ok(gpus.into_iter().filter(|gpu| !gpu.uuid.is_empty()).collect())
    }

    /// `change` is given the names of the GPUs that `selector` means.
    async fn change_pauses(
        &self,
        selector: Option<Selector>,
        change: impl FnOnce(&mut Pauses, Option<Vec<String>>),
    ) -> anyhow::Result<bool> {
        let guard = self.change_lock.lock().await;
        let (mut pauses, mut names) = (self.pauses(), None);
        if let Some(selector) = selector {
            let gpus = self.list_gpus().await?;
            pauses.name_by_uuid(&gpus);
            let uuids: Vec<_> = gpus.into_iter().filter(|gpu| selector.matches(gpu)).map(|gpu| gpu.uuid).collect();
            if uuids.is_empty() && !self.is_paused() {
                return Err(Invalid(format!("there is no GPU {selector}; `rdmapulse doctor` lists them")).into());
            }
            names = Some(if uuids.is_empty() { vec![selector.to_string()] } else { uuids });
        }
        change(&mut pauses, names);
        pauses.forget_ended(SystemTime::now());
        info!(pauses = pauses.to_json(), "the pauses have changed");
        *lock(&self.state_store.unsaved_pauses) = Some(pauses.clone());
        self.pauses.send_replace(pauses);
        drop(guard);

        // The change is in force whatever becomes of this write, which is logged and tried again if it fails.
        let state_store = self.state_store.clone();
        let write = move || {
            state_store.store(false);
            lock(&state_store.unsaved_pauses).is_none() || state_store.has_stored()
        };
        let is_stored = matches!(timeout(STORE_TIMEOUT, blocking::spawn(write)).await, Ok(Ok(true)));
        let applied_pauses = lock(&self.running).applied_pauses();
        for mut port in applied_pauses {
            // A port that has been removed holds nothing.
            let is_applied = |applied: &Pauses| *applied == *self.pauses.borrow();
            let released = timeout(RELEASE_TIMEOUT, port.wait_for(is_applied)).await.map(drop);
            released.context("a port has not let go of its devices; the pause stands: see dmesg, and ask again")?;
        }
        Ok(is_stored)
    }
}
