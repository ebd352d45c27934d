//! The command line.

mod baseline;
mod bench;
mod bench_ends;
mod bench_flags;
mod check;
mod compare;
mod demo;
mod demo_fleet;
mod doctor;
mod fleet_flags;
mod fleet_results;
mod keygen;
mod logging;
mod manual;
mod node_label;
mod ordering;
mod output;
mod pause;
mod probe;
mod report;
mod report_flags;
mod run;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::base::error::Invalid;
use crate::config::load::Source;
use crate::daemon::process::cuda_check;
use crate::daemon::process::mps;

const EXIT_STATUS: &str = "Exit status: 0 fine; 1 a failure or a bad verdict; 2 bad usage, config or input file; \
                           3 too little data for a verdict.";

/// Measures the latency of RDMA WRITEs posted from a GPU, all the time, for Prometheus.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of the log on stderr. RUST_LOG sets its level.
    #[arg(long, global = true, env = "RDMAPULSE_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: logging::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run two nodes in one process, on the best that this host has.
    Demo(demo::Options),
    /// Run the daemon.
    Run(ConfigFile),
    /// Validate a config without touching a device, and print what it will cost.
    Check(ConfigFile),
    /// Make a key for the control channel.
    Keygen(keygen::Options),
    /// Tell whether this host can give a meaningful number, and what to change.
    Doctor(doctor::Options),
    /// Ask running daemons whether the fabric is at fault, and where.
    Status(status::Options),
    /// Have running daemons probe each other now, and report as `status` does.
    Probe(probe::Options),
    /// Measure latency once, against a server or a running daemon.
    Bench(bench::Options),
    /// Measure what the fabric does to the order of atomics, WRITEs and completions.
    Ordering(ordering::Options),
    /// Give an acceptance report on a running control loop, or on a CSV file of cycle times.
    Report(report::Options),
    /// Save the latency of running daemons, or accept it as the new normal.
    #[command(subcommand)]
    Baseline(baseline::Command),
    /// Tell whether latency has regressed, and what changed.
    Compare(compare::Options),
    /// Have running daemons let go of their GPUs and NICs for a while.
    Pause(pause::Options),
    /// End a pause.
    Resume(pause::Scope),
    #[command(hide = true)]
    CudaCheck,
    #[command(hide = true)]
    NodeLabel(node_label::Options),
    /// Print the manual page, in roff.
    Man,
    /// Print a script of completions for a shell.
    Completions {
        /// The shell.
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
struct ConfigFile {
    /// A TOML file. Without one, the defaults and RDMAPULSE_* variables apply.
    #[arg(long, env = "RDMAPULSE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Runs the command that the arguments name.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(cli.log_format, if matches!(cli.command, Command::Run(_)) { "info" } else { "error" });
    let _kernels_finish = mps::KernelsFinish;
    let result = match cli.command {
        Command::Demo(options) => measure(demo::demo(options)),
        Command::Run(file) => on_runtime(run::run(Source::new(file.config))),
        Command::Check(file) => check::check(&Source::new(file.config)),
        Command::Keygen(options) => keygen::keygen(options),
        Command::Doctor(options) => doctor::doctor(options),
        Command::Status(options) => on_runtime(status::status(options)),
        Command::Probe(options) => probe::probe(options),
        Command::Bench(options) => measure(bench::bench(options)),
        Command::Ordering(options) => measure(ordering::ordering(options)),
        Command::Report(options) => on_runtime(report::report(options)),
        Command::Baseline(command) => baseline::baseline(command),
        Command::Compare(options) => compare::compare(options),
        Command::Pause(options) => pause::pause(options),
        Command::Resume(scope) => pause::resume(scope),
        Command::CudaCheck => Ok(cuda_check::check()),
        Command::NodeLabel(options) => node_label::node_label(options),
        Command::Man => manual::man(Cli::command()),
        Command::Completions { shell } => manual::completions(Cli::command(), shell),
    };
    let status = result.unwrap_or_else(|error| {
        logging::fatal(&error);
        ExitCode::from(if error.is::<Invalid>() { 2 } else { 1 })
    });
    logging::flush();
    status
}

/// Runs a command that may use a GPU and has no config file. It reports a bad variable itself.
#[allow(unsafe_code)]
fn measure(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let config = Source::new(None).load().unwrap_or_default();
    // SAFETY: `main` has started no thread, and `work` has not begun.
    unsafe { mps::join_as_allowed(&config)? };
    on_runtime(work)
}

/// One thread serves the network. Timed work and drivers get threads of their own.
fn on_runtime(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8192).build()?;
    let result = runtime.block_on(work);
    crate::base::runtime::release_idle_threads();
    // A thread that is still in a driver or a burst ends with the process.
    runtime.shutdown_timeout(Duration::from_millis(300));
    result
}
