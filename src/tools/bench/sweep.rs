//! Runs every case of a plan.

use indicatif::ProgressBar;

use super::client::{Client, Engines};
use super::cycles::Cycles;
use super::load::Load;
use super::output::csv::SampleFile;
use super::plan::Plan;
use super::report::{Report, Row, SkipReason, Skipped};
use super::samples::Samples;
use super::schedule::Quota;
use super::warnings;
use crate::base::error::{ErrorKind, Fault, Result};
use crate::daemon::pair::session::SessionEnd;
use crate::engine::fallback::by_cause;
use crate::engine::kinds::Engine;
use crate::measure::ping::outcome::Burst;

struct Sweep<'a> {
    client: &'a Client,
    plan: &'a Plan,
    progress: &'a ProgressBar,
    sample_file: Option<&'a mut SampleFile>,
    report: Report,
}

/// Why an engine did not get through its cases.
enum EngineError {
    /// One of the ends could not start the engine.
    Refused(Fault),
    Failed(Fault),
}

/// Runs `plan`, and streams its samples to `sample_file`.
/// If it breaks off, the report has the error and the samples so far.
pub async fn run(client: &Client, plan: &Plan, progress: &ProgressBar, sample_file: Option<&mut SampleFile>) -> Report {
    let mut sweep = Sweep { client, plan, progress, sample_file, report: Report::new(plan) };
    let result = sweep.run_under_load().await;
    let mut report = Report { error: result.err().map(|fault| explained(fault, plan)), ..sweep.report };
    report.conclude(plan.objective);
    report.warnings.extend(warnings::about(&report, plan.objective));
    report
}

/// A daemon refuses a long run by its number of pings, which a user who gave a duration has never seen.
fn explained(fault: Fault, plan: &Plan) -> String {
    let advice = if plan.pace.is_some() { "shorten --duration" } else { "shorten --duration or give a --pace" };
    match plan.quota {
        Quota::Lasting(_) => fault.message.replace("lower -n", advice),
        _ => fault.message,
    }
}

impl Sweep<'_> {
    async fn run_under_load(&mut self) -> Result<()> {
        let Some(gbps) = self.plan.load_gbps else { return self.run_engines().await };
        let load = Load::start(self.client, self.plan.path, gbps).await?;
        let result = self.run_engines().await;
        self.report.load = Some(load.stop().await);
        result
    }

    async fn run_engines(&mut self) -> Result<()> {
        let comparing = self.plan.engines.len() > 1;
        for &engine in &self.plan.engines {
            let (reason, fault) = match self.run_engine(engine).await {
                Ok(()) => continue,
                Err(EngineError::Refused(fault) | EngineError::Failed(fault))
                    if fault.kind == ErrorKind::Unsupported =>
                {
                    (SkipReason::Unsupported, fault)
                }
                Err(EngineError::Refused(fault)) if comparing && !self.client.is_stopped() => {
                    (SkipReason::Unavailable, fault)
                }
                Err(EngineError::Refused(fault) | EngineError::Failed(fault)) => return Err(fault),
            };
            let engine = engine.map_or("auto".into(), |engine| engine.to_string());
            self.report.skipped.push(Skipped { engine, reason, cause: fault.message });
            self.progress.dec_length(self.plan.pings() / self.plan.engines.len() as u64);
        }
        let unavailable = self.report.skipped.iter().filter(|skipped| skipped.reason == SkipReason::Unavailable);
        if unavailable.count() == self.plan.engines.len() {
            return Err(ErrorKind::Device.because("none of the engines could run; the report gives each cause"));
        }
        Ok(())
    }

    async fn run_engine(&mut self, engine: Option<Engine>) -> std::result::Result<(), EngineError> {
        let engines = self.client.engines(engine, self.plan.server_engine).await.map_err(EngineError::Refused)?;
        self.note_fallback(&engines);
        for spec in self.plan.specs() {
            let opened = self.client.open(&engines, spec, self.plan.path, self.plan.pings()).await;
            let mut pinger = opened.map_err(|ended| match ended {
                SessionEnd::Fault(fault) => EngineError::Failed(fault),
                by_peer => EngineError::Refused(by_peer.into_fault()),
            })?;
            if self.report.ends.is_none() {
                self.report.ends = Some(self.client.ends(&engines, &pinger.session).await);
            }
            let (method, mut samples) = (pinger.method.clone(), Samples::default());
            self.progress.set_message(format!("{} B on {}", spec.size, method.engine));
            pinger.warm_up(self.plan.pings_per_case()).await.map_err(EngineError::Failed)?;
            pinger.cycles = Some(Cycles::new(spec.pace, self.report.max_miss_run));

            let mut on_burst = |burst: &Burst, done| {
                self.progress.inc(done);
                self.sample_file.as_mut().map_or(Ok(()), |sample_file| sample_file.add(&method, &spec, burst))
            };
            let result = pinger.run(self.plan.quota, &mut samples, &mut on_burst).await;
            if let Some(cycles) = pinger.cycles.as_ref().filter(|_| samples.rtt.count() > 0) {
                self.report.results.push(Row::new(method, &spec, &samples, cycles, self.plan.objective));
            }
            result.map_err(EngineError::Failed)?;
        }
        Ok(())
    }

    fn note_fallback(&mut self, engines: &Engines) {
        for (names, cause) in by_cause(&engines.fallbacks) {
            let warning = format!("the client does not use {names}: {cause}");
            if !self.report.warnings.contains(&warning) {
                self.report.warnings.push(warning);
            }
        }
    }
}
