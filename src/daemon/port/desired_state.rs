//! What a port should be doing, and the making of a port engine for it. Both may block.

use std::sync::Arc;
use std::time::SystemTime;

use super::environment::Environment;
use super::hardware::Hardware;
use super::placement::{Unplaced, place};
use crate::base::error::{ErrorKind, Fault, Result};
use crate::config::Config;
use crate::daemon::loops::claims::GpuClaim;
use crate::daemon::state::pauses::Pauses;
use crate::engine::fallback::{EngineChoice, Fallback, select_engine};
use crate::engine::gpu::queue_pair::Attachment;
use crate::engine::kinds::{Engine, QueueMemory, Registration};
use crate::engine::port_engine::{KernelSetup, PortEngine};
use crate::host::gpus::{GpuInfo, cuda_release};
use crate::host::libraries;
use crate::measure::method::Fabric;
use crate::measure::schedule::budget::Policy;
use crate::rdma::nic::Nic;

/// A port starts over whenever this changes, and only then.
#[derive(Clone, PartialEq)]
pub(super) enum DesiredState {
    Paused(SystemTime),
    Down(Fault),
    Run(Box<Settings>),
}

/// All that goes into a port engine.
#[derive(Clone, PartialEq)]
pub(super) struct Settings {
    /// `None` if the config wants no GPU.
    pub(super) gpu: Option<Result<GpuInfo>>,
    choice: EngineChoice,
    policy: Policy,
    record_first: bool,
    inline: u32,
    affinity: Option<Vec<usize>>,
    /// This is no part of the port engine, but sessions that were admitted under it must end when it changes.
    dedicated: bool,
    /// Once this is so, the port starts over and takes the driver's queues.
    refuses_own_queues: bool,
}

/// A port engine, with the better ones that were tried and not used.
pub(crate) struct SelectedEngine {
    pub(crate) port_engine: PortEngine,
    pub(crate) steps: Vec<Fallback>,
    pub(crate) environment: Environment,
}

/// A port and what it is plugged into.
#[derive(Clone)]
pub(crate) struct PortHardware {
    pub(crate) hardware: Hardware,
    pub(crate) nic: Arc<dyn Nic>,
}

impl PortHardware {
    /// The port engine that a daemon with this config would make now.
    pub(crate) fn build_once(&self, config: &Config, pauses: &Pauses) -> Result<SelectedEngine> {
        match self.desired_state(config, pauses, &GpuClaim::read_all(config)) {
            DesiredState::Paused(_) => Err(ErrorKind::Device.because("it is paused; resume it first")),
            DesiredState::Down(fault) => Err(fault),
            DesiredState::Run(settings) => self.build(*settings, config),
        }
    }

    pub(super) fn desired_state(&self, config: &Config, pauses: &Pauses, claims: &[GpuClaim]) -> DesiredState {
        let now = SystemTime::now();
        if let Some(until) = pauses.of_node(now) {
            return DesiredState::Paused(until);
        }
        if let Err(fault) = self.nic.check() {
            return DesiredState::Down(fault);
        }
        let choice =
            EngineChoice { engine: config.gpu.engine.0, memory: config.gpu.memory.0, queues: config.gpu.queues.0 };
        let placed = (choice.engine != Some(Engine::Cpu)).then(|| {
            let (inventory, device) = (self.hardware.gpus.inventory()?, self.nic.name().device);
            // A query through the driver can hold up a running kernel's reads of host memory.
            let with_loops = inventory.gpus.iter().filter(|gpu| claims.iter().any(|claim| claim.uuid == gpu.uuid));
            self.hardware.gpus.driver().leave_undisturbed(with_loops.cloned().collect());
            place(config, &device, &inventory, self.nearest_gpu(choice, &inventory.gpus), (pauses, now), claims)
        });
        match placed {
            Some(Err(Unplaced { until: Some(until), .. })) if choice.engine.is_some() => DesiredState::Paused(until),
            placed => DesiredState::Run(Box::new(Settings {
                gpu: placed.map(|placed| placed.map_err(|unplaced| unplaced.cause)),
                choice,
                policy: config.gpu.policy(),
                record_first: config.gpu.record_first,
                inline: config.rdma.inline,
                affinity: config.cpu.affinity.clone(),
                dedicated: config.dedicated,
                refuses_own_queues: self.nic.refuses_own_queues(),
            })),
        }
    }

    /// The index of the GPU nearest to the NIC. Data Direct reaches only the GPU beside its own PCI function, which may
    /// be far from the NIC's function.
    fn nearest_gpu(&self, choice: EngineChoice, gpus: &[GpuInfo]) -> Option<usize> {
        let host = &self.hardware.host;
        let may_use_data_direct = choice.memory.is_none_or(|memory| memory == Registration::DataDirect);
        let beside_data_direct = may_use_data_direct.then(|| self.nic.data_direct()).flatten().and_then(|function| {
            let distances =
                gpus.iter().enumerate().filter_map(|(at, gpu)| Some((host.distance(&function, &gpu.pci)?, at)));
            distances.min().map(|(_, at)| at)
        });
        beside_data_direct.or_else(|| host.nearest_gpu(&self.nic.name().device, gpus))
    }

    pub(super) fn build(&self, settings: Settings, config: &Config) -> Result<SelectedEngine> {
        let Settings { gpu, choice, policy, record_first, inline, affinity, .. } = settings;
        let Hardware { host, gpus, .. } = &self.hardware;
        let port = self.nic.describe()?;
        let device = host.rdma_device_without_ports(&port.name.device);
        let near = device.pci.as_ref().or(gpu.iter().flatten().next().map(|gpu| &gpu.pci));
        let cpus = affinity.unwrap_or_else(|| near.map(|pci| host.local_cpus(pci)).unwrap_or_default());

        let open = || {
            let info = gpu.clone().unwrap_or_else(|| Err(ErrorKind::Cuda.because("the config wants no GPU")))?;
            let (gpu, launcher) = gpus.open(&info, policy)?;
            let attachment = Attachment {
                gpu,
                engine: Engine::Gpu,
                memory: Registration::Host,
                queues: QueueMemory::Host,
                record_first,
            };
            Ok(KernelSetup { info, attachment, launcher, policy })
        };
        let base = PortEngine { nic: self.nic.clone(), inline, cpus, kernel: None };
        let (port_engine, steps) = select_engine(&base, &open, &gpus.barred, choice, config.rdma.path(0))?;

        let gpu = port_engine.kernel.as_ref().map(|kernel| &kernel.info);
        let inventory = gpu.and_then(|_| gpus.inventory().ok()).unwrap_or_default();
        let function =
            if port_engine.memory() == Registration::DataDirect { self.nic.data_direct() } else { device.pci };
        let environment = Environment {
            engine: port_engine.label(),
            memory: port_engine.memory(),
            queues: port_engine.queues(),
            fabric: port.fabric,
            distance: gpu.zip(function.as_ref()).and_then(|(gpu, nic)| host.distance(nic, &gpu.pci)),
            nic: self.nic.facts(),
            gpu: gpu.map(|gpu| gpu.index),
            mps: gpu.is_some_and(|gpu| gpu.mps.is_some()),
            gpu_model: gpu.map(|gpu| gpu.name.clone()),
            gpu_pcie_link: gpu.and_then(|gpu| host.pcie_link(&gpu.pci, "max")),
            rdma_core: (port.fabric != Fabric::Emulated).then(libraries::rdma_core).flatten(),
            driver: inventory.driver,
            cuda: inventory.cuda.map(cuda_release),
            kernel: host.kernel_release(),
        };
        Ok(SelectedEngine { port_engine, steps, environment })
    }
}
