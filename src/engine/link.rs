//! One end of one path: a queue pair, its buffers, and the engine that posts on it.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::buffers::BufferLayout;
use super::cpu::queue_pair::CpuQueuePair;
use super::drain::{SendQueue, drain, time_write};
use super::gpu::queue_pair::KernelQueuePair;
use super::kinds::QueueMemory;
use super::message::{DISCARD_OFFSET, MESSAGE_OFFSET, has_pattern};
use super::port_engine::{PortEngine, Reservation, thread_jump};
use crate::base::clock::nanos;
use crate::base::clock::{Pinned, polling};
use crate::base::error::{ErrorKind, Fault, Refusal, Result};
use crate::measure::method::Fabric;
use crate::measure::ping::bounds::Bounds;
use crate::measure::ping::plan::{Buffers, Plan, Role};
use crate::measure::ping::spec::Spec;
use crate::measure::ping::trace::{End, Trace, stalled_ns};
use crate::rdma::nic::{Address, Keys, QueuePair};
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::{Path, PortInfo, Route};

/// Signals are one inline word, whatever `rdma.inline` says of messages.
const SIGNAL_BYTES: u32 = 8;

/// How many more WRITEs follow a slow signal. Even if 30% of requests are slow, the signal and these are all slow in
/// under 1% of bursts.
const SLOW_PATH_CHECKS: u32 = 3;
const MAX_CHECK_TIME: Duration = Duration::from_millis(200);
/// The target of small test WRITEs: a word that nobody reads.
const SMALL_WRITE: Range<usize> = DISCARD_OFFSET..DISCARD_OFFSET + 8;

/// What the peer needs to write to this end.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: Address,
    /// The address and key of the landing buffer.
    pub landing: Keys,
    /// It is always true. Release 0.3.0 proves a path with full packets only to a peer that says so.
    #[serde(skip_deserializing, default = "always")]
    pub takes_proof: bool,
}

fn always() -> bool {
    true
}

/// What the two ends have agreed on, from one end's side.
#[derive(Clone, Copy, Debug)]
pub struct LinkSettings {
    pub spec: Spec,
    pub role: Role,
    pub fabric: Fabric,
    pub route: Route,
    pub path: Path,
}

impl LinkSettings {
    /// The settings of the end that `port_engine` drives on `port`. Their path has the class that this end really sends.
    pub fn new(port_engine: &PortEngine, port: &PortInfo, spec: Spec, role: Role, route: Route, asked: Path) -> Self {
        // The host cannot force a queue pair that DEVX makes. That one follows it unless another class is asked for.
        let is_devx = port_engine.attachment(&spec, role).is_some_and(|it| it.queues == QueueMemory::Gpu);
        let forced = port.forced_traffic_class.filter(|_| !is_devx || asked.traffic_class == 0);
        let path = Path { traffic_class: forced.unwrap_or(asked.traffic_class), ..asked };
        Self { spec, role, fabric: port.fabric, route, path }
    }

    /// See [`Path::drain_bound`].
    pub fn drain_bound(&self) -> Duration {
        self.path.drain_bound(self.fabric)
    }
}

enum Backend {
    Cpu(Box<CpuQueuePair>),
    Kernel(Box<KernelQueuePair>),
}

impl Backend {
    fn parts(&mut self) -> (&mut dyn QueuePair, &mut Buffers) {
        match self {
            Self::Cpu(cpu) => (cpu.qp.as_mut(), &mut cpu.buffers),
            Self::Kernel(queue_pair) => (queue_pair.qp.as_mut(), &mut queue_pair.buffers),
        }
    }

    fn send_queue(&mut self) -> &mut dyn SendQueue {
        match self {
            Self::Cpu(cpu) => cpu.as_mut(),
            Self::Kernel(queue_pair) => queue_pair.as_mut(),
        }
    }
}

/// One end of a path. Every method but the accessors may block.
pub struct Link {
    backend: Backend,
    endpoint: Endpoint,
    settings: LinkSettings,
    plan: Plan,
    /// Where the message that proves the path lands at the peer.
    proof: Range<usize>,
    port_engine: Arc<PortEngine>,
}

/// The initiator's end of a path of the background probe, once it is connected.
pub struct ReadLink {
    pub(super) queue_pair: Box<CpuQueuePair>,
    pub(super) settings: LinkSettings,
    pub(super) plan: Plan,
    /// The other end of a loopback, which must outlast the READs.
    pub(super) responder: Option<Link>,
    pub(super) port_engine: Arc<PortEngine>,
}

impl Link {
    /// Makes the queue pair and its buffers.
    pub fn open(port_engine: Arc<PortEngine>, settings: LinkSettings) -> Result<Self> {
        let LinkSettings { spec, role, fabric, route, .. } = settings;
        let plan = port_engine.plan(&spec, role, fabric, route.mtu);
        let (inline, jump) = (port_engine.inline.max(SIGNAL_BYTES), thread_jump(fabric, &spec, route.mtu));
        let layout = BufferLayout { plan, inline, out_of_order: settings.path.out_of_order, jump };
        let (mut backend, landing) = match port_engine.attachment(&spec, role) {
            None => CpuQueuePair::open(port_engine.nic.as_ref(), &layout)
                .map(|(cpu, keys)| (Backend::Cpu(cpu.into()), keys))?,
            Some(attachment) => KernelQueuePair::attach(port_engine.nic.as_ref(), &attachment, &layout)
                .map(|(queue_pair, keys)| (Backend::Kernel(queue_pair.into()), keys))?,
        };
        let endpoint = Endpoint { address: backend.parts().0.address(), landing, takes_proof: true };
        Ok(Self { backend, endpoint, settings, plan, proof: layout.proof(), port_engine })
    }

    /// Hands its queue pair over to the background probe.
    pub fn into_read_link(self) -> Result<ReadLink> {
        let Self { backend: Backend::Cpu(queue_pair), settings, plan, port_engine, .. } = self else {
            return Err(ErrorKind::Other.because("the link was not opened for the background probe"));
        };
        Ok(ReadLink { queue_pair, settings, plan, responder: None, port_engine })
    }

    pub fn endpoint(&self) -> Endpoint {
        self.endpoint
    }

    /// The plan of a burst of the full length.
    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// Connects the queue pair to the peer. Returns what the NIC says of its ordering.
    pub fn connect(&mut self, peer: &Endpoint) -> Result<NicOrdering> {
        let (qp, buffers) = self.backend.parts();
        (buffers.remote, buffers.rkey) = (peer.landing.iova, peer.landing.rkey);
        qp.connect(&peer.address, &self.settings.route, &self.settings.path)?;
        let ordering = qp.ordering();
        self.backend.send_queue().offer(&self.plan);
        self.backend.send_queue().drained().map(|_| ordering)
    }

    /// Whether every slot of the landing buffer holds a whole message, apart from its tags.
    pub(super) fn messages_are_intact(&mut self) -> Result<bool> {
        let stride = self.backend.parts().1.slot_stride as usize;
        let landed = match &self.backend {
            Backend::Cpu(cpu) => cpu.landing.clone(),
            Backend::Kernel(queue_pair) => queue_pair.landed()?,
        };
        let mut slots = (0..2 * self.plan.batch as usize).map(|slot| MESSAGE_OFFSET + slot * stride);
        Ok(slots.all(|slot| has_pattern(&self.plan, &landed, slot, 0, 1)))
    }

    /// What the NIC says of its ordering now.
    pub fn ordering(&mut self) -> NicOrdering {
        self.backend.parts().0.ordering()
    }

    /// Tests the path from the CPU, with a small WRITE and then one of several full packets. This keeps a kernel from
    /// ever waiting for a dead path, and a path that carries only small packets from passing for healthy.
    pub fn verify_path(&mut self) -> Result<()> {
        self.write(SMALL_WRITE).map_err(|fault| match fault.kind {
            ErrorKind::RetryExceeded => Fault { refusal: Some(Refusal::NoAnswer), ..fault },
            _ => fault,
        })?;
        self.write(self.proof.clone()).map(drop).map_err(|fault| match fault.kind {
            ErrorKind::RetryExceeded | ErrorKind::Stalled => fault.kind.because(format!(
                "the path carries small packets but loses full ones of {} B, so the MTU of a switch or a link on \
                 the way is too small; raise it there, or lower rdma.mtu",
                self.settings.route.mtu
            )),
            _ => fault,
        })
    }

    /// Writes a part of the landing buffer to the peer's. Returns the time that this took.
    fn write(&mut self, part: Range<usize>) -> Result<Bounds> {
        time_write(self.backend.send_queue(), part, self.settings.spec.timeout, self.settings.drain_bound())
    }

    /// Runs one burst of up to `count` pings at the reserved time, and waits until nothing is in flight. After a fault
    /// in the trace's delivery, the link cannot be used again.
    pub fn run(self, first_seq: u64, count: u32, reservation: Reservation) -> Result<(Self, Trace)> {
        let plan = Plan { first_seq, count: count.min(self.plan.count), ..self.plan };
        let start = reservation.start();
        let (mut backend, mut trace, _pinned) = match (self.backend, reservation) {
            (Backend::Cpu(mut cpu), Reservation::Thread(_)) => {
                let pinned = Pinned::from(start, &self.port_engine.cpus);
                let launch_wait = Instant::now().saturating_duration_since(start);
                let trace = polling(|| cpu.run(&plan));
                let trace = Trace { launch_wait, host_elapsed: start.elapsed(), ..trace };
                (Backend::Cpu(cpu), trace, Some(pinned))
            }
            (Backend::Kernel(mut queue_pair), Reservation::Launch(slot)) => {
                queue_pair.load(plan);
                *queue_pair = slot.join(*queue_pair, &self.port_engine.cpus)?;
                let trace = queue_pair.trace(start);
                (Backend::Kernel(queue_pair), trace, None)
            }
            _ => return Err(ErrorKind::Other.because("the time was reserved for another engine")),
        };

        // Time for which this end was not running is not time that its request was on the wire.
        let open = trace.records.last().filter(|_| trace.summary.open != 0).copied().unwrap_or_default();
        let mostly_running = open.jump_ns < plan.timeout_ns / 2;
        let timed_out = trace.summary.end() == End::Timeout && trace.summary.unacknowledged != 0 && mostly_running;
        let slow_after =
            Duration::from_nanos(plan.timeout_ns.saturating_sub(open.elapsed_ns.saturating_sub(open.jump_ns)));
        trace.delivery = drain(backend.send_queue(), slow_after, self.settings.drain_bound());
        trace.leaving = start.elapsed().saturating_sub(trace.host_elapsed);
        trace.delivery.slow |= timed_out;
        trace.completion = backend.send_queue().timer().time();
        backend.send_queue().take_stalls(&mut trace.stalls);
        let mut link = Self { backend, ..self };
        if !plan.initiates() && trace.summary.pings == 0 && trace.delivery.fault.is_none() {
            match link.confirm_slow_path(trace.completion.less(stalled_ns(&trace.stalls, 0))) {
                Ok(slow_path) => trace.slow_path = slow_path,
                Err(fault) => trace.delivery.fault = Some(fault),
            }
        }
        Ok((link, trace))
    }

    /// Tells a slow path from one slow request, after a signal that took `signal`. It sends a few more WRITEs, and
    /// returns the quickest time if even that misses the deadline. A WRITE that was interrupted gives no time.
    fn confirm_slow_path(&mut self, signal: Bounds) -> Result<Option<Duration>> {
        let (mut times, deadline_ns) = (vec![signal], nanos(self.settings.spec.deadline));
        let is_late = |times: &[Bounds]| times.iter().all(|time| time.least_ns > deadline_ns);
        for _ in 0..SLOW_PATH_CHECKS {
            if !is_late(&times) {
                break;
            }
            times.push(self.write(SMALL_WRITE)?);
            // The initiator would not wait for a report through several more of these.
            if times.iter().all(|time| time.least_ns > nanos(MAX_CHECK_TIME)) {
                break;
            }
        }
        let quickest_ns = times.iter().filter_map(|time| time.estimate()).min();
        Ok(quickest_ns.filter(|_| is_late(&times)).map(Duration::from_nanos))
    }
}
