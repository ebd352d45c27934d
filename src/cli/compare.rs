//! `rdmapulse compare`.

use std::path::Path;
use std::process::ExitCode;

use super::baseline::fetch_samples;
use super::bench::parse_share;
use super::fleet_flags::FleetOptions;
use super::output::Json;
use super::report_flags::ReportFlags;
use crate::base::error::Invalid;
use crate::export::report::provenance::{Provenance, without_credentials};
use crate::measure::regression::document::Document;
use crate::measure::regression::settings::Thresholds;
use crate::measure::regression::since::Since;
use crate::tools::compare::comparison::{self, Rules};
use crate::tools::compare::conclusion::Conclusion;
use crate::tools::compare::ordering;
use crate::tools::compare::report;

#[derive(clap::Args)]
pub(super) struct Options {
    /// A file of `baseline save`, `bench`, `ordering` or `probe --load`; or hosts or URLs, with ranges such as gpu-[001-128].
    before: String,
    /// The same kinds as BEFORE, from after the change.
    after: String,
    /// Only AFTER's samples since then: a duration such as 30m, or a time such as 2026-03-01T22:00:00Z.
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Only BEFORE's samples until then. With --since, it compares the same hosts now with themselves earlier.
    #[arg(long, value_name = "WHEN")]
    until: Option<Since>,
    /// Let the pairs that are there pass, though others are missing or hosts are unreachable.
    #[arg(long)]
    allow_missing: bool,
    /// Show every pair, and not only those that did not pass.
    #[arg(short, long)]
    all: bool,

    /// The chance that all the intervals of the report hold together.
    #[arg(long, value_name = "SHARE", default_value_t = Rules::default().confidence, value_parser = parse_confidence)]
    #[arg(help_heading = "Thresholds")]
    confidence: f64,
    #[command(flatten, next_help_heading = "Thresholds")]
    thresholds: Thresholds,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    access: FleetOptions,
}

fn parse_confidence(text: &str) -> Result<f64, String> {
    parse_share(text)
        .ok()
        .filter(|&share| share < 1.0)
        .ok_or("give a share above 0 and below 1, like 0.99 or 99%".into())
}

/// Whether `source` names a file rather than hosts. The file need not exist.
fn is_file(source: &str) -> bool {
    let path = Path::new(source);
    let looks_like_path =
        source.contains('/') || path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    !source.contains("://") && (looks_like_path || path.exists() && !path.is_dir())
}

impl Options {
    fn load(&self, source: &str, since: Option<Since>, until: Option<Since>) -> Result<Document, Invalid> {
        if !is_file(source) {
            return fetch_samples(&self.access.fleet(&[source.into()])?, since, until);
        }
        let mut document = Document::read(Path::new(source))?;
        since.into_iter().for_each(|since| document.keep(since));
        until.into_iter().for_each(|until| document.cut_at(until));
        Ok(document)
    }

    fn compare_latency(&self) -> anyhow::Result<Conclusion> {
        let Self { thresholds, confidence, allow_missing, .. } = *self;
        let (load_before, load_after) =
            (|| self.load(&self.before, None, self.until), || self.load(&self.after, self.since, None));
        // Only files are read at once. Of two answers of one daemon, the later must be AFTER.
        let (before, after) = match is_file(&self.before) && is_file(&self.after) {
            true => rayon::join(load_before, load_after),
            false => (Ok(load_before()?), load_after()),
        };
        let (mut before, mut after) = (before?, after?);
        if !is_file(&self.before) {
            // Only a saved BEFORE shows that a host was away before the change already, which excuses it.
            before.unreachable.retain(|host| !after.unreachable.iter().any(|other| other.host == host.host));
            after.unreachable.append(&mut before.unreachable);
        }
        let mut found = comparison::compare(&before, &after, Rules { thresholds, confidence, allow_missing });
        [found.before.source, found.after.source] = [&self.before, &self.after].map(|it| without_credentials(it));
        (found.provenance, found.shows_healthy_pairs) = (Provenance::now(), self.all);
        // The process is about to end, and freeing the samples of a fleet one by one would take half a second.
        std::mem::forget((before, after));
        self.report.show(Json::Indented(&found), |form| report::latency::draw(&found, form))?;
        Ok(found.verdict)
    }

    fn compare(&self) -> anyhow::Result<Conclusion> {
        // A pipe can be read only once, and is taken to hold samples.
        let read = |source| Some(Path::new(source)).filter(|it| it.is_file()).map_or(Ok(None), ordering::read);
        match [read(&self.before)?, read(&self.after)?] {
            [None, None] => self.compare_latency(),
            [Some(before), Some(after)] => {
                let mut found = ordering::compare(&before, &after);
                found.provenance = Provenance::now();
                found.inputs = [(&self.before, before.provenance.date), (&self.after, after.provenance.date)]
                    .map(|(file, date)| if date.is_empty() { file.clone() } else { format!("{file}, of {date}") });
                self.report.show(Json::Indented(&found), |form| report::ordering::draw(&found, form))?;
                Ok(found.verdict)
            }
            [before, _] => {
                let (is, is_not) =
                    if before.is_some() { (&self.before, &self.after) } else { (&self.after, &self.before) };
                Err(Invalid(format!("{is} is a result of `ordering --json`, and {is_not} is not; give two of a kind"))
                    .into())
            }
        }
    }
}

pub(super) fn compare(options: Options) -> anyhow::Result<ExitCode> {
    let sides = [("BEFORE", &options.before), ("AFTER", &options.after)].map(|(side, it)| (side, Some(Path::new(it))));
    options.report.check(&[sides, options.access.files()].concat())?;
    Ok(options.compare()?.verdict().exit_status().into())
}
