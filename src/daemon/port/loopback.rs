//! A port's READs of its own GPU through its own NIC. They cross no switch, so they tell a slow host from a slow path.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tracing::info;
use ts_rs::TS;

use super::idle_loopback::{IdleLoopback, IdleTimes};
use super::state::{LocalPort, PortState};
use crate::base::blocking::blocking;
use crate::base::clock::Moment;
use crate::base::error::Fault;
use crate::base::sync::lock;
use crate::config::probe::Probe;
use crate::engine::background::threads::BackgroundThreads;
use crate::engine::loopback::Loopback;
use crate::engine::port_engine::PortEngine;
use crate::measure::ping::spec::Spec;
use crate::measure::recorder::{self, BurstDetails, Recorder, Source};
use crate::measure::schedule::backoff::Backoff;
use crate::measure::stats::counts::Slo;
use crate::measure::stats::figures::Figures;
use crate::rdma::route::Path;

/// A port's loopback at one moment. It has no verdict, and only explains those of pairs.
#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct LoopbackSnapshot {
    #[serde(flatten)]
    pub figures: Figures,
    /// All its pings since the start.
    pub pings: Slo,
    /// Why it is not running, if it has failed.
    pub problem: Option<Fault>,
}

/// The live record of a loopback. Its task writes it, and scrapes read it.
pub(crate) struct LoopbackSeries {
    recorder: Recorder,
    idle: IdleTimes,
    problem: Option<Fault>,
}

impl LoopbackSeries {
    pub(crate) fn new(probe: &Probe, window: Duration) -> Self {
        let (source, objective) = (Source::Background, probe.objective());
        let settings = recorder::Settings { source, window, buckets: Vec::new(), pace: None, objective };
        Self { recorder: Recorder::new(settings), idle: IdleTimes::new(window), problem: None }
    }

    pub(crate) fn idle(&self, now: Instant) -> Option<IdleLoopback> {
        self.idle.figures(now)
    }

    /// All its pings since the start.
    pub(crate) fn pings(&self) -> Slo {
        self.recorder.totals().slo()
    }

    pub(crate) fn snapshot(&self, now: Instant) -> LoopbackSnapshot {
        LoopbackSnapshot { figures: self.recorder.figures(now), pings: self.pings(), problem: self.problem.clone() }
    }
}

/// What the task of a loopback is given.
pub(crate) struct PortLoopback {
    pub(crate) spec: Spec,
    pub(crate) path: Path,
    pub(crate) threads: BackgroundThreads,
    pub(crate) series: Arc<Mutex<LoopbackSeries>>,
    pub(crate) port: LocalPort,
}

impl Drop for PortLoopback {
    fn drop(&mut self) {
        *lock(&self.port.loopback) = Slo::default();
    }
}

impl PortLoopback {
    /// Runs whenever the port is ready, until it is dropped or the port is.
    pub(crate) async fn run(self) {
        let mut port = self.port.state.clone();
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
        loop {
            let state = port.borrow_and_update().clone();
            let PortState::Ready(port_engine) = state else {
                match port.changed().await {
                    Ok(()) => continue,
                    Err(_) => return,
                }
            };
            tokio::select! {
                biased;
                changed = port.changed() => match changed {
                    // The port may have another engine now, whose times are not like those so far.
                    Ok(()) => lock(&self.series).recorder.forget_times(),
                    Err(_) => return,
                },
                fault = self.read_until_failure(port_engine, &mut backoff) => {
                    if lock(&self.series).problem.replace(fault.clone()).is_none() {
                        info!("the port cannot read its own memory: {fault}");
                    }
                    let _ = timeout(backoff.failed(), port.changed()).await;
                }
            }
        }
    }

    async fn read_until_failure(&self, port_engine: Arc<PortEngine>, backoff: &mut Backoff) -> Fault {
        let (spec, path) = (self.spec, self.path);
        let connect = move || Loopback::connect([port_engine.clone(), port_engine], spec, path)?.into_read_link();
        let mut reads = match blocking(connect).await {
            Ok(link) => self.threads.start(link),
            Err(fault) => return fault,
        };
        lock(&self.series).problem = None;
        loop {
            sleep(spec.interval).await;
            let results = reads.take();
            let time_of = |ping| results.time_of(ping);
            let (now, conditions) = (Moment::now(), *lock(&self.port.conditions));
            let mut series = lock(&self.series);
            series.recorder.add_burst(&results.burst, BurstDetails::default(), time_of, now);
            series.idle.add(&results.burst.pings, conditions, &self.port.environment.borrow(), now.instant);
            *lock(&self.port.loopback) = series.recorder.recent(now.instant);
            if let Some(fault) = results.fault {
                return fault;
            }
            backoff.reset();
        }
    }
}
