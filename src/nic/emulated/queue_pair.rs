//! An emulated RC queue pair: requests are placed and completed in order, when they are due.

use std::collections::VecDeque;
use std::sync::Arc;

use super::MTU;
use super::conditions::Live;
use super::exposed::{Card, Target, offset_within};
use super::words::Words;
use crate::clock::{nanos, now_ns};
use crate::fault::{ErrorKind, Result};
use crate::memory::Span;
use crate::mlx5::proxy::Proxy;
use crate::mlx5::stalls::StallLog;
use crate::mlx5::{Geometry, Queues};
use crate::nic::port::{Fabric, Path, Route};
use crate::nic::status::Completion;
use crate::nic::{Access, Address, Keys, MAX_INLINE, Memory, Payload, Poster, QUEUE_DEPTH, QueuePair, Write};
use crate::ping::trace::Stall;

struct Request {
    number: u32,
    remote: u64,
    rkey: u32,
    len: usize,
    /// The registration and offset of its payload, unless that is inline.
    source: Option<(usize, usize)>,
    inline: [u8; MAX_INLINE as usize],
    /// When its next piece is placed, or after the last when it completes.
    due_ns: u64,
    back_ns: u64,
    reorder_ns: Option<u64>,
    placed: usize,
    /// It fails with this instead of being placed.
    doom: Option<ErrorKind>,
}

struct Connection {
    target: Target,
    mtu: usize,
    retry_ns: u64,
    tries: u32,
}

pub(super) struct EmulatedQp {
    qpn: u32,
    max_inline: usize,
    conditions: Arc<Live>,
    random: fastrand::Rng,
    card: Card,
    registered: Vec<(u32, Span)>,
    connection: Option<Connection>,
    requests: VecDeque<Request>,
    /// How many of `requests` have been placed or have failed.
    delivered: usize,
    failed: bool,
    /// The last reading of the clock.
    now_ns: u64,
    packet: Box<[u8]>,
    stalls: StallLog,
    /// Reads the NIC's own mlx5 queues, once they have been handed over.
    front: Option<Box<Proxy>>,
    words: Option<Arc<Words>>,
}

impl EmulatedQp {
    pub(super) fn new(conditions: Arc<Live>, inline: u32, words: Option<Words>) -> Result<Self> {
        Ok(Self {
            qpn: fastrand::u32(1..1 << 24),
            max_inline: inline.min(MAX_INLINE) as usize,
            conditions,
            random: fastrand::Rng::new(),
            card: Card::new()?,
            registered: Vec::new(),
            connection: None,
            requests: VecDeque::with_capacity(QUEUE_DEPTH as usize),
            delivered: 0,
            failed: false,
            now_ns: 0,
            packet: vec![0; MTU as usize].into(),
            stalls: StallLog::new(Fabric::Emulated.jump_threshold()),
            front: None,
            words: words.map(Arc::new),
        })
    }

    fn find_source(&self, iova: u64, len: usize, lkey: u32) -> Option<(usize, usize)> {
        let index = self.registered.iter().position(|(key, _)| *key == lkey)?;
        let span = &self.registered[index].1;
        Some((index, offset_within(span.address(), span.size(), iova, len)?))
    }

    /// Places one piece of the oldest request on the wire, if it is due.
    fn deliver(&mut self) {
        let (Some(request), Some(connection)) = (self.requests.get_mut(self.delivered), &self.connection) else {
            return;
        };
        if self.now_ns < request.due_ns {
            return;
        }
        let now = now_ns();
        self.now_ns = now;
        let admitted = connection.target.admit(request.remote, request.rkey, request.len);
        let flushed = self.failed.then_some(ErrorKind::Flushed);
        request.doom = flushed.or(request.doom).or(admitted.err());
        let (None, Ok(base)) = (request.doom, admitted) else {
            self.failed = true;
            self.delivered += 1;
            return;
        };
        self.stalls.held(request.number, now - request.due_ns);

        let pieces = request.len.div_ceil(connection.mtu);
        let piece = if request.reorder_ns.is_some() { (request.placed + pieces - 1) % pieces } else { request.placed };
        let start = piece * connection.mtu;
        let len = connection.mtu.min(request.len - start);
        let bytes = match request.source {
            Some((index, offset)) => {
                self.registered[index].1.read_bytes(offset + start, &mut self.packet[..len]);
                &self.packet[..len]
            }
            None => &request.inline[..len],
        };
        connection.target.landing.place(base + start, bytes);

        request.placed += 1;
        let finished = request.placed == pieces;
        let pause_ns =
            if finished { request.back_ns } else { request.reorder_ns.filter(|_| request.placed == 1).unwrap_or(0) };
        request.due_ns = now + pause_ns;
        self.delivered += usize::from(finished);
    }
}

impl QueuePair for EmulatedQp {
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys> {
        let Memory::Host(span) = memory else {
            return Err(ErrorKind::Device.because("the emulated NIC cannot reach GPU memory"));
        };
        let keys = Keys { iova: span.address(), lkey: self.random.u32(1..), rkey: self.random.u32(1..) };
        if access == Access::Landing {
            self.card.expose(&span, keys.rkey)?;
        }
        self.registered.push((keys.lkey, span));
        Ok(keys)
    }

    fn address(&self) -> Address {
        Address { qpn: self.qpn, psn: 0, emulated: self.card.locator() }
    }

    fn connect(&mut self, peer: &Address, route: &Route, path: &Path) -> Result<()> {
        self.connection = Some(Connection {
            target: Target::open(peer.emulated)?,
            mtu: route.mtu.min(MTU) as usize,
            retry_ns: nanos(path.retry_after()),
            tries: u32::from(path.retry_count) + 1,
        });
        Ok(())
    }

    fn post(&mut self, write: &Write<'_>) -> Result<()> {
        let mut inline = [0; MAX_INLINE as usize];
        let (len, source, doom) = match write.payload {
            Payload::Inline(bytes) if bytes.len() > self.max_inline => {
                return Err(ErrorKind::LocalLength.because("the message is too long to be inline"));
            }
            Payload::Inline(bytes) => {
                inline[..bytes.len()].copy_from_slice(bytes);
                (bytes.len(), None, None)
            }
            Payload::Registered { iova, len, lkey } => {
                let source = self.find_source(iova, len as usize, lkey);
                (len as usize, source, source.is_none().then_some(ErrorKind::LocalProtection))
            }
        };
        let has_room = len > 0 && self.requests.len() < QUEUE_DEPTH as usize;
        let Some(connection) = self.connection.as_ref().filter(|_| has_room) else {
            return Err(ErrorKind::Device.because("the queue pair is full or not connected"));
        };
        let fate = self.conditions.draw(&mut self.random, connection.tries);
        self.now_ns = now_ns();
        self.requests.push_back(Request {
            number: self.stalls.number(),
            remote: write.remote,
            rkey: write.rkey,
            len,
            source,
            inline,
            due_ns: self.now_ns + u64::from(fate.losses) * connection.retry_ns + fate.out_ns,
            back_ns: fate.back_ns,
            reorder_ns: fate.reorder_ns,
            placed: 0,
            doom: doom.or((fate.losses == connection.tries).then_some(ErrorKind::RetryExceeded)),
        });
        self.deliver();
        Ok(())
    }

    fn poll(&mut self) -> Option<Completion> {
        let request = self.requests.front().filter(|request| self.delivered > 0 && self.now_ns >= request.due_ns)?;
        let completion = request.doom.map_or(Ok(()), |kind| Err(kind.into()));
        self.requests.pop_front();
        self.delivered -= 1;
        Some(completion)
    }

    fn queues(&mut self) -> Result<Queues> {
        let Some(words) = &self.words else {
            return Err(ErrorKind::Device.because(format!("the queue pair was not opened for {:?}", Poster::Kernel)));
        };
        let queues = Queues::in_memory(self.qpn, Geometry::AWKWARD, &words.span.holding(words.clone()))?;
        self.front = Some(Box::new(Proxy::new(queues.clone(), Fabric::Emulated.jump_threshold())));
        Ok(queues)
    }

    fn needs_steps(&self) -> bool {
        true
    }

    fn step(&mut self, now_ns: u64) {
        self.now_ns = now_ns;
        if let Some(mut front) = self.front.take() {
            front.step(self, now_ns);
            self.front = Some(front);
        }
        self.deliver();
    }

    fn take_stalls(&mut self, into: &mut Vec<Stall>) {
        self.stalls.take(into);
        if let Some(front) = &mut self.front {
            front.stalls.take(into);
        }
    }
}
