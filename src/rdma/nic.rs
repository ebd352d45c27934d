//! The interface to a NIC, real or emulated: a port that makes RC queue pairs.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::completion::{Completion, Failure};
use super::emulated::shared_buffer::Locator;
use super::memory::{Owner, Span};
use super::mlx5::queues::Queues;
use super::needs::QueuePairNeeds;
use super::ordering::NicOrdering;
use super::request::{Received, Request, Segment};
use super::route::{Path, PortInfo, Route};
use crate::base::error::{ErrorKind, Result};
use crate::base::names::PortName;
use crate::host::counters::Readings;
use crate::host::gid::Gid;
use crate::measure::ping::trace::Stall;

/// What a port says of itself. What is unknown is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct NicFacts {
    pub nic_model: Option<String>,
    pub firmware: Option<String>,
    pub link_rate_gbps: Option<f64>,
    pub port_mtu: Option<u32>,
    pub pcie_link: Option<String>,
    pub numa_node: Option<u32>,
    /// The preferred GID on RoCE. It is not a label, since each path has the GID that its ends agreed on.
    #[serde(skip)]
    pub best_gid: Option<Gid>,
    /// It is not a label either, since each path has the class that it sends with.
    #[serde(skip)]
    pub forced_traffic_class: Option<u8>,
}

impl NicFacts {
    /// Whether the MTU, the best GID or the forced class has changed since `old`, so that paths must be agreed on again.
    pub fn invalidate_paths_of(&self, old: &Self) -> bool {
        fn differ<T: PartialEq>(old: Option<T>, new: Option<T>) -> bool {
            old.zip(new).is_some_and(|(old, new)| old != new)
        }
        differ(old.port_mtu, self.port_mtu)
            || differ(old.best_gid, self.best_gid)
            || old.forced_traffic_class != self.forced_traffic_class
    }
}

/// One port of one device.
pub trait Nic: Send + Sync {
    fn name(&self) -> PortName;

    /// Fails if the port is down or gone. Cheap enough to ask every second.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The port as it is now, or why it cannot be used. Addresses move, so ask before each connect.
    fn describe(&self) -> Result<PortInfo>;

    /// The NIC's model and the present state of its link. It asks the firmware for no table, and may block.
    fn facts(&self) -> NicFacts {
        NicFacts::default()
    }

    /// Its counters now. It may block.
    fn counters(&self) -> Readings {
        Readings::new()
    }

    /// Whether an engine must pass an exchange on it before it is used.
    fn needs_self_test(&self) -> bool {
        true
    }

    /// A queue pair with a protection domain and completion queues of its own. What the NIC
    /// lacks is a fault of the kind `Unsupported`.
    fn open(&self, needs: &QueuePairNeeds) -> Result<Box<dyn QueuePair>>;

    /// Like `open`, for the kernel, but with the queues in `queues`, which is laid out and filled as
    /// `QueueLayout` says. The caller reads and writes them itself, and rings the doorbell that is returned.
    fn open_on(&self, _needs: &QueuePairNeeds, _queues: &Memory) -> Result<(Box<dyn QueuePair>, Span)> {
        Err(ErrorKind::Device.because(format!("{} has no DEVX, so it keeps its queues in host memory", self.name())))
    }

    /// Whether the firmware has refused a queue pair of `open_on` on a path that it took through the driver. `open_on`
    /// then fails, until the port has been down.
    fn refuses_own_queues(&self) -> bool {
        false
    }

    /// The PCI address of its Data Direct function, by which a ConnectX-8 reaches the GPU beside it. It may block.
    fn data_direct(&self) -> Option<String> {
        None
    }

    /// Host memory that this NIC can let a peer write to.
    fn allocate(&self, len: usize) -> Result<Span> {
        Span::private(len)
    }
}

/// An RC queue pair. Register memory, exchange endpoints, connect, then post.
pub trait QueuePair: Send {
    /// Registers memory, and keeps it alive until the queue pair is gone.
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys>;

    /// What the peer needs to connect.
    fn address(&self) -> Address;

    /// Makes it ready to send. May block while the peer's address is resolved.
    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()>;

    /// Makes `request` number `index` of the next doorbell, copying an inline payload.
    /// The NIC learns nothing of it, and staging that index again replaces it.
    fn stage(&mut self, index: usize, request: &Request<'_>) -> Result<()>;

    /// Posts the first `count` staged requests with one doorbell. Only the last is signalled.
    fn ring(&mut self, count: usize) -> Result<()>;

    /// Stages and rings one request.
    fn post(&mut self, request: &Request<'_>) -> Result<()> {
        self.stage(0, request)?;
        self.ring(1)
    }

    /// The next completion, in the order posted. A request that fails has one, signalled or not.
    fn poll(&mut self) -> Option<Completion>;

    /// Posts a receive, once connected.
    fn post_receive(&mut self, id: u32, into: Segment) -> Result<()>;

    /// The next receive that has completed.
    fn poll_receive(&mut self) -> Option<std::result::Result<Received, Failure>>;

    /// What the NIC says of this queue pair's ordering, once connected. It may block.
    fn ordering(&self) -> NicOrdering;

    /// Hands the NIC's own mlx5 queues over. Nothing may be posted or polled afterwards.
    fn queues(&mut self) -> Result<Queues>;

    /// Whether nothing moves unless `step` is called.
    fn needs_steps(&self) -> bool {
        false
    }

    /// Lets an emulated NIC do a bounded amount of work. One reading of the clock serves many
    /// queue pairs, which keeps a sweep over them short.
    fn step(&mut self, _now_ns: u64) {}

    /// Moves out the stalls seen since the last call, and numbers requests from 0 again.
    fn take_stalls(&mut self, _into: &mut Vec<Stall>) {}
}

/// Memory as a NIC is told of it.
pub enum Memory {
    /// Pages of this process.
    Host(Span),
    /// GPU memory, by a dma-buf if there is one and otherwise through `nvidia_peermem`.
    Gpu {
        /// The device pointer.
        address: u64,
        len: usize,
        /// An export of exactly that range.
        dma_buf: Option<DmaBuf>,
        /// Keeps the memory allocated.
        owner: Owner,
    },
}

/// GPU memory that has been exported as a file.
pub struct DmaBuf {
    pub file: OwnedFd,
    /// The NIC must reach the memory through its Data Direct function.
    pub data_direct: bool,
}

impl Memory {
    /// Its start: a device pointer for GPU memory.
    pub fn address(&self) -> u64 {
        match self {
            Self::Host(span) => span.address(),
            Self::Gpu { address, .. } => *address,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Host(span) => span.size(),
            Self::Gpu { len, .. } => *len,
        }
    }

    /// What keeps it allocated.
    pub fn owner(&self) -> Owner {
        match self {
            Self::Host(span) => Arc::new(span.clone()),
            Self::Gpu { owner, .. } => owner.clone(),
        }
    }
}

/// What a registration allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The local NIC reads it.
    Source,
    /// The peer writes it, and reads it or adds to it if [`QueuePairNeeds`] says so. Receives and the results of READs
    /// and atomics land in it too.
    Landing,
}

/// The address and keys of a registration. Not `Debug`, so that it cannot reach a log.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Keys {
    /// Its start as the NIC addresses it.
    pub iova: u64,
    /// The key for requests of its own queue pair.
    #[serde(skip)]
    pub lkey: u32,
    /// The key for the peer's requests.
    pub rkey: u32,
}

/// Names a queue pair to its peer.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Address {
    pub qpn: u32,
    /// The first packet sequence number.
    pub psn: u32,
    /// Where an emulated queue pair is found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emulated: Option<Locator>,
}
