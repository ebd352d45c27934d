//! The engines, and the kinds of memory that their buffers and queues can be in.

use serde::{Deserialize, Serialize};
use ts_rs::TS;

/// Who writes the requests and rings the doorbell, best first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter, TS)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Registration {
    /// In GPU memory, which a ConnectX-8 reaches through its Data Direct function.
    DataDirect,
    /// In GPU memory, registered by dma-buf.
    DmaBuf,
    /// In GPU memory, registered through `nvidia_peermem`.
    Peermem,
    /// In pinned host memory.
    Host,
}

/// Where a queue pair's rings and doorbell records are.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    TS,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum QueueMemory {
    /// In GPU memory, as GPUNetIO and NVSHMEM have them. Only the `gpu` engine supports this.
    Gpu,
    /// In host memory, where the driver puts them.
    #[default]
    Host,
}
