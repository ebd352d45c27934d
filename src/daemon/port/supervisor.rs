//! Keeps one port on the best engine that it may use, and releases the engine when the port is paused or fails.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::sleep;
use tracing::{info, warn};

use super::clocks::{Clocks, RecentReadings};
use super::desired_state::{DesiredState, PortHardware, SelectedEngine, Settings};
use super::environment::Environment;
use super::snapshot::{PortSnapshot, Readiness};
use super::state::PortState;
use crate::base::blocking::{self, blocking};
use crate::base::clock::Moment;
use crate::base::error::ErrorKind;
use crate::base::sync::lock;
use crate::config::Config;
use crate::daemon::loops::claims::GpuClaim;
use crate::daemon::state::pauses::{Pauses, instant_of};
use crate::engine::fallback::by_cause;
use crate::engine::port_engine::PortEngine;
use crate::measure::about::Scope;
use crate::measure::conditions::PortConditions;
use crate::measure::fields::Fields;
use crate::measure::incident::finder::{IncidentFinder, START_GRACE_SECONDS, Update};
use crate::measure::incident::finding::Ending;
use crate::measure::journal::Journal;
use crate::measure::schedule::backoff::Backoff;

/// How soon a change of compute mode or port state is noticed.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long sessions are given to release an engine. A driver that hangs may never give a link back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(50);

/// The task of one port.
pub(crate) struct PortSupervisor {
    pub(crate) port_hardware: PortHardware,
    pub(crate) config: watch::Receiver<Arc<Config>>,
    pub(crate) pauses: watch::Receiver<Pauses>,
    pub(crate) claims: watch::Receiver<Vec<GpuClaim>>,
    pub(crate) state: watch::Sender<PortState>,
    pub(crate) environment: watch::Sender<Fields>,
    pub(crate) conditions: Arc<Mutex<PortConditions>>,
    pub(crate) journal: Arc<Mutex<Journal>>,
    pub(crate) outages: Mutex<IncidentFinder>,
    pub(crate) status: Arc<Mutex<PortSnapshot>>,
    /// Port engines that were given up, and that a stuck worker may still hold.
    pub(crate) retired: Mutex<Vec<Weak<PortEngine>>>,
    /// The pauses that it last acted on in full.
    pub(crate) applied_pauses: watch::Sender<Pauses>,
}

impl Drop for PortSupervisor {
    fn drop(&mut self) {
        self.state.send_replace(PortState::Starting);
        self.report(lock(&self.outages).finish());
    }
}

impl PortSupervisor {
    pub(crate) async fn run(mut self) {
        // Trying a GPU again makes a context on it, so that is done seldom.
        let mut gpu_backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
        let mut port_backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
        let mut readings = RecentReadings::default();
        let (mut applied, mut due, mut refreshed) = (None, None, None);
        let mut failed_from_start = Some(Moment::now().unix_seconds());
        loop {
            let (config, pauses) = (self.config.borrow_and_update().clone(), self.pauses.borrow_and_update().clone());
            let is_fresh =
                |(at, under): &(Instant, _)| at.elapsed() < config.rdma.refresh && Arc::ptr_eq(under, &config);
            if !refreshed.as_ref().is_some_and(is_fresh) {
                refreshed = Some((Instant::now(), config.clone()));
                // Paths agree on their MTU and GIDs when they connect, so the port starts over if those have changed.
                if self.refresh().await {
                    applied = None;
                }
            }
            let inputs = (config.clone(), pauses.clone(), self.claims.borrow_and_update().clone());
            let port_hardware = self.port_hardware.clone();
            let clocks = self.port_engine().map(|port_engine| Clocks::of(&port_engine)).unwrap_or_default();
            let look = move || {
                let desired_state = port_hardware.desired_state(&inputs.0, &inputs.1, &inputs.2);
                Ok((desired_state, clocks.read(&port_hardware.hardware)))
            };
            let (desired_state, reading) =
                blocking(look).await.unwrap_or_else(|fault| (DesiredState::Down(fault), Default::default()));
            readings.apply(reading, &mut lock(&self.conditions));
            if applied.as_ref() != Some(&desired_state) {
                self.publish(state_for(&desired_state)).await;
                gpu_backoff.reset();
                port_backoff.reset();
                (applied, due) = (Some(desired_state.clone()), Some(Instant::now()));
            }
            if let DesiredState::Run(mut settings) = desired_state {
                let has_gpu = matches!(settings.gpu, Some(Ok(_)));
                if self.port_engine().is_some_and(|engine| engine.is_broken()) {
                    self.publish(PortState::Starting).await;
                    let why = "the CUDA context has failed; it will be made again. See dmesg for an Xid error";
                    (settings.gpu, due) = (Some(Err(ErrorKind::Cuda.because(why))), Some(Instant::now()));
                }
                if due.is_some_and(|due| due <= Instant::now()) {
                    let reached_port = self.build(*settings, config).await;
                    due = match self.port_engine() {
                        Some(port_engine) if port_engine.kernel.is_some() || !has_gpu => None,
                        _ if has_gpu && reached_port => Some(Instant::now() + gpu_backoff.failed()),
                        _ => Some(Instant::now() + port_backoff.failed()),
                    };
                }
            }
            self.follow_outage(&mut failed_from_start);
            lock(&self.retired).retain(|engine| engine.strong_count() > 0);
            if lock(&self.retired).is_empty() {
                self.applied_pauses.send_replace(pauses);
            }
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                Ok(()) = self.config.changed() => {}
                Ok(()) = self.pauses.changed() => {}
                Ok(()) = self.claims.changed() => {}
            }
        }
    }

    fn report(&self, updates: Vec<Update>) {
        let about = Scope::Port.about(&self.port_hardware.nic.name());
        lock(&self.journal).open.update(&about.to_string(), &about, updates, &[], Moment::now().unix_seconds());
    }

    /// An outage lasts from a failure until the port is ready, however often it is tried meanwhile. `failed_from_start`
    /// is when the port was found, for as long as it has been neither ready nor paused. A link takes a while to come up.
    fn follow_outage(&self, failed_from_start: &mut Option<f64>) {
        let (mut outages, now) = (lock(&self.outages), Moment::now().unix_seconds());
        let state = self.state.borrow().clone();
        failed_from_start.take_if(|_| matches!(state, PortState::Ready(_) | PortState::Paused(_)));
        match state {
            PortState::Failed(_) if failed_from_start.is_some_and(|start| now - start < START_GRACE_SECONDS) => {}
            PortState::Failed(fault) => outages.set_down(Some(fault), failed_from_start.unwrap_or(now), now),
            PortState::Ready(_) => outages.end_outage(Ending::Ended, now),
            PortState::Paused(_) => outages.end_outage(Ending::Unseen, now),
            PortState::Starting => {}
        }
        self.report(outages.take_updates(now));
    }

    fn port_engine(&self) -> Option<Arc<PortEngine>> {
        match &*self.state.borrow() {
            PortState::Ready(port_engine) => Some(port_engine.clone()),
            _ => None,
        }
    }

    /// Selects the best engine that works. Returns whether the port itself was fit to be tried.
    async fn build(&self, settings: Settings, config: Arc<Config>) -> bool {
        let port_hardware = self.port_hardware.clone();
        let result =
            blocking(move || port_hardware.nic.describe().map(|_| port_hardware.build(settings, &config))).await;
        let reached_port = result.is_ok();
        match result.and_then(|built| built) {
            // A second try that got no further leaves the pairs alone.
            Ok(SelectedEngine { port_engine, steps, .. })
                if port_engine.kernel.is_none() && self.port_engine().is_some() =>
            {
                lock(&self.status).fallbacks = steps
            }
            Err(_) if self.port_engine().is_some() => {}
            Ok(built) => self.adopt(built).await,
            Err(fault) => self.publish(PortState::Failed(fault)).await,
        }
        reached_port
    }

    async fn adopt(&self, SelectedEngine { port_engine, steps, environment }: SelectedEngine) {
        for (names, cause) in by_cause(&steps) {
            warn!("not using {names}: {cause}");
        }
        if let Some(distance) = environment.distance.filter(|distance| distance.is_poor()) {
            warn!(%distance, "the GPU is far from the NIC, which adds latency; see `rdmapulse doctor` and gpu.map");
        }
        info!(environment.engine, %environment.memory, %environment.queues, %environment.fabric, environment.gpu, environment.mps, "port is ready");
        self.announce(&environment);
        self.publish(PortState::Ready(Arc::new(port_engine))).await;
        let mut status = lock(&self.status);
        (status.environment, status.fallbacks) = (Some(environment), steps);
    }

    /// Tells the journal and the pairs what the port runs on.
    fn announce(&self, environment: &Environment) {
        let fields = environment.fields();
        lock(&self.journal).observe(&self.port_hardware.nic.name(), Scope::Port, &fields, Moment::now().unix_seconds());
        self.environment.send_replace(fields);
    }

    /// Brings the environment up to date with the NIC, if the port is ready. Returns whether its paths are outdated.
    async fn refresh(&self) -> bool {
        let (nic, Some(old)) = (self.port_hardware.nic.clone(), lock(&self.status).environment.clone()) else {
            return false;
        };
        let Ok(nic) = blocking(move || nic.check().map(|()| nic.facts())).await else { return false };
        let are_outdated = nic.invalidate_paths_of(&old.nic);
        if nic != old.nic {
            let environment = Environment { nic, ..old };
            self.announce(&environment);
            lock(&self.status).environment = Some(environment);
        }
        are_outdated
    }

    /// Tells the sessions, and returns once they have given up the port engine that was in use.
    async fn publish(&self, state: PortState) {
        let (readiness, problem) = match &state {
            PortState::Starting => (Readiness::Starting, None),
            PortState::Ready(_) => (Readiness::Ready, None),
            PortState::Paused(_) => (Readiness::Paused, None),
            PortState::Failed(fault) => (Readiness::Failed, Some(fault.clone())),
        };
        {
            let mut status = lock(&self.status);
            if let Some(fault) = problem.as_ref().filter(|_| status.problem != problem) {
                warn!("port cannot be used: {fault}");
                lock(&self.journal).error(
                    Scope::Port.about(&status.name),
                    fault.message.clone(),
                    Moment::now().unix_seconds(),
                );
            }
            *status = PortSnapshot { state: readiness, problem, ..PortSnapshot::new(status.name.clone()) };
        }
        let PortState::Ready(old) = self.state.send_replace(state) else { return };
        lock(&self.retired).push(Arc::downgrade(&old));
        let began = Instant::now();
        while Arc::strong_count(&old) > 1 && began.elapsed() < RELEASE_TIMEOUT {
            sleep(Duration::from_millis(5)).await;
        }
        // Releasing a context takes a while.
        let _ = blocking::spawn(move || drop(old)).await;
    }
}

fn state_for(desired_state: &DesiredState) -> PortState {
    match desired_state {
        DesiredState::Paused(until) => PortState::Paused(instant_of(*until)),
        DesiredState::Down(fault) => PortState::Failed(fault.clone()),
        DesiredState::Run(_) => PortState::Starting,
    }
}
