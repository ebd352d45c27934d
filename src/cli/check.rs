//! `rdmapulse check`.

use std::process::ExitCode;

use super::output::print;
use crate::base::error::Invalid;
use crate::base::text::plural;
use crate::config::cost::Cost;
use crate::config::load::Source;
use crate::daemon::control::secrets::Secrets;
use crate::daemon::members::member::Member;
use crate::daemon::members::peers_file::Listing;
use crate::daemon::members::sources::{NOT_LISTED, membership, read_file};
use crate::daemon::state::baselines::BaselineStore;

/// Shows the zone beside the name, so that the user notices a host name that was mistaken for a zone.
fn with_zone(Member { name, zone, .. }: &Member) -> String {
    if zone.is_empty() { name.clone() } else { format!("{name} (zone {zone})") }
}

pub(super) fn check(source: &Source) -> anyhow::Result<ExitCode> {
    // The warnings come first, since a misspelt variable may be why the config is refused.
    source.warnings().iter().try_for_each(|warning| print(format_args!("warning: {warning}\n")))?;
    let config = source.load()?;
    config.warnings().iter().try_for_each(|warning| print(format_args!("warning: {warning}\n")))?;
    Secrets::load(&config)?;
    BaselineStore::open(&config.node, None, &config.baseline)?;
    let Listing { members, problem, notes } = config.peers.file.as_deref().map(read_file).unwrap_or_default();
    problem.map_or(Ok(()), |why| Err(Invalid(why)))?;

    let membership = membership(&config, config.control.address(), members);
    notes.iter().chain(&membership.notes).try_for_each(|note| print(format_args!("note: {note}\n")))?;
    let zone =
        if membership.zone.is_empty() { String::new() } else { format!("This node is in zone {}.\n", membership.zone) };
    let (peers, mesh) = match &config.peers.dns {
        Some(name) => {
            (config.fanout(), format!("It probes up to {} of those that {name} resolves to.\n", config.fanout()))
        }
        None if membership.members > 1 => {
            let names: Vec<_> = membership.chosen.iter().map(with_zone).collect();
            let others = plural(membership.members as u64 - 1, "other member");
            let warning = if membership.is_not_listed { format!("warning: {NOT_LISTED}\n") } else { String::new() };
            (names.len(), format!("Of {others} it probes {}.\n{warning}", names.join(", ")))
        }
        None if config.peers.file.is_some() || !config.peers.listed.is_empty() => {
            (0, "The list of peers has no node but this one, so it probes nobody.\n".into())
        }
        None => (0, String::new()),
    };
    let limit = match config.fanout() {
        max if max < config.peers.fanout => {
            format!("A port has queue pairs for {} at most.\n", plural(max as u64, "peer"))
        }
        _ => String::new(),
    };
    print(format_args!("The config is valid.\n{zone}{mesh}{limit}{}", Cost(&config, peers)))?;
    Ok(ExitCode::SUCCESS)
}
