//! `rdmapulse baseline`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::bail;

use super::fleet_flags::{FleetOptions, Hosts};
use super::fleet_results::{failures, report};
use super::output::{Json, STDOUT, refuse_to_overwrite, write};
use crate::base::error::Invalid;
use crate::base::files::unused_name;
use crate::base::text::printable;
use crate::export::http::baseline::{ACCEPT, NO_MATCH, SAMPLES};
use crate::measure::regression::block::unix_ms;
use crate::measure::regression::document::{Document, MIN_BURSTS, Unreachable};
use crate::measure::regression::estimate::MIN_P99_SAMPLES;
use crate::measure::regression::identity::PairId;
use crate::measure::regression::since::Since;
use crate::measure::verdict::Verdict;
use crate::tools::fleet::client::Fleet;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Store the latest hour of running daemons in one file, for `compare` or to pin.
    Save(Save),
    /// Take the latency as it is now for the new normal: the pairs learn their baselines anew.
    Accept(Accept),
}

#[derive(clap::Args)]
pub(super) struct Save {
    #[command(flatten)]
    hosts: Hosts,
    /// The same as HOSTS.
    #[arg(long, value_name = "HOSTS", num_args = 1.., conflicts_with = "hosts")]
    from: Option<Vec<String>>,
    /// The file to write, or - for stdout.
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Only the samples since then: a duration such as 30m, or a time such as 2026-03-01T22:00:00Z.
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Only the samples until then.
    #[arg(long, value_name = "WHEN")]
    until: Option<Since>,
    #[command(flatten)]
    access: FleetOptions,
}

#[derive(clap::Args)]
pub(super) struct Accept {
    #[command(flatten)]
    hosts: Hosts,
    /// Only the pairs with this peer.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    peer: Option<String>,
    /// Only this probe.
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    probe: Option<String>,
    #[command(flatten)]
    access: FleetOptions,
}

/// Fetches the samples of every host. Hosts that fail are listed in the document as unreachable.
pub(super) fn fetch_samples(fleet: &Fleet, since: Option<Since>, until: Option<Since>) -> Result<Document, Invalid> {
    let mut all = Document::new(Vec::new(), SystemTime::now());
    let fetch = |host: &str| {
        let age =
            |when: Option<Since>| when.map(|it| format!("{}ms", it.age_at(unix_ms(SystemTime::now())).as_millis()));
        let read = |text: &str| Document::from_json(text).map_err(|why| why.to_string());
        fleet.get(host, SAMPLES, &[("since", age(since)), ("until", age(until))], read)
    };
    let mut hosts_by_port = BTreeMap::new();
    for (host, answer) in fleet.each(fetch) {
        match answer {
            Ok(document) => {
                for PairId { node, device, port, .. } in document.pairs.iter().map(|series| series.id.clone()) {
                    let first = *hosts_by_port.entry((node.clone(), device, port)).or_insert(host);
                    if first != host {
                        return Err(Invalid(format!(
                            "{first} and {host} both answer as node {}; list each host once, and give each its own `node`",
                            printable(&node)
                        )));
                    }
                }
                all.pairs.extend(document.pairs);
            }
            Err(cause) => all.unreachable.push(Unreachable { host: host.into(), cause }),
        }
    }
    Ok(all)
}

fn save(Save { hosts, from, mut output, since, until, access }: Save) -> anyhow::Result<ExitCode> {
    refuse_to_overwrite(("--output", Some(&output)), &access.files())?;
    let document = fetch_samples(&access.fleet(&from.unwrap_or(hosts.lists))?, since, until)?;
    let (pairs, too_short) =
        (document.pairs.len(), document.pairs.iter().filter(|series| !series.is_comparable()).count());
    let mut notes = Vec::new();
    if pairs == 0 {
        notes.push("No host gave a pair that has connected, so nothing was saved.".to_owned());
    } else {
        let is_partial = too_short == pairs || !document.unreachable.is_empty();
        if is_partial && output.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) && output != Path::new(STDOUT) {
            notes.push(format!("The result is incomplete, so {} is left as it was.", output.display()));
            output = unused_name(&output, "partial");
        }
        write("--output", &output, &Json::Compact(&document))?;
        notes.push(format!("Pairs saved to {}: {pairs}.", output.display()));
    }
    if too_short > 0 {
        notes.push(format!(
            "Pairs with under {MIN_BURSTS} bursts or {MIN_P99_SAMPLES} pings, too few to compare: {too_short}. Let them run longer."
        ));
    }
    // With stderr closed there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "{}", notes.join("\n"));
    if !document.unreachable.is_empty() {
        let failed = document.unreachable.iter().map(|it| (&*it.host, &it.cause));
        bail!("these hosts were unreachable or refused:{}", failures(failed));
    }
    let verdict = if too_short == pairs { Verdict::Undecided } else { Verdict::Pass };
    Ok(verdict.exit_status().into())
}

fn accept(Accept { hosts, peer, probe, access }: Accept) -> anyhow::Result<ExitCode> {
    let (fleet, query) = (access.fleet(&hosts.lists)?, [("peer", peer), ("probe", probe)]);
    let answers = fleet.each(|host| fleet.post(host, ACCEPT, &query));
    let status = report(&answers)?;
    if answers.iter().all(|(_, answer)| answer.as_ref().is_ok_and(|text| text.trim() == NO_MATCH)) {
        bail!("nothing was accepted; check --peer and --probe against the labels in /metrics");
    }
    Ok(status)
}

pub(super) fn baseline(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Save(options) => save(options),
        Command::Accept(options) => accept(options),
    }
}
