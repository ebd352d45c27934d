//! The NVIDIA driver: its list of GPUs, and one context on each.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use nvml_wrapper::Nvml;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::Clock;

use super::context::Context;
use super::handles::LAST_CONTEXT_BROKE;
use super::list::{self, INITIALISED};
use super::mps;
use crate::base::error::{ErrorKind, Result};
use crate::base::sync::lock;
use crate::engine::gpu::device::{Activity, Driver, Gpu};
use crate::host::gpus::{GpuInfo, Inventory};
use crate::measure::conditions::Throttling;

/// A GPU has a job if kernels ran for this much of the driver's last sample. Those of the probe take far less.
const JOB_FROM_PERCENT: u32 = 5;

/// Set when a context has failed and no new one can be created.
static POISONED: AtomicBool = AtomicBool::new(false);

/// The driver also gives idleness and the user's own settings as reasons for a low clock. Those are no throttling.
fn throttling(reasons: ThrottleReasons) -> Option<Throttling> {
    if reasons.intersects(ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN) {
        Some(Throttling::Heat)
    } else if reasons.intersects(ThrottleReasons::HW_SLOWDOWN | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN) {
        Some(Throttling::Hardware)
    } else {
        reasons.contains(ThrottleReasons::SW_POWER_CAP).then_some(Throttling::PowerCap)
    }
}

#[derive(Default)]
pub struct Cuda {
    nvml: Mutex<Option<Nvml>>,
    /// The GPUs that are not to be queried, as they were last described.
    undisturbed: Mutex<Vec<GpuInfo>>,
}

impl Cuda {
    /// The process's one context on `gpu`. Two contexts would be time-sliced, so their kernels would never run
    /// together.
    pub fn context(gpu: &GpuInfo) -> Result<Arc<Context>> {
        static OPEN: Mutex<BTreeMap<String, Weak<Context>>> = Mutex::new(BTreeMap::new());
        let mut open = lock(&OPEN);
        match open.get(&gpu.uuid).and_then(Weak::upgrade) {
            Some(context) if context.is_broken() => Err(ErrorKind::Cuda
                .because(format!("the context on GPU {} has failed, and is still being let go", gpu.index))),
            Some(context) => Ok(context),
            None => {
                let created = Context::create(gpu);
                POISONED.store(created.is_err() && LAST_CONTEXT_BROKE.load(Relaxed), Relaxed);
                let context = Arc::new(created?);
                LAST_CONTEXT_BROKE.store(false, Relaxed);
                open.insert(gpu.uuid.clone(), Arc::downgrade(&context));
                Ok(context)
            }
        }
    }

    fn list(&self) -> Result<Inventory> {
        let known = lock(&self.undisturbed).clone();
        let mut nvml = lock(&self.nvml);
        // A handle that has failed is dropped, so that a reloaded driver is found.
        let listed =
            nvml.take().map_or_else(Nvml::init, Ok).and_then(|handle| Ok((list::by_nvml(&handle, &known)?, handle)));
        match listed {
            Ok((inventory, handle)) => {
                *nvml = Some(handle);
                Ok(inventory)
            }
            Err(_) => list::by_cuda(),
        }
    }
}

impl Driver for Cuda {
    fn inventory(&self) -> Result<Inventory> {
        let mut inventory = self.list()?;
        if let Some(control) = mps::membership().joined {
            // CUDA keeps its first answer, so a server that was not ready is tried again only by a restart.
            let served = list::served_by_mps().inspect_err(|_| POISONED.store(true, Relaxed))?;
            inventory.gpus.iter_mut().for_each(|gpu| gpu.mps = served.contains(&gpu.uuid).then_some(control.id));
        }
        Ok(inventory)
    }

    fn open(&self, gpu: &GpuInfo) -> Result<Arc<dyn Gpu>> {
        Ok(Self::context(gpu)?)
    }

    fn activity(&self, gpu: &GpuInfo) -> Option<Activity> {
        if lock(&self.undisturbed).iter().any(|other| other.uuid == gpu.uuid) {
            return None;
        }
        let nvml = lock(&self.nvml);
        let device = nvml.as_ref()?.device_by_index(gpu.index).ok()?;
        let clock_mhz = device.clock_info(Clock::SM).ok()?.try_into().ok()?;
        let has_job = device.utilization_rates().ok()?.gpu >= JOB_FROM_PERCENT;
        Some(Activity { clock_mhz, has_job, throttling: device.current_throttle_reasons().ok().and_then(throttling) })
    }

    fn leave_undisturbed(&self, gpus: Vec<GpuInfo>) {
        *lock(&self.undisturbed) = gpus;
    }

    fn is_poisoned(&self) -> bool {
        POISONED.load(Relaxed)
    }

    fn holds_device_files(&self) -> bool {
        INITIALISED.load(Relaxed) || list::waits_for_fabric_manager() || lock(&self.nvml).is_some()
    }
}
