//! `rdmapulse status`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::SystemTime;

use super::fleet_flags::{FleetOptions, Hosts};
use super::output::{Json, print};
use super::report_flags::ReportFlags;
use crate::base::address::parse_listen;
use crate::base::clock::Moment;
use crate::base::error::Invalid;
use crate::daemon::process::signals::termination;
use crate::export::http::server;
use crate::export::report::provenance::date;
use crate::measure::journal::entry::Span;
use crate::measure::regression::since::Since;
use crate::tools::fleet::survey::Survey;
use crate::tools::status::document::draw;
use crate::tools::status::history::HistoryReport;
use crate::tools::status::report::Report;
use crate::tools::status::server::FleetPage;

/// `--at` reaches this far to either side.
const AROUND_SECONDS: f64 = 30.0;

#[derive(clap::Args)]
pub(super) struct Options {
    #[command(flatten)]
    hosts: Hosts,
    /// Serve a live fleet page here, such as 127.0.0.1:9786. With --token-file, the page needs that token too.
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, conflicts_with_all = ["format", "json", "output", "html", "at", "since", "until"])]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    when: When,
    #[command(flatten)]
    report: ReportFlags,
    #[command(flatten)]
    access: FleetOptions,
}

/// The span of which the incidents are wanted, in place of the state now.
#[derive(clap::Args)]
struct When {
    /// Report the incidents of the minute around this time, such as 2026-03-01T03:12:40Z, @1772334760, or 8h for that long ago.
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["since", "until"])]
    at: Option<Since>,
    /// Report the incidents since this time.
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// With --since, leave out the incidents after this time.
    #[arg(long, value_name = "WHEN", requires = "since")]
    until: Option<Since>,
}

impl When {
    /// `now` is in seconds since the Unix epoch.
    fn span(&self, now: f64) -> Result<Option<Span>, Invalid> {
        let [at, since, until] = [self.at, self.since, self.until].map(|it| it.map(|it| it.unix_seconds_at(now)));
        let Some(given) = at.or(since) else { return Ok(None) };
        if given > now {
            let flag = if at.is_some() { "--at" } else { "--since" };
            return Err(Invalid(format!(
                "{flag} is {}, and it is only {} now; check its zone",
                date(given),
                date(now)
            )));
        }
        let (start, end) = match at {
            Some(at) => ((at - AROUND_SECONDS).max(0.0), at + AROUND_SECONDS),
            None => (given, until.unwrap_or(now)),
        };
        if start >= end {
            return Err(Invalid(format!(
                "--since is {}, which is not before {}; give an earlier time",
                date(start),
                date(end)
            )));
        }
        Ok(Some(Span { start, end: end.min(now) }))
    }
}

/// Gives the report of `status` or of `probe`, and returns its exit status.
pub(super) fn show(flags: &ReportFlags, report: &Report, survey: &Survey) -> anyhow::Result<ExitCode> {
    flags.show(Json::Indented(report), |form| draw(report, survey, form))?;
    Ok(report.verdict.exit_status().into())
}

pub(super) async fn status(Options { hosts, listen, when, report, access }: Options) -> anyhow::Result<ExitCode> {
    let flags = report.with_page_as_usual_file();
    flags.check(&access.files())?;
    let span = when.span(Moment::now().unix_seconds())?;
    let fleet = access.fleet(&hosts.lists)?;
    if let Some(span) = span {
        let history = HistoryReport::of(&fleet, span);
        flags.show(Json::Indented(&history), |form| history.draw(form))?;
        return Ok(history.verdict.exit_status().into());
    }
    let Some(address) = listen else {
        let survey = Survey::of(&fleet);
        return show(&flags, &Report::new(&survey, SystemTime::now()), &survey);
    };
    if fleet.token().is_some() && fleet.wants_tls() && !address.ip().to_canonical().is_loopback() {
        return Err(Invalid(format!(
            "the fleet page has no TLS, so at {address} the token would cross the network in the clear; \
             listen on 127.0.0.1, and reach the page through SSH or a proxy that has TLS"
        ))
        .into());
    }
    let (page, termination) = (FleetPage::new(fleet, None), termination()?);
    let listener = server::bind(address, "--listen").await?;
    print(format_args!("The fleet page is at http://{}/\n", listener.local_addr()?))?;
    tokio::select! {
        () = termination => {}
        () = page.serve(listener) => {}
    }
    Ok(ExitCode::SUCCESS)
}
