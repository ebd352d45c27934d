//! The responder's side of one connection.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::held::{Held, blocking};
use super::session::SETUP_PATIENCE;
use super::{Identity, PortState, PortWatch};
use crate::clock::Moment;
use crate::control::channel::{Channel, PATIENCE, unexpected};
use crate::control::message::{Farewell, Hello, Message, Offer};
use crate::engine::link::Terms;
use crate::engine::rig::Rig;
use crate::fault::{ErrorKind, Fault};
use crate::nic::Nic;
use crate::nic::port::{PortInfo, Route, affinity, agree};
use crate::ping::outcome::Unsent;
use crate::ping::plan::Role;
use crate::ping::spec::Spec;

/// A burst further ahead than this comes from a wrong idea of our clock, which the answer corrects.
const MOST_AHEAD: Duration = Duration::from_secs(1);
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
            Farewell::Failed(fault) if fault.kind != ErrorKind::Control => warn!("cannot answer: {fault}"),
            farewell => debug!(?farewell, "done answering"),
        }
        // The peer may be gone already.
        let _ = channel.send(&Message::Bye(farewell)).await;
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
            let mut fitting = Vec::new();
            for (nic, watch) in ports {
                match nic.describe().and_then(|ours| Ok((agree(&theirs, &ours, &path)?[1], ours))) {
                    Ok((route, ours)) => fitting.push((ours, route, watch)),
                    // Another rail would answer, and hide that this one is down.
                    Err(fault) if fault.kind == ErrorKind::Device && nic.name() == theirs.name => return Err(fault),
                    Err(fault) => refusal = fault,
                }
            }
            fitting.into_iter().rev().max_by_key(|(ours, ..)| affinity(ours, &theirs)).ok_or(refusal)
        })
        .await
    }

    async fn serve(&self, channel: &mut Channel) -> Result<std::convert::Infallible, Farewell> {
        let hello = match channel.receive(SETUP_PATIENCE).await? {
            Message::Hello(hello) => hello,
            other => return Err(unexpected(&other).into()),
        };
        tracing::Span::current().record("peer", &hello.node);
        self.admit(&hello)?;
        let (port, route, mut watch) = self.choose(&hello).await?;
        // A port that is starting is nearly ready.
        let _ = tokio::time::timeout(PATIENCE, watch.wait_for(|state| !matches!(state, PortState::Starting))).await;
        let rig = rig_of(&mut watch)?;

        let spec = hello.spec;
        let terms = Terms { spec, role: Role::Responder, fabric: port.fabric, route, path: hello.path };
        let mut link = Held::open(rig.clone(), terms).await?;
        let (node, engine, launches) = (self.identity.node.clone(), rig.label(), rig.kernel.is_some());
        channel.send(&Message::Offer(Offer { node, port, engine, launches, endpoint: link.endpoint })).await?;
        match channel.receive(SETUP_PATIENCE).await? {
            Message::Accept(endpoint) => link.connect(endpoint).await?,
            other => return Err(unexpected(&other).into()),
        }
        channel.send(&Message::Ready { wall_ns: Moment::now().wall_ns }).await?;

        loop {
            let message = tokio::select! {
                biased;
                () = self.stop.cancelled() => return Err(Farewell::Restarting),
                _ = watch.changed() => return Err(rig_of(&mut watch).err().unwrap_or(Farewell::Restarting)),
                message = channel.receive(2 * spec.interval + 2 * SETUP_PATIENCE) => message?,
            };
            match message {
                Message::Idle => {}
                Message::Prepare { first_seq, start_ns } => {
                    burst(channel, &mut link, &rig, &spec, first_seq, start_ns).await?
                }
                other => return Err(unexpected(&other).into()),
            }
        }
    }
}

async fn burst(
    channel: &mut Channel,
    link: &mut Held,
    rig: &Rig,
    spec: &Spec,
    first_seq: u64,
    start_ns: i64,
) -> Result<(), Fault> {
    let now = Moment::now();
    let ahead = Duration::from_nanos(start_ns.saturating_sub(now.wall_ns).try_into().unwrap_or(0));
    let turn = if ahead > MOST_AHEAD { Err(Unsent::Meeting) } else { rig.book(spec, now.instant + ahead) };
    channel.send(&Message::Booked { wall_ns: now.wall_ns, declined: turn.as_ref().err().copied() }).await?;
    let Ok(turn) = turn else { return Ok(()) };
    let trace = link.run(first_seq, turn).await?;
    let fault = trace.delivery.fault.clone();
    channel.send(&Message::Report(trace.into())).await?;
    fault.map_or(Ok(()), Err)
}
