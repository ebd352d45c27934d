//! Asks every host of a fleet for its snapshot, and shows the report that is made of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::fleet::{Fleet, FleetOptions, excerpt};
use super::output::{print, refuse_to_overwrite, write};
use crate::base::error::Invalid;
use crate::measure::fleet::view::NodeView;
use crate::measure::regression::document::Unreachable;
use crate::tools::status::page::page;
use crate::tools::status::report::{Report, Survey};
use crate::tools::status::text::text;

/// A daemon that has been listed under two names counts once. Two daemons with one name cannot be told apart, so the
/// second counts as not reached.
pub(super) fn survey(fleet: &Fleet) -> Survey {
    let ask = |host: &str| {
        let text = fleet.get(host, "/api/v1/snapshot", &[])?;
        let not_ours = |error| format!("its answer is no snapshot of rdmapulse: {}", excerpt(&format!("{error}")));
        serde_json::from_str(&text).map(|view| NodeView { url: host.into(), ..view }).map_err(not_ours)
    };
    let (mut survey, mut known) = (Survey::default(), BTreeMap::new());
    for (host, answer) in fleet.each(ask) {
        let mut refuse = |cause| survey.unreachable.push(Unreachable { host: host.into(), cause });
        match answer.map(|view: NodeView| {
            (known.entry(view.node.clone()).or_insert((host, view.instance.clone())).clone(), view)
        }) {
            Ok(((first, _), view)) if first == host => survey.nodes.push(view),
            Ok(((_, instance), view)) if instance.is_some() && instance == view.instance => {}
            Ok(((first, _), view)) => {
                refuse(format!("it answers as {}, as {first} does; give each its own `node`", view.node))
            }
            Err(cause) => refuse(cause),
        }
    }
    survey
}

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

    pub(super) fn show(&self, report: &Report, nodes: &[NodeView]) -> anyhow::Result<ExitCode> {
        let json = || serde_json::to_string_pretty(report).map(|text| text + "\n");
        if self.output.as_deref() != Some(Path::new("-")) {
            print(if self.json { json()? } else { text(report) })?;
        }
        if let Some(path) = &self.output {
            let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
            // `Invalid` exits with status 2. Status 1 would be taken for a suspect.
            write(path, &if is_json { json()? } else { page(report, nodes, None) })
                .map_err(|error| Invalid(format!("{error:#}")))?;
        }
        Ok(report.status().into())
    }
}
