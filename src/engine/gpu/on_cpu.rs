//! A stand-in for a GPU that runs the kernel's own source on CPU threads.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::device::{Direction, Driver, Gpu, Launched, Mapped, linger};
use super::job;
use crate::base::clock::now_ns;
use crate::base::error::{ErrorKind, Result};
use crate::engine::kinds::Registration;
use crate::host::gpus::{ComputeMode, GpuInfo, Inventory, uuid_text};
use crate::rdma::memory::Span;
use crate::rdma::nic::Memory;

/// Both the driver and its one GPU.
pub struct OnCpu;

impl Driver for OnCpu {
    fn inventory(&self) -> Result<Inventory> {
        let gpu = GpuInfo {
            uuid: uuid_text([1; 16]),
            name: "the kernel's source on the CPU".into(),
            compute_mode: Some(ComputeMode::Default),
            ..GpuInfo::default()
        };
        Ok(Inventory { gpus: vec![gpu], ..Inventory::default() })
    }

    fn open(&self, _: &GpuInfo) -> Result<Arc<dyn Gpu>> {
        static ONE: std::sync::LazyLock<Arc<OnCpu>> = std::sync::LazyLock::new(|| Arc::new(OnCpu));
        Ok(ONE.clone())
    }
}

/// `running` counts the queue pairs of the launch. One of the others may be waiting for this one's last request.
fn run_queue_pair(queue_pair: &mut dyn Launched, running: &AtomicUsize) {
    let job = queue_pair.job().clone();
    queue_pair.begin_stepping();
    // SAFETY: a queue pair holds all that its job points to, mapped at this process's own addresses.
    unsafe { job::run_on_cpu(&job, || _ = queue_pair.poll(now_ns())) };
    queue_pair.poll(now_ns());
    running.fetch_sub(1, Relaxed);
    while running.load(Relaxed) > 0 && queue_pair.has_requests_in_flight() {}
    linger(&mut [queue_pair]);
}

// SAFETY: the kernel runs in this process, where a span is at its own address.
unsafe impl Gpu for OnCpu {
    fn map(&self, span: &Span, _io: bool) -> Result<Mapped> {
        Ok(Mapped { address: span.address(), owner: Arc::new(span.clone()) })
    }

    fn allocate(&self, _: &[u8], _: Registration) -> Result<Memory> {
        Err(ErrorKind::Cuda.because("the CPU has no GPU memory"))
    }

    fn allocate_queues(&self, contents: &[u8]) -> Result<Memory> {
        Ok(Memory::Host(Span::private(contents.len())?.filled(contents)))
    }

    unsafe fn copy(&self, direction: Direction, host: &Span, device: u64) -> Result<()> {
        // SAFETY: the caller's promise, and the span ends with this call.
        let device = &unsafe { Span::foreign(device as usize, host.size(), Arc::new(())) };
        let (from, to) = if direction == Direction::ToGpu { (host, device) } else { (device, host) };
        // The copy runs backwards, so that a completion's last word, which marks it as valid, is read before the rest.
        for at in (0..host.size()).step_by(8).rev() {
            to.u64(at).store(from.u64(at).load(Acquire), Release);
        }
        Ok(())
    }

    fn run(&self, queue_pairs: &mut [&mut dyn Launched], _limit: Duration) -> Result<()> {
        assert!(queue_pairs.iter().all(|queue_pair| queue_pair.is_on_cpu()), "a queue pair mapped for a real GPU");
        let running = &AtomicUsize::new(queue_pairs.len());
        match queue_pairs {
            [only] => run_queue_pair(*only, running),
            // This thread only waits. If it polled, a new thread could be left queued behind it.
            queue_pairs => std::thread::scope(|scope| {
                for queue_pair in queue_pairs {
                    scope.spawn(|| run_queue_pair(*queue_pair, running));
                }
            }),
        }
        Ok(())
    }

    fn is_cpu(&self) -> bool {
        true
    }
}
