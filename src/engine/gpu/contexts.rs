//! The GPUs of this process: a recent inventory, and a launcher for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::device::{Driver, Gpu};
use super::launcher::Launcher;
use crate::base::error::{ErrorKind, Result};
use crate::base::sync::lock;
use crate::host::gpus::{GpuInfo, Inventory};
use crate::measure::schedule::budget::{Policy, Usage};

/// Each port asks for the inventory once a second, and one answer serves them all.
const INVENTORY_TTL: Duration = Duration::from_millis(500);
/// Looking for a driver that is not there costs more, and is done less often.
const NO_DRIVER_TTL: Duration = Duration::from_secs(5);

/// A driver, and what is kept about its GPUs between contexts.
pub struct Gpus {
    driver: Arc<dyn Driver>,
    cached: Mutex<Option<(Instant, Result<Inventory>)>>,
    /// The engines and kinds of memory whose self-test has broken a context. They are not tried again.
    pub barred: Mutex<BTreeSet<String>>,
    launchers: Mutex<BTreeMap<String, (u32, Arc<Launcher>)>>,
}

impl Gpus {
    /// Does not call the driver yet.
    pub fn new(driver: Arc<dyn Driver>) -> Self {
        Self { driver, cached: Mutex::default(), barred: Mutex::default(), launchers: Mutex::default() }
    }

    pub fn driver(&self) -> &dyn Driver {
        self.driver.as_ref()
    }

    /// The list of GPUs, which is cached for a moment.
    pub fn inventory(&self) -> Result<Inventory> {
        let mut cached = lock(&self.cached);
        if let Some((_, inventory)) = cached.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return inventory.clone();
        }
        let inventory = self.driver.inventory();
        *cached =
            Some((Instant::now() + if inventory.is_ok() { INVENTORY_TTL } else { NO_DRIVER_TTL }, inventory.clone()));
        inventory
    }

    /// The GPUs of the last inventory. It never waits for the driver.
    pub fn last_listed(&self) -> Vec<GpuInfo> {
        let cached = self.cached.try_lock().ok().and_then(|cached| cached.clone());
        cached.and_then(|(_, inventory)| inventory.ok()).unwrap_or_default().gpus
    }

    /// Opens a context on `gpu`, unless a fresh inventory shows that the GPU must not be used.
    pub fn open(&self, gpu: &GpuInfo, policy: Policy) -> Result<(Arc<dyn Gpu>, Arc<Launcher>)> {
        let inventory = self.driver.inventory()?;
        let objection = match inventory.gpus.iter().find(|now| now.uuid == gpu.uuid) {
            Some(now) => inventory.objection(now).map(String::from),
            None => Some(format!("GPU {} has gone", gpu.index)),
        };
        if let Some(objection) = objection {
            return Err(ErrorKind::Cuda.because(objection));
        }
        let context = self.driver.open(gpu)?;
        let mut launchers = lock(&self.launchers);
        let entry = launchers.entry(gpu.uuid.clone()).or_insert_with(|| (gpu.index, Arc::new(Launcher::new(policy))));
        entry.1.set_policy(policy);
        entry.1.set_mps_client(gpu.mps.is_some());
        Ok((context, entry.1.clone()))
    }

    /// What the probe has cost each GPU that it ever used, by index.
    pub fn usage(&self) -> BTreeMap<u32, Usage> {
        let mut total = BTreeMap::<u32, Usage>::new();
        for (index, launcher) in lock(&self.launchers).values() {
            let (sum, usage) = (total.entry(*index).or_default(), launcher.usage());
            *sum = Usage { busy: sum.busy + usage.busy, launches: sum.launches + usage.launches };
        }
        total
    }
}
