//! Reads the clocks that the pings of a port depend on, and whether its GPU has a job.

use std::collections::VecDeque;
use std::time::Instant;

use super::hardware::Hardware;
use crate::base::clock::Pinned;
use crate::engine::gpu::device::Activity;
use crate::engine::kinds::Engine;
use crate::engine::port_engine::PortEngine;
use crate::host::gpus::GpuInfo;
use crate::measure::conditions::PortConditions;

/// A governor moves a core's clock all the time, so the median of this many readings is taken.
const CPU_READINGS: usize = 15;

/// Whose clocks to read. It does not hold the port's engine, which a pause waits for.
#[derive(Default)]
pub(super) struct Clocks {
    gpu: Option<GpuInfo>,
    /// The cores on which a thread posts or rings the doorbell, if one does. If the list is empty, it runs anywhere.
    cpus: Option<Vec<usize>>,
}

#[derive(Default)]
pub(super) struct Reading {
    gpu: Option<Activity>,
    cpu_clock_mhz: Option<u16>,
}

impl Clocks {
    pub(super) fn of(port_engine: &PortEngine) -> Self {
        Self {
            gpu: port_engine.kernel.as_ref().map(|kernel| kernel.info.clone()),
            cpus: (port_engine.engine() != Engine::Gpu).then(|| port_engine.cpus.clone()),
        }
    }

    /// It may block. An idle core has no clock to tell, so the thread reads that of the core that it runs on.
    pub(super) fn read(&self, hardware: &Hardware) -> Reading {
        let cpu_clock_mhz = self.cpus.as_ref().and_then(|cpus| {
            let _pinned = Pinned::from(Instant::now(), cpus);
            hardware.host.cpu_clock_mhz(rustix::thread::sched_getcpu())
        });
        Reading { gpu: self.gpu.as_ref().and_then(|gpu| hardware.gpus.driver().activity(gpu)), cpu_clock_mhz }
    }
}

/// The latest readings of the CPU's clock, oldest first.
#[derive(Default)]
pub(super) struct RecentReadings(VecDeque<u16>);

impl RecentReadings {
    /// Brings `conditions` up to date with one more reading.
    pub(super) fn apply(&mut self, Reading { gpu, cpu_clock_mhz }: Reading, conditions: &mut PortConditions) {
        let kept = if cpu_clock_mhz.is_some() { CPU_READINGS - 1 } else { 0 };
        self.0.drain(..self.0.len().saturating_sub(kept));
        self.0.extend(cpu_clock_mhz);
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_unstable();
        conditions.cpu_clock_mhz = sorted.get(sorted.len() / 2).copied();
        conditions.gpu_clock_mhz = gpu.map(|gpu| gpu.clock_mhz);
        conditions.gpu_has_job = gpu.map(|gpu| gpu.has_job);
        conditions.gpu_throttling = gpu.and_then(|gpu| gpu.throttling);
    }
}
