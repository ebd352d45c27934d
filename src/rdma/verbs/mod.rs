//! A real port, through libibverbs: InfiniBand, RoCE or Soft-RoCE.

mod connection;
mod context;
mod create;
mod devx;
mod domain;
mod errors;
mod field;
mod firmware;
mod ordering;
mod queue_pair;
mod raw_queues;
mod resources;
mod staging;
pub mod sys;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};

use context::Context;
use devx::DevxQp;
use queue_pair::VerbsQp;

use super::ethtool;
use super::memory::Span;
use super::needs::{Poster, QueuePairNeeds};
use super::nic::{Memory, Nic, NicFacts, QueuePair};
use super::route::PortInfo;
use crate::base::error::{ErrorKind, Fault, Result};
use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::host::Host;
use crate::host::counters::{PAUSE_FRAMES, Readings};
use crate::host::gid::Gid;
use crate::measure::method::Fabric;

/// Fails if libibverbs is not installed.
pub fn check_library() -> Result<()> {
    sys::Verbs::get().map(drop)
}

/// One port. It holds the device open only while it has queue pairs, so that the device
/// can be removed and its driver unloaded.
pub struct Verbs {
    host: Host,
    name: PortName,
    gid_index: Option<u8>,
    /// One for each [`Poster`]. libmlx5 shares doorbell registers under a lock that a
    /// GPU cannot take, so the kernel's queue pairs stay apart from the driver's.
    contexts: Mutex<[Weak<Context>; 2]>,
    /// The name of the verbs device that the port last had.
    uverbs: Mutex<Option<String>>,
    /// The cached answer about Data Direct. It is forgotten when the port fails its check.
    data_direct: Mutex<Option<Option<String>>>,
    /// Counters that must not be read again.
    refused: Mutex<BTreeSet<&'static str>>,
    devx: Arc<devx::Shared>,
}

impl Verbs {
    /// The port `name`, limited to one GID if `gid_index` is given.
    pub fn new(host: Host, name: PortName, gid_index: Option<u8>) -> Self {
        let (contexts, uverbs, data_direct, refused, devx) = Default::default();
        Self { host, name, gid_index, contexts, uverbs, data_direct, refused, devx }
    }

    fn unusable(&self, why: impl std::fmt::Display) -> Fault {
        ErrorKind::Device.because(format!("{}: {why}", self.name))
    }

    fn context(&self, poster: Poster) -> Result<Arc<Context>> {
        let slot = &mut lock(&self.contexts)[poster as usize];
        if let Some(context) = slot.upgrade() {
            return Ok(context);
        }
        let context = Arc::new(Context::open(&self.name.device)?);
        *slot = Arc::downgrade(&context);
        Ok(context)
    }

    /// A context for a query. The device is opened only if no queue pair holds it open already.
    fn any_context(&self) -> Result<Arc<Context>> {
        let open = lock(&self.contexts).iter().find_map(Weak::upgrade);
        open.map_or_else(|| self.context(Poster::Driver), Ok)
    }

    fn pause_frames(&self) -> Option<u64> {
        let netdev = self.host.ethernet_netdev(&self.name.device)?;
        ethtool::statistics(&netdev, ethtool::counts_pause_frames).ok()?.into_values().reduce(u64::saturating_add)
    }

    fn check_presence(&self) -> Result<()> {
        self.host.port_is_active(&self.name).map_err(|why| self.unusable(why))?;
        // A removal takes the verbs device first, and may then wait for every holder, with the port still active.
        let mut last = lock(&self.uverbs);
        match self.host.verbs_device(&self.name.device, last.as_ref()) {
            None if last.is_some() => {
                return Err(self.unusable("the device is being removed; it is taken up again when it returns"));
            }
            found => *last = found,
        }
        Ok(())
    }
}

fn mtu_bytes(code: u32) -> u32 {
    128 << code.min(5)
}

impl Nic for Verbs {
    fn name(&self) -> PortName {
        self.name.clone()
    }

    fn check(&self) -> Result<()> {
        self.check_presence().inspect_err(|_| {
            *lock(&self.data_direct) = None;
            *lock(&self.devx.refusal) = None;
        })
    }

    fn describe(&self) -> Result<PortInfo> {
        let device = self.host.rdma_device(&self.name.device);
        let port = device.usable_port(self.name.port).map_err(|why| self.unusable(why))?;
        let gids = port.allowed_gids(self.gid_index).map_err(|why| self.unusable(why))?;

        let attributes = self.any_context()?.query_port(self.name.port)?;
        if attributes.state != sys::IBV_PORT_ACTIVE {
            return Err(self.unusable("the port has just gone down"));
        }
        let fabric = match attributes.link_layer {
            sys::IBV_LINK_LAYER_ETHERNET if device.software => Fabric::SoftRoce,
            sys::IBV_LINK_LAYER_ETHERNET => Fabric::Roce,
            _ => Fabric::Infiniband,
        };
        Ok(PortInfo {
            name: self.name.clone(),
            fabric,
            mtu: mtu_bytes(attributes.active_mtu),
            lid: attributes.lid,
            needs_grh: attributes.flags & sys::IBV_QPF_GRH_REQUIRED != 0,
            gids,
            // RoCE has the default partition alone, and some drivers do not list it.
            pkeys: if port.pkeys.is_empty() { vec![0xffff] } else { port.pkeys.clone() },
            forced_traffic_class: port.forced_traffic_class,
        })
    }

    fn facts(&self) -> NicFacts {
        let (device, link) = (self.host.rdma_device_without_ports(&self.name.device), self.host.link(&self.name));
        let attributes = self.any_context().and_then(|context| context.query_port(self.name.port));
        NicFacts {
            link_rate_gbps: link.rate_gbps,
            port_mtu: attributes.ok().map(|attributes| mtu_bytes(attributes.active_mtu)),
            pcie_link: device.pci.and_then(|pci| self.host.pcie_link(&pci, "current")),
            nic_model: device.model,
            firmware: device.firmware,
            numa_node: device.numa_node,
            forced_traffic_class: link.forced_traffic_class,
            best_gid: link.allowed_gids(self.gid_index).ok().and_then(|gids| Gid::best(&gids)),
        }
    }

    fn counters(&self) -> Readings {
        let mut readings = self.host.counters(&self.name, &mut lock(&self.refused));
        if !readings.is_empty() {
            readings.extend(self.pause_frames().map(|frames| (PAUSE_FRAMES, frames)));
        }
        readings
    }

    fn open(&self, needs: &QueuePairNeeds) -> Result<Box<dyn QueuePair>> {
        let context = self.context(needs.poster)?;
        if needs.poster == Poster::Kernel {
            context.require_mlx5()?;
        }
        Ok(Box::new(VerbsQp::new(context, self.name.port, needs)?))
    }

    fn open_on(&self, needs: &QueuePairNeeds, queues: &Memory) -> Result<(Box<dyn QueuePair>, Span)> {
        let qp = DevxQp::new(self.context(Poster::Kernel)?, self.devx.clone(), self.name.port, needs, queues)?;
        let doorbell = qp.doorbell();
        Ok((Box::new(qp), doorbell))
    }

    fn refuses_own_queues(&self) -> bool {
        lock(&self.devx.refusal).is_some()
    }

    fn data_direct(&self) -> Option<String> {
        let mut known = lock(&self.data_direct);
        if known.is_none() {
            *known = self.any_context().ok().map(|context| context.data_direct());
        }
        known.clone().flatten()
    }
}
