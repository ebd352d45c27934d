//! All that is known of one probe on one pair.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tracing::warn;

use super::concerns::status_of;
use super::labels::{Absence, Labels, PairState};
use super::paths::{PathRecord, worst_first};
use super::rollup::Rollup;
use super::snapshot::PairSnapshot;
use super::spells::{Spell, Spells};
use super::totals::Totals;
use crate::base::clock::{Moment, nanos};
use crate::base::error::{ErrorKind, Fault, Refusal};
use crate::base::names::PortName;
use crate::base::sync::lock;
use crate::config::probe::Probe;
use crate::daemon::health::status::{Judgement, Status};
use crate::daemon::state::baselines::BaselineTracker;
use crate::daemon::state::miss_run_log::log_ended;
use crate::daemon::state::store::NodeRecords;
use crate::measure::about::{About, Scope};
use crate::measure::conditions::{Conditions, PortConditions};
use crate::measure::fields::{self, Change, Fields, PLACEMENT};
use crate::measure::incident::finder::{IncidentFinder, START_GRACE_SECONDS, Update};
use crate::measure::incident::finding::Ending;
use crate::measure::method::Method;
use crate::measure::ping::outcome::{Burst, Unsent};
use crate::measure::ping::stages::Stages;
use crate::measure::ping::trace::{Findings, Trace};
use crate::measure::recorder::{self, BurstDetails, Curves, Recorder, Source};
use crate::measure::regression::identity::{PairId, Setup};
use crate::measure::route::{self, Hops};
use crate::measure::stats::counts::{Counts, Slo};
use crate::measure::stats::figures::Total;
use crate::rdma::ordering::NicOrdering;
use crate::rdma::route::Path;

/// A pair is watched while it has had a judged ping within this many of its intervals, or within the time below.
const WATCHED_FOR_INTERVALS: u32 = 3;
const WATCHED_FOR_AT_LEAST: Duration = Duration::from_secs(5);

/// What a handshake has settled.
pub struct Connection {
    pub labels: Labels,
    pub method: Method,
    pub mtu: u32,
    /// The class that this end sends with, which the host may have forced.
    pub traffic_class: u8,
    pub peer_page: Option<String>,
}

/// The live record of a pair. The pair's tasks write it, and scrapes read it.
pub struct Series {
    id: u64,
    pub(super) labels: Labels,
    port: PortName,
    probe: Probe,
    records: NodeRecords,
    rollup: Arc<Mutex<Rollup>>,
    paths: Vec<PathRecord>,
    recorder: Recorder,
    observed: Observations,
}

#[derive(Default)]
struct Observations {
    totals: Totals,
    findings: Findings,
    last_error: Option<Fault>,
    peer_absence: Option<Absence>,
    /// When it went down, in seconds since the Unix epoch, for as long as it is down.
    down_since: Option<f64>,
    /// When a ping was last judged.
    last_judged: Option<Instant>,
    mtu: Option<u32>,
    peer_page: Option<String>,
    ordering: Option<NicOrdering>,
    environment: Fields,
    method: Option<Method>,
    tracker: Option<BaselineTracker>,
    spells: Spells,
    peer_loopback: Slo,
    launch_wait: Total,
    meeting_wait: Total,
}

impl Series {
    /// The series of a pair that has not been tried yet, and that belongs to `rollup`.
    pub fn new(id: u64, labels: Labels, paths: &[Path], rollup: Arc<Mutex<Rollup>>, records: NodeRecords) -> Self {
        let Rollup { port, probe, metrics, .. } = lock(&rollup).clone();
        let window = metrics.window;
        let paths = paths.iter().map(|&path| PathRecord::new(path, window)).collect();
        let recorder = Recorder::new(recorder::Settings {
            source: if probe.is_background { Source::Background } else { Source::Probe },
            window,
            buckets: metrics.buckets,
            pace: probe.pace,
            objective: probe.objective(),
        })
        .with_incidents(probe.deadline);
        Self { id, labels, port, probe, records, rollup, paths, recorder, observed: Observations::default() }
    }

    /// What the journal calls it.
    pub fn about(&self) -> About {
        Scope::Path(&self.labels.peer, &self.labels.probe).about(&self.port)
    }

    pub(super) fn has_connected(&self) -> bool {
        self.observed.method.is_some()
    }

    /// If it is down for want of a port, forgets that it has ever worked, and returns whether it did. A lost route is as a
    /// rule an outage, so it is forgotten only if its `peer` is named.
    pub fn accept_lack_of_link(&self, peer: Option<&str>) -> bool {
        let refusal = self.observed.last_error.as_ref().and_then(|fault| fault.refusal);
        let is_meant = peer.is_none_or(|peer| peer == self.labels.peer)
            && self.paths.iter().any(|path| path.state == PairState::Down)
            && (refusal == Some(Refusal::MissingPort) || peer.is_some() && refusal == Some(Refusal::NoRoute));
        if is_meant {
            lock(&self.records.journal).forget(&self.port, Scope::Peer(&self.labels.peer));
        }
        is_meant
    }

    pub(super) fn state_of(&self, path: usize) -> PairState {
        self.paths[path].state
    }

    /// Sets the state of a path, and returns whether it has changed.
    pub(super) fn enter(&mut self, path: usize, state: PairState, now: Moment) -> bool {
        let has_changed = std::mem::replace(&mut self.paths[path].state, state) != state;
        self.follow_outage(now.unix_seconds());
        has_changed
    }

    /// The state of its worst path.
    fn state(&self) -> PairState {
        self.paths.iter().map(|path| path.state).max().unwrap_or_default()
    }

    fn follow_outage(&mut self, now: f64) {
        let (state, is_starting) = (self.state(), !self.has_connected());
        let (Some(finder), observed) = (&mut self.recorder.incidents, &mut self.observed) else { return };
        observed.down_since = (state == PairState::Down).then(|| observed.down_since.unwrap_or(now));
        match observed.down_since {
            Some(since) if is_starting && now - since < START_GRACE_SECONDS => {}
            Some(since) => finder.set_down(observed.last_error.clone(), since, now),
            None => finder.end_outage(if state == PairState::Up { Ending::Ended } else { Ending::Unseen }, now),
        }
    }

    fn report(&self, updates: Vec<Update>, differences: &[Change], now: Moment) {
        if !updates.is_empty() {
            lock(&self.records.journal).open.update(
                &self.id(),
                &self.about(),
                updates,
                differences,
                now.unix_seconds(),
            );
        }
    }

    /// Once a second: gives the journal the news of its incidents.
    pub(crate) fn report_incidents(&mut self, now: Moment) {
        self.follow_outage(now.unix_seconds());
        let is_probed = matches!(self.state(), PairState::Up | PairState::Down);
        let differences = self.observed.tracker.as_ref().filter(|_| is_probed).and_then(BaselineTracker::regression);
        let Some(finder) = &mut self.recorder.incidents else { return };
        finder.set_regressed(differences.is_some(), now.unix_seconds());
        let updates = finder.take_updates(now.unix_seconds());
        self.report(updates, &differences.unwrap_or_default(), now);
    }

    fn finish_incidents(&mut self, now: Moment) {
        let updates = self.recorder.incidents.as_mut().map(IncidentFinder::finish).unwrap_or_default();
        self.report(updates, &[], now);
    }

    /// Whether an incident of it would be seen now. It is `None` if there is no such pair to watch.
    pub(crate) fn is_watched(&self, now: Instant) -> Option<bool> {
        let longest = (WATCHED_FOR_INTERVALS * self.probe.interval).max(WATCHED_FOR_AT_LEAST);
        match self.state() {
            PairState::Unsupported | PairState::Myself => None,
            PairState::Down => Some(true),
            PairState::Up => Some(self.observed.last_judged.is_some_and(|time| now < time + longest)),
            PairState::Connecting | PairState::Paused => Some(false),
        }
    }

    /// Since when it has been down, if that is no outage yet and may still become one.
    pub(crate) fn in_doubt_since(&self, now: f64) -> Option<f64> {
        self.observed.down_since.filter(|since| !self.has_connected() && now - since < START_GRACE_SECONDS + 1.0)
    }

    /// Its labels without its probe, unless there is no such pair.
    pub(crate) fn ends(&self) -> Option<Labels> {
        let exists = !matches!(self.state(), PairState::Unsupported | PairState::Myself);
        exists.then(|| Labels { probe: String::new(), ..self.labels.clone() })
    }

    /// All its pings since the start.
    pub(crate) fn pings(&self) -> Slo {
        self.recorder.totals().slo()
    }

    /// Records why the peer is away. The first cause stands until the peer is back.
    pub(super) fn peer_is_away(&mut self, absence: Absence, now: Moment) {
        if self.observed.peer_absence.is_none() {
            self.observed.peer_absence = Some(absence);
            let mut journal = lock(&self.records.journal);
            journal.peer_has_left(&self.port, &self.labels.peer, absence.to_string(), now.unix_seconds());
        }
    }

    /// Keeps the name that the member `listed` answers with, for after a restart.
    pub(super) fn remember_peer(&self, listed: &str, now: Moment) {
        lock(&self.records.journal).remember_peer(listed, &self.labels.peer, now.unix_seconds());
    }

    /// Forgets all that was counted, since another node now answers at the peer's address.
    fn start_afresh(&mut self, now: Moment) {
        self.finish_incidents(now);
        self.recorder.reset();
        self.observed = Observations::default();
        self.paths.iter_mut().for_each(|path| path.has_been_up = false);
    }

    /// Changes its own totals and those of its rollup alike.
    fn update_totals(&mut self, change: impl Fn(&mut Totals)) {
        change(&mut self.observed.totals);
        change(&mut lock(&self.rollup).totals);
    }

    /// Records that a path is up. The distributions go on, unless the pair is now measured differently.
    pub fn connected(&mut self, path: usize, connection: Connection, now: Moment) {
        let Connection { labels, method, mtu, traffic_class, peer_page } = connection;
        if self.observed.method.is_some() && labels.peer != self.labels.peer {
            self.start_afresh(now);
        }
        // This comes first, so that the wait for a first connection does not turn into an outage.
        self.enter(path, PairState::Up, now);
        if labels != self.labels || self.observed.method.as_ref() != Some(&method) {
            lock(&self.rollup).set_method(self.id, Some(method.clone()));
            self.observed.method = Some(method);
            self.recorder.forget_times();
            self.paths.iter_mut().for_each(PathRecord::forget);
        }
        self.labels = labels;
        self.paths[path].path.traffic_class = traffic_class;
        self.observed.mtu = Some(mtu);
        self.observed.peer_page = peer_page;
        if self.observed.peer_absence.take().is_some() {
            lock(&self.records.journal).peer_is_back(&self.port, &self.labels.peer, now.unix_seconds());
        }
        if std::mem::replace(&mut self.paths[path].has_been_up, true) {
            self.update_totals(|totals| totals.reconnects += 1);
        }
    }

    /// Takes the environments of the port, the path and the peer. It is called once connected, and at each change.
    pub fn set_environment(&mut self, [own, path, theirs]: [Fields; 3], ordering: NicOrdering, now: Moment) {
        let Labels { peer, probe, .. } = &self.labels;
        for (scope, fields) in [(Scope::Path(peer, probe), &path), (Scope::Peer(peer), &theirs)] {
            lock(&self.records.journal).observe(&self.port, scope, fields, now.unix_seconds());
        }
        self.observed.ordering = Some(ordering);
        let placement = lock(&self.records.journal).recall(&self.port, Scope::Path(peer, probe), PLACEMENT);
        self.observed.environment =
            theirs.into_iter().chain(path).chain(own).chain(placement).chain(self.route_fields()).collect();
        self.track_baseline();
    }

    /// Takes what the two ports run under, for the bursts that are recorded from now on.
    pub(super) fn set_conditions(&mut self, own: PortConditions, peer: PortConditions, now: Moment) {
        let spells = &mut self.observed.spells;
        spells.set(spells.latest().after(own, peer), self.recorder.window(), now);
    }

    pub(super) fn set_peer_loopback(&mut self, window: Slo) {
        self.observed.peer_loopback = window;
    }

    /// The conditions of its window, oldest first.
    pub fn spells(&self) -> Vec<Spell> {
        self.observed.spells.all()
    }

    /// The conditions under which its baseline takes a burst. The background probe is compared by its misses, which no
    /// clock moves.
    fn conditions_for_baseline(&self) -> Conditions {
        if self.probe.is_background { Conditions::default() } else { self.observed.spells.latest() }
    }

    fn route_fields(&self) -> Fields {
        route::fields_of_pair(&Vec::from_iter(self.paths.iter().map(|path| path.route.clone())))
    }

    /// Takes the hops of a path, out and back, where they have changed.
    pub(super) fn set_hops(&mut self, path: usize, [out, back]: [Option<Hops>; 2], now: Moment) {
        if out.is_none() && back.is_none() {
            return;
        }
        let route = &mut self.paths[path].route;
        route.out = out.unwrap_or(route.out.clone());
        route.back = back.map_or(route.back.clone(), Hops::sanitised);
        let scope = Scope::Route(&self.labels.peer, &self.labels.probe, route.flow_label);
        // Sprayed packets have no one route, so the traces of such a path would only seem to change.
        if !route.fields().is_empty() && !self.observed.environment.contains_key(PLACEMENT) {
            lock(&self.records.journal).observe(&self.port, scope, &route.fields(), now.unix_seconds());
            self.observed.environment.extend(self.route_fields());
            self.track_baseline();
        }
    }

    fn track_baseline(&mut self) {
        let Some(method) = self.observed.method.clone() else { return };
        let Labels { device, port, peer, peer_device, peer_port, probe, .. } = self.labels.clone();
        let id = PairId { node: self.records.node.clone(), device, port, peer, peer_device, peer_port, probe };
        let setup = Setup { method, spec: self.probe.spec() };
        self.observed.tracker =
            Some(self.records.baselines.track(id, setup.describe(self.observed.environment.clone())));
    }

    /// Records the first out-of-order placement as a change of the path. It is how adaptive routing shows at a host.
    fn note_placement(&mut self, displaced: u64, at: Moment) {
        let Some(field) = fields::placement(displaced).filter(|_| !self.observed.environment.contains_key(PLACEMENT))
        else {
            return;
        };
        let scope = Scope::Path(&self.labels.peer, &self.labels.probe);
        lock(&self.records.journal).observe(&self.port, scope, &[field.clone()].into(), at.unix_seconds());
        self.observed.environment.extend([field]);
        self.track_baseline();
    }

    /// Counts an error, and adds it to the journal if it `is_new`.
    fn record_error(&mut self, fault: Fault, times: u64, is_new: bool, now: Moment) {
        self.update_totals(|totals| totals.add_errors(fault.kind, times));
        if is_new && fault.kind != ErrorKind::Unsupported {
            lock(&self.records.journal).error(self.about(), fault.message.clone(), now.unix_seconds());
        }
        self.observed.last_error = Some(fault);
    }

    /// Records that a path is down or unsupported. Returns whether its state or the kind of error has changed.
    pub(super) fn failed(&mut self, path: usize, fault: Fault, now: Moment) -> bool {
        let state = if fault.kind == ErrorKind::Unsupported { PairState::Unsupported } else { PairState::Down };
        let is_new = self.state_of(path) != state
            || self.observed.last_error.as_ref().is_none_or(|last| last.kind != fault.kind);
        self.record_error(fault, 1, is_new, now);
        self.enter(path, state, now);
        is_new
    }

    pub(super) fn unsent(&mut self, path: usize, reason: Unsent, pings: u64, now: Moment) {
        if pings == 0 {
            return;
        }
        self.update_totals(|totals| totals.counts = totals.counts.plus(Counts::of_unsent(reason, pings)));
        self.recorder.add_unsent(reason, pings, now.unix_seconds(), now);
        self.paths[path].unsent(reason, pings, now.instant);
        if let Some(tracker) = self.observed.tracker.as_ref().filter(|_| reason.is_miss()) {
            tracker.missed(pings, self.conditions_for_baseline(), now.system_time());
        }
    }

    /// Adds a burst that has just ended, `at` that moment. `time_of` gives the time of a ping by its index.
    pub fn record(
        &mut self,
        path: usize,
        burst: &Burst,
        stages: &[Option<Stages>],
        time_of: impl Fn(usize) -> f64,
        at: Moment,
    ) {
        let now = at.instant;
        let counts = Counts::of(burst);
        self.update_totals(|totals| totals.counts = totals.counts.plus(counts));
        if counts.slo().judged() > 0 {
            self.observed.last_judged = Some(now);
        }
        let earlier_long_runs = self.recorder.runs.over_limit();
        let details = BurstDetails { stages, flow_label: Some(self.paths[path].path.flow_label) };
        self.recorder.add_burst(burst, details, time_of, at);
        let long_runs = self.recorder.runs.over_limit() - earlier_long_runs;
        log_ended(self.recorder.runs.take_ended(), || self.about());
        if self.paths.len() > 1 {
            self.paths[path].record(burst, now);
        }
        if burst.findings.corrupt > 0 {
            let fault = ErrorKind::Corruption
                .because("a payload was not what had been sent; check PCIe and memory errors at both ends");
            let is_new = self.observed.last_error.as_ref() != Some(&fault);
            if is_new {
                warn!(kind = <&str>::from(fault.kind), "pair has seen corruption: {fault}");
            }
            self.recorder.incidents.iter_mut().for_each(|finder| finder.add_error(fault.clone()));
            self.record_error(fault, burst.findings.corrupt, is_new, at);
        }
        self.note_placement(burst.findings.displaced, at);
        self.observed.findings += burst.findings;
        lock(&self.rollup).record(&burst.pings, stages);
        if let Some(tracker) = &self.observed.tracker {
            tracker.record(burst, long_runs, self.conditions_for_baseline(), at.system_time());
        }
    }

    /// Adds what a burst waited for before its first ping.
    pub fn record_waits(&mut self, trace: &Trace) {
        if trace.summary.elapsed_ns > 0 {
            self.observed.launch_wait.add(nanos(trace.launch_wait));
            self.observed.meeting_wait.add(trace.summary.meeting_ns);
        }
    }

    /// What names it on the status page.
    pub fn id(&self) -> String {
        format!("{:016x}", self.id)
    }

    /// Its latency over time, and by percentile.
    pub fn curves(&self, now: Instant) -> Curves {
        self.recorder.curves(now)
    }

    /// The pair as of `now`, or `None` if the peer has turned out to be this node.
    pub fn snapshot(&self, now: Instant) -> Option<PairSnapshot> {
        let Self { observed, probe, labels, .. } = self;
        let state = Some(self.state()).filter(|&state| state != PairState::Myself)?;
        let path = self.paths.first()?.path;
        let stored = || self.records.baselines.recall(&labels.device, &labels.port, &labels.peer, &labels.probe);
        let figures = self.recorder.figures(now);
        let conditions = observed.spells.commonest(self.recorder.window(), now);
        let mut pair = PairSnapshot {
            id: self.id(),
            labels: labels.clone(),
            state,
            status: Status::default(),
            op: probe.op,
            size_bytes: probe.size,
            batch: probe.batch,
            service_level: path.service_level,
            traffic_class: path.traffic_class,
            findings: observed.findings,
            nic_ordering: observed.ordering.clone(),
            atomic_penalty_round_trips: None,
            slow_part: None,
            peer_loopback: observed.peer_loopback,
            large_read_gbps: None,
            load: None,
            paths: if self.paths.len() > 1 { worst_first(&self.paths, now) } else { Vec::new() },
            method: observed.method.clone(),
            totals: observed.totals.clone(),
            last_error: observed.last_error.clone(),
            routes: self.paths.iter().map(|path| path.route.clone()).collect(),
            peer_page: observed.peer_page.clone(),
            longest_miss_run: figures.miss_runs.as_ref().map(|runs| runs.longest_length()),
            figures,
            deadline_seconds: probe.deadline_seconds(),
            objective: probe.objective,
            mtu: observed.mtu,
            launch_wait_seconds: observed.launch_wait,
            meeting_wait_seconds: observed.meeting_wait,
            environment: observed.environment.clone(),
            conditions: conditions.to_string(),
            follows_load: false,
            peer_was_away: false,
            baseline: observed.tracker.as_ref().map(BaselineTracker::status).or_else(stored),
        };
        pair.follows_load = probe.is_background || conditions.is_loaded && !pair.stops_the_job();
        pair.peer_was_away = state == PairState::Up && pair.was_mostly_down() && pair.last_lost_the_daemon();
        pair.status = status_of(&pair, Judgement::of(&self.recorder, now), observed.peer_absence, &self.records.node);
        Some(pair)
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.finish_incidents(Moment::now());
        lock(&self.rollup).set_method(self.id, None);
    }
}
