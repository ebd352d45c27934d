//! `rdmapulse ordering`.

use std::process::ExitCode;

use super::bench_ends::{exit_after_run, progress_bar};
use super::bench_flags::{DEFAULT_TIMEOUT, EndOptions, check_report_flags, parse_size, without_short_form};
use super::output::Json;
use super::report_flags::ReportFlags;
use crate::config::choice::Choice;
use crate::engine::kinds::Engine;
use crate::export::report::provenance::Provenance;
use crate::tools::ordering::document;
use crate::tools::ordering::measure::{self, Plan};
use crate::tools::ordering::penalty::MIN_ROUNDS;

#[derive(clap::Args)]
#[command(mut_arg("output", without_short_form))]
pub(super) struct Options {
    /// Bytes in a large message: a multiple of 8 above the MTU.
    #[arg(short = 's', long, value_name = "BYTES", default_value = "16KiB", value_parser = parse_size)]
    size: u32,
    /// Pings for each of the six measures.
    #[arg(short = 'n', long, value_name = "N", default_value = "2000")]
    iters: u32,
    /// Rounds in which the measures of the atomic's penalty take turns.
    #[arg(long, value_name = "N", default_value = "20")]
    #[arg(value_parser = clap::value_parser!(u32).range(i64::from(MIN_ROUNDS)..=1000))]
    rounds: u32,

    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    end: EndOptions,
}

pub(super) async fn ordering(options: Options) -> anyhow::Result<ExitCode> {
    let Options { size, iters, rounds, report: flags, end } = options;
    let config = end.config()?;
    check_report_flags(&flags, &config)?;
    let plan = Plan {
        paths: end.paths(&config),
        // The default is the `cpu` engine, because it disturbs a measurement of the fabric the least.
        engine: end.engine.map_or(Some(Engine::Cpu), |Choice(engine)| engine),
        server_engine: end.server_engine,
        size,
        iterations: iters.into(),
        rounds,
        timeout: end.timeout.unwrap_or(DEFAULT_TIMEOUT),
        load_gbps: end.load,
    };
    plan.check()?;
    let Some(server) = end.server() else { return end.serve(config).await };
    let mut report = measure::run(&end.dial(config, server).await?, &plan, &progress_bar(plan.pings())).await;
    report.provenance = Provenance::now();
    flags.show(Json::Indented(&report), |form| document::draw(&report, form))?;
    Ok(exit_after_run(report.verdict(), report.error.as_deref()))
}
