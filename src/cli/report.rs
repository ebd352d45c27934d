//! `rdmapulse report`.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::bench::{parse_length, parse_share};
use super::bench_ends::exit_after_run;
use super::output::{Json, refuse_to_overwrite};
use super::report_flags::ReportFlags;
use crate::base::error::Invalid;
use crate::base::text::escaped;
use crate::base::units::parse_duration;
use crate::config::load::Source;
use crate::daemon::process::signals::termination_or_hangup;
use crate::tools::cycles::document::draw;
use crate::tools::cycles::heading::{Choice, Unit};
use crate::tools::cycles::report::{Report, Request};
use crate::tools::cycles::{from_file, from_loop};

const DEFAULT_SHARE: f64 = 0.99;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A CSV file of cycle times. With --duration, it is the name of a loop that runs on this host.
    #[arg(value_name = "FILE|LOOP")]
    source: PathBuf,
    /// Watch the loop for this long, such as 8h.
    #[arg(short = 'D', long, value_name = "D", value_parser = parse_length)]
    duration: Option<Duration>,
    /// The file's column of times, by its heading or by its number from 1. [default: found by its heading]
    #[arg(long, value_name = "NAME", conflicts_with = "duration")]
    column: Option<String>,
    /// The unit of that column. [default: the one in its heading]
    #[arg(long, ignore_case = true, conflicts_with = "duration")]
    unit: Option<Unit>,
    /// Give a verdict on this round trip, such as 50us: exit 0 if it is met, 1 if not, 3 with too few cycles. [default:
    /// a loop's own]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// The share of cycles that must meet the deadline, such as 0.999, 99.9% or 100%. [default: 0.99]
    #[arg(long, value_name = "SHARE", value_parser = parse_share)]
    objective: Option<f64>,
    /// The most misses in a row that are allowed.
    #[arg(long, value_name = "N")]
    max_miss_run: Option<u64>,

    #[command(flatten)]
    report: ReportFlags,
    /// Print a histogram.
    #[arg(short = 'H', long, help_heading = "Report")]
    histogram: bool,
    /// Write every cycle to this file, as the run goes.
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    csv: Option<PathBuf>,
}

impl Options {
    fn request(&self) -> Result<Request, Invalid> {
        let csv = ("--csv", self.csv.as_deref());
        let input = ("the input", self.duration.is_none().then_some(self.source.as_path()));
        refuse_to_overwrite(csv, &[input])?;
        self.report.check(&[input, csv])?;
        let samples = self.csv.as_deref().map(|path| self.report.create_csv(path)).transpose()?;
        let share = self.objective.unwrap_or(DEFAULT_SHARE);
        Ok(Request { deadline: self.deadline, share, max_miss_run: self.max_miss_run, samples })
    }

    fn read_file(&self, name: &str) -> Result<Report, Invalid> {
        if self.deadline.is_none() && (self.objective.is_some() || self.max_miss_run.is_some()) {
            return Err(Invalid("a file has no deadline of its own; give --deadline".into()));
        }
        let unreadable = |error| Invalid(format!("{}: {error}; for a running loop, give --duration", escaped(name)));
        let file = File::open(&self.source).map_err(unreadable)?;
        let choice = Choice { column: self.column.clone(), unit: self.unit };
        from_file::report(file, name, &choice, self.request()?)
            .map_err(|why| Invalid(format!("{}: {why}", escaped(name))))
    }

    async fn watch_loop(&self, name: &str, length: Duration) -> anyhow::Result<Report> {
        let config = Source::new(std::env::var_os("RDMAPULSE_CONFIG").map(Into::into)).load()?;
        let watching = from_loop::report(&config, name, length, self.request()?, termination_or_hangup()?);
        Ok(watching.await.map_err(|why| Invalid(format!("loop {}: {why}", escaped(name))))?)
    }
}

pub(super) async fn report(options: Options) -> anyhow::Result<ExitCode> {
    let name = options.source.to_string_lossy();
    let report = match options.duration {
        Some(length) => options.watch_loop(&name, length).await?,
        None => options.read_file(&name)?,
    };
    options.report.show(Json::Compact(&report), |form| draw(&report, form, options.histogram))?;
    Ok(exit_after_run(report.result, report.error.as_deref()))
}
