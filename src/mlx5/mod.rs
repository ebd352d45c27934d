//! The NIC's side of an mlx5 ring: reading what the kernel wrote, and answering it.
//! The kernel's side is `kernels/mlx5.h`.

pub mod proxy;
pub mod ringer;
pub mod stalls;
pub mod wqe;

use std::sync::atomic::Ordering::Relaxed;

use crate::fault::{ErrorKind, Result};
use crate::memory::Span;
use crate::nic::QUEUE_DEPTH;

/// Bytes in one block of a send queue.
pub const BLOCK_BYTES: usize = 64;
/// Bytes in a CQE proper. In a longer entry it comes last.
pub const CQE_BYTES: usize = 64;
/// Where the send count is in a queue pair's doorbell record.
pub const SEND_RECORD_OFFSET: usize = 4;
/// The last byte of a CQE that was never written, as libmlx5 leaves it.
pub const CQE_NEVER_WRITTEN: u8 = 0xf0;

/// A send queue and its completion queue, in host memory.
#[derive(Clone)]
pub struct Queues {
    /// The queue pair's number.
    pub qpn: u32,
    /// The ring of WQEs.
    pub sq: Span,
    /// The queue pair's two-word doorbell record.
    pub sq_record: Span,
    /// The eight bytes that are struck.
    pub doorbell: Span,
    /// The doorbell is a device register, to be mapped as I/O memory and never read.
    pub doorbell_is_io: bool,
    /// The ring of CQEs.
    pub cq: Span,
    /// The completion queue's two-word record.
    pub cq_record: Span,
    /// Bytes in one entry of `cq`.
    pub cqe_size: usize,
    /// The receive side, if the queue pair has one. Its count is word 0 of `sq_record`.
    pub receives: Option<ReceiveQueues>,
}

/// A receive queue and its own completion queue, whose entries are as long as the other's.
#[derive(Clone)]
pub struct ReceiveQueues {
    /// The ring of receive WQEs.
    pub rq: Span,
    /// Bytes in one of them.
    pub stride: usize,
    /// The ring of CQEs.
    pub cq: Span,
    /// That queue's two-word record.
    pub cq_record: Span,
}

/// Where the parts of a ring in plain memory lie.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    /// How far into its page the send queue starts.
    pub sq_offset: usize,
    /// Bytes in one entry of the completion queue.
    pub cqe_size: usize,
}

impl Geometry {
    /// For a ring that is ours to lay out.
    pub const PLAIN: Self = Self { sq_offset: 0, cqe_size: 64 };
    /// As awkward as libmlx5 can be: a receive queue comes first, and CQEs are long.
    pub const AWKWARD: Self = Self { sq_offset: 0xf40, cqe_size: 128 };
}

impl Queues {
    /// A ring in plain memory, initialised as libmlx5 would. `words` gives 192 bytes
    /// for the two records and the doorbell, a cache line each.
    pub fn in_memory(qpn: u32, geometry: Geometry, words: &Span) -> Result<Self> {
        let entries = QUEUE_DEPTH as usize;
        let sq_bytes = 2 * entries * BLOCK_BYTES;
        let cq = Span::private(entries * geometry.cqe_size)?;
        (1..=entries).for_each(|entry| cq.u8(entry * geometry.cqe_size - 1).store(CQE_NEVER_WRITTEN, Relaxed));
        (0..3).for_each(|line| words.u64(line * 64).store(0, Relaxed));
        Ok(Self {
            qpn,
            sq: Span::private(geometry.sq_offset + sq_bytes)?.slice(geometry.sq_offset, sq_bytes),
            sq_record: words.slice(0, 8),
            cq_record: words.slice(64, 8),
            doorbell: words.slice(128, 8),
            doorbell_is_io: false,
            cq,
            cqe_size: geometry.cqe_size,
        })
    }

    /// Blocks in the send queue.
    pub fn sq_blocks(&self) -> usize {
        self.sq.size() / BLOCK_BYTES
    }

    /// Entries in the completion queue.
    pub fn cq_entries(&self) -> usize {
        self.cq.size() / self.cqe_size
    }

    /// Refuses a shape that the kernel's index arithmetic does not cover.
    pub fn check(&self) -> Result<()> {
        let fits = |count: usize| count.is_power_of_two() && (QUEUE_DEPTH as usize..=1 << 15).contains(&count);
        if matches!(self.cqe_size, 64 | 128) && fits(self.sq_blocks()) && fits(self.cq_entries()) {
            return Ok(());
        }
        Err(ErrorKind::Device.because(format!(
            "the driver made a send queue of {} bytes and a completion queue of {} bytes in entries of {}, \
             which the kernel cannot use; unset any MLX5_* environment variables",
            self.sq.size(),
            self.cq.size(),
            self.cqe_size,
        )))
    }
}

/// The eight bytes of a doorbell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doorbell {
    /// The next free block.
    pub produced: u16,
    /// The queue pair.
    pub qpn: u32,
}

impl Doorbell {
    /// From a load of the doorbell word.
    pub fn decode(word: u64) -> Self {
        let word = u64::from_be(word);
        Self { produced: (word >> 40) as u16, qpn: word as u32 >> 8 }
    }
}
