//! The seam to the wire: a port that makes RC queue pairs, real or emulated.

pub mod emulated;
pub mod port;
pub mod status;
pub mod verbs;

use std::os::fd::OwnedFd;

use serde::{Deserialize, Serialize};

use crate::fault::Result;
use crate::memory::{Owner, Span};
use crate::mlx5::Queues;
use crate::ping::trace::Stall;
use port::{Path, PortInfo, PortName, Route};
use status::Completion;

/// Requests that a queue pair holds. A burst has at most three in flight.
pub const QUEUE_DEPTH: u32 = 16;
/// The longest message that may travel inside its request.
pub const MAX_INLINE: u32 = 220;

/// One port of one device.
pub trait Nic: Send + Sync {
    /// Which port it is.
    fn name(&self) -> PortName;

    /// Fails if the port is down or gone. Cheap enough to ask every second.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The port as it is now, or why it cannot be used. Addresses move, so ask before each connect.
    fn describe(&self) -> Result<PortInfo>;

    /// A queue pair with a protection domain and a completion queue of its own.
    fn open(&self, poster: Poster, inline: u32) -> Result<Box<dyn QueuePair>>;

    /// Host memory that this NIC can let a peer write to.
    fn allocate(&self, len: usize) -> Result<Span> {
        Span::private(len)
    }
}

/// Who will write a queue pair's send queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poster {
    /// [`QueuePair::post`].
    Driver,
    /// The kernel, through [`QueuePair::queues`].
    Kernel,
}

/// An RC queue pair. Register memory, exchange endpoints, connect, then post.
pub trait QueuePair: Send {
    /// Registers memory, and keeps it alive until the queue pair is gone.
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys>;

    /// What the peer needs to connect.
    fn address(&self) -> Address;

    /// Makes it ready to send. May block while the peer's address is resolved.
    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()>;

    /// Posts one signalled WRITE.
    fn post(&mut self, write: &Write<'_>) -> Result<()>;

    /// The next completion, in the order posted.
    fn poll(&mut self) -> Option<Completion>;

    /// Hands the NIC's own mlx5 queues over. Neither `post` nor `poll` may be used afterwards.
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
        /// Its length.
        len: usize,
        /// An export of exactly that range.
        dma_buf: Option<OwnedFd>,
        /// Frees it.
        owner: Owner,
    },
}

/// What a registration allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The local NIC reads it.
    Source,
    /// The peer writes it.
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
    /// The key for the peer's.
    pub rkey: u32,
}

/// Names a queue pair to its peer.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Address {
    /// Its number.
    pub qpn: u32,
    /// Its first packet sequence number.
    pub psn: u32,
    /// Where an emulated one is found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emulated: Option<emulated::Locator>,
}

/// An RDMA WRITE.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub struct Write<'a> {
    /// Where to, at the peer.
    pub remote: u64,
    /// The peer's key to that.
    pub rkey: u32,
    /// What.
    pub payload: Payload<'a>,
}

/// The bytes of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Payload<'a> {
    /// Copied as it is posted.
    Inline(&'a [u8]),
    /// Read by the NIC from registered memory, at any time until the completion.
    Registered {
        /// The start.
        iova: u64,
        /// The length.
        len: u32,
        /// The key.
        lkey: u32,
    },
}
