//! The fabric, and a NIC on it that carries WRITEs and READs. It knows what has really landed, and so catches a ping
//! loop that takes anything else for its answer.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rdmapulse::base::error::{ErrorKind, Result};
use rdmapulse::base::names::PortName;
use rdmapulse::engine::message::Signal;
use rdmapulse::host::gid::Gid;
use rdmapulse::measure::method::Fabric;
use rdmapulse::rdma::completion::{Completion, Failure};
use rdmapulse::rdma::memory::Span;
use rdmapulse::rdma::mlx5::queues::Queues;
use rdmapulse::rdma::needs::QueuePairNeeds;
use rdmapulse::rdma::nic::{Access, Address, Keys, Memory, Nic, NicFacts, QueuePair};
use rdmapulse::rdma::ordering::NicOrdering;
use rdmapulse::rdma::request::{Payload, Received, Request, Segment, Verb};
use rdmapulse::rdma::route::{Path, PortInfo, Route};

use crate::clock;
use crate::runtime::{self, Host};

/// The least delay in each direction. A poll takes a millisecond, so everything is a thousand times slower than on a
/// real fabric.
pub const MIN_DELAY: Duration = Duration::from_millis(2);

/// The WRITEs that prove a path come from the landing buffer.
const LANDING_KEY: u32 = 1;

#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub loss: f64,
    /// The share of requests that take up to `tail` longer.
    pub late: f64,
    pub tail: Duration,
    /// The share of messages that land once more, up to `tail` later.
    pub duplicates: f64,
}

/// What one host's NIC adds to a share of the requests that it sends or receives.
#[derive(Clone, Copy, Debug)]
pub struct Slowness {
    pub share: f64,
    pub delay: Duration,
    /// Whether it comes from the queues of its switch port, which a loopback does not cross.
    pub is_of_switch: bool,
}

/// What the path between any two hosts adds to a request that is sent at this time. A loopback does not cross it.
type PathDelay = Box<dyn Fn(Duration) -> Duration>;

struct Packet {
    qpn: u32,
    offset: usize,
    bytes: Vec<u8>,
    is_new_message: bool,
}

/// What the fabric knows of a queue pair.
struct End {
    host: Arc<Host>,
    landing: Option<Span>,
    /// The last message that has landed for the first time.
    last_landed: Vec<u8>,
}

thread_local! {
    pub static CONDITIONS: Cell<Conditions> = Cell::default();
    pub static PATH_DELAY: RefCell<Option<PathDelay>> = RefCell::default();
    /// The hosts whose NICs are slow.
    pub static SLOW: RefCell<BTreeMap<usize, Slowness>> = RefCell::default();
    /// The firmware of each host whose NIC reports one.
    pub static FIRMWARE: RefCell<BTreeMap<usize, String>> = RefCell::default();
    /// The host whose NIC takes 40 ms longer to send the data of a large READ.
    pub static NARROW: Cell<Option<usize>> = const { Cell::new(None) };
    /// When the last large WRITE was sent by any host.
    pub static LOADED_AT: Cell<Duration> = Cell::default();
    /// The host whose port is down.
    pub static DOWN: Cell<Option<usize>> = const { Cell::new(None) };
    /// The host whose driver does not return.
    pub static HUNG: Cell<Option<usize>> = const { Cell::new(None) };
    /// The index of the best GID of every port.
    pub static GID_INDEX: Cell<u8> = const { Cell::new(0) };
    /// Replies that have landed.
    pub static REPLIES: Cell<u64> = const { Cell::new(0) };
    static ENDS: RefCell<BTreeMap<u32, End>> = RefCell::default();
    static IN_FLIGHT: RefCell<BTreeMap<(Duration, u64), Packet>> = RefCell::default();
    static NEXT_NUMBER: Cell<u64> = const { Cell::new(1) };
}

pub fn queue_pairs() -> usize {
    ENDS.with_borrow(BTreeMap::len)
}

fn next_number() -> u64 {
    NEXT_NUMBER.replace(NEXT_NUMBER.get() + 1)
}

pub fn land_what_is_due() {
    IN_FLIGHT.with_borrow_mut(|packets| {
        while let Some(packet) = packets.first_entry().filter(|entry| entry.key().0 <= clock::now()) {
            let Packet { qpn, offset, bytes, is_new_message } = packet.remove();
            ENDS.with_borrow_mut(|ends| {
                let Some(end) = ends.get_mut(&qpn) else { return };
                end.landing.as_ref().unwrap().place(offset, &bytes);
                if is_new_message {
                    end.last_landed = bytes;
                }
            });
        }
    });
}

fn host_of(qpn: u32) -> Option<usize> {
    ENDS.with_borrow(|ends| Some(ends.get(&qpn)?.host.number))
}

/// What the NIC of a queue pair adds to one request.
fn slowness_of(qpn: u32, crosses: bool) -> Duration {
    let slowness = SLOW.with_borrow(|slow| slow.get(&host_of(qpn)?).copied());
    slowness
        .filter(|it| (crosses || !it.is_of_switch) && fastrand::f64() < it.share)
        .map_or(Duration::ZERO, |it| it.delay)
}

fn gid() -> Gid {
    Gid { index: GID_INDEX.get(), address: "2001:db8::1".parse().unwrap(), v2: true }
}

pub struct Port(pub usize);

impl Nic for Port {
    fn name(&self) -> PortName {
        PortName { device: "emulated".into(), port: 1 }
    }

    fn check(&self) -> Result<()> {
        while HUNG.get() == Some(self.0) {
            runtime::block_for(Duration::from_secs(1));
        }
        if DOWN.get() == Some(self.0) { Err(ErrorKind::Device.because("the port is down")) } else { Ok(()) }
    }

    /// The port claims to be Soft-RoCE, whose polls may be as far apart as the simulation's.
    fn describe(&self) -> Result<PortInfo> {
        let gids = vec![gid()];
        let (name, pkeys) = (self.name(), vec![0xffff]);
        self.check().map(|()| PortInfo {
            name,
            fabric: Fabric::SoftRoce,
            mtu: 1024,
            lid: 0,
            needs_grh: false,
            gids,
            pkeys,
            forced_traffic_class: None,
        })
    }

    fn facts(&self) -> NicFacts {
        let firmware = FIRMWARE.with_borrow(|all| all.get(&self.0).cloned());
        NicFacts { best_gid: Some(gid()), firmware, ..NicFacts::default() }
    }

    fn needs_self_test(&self) -> bool {
        false
    }

    fn open(&self, _: &QueuePairNeeds) -> Result<Box<dyn QueuePair>> {
        let qpn = (next_number() % (1 << 24)) as u32;
        let end = End { host: runtime::host(), landing: None, last_landed: Vec::new() };
        ENDS.with_borrow_mut(|ends| ends.insert(qpn, end));
        let mut qp = Box::<Qp>::default();
        qp.qpn = qpn;
        Ok(qp)
    }
}

#[derive(Default)]
struct Qp {
    qpn: u32,
    source: Option<Span>,
    peer: Option<(u32, Path)>,
    /// Where the next WRITE goes, its bytes, and whether it is a ping or a reply.
    staged: Option<(usize, Vec<u8>, bool)>,
    /// The offset and the length of the READ that is staged or in flight. They are the same at both ends.
    read: Option<(usize, usize)>,
    /// When it was last stepped.
    stepped_at: Duration,
    /// When the last request lands. RC keeps their order.
    free_at: Duration,
    completions: VecDeque<(Duration, Completion)>,
    failed: bool,
    /// Only a responder signals that it is polling.
    responds: bool,
    /// The last message, and the job that sent it: one job runs one burst.
    last_sent: Option<(u64, Vec<u8>)>,
}

impl Qp {
    /// A reply is a copy of its request, and a ping follows only the reply to the one before.
    fn assert_in_sequence(&mut self, message: &[u8]) {
        let landed = ENDS.with_borrow(|ends| ends[&self.qpn].last_landed.clone());
        let before = self.last_sent.replace((runtime::job(), message.into())).filter(|(job, _)| *job == runtime::job());
        match (self.responds, before) {
            (false, Some((_, before))) => assert_eq!(landed, before, "a ping was credited with another's reply"),
            (false, None) => {}
            _ => assert_eq!(landed, message, "a request was answered that had not come"),
        }
    }

    /// When a request lands, or else when it fails.
    fn delivery_time(&self, peer: u32, path: Path) -> std::result::Result<Duration, Duration> {
        let Conditions { loss, late, tail, .. } = CONDITIONS.get();
        let is_up = |qpn| {
            let works = |end: &End| !end.host.killed.is_cancelled() && DOWN.get() != Some(end.host.number);
            ENDS.with_borrow(|ends| ends.get(&qpn).is_some_and(works))
        };
        let tries = u32::from(path.retry_count) + 1;
        let losses =
            (0..tries).take_while(|_| !is_up(peer) || !is_up(self.qpn) || fastrand::f64() < loss).count() as u32;
        let delay = MIN_DELAY + if fastrand::f64() < late { tail.mul_f64(fastrand::f64()) } else { Duration::ZERO };
        let crosses = host_of(self.qpn) != host_of(peer);
        let of_path =
            PATH_DELAY.with_borrow(|delay| delay.as_ref().filter(|_| crosses).map(|delay| delay(clock::now())));
        let delay = delay + of_path.unwrap_or_default();
        let at = self.free_at.max(
            clock::now()
                + path.retry_after() * losses
                + delay
                + slowness_of(self.qpn, crosses)
                + slowness_of(peer, crosses),
        );
        if losses < tries { Ok(at) } else { Err(at) }
    }
}

impl QueuePair for Qp {
    fn register(&mut self, memory: Memory, access: Access) -> Result<Keys> {
        let Memory::Host(span) = memory else { unreachable!("there is no GPU memory") };
        match access {
            Access::Source => self.source = Some(span),
            Access::Landing => ENDS.with_borrow_mut(|ends| ends.get_mut(&self.qpn).unwrap().landing = Some(span)),
        }
        Ok(Keys { lkey: if matches!(access, Access::Landing) { LANDING_KEY } else { 0 }, ..Keys::default() })
    }

    fn address(&self) -> Address {
        Address { qpn: self.qpn, ..Address::default() }
    }

    fn connect(&mut self, peer: &Address, _: &Route, path: &Path) -> Result<()> {
        // Resolving an address blocks, which only a job may.
        runtime::block_for(Duration::from_millis(1));
        self.peer = Some((peer.qpn, *path));
        Ok(())
    }

    fn stage(&mut self, _: usize, request: &Request<'_>) -> Result<()> {
        if let (Verb::Read, Payload::Registered(Segment { len, .. })) = (request.verb, request.payload) {
            self.read = Some((request.remote as usize, len as usize));
            return Ok(());
        }
        let proves_path = matches!(request.payload, Payload::Registered(Segment { lkey: LANDING_KEY, .. }));
        let bytes = match request.payload {
            Payload::Registered(Segment { len, .. }) if proves_path => vec![0; len as usize],
            Payload::Inline(bytes) => bytes.into(),
            Payload::Registered(Segment { iova, len, .. }) => {
                let mut bytes = vec![0; len as usize];
                self.source.as_ref().unwrap().read_bytes(iova as usize, &mut bytes);
                bytes
            }
        };
        self.staged = Some((request.remote as usize, bytes, request.remote > 0 && !proves_path));
        Ok(())
    }

    fn ring(&mut self, _: usize) -> Result<()> {
        if let Some((_, len)) = self.read {
            let (qpn, path) = self.peer.unwrap();
            let is_narrow = len > 1024 && host_of(qpn) == NARROW.get();
            let back = MIN_DELAY + Duration::from_millis(if is_narrow { 40 } else { 0 });
            self.completions.push_back(match self.delivery_time(qpn, path) {
                Ok(at) => (at + back, Ok(())),
                Err(at) => (at, Err(ErrorKind::RetryExceeded.into())),
            });
            return Ok(());
        }
        let ((offset, bytes, is_message), (qpn, path)) = (self.staged.take().unwrap(), self.peer.unwrap());
        self.responds |= offset == 0 && bytes[0] & 3 == Signal::Armed as u8;
        if is_message && bytes.len() >= 16 << 10 {
            LOADED_AT.set(clock::now());
        }
        if is_message {
            self.assert_in_sequence(&bytes);
        }
        let completion = match self.delivery_time(qpn, path) {
            _ if self.failed => (self.free_at, Err(ErrorKind::Flushed.into())),
            Err(at) => {
                (self.free_at, self.failed) = (at, true);
                (at, Err(ErrorKind::RetryExceeded.into()))
            }
            Ok(at) => {
                let Conditions { duplicates, tail, .. } = CONDITIONS.get();
                // No real NIC lands a message again after later ones, and a tag of a byte could not tell it from them.
                let again = (is_message && fastrand::f64() < duplicates)
                    .then(|| at + if bytes.len() < 8 { Duration::ZERO } else { tail.mul_f64(fastrand::f64()) });
                for (at, is_new_message) in [(at, is_message)].into_iter().chain(again.map(|at| (at, false))) {
                    let packet = Packet { qpn, offset, bytes: bytes.clone(), is_new_message };
                    IN_FLIGHT.with_borrow_mut(|packets| packets.insert((at, next_number()), packet));
                }
                REPLIES.set(REPLIES.get() + u64::from(is_message && self.responds));
                self.free_at = at;
                (at + MIN_DELAY, Ok(()))
            }
        };
        self.completions.push_back(completion);
        Ok(())
    }

    fn poll(&mut self) -> Option<Completion> {
        self.completions.front().filter(|(at, _)| *at <= clock::now())?;
        let (_, completion) = self.completions.pop_front()?;
        let Some((offset, len)) = self.read.filter(|_| completion.is_ok()) else { return Some(completion) };
        let landing_of = |qpn| ENDS.with_borrow(|ends| ends.get(&qpn)?.landing.clone());
        let Some(remote) = landing_of(self.peer?.0) else { return Some(Err(ErrorKind::RemoteAccess.into())) };
        let mut bytes = vec![0; len];
        remote.read_bytes(offset, &mut bytes);
        landing_of(self.qpn)?.place(offset, &bytes);
        Some(completion)
    }

    fn post_receive(&mut self, _: u32, _: Segment) -> Result<()> {
        unreachable!("only WRITEs and READs are simulated")
    }

    fn poll_receive(&mut self) -> Option<std::result::Result<Received, Failure>> {
        None
    }

    fn ordering(&self) -> NicOrdering {
        NicOrdering::default()
    }

    fn queues(&mut self) -> Result<Queues> {
        unreachable!("a kernel goes through the proxy")
    }

    fn needs_steps(&self) -> bool {
        true
    }

    fn step(&mut self, _: u64) {
        // One thread polls the READs of many queue pairs, and a pass over them all takes one step.
        if self.read.is_none() || self.stepped_at == clock::now() {
            runtime::block_for(Duration::from_millis(1));
        }
        self.stepped_at = clock::now();
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        ENDS.with_borrow_mut(|ends| ends.remove(&self.qpn));
    }
}

/// Makes this share of the requests of host `number` take `ms` milliseconds longer.
pub fn slow_down(number: usize, share: f64, ms: u64) {
    SLOW.with_borrow_mut(|slow| {
        slow.insert(number, Slowness { share, delay: Duration::from_millis(ms), is_of_switch: false })
    });
}

/// The same, for all but its loopback.
pub fn queue_at_switch(number: usize, share: f64, ms: u64) {
    slow_down(number, share, ms);
    SLOW.with_borrow_mut(|slow| slow.get_mut(&number).unwrap().is_of_switch = true);
}

/// Makes every path hold its requests for the first `ms` milliseconds of each period.
pub fn stall_paths(period_ms: u64, ms: u64) {
    let left = move |now: Duration| Duration::from_millis(ms.saturating_sub(now.as_millis() as u64 % period_ms));
    PATH_DELAY.set(Some(Box::new(left)));
}
