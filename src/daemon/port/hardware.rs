//! What a node runs on, and which of its ports a config means.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::error::{ErrorKind, Result};
use crate::base::names::{DeviceName, PortName};
use crate::config::{Config, Rdma};
use crate::engine::gpu::contexts::Gpus;
use crate::engine::gpu::cuda::driver::Cuda;
use crate::engine::gpu::device::Driver;
use crate::engine::gpu::on_cpu::OnCpu;
use crate::engine::kinds::Engine;
use crate::host::Host;
use crate::rdma::emulated::{self, Emulated};
use crate::rdma::nic::Nic;
use crate::rdma::verbs::{self, Verbs};

/// The devices of a node. Nodes in one process share their GPUs, and so their budgets.
#[derive(Clone)]
pub struct Hardware {
    pub host: Host,
    pub gpus: Arc<Gpus>,
    /// The emulated NIC, which is used only if the config names it.
    pub emulated: Arc<Emulated>,
    /// If set, this NIC takes the place of the emulated one.
    pub stand_in: Option<Arc<dyn Nic>>,
}

impl Hardware {
    /// This host with the GPUs of `driver`.
    pub fn with(driver: Arc<dyn Driver>) -> Self {
        Self { host: Host::live(), gpus: Arc::new(Gpus::new(driver)), emulated: Arc::default(), stand_in: None }
    }

    /// This host, as `config` wants it used.
    pub fn live(config: &Config) -> Self {
        Self::with(if config.gpu.kernel_on_cpu { Arc::new(OnCpu) } else { Arc::new(Cuda::default()) })
    }

    pub fn nic(&self, name: &PortName, gid_index: Option<u8>) -> Arc<dyn Nic> {
        match name.device.as_str() {
            emulated::DEVICE => self.stand_in.clone().unwrap_or_else(|| Arc::new(self.emulated.port(name.port))),
            _ => Arc::new(Verbs::new(self.host.clone(), name.clone(), gid_index)),
        }
    }

    /// The ports to probe from. One that is `known` stays when it goes down, so that it shows as down.
    pub fn ports(&self, rdma: &Rdma, known: &BTreeSet<PortName>) -> BTreeSet<PortName> {
        let real = |port: &&PortName| port.device != emulated::DEVICE;
        let mut seen: BTreeSet<_> = known.iter().filter(real).cloned().collect();
        if rdma.devices.is_empty()
            || rdma.devices.iter().any(|name| name.device != emulated::DEVICE && name.port.is_none())
        {
            seen.extend(self.host.usable_ports());
        }
        let named = |DeviceName { device, port }: &DeviceName| {
            let found: Vec<_> = seen.iter().filter(|it| port.is_none() && it.device == *device).cloned().collect();
            if found.is_empty() { vec![PortName { device: device.clone(), port: port.unwrap_or(1) }] } else { found }
        };
        if rdma.devices.is_empty() { seen } else { rdma.devices.iter().flat_map(named).collect() }
    }

    /// Fails if a device or libibverbs is missing. A port that is merely down does not count as missing.
    pub(crate) fn require_devices(&self, config: &Config) -> Result<()> {
        let rdma = &config.rdma;
        let real: Vec<_> = rdma.devices.iter().filter(|name| name.device != emulated::DEVICE).collect();
        if rdma.wait_for_devices || config.only_watches_loops() || real.is_empty() && !rdma.devices.is_empty() {
            return Ok(());
        }
        let or_wait = "or set rdma.wait_for_devices = true if it comes later";
        if real.is_empty() && self.host.rdma_device_names().is_empty() {
            return Err(ErrorKind::Device.because(format!(
                "this host has no RDMA device; load its driver, {or_wait}. \
                 To watch only control loops, list them in [[loops]] and name no peers. \
                 To try rdmapulse without one, run `rdmapulse demo` or set rdma.devices = [\"emulated\"]"
            )));
        }
        for name in real {
            let (device, number) = (self.host.rdma_device(&name.device), name.port.unwrap_or(1));
            let impossible = device.objection.is_some() || device.ports.iter().all(|port| port.number != number);
            if let Some(why) = device.usable_port(number).err().filter(|_| impossible) {
                return Err(ErrorKind::Device.because(format!("rdma.devices: {}: {why}; {or_wait}", name.device)));
            }
        }
        verbs::check_library()
    }

    /// Fails if something that `config` names is missing.
    pub fn require(&self, config: &Config) -> Result<()> {
        self.require_devices(config)?;
        match config.gpu.engine.0.filter(|&engine| engine != Engine::Cpu && !config.rdma.wait_for_devices) {
            Some(engine) => self.gpus.inventory().map(drop).map_err(|fault| {
                fault.kind.because(format!("gpu.engine is \"{engine}\", but {fault}, or set gpu.engine = \"auto\""))
            }),
            None => Ok(()),
        }
    }
}
