//! Who posts the pings and keeps time.

pub mod cpu;
pub mod ladder;
pub mod link;
pub mod loopback;
pub mod rig;
mod settle;

use std::time::Duration;

use serde::{Deserialize, Serialize};
pub(crate) use settle::Wire;

use crate::nic::Keys;
use crate::ping::message::MESSAGE_OFFSET;
use crate::ping::plan::Buffers;

/// The rungs of the ladder, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Engine {
    /// The kernel fills the NIC's own queue and rings its doorbell.
    Gpu,
    /// The kernel fills the NIC's own queue, and a CPU thread rings.
    GpuAssisted,
    /// The kernel fills a ring that a CPU thread decodes and posts.
    GpuProxy,
    /// A CPU thread posts.
    Cpu,
}

/// Where the payload and landing buffers are, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Registration {
    /// In GPU memory, registered by dma-buf.
    DmaBuf,
    /// In GPU memory, registered through `nvidia_peermem`.
    Peermem,
    /// In pinned host memory.
    Host,
}

/// What one end of a path must have room for.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Bytes in a message.
    pub size: u32,
    /// Pings in a burst.
    pub pings: u32,
    /// Bytes that a request may carry inline.
    pub inline: u32,
    /// A CPU thread that was away for longer was preempted.
    pub jump: Duration,
}

impl Shape {
    fn slot_stride(&self) -> usize {
        (self.size as usize).next_multiple_of(128)
    }

    pub(crate) fn landing_bytes(&self) -> usize {
        MESSAGE_OFFSET + self.size as usize
    }

    pub(crate) fn source_bytes(&self) -> usize {
        2 * self.slot_stride()
    }

    /// Buffers at these addresses, not yet aimed at a peer.
    pub(crate) fn buffers(&self, landing: u64, source: u64, source_keys: Keys) -> Buffers {
        let (source_iova, lkey, slot_stride) = (source_keys.iova, source_keys.lkey, self.slot_stride() as u64);
        Buffers { landing, source, source_iova, slot_stride, lkey, ..Buffers::default() }
    }
}
