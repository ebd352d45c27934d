//! Runs every case of a plan.

use indicatif::ProgressBar;

use super::client::{Client, Engines};
use super::output::csv::SampleFile;
use super::pinger::BrokeOff;
use super::plan::Plan;
use super::report::{Report, Row, SkipReason, Skipped};
use super::samples::Samples;
use super::schedule::Quota;
use super::warnings;
use crate::base::error::{ErrorKind, Fault, Refusal};
use crate::daemon::pair::session::SessionEnd;
use crate::engine::fallback::by_cause;
use crate::engine::kinds::Engine;
use crate::measure::ping::outcome::Burst;
use crate::measure::verdict::Verdict;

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
    Failed(BrokeOff),
}

/// Runs `plan`, and streams its samples to `sample_file`.
/// If it breaks off, the report has the error and the samples so far.
pub async fn run(client: &Client, plan: &Plan, progress: &ProgressBar, sample_file: Option<&mut SampleFile>) -> Report {
    let mut sweep = Sweep { client, plan, progress, sample_file, report: Report::new(plan) };
    let result = sweep.run_under_load().await;
    let mut report = sweep.report;
    if let Err(BrokeOff { fault, verdict }) = result {
        report.error = Some(explained(fault, plan));
        report.result = report.result.max(verdict);
    }
    report.conclude();
    report.warnings.extend(warnings::about(&report));
    report
}

/// A daemon refuses a long run by its number of pings, and does not know which flag has set that.
fn explained(fault: Fault, plan: &Plan) -> String {
    let advice = match plan.quota {
        Quota::Lasting(_) if plan.pace.is_some() => "shorten --duration",
        Quota::Lasting(_) => "shorten --duration or give a --pace",
        _ => "lower -n",
    };
    if fault.refusal == Some(Refusal::TooManyPings) { format!("{fault}, or {advice}") } else { fault.message }
}

impl Sweep<'_> {
    async fn run_under_load(&mut self) -> Result<(), BrokeOff> {
        let Some(gbps) = self.plan.load_gbps else { return self.run_engines().await };
        let load = self.client.start_load(self.plan.path, gbps).await?;
        let result = self.run_engines().await;
        self.report.load = Some(load.stop().await);
        result
    }

    async fn run_engines(&mut self) -> Result<(), BrokeOff> {
        let comparing = self.plan.engines.len() > 1;
        for &engine in &self.plan.engines {
            let (reason, fault) = match self.run_engine(engine).await {
                Ok(()) => continue,
                Err(EngineError::Refused(fault) | EngineError::Failed(BrokeOff { fault, .. }))
                    if fault.kind == ErrorKind::Unsupported =>
                {
                    (SkipReason::Unsupported, fault)
                }
                Err(EngineError::Refused(fault)) if comparing && !self.client.is_stopped() => {
                    (SkipReason::Unavailable, fault)
                }
                Err(EngineError::Refused(fault)) => return Err(fault.into()),
                Err(EngineError::Failed(broke_off)) => return Err(broke_off),
            };
            let engine = engine.map_or("auto".into(), |engine| engine.to_string());
            self.report.skipped.push(Skipped { engine, reason, cause: fault.message });
            self.progress.dec_length(self.plan.pings() / self.plan.engines.len() as u64);
        }
        let unavailable = self.report.skipped.iter().filter(|skipped| skipped.reason == SkipReason::Unavailable);
        if unavailable.count() == self.plan.engines.len() {
            return Err(ErrorKind::Device.because("none of the engines could run; the report gives each cause").into());
        }
        Ok(())
    }

    async fn run_engine(&mut self, engine: Option<Engine>) -> Result<(), EngineError> {
        let engines = self.client.engines(engine, self.plan.server_engine).await.map_err(EngineError::Refused)?;
        self.note_fallback(&engines);
        for spec in self.plan.specs() {
            let opened = self.client.open(&engines, spec, self.plan.path, self.plan.pings()).await;
            let mut pinger = opened.map_err(|ended| match ended {
                SessionEnd::Fault(fault) => EngineError::Failed(fault.into()),
                by_peer => EngineError::Refused(by_peer.into_fault()),
            })?;
            if self.report.ends.is_none() {
                self.report.ends = Some(self.client.ends(&engines, &pinger.session).await);
                self.report.path = pinger.session.settings.path;
            }
            if pinger.session.settings.path != self.report.path {
                let why = "the host forces another traffic class on some of these engines; leave out --tclass, or run one engine";
                return Err(EngineError::Failed(ErrorKind::Device.because(why).into()));
            }
            let (method, mut samples) = (pinger.method.clone(), Samples::new(spec.pace, self.plan.objective));
            self.progress.set_message(format!("{} B on {}", spec.size, method.engine));
            pinger.warm_up(self.plan.pings_per_case()).await.map_err(EngineError::Failed)?;

            let mut on_burst = |burst: &Burst, time_of: &dyn Fn(usize) -> f64, done| {
                self.progress.inc(done);
                self.sample_file.as_mut().map_or(Ok(()), |sample_file| sample_file.add(&method, &spec, burst, time_of))
            };
            let result = pinger.run(self.plan.quota, &mut samples, &mut on_burst).await;
            match Row::new(method, &spec, &samples) {
                Some(row) => self.report.results.push(row),
                None if result.is_ok() => {
                    self.report.result = self.report.result.max(Verdict::Undecided);
                    self.report
                        .warnings
                        .push(format!("no ping of {} B could be timed; give each end an idle core and GPU", spec.size));
                }
                None => {}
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
