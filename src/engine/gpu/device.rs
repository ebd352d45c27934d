//! The interface to the GPU: a driver that lists GPUs, and a context that runs the kernel.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::job::JobMemory;
use crate::base::clock::now_ns;
use crate::base::error::Result;
use crate::engine::kinds::Registration;
use crate::host::gpus::{GpuInfo, Inventory};
use crate::measure::conditions::Throttling;
use crate::rdma::memory::{Owner, Span};
use crate::rdma::nic::Memory;

/// For how long the thread that ran a launch goes on stepping and timing its last requests.
/// Handing them to another thread would delay the burst's last reply, and blur the time of a slow one.
const LINGER: Duration = Duration::from_millis(1);

/// What a GPU is doing now.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub clock_mhz: u16,
    pub has_job: bool,
    pub throttling: Option<Throttling>,
}

/// Finds GPUs and opens them.
pub trait Driver: Send + Sync {
    /// The GPUs as they are now. It takes a context on none of them.
    fn inventory(&self) -> Result<Inventory>;

    /// A context on `gpu`, which lasts as long as its last holder.
    fn open(&self, gpu: &GpuInfo) -> Result<Arc<dyn Gpu>>;

    /// The clock of `gpu`, and whether it has a job. It is `None` if that cannot be asked, or must not be.
    fn activity(&self, _gpu: &GpuInfo) -> Option<Activity> {
        None
    }

    /// From now on the inventory gives these GPUs as they are here, and does not query them.
    fn leave_undisturbed(&self, _gpus: Vec<GpuInfo>) {}

    /// Whether a kernel has faulted. CUDA then gives this process no context again.
    fn is_poisoned(&self) -> bool {
        false
    }

    /// Whether this process holds device files that are closed only when it exits.
    fn holds_device_files(&self) -> bool {
        false
    }
}

/// A context on one GPU.
///
/// # Safety
/// The kernel that `run` starts must be able to use each address from `map`, `allocate`
/// and `allocate_queues` for as long as its owner lives.
pub unsafe trait Gpu: Send + Sync {
    /// Lets the kernel reach host memory, or with `io` a device's register.
    fn map(&self, span: &Span, io: bool) -> Result<Mapped>;

    /// GPU memory that starts with `contents`, exported as `registration` needs it.
    fn allocate(&self, contents: &[u8], registration: Registration) -> Result<Memory>;

    /// Memory for a queue pair's queues, exported as a dma-buf if it can be.
    fn allocate_queues(&self, contents: &[u8]) -> Result<Memory> {
        self.allocate(contents, Registration::DmaBuf).or_else(|_| self.allocate(contents, Registration::Peermem))
    }

    /// Copies all of `host` to or from `device`, and returns once it is there. It waits for no kernel.
    ///
    /// # Safety
    /// As many bytes at `device` must lie within a live allocation of this context.
    unsafe fn copy(&self, direction: Direction, host: &Span, device: u64) -> Result<()>;

    /// Whether a running kernel sees a NIC's writes to GPU memory in the order in which they were made.
    fn orders_writes(&self) -> bool {
        true
    }

    /// Runs the queue pairs side by side in one launch, none for longer than `limit` once it has
    /// started. Whatever it returns, no kernel is left running on their memory.
    fn run(&self, queue_pairs: &mut [&mut dyn Launched], limit: Duration) -> Result<()>;

    /// Whether the context has failed for good, and must be let go by every holder.
    fn is_broken(&self) -> bool {
        false
    }

    /// Whether the kernel really runs on the CPU.
    fn is_cpu(&self) -> bool {
        false
    }
}

/// A queue pair as the thread that runs a launch sees it.
///
/// # Safety
/// Every address in its job must be valid on the context that it is launched on, for as long as it lives.
pub unsafe trait Launched: Send {
    /// The job that is passed to the kernel.
    fn job(&self) -> &JobMemory;

    /// Whether the addresses in its job are those of this process.
    fn is_on_cpu(&self) -> bool;

    /// Moves its requests forward, where that takes a CPU thread: a proxy, a doorbell relay or the emulated NIC.
    fn step(&mut self, now_ns: u64);

    /// Is called just before the launch. A request is charged with the gaps before the last two steps, and the time
    /// since the previous burst must not be one of them.
    fn begin_stepping(&mut self) {
        (0..2).for_each(|_| self.step(now_ns()));
    }

    /// Whether `step` does anything.
    fn needs_steps(&self) -> bool;

    /// Steps, and says whether the kernel is done with this burst, which gives the queue back to the CPU. From then on
    /// it times the completion of the kernel's last doorbell.
    fn poll(&mut self, before_ns: u64) -> bool;

    /// Steps, and says whether a request has neither completed nor failed. The kernel must be done.
    fn has_requests_in_flight(&mut self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToGpu,
    FromGpu,
}

/// Host memory that the kernel can reach.
pub struct Mapped {
    /// The device pointer.
    pub address: u64,
    /// Keeps the memory mapped.
    pub owner: Owner,
}

/// Goes on polling finished queue pairs for a moment, until their last requests have completed.
pub fn linger(queue_pairs: &mut [&mut dyn Launched]) {
    let until = Instant::now() + LINGER;
    let busy = |queue_pair: &mut &mut dyn Launched| queue_pair.has_requests_in_flight();
    while queue_pairs.iter_mut().map(busy).filter(|&busy| busy).count() > 0 && Instant::now() < until {}
}
