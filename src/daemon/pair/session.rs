//! The initiator's side of one connection: the handshake, and one burst at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::async_link::AsyncLink;
use super::unjoined;
use crate::base::blocking::blocking;
use crate::base::clock::Moment;
use crate::base::error::{ErrorKind, Fault};
use crate::base::text::{escaped, printable};
use crate::daemon::control::channel::{Channel, PEER_TIMEOUT, unexpected};
use crate::daemon::control::key::Keyring;
use crate::daemon::control::message::{BenchRequest, CloseReason, Hello, Message, NodeInfo, Offer};
use crate::daemon::port::environment;
use crate::engine::kinds::{Engine, QueueMemory};
use crate::engine::link::LinkSettings;
use crate::engine::port_engine::PortEngine;
use crate::measure::conditions::PortConditions;
use crate::measure::fields::Fields;
use crate::measure::method::Fabric;
use crate::measure::method::Method;
use crate::measure::ping::censoring::Estimator;
use crate::measure::ping::outcome::Unsent;
use crate::measure::ping::plan::{Plan, Role};
use crate::measure::ping::spec::Spec;
use crate::measure::route::Hops;
use crate::measure::schedule::clock_offset::ClockOffset;
use crate::measure::stats::counts::Slo;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::{Path, agree};

/// Making a queue pair can wait on a firmware, a GPU, or the resolution of an address.
pub(super) const SETUP_TIMEOUT: Duration = Duration::from_secs(15);

/// A path is proven again after this many of its probe's intervals, or after the time below if that is shorter.
const PROVE_AFTER_INTERVALS: u32 = 30;
const PROVE_AT_LEAST_EVERY: Duration = Duration::from_secs(60);

/// Why a session is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SessionEnd {
    /// Something failed, here or on the way.
    Fault(Fault),
    /// The peer has closed it, for this reason.
    Peer(CloseReason),
}

impl From<Fault> for SessionEnd {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Message> for SessionEnd {
    fn from(message: Message) -> Self {
        match message {
            Message::Bye(close_reason) => Self::Peer(close_reason),
            message => unexpected(&message).into(),
        }
    }
}

impl SessionEnd {
    fn map_fault(self, change: impl FnOnce(Fault) -> Fault) -> Self {
        match self {
            Self::Fault(fault) => Self::Fault(change(fault)),
            Self::Peer(CloseReason::Failed(fault)) => Self::Peer(CloseReason::Failed(change(fault))),
            other => other,
        }
    }

    /// Whether the peer's daemon could not be reached, or fell silent.
    pub(super) fn has_lost_the_daemon(&self) -> bool {
        matches!(self, Self::Fault(fault) if matches!(fault.kind, ErrorKind::Connect | ErrorKind::Control))
    }

    /// Whether the peer left on purpose.
    pub fn is_excused(&self) -> bool {
        matches!(self, Self::Peer(CloseReason::Paused(_) | CloseReason::Restarting))
    }

    /// The reason under which the pings are counted that were not sent because the session ended.
    pub(super) fn unsent_reason(&self) -> Unsent {
        if self.is_excused() { Unsent::Paused } else { Unsent::Down }
    }

    /// Converts this to an error that can be counted or shown.
    pub fn into_fault(self) -> Fault {
        match self {
            Self::Fault(fault) => fault,
            Self::Peer(CloseReason::Failed(fault)) => {
                Fault { message: escaped(&fault.message), ..fault }.prefixed("at the peer")
            }
            Self::Peer(CloseReason::Paused(_)) => {
                ErrorKind::Handshake.because("the peer is paused; run `rdmapulse resume` there")
            }
            Self::Peer(CloseReason::Restarting) => ErrorKind::Handshake.because("the peer is starting or stopping"),
            Self::Peer(CloseReason::Myself) => ErrorKind::Handshake.because("the peer is this node"),
        }
    }
}

/// What an initiator asks for. [`Hello`] describes each field.
#[derive(Clone, Debug)]
pub struct SessionRequest {
    pub node: String,
    pub instance: u64,
    pub rail: Option<String>,
    pub spec: Spec,
    pub path: Path,
    pub paths: u32,
    pub bench: Option<BenchRequest>,
}

/// A connected path.
pub struct Session {
    /// What the peer said of itself.
    pub peer: Offer,
    /// What was agreed.
    pub settings: LinkSettings,
    /// The MTU of this end's port.
    pub own_mtu: u32,
    /// What this end's NIC says of its ordering.
    pub ordering: NicOrdering,
    /// The environment at either end has changed since it was last read.
    pub(super) environment_changed: bool,
    /// Whether the last burst had misses.
    pub(super) was_bad: bool,
    /// The switches on the way back, if the peer has sent them since they were last taken.
    pub(super) new_hops_back: Option<Hops>,
    /// What the peer's port ran under when it last answered.
    pub(super) peer_conditions: PortConditions,
    /// The window of the peer's loopback at that time.
    pub(super) peer_loopback: Slo,
    pub(super) channel: Channel,
    pub(super) link: AsyncLink,
    pub(super) port_engine: Arc<PortEngine>,
    pub(super) clock_offset: ClockOffset,
    next_seq: u64,
    pub(super) estimator: Estimator,
    proven_at: Instant,
}

impl Session {
    /// Sets up a path over `channel`, and proves it both ways.
    pub async fn open(
        mut channel: Channel,
        port_engine: Arc<PortEngine>,
        request: SessionRequest,
    ) -> Result<Self, SessionEnd> {
        let SessionRequest { node, instance, rail, spec, path, paths, bench } = request;
        let nic = port_engine.nic.clone();
        let port = blocking(move || nic.describe()).await?;
        channel
            .send(&Message::Hello(Hello {
                node,
                instance,
                port: port.clone(),
                rail: rail.clone(),
                spec,
                path,
                paths,
                bench,
            }))
            .await?;
        let mut peer = match channel.receive(SETUP_TIMEOUT).await? {
            Message::Offer(offer) => *offer,
            other => return Err(other.into()),
        };
        for text in [&mut peer.node, &mut peer.zone, &mut peer.engine, &mut peer.port.name.device] {
            *text = printable(text);
        }
        if spec.background && !peer.background {
            let why = format!("{} runs a release that has no background probe; upgrade it", peer.node);
            return Err(ErrorKind::Unsupported.because(why).into());
        }
        let [route, _] = agree(&port, &peer.port, &path)?;
        let settings = LinkSettings::new(&port_engine, &port, spec, Role::Initiator, route, path);
        let is_on_one_rail = rail.is_some() || route.gids.is_some_and(|(own, theirs)| own.shares_subnet(&theirs));
        let if_unreachable = peer.if_unreachable;
        let explain =
            |ended: SessionEnd| ended.map_fault(|fault| unjoined::explain(fault, if_unreachable, is_on_one_rail));
        let mut link = AsyncLink::open(port_engine.clone(), settings).await?;
        link.connect(peer.endpoint).await.map_err(|fault| explain(fault.into()))?;
        let ordering = link.ordering.clone();

        let mut clock_offset = ClockOffset::default();
        let sent_ns = Moment::now().wall_ns;
        channel.send(&Message::Accept(link.endpoint)).await?;
        match channel.receive(SETUP_TIMEOUT).await? {
            Message::Ready { wall_ns, ordering } => {
                clock_offset.observe(sent_ns, wall_ns, Moment::now().wall_ns);
                peer.ordering = ordering;
            }
            other => return Err(explain(other.into())),
        }
        // The first sequence number is random, so that none of an earlier connection recurs. It leaves room for the two
        // bits that a signal adds.
        let mut session = Self {
            peer,
            settings,
            own_mtu: port.mtu,
            ordering,
            environment_changed: false,
            was_bad: false,
            new_hops_back: None,
            peer_loopback: Slo::default(),
            peer_conditions: PortConditions::default(),
            channel,
            link,
            port_engine,
            clock_offset,
            next_seq: fastrand::u64(1..1 << 60),
            estimator: Estimator::default(),
            proven_at: Instant::now(),
        };
        session.prove().await.map(|()| session).map_err(explain)
    }

    /// Proves the path again, if it is time to.
    pub(super) async fn prove_if_due(&mut self) -> Result<(), SessionEnd> {
        let period = PROVE_AT_LEAST_EVERY.min(self.settings.spec.interval * PROVE_AFTER_INTERVALS);
        if self.proven_at.elapsed() < period { Ok(()) } else { self.prove().await }
    }

    /// Has each end prove its direction of the path with full packets.
    async fn prove(&mut self) -> Result<(), SessionEnd> {
        self.proven_at = Instant::now();
        if let Err(fault) = self.link.verify_path().await {
            return Err(self.recent_close_reason().await.unwrap_or(fault.into()));
        }
        self.channel.send(&Message::Prove).await?;
        let within = PEER_TIMEOUT + 2 * (self.settings.spec.timeout + self.settings.drain_bound());
        match self.channel.receive(within).await? {
            Message::Proven => Ok(()),
            other => Err(other.into()),
        }
    }

    /// Why the peer has left, if it just has. It takes its queue pair with it, so a failed request is then no fault of
    /// the path.
    pub(super) async fn recent_close_reason(&mut self) -> Option<SessionEnd> {
        tokio::time::timeout(Duration::from_millis(10), self.close_reason()).await.ok()
    }

    /// How the pings of this session are timed.
    pub fn method(&self) -> Method {
        let peer = &self.peer;
        if self.settings.spec.background {
            let (engine, peer_engine) = (Engine::Cpu.to_string(), peer.engine.clone());
            return Method { engine, peer_engine, fabric: self.fabric(), gpu_queues: [false; 2] };
        }
        let peer_has_gpu_queues = peer.environment.get("queues").is_some_and(|it| it == "gpu")
            && peer.environment.get("engine") == Some(&peer.engine);
        Method {
            engine: self.port_engine.label(),
            peer_engine: peer.engine.clone(),
            fabric: self.fabric(),
            gpu_queues: [self.port_engine.queues() == QueueMemory::Gpu, peer_has_gpu_queues],
        }
    }

    /// Whether either end runs its bursts in a kernel.
    pub fn has_launches(&self) -> bool {
        self.peer.launches || self.port_engine.kernel.is_some()
    }

    /// The fabric of the whole path: Soft-RoCE if either end is.
    pub fn fabric(&self) -> Fabric {
        if self.peer.port.fabric == Fabric::SoftRoce { Fabric::SoftRoce } else { self.settings.fabric }
    }

    /// Whether the key that it was opened with is still one of `keys`.
    pub fn uses_key_in(&self, keys: Keyring) -> bool {
        self.channel.uses_key_in(keys)
    }

    /// The environment of the path, and that of the peer's port.
    pub fn environments(&self) -> (Fields, Fields) {
        let LinkSettings { fabric, route, path, .. } = &self.settings;
        let orderings = [&self.ordering, &self.peer.ordering];
        (environment::of_path(*fabric, route, path, orderings), environment::of_peer(&self.peer.environment))
    }

    /// Whether the environment at either end has changed since the last call. Call it between bursts, because now and
    /// then it asks the NIC.
    pub async fn take_environment_change(&mut self) -> Result<bool, SessionEnd> {
        self.link.refresh_ordering().await?;
        if self.ordering != self.link.ordering {
            (self.ordering, self.environment_changed) = (self.link.ordering.clone(), true);
        }
        Ok(std::mem::take(&mut self.environment_changed))
    }

    /// What this end is to do in the next burst, which has `count` pings at most.
    pub(super) fn next_plan(&mut self, count: u32) -> Plan {
        self.next_seq += self.settings.spec.seq_stride();
        Plan { first_seq: self.next_seq, count: count.min(self.settings.spec.burst), ..self.link.plan }
    }

    /// Waits between bursts for the peer to end the session.
    pub async fn close_reason(&mut self) -> SessionEnd {
        self.channel.receive(Duration::MAX).await.map_or_else(SessionEnd::from, SessionEnd::from)
    }
}

/// Asks a node who it is. The node counts the caller as present for as long as the channel stays open.
pub async fn ask_node_info(mut channel: Channel) -> Result<(Channel, NodeInfo), SessionEnd> {
    channel.send(&Message::Meet).await?;
    match channel.receive(SETUP_TIMEOUT).await? {
        Message::About(about) => {
            Ok((channel, NodeInfo { node: printable(&about.node), zone: printable(&about.zone), ..about }))
        }
        other => Err(other.into()),
    }
}
