//! What a queue pair must be able to do.

/// The fewest requests that a queue pair holds. A burst has at most three doorbells in flight.
pub const QUEUE_DEPTH: u32 = 16;

/// The longest message that may travel inside its request.
pub const MAX_INLINE: u32 = 220;

/// Who will write a queue pair's send queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poster {
    /// The driver, through [`crate::rdma::nic::QueuePair::ring`].
    Driver,
    /// The kernel, through [`crate::rdma::nic::QueuePair::queues`].
    Kernel,
}

/// What a queue pair must be able to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueuePairNeeds {
    pub poster: Poster,
    /// Bytes that a request may carry inline.
    pub inline: u32,
    /// The most requests for one doorbell.
    pub batch: u32,
    /// The most receives that are posted at a time, or 0.
    pub receives: u32,
    /// The peer reads the landing buffer.
    pub reads: bool,
    /// Either end posts atomics.
    pub atomics: bool,
    /// The buffers are in GPU memory, where the NIC itself must put every payload.
    pub gpu_memory: bool,
    /// Ask for out-of-order placement of every operation.
    pub out_of_order: bool,
}

impl QueuePairNeeds {
    /// The needs of single WRITEs from host memory.
    pub fn writes(poster: Poster, inline: u32) -> Self {
        Self {
            poster,
            inline,
            batch: 1,
            receives: 0,
            reads: false,
            atomics: false,
            gpu_memory: false,
            out_of_order: false,
        }
    }

    /// The number of entries in the send queue, and in its completion queue.
    pub fn depth(&self) -> u32 {
        (4 * self.batch).next_power_of_two().max(QUEUE_DEPTH)
    }
}
