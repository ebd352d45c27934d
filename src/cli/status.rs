//! `rdmapulse status`.

use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::SystemTime;

use super::fleet_flags::FleetOptions;
use super::fleet_report::ReportOptions;
use super::output::print;
use crate::base::address::parse_listen;
use crate::base::error::Invalid;
use crate::daemon::process::signals::termination;
use crate::export::http::server;
use crate::tools::fleet::client::THIS_HOST;
use crate::tools::fleet::survey::Survey;
use crate::tools::status::report::Report;
use crate::tools::status::server::FleetPage;

#[derive(clap::Args)]
pub(super) struct Options {
    /// Hosts or URLs, with ranges such as gpu-[001-128].
    #[arg(default_value = THIS_HOST)]
    hosts: Vec<String>,
    /// Serve a live fleet page here, such as 127.0.0.1:9786. With --token-file, the page needs that token too.
    #[arg(long, value_name = "ADDR", value_parser = parse_listen, conflicts_with_all = ["json", "output"])]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    access: FleetOptions,
}

pub(super) async fn status(Options { hosts, listen, report, access }: Options) -> anyhow::Result<ExitCode> {
    report.check(&access)?;
    let Some(address) = listen else {
        let survey = Survey::of(&access.fleet(&hosts)?);
        return report.show(&Report::new(&survey, SystemTime::now()), &survey);
    };
    let fleet = access.fleet(&hosts)?;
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
