//! The responder's side of one connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::held::{Held, blocking};
use super::session::SETUP_PATIENCE;
use super::{Identity, PortState, PortWatch};
use crate::clock::Moment;
use crate::config::{Bench, MAX_PATHS};
use crate::control::channel::{Channel, PATIENCE, unexpected};
use crate::control::message::{About, Ask, Farewell, Hello, Message, Offer};
use crate::engine::Engine;
use crate::engine::link::Terms;
use crate::engine::rig::Rig;
use crate::fault::{ErrorKind, Fault};
use crate::nic::ordering::NicOrdering;
use crate::nic::port::{PortInfo, Route, affinity, agree};
use crate::nic::{MAX_INLINE, Nic};
use crate::ping::outcome::Unsent;
use crate::ping::plan::Role;
use crate::ping::spec::{MAX_RUN, Spec};

/// A burst further ahead than this comes from a wrong idea of our clock, which the answer corrects.
const MOST_AHEAD: Duration = Duration::from_secs(1);
const BENCH_IDLE: Duration = Duration::from_secs(3600);
/// At shutdown, a burst under way has this long to finish.
const LAST_BURST: Duration = Duration::from_millis(500);

/// What a node answers with.
pub struct Answerer {
    /// This node.
    pub identity: Arc<Identity>,
    /// Its ports.
    pub ports: Vec<(Arc<dyn Nic>, PortWatch)>,
    /// When the pause of the whole node ends, if there is one.
    pub paused_until: Option<Instant>,
    /// Whether it takes continuous probes.
    pub dedicated: bool,
    /// What a benchmark may ask of it.
    pub caps: Bench,
    /// What it tells a benchmark of itself.
    pub about: About,
    /// Cancelled at shutdown.
    pub stop: CancellationToken,
}

impl From<Fault> for Farewell {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

fn paused(until: Instant) -> Farewell {
    Farewell::Paused(until.saturating_duration_since(Instant::now()))
}

fn rig_of(port: &mut PortWatch) -> Result<Arc<Rig>, Farewell> {
    match &*port.borrow_and_update() {
        PortState::Ready(rig) => Ok(rig.clone()),
        PortState::Starting => Err(Farewell::Restarting),
        PortState::Paused(until) => Err(paused(*until)),
        PortState::Failed(fault) => Err(fault.clone().into()),
    }
}

impl Answerer {
    /// Serves one peer until either end is done, and says goodbye.
    pub async fn answer(self, mut channel: Channel) {
        let farewell = tokio::select! {
            Err(farewell) = self.serve(&mut channel) => farewell,
            () = async { self.stop.cancelled().await; tokio::time::sleep(LAST_BURST).await } => Farewell::Restarting,
        };
        match &farewell {
            Farewell::Failed(fault) if !matches!(fault.kind, ErrorKind::Control | ErrorKind::Unsupported) => {
                warn!("cannot answer: {fault}")
            }
            farewell => debug!(?farewell, "done answering"),
        }
        // The peer may be gone already.
        let _ = channel.send(&Message::Bye(farewell)).await;
    }

    /// Answers `Meet`, and stays until the benchmark has gone.
    async fn introduce(&self, channel: &mut Channel) -> Farewell {
        let stay = async {
            channel.send(&Message::About(self.about.clone())).await?;
            channel.receive(24 * BENCH_IDLE).await
        };
        stay.await.map_or_else(Farewell::from, |message| unexpected(&message).into())
    }

    fn admit(&self, hello: &Hello) -> Result<(), Farewell> {
        if hello.instance == self.identity.instance {
            return Err(Farewell::Myself);
        }
        if let Some(until) = self.paused_until {
            return Err(paused(until));
        }
        hello.spec.check().and(hello.path.check()).map_err(|why| ErrorKind::Handshake.because(why))?;
        if hello.spec.continuous && !self.dedicated {
            let why = format!("{} takes no continuous probe; set dedicated = true there", self.identity.node);
            return Err(ErrorKind::Handshake.because(why).into());
        }
        Ok(())
    }

    /// The local port on the initiator's rail.
    async fn choose(&self, hello: &Hello) -> Result<(PortInfo, Route, PortWatch), Fault> {
        let (ports, theirs, path) = (self.ports.clone(), hello.port.clone(), hello.path);
        blocking(move || {
            let mut refusal = ErrorKind::Device.because("it has no RDMA port; run `rdmapulse doctor` there");
            let (mut fitting, mut namesake_down) = (Vec::new(), None);
            for (nic, watch) in ports {
                match nic.describe().and_then(|ours| Ok((agree(&theirs, &ours, &path)?[1], ours))) {
                    Ok((route, ours)) => fitting.push((ours, route, watch)),
                    Err(fault) if fault.kind == ErrorKind::Device && nic.name() == theirs.name => {
                        namesake_down = Some(fault)
                    }
                    Err(fault) => refusal = fault,
                }
            }
            let best = fitting.into_iter().rev().max_by_key(|(ours, ..)| affinity(ours, &theirs));
            match namesake_down {
                // Another rail would answer, and hide that this one is down.
                Some(fault) if best.as_ref().is_none_or(|(ours, ..)| !affinity(ours, &theirs).0) => Err(fault),
                _ => best.ok_or(refusal),
            }
        })
        .await
    }

    async fn serve(&self, channel: &mut Channel) -> Result<std::convert::Infallible, Farewell> {
        let hello = match channel.receive(SETUP_PATIENCE).await? {
            Message::Hello(hello) => hello,
            Message::Meet => return Err(self.introduce(channel).await),
            other => return Err(unexpected(&other).into()),
        };
        tracing::Span::current().record("peer", &hello.node);
        self.admit(&hello)?;
        let (port, route, mut watch) = self.choose(&hello).await?;
        // A port that is starting is nearly ready.
        let _ = tokio::time::timeout(PATIENCE, watch.wait_for(|state| !matches!(state, PortState::Starting))).await;
        let own = rig_of(&mut watch)?;
        let (spec, mut rig) = (hello.spec, own.clone());
        if let Some(ask) = &hello.bench {
            rig = Arc::new(adapt(&own, ask)?);
            let policy = rig.kernel.as_ref().map(|kernel| kernel.policy);
            self.caps.admit(ask, &spec, policy).map_err(|why| ErrorKind::Handshake.because(why))?;
        }

        let terms = Terms { spec, role: Role::Responder, fabric: port.fabric, route, path: hello.path };
        let mut link = Held::open(rig.clone(), terms).await?;
        link.origin = Some(own);
        let (node, engine, launches) =
            (self.identity.node.clone(), rig.label(), rig.kernel.is_some() && spec.op.is_ping_pong());
        channel
            .send(&Message::Offer(Offer {
                node,
                port,
                engine,
                launches,
                endpoint: link.endpoint,
                ordering: NicOrdering::default(),
            }))
            .await?;
        let ordering = match channel.receive(SETUP_PATIENCE).await? {
            Message::Accept(endpoint) => link.connect(endpoint).await?,
            other => return Err(unexpected(&other).into()),
        };
        channel.send(&Message::Ready { wall_ns: Moment::now().wall_ns, ordering }).await?;

        // A benchmark's paths lie idle while it uses others.
        let idle = if hello.bench.is_some() { BENCH_IDLE } else { 2 * spec.interval * hello.paths.clamp(1, MAX_PATHS) };
        let patience = idle + 2 * SETUP_PATIENCE;
        loop {
            let message = tokio::select! {
                biased;
                () = self.stop.cancelled() => return Err(Farewell::Restarting),
                _ = watch.changed() => return Err(rig_of(&mut watch).err().unwrap_or(Farewell::Restarting)),
                message = channel.receive(patience) => message?,
            };
            match message {
                Message::Idle => {}
                Message::Prepare { first_seq, count, start_ns } => {
                    take_part(channel, &mut link, &rig, &spec, (first_seq, count, start_ns)).await?
                }
                other => return Err(unexpected(&other).into()),
            }
        }
    }
}

/// The rig that a benchmark asks for, made from the port's own.
fn adapt(rig: &Rig, ask: &Ask) -> Result<Rig, Fault> {
    let mut adapted = Rig { inline: ask.inline.min(MAX_INLINE), ..rig.clone() };
    match (ask.engine, &mut adapted.kernel) {
        (None, _) => {}
        (Some(Engine::Cpu), kernel) => *kernel = None,
        // A rung above the port's own has failed its self-test.
        (Some(engine), Some(kernel)) if engine >= kernel.attachment.engine => kernel.attachment.engine = engine,
        (Some(engine), _) => {
            let why =
                format!("its best engine is {}, not {engine}; ask for --server-engine {}", rig.label(), rig.engine());
            return Err(ErrorKind::Handshake.because(why));
        }
    }
    Ok(adapted)
}

/// `burst` is its first sequence number, its pings, and its start on this node's wall clock.
async fn take_part(
    channel: &mut Channel,
    link: &mut Held,
    rig: &Rig,
    spec: &Spec,
    burst: (u64, u32, i64),
) -> Result<(), Fault> {
    let ((first_seq, count, start_ns), now) = (burst, Moment::now());
    if !spec.op.is_ping_pong() {
        // The NIC answers alone. This end has only to keep its queue pair until the burst is over.
        channel.send(&Message::Booked { wall_ns: now.wall_ns, declined: None }).await?;
        return channel.receive(4 * MAX_RUN).await.map(drop);
    }
    let ahead = Duration::from_nanos(start_ns.saturating_sub(now.wall_ns).try_into().unwrap_or(0));
    let turn = if ahead > MOST_AHEAD { Err(Unsent::Meeting) } else { rig.book(spec, now.instant + ahead) };
    channel.send(&Message::Booked { wall_ns: now.wall_ns, declined: turn.as_ref().err().copied() }).await?;
    let Ok(turn) = turn else { return Ok(()) };
    let trace = link.run(first_seq, count, turn).await?;
    let fault = trace.delivery.fault.clone();
    channel.send(&Message::Report(trace.into())).await?;
    fault.map_or(Ok(()), Err)
}
