//! A port with the engine that drives it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::gpu::launcher::{Booking, LaunchSlot, Launcher};
use super::gpu::queue_pair::Attachment;
use super::kinds::{Engine, QueueMemory, Registration};
use crate::base::clock::nanos;
use crate::host::gpus::GpuInfo;
use crate::measure::method::Fabric;
use crate::measure::ping::outcome::Unsent;
use crate::measure::ping::plan::{Plan, Role};
use crate::measure::ping::spec::{MAX_RUN, Posting, Spec};
use crate::measure::schedule::budget::Policy;
use crate::rdma::nic::Nic;

/// A kernel counts as preempted if two of its clock readings are further apart than this. One pass of its polling loop
/// takes about a microsecond, and a tenant's time slice over a thousand.
const GPU_JUMP: Duration = Duration::from_micros(100);
/// Writing or checking one tag may take this long, between two readings of the clock.
const PER_PIECE: Duration = Duration::from_nanos(100);
/// Staging a request or taking a receive may take this long. For a kernel, that is a load from host memory.
const PER_REQUEST: Duration = Duration::from_micros(2);
/// Soft-RoCE builds and delivers each packet on a polling core, in this time at most.
const PER_SOFT_PACKET: Duration = Duration::from_micros(250);
/// A kernel on a shared GPU starts within this, so a CPU at the other end waits this much longer.
const LAUNCH_ALLOWANCE: Duration = Duration::from_millis(5);

/// Packets in one ping, beyond the first.
fn extra_packets(spec: &Spec, mtu: u32) -> u32 {
    (spec.size.div_ceil(mtu) + spec.op.requests() - 1) * spec.batch - 1
}

/// The gap between two clock readings above which a CPU thread that runs pings of `spec` counts as preempted.
pub(super) fn thread_jump(fabric: Fabric, spec: &Spec, mtu: u32) -> Duration {
    let per_packet = if fabric == Fabric::SoftRoce { PER_SOFT_PACKET } else { PER_PIECE };
    fabric.jump_threshold() + per_packet * extra_packets(spec, mtu) + PER_REQUEST * (spec.batch - 1)
}

/// All that is needed to make links on one port. The CUDA context lives as long as it and its links do.
#[derive(Clone)]
pub struct PortEngine {
    pub nic: Arc<dyn Nic>,
    /// Messages up to this size travel inside their request.
    pub inline: u32,
    /// The CPUs that timed threads are pinned to. If it is empty, they run anywhere.
    pub cpus: Vec<usize>,
    /// `None` for the `cpu` engine.
    pub kernel: Option<KernelSetup>,
}

/// The GPU's part of a port engine.
#[derive(Clone)]
pub struct KernelSetup {
    pub info: GpuInfo,
    /// How queue pairs are attached to it.
    pub attachment: Attachment,
    pub launcher: Arc<Launcher>,
    /// The budget and the time limit of launches.
    pub policy: Policy,
}

/// When one end will run a burst.
pub enum Reservation {
    /// On a thread of its own.
    Thread(Instant),
    /// In a launch.
    Launch(LaunchSlot),
}

impl Reservation {
    /// When the burst starts. A shared launch may be a little off the time that was asked for.
    pub fn start(&self) -> Instant {
        match self {
            Self::Thread(start) => *start,
            Self::Launch(slot) => slot.start(),
        }
    }
}

impl PortEngine {
    pub fn engine(&self) -> Engine {
        self.kernel.as_ref().map_or(Engine::Cpu, |kernel| kernel.attachment.engine)
    }

    /// Where its buffers are.
    pub fn memory(&self) -> Registration {
        self.kernel.as_ref().map_or(Registration::Host, |kernel| kernel.attachment.memory)
    }

    /// Where its queues are.
    pub fn queues(&self) -> QueueMemory {
        self.kernel.as_ref().map_or(QueueMemory::Host, |kernel| kernel.attachment.queues)
    }

    fn kernel_is_on_cpu(&self) -> bool {
        self.kernel.as_ref().is_some_and(|kernel| kernel.attachment.gpu.is_cpu())
    }

    /// The `engine` label.
    pub fn label(&self) -> String {
        format!("{}{}", self.engine(), if self.kernel_is_on_cpu() { "-on-cpu" } else { "" })
    }

    /// How one end of a path is attached to the GPU, if it is. The background probe runs no kernel. Its responder has its
    /// buffers on the GPU all the same, on a queue pair that the driver makes.
    pub(super) fn attachment(&self, spec: &Spec, role: Role) -> Option<Attachment> {
        let attachment = self.kernel.as_ref()?.attachment.clone();
        match (spec.background, role) {
            (false, _) => Some(attachment),
            (true, Role::Initiator) => None,
            (true, Role::Responder) => {
                Some(Attachment { engine: Engine::GpuProxy, queues: QueueMemory::Host, ..attachment })
            }
        }
    }

    /// Whether its context has failed for good.
    pub fn is_broken(&self) -> bool {
        self.kernel.as_ref().is_some_and(|kernel| kernel.attachment.gpu.is_broken())
    }

    /// How long an end waits for the other, and how long it runs at most.
    pub fn limits(&self, spec: &Spec) -> (Duration, Duration) {
        let meet = spec.timeout + LAUNCH_ALLOWANCE;
        match &self.kernel {
            Some(kernel) if !spec.continuous => (kernel.policy.meeting_limit(), kernel.policy.limit),
            _ if spec.pace.is_some() => (meet, meet + spec.paced_length() + spec.timeout),
            _ => (meet, meet + (spec.timeout * (spec.burst + 1)).min(MAX_RUN)),
        }
    }

    /// What one end does in each burst of `spec`.
    pub fn plan(&self, spec: &Spec, role: Role, fabric: Fabric, mtu: u32) -> Plan {
        let (meet, limit) = self.limits(spec);
        let on_gpu = self.kernel.is_some() && !self.kernel_is_on_cpu();
        let gpu_jump = GPU_JUMP + PER_PIECE * extra_packets(spec, mtu) + PER_REQUEST * (spec.batch - 1);
        let jump = if on_gpu { gpu_jump } else { thread_jump(fabric, spec, mtu) };
        Plan {
            first_seq: 0,
            pace_ns: spec.pace.map_or(0, nanos),
            deadline_ns: nanos(spec.deadline),
            timeout_ns: nanos(spec.timeout),
            meet_ns: nanos(meet),
            limit_ns: nanos(limit),
            jump_ns: nanos(jump),
            role: role as u32,
            count: spec.burst,
            size: spec.size,
            mtu,
            inlined: (spec.size <= self.inline && spec.op.is_ping_pong()).into(),
            op: spec.op as u32,
            batch: spec.batch,
            built: (spec.posting == Posting::Built).into(),
        }
    }

    /// Reserves a thread or a launch for a burst at `start`. Fails if the GPU's budget is used up.
    pub fn book(&self, spec: &Spec, start: Instant) -> Result<Reservation, Unsent> {
        let Some(kernel) = &self.kernel else { return Ok(Reservation::Thread(start)) };
        let booking =
            Booking { start, limit: self.limits(spec).1, interval: (!spec.continuous).then_some(spec.interval) };
        kernel.launcher.book(booking).map(Reservation::Launch).ok_or(Unsent::Budget)
    }
}
