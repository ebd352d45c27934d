//! Sends the pings that answer each question about ordering.

use std::time::Duration;
use std::time::Instant;

use indicatif::ProgressBar;

use super::answers::{Answer, Finding};
use super::penalty::{Medians, Penalty, ReplyCompletions};
use super::report::{PathReport, Report};
use crate::base::error::{ErrorKind, Invalid};
use crate::config::choice::Choice;
use crate::daemon::pair::session::SessionEnd;
use crate::engine::kinds::Engine;
use crate::measure::ping::spec::{Op, Spec};
use crate::rdma::route::Path;
use crate::tools::bench::client::{Client, Engines};
use crate::tools::bench::ends::BenchMethod;
use crate::tools::bench::pinger::{BrokeOff, Pinger, Quota};
use crate::tools::bench::plan::back_to_back;
use crate::tools::bench::samples::Samples;

const MAX_MTU: u32 = 4096;
/// Several receives are in flight together, since a single one cannot complete out of order.
const RECEIVE_BATCH: u32 = 4;
/// Each path takes three measures for the penalty, one for placement, and two for completions.
const MEASURES: u64 = 6;

type Result<T> = std::result::Result<T, BrokeOff>;

/// Turns the fault of an operation that a NIC lacks into a finding. Any other fault stays an error.
fn finding<T>(result: Result<T>) -> Result<Finding<T>> {
    match result {
        Err(BrokeOff { fault, .. }) if fault.kind == ErrorKind::Unsupported => {
            Ok(Finding::Unsupported { answer: Answer::Unsupported, cause: fault.message })
        }
        result => result.map(Finding::Measured),
    }
}

/// What `ordering` will run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// One path for each combination of service level and traffic class.
    pub paths: Vec<Path>,
    /// The client's engine. `None` is the best that works.
    pub engine: Option<Engine>,
    /// The server's engine. With `None` it follows the client's.
    pub server_engine: Option<Choice<Engine>>,
    /// Bytes in a large message.
    pub size: u32,
    /// Pings for each measure.
    pub iterations: u64,
    /// The number of rounds into which the penalty's pings are split.
    pub rounds: u32,
    /// How long a reply is waited for.
    pub timeout: Duration,
    /// Gb/s of other traffic, on the path that is being measured.
    pub load_gbps: Option<f64>,
}

impl Plan {
    fn spec(&self, op: Op, size: u32, batch: u32) -> Spec {
        back_to_back(op, size, batch, self.iterations, self.timeout)
    }

    /// Pings in the whole run.
    pub fn pings(&self) -> u64 {
        MEASURES * self.iterations * self.paths.len() as u64
    }

    /// Refuses what cannot work, before any device is touched.
    pub fn check(&self) -> std::result::Result<(), Invalid> {
        let Self { size, iterations, rounds, .. } = *self;
        self.paths.iter().try_for_each(Path::check).map_err(Invalid)?;
        self.spec(Op::Send, size, RECEIVE_BATCH).check().map_err(Invalid)?;
        let mtu = self.paths.iter().map(|path| path.mtu.unwrap_or(MAX_MTU)).max().unwrap_or(0);
        if size <= mtu || !size.is_multiple_of(8) {
            return Err(Invalid(format!(
                "-s is {size}; to have pieces it must be a multiple of 8 above the MTU, {mtu}"
            )));
        }
        if iterations < rounds.into() {
            return Err(Invalid(format!("-n is {iterations}; it must be at least --rounds, {rounds}")));
        }
        Ok(())
    }
}

/// Takes all the measures of one path.
struct PathRun<'a> {
    client: &'a Client,
    engines: &'a Engines,
    plan: &'a Plan,
    path: Path,
    progress: &'a ProgressBar,
}

/// Runs `plan`. If it breaks off, the report has the error and the answers so far.
pub async fn run(client: &Client, plan: &Plan, progress: &ProgressBar) -> Report {
    let mut report = Report { size_bytes: plan.size, ..Report::default() };
    let all = async {
        let engines = &client.engines(plan.engine, plan.server_engine).await?;
        for &path in &plan.paths {
            progress.set_message(format!("SL {}, traffic class {}", path.service_level, path.traffic_class));
            PathRun { client, engines, plan, path, progress }.run(&mut report).await?;
        }
        Result::Ok(())
    };
    if let Err(BrokeOff { fault, verdict }) = all.await {
        report.error = Some(fault.message);
        report.verdict_of_error = Some(verdict);
    }
    report.warnings = report.results.iter().filter_map(|answers| answers.load.as_ref()?.shortfall()).collect();
    report
}

impl PathRun<'_> {
    async fn run(&self, report: &mut Report) -> Result<()> {
        let large = self.open(Op::Write, self.plan.size, 1).await?;
        if report.ends.is_none() {
            report.ends = Some(self.client.ends(self.engines, &large.session).await);
        }
        let load = match self.plan.load_gbps {
            Some(gbps) => Some(self.client.start_load(self.path, gbps).await?),
            None => None,
        };
        let mut answers = PathReport {
            path: large.session.settings.path,
            method: BenchMethod::from(&large.method),
            load: None,
            atomic_penalty: None,
            write_placement: None,
            write_imm_completions: None,
            send_completions: None,
            corrupt: 0,
            client_nic: large.session.ordering.clone(),
            server_nic: large.session.peer.ordering.clone(),
        };
        let result = self.measure_all(large, &mut answers).await;
        if let Some(load) = load {
            answers.load = Some(load.stop().await);
        }
        report.results.push(answers);
        result
    }

    async fn measure_all(&self, mut large: Pinger, answers: &mut PathReport) -> Result<()> {
        let PathReport { atomic_penalty, write_placement, write_imm_completions, send_completions, corrupt, .. } =
            answers;
        let all = Quota::Sent(self.plan.iterations);
        *write_placement = Some(self.sample(&mut large, all, corrupt).await?.findings.into());
        drop(large);
        *atomic_penalty = Some(finding(self.penalty(corrupt).await)?);
        for (op, answer) in [(Op::WriteImm, write_imm_completions), (Op::Send, send_completions)] {
            let samples =
                async { self.sample(&mut self.open(op, self.plan.size, RECEIVE_BATCH).await?, all, corrupt).await };
            *answer = Some(finding(samples.await.map(|samples| samples.findings.into()))?);
        }
        Ok(())
    }

    /// The three measures take turns, in an order that rotates, so that drift falls on all alike.
    async fn penalty(&self, corrupt: &mut u64) -> Result<Penalty> {
        let per_round = self.plan.iterations / u64::from(self.plan.rounds);
        let mut pingers = Vec::new();
        for (op, batch) in [(Op::WriteFetchAdd, 1), (Op::Write, 2), (Op::FetchAdd, 1)] {
            let mut pinger = self.open(op, 8, batch).await?;
            pinger.warm_up(per_round).await?;
            pingers.push(pinger);
        }
        let mut rounds = Vec::new();
        for round in 0..self.plan.rounds as usize {
            let mut medians = [f64::NAN; 3];
            for measure in [0, 1, 2].map(|step| (round + step) % 3) {
                let samples = self.sample(&mut pingers[measure], Quota::Timed(per_round), corrupt).await?;
                medians[measure] = samples.recorder.distribution(Instant::now()).rank(500);
            }
            let [write_fetch_add, two_writes, fetch_add] = medians;
            rounds.push(Medians { write_fetch_add, two_writes, fetch_add });
        }
        let [write_fetch_add, two_writes] = [0, 1].map(|measure| pingers[measure].reply_completions.clone().into());
        Ok(Penalty::of(rounds, &ReplyCompletions { write_fetch_add, two_writes }))
    }

    async fn open(&self, op: Op, size: u32, batch: u32) -> Result<Pinger> {
        let opened = self.client.open(self.engines, self.plan.spec(op, size, batch), self.path, self.plan.pings());
        Ok(opened.await.map_err(SessionEnd::into_fault)?)
    }

    async fn sample(&self, pinger: &mut Pinger, quota: Quota, corrupt: &mut u64) -> Result<Samples> {
        let mut samples = Samples::default();
        let mut on_burst = |_: &_, _: &dyn Fn(usize) -> f64, done| {
            self.progress.inc(done);
            Ok(())
        };
        let result = pinger.run(quota, &mut samples, &mut on_burst).await;
        *corrupt += samples.findings.corrupt;
        result.map(|()| samples)
    }
}
