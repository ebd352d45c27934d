//! `rdmapulse probe`.

use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::bench_flags::parse_load;
use super::fleet_flags::{FleetOptions, Hosts};
use super::report_flags::ReportFlags;
use super::status::show;
use crate::base::error::Invalid;
use crate::base::text::plural;
use crate::base::units::parse_duration;
use crate::daemon::node::on_demand::request::{LENGTHS, Step};
use crate::tools::fleet::probe::{Length, Probing, steps, survey_usual_peers};
use crate::tools::fleet::survey::Survey;
use crate::tools::status::report::Report;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    hosts: Hosts,
    /// Probe each of HOSTS against these known good ones, and not against each other.
    #[arg(long, value_name = "HOSTS", num_args = 1..)]
    against: Vec<String>,
    /// Take the usual peers of HOSTS for the known good ones.
    #[arg(long, conflicts_with = "against")]
    against_peers: bool,
    /// Exit 1 only if the suspect is one of HOSTS or a NIC of one, and its own job cannot be the cause. Any other
    /// suspect gives 3.
    #[arg(long)]
    own_faults: bool,
    /// HOSTS run a job, even if their daemons see none. Only a NIC that is down is then a fault of their own.
    #[arg(long, requires = "own_faults")]
    beside_job: bool,
    /// How long to probe, from 5s to 45s. [default: 8s, and up to 30s while a pair is undecided]
    #[arg(long, value_name = "D", value_parser = parse_length, overrides_with = "duration")]
    duration: Option<Duration>,
    /// Then measure some paths again, first quiet and then beside this many Gb/s each way. The daemons' bench.max_load
    /// must allow it. `compare` takes two results of --json.
    #[arg(long, value_name = "GBPS", value_parser = parse_load)]
    load: Option<f64>,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    access: FleetOptions,
}

fn parse_length(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?)
        .filter(|it| LENGTHS.contains(it))
        .ok_or_else(|| format!("give {:?} to {:?}", LENGTHS.start(), LENGTHS.end()))
}

/// It is drawn on stderr until it is dropped, and only if that is a terminal.
fn spinner(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}").expect("a valid template");
    let spinner =
        ProgressBar::new_spinner().with_style(style).with_message(message).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

pub(super) fn probe(options: Options) -> anyhow::Result<ExitCode> {
    let flags = options.report.with_page_as_usual_file();
    flags.check(&options.access.files())?;
    let fleet = options.access.fleet(&options.hosts.lists)?;
    if fleet.hosts().len() < 2 && options.against.is_empty() && !options.against_peers {
        return Err(Invalid(
            "one host has no pair; give two or more, or add --against HOSTS or --against-peers".into(),
        )
        .into());
    }
    let checked = Survey::of(&fleet);
    let known_good = if options.against_peers {
        Some(survey_usual_peers(&fleet, &checked.nodes))
    } else if options.against.is_empty() {
        None
    } else {
        Some(Survey::of(&options.access.fleet(&options.against)?))
    };
    let length = options.duration.map_or(Length::default(), |exactly| Length { least: exactly, most: exactly });
    let mut probing = Probing::plan(checked, known_good, length);

    for step in steps(options.load) {
        let doing = match step {
            Step::Pings => "probing",
            Step::Quiet => "measuring quiet paths",
            Step::Loaded(_) => "measuring loaded paths",
        };
        let _progress = spinner(format!("{doing} among {}", plural(probing.requests(step).len() as u64, "node")));
        probing.add(step, probing.ask(&fleet, length, step));
    }

    let checked = probing.checked.clone();
    let survey = probing.finish();
    let mut report = Report::new(&survey, SystemTime::now());
    if options.own_faults {
        report.judge_only(&checked, &survey, options.beside_job);
    }
    show(&flags, &report, &survey)
}
