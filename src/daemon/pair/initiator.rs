//! Keeps one path of one probe running, and accounts for every tick whatever happens.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use super::background::BackgroundProbe;
use super::burst;
use super::concerns::is_of_control_channel;
use super::identity::{Identity, Peer};
use super::labels::{Absence, Labels, PairState};
use super::series::{Connection, Series};
use super::session::{Session, SessionEnd, SessionRequest, ask_node_info};
use super::ticks::Ticks;
use super::unjoined::{self, History};
use crate::base::clock::Moment;
use crate::base::error::ErrorKind;
use crate::base::sync::lock;
use crate::daemon::control::channel::Channel;
use crate::daemon::control::message::CloseReason;
use crate::daemon::port::state::{LocalPort, PortState, Reached};
use crate::daemon::routes::schedule::RouteWatch;
use crate::daemon::routes::tracer::Tracer;
use crate::engine::background::threads::BackgroundThreads;
use crate::engine::port_engine::PortEngine;
use crate::host::Host;
use crate::measure::about::Scope;
use crate::measure::journal::Journal;
use crate::measure::ping::spec::Spec;
use crate::measure::schedule::backoff::Backoff;
use crate::measure::schedule::timetable::{Phase, Timetable};
use crate::rdma::route::Path;

/// For how long a peer that said it was restarting may be away without being down.
const RESTART_GRACE: Duration = Duration::from_secs(30);

/// How long a pair that is unsupported waits before it asks again. Each attempt makes a queue pair at the peer.
const UNSUPPORTED_RETRY: Duration = Duration::from_secs(30);

/// What a pair's task is given.
pub struct Pair {
    pub identity: Arc<Identity>,
    pub host: Host,
    pub tracer: Arc<Tracer>,
    pub background_threads: BackgroundThreads,
    /// The node's own journal, which knows the peers that each port has reached.
    pub journal: Arc<Mutex<Journal>>,
    pub port: LocalPort,
    /// The local port's name in `rdma.rails`.
    pub rail: Option<String>,
    pub peer: Peer,
    /// What to send.
    pub spec: Spec,
    /// The queue pair's settings.
    pub path: Path,
    /// A hash of the pair's names, which is the same after a restart.
    pub seed: u64,
    /// Which of the probe's paths this is.
    pub path_index: u32,
    /// How many paths share the probe's ticks in rotation.
    pub path_count: u32,
    /// Where the results go.
    pub series: Arc<Mutex<Series>>,
}

struct Initiator {
    pair: Pair,
    ticks: Ticks,
    backoff: Backoff,
    /// The peer has announced that it may be away until then.
    excused_until: Option<Instant>,
    began: Instant,
    /// Whether its series has the name that the peer gives itself.
    knows_name: bool,
    /// Whether it was last found that nothing joins its two ports.
    is_unjoined: bool,
    reached: Option<Reached>,
}

impl Pair {
    /// Runs until it is dropped, its port is, or the peer turns out to be this node.
    pub async fn run(self) {
        let now = Moment::now();
        let mut timetable = Timetable::new(self.spec.interval, self.spec.paced_length(), Phase::FLEET, now)
            .shared(self.path_index, self.path_count);
        timetable.skip_to(now);
        let ticks =
            Ticks { timetable, path: self.index(), pings: self.spec.scheduled().into(), series: self.series.clone() };
        // The backoff is about one tick at most, so that an outage is not counted as longer than it was.
        let longest = (self.spec.interval * self.path_count).clamp(Duration::from_millis(500), Duration::from_secs(5));
        let backoff = Backoff::new(Duration::from_millis(100), longest);
        let initiator = Initiator {
            pair: self,
            ticks,
            backoff,
            excused_until: None,
            began: now.instant,
            knows_name: false,
            is_unjoined: false,
            reached: None,
        };
        initiator.run().await;
    }

    fn index(&self) -> usize {
        self.path_index as usize
    }

    async fn connect(&self, port_engine: Arc<PortEngine>) -> Result<Session, SessionEnd> {
        let Identity { node, instance, keys, .. } = &*self.identity;
        let (keys, member) = (*keys.borrow(), lock(&self.peer).clone());
        let channel = Channel::dial(&member.address, keys).await?;

        let request = SessionRequest {
            node: node.clone(),
            instance: *instance,
            rail: self.rail.clone(),
            spec: self.spec,
            path: self.path,
            paths: self.path_count,
            bench: None,
        };
        let session = Session::open(channel, port_engine, request).await?;

        let peer = &session.peer;
        if member.node.is_some_and(|expected| expected != peer.node) {
            let why = format!("it has left {}, where {} answers now", member.address, peer.node);
            return Err(ErrorKind::Connect.because(why).into());
        }
        let peer_zone = if peer.zone.is_empty() { member.zone } else { peer.zone.clone() };
        let (peer_device, peer_port) = (peer.port.name.device.clone(), peer.port.name.port.to_string());
        let labels =
            Labels { peer: peer.node.clone(), peer_device, peer_port, peer_zone, ..lock(&self.series).labels.clone() };
        self.identity.claim(&labels, &self.peer)?;
        let (method, peer_page) = (session.method(), peer.page.and_then(|page| page.url(&member.address.host)));
        let (mtu, traffic_class) = (session.settings.route.mtu, session.settings.path.traffic_class);
        info!(node = peer.node, port = %peer.port.name, method.engine, method.peer_engine, %method.fabric, mtu, "pair is up");
        if session.own_mtu != peer.port.mtu {
            warn!(
                own = session.own_mtu,
                peer = peer.port.mtu,
                "the ends differ in MTU, so the smaller is used; set both alike"
            );
        }
        let connection = Connection { labels, method, mtu, traffic_class, peer_page };
        lock(&self.series).connected(self.index(), connection, Moment::now());
        lock(&self.series).remember_peer(&member.name, Moment::now());
        if peer.node == *node {
            warn!("{} answers with this node's own name, {node}; give each node its own", member.address);
        }
        self.record_environment(&session);
        Ok(session)
    }

    /// Asks the peer who it is, so that a pair that has never connected still has the peer's name and zone.
    async fn learn_name(&self) -> Result<(), SessionEnd> {
        let (keys, member) = (*self.identity.keys.borrow(), lock(&self.peer).clone());
        let (_, about) = ask_node_info(Channel::dial(&member.address, keys).await?).await?;
        let mut series = lock(&self.series);
        if !series.has_connected()
            && member.node.is_none()
            && !self.identity.has_other_entry_for(&about.node, &self.peer)
        {
            let peer_zone = if about.zone.is_empty() { member.zone } else { about.zone };
            let labels = Labels { peer: about.node, peer_zone, ..series.labels.clone() };
            self.identity.claim(&labels, &self.peer)?;
            series.labels = labels;
            series.remember_peer(&member.name, Moment::now());
        }
        Ok(())
    }

    fn record_environment(&self, session: &Session) {
        let (own, (path, peer)) = (self.port.environment.borrow().clone(), session.environments());
        lock(&self.series).set_environment([own, path, peer], session.ordering.clone(), Moment::now());
    }
}

impl Initiator {
    async fn run(mut self) {
        loop {
            let port = self.pair.port.state.borrow_and_update().clone();
            let wait = match port {
                PortState::Ready(port_engine) => match self.attempt(port_engine).await {
                    Some(SessionEnd::Peer(CloseReason::Myself)) => return self.enter(PairState::Myself),
                    Some(ended) => {
                        let has_answered = !ended.has_lost_the_daemon();
                        self.handle_end(ended);
                        if has_answered && !self.knows_name {
                            self.knows_name = true;
                            // A peer that does not say keeps the name that the list has for it.
                            let _ = self.ticks.during(self.pair.learn_name()).await;
                        }
                        if self.is_unjoined || self.awaits_an_upgrade() {
                            UNSUPPORTED_RETRY
                        } else {
                            self.backoff.failed()
                        }
                    }
                    None => continue,
                },
                PortState::Failed(fault) => {
                    lock(&self.pair.series).failed(self.pair.index(), fault, Moment::now());
                    self.backoff.failed()
                }
                PortState::Paused(_) => {
                    self.enter(PairState::Paused);
                    Duration::MAX
                }
                PortState::Starting => Duration::MAX,
            };
            let port = &mut self.pair.port.state;
            match self.ticks.during(tokio::time::timeout(wait, port.changed())).await {
                Ok(Ok(())) => self.backoff.reset(),
                Ok(Err(_)) => return,
                Err(_) => {}
            }
        }
    }

    /// Whether this is the background probe to a peer whose release has none.
    fn awaits_an_upgrade(&self) -> bool {
        self.pair.spec.background && lock(&self.pair.series).state_of(self.pair.index()) == PairState::Unsupported
    }

    fn enter(&self, state: PairState) {
        if lock(&self.pair.series).enter(self.pair.index(), state, Moment::now()) {
            info!(%state, "pair is not probed");
        }
    }

    fn history(&self) -> History {
        let Pair { journal, port, series, .. } = &self.pair;
        let peer = lock(series).labels.peer.clone();
        History {
            has_worked: lock(journal).knows(&port.nic.name(), Scope::Peer(&peer)),
            reaches_another: self.is_unjoined || !port.reached.is_empty(),
            age: self.began.elapsed(),
        }
    }

    /// Decides whether the end of a session is a fault.
    fn handle_end(&mut self, ended: SessionEnd) {
        // A pair that has no connection hears no goodbye, so it would take the peer's upgrade or restart for an outage.
        let keeps_its_state = if self.is_unjoined {
            ended.is_excused() || ended.has_lost_the_daemon()
        } else {
            self.awaits_an_upgrade()
                && matches!(&ended, SessionEnd::Fault(fault) if is_of_control_channel(fault) && fault.refusal.is_none())
        };
        if keeps_its_state {
            return;
        }
        let now = Instant::now();
        match &ended {
            SessionEnd::Peer(CloseReason::Paused(left)) => {
                self.excused_until = now.checked_add(left.saturating_add(RESTART_GRACE))
            }
            // The grace is not extended, because a peer that never finishes starting is down.
            SessionEnd::Peer(CloseReason::Restarting) => {
                self.excused_until =
                    Some(self.excused_until.map_or(now + RESTART_GRACE, |until| until.min(now + RESTART_GRACE)));
            }
            SessionEnd::Fault(fault) if matches!(fault.kind, ErrorKind::Connect | ErrorKind::Control) => {}
            _ => self.excused_until = self.excused_until.map(|_| now),
        }
        if self.excused_until.is_some_and(|until| now < until) {
            // A peer that only changes its engine says goodbye too, but still answers.
            let absence = match ended {
                SessionEnd::Peer(CloseReason::Paused(_)) => Some(Absence::Paused),
                SessionEnd::Fault(_) => Some(Absence::Stopped),
                SessionEnd::Peer(_) => None,
            };
            absence.into_iter().for_each(|absence| lock(&self.pair.series).peer_is_away(absence, Moment::now()));
            self.reached = self.history().has_worked.then(|| self.pair.port.reached.add());
            return self.enter(PairState::Paused);
        }
        self.reached = None;
        let Some(fault) = unjoined::interpret(ended.into_fault(), self.history()) else { return };
        self.is_unjoined = fault.kind == ErrorKind::Unsupported && unjoined::is_sign_of_no_link(&fault);
        let kind = <&str>::from(fault.kind);
        let is_new = lock(&self.pair.series).failed(self.pair.index(), fault.clone(), Moment::now());
        if is_new && fault.kind == ErrorKind::Unsupported {
            info!("probe is unsupported: {fault}");
        } else if is_new {
            warn!(kind, "pair is down: {fault}");
        } else {
            debug!(kind, "pair is still down: {fault}");
        }
    }

    /// Connects, and probes for as long as that works. `None` if the local port or the keys changed.
    async fn attempt(&mut self, port_engine: Arc<PortEngine>) -> Option<SessionEnd> {
        let mut port = self.pair.port.clone();
        port.environment.mark_unchanged();
        let connected = self.ticks.during(async {
            tokio::select! {
                biased;
                session = self.pair.connect(port_engine) => Some(session),
                _ = port.state.changed() => None,
            }
        });
        let mut session = match connected.await? {
            Ok(session) => session,
            Err(ended) => return Some(ended),
        };
        self.excused_until = None;
        self.knows_name = true;
        self.is_unjoined = false;
        self.reached = Some(self.pair.port.reached.add());
        self.ticks.timetable.phase =
            match (self.pair.spec.continuous || self.pair.spec.background, session.has_launches()) {
                (true, _) => Phase::Fixed,
                (_, true) => Phase::FLEET,
                // With no launch to share, pairs keep out of each other's way.
                _ => Phase::Shuffled(self.pair.seed),
            };
        self.ticks.timetable.skip_to(Moment::now());

        let Pair { tracer, host, spec, background_threads, .. } = &self.pair;
        let mut background =
            match spec.background.then(|| BackgroundProbe::start(&mut session, background_threads)).transpose() {
                Ok(background) => background,
                Err(fault) => return Some(fault.into()),
            };
        let mut route = RouteWatch::start(tracer.clone(), host.clone(), self.pair.port.nic.name(), &session.settings);
        while session.uses_key_in(*self.pair.identity.keys.borrow()) {
            let probed = match &mut background {
                Some(background) => background.record_once(&mut session, &mut self.ticks, &mut port).await,
                None => burst::probe_once(&mut session, &mut self.ticks, &mut port).await,
            };
            match probed {
                Ok(()) => {}
                Err(None) => break,
                Err(ended) => return ended,
            }
            self.backoff.reset();
            if session.was_bad {
                route.path_is_bad();
            }
            lock(&self.pair.series).set_hops(
                self.pair.index(),
                [route.take_change(), session.new_hops_back.take()],
                Moment::now(),
            );
            match session.take_environment_change().await {
                Ok(is_new) if is_new | port.environment.borrow_and_update().has_changed() => {
                    self.pair.record_environment(&session)
                }
                Ok(_) => {}
                Err(ended) => return Some(ended),
            }
        }
        self.enter(PairState::Paused);
        None
    }
}
