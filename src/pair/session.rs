//! The initiator's side of one connection: the handshake, and one burst at a time.

use std::sync::Arc;
use std::time::Duration;

use super::held::{Held, blocking};
use crate::clock::Moment;
use crate::control::channel::{Channel, PATIENCE, unexpected};
use crate::control::message::{Farewell, Hello, Message, Offer};
use crate::engine::link::Terms;
use crate::engine::rig::Rig;
use crate::fault::{ErrorKind, Fault};
use crate::nic::port::{Fabric, Path, agree};
use crate::ping::outcome::{Burst, Unsent, judge};
use crate::ping::plan::Role;
use crate::ping::spec::Spec;
use crate::ping::trace::{Delivery, End, Report, Trace};
use crate::schedule::skew::Skew;

/// Making a queue pair can wait on a firmware, a GPU, or the resolution of an address.
pub(super) const SETUP_PATIENCE: Duration = Duration::from_secs(15);

/// Why a session is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ended {
    /// Something failed, here or on the way.
    Fault(Fault),
    /// The peer said so.
    Peer(Farewell),
}

impl From<Fault> for Ended {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Message> for Ended {
    fn from(message: Message) -> Self {
        match message {
            Message::Bye(farewell) => Self::Peer(farewell),
            message => unexpected(&message).into(),
        }
    }
}

/// One tick's burst, whether it ran or not.
pub struct Round {
    /// Every slot of it.
    pub burst: Burst,
    /// What this end saw.
    pub trace: Trace,
    /// Why there will be no more.
    pub ended: Option<Ended>,
}

/// A connected path.
pub struct Session {
    /// What the peer said of itself.
    pub peer: Offer,
    /// What was agreed.
    pub terms: Terms,
    channel: Channel,
    link: Held,
    rig: Arc<Rig>,
    skew: Skew,
    next_seq: u64,
}

impl Session {
    /// Sets up a path over `channel`, and proves it with one WRITE.
    pub async fn open(
        mut channel: Channel,
        rig: Arc<Rig>,
        me: (&str, u64),
        spec: Spec,
        path: Path,
    ) -> Result<Self, Ended> {
        let nic = rig.nic.clone();
        let port = blocking(move || nic.describe()).await?;
        channel
            .send(&Message::Hello(Hello { node: me.0.into(), instance: me.1, port: port.clone(), spec, path }))
            .await?;
        let peer = match channel.receive(SETUP_PATIENCE).await? {
            Message::Offer(offer) => offer,
            other => return Err(other.into()),
        };
        let [route, _] = agree(&port, &peer.port, &path)?;
        let terms = Terms { spec, role: Role::Initiator, fabric: port.fabric, route, path };
        let mut link = Held::open(rig.clone(), terms).await?;
        link.connect(peer.endpoint).await?;

        let mut skew = Skew::default();
        let sent_ns = Moment::now().wall_ns;
        channel.send(&Message::Accept(link.endpoint)).await?;
        match channel.receive(SETUP_PATIENCE).await? {
            Message::Ready { wall_ns } => skew.observe(sent_ns, wall_ns, Moment::now().wall_ns),
            other => return Err(other.into()),
        }
        link.knock().await?;
        // Random, so that no number of an earlier connection recurs. A signal takes two more bits.
        Ok(Self { peer, terms, channel, link, rig, skew, next_seq: fastrand::u64(1..1 << 60) })
    }

    /// The fabric of the whole path: Soft-RoCE if either end is.
    pub fn fabric(&self) -> Fabric {
        if self.peer.port.fabric == Fabric::SoftRoce { Fabric::SoftRoce } else { self.terms.fabric }
    }

    /// Waits between bursts for the peer to end the session.
    pub async fn farewell(&mut self) -> Ended {
        self.channel.receive(Duration::MAX).await.map_or_else(Ended::from, Ended::from)
    }

    /// Runs the burst that is due at `start`.
    pub async fn burst(&mut self, start: Moment) -> Round {
        let count = self.terms.spec.burst;
        let unsent = |reason, ended| Round {
            burst: Burst { pings: Vec::new(), overslept: 0, rest: (reason, count) },
            trace: Trace::default(),
            ended,
        };
        match self.run(start).await {
            Ok(Ok(trace)) => self.conclude(trace).await,
            Ok(Err(reason)) => unsent(reason, None),
            Err(ended) => unsent(if ended.is_excused() { Unsent::Paused } else { Unsent::Down }, Some(ended)),
        }
    }

    /// Books both ends, and runs this one.
    async fn run(&mut self, start: Moment) -> Result<Result<Trace, Unsent>, Ended> {
        let turn = match self.rig.book(&self.terms.spec, start.instant) {
            Ok(turn) => turn,
            Err(reason) => return Ok(self.channel.send(&Message::Idle).await.map(|()| Err(reason))?),
        };
        // A gap, so that a burst's signals and short tags match nothing of the one before.
        self.next_seq += u64::from(self.terms.spec.burst) + 1;
        let first_seq = self.next_seq;
        let sent_ns = Moment::now().wall_ns;
        let start_ns = start.at(turn.start()).wall_ns.saturating_add(self.skew.offset_ns());
        self.channel.send(&Message::Prepare { first_seq, start_ns }).await?;
        match self.channel.receive(PATIENCE).await? {
            Message::Booked { wall_ns, declined } => {
                self.skew.observe(sent_ns, wall_ns, Moment::now().wall_ns);
                match declined {
                    Some(reason) => Ok(Err(reason)),
                    None => Ok(Ok(self.link.run(first_seq, turn).await?)),
                }
            }
            other => Err(other.into()),
        }
    }

    async fn conclude(&mut self, mut trace: Trace) -> Round {
        let spec = self.terms.spec;
        let within = PATIENCE + spec.paced_length() + 3 * spec.timeout + self.terms.drain_bound();
        let report = match self.channel.receive(within).await {
            Ok(Message::Report(report)) => Ok(report),
            other => Err(other.map_or_else(Ended::from, Ended::from)),
        };
        let burst = match &report {
            // The peer left in good order, and its queue pair with it. The fabric lost nothing.
            Err(ended) if ended.is_excused() => {
                (trace.delivery, trace.summary.unacknowledged) = (Delivery::default(), 0);
                let burst = judge(&self.link.plan, &trace, Some(&Report { end: End::Done, ..Report::default() }));
                Burst { rest: (Unsent::Paused, burst.rest.1), ..burst }
            }
            report => judge(&self.link.plan, &trace, report.as_ref().ok()),
        };
        let at_peer =
            report.map(|report| report.delivery.fault.map(Farewell::Failed).map(Ended::Peer)).unwrap_or_else(Some);
        Round { burst, ended: trace.delivery.fault.clone().map(Ended::Fault).or(at_peer), trace }
    }
}

impl Ended {
    /// Whether the peer left on purpose.
    pub fn is_excused(&self) -> bool {
        matches!(self, Self::Peer(Farewell::Paused(_) | Farewell::Restarting))
    }

    /// As an error to count or to show.
    pub fn into_fault(self) -> Fault {
        match self {
            Self::Fault(fault) => fault,
            Self::Peer(Farewell::Failed(fault)) => fault.kind.because(format!("at the peer: {fault}")),
            Self::Peer(Farewell::Paused(_)) => ErrorKind::Handshake.because("the peer is paused"),
            Self::Peer(Farewell::Restarting) => ErrorKind::Handshake.because("the peer is starting or stopping"),
            Self::Peer(Farewell::Myself) => ErrorKind::Handshake.because("the peer is this node"),
        }
    }
}
