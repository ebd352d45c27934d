//! The responder's side of one connection.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::admission::{Admission, Grant};
use super::async_link::AsyncLink;
use super::identity::Identity;
use super::rail::{self, Candidate, Chosen};
use super::session::SETUP_TIMEOUT;
use crate::base::blocking::blocking;
use crate::base::clock::Moment;
use crate::base::error::Refusal;
use crate::base::error::{ErrorKind, Fault};
use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::base::text::printable;
use crate::config::Config;
use crate::daemon::control::channel::{Channel, PEER_TIMEOUT, unexpected};
use crate::daemon::control::message::{BenchRequest, CloseReason, EnvironmentUpdate, Hello, Message, NodeInfo, Offer};
use crate::daemon::port::state::{LocalPort, PortState, PortWatch, Reached};
use crate::daemon::routes::schedule::RouteWatch;
use crate::daemon::routes::tracer::Tracer;
use crate::engine::kinds::Engine;
use crate::engine::kinds::QueueMemory;
use crate::engine::link::LinkSettings;
use crate::engine::port_engine::PortEngine;
use crate::host::Host;
use crate::measure::about::Scope;
use crate::measure::conditions::PortConditions;
use crate::measure::journal::Journal;
use crate::measure::ping::outcome::Unsent;
use crate::measure::ping::plan::Role;
use crate::measure::ping::spec::{MAX_RUN, Spec};
use crate::rdma::needs::MAX_INLINE;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::{Route, agree};

/// A burst that starts further ahead than this is declined. The initiator has misjudged this node's clock, and the
/// answer corrects that.
const MAX_AHEAD: Duration = Duration::from_secs(1);
const BENCH_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
/// At shutdown, a burst under way has this long to finish.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);
/// How long a peer that has been told goodbye is given to close its end.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// What a node answers with.
pub struct Responder {
    pub identity: Arc<Identity>,
    pub ports: Vec<LocalPort>,
    pub host: Host,
    pub tracer: Arc<Tracer>,
    /// It knows which ports this node has had.
    pub journal: Arc<Mutex<Journal>>,
    /// When the pause of the whole node ends, if there is one.
    pub paused_until: Option<Instant>,
    /// Its config, which says what may be asked of it.
    pub config: Arc<Config>,
    /// What its peers have been granted.
    pub admission: Admission,
    /// What it tells of itself.
    pub about: NodeInfo,
    /// Cancelled at shutdown.
    pub stop: CancellationToken,
}

/// A connected path, at the responder.
struct ResponderSession {
    link: AsyncLink,
    port_engine: Arc<PortEngine>,
    spec: Spec,
    port: LocalPort,
    grant: Grant,
    /// The ordering that the initiator knows of.
    sent_ordering: NicOrdering,
    /// What to trace once the path is proven. A benchmark's path is not traced.
    to_trace: Option<LinkSettings>,
    route: Option<RouteWatch>,
    /// It is held once the path is proven.
    reached: Option<Reached>,
}

impl From<Fault> for CloseReason {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

fn paused(until: Instant) -> CloseReason {
    CloseReason::Paused(until.saturating_duration_since(Instant::now()))
}

fn ready_engine(port: &mut PortWatch) -> Result<Arc<PortEngine>, CloseReason> {
    match &*port.borrow_and_update() {
        PortState::Ready(port_engine) => Ok(port_engine.clone()),
        PortState::Starting => Err(CloseReason::Restarting),
        PortState::Paused(until) => Err(paused(*until)),
        PortState::Failed(fault) => Err(fault.clone().into()),
    }
}

impl Responder {
    /// Serves one peer until either end is done, and says goodbye.
    pub async fn answer(self, mut channel: Channel) {
        let mut session = None;
        let close_reason = tokio::select! {
            biased;
            Err(close_reason) = self.serve(&mut channel, &mut session) => close_reason,
            () = async { self.stop.cancelled().await; tokio::time::sleep(SHUTDOWN_GRACE).await } => CloseReason::Restarting,
        };
        match &close_reason {
            CloseReason::Failed(fault) if !matches!(fault.kind, ErrorKind::Control | ErrorKind::Unsupported) => {
                warn!("cannot answer: {fault}")
            }
            close_reason => debug!(farewell = ?close_reason, "done answering"),
        }
        // The queue pair is kept until the peer has heard, or a request of its own would fail as if the path were down.
        let is_on_purpose = matches!(close_reason, CloseReason::Paused(_) | CloseReason::Restarting);
        if channel.send(&Message::Bye(close_reason)).await.is_ok() && is_on_purpose && session.is_some() {
            let peer_closes = async { while channel.receive(CLOSE_TIMEOUT).await.is_ok() {} };
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, peer_closes).await;
        }
    }

    /// Answers `Meet`, and stays until the caller has gone.
    async fn answer_meet(&self, channel: &mut Channel) -> CloseReason {
        let stay = async {
            channel.send(&Message::About(self.about.clone())).await?;
            channel.receive(24 * BENCH_IDLE_TIMEOUT).await
        };
        stay.await.map_or_else(CloseReason::from, |message| unexpected(&message).into())
    }

    fn admit(&self, hello: &Hello) -> Result<Grant, CloseReason> {
        if hello.instance == self.identity.instance {
            return Err(CloseReason::Myself);
        }
        if let Some(until) = self.paused_until {
            return Err(paused(until));
        }
        hello.spec.check().and(hello.path.check()).map_err(|why| ErrorKind::Handshake.because(why))?;
        if hello.spec.continuous && !self.config.dedicated {
            let why = format!("{} takes no continuous probe; set dedicated = true there", self.identity.node);
            return Err(ErrorKind::Handshake.because(why).into());
        }
        Ok(self
            .admission
            .grant(&self.config.limits, hello, Instant::now())
            .map_err(|why| Refusal::OverLimits.because(why))?)
    }

    /// What it means if no port of this node is on the initiator's rail.
    fn lack_of_port(&self, hello: &Hello) -> Refusal {
        let on_rail = self.config.rdma.rails.iter().filter(|(_, rail)| hello.rail.as_ref() == Some(rail));
        let on_rail = on_rail.map(|(name, _)| PortName { device: name.device.clone(), port: name.port.unwrap_or(1) });
        let is_lost = |name: PortName| {
            self.ports.iter().all(|port| port.nic.name() != name) && lock(&self.journal).knows(&name, Scope::Port)
        };
        if on_rail.chain([hello.port.name.clone()]).any(is_lost) { Refusal::MissingPort } else { Refusal::NoSuchPort }
    }

    /// The local port on the initiator's rail.
    async fn choose_port(&self, hello: &Hello) -> Result<(Chosen, Route, LocalPort), Fault> {
        let (mut ports, config, host) = (self.ports.clone(), self.config.clone(), self.host.clone());
        let (theirs, rail, path) = (hello.port.clone(), hello.rail.clone(), hello.path);
        blocking(move || {
            let candidate = |port: &LocalPort| {
                // Asking a driver that hangs would cost a thread for each call, and the other rails their answer.
                let hang = port.state.borrow().hang();
                let (name, described) = (port.nic.name(), hang.map_or_else(|| port.nic.describe(), Err));
                let mut seen = lock(&port.last_seen);
                *seen = described.clone().ok().or(seen.take());
                Candidate { rail: config.rdma.rail(&name), name, seen: seen.clone(), fault: described.err() }
            };
            let mut candidates: Vec<_> = ports.iter().map(candidate).collect();
            // A port that has been down since the start is not among `ports`, and no other may answer for it.
            let name = theirs.name.clone();
            if config.rdma.devices.is_empty()
                && candidates.iter().all(|it| it.name != name)
                && host.rdma_device_without_ports(&name.device).objection.is_none()
            {
                let why = host.port_is_active(&name).err().map_or("it is not in use yet".into(), String::from);
                let fault =
                    ErrorKind::Device.because(format!("{name}: {why}; if that is another rail there, set rdma.rails"));
                candidates.push(Candidate { rail: config.rdma.rail(&name), name, seen: None, fault: Some(fault) });
            }
            let chosen = rail::choose(&candidates, &theirs, rail.as_deref(), &path)?;
            let [_, route] = agree(&theirs, &chosen.port, &path)?;
            let port = ports.swap_remove(chosen.index);
            Ok((chosen, route, port))
        })
        .await
        .map_err(|fault| match fault.refusal {
            Some(Refusal::NoSuchPort) => Fault { refusal: Some(self.lack_of_port(hello)), ..fault },
            _ => fault,
        })
    }

    async fn serve(
        &self,
        channel: &mut Channel,
        session: &mut Option<ResponderSession>,
    ) -> Result<Infallible, CloseReason> {
        let mut hello = match channel.receive(SETUP_TIMEOUT).await? {
            Message::Hello(hello) => hello,
            Message::Meet => return Err(self.answer_meet(channel).await),
            other => return Err(unexpected(&other).into()),
        };
        hello.port.name.device = printable(&hello.port.name.device);
        tracing::Span::current().record("peer", printable(&hello.node));
        let grant = self.admit(&hello)?;
        let (Chosen { port: info, is_guess, .. }, route, mut port) = self.choose_port(&hello).await?;
        // A port that is starting is nearly ready.
        let started = port.state.wait_for(|state| !matches!(state, PortState::Starting));
        let _ = tokio::time::timeout(PEER_TIMEOUT, started).await;
        let own = ready_engine(&mut port.state)?;
        let (spec, mut port_engine) = (hello.spec, own.clone());
        if let Some(bench) = &hello.bench {
            port_engine = Arc::new(engine_for_bench(&own, bench)?);
            let policy = port_engine.kernel.as_ref().map(|kernel| kernel.policy);
            self.config.bench.admit(bench.pings, bench.load_gbps, &spec, policy)?;
        }

        let settings = LinkSettings::new(&port_engine, &info, spec, Role::Responder, route, hello.path);
        let mut link = AsyncLink::open(port_engine.clone(), settings).await?;
        link.origin = Some(own);
        let offer = Offer {
            node: self.identity.node.clone(),
            zone: self.about.zone.clone(),
            environment: port.environment.borrow_and_update().clone(),
            port: info,
            if_unreachable: is_guess.then(|| self.lack_of_port(&hello)),
            engine: port_engine.label(),
            launches: port_engine.kernel.is_some() && spec.op.is_ping_pong(),
            background: spec.background,
            page: self.identity.page.get().copied(),
            endpoint: link.endpoint,
            ordering: NicOrdering::default(),
        };
        channel.send(&Message::Offer(offer.into())).await?;
        match channel.receive(SETUP_TIMEOUT).await? {
            Message::Accept(endpoint) => link.connect(endpoint).await?,
            other => return Err(unexpected(&other).into()),
        }
        let sent_ordering = link.ordering.clone();
        channel.send(&Message::Ready { wall_ns: Moment::now().wall_ns, ordering: sent_ordering.clone() }).await?;

        let to_trace = hello.bench.is_none().then_some(settings);
        // A benchmark's paths lie idle while it uses others.
        let idle = if hello.bench.is_some() { BENCH_IDLE_TIMEOUT } else { 2 * hello.period() };
        self.serve_bursts(
            channel,
            session.insert(ResponderSession {
                link,
                port_engine,
                spec,
                port,
                grant,
                sent_ordering,
                to_trace,
                route: None,
                reached: None,
            }),
            idle + 2 * SETUP_TIMEOUT,
        )
        .await
    }

    /// Answers bursts until something ends the session.
    async fn serve_bursts(
        &self,
        channel: &mut Channel,
        session: &mut ResponderSession,
        idle_timeout: Duration,
    ) -> Result<Infallible, CloseReason> {
        let mut keys = self.identity.keys.subscribe();
        while channel.uses_key_in(*keys.borrow_and_update()) {
            let state = &mut session.port.state;
            let message = tokio::select! {
                biased;
                () = self.stop.cancelled() => break,
                _ = state.changed() => return Err(ready_engine(state).err().unwrap_or(CloseReason::Restarting)),
                _ = keys.changed() => continue,
                message = channel.receive(idle_timeout) => message?,
            };
            match message {
                Message::Idle => {}
                Message::Prove => {
                    session.link.verify_path().await?;
                    session.reached = Some(session.port.reached.add());
                    if let Some(settings) = session.to_trace.take() {
                        let (tracer, port) = (self.tracer.clone(), session.port.nic.name());
                        session.route = Some(RouteWatch::start(tracer, self.host.clone(), port, &settings));
                    }
                    channel.send(&Message::Proven).await?
                }
                Message::Prepare { first_seq, count, start_ns, retrace } => {
                    session.route.iter().filter(|_| retrace).for_each(RouteWatch::path_is_bad);
                    session.answer_burst(channel, first_seq, count, start_ns).await?
                }
                other => return Err(unexpected(&other).into()),
            }
            session.link.refresh_ordering().await?;
        }
        Err(CloseReason::Restarting)
    }
}

/// The port engine that a benchmark asks for, made from the port's own.
fn engine_for_bench(port_engine: &PortEngine, bench: &BenchRequest) -> Result<PortEngine, Fault> {
    let mut adapted = PortEngine { inline: bench.inline.min(MAX_INLINE), ..port_engine.clone() };
    match (bench.engine, &mut adapted.kernel) {
        (None, _) => {}
        (Some(Engine::Cpu), kernel) => *kernel = None,
        // Any engine that is better than the port's own has failed its self-test.
        (Some(engine), Some(kernel)) if engine >= kernel.attachment.engine => {
            kernel.attachment.engine = engine;
            if engine != Engine::Gpu {
                kernel.attachment.queues = QueueMemory::Host;
            }
        }
        (Some(engine), _) => {
            let why = format!(
                "its best engine is {}, not {engine}; ask for --server-engine {}",
                port_engine.label(),
                port_engine.engine()
            );
            return Err(ErrorKind::Handshake.because(why));
        }
    }
    Ok(adapted)
}

impl ResponderSession {
    fn environment_update(&mut self) -> Option<Box<EnvironmentUpdate>> {
        let environment = self.port.environment.borrow_and_update();
        (environment.has_changed() || self.sent_ordering != self.link.ordering).then(|| {
            self.sent_ordering = self.link.ordering.clone();
            Box::new(EnvironmentUpdate { environment: environment.clone(), ordering: self.sent_ordering.clone() })
        })
    }

    /// Books a burst, runs it and reports on it. `start_ns` is on this node's wall clock.
    async fn answer_burst(
        &mut self,
        channel: &mut Channel,
        first_seq: u64,
        count: u32,
        start_ns: i64,
    ) -> Result<(), Fault> {
        let (now, news) = (Moment::now(), self.environment_update());
        let hops = self.route.as_mut().and_then(RouteWatch::take_change);
        let conditions = Some(*lock(&self.port.conditions)).filter(|known| *known != PortConditions::default());
        let loopback = self.spec.background.then(|| *lock(&self.port.loopback));
        if !self.spec.op.is_ping_pong() {
            // The NIC answers alone. This end has only to keep its queue pair until the burst is over.
            channel
                .send(&Message::Booked { wall_ns: now.wall_ns, declined: None, news, hops, conditions, loopback })
                .await?;
            return channel.receive(4 * MAX_RUN).await.map(drop);
        }
        let ahead = Duration::from_nanos(start_ns.saturating_sub(now.wall_ns).try_into().unwrap_or(0));
        let reservation = match () {
            () if ahead > MAX_AHEAD => Err(Unsent::Meeting),
            () if !self.grant.allows(now.instant) => Err(Unsent::Budget),
            () => self.port_engine.book(&self.spec, now.instant + ahead),
        };
        channel
            .send(&Message::Booked {
                wall_ns: now.wall_ns,
                declined: reservation.as_ref().err().copied(),
                news,
                hops,
                conditions,
                loopback,
            })
            .await?;
        let Ok(reservation) = reservation else { return Ok(()) };
        let trace = self.link.run(first_seq, count, reservation).await?;
        self.grant.spend(trace.summary.pings, now.instant).map_err(|why| ErrorKind::Handshake.because(why))?;
        let fault = trace.delivery.fault.clone();
        channel.send(&Message::Report(trace.into())).await?;
        fault.map_or(Ok(()), Err)
    }
}
