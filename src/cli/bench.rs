//! `rdmapulse bench`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use strum::IntoEnumIterator;

use super::bench_ends::{exit_after_run, progress_bar};
use super::bench_flags::{DEFAULT_TIMEOUT, EndOptions, check_report_flags, parse_size, without_short_form};
use super::output::refuse_to_overwrite;
use super::report_flags::ReportFlags;
use crate::base::error::Invalid;
use crate::base::units::{keyword, parse_duration};
use crate::config::Config;
use crate::config::choice::Choice;
use crate::engine::kinds::Engine;
use crate::measure::ping::spec::{MAX_SIZE, Op, Posting};
use crate::tools::acceptance::demand;
use crate::tools::bench::output::csv::SampleFile;
use crate::tools::bench::output::document::draw;
use crate::tools::bench::plan::Plan;
use crate::tools::bench::schedule::Quota;
use crate::tools::bench::{saved, sweep};

#[derive(clap::Args)]
#[command(mut_arg("output", without_short_form))]
pub(super) struct Options {
    /// What a ping does.
    #[arg(long, default_value = "write", ignore_case = true)]
    op: Op,
    #[arg(long = "write_with_imm", hide = true, conflicts_with = "op")]
    write_with_imm: bool,
    #[arg(short = 'A', long = "atomic_type", hide = true, value_parser = parse_atomic_type)]
    atomic_type: Option<Op>,
    /// Bytes in a message, up to 1MiB; or a list.
    #[arg(short = 's', long, value_name = "BYTES", default_value = "8", value_delimiter = ',')]
    #[arg(value_parser = parse_size)]
    size: Vec<u32>,
    /// Every power of two from 2 B to 1 MiB, in place of -s.
    #[arg(short = 'a', long)]
    all: bool,
    /// Samples for each size. 1 is a smoke test.
    #[arg(short = 'n', long, value_name = "N", default_value = "10000")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=u32::MAX.into()))]
    iters: u64,
    /// Run each size for this long in place of -n, such as 8h. A bare number is seconds, as in perftest.
    #[arg(short = 'D', long, value_name = "D", value_parser = parse_length, conflicts_with = "iters")]
    duration: Option<Duration>,
    /// Send a ping this often, such as 100us, as a control loop would. Slots that a slow ping overruns are misses.
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pace: Option<Duration>,
    /// Requests for one doorbell. A list shows the cost per request against the tail of the batch.
    #[arg(long, value_name = "N", default_value = "1", value_delimiter = ',')]
    batch: Vec<u32>,
    /// Put engines side by side: all, or a list.
    #[arg(long, value_name = "LIST", value_parser = parse_engines, conflicts_with = "engine")]
    engines: Option<EngineList>,
    /// staged prepares each request before the clock starts; built does so inside the timed span.
    #[arg(long, value_name = "HOW", default_value = "staged", value_parser = parse_posting)]
    posting: Posting,
    /// Give a verdict on this round trip, such as 50us: exit 0 if it is met, 1 if not, 3 with too few samples.
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// The share of round trips that must meet the deadline, such as 0.999, 99.9% or 100%.
    #[arg(long, value_name = "SHARE", default_value = "0.99", value_parser = parse_share, requires = "deadline")]
    objective: f64,
    /// The most misses in a row that are allowed.
    #[arg(long, value_name = "N", requires = "deadline")]
    max_miss_run: Option<u64>,

    #[command(flatten)]
    report: ReportFlags,
    /// Print a histogram of each row.
    #[arg(short = 'H', long, aliases = ["report-histogram", "report-histogrm"], help_heading = "Report")]
    histogram: bool,
    /// Write every ping to this file, as the run goes.
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    csv: Option<PathBuf>,

    #[command(flatten)]
    end: EndOptions,
}

/// The engines of `--engines`, best first and without repeats.
#[derive(Clone)]
struct EngineList(Vec<Engine>);

fn parse_engines(text: &str) -> Result<EngineList, String> {
    let text = keyword(text);
    let names: Vec<_> = Engine::iter().map(|engine| engine.to_string()).collect();
    let listed: Vec<_> = text.split(',').map(|word| word.parse().ok().and_then(|Choice(engine)| engine)).collect();
    if text != "all" && listed.contains(&None) {
        return Err(format!("give all, or a list from {}", names.join(",")));
    }
    Ok(EngineList(Engine::iter().filter(|&engine| text == "all" || listed.contains(&Some(engine))).collect()))
}

fn parse_posting(text: &str) -> Result<Posting, String> {
    serde_json::from_value(keyword(text).into()).map_err(|_| "give staged or built".into())
}

fn parse_atomic_type(text: &str) -> Result<Op, String> {
    let is_addition = keyword(text) == "fetch-and-add";
    is_addition.then_some(Op::FetchAdd).ok_or("rdmapulse has no compare-and-swap; use --op fetch-add".into())
}

pub(super) fn parse_length(text: &str) -> Result<Duration, String> {
    text.trim().parse().map(Duration::from_secs).or_else(|_| parse_duration(text))
}

pub(super) fn parse_share(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let share = text.strip_suffix('%').map_or(text.into(), |percent| format!("{}e-2", percent.trim())).parse().ok();
    share
        .filter(|&share| share > 0.0 && share <= 1.0)
        .ok_or("give a share above 0 and up to 1, like 0.999 or 99.9%".into())
}

impl Options {
    fn plan(&self, config: &Config) -> Result<Plan, Invalid> {
        let [path] = self.end.paths(config)[..] else {
            return Err(Invalid("bench takes one -S and one --tclass; run it once for each".into()));
        };
        let ascending = |values: &[u32]| values.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
        let plan = Plan {
            op: self.atomic_type.or(self.write_with_imm.then_some(Op::WriteImm)).unwrap_or(self.op),
            sizes: if self.all {
                (1..=MAX_SIZE.ilog2()).map(|power| 1 << power).collect()
            } else {
                ascending(&self.size)
            },
            batches: ascending(&self.batch),
            engines: match &self.engines {
                Some(EngineList(engines)) => engines.iter().copied().map(Some).collect(),
                None => vec![config.gpu.engine.0],
            },
            server_engine: self.end.server_engine,
            quota: self.duration.map_or(Quota::Timed(self.iters), Quota::Lasting),
            pace: self.pace,
            posting: self.posting,
            timeout: self.end.timeout.unwrap_or(DEFAULT_TIMEOUT.max(self.deadline.unwrap_or_default())),
            deadline: self.deadline,
            objective: demand::objective(self.deadline, self.objective, self.max_miss_run),
            path,
            load_gbps: self.end.load,
        };
        plan.check().map(|()| plan)
    }
}

pub(super) async fn bench(options: Options) -> anyhow::Result<ExitCode> {
    let config = options.end.config()?;
    let plan = options.plan(&config)?;
    let Some(server) = options.end.server() else { return options.end.serve(config).await };
    let csv = options.csv.as_deref();
    check_report_flags(&options.report, &config)?;
    options.report.check(&[("--csv", csv)])?;
    refuse_to_overwrite(("--csv", csv), &[("--key-file", config.control.key_file.as_deref())])?;
    let client = options.end.dial(config, server).await?;
    let mut sample_file = match csv {
        Some(path) => Some(SampleFile::new(options.report.create_csv(path)?, path.into())?),
        None => None,
    };

    let report = sweep::run(&client, &plan, &progress_bar(plan.pings()), sample_file.as_mut()).await;
    drop(client);
    options.report.show(saved::json(&report, SystemTime::now())?, |form| draw(&report, form, options.histogram))?;
    Ok(exit_after_run(report.result, report.error.as_deref()))
}
