//! Shows the report of `status` or of `probe`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use super::fleet_flags::FleetOptions;
use super::output::{Json, print, refuse_to_overwrite, write_report};
use crate::base::error::Invalid;
use crate::export::report::Form;
use crate::tools::fleet::survey::Survey;
use crate::tools::status::document::draw;
use crate::tools::status::report::Report;

/// How `status` and `probe` give their report.
#[derive(clap::Args)]
pub(super) struct ReportOptions {
    /// Print the report as JSON.
    #[arg(long)]
    json: bool,
    /// Also write the fleet page to this file, which needs no other. A name that ends in .json gets the JSON.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ReportOptions {
    pub(super) fn check(&self, access: &FleetOptions) -> Result<(), Invalid> {
        refuse_to_overwrite(("--output", self.output.as_deref()), &access.files())
    }

    /// Prints a report, and writes it to the file. `draw` gives its forms other than JSON.
    pub(super) fn write(&self, report: &impl Serialize, draw: impl Fn(Form) -> String) -> anyhow::Result<()> {
        match (self.output.as_deref() == Some(Path::new("-")), self.json) {
            (true, _) => {}
            (false, true) => print(Json::Indented(report))?,
            (false, false) => print(draw(Form::Text))?,
        }
        let is_json = |path: &Path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
        match &self.output {
            Some(path) if is_json(path) => write_report("--output", path, Json::Indented(report))?,
            Some(path) => write_report("--output", path, draw(Form::Html))?,
            None => {}
        }
        Ok(())
    }

    pub(super) fn show(&self, report: &Report, survey: &Survey) -> anyhow::Result<ExitCode> {
        self.write(report, |form| draw(report, survey, form))?;
        Ok(report.verdict.exit_status().into())
    }
}
