//! An emulated RC queue pair: requests are carried out and completed in order, when they are due.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::counts::Counts;
use super::doorbell_pages::DoorbellSlot;
use super::impairments::LiveImpairments;
use super::shared_buffer::{Descriptor, RemoteBuffer, offset_within};
use super::transfer::{Staged, StepContext, StepResult, Transfer};
use crate::base::clock::{nanos, now_ns};
use crate::base::error::{ErrorKind, Result};
use crate::measure::method::Fabric;
use crate::measure::ping::trace::Stall;
use crate::rdma::completion::{Completion, Failure};
use crate::rdma::memory::Span;
use crate::rdma::mlx5::proxy::Proxy;
use crate::rdma::mlx5::queues::{Geometry, Queues};
use crate::rdma::mlx5::stalls::StallLog;
use crate::rdma::needs::{MAX_INLINE, QueuePairNeeds};
use crate::rdma::nic::{Access, Address, Keys, Memory, QueuePair};
use crate::rdma::ordering::{Claim, NicOrdering};
use crate::rdma::request::{Payload, Received, Request, Segment, Verb};
use crate::rdma::route::{Path, Route};

pub(super) const MTU: u32 = 4096;

struct Connection {
    target: RemoteBuffer,
    mtu: usize,
    retry_ns: u64,
    tries: u32,
}

pub(super) struct EmulatedQp {
    qpn: u32,
    needs: QueuePairNeeds,
    impairments: Arc<LiveImpairments>,
    counts: Arc<Counts>,
    random: fastrand::Rng,
    descriptor: Descriptor,
    registered: Vec<(u32, Span)>,
    /// The index in `registered` of the landing buffer, the only one that the NIC may write.
    landing: Option<usize>,
    connection: Option<Connection>,
    staged: Vec<Option<Staged>>,
    transfers: VecDeque<Transfer>,
    /// How many of `transfers` are done or have failed.
    delivered: usize,
    /// When the last delivered transfer ended.
    free_ns: u64,
    /// When the last WRITE is acknowledged.
    acknowledged_ns: u64,
    failed: bool,
    /// The last reading of the clock.
    now_ns: u64,
    packet: Box<[u8]>,
    stalls: StallLog,
    /// Reads the NIC's own mlx5 queues, once they have been handed over.
    proxy: Option<Box<Proxy>>,
    doorbell_slot: Option<Arc<DoorbellSlot>>,
}

impl EmulatedQp {
    pub(super) fn new(
        impairments: Arc<LiveImpairments>,
        counts: Arc<Counts>,
        needs: QueuePairNeeds,
        doorbell_slot: Option<DoorbellSlot>,
    ) -> Result<Self> {
        Ok(Self {
            qpn: fastrand::u32(1..1 << 24),
            needs,
            impairments,
            counts,
            random: fastrand::Rng::new(),
            descriptor: Descriptor::new(&needs)?,
            registered: Vec::new(),
            landing: None,
            connection: None,
            staged: vec![None; needs.batch as usize],
            transfers: VecDeque::with_capacity(needs.depth() as usize),
            delivered: 0,
            free_ns: 0,
            acknowledged_ns: 0,
            failed: false,
            now_ns: 0,
            packet: vec![0; MTU as usize].into(),
            stalls: StallLog::new(Fabric::Emulated.jump_threshold()),
            proxy: None,
            doorbell_slot: doorbell_slot.map(Arc::new),
        })
    }

    /// The index of the registration that holds `segment`, and the segment's offset in it.
    fn find(&self, Segment { iova, len, lkey }: Segment, written: bool) -> Option<(usize, usize)> {
        let index = self
            .registered
            .iter()
            .position(|(key, _)| *key == lkey)
            .filter(|&index| !written || self.landing == Some(index))?;
        let span = &self.registered[index].1;
        Some((index, offset_within(span.address(), span.size(), iova, len as usize)?))
    }

    /// Takes one step of the oldest request on the wire, if it is due.
    fn deliver(&mut self) {
        let (Some(transfer), Some(connection)) = (self.transfers.get_mut(self.delivered), &mut self.connection) else {
            return;
        };
        if self.now_ns < transfer.due_ns {
            return transfer.note_in_flight(self.now_ns);
        }
        let now = now_ns();
        self.now_ns = now;
        self.stalls.record(transfer.number, now - transfer.due_ns.max(self.free_ns), transfer.in_flight_ns);
        let context = StepContext {
            target: &mut connection.target,
            registered: &self.registered,
            packet: &mut self.packet[..connection.mtu],
        };
        match if self.failed { Err(ErrorKind::Flushed) } else { transfer.step(context) } {
            Ok(StepResult::Again(pause_ns)) => return transfer.due_ns = now + pause_ns,
            Ok(StepResult::Done) => transfer.due_ns = now + transfer.effects.back_ns,
            Err(kind) => {
                (transfer.error, self.failed) = (Some(kind), true);
                self.counts.failures.fetch_add(1, Relaxed);
            }
        }
        (self.delivered, self.free_ns) = (self.delivered + 1, now);
    }
}

impl QueuePair for EmulatedQp {
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys> {
        let Memory::Host(span) = memory else {
            return Err(ErrorKind::Device.because("the emulated NIC cannot reach GPU memory"));
        };
        let keys = Keys { iova: span.address(), lkey: self.random.u32(1..), rkey: self.random.u32(1..) };
        if access == Access::Landing {
            self.descriptor.expose(&span, keys.rkey)?;
            self.landing = Some(self.registered.len());
            self.proxy.iter_mut().for_each(|proxy| proxy.scatter_from(&span));
        }
        self.registered.push((keys.lkey, span));
        Ok(keys)
    }

    fn address(&self) -> Address {
        Address { qpn: self.qpn, psn: 0, emulated: self.descriptor.locator() }
    }

    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()> {
        self.connection = Some(Connection {
            target: RemoteBuffer::open(peer.emulated)?,
            mtu: route.mtu.min(MTU) as usize,
            retry_ns: nanos(path.retry_after()),
            tries: u32::from(path.retry_count) + 1,
        });
        Ok(())
    }

    fn stage(&mut self, index: usize, &Request { verb, remote, rkey, payload }: &Request<'_>) -> Result<()> {
        let (mut inline, fetches) = ([0; MAX_INLINE as usize], matches!(verb, Verb::Read | Verb::FetchAdd(_)));
        let (len, local) = match payload {
            Payload::Inline(bytes) if fetches || bytes.len() > self.needs.inline.min(MAX_INLINE) as usize => {
                return Err(ErrorKind::LocalLength.because("the message is too long to be inline"));
            }
            Payload::Inline(bytes) => {
                inline[..bytes.len()].copy_from_slice(bytes);
                (bytes.len(), Ok(None))
            }
            Payload::Registered(segment) => {
                (segment.len as usize, self.find(segment, fetches).map(Some).ok_or(ErrorKind::LocalProtection))
            }
        };
        let entry = self.staged.get_mut(index).filter(|_| len > 0);
        *entry.ok_or_else(|| ErrorKind::Device.because("the request is empty, or the batch too long"))? =
            Some(Staged { verb, remote, rkey, len, local, inline });
        Ok(())
    }

    fn ring(&mut self, count: usize) -> Result<()> {
        let fits = self.transfers.len() + count <= self.needs.depth() as usize;
        let staged = self.staged.get(..count).filter(|staged| fits && staged.iter().all(Option::is_some));
        let Some((staged, connection)) = staged.zip(self.connection.as_ref()) else {
            return Err(ErrorKind::Device.because("the queue pair is full or not connected"));
        };
        self.now_ns = now_ns();
        let (number, swap) = (self.stalls.next_request(), self.impairments.swaps_completions());
        for place in 0..count {
            let is_received = |request: &Staged| matches!(request.verb, Verb::WriteImm(_) | Verb::Send);
            let neighbour = staged.get(place ^ 1).and_then(Option::as_ref).filter(|it| swap && is_received(it));
            let Some(&request) = neighbour.or(staged[place].as_ref()) else { continue };
            let effects = self.impairments.draw(&mut self.random, connection.tries, request.len.min(connection.mtu));
            if effects.losses > 0 {
                self.counts.retransmits.fetch_add((effects.losses - u32::from(effects.is_lost)).into(), Relaxed);
            }
            let is_atomic = matches!(request.verb, Verb::FetchAdd(_));
            let leaves_ns =
                if is_atomic && effects.stall_atomics { self.now_ns.max(self.acknowledged_ns) } else { self.now_ns };
            let queued_ns = self.impairments.queueing_ns(&mut self.random, request.verb, request.len, self.now_ns);
            let due_ns = leaves_ns + queued_ns + u64::from(effects.losses) * connection.retry_ns + effects.out_ns;
            if request.verb == Verb::Write {
                self.acknowledged_ns = due_ns + effects.back_ns;
            }
            self.transfers.push_back(Transfer::new(
                request,
                effects,
                number,
                place + 1 == count,
                [self.now_ns, due_ns],
            ));
        }
        self.deliver();
        Ok(())
    }

    fn poll(&mut self) -> Option<Completion> {
        loop {
            let transfer =
                self.transfers.front().filter(|transfer| self.delivered > 0 && self.now_ns >= transfer.due_ns)?;
            let (error, signalled) = (transfer.error, transfer.signalled);
            self.transfers.pop_front();
            self.delivered -= 1;
            if signalled || error.is_some() {
                return Some(error.map_or(Ok(()), |kind| Err(kind.into())));
            }
        }
    }

    fn post_receive(&mut self, id: u32, into: Segment) -> Result<()> {
        let (_, offset) = self
            .find(into, true)
            .ok_or_else(|| ErrorKind::LocalProtection.because("the receive is outside the landing buffer"))?;
        let posted = self.needs.receives > 0 && self.descriptor.inbox.offer(id, offset as u32, into.len);
        posted.then_some(()).ok_or_else(|| ErrorKind::Device.because("the receive queue is full"))
    }

    fn poll_receive(&mut self) -> Option<std::result::Result<Received, Failure>> {
        self.descriptor.inbox.poll().map(Ok)
    }

    fn ordering(&self) -> NicOrdering {
        let claim =
            Claim { method: "none".into(), detail: "the emulated NIC makes no claims".into(), ..Claim::default() };
        NicOrdering {
            service_level_out_of_order: claim.clone(),
            queue_pair_out_of_order: claim.clone(),
            data_in_order: claim,
        }
    }

    fn queues(&mut self) -> Result<Queues> {
        let doorbell_slot = self
            .doorbell_slot
            .as_ref()
            .ok_or_else(|| ErrorKind::Device.because("the queue pair was not opened for the kernel"))?;
        let queues = Queues::in_memory(
            self.qpn,
            Geometry::WORST_CASE.fitting(&self.needs),
            &doorbell_slot.span.holding(doorbell_slot.clone()),
        )?;
        self.proxy = Some(Box::new(Proxy::new(queues.clone(), Fabric::Emulated.jump_threshold())));
        Ok(queues)
    }

    fn needs_steps(&self) -> bool {
        true
    }

    fn step(&mut self, now_ns: u64) {
        self.now_ns = now_ns;
        if let Some(mut proxy) = self.proxy.take() {
            proxy.step(self, now_ns);
            self.proxy = Some(proxy);
        }
        self.deliver();
    }

    fn take_stalls(&mut self, into: &mut Vec<Stall>) {
        self.stalls.take(into);
        if let Some(proxy) = &mut self.proxy {
            proxy.stalls.take(into);
        }
    }
}
